"""Gabor jets: what 40 wavelets make of an image around a point. They are CSU's "Bolme" set."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bic._types import Floats

Jets = NDArray[np.complex64]  # The last axis runs over the wavelets.


class Scale(NamedTuple):
    wavelength: float
    sigma: float  # Of the Gaussian envelope.
    side: int  # Of the square of pixels that is summed.


SCALES = (
    Scale(4, 3, 19),
    Scale(4 * 2**0.5, 4.2375, 29),
    Scale(8, 6, 39),
    Scale(8 * 2**0.5, 8.35281375, 53),
    Scale(16, 12, 77),
)
# CSU mistyped 3π/8. It is off by less than half a degree, and its landmarks depend on it.
ANGLES = np.where(np.arange(8) == 3, 1.170897245, np.arange(8) * np.pi / 8)
_DIRECTIONS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
#: Each wavelet's turns of phase per pixel along x and y, shape (40, 2).
FREQUENCIES = np.concatenate([_DIRECTIONS / scale.wavelength for scale in SCALES])
_MARGIN = SCALES[-1].side


class JetSampler:
    """Takes jets anywhere in images of shape (n_images, height, width), which are 0 outside."""

    def __init__(self, images: Floats) -> None:
        self._padded = np.pad(images.astype(np.float32), [(0, 0), *[(_MARGIN, _MARGIN)] * 2])

    def __len__(self) -> int:
        return len(self._padded)

    def at(self, points: Floats) -> Jets:
        """Return the jets at one (x, y) in each image, shape (n_images, 40)."""
        nearest = np.floor(points + 0.5)
        parts = []
        for scale in SCALES:
            squares = sliding_window_view(self._padded, (scale.side, scale.side), axis=(1, 2))
            # A square that is clipped lies wholly outside the image, before and after.
            corner = nearest.astype(int) + _MARGIN - (scale.side + 1) // 2
            x, y = corner.clip(0, np.array(squares.shape[2:0:-1]) - 1).T
            along_x, along_y = _factors(scale)
            rows = squares[np.arange(len(self)), y, x] @ along_x.view(np.float32)
            parts.append((rows.view(np.complex64) * along_y).sum(axis=1))
        # The wavelets sit on whole pixels. A turn of phase makes up the rest of the way.
        rest = np.exp(2j * np.pi * (points - nearest) @ FREQUENCIES.T)
        return (np.concatenate(parts, axis=1) * rest).astype(np.complex64)

    def at_each(self, graphs: Floats) -> Jets:
        """Return the jets at points of shape (n_images, n_points, 2)."""
        return np.stack([self.at(points) for points in graphs.swapaxes(0, 1)], axis=1)


@cache
def _factors(scale: Scale) -> tuple[Jets, Jets]:
    """Return the wavelets' factors along x and along y, each of shape (side, 8).

    A wavelet exp(-|u|²/2σ² - i k·u)/σ² is their outer product.
    """
    offsets = np.arange(scale.side)[:, None] - scale.side / 2
    envelope = np.exp(-(offsets**2) / (2 * scale.sigma**2)) / scale.sigma
    along_x, along_y = (
        (envelope * np.exp(-2j * np.pi * offsets * part / scale.wavelength)).astype(np.complex64)
        for part in _DIRECTIONS.T
    )
    return along_x, along_y
