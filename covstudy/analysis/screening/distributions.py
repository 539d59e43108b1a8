"""The bins and quartiles behind each card's histogram and box plots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats
from covstudy.core.views import DIFFERENCE_VIEWS

N_BINS = 20
MAX_CARDS = 1000
MIN_FOR_RATE = 5


@dataclass(frozen=True)
class Distribution:
    """One predictor in groups A and B.

    Attributes
    ----------
    low, high : float
        The plotted range, which leaves out far outliers so that they do not flatten the plot.
    below, above : bool
        Whether values lie beyond that end. They are counted in its last bin.
    counts : ndarray of shape (2, N_BINS)
    boxes : ndarray of shape (2, 5)
        Lower whisker, quartiles, upper whisker. Whiskers are Tukey's.
    unit : str
        "date" for days since 1970, "days" for the time between two dates, and else empty.
    """

    low: float
    high: float
    below: bool
    above: bool
    counts: NDArray[np.intp]
    boxes: Floats
    unit: str = ""
    weights: tuple[float, float] = (1, 1)  # How many comparisons a pair of each group stands for.
    limits: Sequence[float] = ()  # Those of its conditions, which the range takes in.

    @cached_property
    def rates(self) -> Floats:
        """The share of group B in each bin, or NaN where too few pairs make it mere noise."""
        sizes = self.counts.sum(axis=0)
        if self.weights[0] > 1:  # A sample of group A is then nearly all of the denominator.
            sizes = self.counts[0]
        a, b = self.counts * np.array(self.weights)[:, None]
        return b / np.where(sizes >= MIN_FOR_RATE, a + b, np.nan)


def cards(
    questions: Sequence[Question],
    screen: pd.DataFrame,
    limits: Mapping[tuple[str, str, str], Sequence[float]],
    most: int = MAX_CARDS,
) -> list[tuple[dict, Distribution]]:
    """Return the tests that get a card, each with its distribution.

    `limits` has those of the conditions, by question, predictor and view. Past the `most`, the
    questions with the most tests lose their weakest, but never that of a condition.
    """
    tested = screen.dropna(subset="p")
    keys = zip(tested["question"], tested["predictor"], tested["view"], strict=True)
    place = tested.groupby("question", sort=False).cumcount().to_numpy()
    shown = tested.iloc[np.sort(np.lexsort((place, [k not in limits for k in keys]))[:most])]
    result = []
    for question in questions:
        for test in shown[shown["question"] == question.name].to_dict("records"):
            own = limits.get((question.name, test["predictor"], test["view"]), ())
            result.append((test, distribution_of(question, test, own)))
    return result


def distribution_of(
    question: Question, test: Mapping, limits: Sequence[float] = ()
) -> Distribution:
    """Describe the values behind one row of `screen.csv`."""
    predictor, view = test["predictor"], test["view"]
    distribution = describe(question.values((predictor, view)), question.in_a, limits)
    distribution = replace(distribution, weights=question.group_weights)
    if predictor in question.features.dates:
        return replace(distribution, unit="days" if view in DIFFERENCE_VIEWS else "date")
    return distribution


def describe(values: Floats, in_a: Flags, limits: Sequence[float] = ()) -> Distribution:
    """Describe a predictor that is not constant and has values in both groups."""
    present = ~np.isnan(values)
    groups = [np.sort(values.compress(present & side)) for side in (in_a, ~in_a)]
    boxes = [_box(group) for group in groups]
    least, most = min(group[0] for group in groups), max(group[-1] for group in groups)

    low = min(lower - 3 * (upper - lower) for _, lower, _, upper, _ in boxes)
    high = max(upper + 3 * (upper - lower) for _, lower, _, upper, _ in boxes)
    if low == high:  # Most values are the same one.
        tails = [_quantile(group, share) for group in groups for share in (0.01, 0.99)]
        low, high = (min(tails), max(tails)) if min(tails) < max(tails) else (least, most)
    room = (high - low) / 10  # So that some bars lie beyond a limit.
    low = max(min([low, *(limit - room for limit in limits)]), least)
    high = min(max([high, *(limit + room for limit in limits)]), most)

    edges = np.linspace(low, high, N_BINS + 1)
    edges[0], edges[-1] = -np.inf, np.inf
    counts = np.diff(np.array([group.searchsorted(edges) for group in groups]))
    return Distribution(low, high, least < low, most > high, counts, np.array(boxes), limits=limits)


def _quantile(ascending: Floats, share: float) -> float:
    """`numpy.quantile` for values that are already sorted, at a small part of its cost."""
    position = share * (len(ascending) - 1)
    before, after = ascending[math.floor(position)], ascending[math.ceil(position)]
    return before + (after - before) * (position % 1)


def _box(ascending: Floats) -> list[float]:
    lower, median, upper = (_quantile(ascending, share) for share in (0.25, 0.5, 0.75))
    reach = 1.5 * (upper - lower)
    first = ascending[ascending.searchsorted(lower - reach, "left")]
    last = ascending[ascending.searchsorted(upper + reach, "right") - 1]
    return [min(first, lower), lower, median, upper, max(last, upper)]
