"""For whom a matcher fails: failure and false match rates per level of the metadata."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from covstudy.analysis.intervals import (
    TAIL,
    Interval,
    bonferroni_widening,
    rate_interval,
    ratio_interval,
    two_subject_rate_interval,
)
from covstudy.analysis.questions import Question
from covstudy.analysis.significance import MIN_SUBJECTS
from covstudy.arrays import Flags, Floats, Indices

RATE_COLUMNS = ["column", "level", "subjects", "trials", "events", "rate", "low", "high", "note"]
SPREAD_COLUMNS = [
    *("column", "highest", "lowest", "highest_rate", "lowest_rate"),
    *("ratio", "separated", "note", "ratio_low", "ratio_high", "stands_out"),
]


def group_rates(levels: pd.DataFrame, question: Question, *, ordered: bool) -> pd.DataFrame:
    """Return the share of the question's pairs that are in group B (failures), per level.

    `levels` has a row per image. If `ordered`, a pair counts under its probe's level. Otherwise a
    pair whose images differ is named by both, as in "indoor + outdoor". A pair without a level is
    left out.

    Returns
    -------
    DataFrame
        One row per `column` and `level` that has pairs: the numbers of `subjects`, `trials`
        (pairs) and `events` (failures), the `rate`, its 95% interval from `low` to `high`,
        clustered by subject, a `note`, and whether the row is of `two_levels`. Those come last.
    """
    probe = question.probe
    target = probe if ordered else question.target
    rows = []
    for name, column in levels.items():
        codes, labels = column.cat.codes.to_numpy(np.intp), list(column.cat.categories)
        first, second = np.sort([codes[probe], codes[target]], axis=0)
        # Single levels keep their codes, and each two levels get one beyond those.
        level = np.where((first == second) | (first < 0), first, (first + 1) * len(labels) + second)
        for code, events, trials in _subject_counts(level, question.subject, ~question.in_a):
            other, own = divmod(code, len(labels))
            label = f"{labels[other - 1]} + {labels[own]}" if other else labels[own]
            row = _rate_row(events.sum(), trials.sum(), rate_interval(events, trials))
            rows.append((name, label, len(trials), *row, other > 0))
    return pd.DataFrame(rows, columns=[*RATE_COLUMNS, "two_levels"])


def _subject_counts(
    level: Indices, subject: Indices, failed: Flags
) -> Iterator[tuple[int, NDArray, NDArray]]:
    """Yield the code of each level that has pairs, with its failures and pairs per subject."""
    n_subjects, known = subject.max(initial=0) + 1, level >= 0
    cell, cells = pd.factorize((level * n_subjects + subject)[known], sort=True)
    events, trials = np.bincount(cell, failed[known]), np.bincount(cell)
    codes, starts = np.unique(cells // n_subjects, return_index=True)
    for code, (start, stop) in zip(codes, pairwise([*starts, len(cells)]), strict=True):
        yield int(code), events[start:stop], trials[start:stop]


def _rate_row(
    events: float, trials: float, interval: Interval
) -> tuple[int, int, float, float, float, str]:
    note = "too few subjects for an interval" if np.isnan(interval[1]) else ""
    return round(trials), round(events), *interval, note


class FalseMatchTally:
    """Counts impostor comparisons and their false matches, per level.

    A comparison counts under a level that both of its images have. But where probes and targets
    differ by design (`by_probe`), no target need share a probe's conditions, so it counts under
    its probe's level. A column that describes people, such as sex, always needs both: its rate is
    that of confusing two people of one group.

    Only the arrays given to `add_listed` are kept. Call it from one thread at a time.

    Parameters
    ----------
    levels : DataFrame of categorical columns, one row per image
    subject_codes : array of shape (n_images,)
        Integers from 0 up.
    by_probe : bool
    """

    def __init__(
        self, levels: pd.DataFrame, subject_codes: ArrayLike, by_probe: bool = False
    ) -> None:
        self._subject = np.asarray(subject_codes, np.intp)
        self._columns = [_Column(column, self._subject, by_probe) for _, column in levels.items()]
        self._listed: list[tuple[Indices, Indices, Floats]] = []
        self._complete: list[tuple[Indices, Indices]] = []

    def add_matches(
        self, probe_positions: Indices, target_positions: Indices, weight: ArrayLike = 1
    ) -> None:
        """Count false matches. They must also be counted as comparisons, by another method."""
        weights = np.broadcast_to(np.asarray(weight, float), len(probe_positions))
        for column in self._columns:
            column.add_matches(probe_positions, target_positions, weights)

    def add_listed(
        self, probe_positions: Indices, target_positions: Indices, weight: ArrayLike = 1
    ) -> None:
        """Count these impostor comparisons. In a sample, each stands for `weight` of them."""
        weights = np.broadcast_to(np.asarray(weight, float), len(probe_positions))
        if self._columns:
            self._listed.append((probe_positions, target_positions, weights))

    def add_all(self, probe_positions: Indices, gallery_positions: Indices) -> None:
        """Count a comparison of every probe with every gallery image of another subject.

        Two subjects that meet here must meet in no other call of this or of `add_listed`.
        """
        self._complete.append((probe_positions, gallery_positions))

    def rates(self) -> pd.DataFrame:
        """Return the false match rates, in the columns of `group_rates` up to its `note`.

        `subjects` are those with an image of the level, `trials` are comparisons, and the interval
        allows for both subjects of each. `against` is "same level" or "any level": the targets.
        """
        listed = [np.concatenate(parts) for parts in zip(*self._listed, strict=True)]
        rows = []
        for column in self._columns:
            counts = np.zeros((3, *column.events.shape))
            for probes, gallery in self._complete:
                counts += column.count_all(probes, gallery)
            if listed:
                counts += column.count_listed(*listed)
            against = "any level" if column.by_probe else "same level"
            for label, events, as_probe, as_target, squares in zip(
                column.labels, column.events, *counts, strict=True
            ):
                if total := as_probe.sum():
                    trials = as_probe + as_target
                    # Kish's effective number, since some couples meet more often than others.
                    interval = two_subject_rate_interval(events, trials, total**2 / squares.sum())
                    n_subjects = np.count_nonzero(as_probe if column.by_probe else trials)
                    row = _rate_row(events.sum() / 2, total, interval)
                    rows.append((column.name, label, n_subjects, *row, against))
        return pd.DataFrame(rows, columns=[*RATE_COLUMNS, "against"])


class _Column:
    """One column's part in a tally. Every count has the shape (n_levels, n_subjects).

    Comparisons are counted three ways: under the probe's subject, under the target's, and as
    squares, which add up to the sum over couples of subjects of their comparisons squared.
    """

    def __init__(self, column: pd.Series, subject: Indices, by_probe: bool) -> None:
        self.name, self.labels = column.name, column.cat.categories
        self.codes, self.subject = column.cat.codes.to_numpy(), subject
        self.by_probe = by_probe and not _describes_people(column, subject)
        self.events = np.zeros((len(self.labels), subject.max(initial=0) + 1))

    def add_matches(self, probe: Indices, target: Indices, weight: Floats) -> None:
        level, *subjects, weight = self._counted(probe, target, weight)
        for subject in subjects:
            np.add.at(self.events, (level, subject), weight)

    def count_listed(self, probe: Indices, target: Indices, weight: Floats) -> Floats:
        level, first, second, weight = self._counted(probe, target, weight)
        shape = (*self.events.shape, self.events.shape[1])
        couple = (level, np.minimum(first, second), np.maximum(first, second))
        cell, cells = pd.factorize(np.ravel_multi_index(couple, shape))
        its_level, its_first, _ = np.unravel_index(cells, shape)
        squares = self._sum(its_level, its_first, np.bincount(cell, weight) ** 2)
        return np.array(
            [self._sum(level, first, weight), self._sum(level, second, weight), squares]
        )

    def count_all(self, probes: Indices, gallery: Indices) -> Floats:
        sent = self._images(probes)
        if self.by_probe:
            met = np.bincount(self.subject[gallery], minlength=sent.shape[1])[None].astype(float)
        else:
            met = self._images(gallery)
        # Subjects a and b meet sent[a] * met[b] + sent[b] * met[a] times.
        squares = sent**2 * _of_others(met**2) + sent * met * _of_others(sent * met)
        return np.array([sent * _of_others(met), met * _of_others(sent), squares])

    def _counted(
        self, probe: Indices, target: Indices, weight: Floats
    ) -> tuple[Indices, Indices, Indices, Floats]:
        """Return the level, both subjects and the weight of the comparisons that have a level."""
        level = self.codes[probe]
        used = (level >= 0) & (self.by_probe | (level == self.codes[target]))
        return level[used], self.subject[probe[used]], self.subject[target[used]], weight[used]

    def _images(self, positions: Indices) -> Floats:
        known = positions[self.codes[positions] >= 0]
        return self._sum(self.codes[known], self.subject[known], np.ones(len(known)))

    def _sum(self, level: Indices, subject: Indices, weight: ArrayLike) -> Floats:
        cell = np.ravel_multi_index((level, subject), self.events.shape)
        return np.bincount(cell, weight, self.events.size).reshape(self.events.shape).astype(float)


def _of_others(counts: Floats) -> Floats:
    return counts.sum(axis=1, keepdims=True) - counts


def _describes_people(column: pd.Series, subject: Indices) -> bool:
    """Tell whether subjects keep one level, and most of them have it on all of their images.

    A condition that is noted for probes alone fails the second test.
    """
    per_subject = column.groupby(subject).agg(["nunique", "count", "size"]).query("count > 0")
    complete = per_subject["count"] == per_subject["size"]
    return bool((per_subject["nunique"] == 1).all() and complete.mean() > 0.5)


def spread(rates: pd.DataFrame) -> pd.DataFrame:
    """Compare each column's extreme single levels, among those with 3 subjects and an interval.

    Returns
    -------
    DataFrame
        Per `column`: the `highest` and `lowest` levels, their `highest_rate` and `lowest_rate`,
        the `ratio` of the two (NaN, with a `note`, when the lowest is zero), whether their
        intervals are `separated`, and the ratio's 95% interval from `ratio_low` to `ratio_high`,
        which allows for the two having been picked as the extremes. A gap `stands_out` if it
        holds when the number of columns is allowed for too.
    """
    comparable = (rates["subjects"] >= MIN_SUBJECTS) & rates["low"].notna()
    if "two_levels" in rates:
        comparable &= ~rates["two_levels"].astype(bool)
    rows, n_columns = [], rates["column"].nunique()
    for name, table in rates.groupby("column", sort=False):
        usable = list(table[comparable[table.index]].itertuples())
        if len(usable) < 2:
            note = f"fewer than two levels have {MIN_SUBJECTS} subjects"
            rows.append((name, "", "", np.nan, np.nan, np.nan, False, note, np.nan, np.nan, False))
            continue
        lowest, *_, highest = sorted(usable, key=lambda row: (row.rate, -row.trials))
        above, below = ((row.rate, row.low, row.high) for row in (highest, lowest))
        ratio, low, high = ratio_interval(above, below, among=len(usable))
        note = "" if lowest.rate else "no ratio, as the lowest rate is zero"
        extremes = (highest.level, lowest.level, highest.rate, lowest.rate)
        separated = highest.low > lowest.high
        stands_out = _stands_out(above, below, n_columns * math.comb(len(usable), 2))
        rows.append((name, *extremes, ratio, separated, note, low, high, stands_out))
    return pd.DataFrame(rows, columns=SPREAD_COLUMNS)


def _stands_out(above: Interval, below: Interval, n_comparisons: int) -> bool:
    """Tell whether two rates differ, with Bonferroni's correction for so many comparisons."""
    if not above[1]:
        return False
    widening = bonferroni_widening(n_comparisons)
    if below[0]:
        ratio, low, _ = ratio_interval(above, below)
        return bool(ratio * (low / ratio) ** widening > 1)
    # The upper limit of a rate without events grows with the logarithm of its tail.
    most = below[2] * math.log(TAIL / n_comparisons) / math.log(TAIL)
    return bool(above[0] * (above[1] / above[0]) ** widening > most)
