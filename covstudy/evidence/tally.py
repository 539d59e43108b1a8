"""Whom a matcher confuses: false match rates per level of the metadata.

Matching counts them as it goes, where a threshold lets more comparisons match than a study keeps.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covstudy.core.arrays import Indices, Positions
from covstudy.core.tables import MATCHER, NOTE, Note, ResultTable, integer, interval, text
from covstudy.evidence.comparisons import Comparisons, Count, cell_numbers
from covstudy.evidence.impostors import Impostors
from covstudy.evidence.levels import COLUMN, LEVEL
from covstudy.evidence.people import gives_each_person_a_level
from covstudy.stats.intervals import Interval

AGAINST_THE_REST = [
    interval("rate_elsewhere", "The rate of all the other levels together.", optional=True),
    interval("ratio", "Of `rate` to that.", optional=True),
]
FALSE_MATCHES = ResultTable(
    "false_matches",
    "The false match rate per level of the metadata.",
    keys=[MATCHER, COLUMN, LEVEL],
    values=[
        integer("subjects", "Those with an image of the level."),
        integer("trials", "Comparisons between different subjects."),
        integer("events", "False matches among them."),
        interval("rate", "Their ratio.", plain=True),
        *AGAINST_THE_REST,
        NOTE,
        text("against", "Which targets count: `same level` or `any level`."),
        integer("estimated", "Whether it comes from a sample of the comparisons."),
    ],
)


class FalseMatchTally:
    """Counts impostor comparisons and their false matches, per level.

    A comparison counts under a level that both of its images have. But where probes and targets
    differ by design (`by_probe`), no target need share a probe's conditions, so it counts under
    its probe's level. A column that gives each person a level, such as sex, always needs both: its
    rate is that of confusing two people of one group.

    Call it from one thread at a time.

    Parameters
    ----------
    levels : DataFrame of categorical columns, one row per image
    subject : array of shape (n_images,)
        Integers from 0 up.
    by_probe : bool
    """

    def __init__(self, levels: pd.DataFrame, subject: ArrayLike, by_probe: bool = False) -> None:
        self._subject = np.asarray(subject, np.intp)
        self._columns = [
            _ColumnEvents(column, self._subject, by_probe) for _, column in levels.items()
        ]
        self._compared: list[Comparisons] = []

    def add_matches(self, probe: Positions, target: Positions, weight: ArrayLike = 1) -> None:
        """Count false matches. `add_compared` must count them too."""
        weights = np.broadcast_to(np.asarray(weight, float), len(probe))
        for column in self._columns:
            cell = column.cell_number[column.level[probe], column.level[target]]
            for side in (probe, target):
                np.add.at(column.events, (cell, self._subject[side]), weights)

    def add_compared(self, compared: Comparisons) -> None:
        """Count comparisons. Two subjects that meet here must meet in no other call."""
        self._compared.append(compared)

    def add_kept(self, impostors: Impostors, threshold: float) -> None:
        """Count one half's comparisons and false matches, as far as the kept ones show them."""
        matches = impostors.within(self._subject, threshold)
        self.add_compared(impostors.compared(self._subject))
        self.add_matches(matches.probe, matches.target, matches.weight)

    def rates(self, *, estimated: bool = False) -> pd.DataFrame:
        """Return the rows of `FALSE_MATCHES`, without their matcher."""
        return pd.DataFrame(
            row for column in self._columns for row in self._rows(column, estimated)
        )

    def _rows(self, column: "_ColumnEvents", estimated: bool) -> Iterator[dict[str, Any]]:
        halves = (compared.count_cells(column.level, column.cells) for compared in self._compared)
        counts = list(map(Count.joined, zip(*halves, strict=True)))
        all_events = column.events[:-1].sum(axis=0)
        for label, events, count in zip(column.labels, column.events, counts, strict=False):
            if not count.total:
                continue
            others = [other for other in counts if other is not count and other.total]
            rest = Count.joined(others).rate_of(all_events - events) if others else Interval()
            rate = count.rate_of(events)
            note = Note.NO_INTERVAL if np.isnan(rate.low) else None
            yield {
                "column": column.name,
                "level": label,
                "subjects": np.count_nonzero(
                    count.as_probe if column.by_probe else count.per_subject
                ),
                "trials": round(count.total),
                "events": round(events.sum() / 2),
                "rate": rate.value,
                "low": rate.low,
                "high": rate.high,
                **dict(zip(AGAINST_THE_REST[0].names, rest, strict=True)),
                "note": Note.ESTIMATED if estimated else note,
                "against": "any level" if column.by_probe else "same level",
                "estimated": estimated,
            }


class _ColumnEvents:
    """One column's cells, and their false matches under each subject.

    The last row of `events` takes those that lie in no cell.
    """

    def __init__(self, column: pd.Series, subject: Indices, by_probe: bool) -> None:
        self.name, self.labels = column.name, column.cat.categories
        self.level = column.cat.codes.to_numpy(np.intp)
        self.by_probe = by_probe and not gives_each_person_a_level(column, subject)
        levels = range(len(self.labels))
        self.cells = [[(a, b) for b in ((-1, *levels) if self.by_probe else [a])] for a in levels]
        self.cell_number = cell_numbers(self.cells)
        self.events = np.zeros((len(levels) + 1, subject.max(initial=0) + 1))
