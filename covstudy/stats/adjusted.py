"""Whether a yes/no predictor adds to others in explaining an outcome, allowing for subjects.

Terms and flags lie along the first axis, and rows along the second.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, stdtr

from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.stats.intervals import cr2_variance, degrees_of_freedom
from covstudy.stats.significance import MIN_SUBJECTS, p_of_products

Terms = NDArray[np.float32]  # Single precision halves the time of the products.

RIDGE = 1.0  # Each step of a predictor is thought to change the log odds by about 1 or less.
# That holds back the weights of a strong cause, and a flag that merely repeats its terms would get
# the credit for the rest. So flags are predicted from the terms with hardly any ridge.
RIDGE_OF_FLAGS = 0.05
MAX_STEPS = 25
CONVERGED = 0.25  # Of the deviance that a further step would gain.
LONG_RUN = 16  # Of one subject's rows. From there on, summing each run first is quicker.


class Clusters:
    """Sums rows by subject. A comparison of two people counts under both."""

    def __init__(self, *subjects: Indices) -> None:
        self.subjects = subjects
        self._size = 1 + max(int(subject.max(initial=0)) for subject in subjects)
        self._runs = [np.flatnonzero(np.diff(subject, prepend=-1)) for subject in subjects]

    def sums(self, values: NDArray) -> Floats:
        """Return the shape (len(values), n_subjects)."""
        sums = np.zeros((len(values), self._size))
        for subject, starts in zip(self.subjects, self._runs, strict=True):
            codes, terms = subject, values
            if len(subject) > LONG_RUN * len(starts):
                codes, terms = subject[starts], np.add.reduceat(values, starts, 1, float)
            sums += [np.bincount(codes, row, self._size) for row in terms]
        return sums

    def correlation(self, residual: Floats, sd: Floats) -> float:
        """Return the mean correlation of two rows that share a subject."""
        both = np.array([residual, sd])
        observed, possible = (self.sums(both) ** 2 - self.sums(both**2)).sum(axis=1)
        return float(np.clip(observed / possible, 0, 1)) if possible > 0 else 0.0


class Added(NamedTuple):
    """For each flag: the one-sided `p` that it raises the odds, and a first step to their log."""

    p: Floats
    log_odds_ratio: Floats


@dataclass(frozen=True)
class Logistic:
    """A ridge logistic regression of an `outcome` from 0 to 1.

    The first of its `terms` is constant, and is not shrunk.
    """

    terms: Terms
    outcome: Floats
    weights: Floats
    probability: Floats
    information: Floats
    loss: float  # The negative log likelihood, with the penalty.

    @classmethod
    def fit(cls, terms: Terms, outcome: Floats, start: Floats) -> Self:
        """Take Newton's steps from the weights `start`.

        scikit-learn and statsmodels would each take longer to import than a small study takes.
        """
        ridge = np.r_[1e-6, np.full(len(terms) - 1, RIDGE)]

        def log_odds(weights: Floats) -> Floats:
            return (weights.astype(terms.dtype) @ terms).astype(float)

        def loss(weights: Floats) -> float:
            odds = log_odds(weights)
            return np.logaddexp(0, odds).sum() - outcome @ odds + ridge @ weights**2 / 2

        weights, least = start, loss(start)
        for _ in range(MAX_STEPS):
            probability = expit(log_odds(weights))
            scaled = terms * np.sqrt(probability * (1 - probability)).astype(terms.dtype)
            information = (scaled @ scaled.T).astype(float)
            gradient = terms @ (outcome - probability).astype(terms.dtype) - ridge * weights
            step = np.linalg.solve(information + np.diag(ridge), gradient)
            is_last = step @ gradient < CONVERGED
            while (after := loss(weights + step)) > least and np.abs(step).max() > 1e-4:
                step /= 2
            weights, least = weights + step, after
            if is_last:
                break
        return cls(terms, outcome, weights, expit(log_odds(weights)), information, least)

    @cached_property
    def residual(self) -> Floats:
        return self.outcome - self.probability

    @cached_property
    def variance(self) -> Floats:
        """Were each outcome 0 or 1."""
        return self.probability * (1 - self.probability)

    @cached_property
    def dispersion(self) -> float:
        """The share of that variance which outcomes between 0 and 1 have."""
        if not (self.outcome % 1).any():
            return 1.0
        return float(self.residual @ self.residual / self.variance.sum())

    @np.errstate(divide="ignore", invalid="ignore")
    def added(self, flags: Terms, clusters: Clusters, level: Floats | float = 1) -> Added:
        """Give each flag a score test, on the part of it that the terms do not predict.

        Allowing for subjects takes most of the time, and can only raise p. So where p exceeds
        `level` without it, that lower bound is returned.
        """
        residual, variance = (row.astype(flags.dtype) for row in (self.residual, self.variance))
        ridge = np.r_[0, np.full(len(self.terms) - 1, RIDGE_OF_FLAGS)]
        covariance = self.terms @ (flags * variance).T
        slopes = np.linalg.solve(self.information + np.diag(ridge), covariance)
        new = flags - slopes.T.astype(flags.dtype) @ self.terms
        score, information = (new @ residual).astype(float), (new**2 @ variance).astype(float)
        doubt = ridge @ slopes**2  # About the weights, under that ridge.
        p = ndtr(-score / np.sqrt(self.dispersion * information + doubt))
        if (hopeful := (p < level) & (score > 0)).any():
            p[hopeful] = self._clustered_p(new[hopeful], doubt[hopeful], clusters)
        return Added(np.nan_to_num(p, nan=1), np.nan_to_num(score / (information + doubt)))

    def _clustered_p(self, new: Terms, doubt: Floats, clusters: Clusters) -> Floats:
        """Judge each score by the larger of two variances.

        One is the CR2 sandwich. That is far too small where a few subjects happen to be alike, so
        the other is the model's own, under one correlation between any two rows of a subject.
        """
        sd = np.sqrt(self.dispersion * self.variance)
        scores, loadings = new * self.residual, new * sd
        own = clusters.sums(loadings**2)
        shared = clusters.correlation(self.residual, sd) * (clusters.sums(loadings) ** 2 - own)
        share = (own + shared) / (own + shared).sum(axis=1, keepdims=True)
        sandwich = cr2_variance(clusters.sums(scores), share)
        if len(clusters.subjects) > 1:  # Each row's own square was counted under both.
            sandwich -= (scores**2).sum(axis=1)
        modelled = own.sum(axis=1) / len(clusters.subjects) + shared.sum(axis=1).clip(min=0)
        t = scores.sum(axis=1) / np.sqrt(np.maximum(sandwich, modelled) + doubt)
        return stdtr(degrees_of_freedom(share), -t)


def difference_within(
    flag: Flags, outcome: Flags, terms: Terms, subject: Indices
) -> tuple[float, float]:
    """Return how far the flag raises the outcome among one subject's rows, and a two-sided p.

    It is a linear model with the `terms` and an intercept for each subject. Both results are NaN
    unless flag and outcome both vary in 3 subjects.
    """
    clusters, n = Clusters(subject), np.bincount(subject)

    def about_subjects_mean(values: NDArray) -> NDArray:
        return values - (clusters.sums(values) / n.clip(min=1)).astype(values.dtype)[:, subject]

    both = about_subjects_mean(np.array([flag, outcome], float))
    varies = clusters.sums(both**2) > 1e-9
    if varies.all(axis=0).sum() < MIN_SUBJECTS:
        return np.nan, np.nan
    if len(terms):
        terms = about_subjects_mean(terms)
        gram = terms @ terms.T + RIDGE * np.eye(len(terms))
        slopes = np.linalg.solve(gram, terms @ both.T.astype(terms.dtype))
        both -= slopes.T.astype(terms.dtype) @ terms
    x, y = both
    products, x_squares, y_squares = clusters.sums(np.array([x * y, x * x, y * y]))[:, None]
    p = p_of_products(products, x_squares, y_squares, n[None].astype(float))
    return float(products.sum() / x_squares.sum()), float(p[0])
