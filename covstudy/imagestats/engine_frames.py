"""What the engines see.

For most, it is the aligned face masked, equalised, standardised and shrunk. For EBGM, it is the
grey levels of the whole head, with hair and chin.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bic import HEAD_EYES, HEAD_SIDE
from covstudy.core.errors import InputError
from covstudy.core.opencv import cv2
from covstudy.imagestats.alignment import OVERSAMPLING, CropEyes, Framing, eyes_in_pixels, is_square
from covstudy.imagestats.decoding import Photo, decode, stored_size
from covstudy.imagestats.opening import OpenImage
from covstudy.imagestats.regions import FACE, HEIGHT, LEFT_EYE, RIGHT_EYE, WIDTH
from covstudy.imagestats.summaries import LEVELS

_INSIDE = FACE.astype(np.float32)
HEAD = Framing((HEAD_SIDE, HEAD_SIDE), HEAD_EYES[0], math.dist(*HEAD_EYES))


def normalize(faces: NDArray[np.uint8], histograms: NDArray) -> list[NDArray[np.float32]]:
    """Return each face with mean 0 and SD 1 inside the ellipse, and 0 outside. Blank stays 0.

    `histograms` count the grey levels inside the ellipse, and have shape (n_faces, 256).
    """
    table = _equalized_levels(histograms, corners=faces[:, 0, 0])
    shares = histograms / FACE.sum()
    table -= (shares * table).sum(axis=1, keepdims=True)
    sd = np.sqrt((shares * table**2).sum(axis=1, keepdims=True))
    table = (table / np.where(sd > 0, sd, np.inf)).astype(np.float32)
    return [cv2.LUT(face, levels) * _INSIDE for face, levels in zip(faces, table, strict=True)]


def _equalized_levels(histograms: NDArray, corners: NDArray) -> NDArray:
    """Return what CSU's equalisation makes of each grey level, of shape (n_faces, 256).

    It interpolates the cumulative histogram over 256 bins that span the image's range. Its two
    quirks are kept: the masked top left pixel counts for the range, and the very brightest level
    falls to the bottom of the last bin.
    """
    present = histograms > 0
    present[np.arange(len(corners)), corners] = True
    low = present.argmax(axis=1, keepdims=True)
    high = 255 - present[:, ::-1].argmax(axis=1, keepdims=True)
    position = 256 * (LEVELS - low) / np.maximum(high - low, 1)
    # The bins are narrower than a grey level, so each holds one level at most.
    darker = histograms.cumsum(axis=1) - histograms
    return (darker + (position - np.floor(position)) * histograms) / FACE.sum()


def block_means(faces: Sequence[NDArray[np.float32]], side: int) -> NDArray[np.float32]:
    """Return each face's means of side x side blocks, by rows. The edges may cut blocks short."""
    rows, columns = (np.array([*range(0, length, side), length]) for length in (HEIGHT, WIDTH))
    places = rows[:, None] * (WIDTH + 1) + columns
    corners = np.array([cv2.integral(face, sdepth=cv2.CV_64F).take(places) for face in faces])
    strips = np.diff(corners, axis=1) / np.diff(rows)[:, None]
    return (np.diff(strips) / np.diff(columns)).astype(np.float32).reshape(len(faces), -1)


def frame_head(
    name: str,
    content: OpenImage,
    face: NDArray,
    eyes: NDArray,
    crop_eyes: CropEyes | None,
    depth: int | None,
) -> NDArray[np.uint8]:
    """Return the head's frame as one row. Where the image ends, its edge repeats outwards.

    `face` is what the image gave for the standard frame. `eyes` are (x1, y1, x2, y2), or NaN for a
    crop: a square one has its eyes at `crop_eyes`, and any other where the standard frame has.
    """
    if face.dtype != np.uint8:
        raise InputError(
            f"{name} is one of CSU's .sfi files, which are masked to the face, but ebgm needs the "
            "whole head. Give the original photos with their --eyes, or leave out ebgm."
        )
    if np.isfinite(points := eyes.reshape(2, 2)).all():
        photo = HEAD.decode(content, points, depth)
    elif crop_eyes and is_square(stored_size(content)):
        photo = decode(content, OVERSAMPLING * HEAD_SIDE, depth=depth)
        points = eyes_in_pixels(crop_eyes, photo.size)
    else:
        photo, points = Photo(face, (WIDTH, HEIGHT)), np.array([LEFT_EYE, RIGHT_EYE])
    return HEAD.cut(photo, points).ravel()
