"""Turn columns of measurements and metadata into numeric predictors."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covstudy.analysis.features import UNORDERED_VIEWS, Features
from covstudy.arrays import Floats, Positions
from covstudy.errors import InputError, some
from covstudy.kinds import MAX_LEVELS, as_numbers, is_code, is_date, is_id, is_text


def features_of(
    table: pd.DataFrame, views: Mapping[str, Sequence[str]], probe: Positions, target: Positions
) -> Features:
    """Return the features of the columns named in `views`, each through its own views."""
    columns: dict[str, Floats] = {}
    keys = []
    for column, its_views in views.items():
        for name, values in as_predictors(table[column]):
            if name == column or name not in views:  # A column may be named like a level.
                columns[name] = values
                keys += [(name, view) for view in its_views]
    dates = frozenset(column for column in views if is_date(table[column]))
    return Features(columns, probe, target, keys, dates)


def features_of_two_people(
    table: pd.DataFrame, views: Mapping[str, Sequence[str]], probe: Positions, target: Positions
) -> Features:
    """Return the features of non-mated pairs, given the `views` of the mated ones.

    What is one value for a mated pair, such as a subject's age, is two here. A category also
    gets the view "same", under its column's name.
    """
    own_views: dict[str, Sequence[str]] = {}
    categories = {}
    for name, its_views in views.items():
        column = table[name]
        if "value" in its_views:
            its_views = UNORDERED_VIEWS if column.iloc[target].notna().any() else ["probe"]
        n_levels = column.nunique() if is_text(column) or is_code(column) else 0
        if "absdiff" in its_views and 2 <= n_levels <= MAX_LEVELS:
            codes = pd.factorize(column)[0]
            categories[name] = np.where(codes < 0, np.nan, codes)
            if n_levels == 2:  # Then "absdiff" is only the opposite of "same".
                its_views = [view for view in its_views if view != "absdiff"]
        own_views[name] = its_views
    features = features_of(table, own_views, probe, target)
    keys = [*((name, "same") for name in categories), *features.keys]
    return replace(features, columns={**categories, **features.columns}, keys=keys)


def as_predictors(column: pd.Series) -> Iterator[tuple[str, Floats]]:
    """Yield numbers and dates as one predictor, categories as a 0/1 one per level, codes as both.

    A column that cannot be tested yields one predictor without values.
    """
    name = str(column.name)
    if is_id(column) or (is_text(column) and not 0 < column.nunique() <= MAX_LEVELS):
        yield name, np.full(len(column), np.nan)
        return
    if not is_text(column):
        yield name, as_numbers(column)
    if is_text(column) or is_code(column):
        codes, levels = pd.factorize(column.astype(object), sort=True)
        # Of two levels, one says everything.
        for code in range(1 if len(levels) == 2 else 0, len(levels)):
            yield f"{name}={levels[code]}", np.where(codes < 0, np.nan, codes == code)


def column_of(predictor: str, columns: Collection[str]) -> str:
    """Return the column that a predictor is, or is a level of."""
    if predictor in columns:
        return predictor
    return max((column for column in columns if predictor.startswith(f"{column}=")), key=len)


def predictor_named(name: str, table: pd.DataFrame, columns: Collection[str]) -> Floats:
    """Compute one predictor of a study that had these `columns` on the rows of a new table."""
    column = column_of(name, columns)
    values, level = table[column], name.removeprefix(f"{column}=")
    if name == column:
        return as_numbers(values)
    has_level = (
        values.astype(object) == level if is_text(values) else as_numbers(values) == int(level)
    )
    return np.where(values.isna(), np.nan, has_level)


def with_too_many_levels(table: pd.DataFrame) -> dict[str, str]:
    """Return a note for each column that is left out: ids, and text with many values."""
    notes = {}
    for name, column in table.items():
        if is_id(column):
            notes[str(name)] = "left out: an id"
        elif is_text(column) and (count := column.nunique()) > MAX_LEVELS:
            notes[str(name)] = f"left out: {count:,} levels, and the most is {MAX_LEVELS}"
    return notes


def left_out_notes(table: pd.DataFrame) -> list[str]:
    """Return what a study's summary says of the columns that are left out."""
    left_out = with_too_many_levels(table)
    ids = [name for name in left_out if is_id(table[name])]
    texts = [name for name in left_out if is_text(table[name])]
    reasons = [
        (ids, "ids (whole numbers that all differ)", "If one is a measure, add 0.5 to it."),
        (texts, f"text with more than {MAX_LEVELS} values", "Group the values."),
    ]
    return [
        f"Not tested, being {reason}: {some(names, quoted=False)}. {remedy}"
        for names, reason, remedy in reasons
        if names
    ]


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """Return the column that an option names, in whatever letter case."""
    alike = [column for column in table if column.casefold() == name.casefold()]
    if name in table or len(alike) == 1:
        return name if name in table else alike[0]
    columns = some(table.columns, 12, quoted=False)
    known = f"There are: {columns}." if columns else "Give some with --metadata."
    raise InputError(f"{option} {name}, but there is no such column. {known}")
