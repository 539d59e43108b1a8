"""Sort images into the levels of their metadata, by which rates are given."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from covstudy.analysis.covariates import find_column
from covstudy.arrays import Floats
from covstudy.errors import InputError
from covstudy.kinds import (
    MAX_CODES,
    MAX_LEVELS,
    as_numbers,
    date_labels,
    is_code,
    is_date,
    is_id,
    is_text,
)

Labeller = Callable[[Floats], dict[float, str]]

MAX_DISTINCT_NUMBERS = 6  # A numeric column with more values is cut in thirds.
MAX_GROUPED_COLUMNS = 200


def as_levels(metadata: pd.DataFrame) -> pd.DataFrame:
    """Return the metadata as categorical columns with text labels; missing values stay missing.

    Numbers and dates with many distinct values are cut in thirds, labelled with the range that
    each holds. Ids, and columns that do not then have 2 to 20 levels, are left out.
    """
    levels = {}
    for name, column in metadata.items():
        if is_id(column):
            continue
        if is_text(column):
            level = pd.Categorical(column).remove_unused_categories().rename_categories(str)
        elif is_date(column):
            level = _ordered_levels(as_numbers(column), MAX_CODES, date_labels)
        else:
            most = MAX_CODES if is_code(column) else MAX_DISTINCT_NUMBERS
            level = _ordered_levels(as_numbers(column), most, short_labels)
        if 2 <= len(level.categories) <= MAX_LEVELS:
            levels[name] = level
    return pd.DataFrame(levels, index=metadata.index)


def _ordered_levels(values: Floats, most: int, write: Labeller) -> pd.Categorical:
    known = np.isfinite(values)
    lows = highs = distinct = np.unique(values[known])
    if len(distinct) > most:
        cuts = np.quantile(values[known], [1 / 3, 2 / 3], method="inverted_cdf")
        # A cut at the largest value moves below it, so that a heap there gets its own level.
        highs = np.unique([*np.minimum(cuts, distinct[-2]), distinct[-1]])
        lows = distinct[[0, *np.searchsorted(distinct, highs[:-1], side="right")]]
    text = write(np.union1d(lows, highs))
    labels = [
        text[low] if low == high else f"{text[low]} to {text[high]}"
        for low, high in zip(lows, highs, strict=True)
    ]
    return pd.Categorical.from_codes(np.where(known, np.searchsorted(highs, values), -1), labels)


def short_labels(numbers: Floats) -> dict[float, str]:
    """Write each number with the fewest digits, from four, that keep them all apart."""
    for digits in range(4, 18):
        text = {
            number: np.format_float_positional(
                number, None if number.is_integer() else digits, fractional=False, trim="-"
            )
            for number in numbers
        }
        if len(set(text.values())) == len(numbers):
            break
    return text


def cross(levels: pd.DataFrame, first: str, second: str) -> pd.Series:
    """Return the column "first × second", with the combinations that occur, as "a × b"."""
    a, b = levels[first].cat, levels[second].cat
    codes = a.codes.to_numpy(np.intp) * len(b.categories) + b.codes.to_numpy(np.intp)
    codes[(a.codes < 0) | (b.codes < 0)] = -1
    labels = [f"{one} × {other}" for one in a.categories for other in b.categories]
    crossed = pd.Categorical.from_codes(codes, labels).remove_unused_categories()
    return pd.Series(crossed, index=levels.index, name=f"{first} × {second}")


def choose_crossed(metadata: pd.DataFrame, asked: Sequence[str]) -> list[str]:
    """Return the two columns to cross: those asked for, or the first two small categorical ones."""
    if asked:
        names = [find_column(metadata, name, "--cross names") for name in asked]
        for name in set(names) - set(as_levels(metadata[names])):
            raise InputError(f"--cross {name}: that column needs 2 to {MAX_LEVELS} levels.")
        return names
    n_levels = metadata.select_dtypes("category").nunique()
    first_two = n_levels[n_levels.between(2, 6)].index[:2]
    return list(first_two) if len(first_two) == 2 else []


def with_crossed(metadata: pd.DataFrame, crossed: Sequence[str]) -> pd.DataFrame:
    """Return the levels by which rates are given: the metadata's own, then the crossed column."""
    categorical_first = sorted(metadata, key=lambda name: metadata[name].dtype != "category")
    levels = as_levels(metadata[categorical_first[:MAX_GROUPED_COLUMNS]])
    if len(both := as_levels(metadata[list(crossed)]).columns) == 2:
        return pd.concat([levels, cross(as_levels(metadata[both]), *both)], axis=1)
    return levels
