"""What is tested: predictors seen through views, and questions that split pairs in two groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Key = tuple[str, str]  # Predictor and view.

VIEWS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "probe": lambda probe, target: probe,
    "target": lambda probe, target: target,
    "diff": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "absdiff": lambda probe, target: np.abs(probe - target),
    "value": lambda probe, target: probe,
}
THESIS_VIEWS = ("probe", "target", "diff")
ORDERED_VIEWS = (*THESIS_VIEWS, "absdiff")
UNORDERED_VIEWS = ("min", "max", "absdiff")
DIFFERENCE_VIEWS = ("diff", "absdiff")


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
    """

    columns: Mapping[str, Floats]
    probe: Indices
    target: Indices
    keys: list[Key]
    dates: frozenset[str] = frozenset()

    def values(self, keys: Sequence[Key], rows: Indices | slice = slice(None)) -> Floats:
        """Return the array of shape (len(keys), n_rows) for these rows of the pairs."""
        probe, target = self.probe[rows], self.target[rows]
        values = np.empty((len(keys), len(probe)))
        for row, (predictor, view) in zip(values, keys, strict=True):
            column = self.columns[predictor]
            row[:] = VIEWS[view](column[probe], column[target])
        return values


@dataclass(frozen=True)
class Question:
    """Two groups of screened pairs to tell apart.

    Attributes
    ----------
    name : str
    matchers : tuple of str
        One matcher: A is its successes and B its failures. Two: A is what only the first gets
        right, and B what only the second does.
    rows : ndarray of shape (n_rows,)
        Positions in the table of pairs.
    in_a : ndarray of shape (n_rows,)
    subject : ndarray of shape (n_rows,)
        Codes from 0 up, without gaps.
    """

    name: str
    matchers: tuple[str, ...]
    rows: Indices
    in_a: Flags
    subject: Indices


def ask(pairs: pd.DataFrame, matchers: Sequence[str]) -> list[Question]:
    """Return one question per matcher, then one for each two matchers."""
    screened = pairs["screened"].to_numpy(bool)
    subject = pd.factorize(pairs["subject"])[0]
    success = {name: pairs[f"{name}.success"].to_numpy(bool) for name in matchers}

    def question(used: Flags, *names: str) -> Question:
        rows = np.flatnonzero(used)
        codes = pd.factorize(subject[rows])[0]
        return Question(" vs ".join(names), names, rows, success[names[0]][rows], codes)

    return [question(screened, name) for name in matchers] + [
        question(screened & (success[first] != success[second]), first, second)
        for first, second in combinations(matchers, 2)
    ]
