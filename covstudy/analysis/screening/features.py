"""Predictors of pairs: each image's value, seen through a view of the two."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstudy.core.arrays import Floats, Indices, Positions
from covstudy.core.kinds import MAX_LEVELS, as_numbers, column_of, is_code, is_date, is_id, is_text
from covstudy.core.views import UNORDERED_VIEWS, VIEWS
from covstudy.evidence.people import is_named_for_people

Key = tuple[str, str]  # Predictor and view.


@dataclass(frozen=True)
class Features:
    """Predictors of pairs, computed on demand so that the wide table never has to exist.

    Attributes
    ----------
    columns : mapping of name to ndarray of shape (n_images,)
        Each predictor's value per image; NaN where missing.
    probe, target : ndarray of shape (n_pairs,)
        Each pair's two images. A row of a plain table is a pair of one image with itself.
    keys : list of (predictor, view)
        The combinations that the study tests.
    dates : set of str
        The predictors that are dates, as days since 1970.
    is_personal : callable
        Whether a predictor describes people. Without the images' subjects, only its name tells.
    """

    columns: Mapping[str, Floats]
    probe: Positions
    target: Positions
    keys: list[Key]
    dates: frozenset[str] = frozenset()
    is_personal: Callable[[str], bool] = is_named_for_people

    def of_rows(self, rows: Indices | slice) -> "Features":
        """Keep these pairs. Their positions are widened once here, and not at every look-up."""
        probe, target = (side[rows].astype(np.intp) for side in (self.probe, self.target))
        return replace(self, probe=probe, target=target)

    def values(self, keys: Sequence[Key], rows: Indices | slice = slice(None)) -> Floats:
        """Return the array of shape (len(keys), n_rows) for these rows of the pairs."""
        probe, target = self.probe[rows], self.target[rows]
        values = np.empty((len(keys), len(probe)))
        for row, (predictor, view) in zip(values, keys, strict=True):
            column = self.columns[predictor]
            row[:] = VIEWS[view](column.take(probe), column.take(target))
        return values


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
