"""Tell whether comparisons were chosen by their scores: only the hits, or each probe's best few.

A fair sample is chosen without a look at the scores, and each test here seeks a trace of that look.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from covstudy.core.arrays import Flags, Floats, Indices, unordered_keys
from covstudy.inputs import Scores

SAMPLE_SIZE = 200_000
MIN_SCORES = 50  # Fewer show no shape.
MIN_MATED_SCORES = 500  # A cut takes less from them, so it takes more to show.
MIN_PROBES = 20
MIN_Z = 4.5  # In standard errors.
# How far the worst score is from the median, over how far the best tenth is. That is 0.4 to 0.7 for
# the tail of a bell curve, 1.25 for even scores, and over 1.6 for a whole bell.
TAIL, BELL = 0.8, 1.5
# Where scales that saturate end, as distances: a similarity at 0 or -1, a distance at 1 or 100.
ENDS = {-1: (0.0, 1.0), 1: (1.0, 100.0)}


@dataclass(frozen=True)
class ScoreSample:
    """Some of the comparisons, in the order of their file.

    `subject` is by name, and `sign` made distances.
    """

    probe: Indices
    target: Indices
    distance: Floats
    subject: Indices
    sign: int

    @classmethod
    def of(cls, scores: Scores, subject: Indices, sign: int) -> Self:
        """Take all that some subjects' probes have. A name with the subject -1 takes no part."""
        is_chosen = np.random.default_rng(0).random(subject.max() + 1)
        is_chosen = is_chosen <= max(SAMPLE_SIZE / scores.score.size, is_chosen.min())
        rows = (is_chosen[subject] & (subject >= 0))[scores.probe] & (subject >= 0)[scores.target]
        rows &= scores.probe != scores.target
        columns = np.broadcast_arrays(scores.probe, scores.target, scores.score)
        probe, target, score = (column[rows] for column in columns)
        return cls(probe, target, sign * score.astype(float), subject, sign)

    def __len__(self) -> int:
        return len(self.distance)

    @cached_property
    def is_mated(self) -> Flags:
        return self.subject[self.probe] == self.subject[self.target]

    def take(self, rows: Flags) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("probe", "target", "distance")}
        return replace(self, **columns)


def looks_cut(scored: ScoreSample, shape: float = TAIL) -> bool:
    """`shape` is how much of a bell curve the non-mated scores must show to pass for whole."""
    mated, impostors = scored.distance[scored.is_mated], scored.take(~scored.is_mated)
    if len(impostors) >= MIN_SCORES:
        tenth, worst = np.quantile(impostors.distance, [0.9, 1])
        if tenth <= mated.max(initial=-np.inf) <= worst + np.ptp(impostors.distance) / 10:
            shape = BELL  # That mates end just where the others do is a sign in itself.
        return (
            _stop_short(impostors, shape)
            or _are_candidates(scored, impostors)
            or _close_couples_come_more_often(impostors)
        )
    if len(impostors):  # A good matcher's few false matches lie among its mated scores.
        is_outnumbered = len(mated) >= max(MIN_SCORES, 3 * len(impostors))
        return is_outnumbered and bool(np.quantile(impostors.distance, 0.75) <= mated.max())
    if len(mated) < MIN_MATED_SCORES:
        return False
    quarter, twentieth, worst = np.quantile(mated, [0.75, 0.95, 1])
    return bool(worst - twentieth < 0.6 * (twentieth - quarter)) and not _saturate(scored)


def _stop_short(impostors: ScoreSample, shape: float) -> bool:
    best_tenth, median, worst = np.quantile(impostors.distance, [0.1, 0.5, 1])
    return bool(worst - median < shape * (median - best_tenth)) and not _saturate(impostors)


def _saturate(scored: ScoreSample) -> bool:
    """Tell whether scores pile up against the end of their scale, as percentages do."""
    median, worst = np.quantile(scored.distance, [0.5, 1])
    return worst == median or any(0 <= end - worst <= worst - median for end in ENDS[scored.sign])


def _are_candidates(scored: ScoreSample, impostors: ScoreSample) -> bool:
    """Tell whether each probe has equally many targets of its own, which seem to be its best."""
    probes = pd.DataFrame({"distance": scored.distance, "target": scored.target**2.0})
    probes = probes.groupby(scored.probe)
    if probes.ngroups < MIN_PROBES or 2 * probes["target"].sum().nunique() < probes.ngroups:
        return False
    others = pd.Series(impostors.distance).groupby(impostors.probe)
    lengths, n_others = probes.size(), others.size().reindex(probes.size().index, fill_value=0)
    if 2 * lengths.median() > len(np.unique(scored.target)):  # They are no few of many.
        return False
    usual = n_others[lengths == lengths.median()]
    if _are_alike(lengths) and lengths.median() > 2 and usual.nunique() > 1:
        return True  # Mates compete with the others for a place.
    if not _are_alike(n_others):
        return False
    if (others.diff().dropna() >= 0).all() and (others.diff() > 0).sum() > MIN_PROBES:
        return True
    # The best few of many thin out towards the best. A fair few have their median in the middle.
    place = ((others.median() - others.min()) / (others.max() - others.min())).dropna()
    return place.mean() > max(0.58, 0.5 + MIN_Z * place.sem()) and not _saturate(impostors)


def _are_alike(sizes: pd.Series) -> bool:
    return bool((sizes == sizes.median()).mean() > 0.9)


def _close_couples_come_more_often(impostors: ScoreSample) -> bool:
    """Tell whether two subjects have more of their comparisons listed the more alike they are."""
    subject = impostors.subject
    n_images = np.bincount(subject[subject >= 0])
    first, second = subject[impostors.probe], subject[impostors.target]
    rows = pd.DataFrame({"possible": n_images[first] * n_images[second]})
    rows["closeness"] = pd.Series(-impostors.distance).rank()
    couples = rows.groupby(unordered_keys(first, second, len(n_images))).agg(
        possible=("possible", "first"), closeness=("closeness", "mean"), listed=("possible", "size")
    )
    couples["listed"] = couples.groupby("possible")["listed"].rank(pct=True)
    x, y = (
        couples[name] - couples.groupby("possible")[name].transform("mean")
        for name in ("closeness", "listed")
    )
    # Rank correlation: sure, and larger than fair samples showed by the way that they were drawn.
    sure, large = MIN_Z * np.sqrt((x * y) @ (x * y)), 0.12 * np.sqrt((x @ x) * (y @ y))
    return bool(x @ y > max(sure, large, 1e-6))
