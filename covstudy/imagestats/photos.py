"""Whole photos in colour, as a user's model sees them, and where the face lies in each."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from covstudy.imagestats.alignment import view_by_eyes
from covstudy.imagestats.crops import CropEyes, eyes_in_pixels, is_square
from covstudy.imagestats.decoding import DepthNeeded, Photo, decode
from covstudy.imagestats.pillow_settings import strict_and_quiet
from covstudy.imagestats.problems import Unusable
from covstudy.imagestats.regions import EYE_SPAN, HEIGHT, LEFT_EYE, WIDTH

Pixels = NDArray[np.uint8]  # RGB, of shape (height, width, 3).


@strict_and_quiet()
def read_photo(source: object, depth: int | None) -> Pixels | None:
    """Return the upright photo at full size, or None if there is none that can be read."""
    read = partial(decode, keep=math.inf, depth=depth, mode="RGB")
    with suppress(OSError, Unusable, DepthNeeded):
        if isinstance(source, np.ndarray):
            return read(source).pixels
        if isinstance(source, str) and Path(source).is_file():  # A name may have no file.
            with Path(source).open("rb") as file:
                return read(file).pixels
    return None


@dataclass(frozen=True)
class Face:
    """Where the standard frame lies in a photo."""

    to_photo: NDArray  # The 2 x 3 transform from the frame's (x, y, 1) to the photo's (x, y).

    @classmethod
    def in_photo(cls, photo: Pixels, eyes: NDArray, crop_eyes: CropEyes | None = None) -> Self:
        """Place the frame as measuring does. `eyes` are (x1, y1, x2, y2), or NaN for a crop."""
        size, points = (photo.shape[1], photo.shape[0]), eyes.reshape(2, 2)
        if np.isnan(points).any():
            if not (crop_eyes and is_square(size)):
                scale = np.divide(size, (WIDTH, HEIGHT))
                return cls(np.column_stack([np.diag(scale), (scale - 1) / 2]))
            points = eyes_in_pixels(crop_eyes, size)
        return cls(view_by_eyes(Photo(photo, size), points, LEFT_EYE, EYE_SPAN))

    @property
    def eye_distance(self) -> float:
        return EYE_SPAN * math.hypot(*self.to_photo[:, 0])
