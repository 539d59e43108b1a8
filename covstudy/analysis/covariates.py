"""Turn columns of measurements and metadata into numeric predictors."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from covstudy.analysis.questions import Features, Floats, Indices
from covstudy.errors import InputError

MAX_LEVELS = 20


def features_of(
    table: pd.DataFrame, views: Mapping[str, Sequence[str]], probe: Indices, target: Indices
) -> Features:
    """Return the features of the columns named in `views`, each through its own views."""
    columns: dict[str, Floats] = {}
    keys = []
    for column, its_views in views.items():
        for name, values in as_predictors(table[column]):
            columns[name] = values
            keys += [(name, view) for view in its_views]
    return Features(columns, probe, target, keys)


def as_predictors(column: pd.Series) -> Iterator[tuple[str, Floats]]:
    """Yield a numeric column as it is, and a categorical one as a 0/1 predictor per level."""
    if pd.api.types.is_numeric_dtype(column):
        yield str(column.name), column.to_numpy(float)
        return
    codes, levels = pd.factorize(column.astype(object), sort=True)
    if not 0 < len(levels) <= MAX_LEVELS:
        yield str(column.name), np.full(len(column), np.nan)
        return
    # Of two levels, one says everything.
    for code in range(1 if len(levels) == 2 else 0, len(levels)):
        yield f"{column.name}={levels[code]}", np.where(codes < 0, np.nan, codes == code)


def column_of(predictor: str, columns: Collection[str]) -> str:
    """Return the column that a predictor is, or is a level of."""
    if predictor in columns:
        return predictor
    return max((column for column in columns if predictor.startswith(f"{column}=")), key=len)


def predictor_named(name: str, table: pd.DataFrame, columns: Collection[str]) -> Floats:
    """Compute one predictor of a study that had these `columns` on the rows of a new table."""
    column = column_of(name, columns)
    values = table[column]
    if name == column and not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"The model needs numbers in the column {column}, but it holds text.")
    if name == column:
        return values.to_numpy(float)
    return np.where(values.isna(), np.nan, values.astype(object) == name.removeprefix(f"{column}="))


def with_too_many_levels(table: pd.DataFrame) -> dict[str, str]:
    """Return a note for each categorical column that is left out."""
    n_levels = table.select_dtypes(exclude="number").nunique()
    return {
        name: f"left out: {count:,} levels, and the most is {MAX_LEVELS}"
        for name, count in n_levels[n_levels > MAX_LEVELS].items()
    }


def belongs_to_subjects(metadata: pd.DataFrame, subject: Indices) -> pd.Series:
    """Tell for each column whether it never differs between the images of one subject."""
    return (metadata.groupby(subject).nunique() <= 1).all()


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """Return the column that an option names, in whatever letter case."""
    alike = [column for column in table if column.casefold() == name.casefold()]
    if name in table or len(alike) == 1:
        return name if name in table else alike[0]
    columns = ", ".join(table.columns[:12]) + (", …" if table.shape[1] > 12 else "")
    known = f"There are: {columns}." if columns else "Give some with --metadata."
    raise InputError(f"{option} {name}, but there is no such column. {known}")
