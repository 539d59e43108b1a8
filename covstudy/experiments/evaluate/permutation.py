"""The permutation analysis of `evaluate`: choose the replicates, and count over the trials."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import combinations, islice, product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import bic
from covstudy.core.about import NoPermutation, Permutation, PermutationObstacle
from covstudy.core.arrays import Flags, Floats, Indices, Tables
from covstudy.core.tables import MATCHER, Column, ResultTable, integer, real, text
from covstudy.matching.comparers import Comparer
from covstudy.matching.matchers import TrainedVectors
from covstudy.matching.protocol import Protocol
from covstudy.matching.training import ReadyMatchers
from covstudy.parallel.workers import Workers

MAX_SUBJECTS = 1000  # In one gallery. Their matrix of distances then takes 128 MB.
MAX_RANK = 50


def summary_columns(what: str, draws: str) -> list[Column]:
    """Declare the columns that `as_shares` gives."""
    return [
        real("mean", f"The mean, over the {draws}, of {what}."),
        real("mode", "Its most frequent value."),
        real("lower", f"Where the lowest 2.5% of the {draws} end."),
        real("upper", f"Where the highest 2.5% of the {draws} begin."),
    ]


PERMUTATION = ResultTable(
    "permutation",
    "How each matcher's curve varies with the choice of photos; empty if no trials were possible.",
    [MATCHER, integer("rank", f"From 1 to the size of the largest gallery, at most {MAX_RANK}.")],
    summary_columns("the share of the probes that are recognised within this rank", "trials"),
)
PAIRED = ResultTable(
    "paired",
    "Each two matchers at rank one, trial by trial.",
    [
        text("first", "The matcher with the higher mean, if they differ."),
        text("second", "The other."),
    ],
    [
        *summary_columns("the first's rank-one rate less the second's", "trials"),
        real("first_better", "The share of the trials in which the first recognises more."),
        real("second_better", "The share in which the second does."),
    ],
)
TABLES = [PERMUTATION, PAIRED]


def permute(
    ready: ReadyMatchers, n_trials: int, workers: Workers
) -> tuple[Permutation | NoPermutation, Tables]:
    """Return what was drawn or why nothing could be, and the tables."""
    allowed = [half.is_probe & half.in_gallery & half.is_apart for half in ready.protocol.halves]
    if ready.training:
        allowed = [flags & ready.measured.has_face for flags in allowed]
    subject = ready.protocol.subject
    n_replicates, n_eligible = _replicates(subject, allowed)
    if not n_replicates:
        return _impossible("few_subjects")
    rng = np.random.default_rng(ready.seed)
    # Sorted, because the trials deal out the replicates by their order in the list, as CSU's do.
    drawn = [
        np.sort(draw_replicates(subject, flags, n_replicates, MAX_SUBJECTS, rng))
        for flags in allowed
    ]
    if not all(map(_all_scored, ready.protocol.halves, drawn)):
        return _impossible("incomplete_scores")

    sizes = [len(images) for images in drawn]
    seeds = [int(rng.integers(2**32)) for _ in sizes]
    in_parallel, names = workers.map("Permuting"), list(ready.comparers)

    def deal(half: int) -> bic.Trials:
        return bic.permutation_trials(sizes[half], n_replicates, n_trials, seeds[half])

    def count(task: tuple[str, int]) -> NDArray:
        name, half = task
        comparer, images = ready.comparers[name][half], drawn[half].ravel()
        counts = _counts(comparer, images, len(subject), trials[half], min(max(sizes), MAX_RANK))
        return counts.astype(np.int16)  # With many trials, these are the largest arrays.

    trials = list(in_parallel(deal, range(len(sizes))))
    per_half = iter(in_parallel(count, list(product(names, range(len(sizes))))))
    counts = {name: reduce(np.add, islice(per_half, len(sizes))) for name in names}
    tables = {PERMUTATION.name: _permutation_table(counts, sum(sizes))}
    if len(names) > 1:
        tables[PAIRED.name] = _paired_table(counts, sum(sizes))
    about = Permutation(
        trials=n_trials, replicates=n_replicates, eligible=n_eligible, subjects=sizes
    )
    return about, tables


def _impossible(obstacle: PermutationObstacle) -> tuple[NoPermutation, Tables]:
    return NoPermutation(impossible=obstacle), {PERMUTATION.name: PERMUTATION.of([])}


def _replicates(subject: Indices, allowed: list[Flags]) -> tuple[int, int]:
    """Return how many images to take of a subject, and how many subjects have that many.

    That is the thesis's four, or fewer if most subjects with mates would be left out, or if a
    gallery would have too few subjects for a trial to deal out every pair of replicates.
    """
    sizes = [np.bincount(subject[flags]) for flags in allowed]
    with_mates = sum((of_half > 1).sum() for of_half in sizes)
    for n in (4, 3, 2):
        eligible = [int((of_half >= n).sum()) for of_half in sizes]
        if min(eligible) >= n * (n - 1) and sum(eligible) >= with_mates / 2:
            return n, sum(eligible)
    return 0, 0


def _all_scored(half: Protocol, images: Indices) -> bool:
    if half.listed is None:
        return True
    probe, target = half.listed_images
    among = np.isin(probe, images) & np.isin(target, images) & (probe != target)
    return bool(among.sum() == images.size * (images.size - 1))


def _counts(
    comparer: Comparer, images: Indices, n_images: int, trials: bic.Trials, max_rank: int
) -> NDArray:
    """Return the probes recognised by trial and rank."""
    if isinstance(comparer, TrainedVectors) and isinstance(engine := comparer.engine, bic.Hybrid):
        first, second = (
            replace(comparer, make_scorer=stage.scorer).matrix(images, n_images)
            for stage in (engine.first, engine.second)
        )
        return bic.hybrid_permutation_counts(first, second, trials, engine.n_candidates, max_rank)
    return bic.permutation_counts(comparer.matrix(images, n_images), trials, max_rank)


def draw_replicates(
    subject: Indices, allowed: Flags, n_replicates: int, most: int, rng: np.random.Generator
) -> Indices:
    """Draw up to `most` subjects with enough allowed images, and so many images of each.

    Returns their positions, shape (n_subjects, n_replicates), in random order along both axes.
    """
    sizes = np.bincount(subject[allowed])
    chosen = rng.permutation(np.flatnonzero(sizes >= n_replicates))[:most]
    shuffled = rng.permutation(np.flatnonzero(allowed))
    by_subject = shuffled[np.argsort(subject[shuffled], kind="stable")]
    return by_subject[(sizes.cumsum() - sizes)[chosen, None] + np.arange(n_replicates)]


def _permutation_table(counts: Mapping[str, Indices], n_probes: int) -> pd.DataFrame:
    """Summarise each matcher's counts of shape (n_trials, n_ranks)."""
    curves = {
        name: pd.DataFrame(as_shares(bic.summarize_counts(own), n_probes))
        for name, own in counts.items()
    }
    return PERMUTATION.per("matcher", {n: c.assign(rank=c.index + 1) for n, c in curves.items()})


def _paired_table(counts: Mapping[str, Indices], n_probes: int) -> pd.DataFrame:
    rows = []
    best_first = sorted(counts, key=lambda name: -counts[name][:, 0].mean())
    for first, second in combinations(best_first, 2):
        paired = bic.compare_counts(counts[first][:, 0], counts[second][:, 0])
        wins = {"first_better": paired.p_first_better, "second_better": paired.p_second_better}
        lead = as_shares(paired.difference, n_probes)
        rows.append({"first": first, "second": second} | lead | wins)
    return PAIRED.of(rows)


def as_shares(summary: bic.CountSummary, n_probes: int) -> dict[str, Floats]:
    return {name: count / n_probes for name, count in vars(summary).items()}
