"""Walk a distance matrix in blocks of rows, so that it never exists whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Floats, Ints, Map, Scorer

BLOCK_BYTES = 96 * 2**20
MAX_ROWS = 512  # Enough for BLAS to reach its speed, and leaves small jobs several blocks to share.
STRIP_CELLS = 2**18  # Work on a block goes by strips, whose temporary arrays stay in the cache.


class Block(NamedTuple):
    """Some rows, and the listed pairs that lie in them, sorted by row."""

    rows: slice
    pair_row: Ints  # Counted from the block's first row.
    pair_target: Ints


def block_height(scorer: Scorer, n_gallery: int) -> int:
    """Return how many rows fit the memory budget."""
    row_bytes = max(n_gallery, 1) * score(scorer, slice(0, 0), n_gallery).itemsize
    return min(max(BLOCK_BYTES // row_bytes, 1), MAX_ROWS)


def row_slices(n_rows: int, height: int) -> list[slice]:
    return [slice(start, min(start + height, n_rows)) for start in range(0, n_rows, height)]


def strips(block: Floats) -> list[slice]:
    return row_slices(len(block), max(STRIP_CELLS // max(block.shape[1], 1), 1))


def score(scorer: Scorer, rows: slice, n_gallery: int) -> Floats:
    """Return the scorer's rows as floats that may be overwritten."""
    if not callable(scorer):
        raise ValueError("Give a scorer: engine.scorer(probes, gallery), or matrix.__getitem__.")
    block = np.asarray(scorer(rows))
    if block.shape[1:] != (n_gallery,):
        raise ValueError(f"The scorer gave the shape {block.shape} for {n_gallery} gallery images.")
    return np.require(block, np.result_type(block, np.float32), ["C", "W", "O"])


def split_pairs(
    pair_probe: ArrayLike, pair_target: ArrayLike, n_probes: int, n_gallery: int, height: int
) -> tuple[list[Block], Ints]:
    """Return the blocks, and the original position of each pair as they come in the blocks."""
    probe, target = np.asarray(pair_probe, dtype=np.intp), np.asarray(pair_target, dtype=np.intp)
    if probe.ndim != 1 or probe.shape != target.shape:
        raise ValueError("pair_probe and pair_target must be flat and equally long.")
    if ((probe < 0) | (probe >= n_probes) | (target < 0) | (target >= n_gallery)).any():
        raise ValueError(
            f"A pair lies outside the {n_probes} probes or {n_gallery} gallery images."
        )
    order = np.argsort(probe, kind="stable")
    probe, target = probe[order], target[order]
    blocks = []
    for rows in row_slices(n_probes, height) or [slice(0, 0)]:
        pairs = slice(*np.searchsorted(probe, [rows.start, rows.stop]))
        blocks.append(Block(rows, probe[pairs] - rows.start, target[pairs]))
    return blocks, order


@dataclass(eq=False)
class Labels:
    """Which comparisons are between impostors."""

    probes: Ints
    gallery: Ints
    symmetric: bool

    @classmethod
    def of(
        cls, probe_subjects: ArrayLike, gallery_subjects: ArrayLike, symmetric: bool
    ) -> "Labels":
        probes, gallery = np.asarray(probe_subjects), np.asarray(gallery_subjects)
        if (probes.dtype.kind in "iuf") != (
            gallery.dtype.kind in "iuf"
        ) and probes.size * gallery.size:
            raise ValueError(
                "The probes' and the gallery's subjects must both be numbers, or both text."
            )
        if symmetric and not np.array_equal(probes, gallery):
            raise ValueError("symmetric=True needs the same images as probes and as gallery.")
        codes = np.unique(np.concatenate([probes, gallery]), return_inverse=True)[1]
        codes = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # Narrow compares faster.
        return cls(codes[: len(probes)], codes[len(probes) :], symmetric)

    def n_impostors(self) -> int:
        sizes = np.bincount(self.gallery, minlength=int(self.probes.max(initial=0)) + 1)
        return len(self.probes) * len(self.gallery) - int(sizes[self.probes].sum())

    def hide_mates(self, block: Floats, rows: slice) -> tuple[Ints, Floats]:
        """Overwrite the mates with NaN. Return each row's closest impostor and its distance."""
        subjects = self.probes[rows]
        if len(block) != len(subjects):
            raise ValueError(f"The scorer does not have the {len(self.probes)} probes labelled.")
        closest, distance = np.full(len(block), -1), np.full(len(block), np.inf, block.dtype)
        for strip in strips(block) if block.size else []:
            mates = np.flatnonzero(subjects[strip, None] == self.gallery)
            block[strip].put(mates, np.inf)
            closest[strip] = block[strip].argmin(axis=1)  # Stops at a NaN, if there is one.
            distance[strip] = block[strip][np.arange(len(closest[strip])), closest[strip]]
            block[strip].put(mates, np.nan)
        if np.isnan(distance).any():
            raise ValueError("The scorer gave NaN. Leave those images out, or use listed_search.")
        found = distance < np.inf
        return np.where(found, closest, -1), np.where(found, distance, np.nan)

    def hide_mirrored(self, block: Floats, rows: slice) -> int:
        """Keep one of (a, b) and (b, a) if symmetric. Return the first column that still counts."""
        if not self.symmetric:
            return 0
        block[:, rows][np.tri(len(block), dtype=bool)] = np.nan
        return rows.start


def pick(
    scorer: Scorer,
    n_probes: int,
    n_gallery: int,
    pair_probe: ArrayLike,
    pair_target: ArrayLike,
    *,
    map: Map = map,
) -> Floats:
    """Return the distances of the listed comparisons, in their order."""
    height = block_height(scorer, n_gallery)
    blocks, order = split_pairs(pair_probe, pair_target, n_probes, n_gallery, height)
    needed = [block for block in blocks if block.pair_row.size]
    distances = np.empty(len(order))
    if needed:
        distances[order] = np.concatenate(list(map(partial(_pick, scorer), needed)))
    return distances


def _pick(scorer: Scorer, block: Block) -> Floats:
    return scorer(block.rows)[block.pair_row, block.pair_target]


def false_matches(
    scorer: Scorer,
    probe_subjects: ArrayLike,
    gallery_subjects: ArrayLike,
    threshold: float,
    *,
    symmetric: bool = False,
    map: Map = map,
) -> Iterator[tuple[Ints, Ints]]:
    """Yield, block by block, the probe and gallery positions of impostors within the threshold.

    With the `symmetric` given to `search`, they number exactly its ``fmr * n_impostors``:
    (a, b) and (b, a) then come together, whatever the round-off.
    """
    labels = Labels.of(probe_subjects, gallery_subjects, symmetric)
    blocks = row_slices(len(labels.probes), block_height(scorer, len(labels.gallery)))
    yield from map(partial(_false_matches, scorer, labels, threshold), blocks)


def _false_matches(
    scorer: Scorer, labels: Labels, threshold: float, rows: slice
) -> tuple[Ints, Ints]:
    block = score(scorer, rows, len(labels.gallery))
    labels.hide_mates(block, rows)
    start = labels.hide_mirrored(block, rows)
    # A float64 scalar keeps NumPy from rounding the threshold to the block's precision.
    matches = block[:, start:] <= np.float64(threshold)
    probe, target = np.unravel_index(np.flatnonzero(matches), matches.shape)
    probe, target = probe + rows.start, target + start
    return (np.r_[probe, target], np.r_[target, probe]) if labels.symmetric else (probe, target)
