"""For whom a matcher fails: failure and false match rates per level of the metadata."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from covstudy.analysis.intervals import Interval, rate_interval, two_subject_rate_interval
from covstudy.analysis.questions import Floats, Indices, Question
from covstudy.analysis.significance import MIN_SUBJECTS

RATE_COLUMNS = ["column", "level", "subjects", "trials", "events", "rate", "low", "high", "note"]
SPREAD_COLUMNS = [
    *("column", "highest", "lowest", "highest_rate", "lowest_rate"),
    *("ratio", "separated", "note"),
]


def group_rates(
    levels: pd.DataFrame, probe: Indices, target: Indices, question: Question, *, ordered: bool
) -> pd.DataFrame:
    """Return the share of the question's pairs that are in group B (failures), per level.

    `probe` and `target` give every pair's positions in `levels`. If `ordered`, a pair counts under
    its probe's level. Otherwise a pair whose images differ counts under "mixed", or "mixed pair"
    where the column has a level of that name. A pair without a level is left out.

    Returns
    -------
    DataFrame
        One row per `column` and `level` that has pairs: the numbers of `subjects`, `trials`
        (pairs) and `events` (failures), the `rate`, its 95% interval from `low` to `high`,
        clustered by subject, and a `note`.
    """
    probe, target = probe[question.rows], target[question.rows]
    failed, once = (~question.in_a).astype(float), np.ones(len(probe))
    rows = []
    for name, column in levels.items():
        codes, labels = column.cat.codes.to_numpy(np.intp), list(column.cat.categories)
        level = codes[probe]
        if not ordered:
            other = codes[target]
            missing = (level < 0) | (other < 0)
            level[level != other] = len(labels)
            level[missing] = -1
            labels.append("mixed pair" if "mixed" in labels else "mixed")
        for code, events, trials in _subject_counts(level, question.subject, failed, once):
            rows.append((name, labels[code], *_rate_row(events, trials, rate_interval, 1)))
    return pd.DataFrame(rows, columns=RATE_COLUMNS)


class FalseMatchTally:
    """Counts impostor comparisons whose two images share a level, and their false matches.

    Memory grows with the images, not the comparisons. Call it from one thread at a time.

    Parameters
    ----------
    levels : DataFrame of categorical columns, one row per image
    subject_codes : array of shape (n_images,)
        Integers from 0 up.
    """

    def __init__(self, levels: pd.DataFrame, subject_codes: ArrayLike) -> None:
        self._levels = levels
        self._subject = np.asarray(subject_codes, np.intp)
        self._codes = [column.cat.codes.to_numpy() for _, column in levels.items()]
        # Per column and image. A comparison is counted under both of its images.
        self._events, self._trials = np.zeros((2, levels.shape[1], len(levels)), np.int64)

    def add_matches(self, probe_positions: Indices, target_positions: Indices) -> None:
        """Count false matches. They must also be counted as comparisons, by another method."""
        self._add(self._events, probe_positions, target_positions)

    def add_listed(self, probe_positions: Indices, target_positions: Indices) -> None:
        """Count these impostor comparisons."""
        self._add(self._trials, probe_positions, target_positions)

    def add_all(self, probe_positions: Indices, gallery_positions: Indices) -> None:
        """Count a comparison of every probe with every gallery image of another subject."""
        sides = (probe_positions, gallery_positions)
        for codes, trials in zip(self._codes, self._trials, strict=True):
            level = codes.astype(np.intp) + 1
            cell = pd.factorize(level * (self._subject.max(initial=0) + 1) + self._subject)[0]
            for own, met in (sides, sides[::-1]):
                in_level = np.bincount(level[met], minlength=level.max(initial=0) + 1)
                mates = np.bincount(cell[met], minlength=len(cell))
                np.add.at(trials, own, in_level[level[own]] - mates[cell[own]])

    def rates(self) -> pd.DataFrame:
        """Return the false match rates, in the columns of `group_rates`.

        `trials` are comparisons, and the interval allows for both subjects of each.
        """
        rows = []
        for name, codes, *per_image in zip(
            self._levels, self._codes, self._events, self._trials, strict=True
        ):
            labels = self._levels[name].cat.categories
            for code, events, trials in _subject_counts(codes, self._subject, *per_image):
                row = _rate_row(events, trials, two_subject_rate_interval, 2)
                rows.append((name, labels[code], *row))
        return pd.DataFrame(rows, columns=RATE_COLUMNS)

    def _add(self, counts: NDArray[np.int64], probe: Indices, target: Indices) -> None:
        for codes, count in zip(self._codes, counts, strict=True):
            alike = codes[probe] == codes[target]
            np.add.at(count, probe[alike], 1)
            np.add.at(count, target[alike], 1)


def _subject_counts(
    level: Indices, subject: Indices, events: NDArray, trials: NDArray
) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield the code of each level that has trials, with its events and trials per subject."""
    n_subjects = subject.max(initial=0) + 1
    cell, cells = pd.factorize(level.astype(np.intp) * n_subjects + subject, sort=True)
    events, trials = (np.bincount(cell, counts).astype(float) for counts in (events, trials))
    starts = np.searchsorted(cells, np.arange(int(level.max(initial=-1)) + 2) * n_subjects)
    for code, (start, stop) in enumerate(pairwise(starts)):
        if trials[start:stop].any():
            yield code, events[start:stop], trials[start:stop]


def _rate_row(
    events: Floats, trials: Floats, interval: Callable[[Floats, Floats], Interval], counted: int
) -> tuple[int, int, int, float, float, float, str]:
    rate, low, high = interval(events, trials)
    note = "too few subjects for an interval" if np.isnan(low) else ""
    n_trials, n_events = int(trials.sum()) // counted, int(events.sum()) // counted
    return int(np.count_nonzero(trials)), n_trials, n_events, rate, low, high, note


def spread(rates: pd.DataFrame) -> pd.DataFrame:
    """Compare the extreme levels of each column of `group_rates`, among those with 3 subjects.

    Returns
    -------
    DataFrame
        Per `column`: the `highest` and `lowest` levels, their `highest_rate` and `lowest_rate`,
        the `ratio` of the two (NaN, with a `note`, when the lowest is zero), and whether their
        intervals are `separated`. Chance alone makes the ratio exceed 1.
    """
    rows = []
    for name, table in rates.groupby("column", sort=False):
        usable = [row for row in table.itertuples() if row.subjects >= MIN_SUBJECTS]
        if len(usable) < 2:
            note = f"fewer than two levels have {MIN_SUBJECTS} subjects"
            rows.append((name, "", "", np.nan, np.nan, np.nan, False, note))
            continue
        lowest, *_, highest = sorted(usable, key=lambda row: (row.rate, -row.trials))
        ratio = highest.rate / lowest.rate if lowest.rate else np.nan
        note = "" if lowest.rate else "no ratio, as the lowest rate is zero"
        extremes = (highest.level, lowest.level, highest.rate, lowest.rate)
        rows.append((name, *extremes, ratio, highest.low > lowest.high, note))
    return pd.DataFrame(rows, columns=SPREAD_COLUMNS)
