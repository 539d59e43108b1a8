"""Questions that split comparisons in two groups. Each kind is a class, and has its own tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.analysis.screening.features import Features, Key
from covstudy.core.arrays import Flags, Floats, Indices, Positions, placed
from covstudy.core.compact import codes_of, sums
from covstudy.stats.intervals import (
    Interval,
    per_person_weight,
    rate_interval,
    two_subject_rate_interval,
)
from covstudy.stats.score_test import score_codes, score_test
from covstudy.stats.significance import (
    ALPHA,
    Cells,
    clustered_test,
    ranks_and_ties,
    welch_test,
    within_test,
)
from covstudy.stats.two_subject_test import Couples, two_subject_test

Results = dict[str, NDArray]  # One value of each for each predictor.

MIN_SAMPLED = 30  # A rate whose denominator rests on fewer sampled pairs is too rough to give.


@dataclass(frozen=True)
class Question:
    """Two groups of comparisons to tell apart.

    Attributes
    ----------
    name : str
    matchers : tuple of str
    features : Features
        The comparisons from which its rows are taken, with their predictors.
    rows : ndarray of shape (n_rows,)
        Positions among those comparisons.
    in_a : ndarray of shape (n_rows,)
    subject : ndarray of shape (n_rows,)
        Each row's cluster: codes from 0 up, without gaps.
    score : ndarray of shape (n_rows,) or None
        Each row's `score_codes`, if the question is about one matcher's mated scores.
    subject_weight : ndarray of shape (n_subjects,) or None
        What each of a subject's rows weighs in a rate, unless that is 1.
    whole : callable or None
        Makes the `base`, if the rows are only a sample of it.
    """

    name: str
    matchers: tuple[str, ...]
    features: Features
    rows: Indices
    in_a: Flags
    subject: Indices
    score: Indices | None = field(default=None, kw_only=True)
    subject_weight: Floats | None = field(default=None, kw_only=True)
    whole: Callable[[], "Question"] | None = field(default=None, kw_only=True)

    has_savings: ClassVar[bool] = False  # Whether group B is something to avoid at capture.
    may_go_with_likeness: ClassVar[bool] = False  # Whether B may come of two photos being alike.
    most_fitted_rows: ClassVar[int] = 200_000
    kind: ClassVar[str]  # Recorded in `study.json`, and the key of its words in `render.glossary`.

    @property
    def probe(self) -> Indices:
        return np.asarray(self._own.probe, np.intp)

    @property
    def target(self) -> Indices:
        return np.asarray(self._own.target, np.intp)

    def values(self, key: Key) -> Floats:
        """Return one predictor in one view, for each row."""
        return self._own.values([key])[0]

    @property
    def subjects(self) -> tuple[Indices, ...]:
        """Each row's subject, and its second if it has two."""
        return (self.subject,)

    def base(self) -> "Question":
        """Return the question about all pairs, in which each person counts once.

        Every rate is of these. Tests, fits and cards take the rows of the question itself.
        """
        return self.whole() if self.whole else self

    def among(self, kept: Flags) -> Self:
        """Return the same question about some of its rows."""
        subject, subjects = pd.factorize(self.subject[kept])
        return replace(
            self,
            rows=self.rows[kept],
            in_a=self.in_a[kept],
            subject=subject,
            score=None if self.score is None else self.score[kept],
            subject_weight=None if self.subject_weight is None else self.subject_weight[subjects],
        )

    def thinned(self) -> Self:
        """Return it with few enough rows to fit many models to."""
        if len(self.rows) <= self.most_fitted_rows:
            return self
        return self.among(
            np.random.default_rng(0).permutation(len(self.rows)) < self.most_fitted_rows
        )

    @property
    def weight(self) -> Floats:
        """What each row weighs in a rate."""
        if self.subject_weight is None:
            return np.ones(len(self.rows))
        return self.subject_weight[self.subject]

    def count(self, chosen: Flags) -> int:
        """Return how many comparisons the chosen rows stand for."""
        return int(np.count_nonzero(chosen))

    @cached_property
    def group_weights(self) -> tuple[float, float]:
        """The `weight` in group A and in group B. The rows of one group stand for equally many."""
        in_a, in_b = (self.weight[side].max(initial=1) for side in (self.in_a, ~self.in_a))
        return in_a, in_b

    @property
    def typical(self) -> Flags:
        """The rows whose quantiles are those of all comparisons."""
        return np.ones(len(self.rows), bool)

    @property
    def least_in_a(self) -> int:
        """How many rows of group A it takes to give a rate."""
        return 0

    def rate(self, chosen: Flags) -> float:
        """Return the share of group B among the comparisons that the chosen rows stand for.

        It is NaN where too few of group A were sampled.
        """
        if np.count_nonzero(chosen & self.in_a) < self.least_in_a or not chosen.any():
            return np.nan
        return float(np.average(~self.in_a[chosen], weights=self.weight[chosen]))

    def rate_interval(self, chosen: Flags) -> Interval:
        """Return that share with its 95% interval."""
        size = int(self.subject.max(initial=-1)) + 1
        events, trials = (sums(self.subject, size, rows) for rows in (chosen & ~self.in_a, chosen))
        weight = 1 if self.subject_weight is None else self.subject_weight[: len(trials)]
        return rate_interval(events, trials, weight)

    @property
    def order(self) -> Indices:
        """The order of the rows in which the tests take `values` (n_predictors, n_rows)."""
        return self._cells.order

    def tests(self, values: Floats) -> Results:
        """Return the columns of `screen.csv`, but for those that take all predictors."""
        cells, (ranks, commonest) = self._cells, ranks_and_ties(values)
        results = welch_test(values, cells) | clustered_test(ranks, commonest, cells)
        if self.score is not None:
            results |= score_test(ranks, cells, self.score[cells.order])
        hopeful = results["p"] < ALPHA  # No other can be a finding.
        for name, within in within_test(ranks[hopeful], cells, cells.in_a).items():
            results[f"{name}_within"] = placed(within, hopeful, len(values))
        return results

    @cached_property
    def _own(self) -> Features:
        return self.features.of_rows(self.rows)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.in_a, self.subject)

    @classmethod
    def _about(cls, pairs: "MatedPairs", name: str, matchers: tuple[str, ...], used: Flags) -> Self:
        """Ask whether the first matcher succeeds, among the screened ones of the `used` pairs."""
        success = pairs.success(matchers[0])

        def whole() -> Question:
            rows = np.flatnonzero(used & pairs.is_distinct)
            in_a, subject, weight = success[rows], pairs.subject[rows], pairs.subject_weight
            return cls(name, matchers, pairs.features, rows, in_a, subject, subject_weight=weight)

        rows = np.flatnonzero(used & pairs.table["screened"].to_numpy(bool))
        subject = pd.factorize(pairs.subject[rows])[0]
        return cls(name, matchers, pairs.features, rows, success[rows], subject, whole=whole)


