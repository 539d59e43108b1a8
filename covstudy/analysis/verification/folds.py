"""The accuracy that papers quote for LFW: each fold at the best threshold of the other folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from covstudy.core.about import About
from covstudy.core.arrays import Flags, Floats
from covstudy.core.scales import scales_in
from covstudy.core.tables import MATCHER, ResultTable, integer, label, real

MIDWAY = 1e-4  # Of the gap between two scores: more than the round-off of tenths or hundredths.
_COUNTS = [
    integer("pairs", "The listed comparisons, with repeats."),
    integer("not_acquired", "Those without a score."),
]
FOLDS = ResultTable(
    "folds",
    "Each fold of a list, at the threshold that is most accurate on the others.",
    keys=[MATCHER, label("fold", "Its name or number.")],
    values=[
        real("score", "That threshold in the matcher's own units, unless two halves differ in it."),
        real("accuracy", "The share of its comparisons that are decided rightly."),
        *_COUNTS,
    ],
)
ACCURACY = ResultTable(
    "accuracy",
    "The mean over the folds.",
    keys=[MATCHER],
    values=[
        integer("folds", "How many there are."),
        real("accuracy", "Their mean accuracy."),
        real("standard_error", "Its standard error."),
        *_COUNTS,
    ],
)


def fold_tables(about: About, listed: pd.DataFrame, counted: Flags) -> dict[str, pd.DataFrame]:
    """Return `folds` and their mean, `accuracy`, over the counted rows of `listed_pairs.csv`."""
    names = [name for name in about["matchers"] if f"{name}.distance" in listed]
    if not names or not counted.any():
        return {}
    folds = FOLDS.per("matcher", {name: _folds(about, listed, name, counted) for name in names})
    if folds.empty:
        return {}
    accuracy = folds.groupby("matcher", sort=False).agg(
        folds=("fold", "size"),
        accuracy=("accuracy", "mean"),
        standard_error=("accuracy", "sem"),
        pairs=("pairs", "sum"),
        not_acquired=("not_acquired", "sum"),
    )
    return {FOLDS.name: folds, ACCURACY.name: ACCURACY.of(accuracy.reset_index())}


def most_accurate_threshold(distance: Floats, mated: Flags, judged: Floats) -> float:
    """Return the strictest of the best thresholds, midway between two distances.

    One of the `judged` distances that lies midway but for round-off is within it.
    """
    scored = np.isfinite(distance)
    values, place = np.unique(distance[scored], return_inverse=True)
    if not len(values):
        return np.nan
    gain = np.bincount(place, np.where(mated[scored], 1, -1)).cumsum()
    n_accepted = np.r_[0, gain].argmax()
    if n_accepted in (0, len(values)):
        return float(values[-1] if n_accepted else np.nextafter(values[0], -np.inf))
    low, high = values[n_accepted - 1 : n_accepted + 1]
    cut = (low + high) / 2
    return float(judged.max(where=judged <= cut + MIDWAY * (high - low), initial=cut))


def _folds(
    about: About, listed: pd.DataFrame, matcher: str, counted: Flags
) -> Iterator[dict[str, Any]]:
    """Judge each fold at the threshold that does best on the others.

    A comparison without a score counts as no match, so it is an error only if it is mated.
    """
    distance, mated = listed[f"{matcher}.distance"].to_numpy(float), listed["mated"].to_numpy(bool)
    # An engine is trained anew for each half, so its distances compare only within one.
    half = listed["half"].to_numpy() * (about["matchers"][matcher] == "--matcher")
    for fold in sorted(listed["fold"][counted].unique()):
        inside, limit = (listed["fold"] == fold).to_numpy(), np.full(len(listed), np.nan)
        for number in np.unique(half[inside]):
            others = ~inside & (half == number)
            limit[half == number] = most_accurate_threshold(
                distance[others], mated[others], distance[inside & (half == number)]
            )
        inside = inside & counted & ~np.isnan(limit)
        if not inside.any():
            continue
        used = np.unique(limit[inside])
        score = scales_in(about)[matcher].convert(used[0]) if len(used) == 1 else np.nan
        right = (distance[inside] <= limit[inside]) == mated[inside]
        yield {
            "fold": fold,
            "score": score,
            "accuracy": right.mean(),
            "pairs": len(right),
            "not_acquired": np.isnan(distance[inside]).sum(),
        }
