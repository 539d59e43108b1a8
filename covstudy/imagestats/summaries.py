"""Each region's mean, median, SD and MAD, and the measures of quality, for a batch of faces.

The conventions are those of the thesis's C system (CSU): the upper median, the SD with divisor
n - 1, and an unscaled MAD. Sums of 8-bit pixels are exact, so a face's result does not depend on
what else is in its batch.

The measures of quality are like OFIQ's, the reference implementation of ISO/IEC 29794-5, but not
conformant: OFIQ works in colour, on a larger crop, with learned face masks. They take the
histograms of one region, of shape (n_faces, 256).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covstudy.core.opencv import cv2
from covstudy.imagestats.regions import FACE, MASKS

LEVELS = np.arange(256.0)
_GREY = LEVELS / 255
_LINEAR = np.where(_GREY <= 0.04045, _GREY / 12.92, ((_GREY + 0.055) / 1.055) ** 2.4)
_LUMINANCE = np.rint(255 * _LINEAR)  # Of each sRGB grey level.
_FIRST_GREY_OF_LUMINANCE = np.unique(_LUMINANCE, return_index=True)[1]


class Summary(NamedTuple):
    """One region's pixels. Each array has shape (n_faces,)."""

    size: int
    mean: NDArray
    median: NDArray
    sd: NDArray
    mad: NDArray


def ratio(numerator: NDArray, denominator: NDArray) -> NDArray:
    """Divide, with NaN for a ratio over zero."""
    with np.errstate(invalid="ignore"):  # Complex numbers warn of a NaN.
        return numerator / np.where(denominator == 0, np.nan, denominator)


def _patches() -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Cut the frame into disjoint patches, such that every region is a union of some.

    Returns each pixel's patch, and a 0/1 matrix of shape (n_regions, n_patches).
    """
    bits = 1 << np.arange(len(MASKS))
    regions_of_pixel = np.stack(list(MASKS.values()), axis=-1) @ bits
    regions_of_patch = np.flatnonzero(np.bincount(regions_of_pixel.ravel()))
    patch_of_pixel = np.searchsorted(regions_of_patch, regions_of_pixel)
    return patch_of_pixel.astype(np.uint8), (bits[:, None] & regions_of_patch > 0).astype("f4")


_PATCH_OF_PIXEL, _PATCHES_OF_REGION = _patches()


def region_histograms(faces: NDArray[np.uint8]) -> dict[str, NDArray]:
    """Count grey levels in one pass over each face; a region's counts have shape (n_faces, 256)."""
    patches = _PATCHES_OF_REGION.shape[1]
    by_patch = [
        cv2.calcHist([_PATCH_OF_PIXEL, face], [0, 1], None, [patches, 256], [0, patches, 0, 256])
        for face in faces
    ]
    by_region = (_PATCHES_OF_REGION @ np.stack(by_patch)).astype(np.int32)
    return dict(zip(MASKS, by_region.swapaxes(0, 1), strict=True))


def summarize_histograms(histograms: Mapping[str, NDArray]) -> dict[str, Summary]:
    """Summarise 8-bit faces from their `region_histograms`."""
    counts = np.stack(list(histograms.values()))  # (n_regions, n_faces, 256)
    at_most = counts.cumsum(axis=-1, dtype=np.int32)
    size = at_most[..., -1].astype(np.int64)
    total, squares = np.moveaxis(counts @ np.column_stack([LEVELS, LEVELS**2]), -1, 0)
    sd = np.sqrt((size * squares - total**2) / (size * (size - 1)))
    median = (at_most > at_most[..., -1:] // 2).argmax(axis=-1)

    def count_up_to(level: NDArray) -> NDArray:
        found = np.take_along_axis(at_most, level.clip(0, 255)[..., None], axis=-1)[..., 0]
        return np.where(level < 0, 0, found)

    # The MAD is the least radius about the median that holds over half the pixels. Bisect for it.
    mad = np.zeros_like(median)
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        radius = mad + step - 1
        within = count_up_to(median + radius) - count_up_to(median - radius - 1)
        mad += step * (within <= size // 2)

    statistics = np.stack([total / size, median, sd, mad], axis=1)
    return {name: Summary(int(size[n, 0]), *statistics[n]) for n, name in enumerate(histograms)}


def summarize_pixels(
    faces: Sequence[NDArray], masks: Mapping[str, NDArray] = MASKS
) -> dict[str, Summary]:
    """Summarise real-valued faces, which have no exact histogram."""
    return {
        name: Summary(int(mask.sum()), *np.transpose([_statistics(face[mask]) for face in faces]))
        for name, mask in masks.items()
    }


def _statistics(pixels: NDArray) -> tuple[float, float, float, float]:
    pixels = pixels.astype(np.float64)
    mean, sd, median = pixels.mean(), pixels.std(ddof=1), _upper_median(pixels)
    # A standardised region has the same mean and SD in every image, but for rounding. A test on
    # ranks would take that rounding for data.
    standard_sd = np.sqrt(pixels.size / (pixels.size - 1))
    if abs(mean) < 1e-6 and abs(sd - standard_sd) < 1e-6:
        mean, sd = 0.0, standard_sd
    return mean, median, sd, _upper_median(abs(pixels - median))


def _upper_median(values: NDArray) -> float:
    return np.partition(values, values.size // 2)[values.size // 2]


def sharpness(faces: NDArray[np.uint8]) -> NDArray:
    """Return the SD of the four-neighbour Laplacian inside the ellipse."""
    laplacians = (cv2.Laplacian(face, cv2.CV_16S)[FACE] for face in faces)
    return np.array([cv2.meanStdDev(laplacian)[1].item() for laplacian in laplacians])


def under_exposure(histograms: NDArray) -> NDArray:
    """Return the share of pixels with a luminance of at most 25: a grey level up to 89."""
    return histograms[:, _LUMINANCE <= 25].sum(axis=1) / histograms.sum(axis=1)


def over_exposure(histograms: NDArray) -> NDArray:
    """Return the share of pixels with a luminance of at least 247."""
    return histograms[:, _LUMINANCE >= 247].sum(axis=1) / histograms.sum(axis=1)


def dynamic_range(histograms: NDArray) -> NDArray:
    """Return the entropy of luminance, in bits."""
    counts = _luminance_counts(histograms)
    size = counts.sum(axis=1, keepdims=True)
    return (counts / size * np.log2(size / np.maximum(counts, 1))).sum(axis=1)


def illumination_uniformity(left: NDArray, right: NDArray) -> NDArray:
    """Return the overlap of two regions' distributions of luminance, from 0 to 1."""
    left, right = _luminance_counts(left), _luminance_counts(right)
    left_size, right_size = left.sum(axis=1), right.sum(axis=1)
    # Whole numbers until the last step, so that equal overlaps tie exactly.
    shared = np.minimum(left * right_size[:, None], right * left_size[:, None]).sum(axis=1)
    return shared / (left_size * right_size)


def _luminance_counts(histograms: NDArray) -> NDArray:
    return np.add.reduceat(histograms, _FIRST_GREY_OF_LUMINANCE, axis=1)