@dataclass(frozen=True)
class MatedPairs:
    """The rows of `pairs.csv`, with their predictors. `find_distinct` flags those that count."""

    table: pd.DataFrame
    features: Features
    find_distinct: Callable[[], Flags]

    @cached_property
    def is_distinct(self) -> Flags:
        return self.find_distinct()

    @cached_property
    def subject(self) -> Positions:
        return codes_of(self.table["subject"])

    @cached_property
    def subject_weight(self) -> Floats:
        return per_person_weight(sums(self.subject, self.subject.max() + 1, self.is_distinct))

    def success(self, matcher: str) -> Flags:
        return self.table[f"{matcher}.success"].to_numpy(bool)


class Failure(Question):
    """A is one matcher's successes, and B its failures."""

    kind, has_savings = "failure", True

    @classmethod
    def of(cls, pairs: MatedPairs, matcher: str) -> Self:
        question = cls._about(pairs, matcher, (matcher,), np.ones(len(pairs.table), bool))
        if {"half", f"{matcher}.distance"} <= set(pairs.table):
            distance = pairs.table[f"{matcher}.distance"].to_numpy(float)[question.rows]
            if not np.isnan(distance).all():
                half = pairs.table["half"].to_numpy()[question.rows]
                return replace(question, score=score_codes(distance, half))
        return question


