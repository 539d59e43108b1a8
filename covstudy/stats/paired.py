"""Is B worse than A? The difference between two failure rates on the same trials."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.stats.intervals import Interval, per_person_weight, rate_interval, t_quantile
from covstudy.stats.resampling import Draws, count_failures, count_pairs


def rise_interval(
    failed_before: Flags, failed_after: Flags, subject: Indices, weight: ArrayLike = 1
) -> Interval:
    """Return the rise in the failure rate of the same pairs, with its 95% interval.

    It is the rate of pairs that turn to failure, less the rate of those that turn to success. Each
    has an interval clustered by subject, which stays wide where no pair turned; the variance of the
    differences would be zero there. Their margins add as in Zou and Donner (2008).
    `weight` has, for each subject, that of one of its pairs.
    """
    trials = np.bincount(subject)
    (worse, worse_low, worse_high), (better, better_low, better_high) = (
        rate_interval(np.bincount(subject[turned], minlength=len(trials)), trials, weight)
        for turned in (failed_after & ~failed_before, failed_before & ~failed_after)
    )
    # No pair turns both ways, so the two rates have a multinomial's negative correlation.
    opposed = math.sqrt(worse * better / ((1 - worse) * (1 - better))) if worse * better else 0

    def margin(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 + 2 * opposed * first * second)

    rise = worse - better
    down = margin(worse - worse_low, better_high - better)
    up = margin(worse_high - worse, better - better_low)
    return Interval(rise, max(rise - down, -1), min(rise + up, 1))


class Failures(NamedTuple):
    """One matcher's failures at one operating point.

    Attributes
    ----------
    failed : ndarray of shape (n_trials,)
    rate : float
    at_fixed, at_resampled : ndarray of shape (n_resamplings,)
        The rate in each resampling of the subjects: at the study's thresholds, and at its own.
    """

    failed: Flags
    rate: float
    at_fixed: Floats
    at_resampled: Floats


@dataclass(frozen=True)
class Trials:
    """The pairs or searches on which matchers are compared.

    Attributes
    ----------
    subject, half : ndarray of shape (n_trials,)
    draws : ndarray of shape (n_subjects, n_resamplings)
    per_person : bool
        Whether a subject's trials weigh one in all. Otherwise each does.
    """

    subject: Indices
    half: Indices
    draws: Draws
    per_person: bool

    @cached_property
    def n_subjects(self) -> int:
        return int(np.count_nonzero(np.bincount(self.subject)))

    def failures(self, failed: Flags, distance: Floats, resampled: Floats | None) -> Failures:
        """`resampled` has each half's thresholds, shape (n_halves, n_resamplings), if they vary."""
        subject, weight = self.subject, self._weight
        at_fixed = at_resampled = count_pairs(subject[failed], self.draws, weight[failed])
        if resampled is not None:
            at_resampled = np.zeros_like(at_fixed)
            for half, thresholds in enumerate(resampled):
                rows = self.half == half if len(resampled) > 1 else slice(None)
                own = distance[rows], subject[rows], weight[rows]
                at_resampled += count_failures(*own, thresholds, self.draws)
        rate = weight[failed].sum() / weight.sum()
        return Failures(failed, rate, at_fixed / self._totals, at_resampled / self._totals)

    def difference(self, first: Failures, second: Failures) -> Interval:
        """Return the `rise_interval`, widened by the variance that resampled thresholds add."""
        rise, low, high = rise_interval(
            first.failed, second.failed, self.subject, self._subject_weight
        )
        if np.isnan(low):
            return Interval(rise)
        added = np.nanvar(second.at_resampled - first.at_resampled, ddof=1)
        added -= np.nanvar(second.at_fixed - first.at_fixed, ddof=1)
        margin = t_quantile(self.n_subjects - 1) * math.sqrt(max(float(added), 0))
        down, up = math.hypot(rise - low, margin), math.hypot(high - rise, margin)
        return Interval(rise, max(rise - down, -1), min(rise + up, 1))

    @cached_property
    def _subject_weight(self) -> Floats:
        counts = np.bincount(self.subject)
        return per_person_weight(counts) if self.per_person else np.ones(len(counts))

    @cached_property
    def _weight(self) -> Floats:
        return self._subject_weight[self.subject]

    @cached_property
    def _totals(self) -> Floats:
        totals = count_pairs(self.subject, self.draws, self._weight)
        return np.where(totals > 0, totals, np.nan)


def resampled_error(first: Failures, second: Failures) -> float:
    """Return the difference's standard deviation over the resamplings."""
    return float(np.nanstd(second.at_resampled - first.at_resampled, ddof=1))


def sign_shown(difference: Interval, n_subjects: int, alpha: float) -> int:
    """Return 1 or -1 if the 95% interval, widened to this level, lies above or below 0. Else 0."""
    value, low, high = difference
    widening = t_quantile(n_subjects - 1, alpha) / t_quantile(n_subjects - 1)
    return int(value > widening * (value - low)) - int(-value > widening * (high - value))
