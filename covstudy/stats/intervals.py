"""95% intervals for rates whose trials are clustered by subject.

A rate gets a Clopper-Pearson interval on an effective number of trials (Korn and Graubard, 1998).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from covstudy.core.arrays import Flags, Floats, Indices

TAIL = 0.025
UNSEEN_EVENTS = -math.log(TAIL)  # A count of zero does not rule out a mean of 3.7.
LEAST_CAP = 20  # `uncapped_rate_interval` never caps a subject at fewer trials.


class Interval(NamedTuple):
    """An estimate, and the ends of its 95% interval."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def rate_interval(events: ArrayLike, trials: ArrayLike, weight: ArrayLike = 1) -> Interval:
    """Return the rate with its 95% interval, from counts per subject and the weight of its trials.

    Subjects without trials are ignored. The limits are NaN with fewer than two subjects, and so is
    the rate with none.
    """
    weight = np.broadcast_to(weight, np.shape(trials))[np.greater(trials, 0)]
    events, trials = _tried(events, trials)
    if len(trials) < 2:
        return _rate_alone(events, trials)
    rate, share = weight @ events / (weight @ trials), weight * trials / (weight @ trials)
    subjects, total = 1 / (share**2).sum(), 1 / (share**2 / trials).sum()  # Kish's numbers.
    # The sandwich rests on the few largest subjects, which may happen to be alike.
    between = _variance_between_subjects(events, trials, rate)
    exchangeable = between / subjects + (rate * (1 - rate) - between) / total
    variance = max(_sandwich(weight * events, weight * trials), exchangeable)
    return _interval(min(rate, 1), variance, degrees_of_freedom(share), subjects, subjects, total)


def per_person_weight(trials: ArrayLike) -> Floats:
    """Return what one of each subject's trials weighs, so that they weigh one in all."""
    return 1 / np.maximum(trials, 1)


def per_person_interval(events: ArrayLike, trials: ArrayLike) -> Interval:
    """Return the `rate_interval` in which each subject's trials weigh one in all."""
    return rate_interval(events, trials, per_person_weight(trials))


def flagged_rate_interval(flags: Flags, subject: Indices) -> Interval:
    """Return the `rate_interval` of the flagged rows, given each row's subject."""
    return rate_interval(np.bincount(subject, flags), np.bincount(subject))


def uncapped_rate_interval(events: ArrayLike, trials: ArrayLike) -> Interval:
    """Like `rate_interval`, where a few subjects may hold most of the trials.

    That one would count such a set as those few subjects, and rule out almost no rate. But if they
    are like the others, the rate is pinned down by giving each subject a capped weight; and if
    much-photographed people differ, the sandwich measures that. This interval spans both.
    """
    events, trials = _tried(events, trials)
    if len(trials) < 2:
        return _rate_alone(events, trials)
    capped = trials.clip(max=max(np.percentile(trials, 90), LEAST_CAP))
    if_alike = rate_interval(events * (capped / trials), capped)
    total = trials.sum()
    few, many = (sizes.sum() ** 2 / (sizes**2).sum() for sizes in (trials, capped))
    variance, freedom = _sandwich(events, trials), degrees_of_freedom(trials / total)
    pooled = _interval(events.sum() / total, variance, freedom, few, many, total)
    return Interval(pooled.value, min(if_alike.low, pooled.low), max(if_alike.high, pooled.high))


def two_subject_rate_interval(
    events: ArrayLike, trials: ArrayLike, couples: float = np.inf
) -> Interval:
    """Like `rate_interval`, for trials that compare two subjects and are counted under both.

    The variance is the jackknife's, leaving out one subject with all its comparisons in either
    direction. The limits are NaN when one subject takes part in every comparison.
    `couples` is how many couples of subjects were compared; by default, all that there are.
    """
    events, trials = _tried(events, trials)
    total = trials.sum() / 2
    if len(trials) < 3 or trials.max() == total:
        return _rate_alone(events, trials)
    rate, share = events.sum() / trials.sum(), trials / trials.sum()
    influence = (events - rate * trials) / (total - trials)
    variance, worst = (influence**2).sum(), influence.max()
    subjects = 1 / (share**2).sum()
    couples = min(couples, subjects * (subjects - 1) / 2, total)
    sizes = (degrees_of_freedom(share), min(subjects / 2, couples), couples, total)
    # A few subjects draw most false matches, and a sample tends to hold too few of them. So the
    # upper limit allows for one more like the worst, as Fay and Feuer's (1997) does.
    low = _interval(rate, variance, *sizes).low
    high = _interval(min(rate + worst, 1), variance + worst**2, *sizes).high
    return Interval(float(rate), low, high)