class Versus(Question):
    """A is what only the first of two matchers gets right, and B what only the second does."""

    kind, may_go_with_likeness = "versus", True

    @classmethod
    def of(cls, pairs: MatedPairs, first: str, second: str) -> Self:
        disagree = pairs.success(first) != pairs.success(second)
        return cls._about(pairs, f"{first} vs {second}", (first, second), disagree)


class Loss(Question):
    """Of what the better of two matchers gets right, A is what the worse does too, and B the rest.

    `Versus` cannot tell where a matcher is worse if it hardly ever wins. This has only conditions.
    """

    kind = "loss"

    @staticmethod
    def name_of(worse: str, better: str) -> str:
        return f"{worse} loses to {better}"

    @classmethod
    def of(cls, pairs: MatedPairs, worse: str, better: str) -> Self:
        return cls._about(pairs, cls.name_of(worse, better), (worse, better), pairs.success(better))


@dataclass(frozen=True)
class FalseMatch(Question):
    """B is one matcher's false matches, and A a uniform sample of its other non-mated pairs.

    The groups are sampled at different rates, so only `rate` and `weight` give true rates.

    Attributes
    ----------
    other_subject : ndarray of shape (n_rows,)
        The target's subject, in the codes of `subject`, which here may have gaps.
    stands_for : ndarray of shape (n_rows,)
        Each row's `weight`.
    """

    other_subject: Indices
    stands_for: Floats
    kind, may_go_with_likeness, most_fitted_rows = "false_match", True, 25_000

    @staticmethod
    def name_of(matcher: str) -> str:
        return f"{matcher} false matches"

    @classmethod
    def of(cls, matcher: str, pairs: pd.DataFrame, features: Features, subject: Indices) -> Self:
        """Ask about a matcher's rows of `non_mated_pairs.csv`, given each image's subject."""
        return cls(
            cls.name_of(matcher),
            (matcher,),
            features,
            np.arange(len(pairs)),
            pairs["false_match"].to_numpy() == 0,
            subject[features.probe],
            subject[features.target],
            pairs["weight"].to_numpy(float),
        )

    def among(self, kept: Flags) -> Self:
        per_row = ("rows", "in_a", "subject", "other_subject", "stands_for")
        return replace(self, **{name: getattr(self, name)[kept] for name in per_row})

    @property
    def subjects(self) -> tuple[Indices, ...]:
        return self.subject, self.other_subject

    def count(self, chosen: Flags) -> int:
        return round(self.weight[chosen].sum())

    @property
    def least_in_a(self) -> int:
        return MIN_SAMPLED if self.group_weights[0] > 1 else 0

    @property
    def weight(self) -> Floats:
        return self.stands_for

    @property
    def typical(self) -> Flags:
        return self.in_a

    def rate_interval(self, chosen: Flags) -> Interval:
        """Leaving out a subject's sampled pairs also measures the chance of the sampling."""
        subject = np.r_[self.subject[chosen], self.other_subject[chosen]]
        weight, in_b = np.tile(self.weight[chosen], 2), np.tile(~self.in_a[chosen], 2)
        events, trials = np.bincount(subject, weight * in_b), np.bincount(subject, weight)
        return two_subject_rate_interval(events, trials)

    @property
    def order(self) -> Indices:
        return self._couples.order

    def tests(self, values: Floats) -> Results:
        """A pair of two people lies within no subject, and has no mated score."""
        return two_subject_test(values, self._couples)

    @cached_property
    def _couples(self) -> Couples:
        return Couples(self.in_a, self.subject, self.other_subject)


def ask(pairs: MatedPairs, matchers: Sequence[str]) -> list[Question]:
    """Return a study's questions about its mated pairs."""
    failures = [Failure.of(pairs, name) for name in matchers]
    return [*failures, *(Versus.of(pairs, *couple) for couple in combinations(matchers, 2))]
