"""A list that holds only some hits: every other comparison was made, and did not match."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

import bic
from bic.ranking.tiles import PairsByProbe
from covstudy.core.arrays import Flags, Floats, Indices, keys_of
from covstudy.inputs import Dataset, Scores
from covstudy.matching.comparers import ScoreList, Vectors
from covstudy.matching.protocol import Protocol


def in_both_directions(scores: Scores, subject: Indices) -> Scores:
    """Add the mirror images, if the list holds each comparison once, or else each mated one."""
    probe, target, size = scores.probe, scores.target, len(scores.images)
    is_probe, is_target = (np.bincount(side, minlength=size) > 0 for side in (probe, target))
    # Where all met all, each subject's images but one come first in some pair.
    if not (is_probe & is_target).any() or is_probe.sum() < 0.4 * (is_probe | is_target).sum():
        return scores
    has_mirror = np.isin(keys_of(probe, target, size), keys_of(target, probe, size))
    is_mated = (subject[probe] == subject[target]) & (subject[probe] >= 0)
    if has_mirror[is_mated].any():
        return scores
    once = is_mated if has_mirror.any() else slice(None)
    probe, target = np.r_[probe, target[once]], np.r_[target, probe[once]]
    score = np.r_[scores.score, scores.score[once]]
    return replace(scores, probe=probe, target=target, score=score, mated=None)


def sides_of(scores: Scores, entry: Indices, dataset: Dataset) -> tuple[Flags, Flags]:
    """Flag the images that were probes, and the gallery, whether or not they had a hit."""
    is_probe, in_gallery = (
        np.isin(entry, np.unique(side)) for side in (scores.probe, scores.target)
    )
    if n_both := np.count_nonzero(is_probe & in_gallery):
        is_probe |= n_both > 0.8 * in_gallery.sum()
        in_gallery[:] = True
    for role, flags in dataset.marks.items():
        is_probe |= flags & role.startswith("probe")
        in_gallery |= flags & (role in ("gallery", "enrolled"))
    return is_probe, in_gallery


@dataclass(frozen=True)
class HitComparer(Vectors):
    """An image's vector is its position. Blocks of the matrix are filled in from the `hits`."""

    hits: ScoreList
    is_symmetric: bool

    @classmethod
    def of(cls, hits: ScoreList, n_images: int) -> Self:
        """An image is a failure to acquire if the list has it, and only with NaN."""
        probe, target = np.divmod(hits.keys, n_images)
        scored = ~np.isnan(hits.distances)
        usable = np.ones(n_images, bool)
        usable[probe[~scored]] = usable[target[~scored]] = False
        usable[probe[scored]] = usable[target[scored]] = True
        listed = bic.Listed(probe, target, hits.distances).take(scored)
        mirrored = hits.look_up(listed.target * n_images + listed.probe)[0]
        is_symmetric = np.array_equal(mirrored, listed.distance)
        make_scorer = partial(_scorer, listed, n_images)
        return cls(np.arange(n_images), usable, make_scorer, hits, is_symmetric)

    def listed(self, half: Protocol, map: bic.Map) -> Floats:
        (probe, target), distances = half.listed_images, self.hits.of(half)
        is_unlisted = np.isnan(distances) & self.usable[probe] & self.usable[target]
        return np.where(is_unlisted, np.inf, distances)

    def _is_symmetric(self, half: Protocol, probes: Indices, gallery: Indices) -> bool:
        return self.is_symmetric and np.array_equal(probes, gallery)


def _scorer(hits: bic.Listed, n_images: int, probes: Indices, gallery: Indices) -> bic.Scorer:
    row, column = np.full((2, n_images), -1)
    row[probes], column[gallery] = np.arange(len(probes)), np.arange(len(gallery))
    hits = bic.Listed(row[hits.probe], column[hits.target], hits.distance)
    hits = hits.take((hits.probe >= 0) & (hits.target >= 0))
    pairs, order = PairsByProbe.of(hits.probe, hits.target, len(probes), len(gallery))
    return partial(_block, pairs, hits.distance[order].astype(float), len(gallery))


def _block(pairs: PairsByProbe, distance: Floats, n_gallery: int, rows: slice) -> Floats:
    probes = np.arange(*rows.indices(len(pairs.starts) - 1))
    chosen, row = pairs.of_probes(probes)
    block = np.full((len(probes), n_gallery), np.inf)
    block[row, pairs.target[chosen]] = distance[chosen]
    return block
