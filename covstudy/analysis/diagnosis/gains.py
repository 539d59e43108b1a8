"""The failure rate that is left when some images are rejected, at an equal false match rate.

Poor images often match nobody, strangers included. Rejecting them then raises the false match rate
at the old threshold, and part of the gain there, or more than all of it, is bought with that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from covstudy.analysis.diagnosis.photos import Photos
from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.evidence.criteria import FEW_FALSE_MATCHES
from covstudy.evidence.impostors import Impostors
from covstudy.evidence.scored import Evidence
from covstudy.stats import resampling
from covstudy.stats.intervals import (
    TAIL,
    Interval,
    per_person_interval,
    per_person_weight,
    t_quantile,
    with_chance_of_threshold,
)


class Half(NamedTuple):
    """One half of the subjects: its comparisons between people, and the FMR to keep to."""

    impostors: Impostors
    fmr: float


class Left(NamedTuple):
    """What a rejection leaves. `rate` is at an equal FMR if that is known, and else `as_before`."""

    pairs: Flags
    as_before: Interval
    rate: Interval
    thresholds: Sequence[float]
    resampled: Floats


@dataclass(frozen=True)
class Rejections:
    """Tries rejections on one matcher, all in the same resamplings of the subjects.

    Attributes
    ----------
    photos : Photos
    draws : ndarray of shape (n_subjects, n_resamplings)
    halves : sequence of Half
        Empty where no threshold decides, or none can be set anew.
    distance, half : ndarray of shape (n_pairs,)
    floor : float
        The most lenient threshold, where scores stop at one. The FMR there is no higher.
    """

    photos: Photos
    draws: resampling.Draws
    halves: Sequence[Half]
    distance: Floats
    half: Indices
    floor: float = np.inf

    @classmethod
    def of(
        cls, photos: Photos, evidence: Evidence | None, halves: Sequence[Half], seed: int
    ) -> Self:
        draws, base = resampling.draw_subjects(photos.subject.max() + 1, seed), photos.base
        if evidence is None:
            return cls(photos, draws, (), np.empty(0), np.empty(0, np.intp))
        scored = evidence.matchers[base.name]
        has_floor = any(own.n_scored < len(own.distance) for own, _ in halves)
        pairs = scored.distance[base.rows], evidence.half[base.rows]
        return cls(photos, draws, halves, *pairs, scored.floor() if has_floor else np.inf)

    @cached_property
    def before(self) -> Left:
        return self.after(np.zeros(len(self.photos.subject), bool))

    def rate_after(self, rejected: Flags) -> float:
        """Return the `rate` of `after` alone, which is quicker."""
        left, halves = self._left(rejected)
        return self._per_person(self._failed(self._thresholds(halves)), left).value

    def after(self, rejected: Flags) -> Left:
        left, halves = self._left(rejected)
        thresholds, subject = self._thresholds(halves), self._subject[left]
        as_before = self._per_person(~self.photos.base.in_a, left)
        rate = self._per_person(self._failed(thresholds), left)
        if np.isnan(rate.value):
            return Left(left, as_before, rate, (), np.full(self.draws.shape[1], np.nan))
        # The pairs that are left are weighed anew, so that each person still counts once.
        weight = per_person_weight(np.bincount(subject))[subject]
        if halves:
            events, ends = np.zeros(self.draws.shape[1]), []
            for number, (impostors, fmr) in enumerate(halves):
                own = self.half[left] == number
                (cuts,) = impostors.resampled_thresholds(
                    self.photos.subject[~rejected], [fmr], self.draws
                ).clip(max=self.floor)
                pairs = self.distance[left][own], subject[own], weight[own]
                events += resampling.count_failures(*pairs, cuts, self.draws)
                ends.append(np.quantile(cuts, [1 - TAIL, TAIL], method="nearest").tolist())
            at_ends = (self._per_person(self._failed(end), left) for end in zip(*ends, strict=True))
            rate = with_chance_of_threshold(rate, *(at.value for at in at_ends))
        else:
            events = resampling.count_pairs(
                subject, self.draws, weight * ~self.photos.base.in_a[left]
            )
        people = resampling.count_pairs(subject, self.draws, weight)
        return Left(left, as_before, rate, thresholds, events / np.where(people, people, np.nan))

    def gain(self, first: Left, second: Left, alpha: float = 2 * TAIL) -> Interval:
        """Return by how much the second fails less, with its paired interval."""
        start = first.as_before if first is self.before else first.rate
        gain, differences = start.value - second.rate.value, first.resampled - second.resampled
        differences = differences[~np.isnan(differences)]
        n_people = min(self.n_people(first), self.n_people(second))
        if min(n_people, len(differences)) < 2:
            return Interval(gain)
        # Resampling cannot vary a few pairs that happen all to succeed, but chance can.
        sizes = [np.count_nonzero(own.pairs) for own in (first, second)]
        at_random = start.value * (1 - start.value) * (1 / min(sizes) - 1 / max(sizes))
        margin = t_quantile(n_people - 1, alpha) * np.sqrt(max(differences.var(ddof=1), at_random))
        return Interval(gain, max(gain - margin, -1), min(gain + margin, 1))

    def n_people(self, left: Left) -> int:
        """Count those who keep a pair."""
        return len(np.unique(self._subject[left.pairs]))

    @cached_property
    def _subject(self) -> Indices:
        return self.photos.subject[self.photos.base.probe]

    def _left(self, rejected: Flags) -> tuple[Flags, list[Half]]:
        base, subject = self.photos.base, self.photos.subject
        halves = [Half(own.among(~rejected, subject), fmr) for own, fmr in self.halves]
        return ~rejected[base.probe] & ~rejected[base.target], halves

    def _thresholds(self, halves: Sequence[Half]) -> list[float]:
        """Return NaN for a half in which no two people are left."""
        return [
            own.threshold(fmr) if own.reaches(fmr) else self.floor if len(own.distance) else np.nan
            for own, fmr in halves
        ]

    def _failed(self, thresholds: Sequence[float]) -> Flags | None:
        if not len(thresholds):
            return ~self.photos.base.in_a
        if np.isnan(thresholds).any():
            return None
        return ~(self.distance <= np.array(thresholds)[self.half])

    def _per_person(self, failed: Flags | None, left: Flags) -> Interval:
        if failed is None:
            return Interval()
        subject = self._subject[left]
        return per_person_interval(np.bincount(subject, failed[left]), np.bincount(subject))


def halves_at(
    impostors: Sequence[Impostors], thresholds: Sequence[float], target: float | None
) -> list[Half]:
    """Return the FMR that each half must keep to: the `target`, or else that of its threshold.

    There are none if so few match falsely that no threshold could be set by them.
    """
    halves = [
        Half(own, target or own.fmr(threshold))
        for own, threshold in zip(impostors, thresholds, strict=False)
    ]
    least = 1 if target else FEW_FALSE_MATCHES
    is_known = all(own.count and fmr < 1 and own.allowed(fmr) >= least for own, fmr in halves)
    return halves if is_known else []
