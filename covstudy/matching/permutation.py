"""The permutation analysis of `evaluate`: choose the replicates, and count over the trials."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bic
from covstudy.analysis.identification import draw_replicates, paired_table, permutation_table
from covstudy.arrays import Flags, Indices
from covstudy.matching.matchers import TrainedVectors
from covstudy.matching.protocol import Protocol
from covstudy.matching.training import ReadyMatchers
from covstudy.workers import Workers

MAX_SUBJECTS = 1000  # In one gallery. Their matrix of distances then takes 128 MB.
MAX_RANK = 50
COLUMNS = ["matcher", "rank", "mean", "mode", "lower", "upper"]


def permute(
    ready: ReadyMatchers, has_face: Flags, n_trials: int, seed: int, workers: Workers
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return what was done and its tables or, under "impossible", why nothing was."""
    allowed = [half.is_probe & half.in_gallery for half in ready.protocol.halves]
    if ready.training:
        allowed = [flags & has_face for flags in allowed]
    subject = ready.protocol.subject
    n_replicates, n_eligible = _replicates(subject, allowed)
    if not n_replicates:
        return _impossible("too few subjects have two images that can each be probe and target")
    rng = np.random.default_rng(seed)
    # Sorted, because the trials deal out the replicates by their order in the list, as CSU's do.
    drawn = [
        np.sort(draw_replicates(subject, flags, n_replicates, MAX_SUBJECTS, rng))
        for flags in allowed
    ]
    if not all(map(_all_scored, ready.protocol.halves, drawn)):
        return _impossible("the scores do not compare every image with every other")

    sizes = [len(images) for images in drawn]
    trials = [
        bic.permutation_trials(size, n_replicates, n_trials, int(rng.integers(2**32)))
        for size in sizes
    ]
    count = partial(_counts, ready, drawn, trials, min(max(sizes), MAX_RANK))
    names = list(ready.comparers)
    counts = dict(zip(names, workers.map("Permuting")(count, names), strict=True))
    tables = {"permutation": permutation_table(counts, sum(sizes))}
    if len(names) > 1:
        tables["paired"] = paired_table(counts, sum(sizes))
    about = {"trials": n_trials, "replicates": n_replicates, "eligible": n_eligible}
    return about | {"subjects": sizes}, tables


def _impossible(reason: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    return {"impossible": reason}, {"permutation": pd.DataFrame(columns=COLUMNS)}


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
    ready: ReadyMatchers, drawn: list[Indices], trials: list[bic.Trials], max_rank: int, name: str
) -> Indices:
    """Return the probes recognised by trial and rank, summed over the halves."""
    counts, n_images = [], len(ready.protocol.subject)
    for number, matcher in enumerate(ready.comparers[name]):
        images, dealt = drawn[number].ravel(), trials[number]
        if isinstance(matcher, TrainedVectors) and isinstance(engine := matcher.engine, bic.Hybrid):
            first, second = (
                replace(matcher, make_scorer=stage.scorer).matrix(images, n_images)
                for stage in (engine.first, engine.second)
            )
            n = engine.n_candidates
            counts.append(bic.hybrid_permutation_counts(first, second, dealt, n, max_rank))
        else:
            counts.append(bic.permutation_counts(matcher.matrix(images, n_images), dealt, max_rank))
    return np.sum(counts, axis=0)
