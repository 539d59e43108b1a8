"""The standard frame of an aligned face, and the regions that predictors measure in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 130, 150
LEFT_EYE, RIGHT_EYE = (30, 45), (100, 45)
EYE_SPAN = RIGHT_EYE[0] - LEFT_EYE[0]
ELLIPSE = (65, 50, 64, 118)  # Centre x, centre y, radius x, radius y.


@dataclass(frozen=True)
class Region:
    """The part of the ellipse inside some boxes.

    A box is (left, top, right, bottom), and leaves out its right column and bottom row.
    """

    label: str
    boxes: tuple[tuple[int, int, int, int], ...]

    def mask(self) -> NDArray[np.bool_]:
        """Return which pixels of the frame belong to the region, of shape (150, 130)."""
        y, x = np.ogrid[:HEIGHT, :WIDTH]
        center_x, center_y, radius_x, radius_y = ELLIPSE
        in_ellipse = ((x - center_x) / radius_x) ** 2 + ((y - center_y) / radius_y) ** 2 < 1
        in_boxes = np.zeros_like(in_ellipse)
        for left, top, right, bottom in self.boxes:
            in_boxes[top:bottom, left:right] = True
        return in_ellipse & in_boxes


_LEFT_EYE_BOX, _RIGHT_EYE_BOX = (10, 33, 50, 58), (81, 33, 121, 58)

# The thesis's own masks are lost. Left is the image's left, and mirrors right about column 65.
REGIONS = {
    "WHOLE": Region("whole face", ((0, 0, 130, 150),)),
    "EYES": Region("both eyes", (_LEFT_EYE_BOX, _RIGHT_EYE_BOX)),
    "FH": Region("forehead", ((0, 0, 130, 50),)),
    "CENTR": Region("mid-face", ((0, 50, 130, 100),)),
    "MC": Region("mouth and chin", ((0, 100, 130, 150),)),
    "LEFT_SIDE": Region("left side", ((0, 0, 65, 150),)),
    "RIGHT_SIDE": Region("right side", ((66, 0, 130, 150),)),
    "LEFT_EYE": Region("left eye", (_LEFT_EYE_BOX,)),
    "RIGHT_EYE": Region("right eye", (_RIGHT_EYE_BOX,)),
    "LEFT_CHEEK": Region("left cheek", ((12, 65, 44, 100),)),
    "RIGHT_CHEEK": Region("right cheek", ((87, 65, 119, 100),)),
}
MASKS = {name: region.mask() for name, region in REGIONS.items()}
FACE = MASKS["WHOLE"]