def ratio_interval(above: Interval, below: Interval, among: int = 2) -> Interval:
    """Return the ratio of two rates with its 95% interval, or NaN if either rate is zero.

    Their margins add in squares on the log scale (Zou and Donner, 2008). If the two were picked
    `among` more rates, Bonferroni's correction makes the interval hold for any two of those.
    """
    if not (above.value and below.value):
        return Interval()
    widening = bonferroni_widening(math.comb(among, 2))
    with np.errstate(divide="ignore", over="ignore"):  # A lower limit may be zero.
        margins_above, margins_below = (
            np.log(np.divide([rate.low, rate.high], rate.value)) for rate in (above, below)
        )
        down, up = np.exp(widening * np.hypot(margins_above, margins_below[::-1]))
    ratio = above.value / below.value
    return Interval(ratio, float(ratio / down), float(ratio * up))


def bonferroni_widening(n_comparisons: float) -> float:
    """Return by what factor normal margins must grow to hold in so many comparisons at once."""
    return float(special.ndtri(TAIL / n_comparisons) / special.ndtri(TAIL))


def with_chance_of_threshold(missed: Interval, lenient: float, strict: float) -> Interval:
    """Widen the interval of a rate of misses, because its threshold came from a sample too.

    `lenient` and `strict` are the rates at the two ends of the threshold's own interval. Their
    distances from the rate add in squares to its margins.
    """
    rate, low, high = missed
    if np.isnan([low, lenient, strict]).any():
        return Interval(rate)
    down, up = math.hypot(rate - low, rate - lenient), math.hypot(high - rate, strict - rate)
    return Interval(rate, max(rate - down, 0.0), min(rate + up, 1.0))


def jeffreys_low(events: ArrayLike, others: ArrayLike) -> Floats:
    """Return the lower 95% Jeffreys limit of a rate, from its events and its other trials."""
    return special.betaincinv(np.add(events, 0.5), np.add(others, 0.5), TAIL)


def cr2_residuals(sums: Floats, share: Floats) -> Floats:
    """Return each subject's part in a total, whose squares add up to its CR2 sandwich variance.

    `share` is the part of the total that each would be expected to have. Subjects lie along the
    last axis. A large subject pulls the total towards itself, which the root corrects.
    """
    return (sums - share * sums.sum(axis=-1, keepdims=True)) / np.sqrt(1 - share)


def cr2_variance(sums: Floats, share: Floats) -> Any:
    return (cr2_residuals(sums, share) ** 2).sum(axis=-1)


def degrees_of_freedom(share: Floats) -> Any:
    """Return Bell and McCaffrey's degrees of freedom of a mean, from each subject's share of it.

    Subjects lie along the last axis.
    """
    inflated = share**2 / (1 - share)
    return 1 / ((share**2 - inflated**2).sum(axis=-1) + inflated.sum(axis=-1) ** 2)


def t_quantile(freedom: float, alpha: float = 2 * TAIL) -> float:
    """Return the number of standard errors on either side of an interval, by default of 95%."""
    return float(special.stdtrit(freedom, 1 - alpha / 2))


def _tried(events: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    events, trials = np.asarray(events, float), np.asarray(trials, float)
    return events[trials > 0], trials[trials > 0]


def _rate_alone(events: Floats, trials: Floats) -> Interval:
    return Interval(float(events.sum() / trials.sum())) if len(trials) else Interval()


def _sandwich(events: Floats, trials: Floats) -> float:
    """Return the CR2 variance of the pooled rate."""
    return float(cr2_variance(events, trials / trials.sum()) / trials.sum() ** 2)


def _variance_between_subjects(events: Floats, trials: Floats, rate: float) -> float:
    """Return the mean covariance of two trials of one subject, each subject counting once."""
    events, trials = events[trials > 1], trials[trials > 1]
    both = events * (events - 1) / (trials * (trials - 1))
    return float((both - 2 * rate * events / trials + rate**2).mean()) if len(trials) else 0.0


def _interval(
    rate: float, variance: float, freedom: float, least: float, clusters: float, total: float
) -> Interval:
    """Return the limits on an effective number of trials between `least` and `total`."""
    measured = variance / (rate * (1 - rate)) if 0 < rate < 1 else 0
    measured = max(measured * (t_quantile(freedom) / special.ndtri(1 - TAIL)) ** 2, 1 / total)

    def upper(rate: float) -> float:
        # A sample with few events cannot show how they cluster: the subject who always fails may
        # not have been drawn. So start from the worst case, in which a cluster is a single trial,
        # and trust the measured variance as whole clusters' worth of events come in.
        doubt = 1 / (1 + clusters * rate) ** 2
        size = max(1 / (doubt / clusters + (1 - doubt) * measured), least)
        if rate == 1:
            return 1.0
        return float(special.betaincinv(size * rate + 1, size * (1 - rate), 1 - TAIL))

    return Interval(float(rate), 1 - upper(1 - rate), upper(rate))
