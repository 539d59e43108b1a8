"""The false match rate between each two levels of a column of metadata."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from covstudy.core.arrays import Indices
from covstudy.core.tables import MATCHER, NOTE, Note, ResultTable, integer, interval, text
from covstudy.evidence.comparisons import Comparisons, Count
from covstudy.evidence.decisions import Halves
from covstudy.evidence.levels import COLUMN, LEVEL

BETWEEN_LEVELS = ResultTable(
    "false_matches_between",
    "The false match rate between each two levels, whichever was the probe's.",
    keys=[MATCHER, COLUMN, LEVEL, text("other_level", "The second level.")],
    values=[
        integer("trials", "Comparisons between different subjects."),
        integer("events", "False matches among them."),
        interval("rate", "Their ratio.", plain=True),
        NOTE,
        integer("estimated", "Whether it comes from a sample of the comparisons."),
    ],
)


def rates_between_levels(
    halves: Halves, subject: Indices, levels: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """Yield a row for each two levels that were compared. `FALSE_MATCHES` is their diagonal."""
    estimated = not all(impostors.gives_exact_rates(threshold) for impostors, threshold in halves)
    matches = [impostors.within(subject, threshold) for impostors, threshold in halves]
    compared = [impostors.compared(subject) for impostors, _ in halves]
    for name, column in levels.items():
        labels = column.cat.categories
        couples = list(combinations_with_replacement(range(len(labels)), 2))
        counts = (_counts(parts, column, couples) for parts in (matches, compared))
        for (a, b), events, trials in zip(couples, *counts, strict=True):
            if trials.total:
                yield {
                    "column": name,
                    "level": labels[a],
                    "other_level": labels[b],
                    "trials": round(trials.total),
                    "events": round(events.total),
                    "rate": trials.rate_of(events.per_subject),
                    "note": Note.ESTIMATED if estimated else None,
                    "estimated": estimated,
                }


def _counts(
    halves: Sequence[Comparisons], column: pd.Series, couples: list[tuple[int, int]]
) -> Iterator[Count]:
    """Count each two levels in turn, so that memory does not grow with their number."""
    level = column.cat.codes.to_numpy(np.intp)
    cells = [sorted({(a, b), (b, a)}) for a, b in couples]
    return map(Count.joined, zip(*(half.count_cells(level, cells) for half in halves), strict=True))
