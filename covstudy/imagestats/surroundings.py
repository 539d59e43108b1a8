"""The view of a thumbnail: the head with its hat, or as much of it as the photo has."""

import math

import numpy as np
from numpy.typing import NDArray

from covstudy.imagestats.alignment import OVERSAMPLING, resample, view_by_eyes
from covstudy.imagestats.decoding import Content, decode
from covstudy.imagestats.regions import EYE_SPAN, LEFT_EYE, WIDTH

SIZE = (91, 105)  # In the proportions of the standard frame.
# The left eye's x and y, and the distance between the eyes, from the widest view to that frame.
VIEWS = np.linspace((31.5, 56, 28), np.array([*LEFT_EYE, EYE_SPAN]) * SIZE[0] / WIDTH, 8)
# A tilted view may lose its corners, but the middle of each side must lie in the photo.
MIDDLES = np.array([[0.5, 0.5, 0, 1], [0, 1, 0.5, 0.5], [1, 1, 1, 1]]) * np.c_[[*SIZE, 1]]


def widest_view(content: Content, eyes: NDArray, depth: int | None) -> NDArray[np.uint8]:
    """Return grey pixels with level eyes. `eyes` has shape (2, 2), in full-size pixels."""
    photo = decode(content, OVERSAMPLING * VIEWS[-1, 2], math.dist(*eyes), depth)
    for *left_eye, span in VIEWS:
        to_source = view_by_eyes(photo, eyes, left_eye, span)
        reached = (to_source @ MIDDLES).T
        if ((reached >= 0) & (reached <= photo.pixels.shape[::-1])).all():
            break
    return resample(photo.pixels, to_source, SIZE)
