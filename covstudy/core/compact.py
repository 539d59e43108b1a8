"""A long table in little memory: each name is held once, and each small number in a byte.

The stages take such a table as they take a plain one. Users are given the plain one, since pandas
refuses arithmetic, ordering and new values on a column of categories.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bic.spreading import slices
from covstudy.core.arrays import Positions

CHUNK_ROWS = 2**18
_MARK = "shared names"  # Tells these categories from those of users' metadata.


def row_chunks(n_rows: int) -> list[slice]:
    """Cut rows into chunks so short that a copy of one costs nothing to speak of."""
    return slices(n_rows, CHUNK_ROWS)


def sums(codes: Positions, size: int, values: NDArray | None = None) -> NDArray:
    """`numpy.bincount` without its widened copies of both arguments. NaN adds nothing."""
    totals = np.zeros(size)
    for rows in row_chunks(len(codes)):
        added = None if values is None else values[rows]
        if added is not None and added.dtype.kind == "f":
            added = np.where(np.isnan(added), 0, added)
        totals += np.bincount(codes[rows], added, size)
    return totals


def shared_names(codes: Positions, names: pd.Series | pd.Index) -> pd.Categorical:
    """Return the column of these positions among distinct names, where -1 is an empty cell."""
    return pd.Categorical.from_codes(codes, pd.Index(names, name=_MARK, copy=True))


def shares_names(dtype: object) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.name == _MARK


def codes_of(names: pd.Series) -> Positions:
    """Return a number from 0 up for each distinct name. Some numbers may go unused."""
    return (
        names.array.codes.astype(np.int32) if shares_names(names.dtype) else pd.factorize(names)[0]
    )


def positions(names: pd.Series | pd.Index, among: pd.Series | pd.Index) -> Positions:
    """Return where each name stands among distinct ones, or -1."""
    if shares_names(names.dtype):
        found = np.append(positions(names.dtype.categories, among), -1)
        return found.astype(np.int32)[names.array.codes]
    wanted, known = (pa.array(column, pa.large_string()) for column in (names, among))
    return np.asarray(pc.index_in(wanted, known).fill_null(-1), np.intp)


def widened(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with plain text and 64-bit integers: itself, if it has no others."""
    columns = {}
    for name, dtype in table.dtypes.items():
        if shares_names(dtype):
            columns[name] = dtype.categories.array.take(table[name].array.codes, allow_fill=True)
        elif dtype == np.int8:
            columns[name] = table[name].to_numpy(np.int64)
    return with_columns(table, columns) if columns else table


def with_columns(table: pd.DataFrame, columns: dict) -> pd.DataFrame:
    """`DataFrame.assign`, which copies neither the table nor the new columns."""
    return pd.DataFrame(dict(table.items()) | columns, table.index, copy=False)
