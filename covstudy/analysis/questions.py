"""Questions that split comparisons in two groups. A new kind is a class here, listed in `KINDS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from covstudy.analysis.features import Features, Key
from covstudy.analysis.significance import flag_test
from covstudy.arrays import Flags, Floats, Indices

# Given each row's cell and the number of cells, it counts for some yes/no predictors the rows with
# a value and those with a yes, each in shape (n_predictors, n_cells).
Tally = Callable[[Indices, int], tuple[Floats, Floats]]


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
    """

    name: str
    matchers: tuple[str, ...]
    features: Features
    rows: Indices
    in_a: Flags
    subject: Indices
    kind: ClassVar[str]  # Recorded in `study.json`, and the key of its words in `render.glossary`.
    has_conditions: ClassVar[bool] = False

    @property
    def probe(self) -> Indices:
        return self.features.probe[self.rows]

    @property
    def target(self) -> Indices:
        return self.features.target[self.rows]

    def values(self, key: Key) -> Floats:
        """Return one predictor in one view, for each row."""
        return self.features.values([key], self.rows)[0]

    def among(self, kept: Flags) -> Self:
        """Return the same question about some of its rows."""
        subject = pd.factorize(self.subject[kept])[0]
        return replace(self, rows=self.rows[kept], in_a=self.in_a[kept], subject=subject)

    def test_flags(self, tally: Tally) -> Floats:
        """Return the p-value of each yes/no predictor that `tally` counts."""
        n_subjects = int(self.subject.max()) + 1
        counts = tally(self.subject + n_subjects * ~self.in_a, 2 * n_subjects)
        return flag_test(*(n.reshape(-1, 2, n_subjects).swapaxes(0, 1) for n in counts))

    @classmethod
    def _among_screened(
        cls, pairs: pd.DataFrame, features: Features, matchers: tuple[str, ...], used: Flags
    ) -> Self:
        rows = np.flatnonzero(used & pairs["screened"].to_numpy(bool))
        subject = pd.factorize(pairs["subject"].iloc[rows])[0]
        in_a = _success(pairs, matchers[0])[rows]
        return cls(" vs ".join(matchers), matchers, features, rows, in_a, subject)


class Failure(Question):
    """A is one matcher's successes, and B its failures."""

    kind = "failure"
    has_conditions = True

    @classmethod
    def ask(
        cls, pairs: pd.DataFrame, features: Features, matchers: Sequence[str]
    ) -> Iterator[Self]:
        for name in matchers:
            yield cls._among_screened(pairs, features, (name,), np.ones(len(pairs), bool))


class Versus(Question):
    """A is what only the first of two matchers gets right, and B what only the second does."""

    kind = "versus"
    has_conditions = True

    @classmethod
    def ask(
        cls, pairs: pd.DataFrame, features: Features, matchers: Sequence[str]
    ) -> Iterator[Self]:
        for first, second in combinations(matchers, 2):
            disagree = _success(pairs, first) != _success(pairs, second)
            yield cls._among_screened(pairs, features, (first, second), disagree)


KINDS = (Failure, Versus)


def ask(pairs: pd.DataFrame, features: Features, matchers: Sequence[str]) -> list[Question]:
    """Return a study's questions, kind by kind."""
    return [question for kind in KINDS for question in kind.ask(pairs, features, matchers)]


def _success(pairs: pd.DataFrame, matcher: str) -> Flags:
    return pairs[f"{matcher}.success"].to_numpy(bool)
