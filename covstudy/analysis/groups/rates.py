"""For whom a matcher fails: failure rates per level of the metadata."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Indices, Positions
from covstudy.core.compact import row_chunks
from covstudy.core.tables import MATCHER, NOTE, Note, ResultTable, integer, interval
from covstudy.evidence.levels import COLUMN, LEVEL
from covstudy.evidence.tally import AGAINST_THE_REST
from covstudy.stats.intervals import Interval, rate_interval

GROUPS = ResultTable(
    "groups",
    "The failure rate per level of the metadata.",
    keys=[MATCHER, COLUMN, LEVEL],
    values=[
        integer("subjects", "People with a pair of the level."),
        integer("trials", "Its pairs."),
        integer("events", "The failures among them."),
        interval("rate", "The failure rate per person.", plain=True),
        *AGAINST_THE_REST,
        interval("ratio_adjusted", "That, with the photos' conditions held equal.", optional=True),
        NOTE,
        integer("two_levels", "Whether it is of pairs whose images differ. Those come last."),
    ],
)


class _Level(NamedTuple):
    """The subjects who have pairs of one level, and each one's failures and pairs there."""

    code: int
    subjects: NDArray
    events: NDArray
    trials: NDArray


def rates_beside_the_rest(
    levels: pd.DataFrame, question: Question, *, ordered: bool
) -> Iterator[dict[str, Any]]:
    """Yield the rate of each level that has pairs and, for a single one, that of all the others.

    `levels` has a row per image. If `ordered`, a pair counts under its probe's level. Otherwise one
    whose images differ is named by both, as in "indoor + outdoor". One without a level is left out.
    """
    for _, column in levels.items():
        found = list(_subject_counts(column, question, ordered))
        singles = [level for level in found if level.code < len(column.cat.categories)]
        for level in found:
            row = _row(column, level, question)
            others = [other[1:] for other in singles if other is not level]
            if others and not row["two_levels"]:
                rest = _Level(-1, *_summed(*np.concatenate(others, axis=1)))
                row["rate_elsewhere"] = _rate(rest, question)
            yield row


def level_codes(column: pd.Series, probe: Positions, target: Positions, ordered: bool) -> Indices:
    """Return each pair's level, or -1. Each two levels get a code beyond the single ones."""
    codes, n_levels = column.cat.codes.to_numpy(np.intp), len(column.cat.categories)
    first = codes[probe]
    second = first if ordered else codes[target]
    first, second = np.minimum(first, second), np.maximum(first, second)
    return np.where((first == second) | (first < 0), first, (first + 1) * n_levels + second)


def _row(column: pd.Series, level: _Level, question: Question) -> dict[str, Any]:
    labels, rate = column.cat.categories, _rate(level, question)
    other, own = divmod(level.code, len(labels))
    return {
        "column": column.name,
        "level": f"{labels[other - 1]} + {labels[own]}" if other else labels[own],
        "subjects": len(level.subjects),
        "trials": level.trials.sum(),
        "events": level.events.sum(),
        "rate": rate,
        "note": Note.NO_INTERVAL if np.isnan(rate.low) else None,
        "two_levels": other > 0,
    }


def _rate(level: _Level, question: Question) -> Interval:
    weights = question.subject_weight
    weight = 1 if weights is None else weights[level.subjects]
    return rate_interval(level.events, level.trials, weight)


def _subject_counts(column: pd.Series, question: Question, ordered: bool) -> Iterator[_Level]:
    n_subjects, pairs = int(question.subject.max(initial=0)) + 1, question.features
    parts = [np.empty((3, 0), np.intp)]
    for chunk in row_chunks(len(question.rows)):
        rows = question.rows[chunk]
        level = level_codes(column, pairs.probe[rows], pairs.target[rows], ordered)
        parts.append(_summed(level * n_subjects + question.subject[chunk], ~question.in_a[chunk]))
    cells, events, trials = _summed(*np.concatenate(parts, axis=1))
    found, starts = np.unique(cells // n_subjects, return_index=True)
    for code, (start, stop) in zip(found, pairwise([*starts, len(cells)]), strict=True):
        if code >= 0:
            own = slice(start, stop)
            yield _Level(int(code), cells[own] % n_subjects, events[own], trials[own])


def _summed(cell: Indices, events: NDArray, trials: NDArray | None = None) -> Indices:
    """Return three rows: the distinct cells in order, their events and their trials."""
    place, cells = pd.factorize(cell, sort=True)
    return np.array([cells, np.bincount(place, events), np.bincount(place, trials)], np.intp)
