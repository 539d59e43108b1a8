"""The two-stage hybrid of the thesis's section 4.3: one engine shortlists, another decides."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Floats, Ints, Map, Scorer
from bic.base import Engine

_BLOCK_CELLS = 1 << 21


@dataclass(eq=False)
class HybridScorer:
    """The scorers of two stages. `search` ranks with it, but it has no distances to give."""

    first: Scorer
    second: Scorer
    n_candidates: int = 5

    def __post_init__(self) -> None:
        if self.n_candidates < 1:
            raise ValueError(f"n_candidates must be at least 1, but is {self.n_candidates}.")

    def __call__(self, rows: slice) -> Floats:
        raise ValueError("A hybrid gives ranks only. For distances, use one of its two stages.")

    def winning_sizes(
        self,
        probe_subjects: Ints,
        gallery_subjects: Ints,
        pair_probe: Ints,
        pair_target: Ints,
        map: Map = map,
    ) -> Floats:
        """Return the fewest and the most candidates with which `search` ranks each pair first.

        A target needs enough candidates to be one of them, and few enough to keep out every
        impostor that the second stage likes as well. The pairs must be sorted by probe. The shape
        is (2, n_pairs), and the most may be infinite, or less than the fewest.
        """
        bounds = np.searchsorted(pair_probe, np.arange(len(probe_subjects) + 1))
        height = max(_BLOCK_CELLS // max(len(gallery_subjects), 1), 1)

        def of_block(start: int) -> Floats:
            rows, sizes = slice(start, start + height), [np.empty((2, 0))]
            stages = zip(self.first(rows), self.second(rows), strict=True)
            for probe, (first, second) in enumerate(stages, start):
                targets = pair_target[bounds[probe] : bounds[probe + 1]]
                impostors = np.flatnonzero(gallery_subjects != probe_subjects[probe])
                impostors = impostors[np.lexsort((second[impostors], first[impostors]))]
                n_ahead = first[impostors].searchsorted(first[targets], "right")
                n_beaten = np.maximum.accumulate(-second[impostors]).searchsorted(-second[targets])
                most = np.where(n_beaten < len(impostors), 1 + n_beaten, np.inf)
                sizes.append(np.array([1 + n_ahead, most]))
            return np.hstack(sizes)

        return np.hstack([np.empty((2, 0)), *map(of_block, range(0, len(probe_subjects), height))])


@dataclass(eq=False)
class Hybrid(Engine):
    """Re-rank the first engine's nearest `n_candidates` by the second; the rest keep their rank."""

    first: Engine
    second: Engine
    n_candidates: int = 5

    def fit(self, images: ArrayLike, subjects: ArrayLike) -> Self:
        self.first.fit(images, subjects)
        self.second.fit(images, subjects)
        return self

    def scorer(self, probes: ArrayLike, gallery: ArrayLike) -> HybridScorer:
        first, second = self.first.scorer(probes, gallery), self.second.scorer(probes, gallery)
        return HybridScorer(first, second, self.n_candidates)


def shortlist(first: Floats, second: Floats, n: int) -> Ints:
    """Return the positions of the n nearest by `first`, in order, leaving out NaN.

    `second` settles ties, so the order of the gallery does not matter.
    """
    limit = np.fmin(np.partition(first, n - 1)[n - 1], np.inf) if n < len(first) else np.inf
    near = np.flatnonzero(first <= limit)
    return near[np.lexsort((second[near], first[near]))][:n]


def hybrid_accuracy(
    first: ArrayLike, second: ArrayLike, probe_subjects: ArrayLike, gallery_subjects: ArrayLike
) -> Floats:
    """Return the hybrid's rank-one rate for n = 1 to n_gallery candidates (thesis figure 4.3).

    `first` and `second` are the stages' distances, shape (n_probes, n_gallery). The rate is over
    the probes that have a mate in the gallery, and a tie counts against the mate.
    """
    first, second = np.asarray(first), np.asarray(second)
    mated = np.asarray(probe_subjects)[:, None] == np.asarray(gallery_subjects)
    if not first.shape == second.shape == mated.shape:
        raise ValueError(f"Both matrices must have the shape (probes, gallery), {mated.shape}.")
    if np.isnan(first).any() or np.isnan(second).any():
        raise ValueError("The distances hold NaN. Leave those images out.")
    searches = np.flatnonzero(mated.any(axis=1))
    if not searches.size:
        raise ValueError("No probe has a mate in the gallery.")
    correct = np.zeros(mated.shape[1])
    for probe in searches:
        order = np.lexsort((second[probe], mated[probe], first[probe]))
        is_mate, distances = mated[probe, order], second[probe, order]
        best_mate = np.fmin.accumulate(np.where(is_mate, distances, np.nan))
        best_impostor = np.fmin.accumulate(np.where(is_mate, np.nan, distances))
        correct += ~np.isnan(best_mate) & ~(best_impostor <= best_mate)
    return correct / len(searches)
