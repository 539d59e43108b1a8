"""A study as the wording and the templates read it: plain rows, with None for what is missing."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

SHORT_ROWS = 100

Tables = Mapping[str, pd.DataFrame]  # Rendering only reads them.
Row = dict[str, Any]
Rows = Callable[..., list[Row]]  # `rows`, bound to one study's tables.


class Line(NamedTuple):
    """One thing that the summary says, and the id of the place on the page that shows more."""

    text: str
    link: str = ""


def rows(tables: Tables, name: str, **equal: Any) -> list[Row]:
    """Return the rows of a table that have these values."""
    if name not in tables:
        return []
    table = tables[name]
    is_kept = np.ones(len(table), bool)
    for column, value in equal.items():
        is_kept &= table[column].eq(value).to_numpy(bool, na_value=False)
    # Turning a short table into objects is quicker than selecting rows of its many columns.
    is_short = len(table) <= SHORT_ROWS
    cells = (
        table.to_numpy(object)[is_kept] if is_short else table[is_kept].to_numpy(object, copy=True)
    )
    columns = list(table)
    cells[pd.isna(cells)] = None
    return [dict(zip(columns, row, strict=True)) for row in cells.tolist()]
