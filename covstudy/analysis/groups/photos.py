"""The photos or the matcher: how much of a gap is left when the photos' conditions are equal.

One logistic regression holds a column's levels and the conditions. With the levels' own effects
taken out, it says how many times as often a level would fail as the rest for its photos alone.
The adjusted ratio is the plain one divided by that factor.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from covstudy.analysis.conditions.adding import Models
from covstudy.analysis.conditions.candidates import Column, candidate_columns
from covstudy.analysis.conditions.nameable import HIGH, LOW, is_telling, judged_as
from covstudy.analysis.groups.rates import level_codes
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats
from covstudy.core.kinds import column_of
from covstudy.core.tables import MATCHER, ResultTable, interval, text
from covstudy.evidence.levels import COLUMN, LEVEL
from covstudy.stats.adjusted import RIDGE, Clusters, Logistic
from covstudy.stats.intervals import TAIL, Interval

MAX_CONDITIONS, MAX_ROWS, MAX_PAIRS_PER_SUBJECT = 8, 20_000, 100
MAY_MATTER = 0.05  # An uncorrected p-value. What accounts for a gap goes with failure itself.
LEVEL_SCALE = 4  # Of the levels' flags, so that the ridge hardly shrinks their effects.
LEAST_PART = 0.2  # Of a gap, on the log scale, that a condition must take to be named.
Z = -ndtri(TAIL)

GROUP_CONDITIONS = ResultTable(
    "group_conditions",
    "The conditions of the photos that are shown to take a fifth or more of a level's gap.",
    keys=[MATCHER, COLUMN, LEVEL, text("condition", "A column of the images.")],
    values=[interval("factor", "By what it multiplies the level's `ratio`, beside the others.")],
)


@dataclass(frozen=True)
class PhotoConditions:
    """The conditions of one matcher's pairs.

    Attributes
    ----------
    question : Question
        The pairs that are fitted.
    weight, unsampled : ndarray of shape (n_rows,)
        What each weighs in a rate, and the share of its subject's pairs that are not among these.
    conditions : list of Column
        Those that vary within subjects and may matter, by name.
    alpha : float
        The chance that a harmless one is said to take part of a level's gap.
    """

    question: Question
    weight: Floats
    unsampled: Floats
    conditions: list[Column]
    alpha: float
    models: Models

    @classmethod
    def of(
        cls, base: Question, predictors: Sequence[str], columns: Collection[str], alpha: float
    ) -> Self:
        """Take those of the `predictors` that describe photos, in order. `base` has all pairs."""
        n_pairs = np.bincount(base.subject)
        chance = np.minimum(1, _cap(n_pairs) / n_pairs[base.subject])
        kept = np.random.default_rng(0).random(len(chance)) < chance
        question = base.among(kept)
        conditions: list[Column] = []
        for name in dict.fromkeys(_judged_as(predictor, columns) for predictor in predictors):
            if name and len(conditions) < MAX_CONDITIONS:
                conditions += _of_photos(question, name, columns)
        conditions.sort(key=attrgetter("name"))  # As `Models` orders their terms.
        models = Models((~question.in_a).astype(float))
        weight, unsampled = question.weight / chance[kept], 1 - chance[kept]
        return cls(question, weight, unsampled, conditions, alpha, models)

    def held_equal(
        self, column: pd.Series, rates: pd.DataFrame, own: Collection[str], ordered: bool
    ) -> Iterator[tuple[Any, Interval, dict[str, Interval]]]:
        """Yield the index of each row of `rates`, its adjusted ratio, and what took the rest.

        The conditions named in `own` make up the column itself, and are not held equal.
        """
        conditions = [condition for condition in self.conditions if condition.name not in own]
        question, labels = self.question, column.cat.categories
        if not conditions or question.in_a.all() or not question.in_a.any():
            for row in rates.itertuples():
                yield row.Index, Interval(row.ratio, row.ratio_low, row.ratio_high), {}
            return
        code = level_codes(column, question.probe, question.target, ordered).clip(max=len(labels))
        flags = (code == np.unique(code)[:, None]) * np.float32(LEVEL_SCALE)
        fit = _Fit(self, self.models.of(conditions, flags), conditions)
        for row in rates.itertuples():
            inside = code == labels.get_loc(row.level)
            rest = (code >= 0) & (code < len(labels)) & ~inside
            if inside.any() and rest.any():
                yield row.Index, *fit.adjusted(row, inside, rest)


def predictors_that_may_matter(tests: pd.DataFrame, listed: pd.DataFrame) -> list[str]:
    """Return those of a question's conditions, and then of its tests, which miss some cliffs."""
    hopeful = tests[tests["p"] < MAY_MATTER]
    keys = zip(hopeful["predictor"], hopeful["view"], strict=True)
    telling = [key[0] for key in keys if is_telling(*key, HIGH) or is_telling(*key, LOW)]
    return [*listed["predictor"], *telling]


