"""What is tested: predictors seen through views, and questions that split pairs in two groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from covstudy.arrays import Flags, Indices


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
