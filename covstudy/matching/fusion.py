"""Make several images act as one template: by their mean vector, or by their best score."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

import bic
from bic.spreading import for_each, slices
from covstudy.core.arrays import Floats, Indices, Positions
from covstudy.imagestats.measurements import Measurements
from covstudy.inputs.members import IMAGE_COUNT, Members
from covstudy.matching.comparers import Comparer, Vectors

MEAN, BEST = "mean", "best"
CELLS_AT_ONCE = 2**23
NUMBERS_AT_ONCE = 2**18  # Their copy in double precision stays in the cache.


def mean_vectors(members: Members, vectors: NDArray, row: Indices) -> Floats:
    """Return each template's mean within each medium, then over them; or zeros if it has no vector.

    `row` has each image's place among the `vectors`, or -1 if it has none to use.
    """
    from scipy.sparse import csr_array

    used = row[members.image] >= 0
    template, medium, rows = members.template[used], members.medium[used], row[members.image[used]]
    is_first = (np.diff(template, prepend=-1) > 0) | (np.diff(medium, prepend=-1) != 0)
    group = (is_first | (medium < 0)).cumsum() - 1
    n_media = np.bincount(template, np.diff(group, prepend=-1))
    weight = 1 / (np.bincount(group)[group] * n_media[template])
    result = np.zeros((len(members.sizes), vectors.shape[1]))
    starts = template.searchsorted(np.arange(len(result) + 1))

    def fill(some: slice) -> None:
        own = slice(starts[some.start], starts[some.stop])
        ends = starts[some.start : some.stop + 1] - own.start
        means = csr_array((weight[own], np.arange(ends[-1]), ends), (len(ends) - 1, ends[-1]))
        result[some] = means @ vectors[rows[own]]

    step = NUMBERS_AT_ONCE * len(result) // max(len(rows) * vectors.shape[1], 1) + 1
    for_each(fill, slices(len(result), step))
    return result


def pooled_measurements(members: Members, images: Measurements, with_faces: bool) -> Measurements:
    """Return what is known of each template. One is unusable only if all its images are."""
    first = members.first(images.usable)
    predictors = members.pooled(images.predictors).assign(**{IMAGE_COUNT: members.sizes * 1.0})
    faces = nothing = np.zeros((len(first), 0), np.float32)
    if with_faces:  # A projection of the mean face is the mean of the faces' projections.
        row = np.where(images.has_face, np.arange(len(images.vectors)), -1)
        faces = mean_vectors(members, images.vectors, row).astype(np.float32)
    return Measurements(
        images.eyes.iloc[first].reset_index(drop=True),
        predictors,
        *(images.problem[first], images.reason[first], images.digest[first]),
        *(faces, nothing.astype(np.uint8), images.recipe),
        of_images=images,
    )


def best_of(images: Comparer, members: Members) -> Comparer:
    """Compare templates by the closest two of their images. A template's vector is its position."""
    assert isinstance(images, Vectors)
    used = images.usable[members.image]
    sizes = np.bincount(members.template[used], minlength=len(members.sizes))
    make_scorer = partial(_best_scorer, images, members.image[used], sizes)
    return Vectors(np.arange(len(sizes)), sizes > 0, make_scorer)


def _best_scorer(
    images: Vectors, image: Indices, sizes: Indices, probes: Indices, gallery: Indices
) -> bic.Scorer:
    """`image` has the usable images, template by template, and `sizes` says how many each has."""
    right = images.vectors[image[runs_of(sizes, gallery)]]
    left = right if probes is gallery else images.vectors[image[runs_of(sizes, probes)]]
    return partial(best_in_blocks, images.make_scorer(left, right), sizes[probes], sizes[gallery])


def runs_of(sizes: Indices, chosen: Positions) -> Indices:
    """Return the positions that the chosen runs take, among runs of these sizes laid end to end."""
    own = sizes[chosen]
    return np.arange(own.sum()) + np.repeat(sizes.cumsum()[chosen] - own.cumsum(), own)


def best_in_blocks(scorer: bic.Scorer, heights: Indices, widths: Indices, rows: slice) -> NDArray:
    """Return the least distance in each block of a scorer's matrix, for these rows of blocks."""
    heights, top = heights[rows], int(heights[: rows.start or 0].sum())
    owner, lefts = np.repeat(np.arange(len(heights)), heights), widths.cumsum() - widths
    best = np.full((len(heights), len(widths)), np.nan, scorer(slice(0, 0)).dtype)
    for some in slices(len(owner), CELLS_AT_ONCE // max(widths.sum(), 1) + 1):
        cells = scorer(slice(top + some.start, top + some.stop))
        owners, tops = np.unique(owner[some], return_index=True)
        # `reduceat` is slow on short runs, so it gets as few rows as possible.
        by_row = [np.fmin.reduce(own) for own in np.split(cells, tops[1:])]
        best[owners] = np.fmin(best[owners], np.fmin.reduceat(by_row, lefts, axis=1))
    return best
