"""Faces that are cropped already: those shaped like the frame, and the square ones of networks."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from covstudy.imagestats.alignment import OVERSAMPLING, warp
from covstudy.imagestats.decoding import Content, Photo, decode
from covstudy.imagestats.regions import EYE_SPAN, HEIGHT, WIDTH

# Left x, left y, right x and right y, as shares of a crop's sides. Empty if there is no such place.
CropEyes = tuple[float, ...]


def is_square(size: tuple[int, int]) -> bool:
    return max(size) <= 1.05 * min(size)


def eyes_in_pixels(eyes: CropEyes, size: tuple[int, int]) -> NDArray:
    """Return the two eyes' (x, y) in a crop of this width and height."""
    return np.reshape(eyes, (2, 2)) * size - 0.5


def usual_eyes(eyes: NDArray, sizes: NDArray) -> CropEyes:
    """Return where square crops have their eyes, unless fewer than a third of them agree on it.

    `eyes` has shape (n, 4), with NaN where no face was found, and `sizes` has shape (n, 2).
    """
    shares = (eyes + 0.5) / np.tile(sizes, 2)
    found = shares[np.isfinite(shares).all(axis=1)]
    if not len(found):
        return ()
    usual = np.median(found, axis=0)
    agree = abs(found - usual).max(axis=1) < 0.25 * math.dist(usual[:2], usual[2:])
    return tuple(usual.round(4).tolist()) if 3 * agree.sum() >= len(eyes) else ()


def frame_crop(content: Content, eyes: CropEyes | None, depth: int | None) -> NDArray[np.uint8]:
    """Return a square crop aligned by the `eyes` of its set, and any other one resized."""
    side = max(HEIGHT, EYE_SPAN / math.dist(eyes[:2], eyes[2:])) if eyes else HEIGHT
    photo = decode(content, keep=OVERSAMPLING * side, depth=depth)
    if eyes and is_square(photo.size):
        return warp(photo, eyes_in_pixels(eyes, photo.size))
    return _resize(photo)


def _resize(photo: Photo) -> NDArray[np.uint8]:
    """Return the whole image at the size of the frame, by bilinear interpolation."""
    if photo.pixels.shape == (HEIGHT, WIDTH):
        return photo.pixels
    left, top = ((photo.step - 1) / 2 - np.array(photo.origin)) / photo.step
    box = (left, top, left + photo.size[0] / photo.step, top + photo.size[1] / photo.step)
    image = Image.fromarray(photo.pixels)
    return np.asarray(image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, box))
