"""How a result table is declared. Each is declared once, beside the code that makes it.

The manual's list of files is made from the declarations, and a test holds stored tables to them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

TableRows: TypeAlias = Iterable[Mapping[str, Any]] | pd.DataFrame


class Note(StrEnum):
    """Why a figure is missing or rough. `render.notes` words it before a table leaves us."""

    NO_VALUES = auto()
    CONSTANT = auto()
    AN_ID = auto()
    TOO_MANY_LEVELS = auto()
    FEW_SUBJECTS_IN_A = auto()
    FEW_SUBJECTS_IN_B = auto()
    ONE_SUBJECT_IN_ALL_OF_A = auto()
    ONE_SUBJECT_IN_ALL_OF_B = auto()
    NO_INTERVAL = auto()
    ESTIMATED = auto()
    ONLY_A_BOUND = auto()
    THRESHOLD_AS_GIVEN = auto()
    FEW_LEVELS = auto()
    LOWEST_IS_ZERO = auto()
    FEW_IN_LEVEL = auto()
    FEW_ELSEWHERE = auto()
    NO_ERRORS = auto()
    NO_ERRORS_ELSEWHERE = auto()
    FEW_ERRORS = auto()
    FEW_FOR_THRESHOLD = auto()
    ROUGH_THRESHOLD = auto()
    BEYOND_FLOOR = auto()
    THRESHOLD_PER_HALF = auto()
    # `diagnose`.
    FEW_TO_FOLD_IN_A = auto()
    FEW_TO_FOLD_IN_B = auto()
    NO_PREDICTOR_VARIES = auto()
    NOTHING_OF_PHOTOS = auto()
    NOTHING_TO_REJECT = auto()
    NO_PAIR_LEFT = auto()
    NO_EQUAL_FMR = auto()
    END_IN_DOUBT = auto()
    TERM_MOSTLY_MISSING = auto()
    TERM_LACKS_LEVELS = auto()
    TERM_CONSTANT = auto()
    TERM_FOLLOWS = auto()
    TERM_RARELY_DIFFERS = auto()
    TERM_SEPARATES = auto()


class Column(NamedTuple):
    """One column or, with `limits`, an estimate and the two ends of its 95% interval.

    A row may leave out a column that is `optional`, which is then empty.
    """

    name: str
    kind: Literal["text", "integer", "real", "label"]
    meaning: str
    optional: bool = False
    limits: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.limits


def text(name: str, meaning: str, *, optional: bool = False) -> Column:
    return Column(name, "text", meaning, optional)


def label(name: str, meaning: str) -> Column:
    """Whole numbers or text, as the user gave them."""
    return Column(name, "label", meaning)


def integer(name: str, meaning: str) -> Column:
    """A count, or a flag as 1 or 0. It is never empty."""
    return Column(name, "integer", meaning)


def real(name: str, meaning: str, *, optional: bool = False) -> Column:
    return Column(name, "real", meaning, optional)


def interval(name: str, meaning: str, *, optional: bool = False, plain: bool = False) -> Column:
    """Its limits are `NAME_low` and `NAME_high` or, if `plain`, `low` and `high`.

    A row gives all three under its name as one `Interval`, or each under its own.
    """
    limits = ("low", "high") if plain else (f"{name}_low", f"{name}_high")
    return Column(name, "real", meaning, optional, limits)


MATCHER = text("matcher", "The matcher's name.")
QUESTION = text("question", "The question's name.")
HALF = integer("half", "The half of the subjects.")
NOTE = text("note", "Why a figure is missing or rough.", optional=True)


@dataclass(frozen=True, eq=False)
class ResultTable:
    """One CSV file of a study.

    Attributes
    ----------
    name : str
        Without the extension.
    holds : str
    keys, values : sequence of Column
        The columns that identify a row, and the others.
    more : str
        What further columns it has, whose names depend on the study.
    """

    name: str
    holds: str
    keys: Sequence[Column]
    values: Sequence[Column]
    more: str = ""

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {name: column for column in (*self.keys, *self.values) for name in column.names}

    def of(self, rows: TableRows, **constant: Any) -> pd.DataFrame:
        """Return the table of these rows, each of which also gets the `constant` values."""
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame([self._flat(row) for row in rows])
        given = dict(rows.reset_index(drop=True).items()) | constant
        further = {name: given[name] for name in given if name not in self.columns}
        lacking = [n for n, c in self.columns.items() if n not in given and not c.optional]
        if (further and not self.more) or (lacking and len(rows)):
            raise KeyError(f"{self.name} lacks {lacking}, or does not declare {list(further)}")
        typed = {
            name: _typed(given.get(name, np.nan), column, len(rows))
            for name, column in self.columns.items()
        }
        return pd.DataFrame(typed | further, copy=False)

    def per(self, key: str, parts: Mapping[Any, TableRows]) -> pd.DataFrame:
        """Return the rows of several matchers or questions, with each one's name under `key`."""
        return self.joined(self.of(rows, **{key: name}) for name, rows in parts.items())

    def joined(self, tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
        filled = [table for table in tables if len(table)]
        if len(filled) < 2:
            return filled[0] if filled else self.of([])
        return pd.concat(filled, ignore_index=True)

    def _flat(self, row: Mapping[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in row.items():
            if isinstance(value, tuple):
                flat.update(zip(self.columns[name].names, value, strict=True))
            else:
                flat[name] = value
        return flat


def _typed(values: Any, column: Column, n_rows: int) -> Any:
    cells = np.broadcast_to(np.asarray(values, object if column.kind == "text" else None), n_rows)
    if column.kind == "text":  # Empty text is missing, which is how a CSV file gives it back.
        return pd.Series(np.where(pd.isna(cells) | (cells == ""), np.nan, cells), dtype=str)
    if column.kind == "label":
        return pd.Series(cells.tolist())
    return cells.astype(np.int64 if column.kind == "integer" else float)
