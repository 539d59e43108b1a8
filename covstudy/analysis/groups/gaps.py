"""Whether a column's rates differ by more than chance, and how far apart they are."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from covstudy.analysis.groups.equity import MEASURES
from covstudy.analysis.groups.ratios import (
    has_own_interval,
    if_telling,
    is_comparable,
    least_ratio,
    own_and_rest,
)
from covstudy.core.tables import MATCHER, NOTE, Note, ResultTable, integer, interval, real, text
from covstudy.evidence.levels import COLUMN
from covstudy.stats.intervals import Interval, ratio_interval

MAX_AUDITED = 6  # Of the columns that describe people, and as many of the others.
GAPS = ResultTable(
    "group_gaps",
    "Whether each column's rates differ, among single levels with three subjects.",
    keys=[MATCHER, COLUMN, text("of", "The table that it is of: `groups` or `false_matches`.")],
    values=[
        text("highest", "The level with the highest rate.", optional=True),
        text("lowest", "That with the lowest.", optional=True),
        real("highest_rate", "Its rate.", optional=True),
        real("lowest_rate", "The other's.", optional=True),
        interval("ratio", "Of the two. The interval allows for their choice.", optional=True),
        integer("separated", "Whether their own intervals are apart."),
        integer("stands_out", "Whether a level differs from the rest, allowing for all questions."),
        text(
            "level", "The one that does so most surely, and by preference upwards.", optional=True
        ),
        real("of_people", "1 if the column describes people, and else 0.", optional=True),
        *MEASURES,
        NOTE,
    ],
)


def gaps_between_levels(rates: pd.DataFrame, alpha: float) -> Iterator[dict[str, Any]]:
    """The chance that any gap stands out among equal levels is at most `alpha`."""
    rows, columns = list(rates.itertuples()), defaultdict(list)
    usable, comparable = has_own_interval(rates), is_comparable(rates)
    for place, row in enumerate(rows):
        columns[row.column].append(place)
    for name, places in columns.items():
        level = _surest_level([rows[n] for n in places if comparable[n]], alpha / len(columns))
        gap = {"column": name, "stands_out": level is not None, "level": level}
        yield gap | _extremes([rows[n] for n in places if usable[n]])


def audited_columns(gaps: pd.DataFrame, crossed: str) -> list[str]:
    """Return those that get a full audit. People's come first, and of each kind the surest gaps."""
    surety = gaps["ratio_low"].fillna(1).clip(lower=1) * gaps["stands_out"]
    order = gaps.loc[surety.sort_values(ascending=False, kind="stable").index]
    plain = order[order["column"] != crossed].drop_duplicates("column")
    of_people = plain["of_people"] == 1
    kinds = (plain.loc[kind, "column"].head(MAX_AUDITED) for kind in (of_people, ~of_people))
    audited = [name for kind in kinds for name in kind]
    return [*audited, crossed] if crossed in set(gaps["column"]) else audited


def _surest_level(levels: list[Any], alpha: float) -> str | None:
    """Test each level against the rest, both ways. Of two levels, one says everything."""
    if not levels:
        return None
    are_mirrors = len(levels) == 2 and levels[0].rate == levels[1].rate_elsewhere
    tail = alpha / (2 if are_mirrors else 2 * len(levels))
    upwards = [own_and_rest(row) for row in levels]
    for couples in (upwards, [(rest, own) for own, rest in upwards]):
        least = [least_ratio(above, below, tail) for above, below in couples]
        if max(least) > 1:
            return levels[np.argmax(least)].level
    return None


def _extremes(levels: list[Any]) -> dict[str, Any]:
    if len(levels) < 2:
        return {"separated": False, "note": Note.FEW_LEVELS}
    lowest, *_, highest = sorted(levels, key=lambda row: (row.rate, -row.trials))
    above, below = (Interval(row.rate, row.low, row.high) for row in (highest, lowest))
    ratio = if_telling(ratio_interval(above, below, among=len(levels)))
    why_none = Note.FEW_ERRORS if lowest.rate else Note.LOWEST_IS_ZERO
    return {
        "highest": highest.level,
        "lowest": lowest.level,
        "highest_rate": highest.rate,
        "lowest_rate": lowest.rate,
        "ratio": ratio,
        "separated": highest.low > lowest.high,
        "note": why_none if np.isnan(ratio.value) else None,
    }
