"""`--where`: choose rows by a pandas query."""

import pandas as pd

from covstudy.arrays import Flags
from covstudy.errors import InputError, some


def passing(table: pd.DataFrame, query: str, file: str) -> Flags:
    """Flag the rows that pass. The query sees the table's columns, and no variable of ours."""
    # Unordered categories would refuse `<`, and a comparison of two such columns.
    plain = table.astype(dict.fromkeys(table.select_dtypes("category"), object))
    try:
        passes = plain.eval(query, engine="python", local_dict={}, global_dict={})
    except Exception as error:  # A query is an expression, and can raise anything.
        raise InputError(
            f"--where {query!r} cannot be applied to {file}: {error}. Its columns are "
            f"{some(table.columns, 12)}. Quote text, as in \"site == 'north'\", and put a name "
            "with spaces between backticks."
        ) from None
    if not isinstance(passes, pd.Series) or not pd.api.types.is_bool_dtype(passes):
        raise InputError(
            f"--where {query!r} is not true or false for each row of {file}. Write a comparison, "
            'as in "age >= 30" or "site == \'north\'".'
        )
    if not passes.any():
        raise InputError(f"No row of {file} passes --where {query!r}. Check its spelling.")
    return passes.to_numpy(bool, na_value=False)