class _Fit:
    """What a model of conditions and levels predicts from the conditions alone."""

    def __init__(
        self, photos: PhotoConditions, model: Logistic, conditions: Sequence[Column]
    ) -> None:
        self._photos, self._model = photos, model
        self._names = [condition.name for condition in conditions]
        ends = np.cumsum([1, *(len(condition.terms) for condition in conditions)])
        self._blocks = list(map(slice, ends, ends[1:]))
        weights = model.weights.astype(np.float32)
        parts = np.array([weights[block] @ model.terms[block] for block in self._blocks], float)
        self._parts = parts - parts.mean(axis=1, keepdims=True)
        self._usual = model.weights @ model.terms.mean(axis=1)
        self._ridge = np.r_[0, np.full(len(weights) - 1, RIDGE)]
        self._inverse = np.linalg.inv(model.information + np.diag(self._ridge))

    def adjusted(
        self, row: Any, inside: Flags, rest: Flags
    ) -> tuple[Interval, dict[str, Interval]]:
        whole = self._log_factor(inside, rest)
        margins = np.log(np.divide([row.ratio_low, row.ratio_high], row.ratio))
        margin = Z * self._error(*whole[1:])
        down, up = np.exp(np.hypot(margins, margin))
        ratio = row.ratio / np.exp(whole[0])
        has_gap = row.ratio_low > 1 or row.ratio_high < 1
        is_smaller = has_gap and whole[0] / np.log(row.ratio) >= LEAST_PART
        is_smaller = is_smaller and abs(whole[0]) > margin
        taken = dict(self._taken(row.ratio, whole, inside, rest)) if is_smaller else {}
        return Interval(ratio, ratio / down, ratio * up), taken

    def _taken(
        self, ratio: float, whole: tuple[float, Floats, Floats], inside: Flags, rest: Flags
    ) -> Iterator[tuple[str, Interval]]:
        for place, name in enumerate(self._names):
            others = self._log_factor(inside, rest, without=place)
            part, gradient, per_row = (a - b for a, b in zip(whole, others, strict=True))
            error = self._error(gradient, per_row)
            is_shown = abs(part) > -ndtri(self._photos.alpha / len(self._names)) * error
            if is_shown and part / np.log(ratio) >= LEAST_PART:
                yield name, Interval(*np.exp(part + Z * error * np.array([0, -1, 1])))

    def _log_factor(self, inside: Flags, rest: Flags, without: int = -1) -> tuple[Any, Any, Any]:
        """Return it, its gradient in the model's weights, and each row's influence on it."""
        used = np.arange(len(self._blocks)) != without
        risk = expit(self._usual + self._parts[used].sum(axis=0))
        shares = np.array([inside, rest]) * self._photos.weight
        shares /= shares.sum(axis=1, keepdims=True)
        means = shares @ risk
        pull = shares[0] / means[0] - shares[1] / means[1]
        slope = (pull * risk * (1 - risk)).astype(np.float32)
        gradient = np.zeros(len(self._ridge))
        for place in np.flatnonzero(used):
            gradient[self._blocks[place]] = self._model.terms[self._blocks[place]] @ (
                slope - slope.mean()
            )
        return np.log(means[0] / means[1]), gradient, pull * risk - (shares[0] - shares[1])

    def _error(self, gradient: Floats, per_row: Floats) -> float:
        """Add the doubts that come of the subjects, the ridge, and fitting only some pairs."""
        step, model = self._inverse @ gradient, self._model
        influence = (step.astype(np.float32) @ model.terms) * model.residual
        sandwich = (Clusters(self._photos.question.subject).sums(influence[None]) ** 2).sum()
        fitted = max(sandwich, step @ model.information @ step)
        return float(np.sqrt(fitted + self._ridge @ step**2 + self._photos.unsampled @ per_row**2))


def _cap(n_pairs: Any) -> float:
    """Return how many pairs each subject may keep, for about `MAX_ROWS` in all."""
    ascending = np.sort(n_pairs)
    room = (MAX_ROWS - ascending.cumsum() + ascending) / np.arange(len(ascending), 0, -1)
    # Pairs share their images, so that more than these add little.
    return min(float(room.max()), MAX_PAIRS_PER_SUBJECT)


def _judged_as(predictor: str, columns: Collection[str]) -> str | None:
    return judged_as(column_of(predictor, columns), columns)


def _of_photos(question: Question, name: str, columns: Collection[str]) -> Iterator[Column]:
    """Yield the named column unless it describes people, in the views that can be conditions.

    So a face's own brightness, which is largely its skin's, explains no gap away.
    """
    features = question.features
    keys = [key for key in features.keys if _judged_as(key[0], columns) == name]
    keys = [key for key in keys if not features.is_personal(key[0])]
    own = replace(question, features=replace(features, keys=keys))
    for column in candidate_columns(own, columns):
        yield replace(column, views=[view for view in column.views if view.limits])
