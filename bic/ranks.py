"""Count the impostors that come ahead of each pair's target, tile by tile."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bic._types import Floats, Ints
from bic.blocks import NAN_REFUSED, Closest, Labels, Pairs, Tile, score, strips
from bic.hybrid import HybridScorer, shortlist

FEW_PAIRS = 8  # Past about so many, one sort of a row is faster than a count for each pair.


class Share(NamedTuple):
    """What one tile adds to the ranks of its probes."""

    probes: Ints
    closest: Closest
    pairs: Ints  # Positions among the sorted pairs,
    distance: Floats  # their distances,
    ahead: Ints  # and how many impostors are at least as close.


class Ranks:
    """The sum of the shares, which does not depend on their order."""

    def __init__(self, n_probes: int, distance: Floats) -> None:
        self.distance, self.rank = distance, np.ones(len(distance), int)
        self.closest = Closest(np.full(n_probes, -1), np.full(n_probes, np.inf, distance.dtype))

    def add(self, share: Share) -> None:
        self.distance[share.pairs] = share.distance
        self.rank[share.pairs] += share.ahead
        impostor, distance = share.closest
        known_impostor, known = (column[share.probes] for column in self.closest)
        closer = (distance < known) | ((distance == known) & (impostor < known_impostor))
        for column, new in zip(self.closest, share.closest, strict=True):
            column[share.probes[closer]] = new[closer]


@dataclass(eq=False)
class RowRanker:
    """Ranks in whole rows, which hold their pairs' distances."""

    labels: Labels
    pairs: Pairs

    def __call__(self, tile: Tile) -> list[Share]:
        chosen, row = self.pairs.of_probes(tile.probes)
        distance = tile.cells[row, self.pairs.target[chosen]]
        if np.isnan(distance).any():
            raise ValueError(NAN_REFUSED)
        (closest,) = self.labels.hide_mates(tile)
        ahead = _count_ahead(tile.cells, closest.distance, row, distance)
        return [Share(tile.probes, closest, chosen, distance, ahead)]


@dataclass(eq=False)
class HybridRanker(RowRanker):
    """Ranks as a hybrid, for which each pair's gallery is its target and the impostors."""

    scorer: HybridScorer

    def __call__(self, tile: Tile) -> list[Share]:
        (share,), n = super().__call__(tile), self.scorer.n_candidates
        rows = slice(tile.probes[0], tile.probes[-1] + 1)
        first, second = tile.cells, score(self.scorer.second, rows, len(tile.targets))
        bounds = self.pairs.starts[rows.start : rows.stop + 1] - self.pairs.starts[rows.start]
        target = self.pairs.target[share.pairs]
        for row, (start, stop) in enumerate(pairwise(bounds)):
            candidates = shortlist(first[row], second[row], n)
            if candidates.size:
                share.closest.impostor[row] = candidates[second[row, candidates].argmin()]
            # A target that makes the shortlist takes the place of the last impostor.
            pairs = start + np.flatnonzero(share.ahead[start:stop] < n)
            rivals = np.sort(second[row, candidates[: n - 1]])
            share.ahead[pairs] = rivals.searchsorted(second[row, target[pairs]], "right")
        return [share]


class TileRanker:
    """Ranks in any tile, given the pairs' distances. Most rows hold nothing that close."""

    def __init__(self, labels: Labels, pairs: Pairs, distance: Floats) -> None:
        if np.isnan(distance).any():
            raise ValueError(NAN_REFUSED)
        self.labels, self.pairs, self.distance = labels, pairs, distance
        self.cutoff = np.full(len(labels.probes), -np.inf, distance.dtype)
        np.maximum.at(self.cutoff, pairs.probe, distance)

    def __call__(self, tile: Tile) -> list[Share]:
        shares = []
        sides = zip((tile, tile.mirrored()), self.labels.hide_mates(tile), strict=False)
        for side, closest in sides:
            rows = np.flatnonzero(closest.distance <= self.cutoff[side.probes])
            chosen, place = self.pairs.of_probes(side.probes[rows])
            distance = self.distance[chosen]
            ahead = _count_ahead(side.cells, closest.distance, rows[place], distance)
            beaten = np.flatnonzero(ahead)  # The other pairs gain nothing from this tile.
            found = chosen[beaten], distance[beaten], ahead[beaten]
            shares.append(Share(side.probes, closest, *found))
        return shares


def _count_ahead(cells: Floats, closest: Floats, row: Ints, distance: Floats) -> Ints:
    """Count for each pair the cells of its row that are at most as far. Pairs come by row."""
    ahead = np.zeros(len(row), np.min_scalar_type(cells.shape[1]))
    beaten = np.flatnonzero(closest[row] <= distance)  # The others need no counting.
    counts = np.bincount(row[beaten], minlength=len(cells))
    starts, is_few = counts.cumsum() - counts, counts <= FEW_PAIRS
    many, limits = np.flatnonzero(~is_few), distance[beaten]
    for some in strips(len(many), cells.shape[1]):
        rows = many[some]
        lines = np.ascontiguousarray(cells[rows])
        lines.sort()
        spans = map(slice, starts[rows].tolist(), (starts + counts)[rows].tolist())
        for line, span in zip(lines, spans, strict=True):
            ahead[beaten[span]] = line.searchsorted(limits[span], "right")
    for turn in range(counts[is_few].max(initial=0)):
        rows = np.flatnonzero(is_few & (counts > turn))
        pairs = beaten[starts[rows] + turn]
        if 4 * len(rows) > len(cells):  # Then it is faster to compare all than to copy some.
            limit = np.zeros(len(cells), distance.dtype)
            limit[rows] = distance[pairs]
            ahead[pairs] = _count_within(cells, limit, ahead.dtype)[rows]
        else:
            ahead[pairs] = _count_within(cells[rows], distance[pairs], ahead.dtype)
    return ahead


def _count_within(cells: Floats, limit: Floats, dtype: np.dtype) -> Ints:
    return (cells <= limit[:, None]).view(np.uint8).sum(axis=1, dtype=dtype)
