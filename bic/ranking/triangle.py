"""Walk half of a symmetric matrix, in square tiles that serve their rows and their columns.

BLAS rounds a product according to its place in the matrix. So the tiles are cut from the matrix of
the distinct vectors, in a way that depends on the vectors and their subjects alone. Two vectors
then have one distance, whichever of their copies are compared, in whichever order and pass.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bic._types import Bools, Floats, Ints, Map, Scorer
from bic.ranking.rows import RowWalk
from bic.ranking.tiles import PairsByProbe, Subjects, Tile
from bic.scorers import TiedScorer
from bic.spreading import slices

SIDE = 1000  # BLAS reaches its speed, a tile stays in the cache, and it is no power of two.
TILES_PER_TASK = 4
# Each pair is counted anew in every tile. Past so many mates each, that costs more than is saved.
MOST_MATES = 64


class Band(NamedTuple):
    """Some images, whose distances lie in one row or column of tiles."""

    images: Ints  # Ascending, so that the first of tied impostors is the earliest.
    distinct: Ints  # The images that are multiplied. Bands of many copies share theirs.
    place: Ints  # Of each image among those.


@dataclass(eq=False)
class TriangleWalk:
    """The tiles on and above the diagonal."""

    scorer: TiedScorer
    dtype: np.dtype
    bands: list[Band]

    def tasks(self, searched: Bools) -> list[tuple[int, Ints]]:
        """Return a band and some later ones for each task, leaving out what no probe needs."""
        needed = np.array([searched[band.images].any() for band in self.bands])
        tasks: list[tuple[int, Ints]] = []
        size = min(len(needed) // 4 + 1, TILES_PER_TASK)  # A small matrix needs several tasks too.
        for first in range(len(needed)):
            others = first + np.flatnonzero(needed[first] | needed[first:])
            tasks += [(first, others[some]) for some in slices(len(others), size)]
        return tasks

    def tiles(self, task: tuple[int, Ints]) -> Iterator[Tile]:
        first, others = task
        return (self._tile(first, second) for second in others)

    def distances(self, pairs: PairsByProbe, map: Map) -> Floats:
        """Return the pairs' own cells. Few tiles hold any, since a subject lies in one band."""
        band, place = np.empty((2, len(pairs.starts) - 1), np.int32)
        for number, (images, _, _) in enumerate(self.bands):
            band[images], place[images] = number, np.arange(len(images))
        probe, target = pairs.probe, pairs.target
        forward = band[probe] <= band[target]
        row, column = np.where(forward, probe, target), np.where(forward, target, probe)
        tile = band[row].astype(np.int64) * len(self.bands) + band[column]
        order = np.argsort(tile, kind="stable")
        by_tile = np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if order.size else []
        tasks = [
            (*divmod(tile[some[0]], len(self.bands)), place[row[some]], place[column[some]])
            for some in by_tile
        ]
        distances = np.empty(len(order), self.dtype)
        if tasks:
            distances[order] = np.concatenate(list(map(self._pick, tasks)))
        return distances

    def _pick(self, task: tuple[int, int, Ints, Ints]) -> Floats:
        first, second, row, column = task
        return self._tile(first, second).cells[row, column]

    def _tile(self, first: int, second: int) -> Tile:
        rows, columns = self.bands[first], self.bands[second]
        cells = self.scorer.between(_run(rows.distinct), _run(columns.distinct))
        if rows.distinct[0] == columns.distinct[0]:
            cells = np.where(np.tri(len(cells), dtype=bool), cells.T, cells)
            if self.scorer.zero_at[0] >= 0:
                np.fill_diagonal(cells, self.scorer.least)
        for axis, band in enumerate((rows, columns)):
            if not np.array_equal(band.images, band.distinct):
                cells = cells.take(band.place, axis)
        return Tile(rows.images, columns.images, np.ascontiguousarray(cells), first != second)


def _run(positions: Ints) -> Ints | slice:
    """Return ascending positions as a slice if they have no gap, which spares a copy."""
    first, last = positions[0], positions[-1]
    return slice(first, last + 1) if last - first < len(positions) else positions


def choose_walk(scorer: Scorer, subjects: Subjects) -> RowWalk | TriangleWalk:
    """Return the quickest way over all comparisons. The same arguments give the same tiles."""
    rows = RowWalk.of(scorer, *subjects.shape)
    if not (subjects.symmetric and isinstance(scorer, TiedScorer) and scorer.is_symmetric):
        return rows
    n_mates = np.bincount(subjects.probes)[subjects.probes] - 1
    if not n_mates.size or n_mates.sum() > MOST_MATES * np.count_nonzero(n_mates):
        return rows
    original = np.arange(len(n_mates))
    original[scorer.copies] = scorer.originals
    return TriangleWalk(scorer, rows.dtype, list(_bands(original, subjects.probes, n_mates > 0)))


def _bands(original: Ints, subject: Ints, has_mate: Bools) -> Iterator[Band]:
    """Group the images by subject, with copies beside their originals and the mateless last."""
    distinct = np.unique(original)
    is_alone = np.bincount(original, has_mate)[distinct] == 0
    distinct = distinct[np.lexsort((subject[distinct], is_alone))]
    subject_starts = np.flatnonzero(np.r_[True, np.diff(subject[distinct]) != 0])
    cuts = [0]
    for stop in (len(distinct) - is_alone.sum(), len(distinct)):
        while (n_bands := math.ceil((stop - cuts[-1]) / SIDE)) > 1:
            limit = cuts[-1] + (stop - cuts[-1]) // n_bands  # Tiles of one size share out evenly.
            start = subject_starts[subject_starts.searchsorted(limit, "right") - 1]
            cuts.append(start if start > cuts[-1] else limit)
        cuts.append(stop)

    position = np.empty(len(original), np.intp)
    position[distinct] = np.arange(len(distinct))
    order = np.argsort(position[original])
    bounds = position[original[order]].searchsorted(cuts)
    for vectors, members in zip(pairwise(cuts), pairwise(bounds), strict=True):
        multiplied, images = np.sort(distinct[slice(*vectors)]), np.sort(order[slice(*members)])
        for some in slices(len(images), 2 * SIDE):
            yield Band(images[some], multiplied, multiplied.searchsorted(original[images[some]]))
