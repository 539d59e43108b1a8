"""Put a face in the standard frame, by its eyes or, if it is cropped already, by resizing."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from covstudy.imagestats.decoding import Content, Unusable, decode
from covstudy.imagestats.regions import EYE_SPAN, HEIGHT, LEFT_EYE, WIDTH

# A large JPEG is decoded at no less than this many times the frame's resolution.
_OVERSAMPLING = 2
_CORNERS = np.array([[0, WIDTH, 0, WIDTH], [0, 0, HEIGHT, HEIGHT], [1, 1, 1, 1]])


def left_first(eyes: ArrayLike) -> NDArray:
    """Return (x1, y1, x2, y2) with the eye on the image's left first."""
    return np.ravel(sorted(np.asarray(eyes, float).reshape(2, 2).tolist()))


def resize(content: Content) -> NDArray[np.uint8]:
    """Return the whole image at the size of the frame, by bilinear interpolation."""
    photo = decode(content, keep=_OVERSAMPLING * HEIGHT)
    if photo.pixels.shape == (HEIGHT, WIDTH):
        return photo.pixels
    left, top = ((photo.step - 1) / 2 - np.array(photo.origin)) / photo.step
    box = (left, top, left + photo.size[0] / photo.step, top + photo.size[1] / photo.step)
    image = Image.fromarray(photo.pixels)
    return np.asarray(image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, box))


def align(content: Content, eyes: NDArray) -> NDArray[np.uint8]:
    """Return the face turned, scaled and cropped so that its eyes fall on the frame's."""
    left, right = points = eyes.reshape(2, 2)
    span = math.dist(left, right)
    photo = decode(content, keep=_OVERSAMPLING * EYE_SPAN, across=min(span, 1e9))
    where = "({:g}, {:g}) and ({:g}, {:g})".format(*eyes)
    if not ((points >= -0.5) & (points <= photo.size)).all():
        width, height = photo.size
        raise Unusable(f"eyes outside the image: {where} in {width} x {height} pixels")
    if span < 2:
        raise Unusable(f"eyes coincide: {where} are less than 2 pixels apart")
    return _warp(photo.pixels, *(points - photo.origin) / photo.step)


def _warp(pixels: NDArray[np.uint8], left: NDArray, right: NDArray) -> NDArray[np.uint8]:
    cos, sin = (right - left) / EYE_SPAN
    linear = np.array([[cos, -sin], [sin, cos]])
    to_source = np.column_stack([linear, left - linear @ LEFT_EYE])
    # Against aliasing, widen the source's own blur of half a pixel to half a pixel of the frame.
    # This grows smoothly from nothing, so sharpness has no step at any size of face.
    blur = 0.5 * math.sqrt(max(cos**2 + sin**2 - 1, 0))

    # Only the part under the frame needs blurring.
    corners, margin = to_source @ _CORNERS, 3 * blur + 2
    x0, y0 = np.maximum(corners.min(axis=1) - margin, 0).astype(int)
    x1, y1 = (corners.max(axis=1) + margin).astype(int)
    part: NDArray = pixels[y0:y1, x0:x1]
    to_source[:, 2] -= x0, y0
    if blur > 0.1:
        part = cv2.GaussianBlur(part, (0, 0), blur, borderType=cv2.BORDER_REPLICATE)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    face = cv2.warpAffine(
        part, to_source, (WIDTH, HEIGHT), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(face, np.uint8)
