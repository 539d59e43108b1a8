"""Sort images into the levels of their metadata, by which rates are given."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from covstudy.core.arrays import Floats
from covstudy.core.errors import InputError
from covstudy.core.kinds import (
    MAX_CODES,
    MAX_LEVELS,
    UNMEASURED,
    as_numbers,
    date_labels,
    find_column,
    is_code,
    is_date,
    is_id,
    is_text,
)
from covstudy.core.tables import text
from covstudy.imagestats import ALL_PREDICTORS

Labeller = Callable[[Floats], dict[float, str]]

MAX_DISTINCT_NUMBERS = 6  # A numeric column with more values is cut in thirds.
MAX_GROUPED_COLUMNS = 200
_MEASUREMENTS = {UNMEASURED, *(predictor.name for predictor in ALL_PREDICTORS)}
COLUMN = text("column", "A column of the metadata, or two crossed ones.")
LEVEL = text("level", "One of its values, or a range of them.")


def is_measurement(column: str) -> bool:
    """Tell ours by their names, so that a table of `measure` is treated as its images would be.

    One whose heading was taken has a number after it.
    """
    return re.sub(r" \(\d+\)$", "", column) in _MEASUREMENTS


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
            level = _ordered_levels(as_numbers(column), MAX_CODES, _date_ranges)
        else:
            most = MAX_CODES if is_code(column) else MAX_DISTINCT_NUMBERS
            level = _ordered_levels(as_numbers(column), most, _number_ranges)
        if 2 <= len(level.categories) <= MAX_LEVELS:
            levels[name] = level
    return pd.DataFrame(levels, index=metadata.index)


def _ordered_levels(
    values: Floats, most: int, name: Callable[[Floats, Floats], list[str]]
) -> pd.Categorical:
    known = np.isfinite(values)
    lows = highs = distinct = np.unique(values[known])
    if len(distinct) > most:
        cuts = np.quantile(values[known], [1 / 3, 2 / 3], method="inverted_cdf")
        # A cut at the largest value moves below it, so that a heap there gets its own level.
        highs = np.unique([*np.minimum(cuts, distinct[-2]), distinct[-1]])
        lows = distinct[[0, *np.searchsorted(distinct, highs[:-1], side="right")]]
    codes = np.where(known, np.searchsorted(highs, values), -1)
    return pd.Categorical.from_codes(codes, name(lows, highs))


def _ranges(lows: Floats, highs: Floats, label: dict[float, str]) -> list[str]:
    return [
        label[low] if low == high else f"{label[low]} to {label[high]}"
        for low, high in zip(lows, highs, strict=True)
    ]


def _date_ranges(lows: Floats, highs: Floats) -> list[str]:
    return _ranges(lows, highs, date_labels(np.union1d(lows, highs)))


def _number_ranges(lows: Floats, highs: Floats) -> list[str]:
    """Round the ends of ranges to a tenth of the narrowest, or finer.

    Two ranges may then share an end, as in "4 to 51" and "51 to 98". Telling those ends apart
    would take ever more digits as the set grows. A level of one value stays apart from all.
    """
    is_range = lows < highs
    alone, ends = lows[~is_range], np.union1d(lows[is_range], highs[is_range]).tolist()
    label = short_labels(np.union1d(lows, highs))
    if ends:
        decimals = max(0, 1 - math.floor(math.log10((highs - lows)[is_range].min())))
        decimals += all(round(end, decimals + 1) == end for end in ends)  # Halves stay halves.
        while any(np.any(np.sign(round(x, decimals) - alone) != np.sign(x - alone)) for x in ends):
            decimals += 1
        for end in ends:
            label[end] = np.format_float_positional(round(end, decimals) + 0.0, trim="-")
    return _ranges(lows, highs, label)


def short_labels(numbers: Floats) -> dict[float, str]:
    """Write each number with the fewest digits, from four, that keep them all apart."""
    for digits in range(4, 18):
        label = {
            number: np.format_float_positional(
                number, None if number.is_integer() else digits, fractional=False, trim="-"
            )
            for number in numbers
        }
        if len(set(label.values())) == len(numbers):
            break
    return label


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
    own = (name for name in metadata if not is_measurement(name))
    categorical_first = sorted(own, key=lambda name: metadata[name].dtype != "category")
    levels = as_levels(metadata[categorical_first[:MAX_GROUPED_COLUMNS]])
    if len((both := as_levels(metadata[list(crossed)])).columns) == 2:
        return pd.concat([levels, cross(both, *both.columns)], axis=1)
    return levels
