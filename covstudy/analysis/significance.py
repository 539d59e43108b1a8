"""Two-group tests of many predictors at once: the thesis's Welch tests, and ours by subject.

Every function takes `values` of shape (n_predictors, n_pairs), with NaN for missing, and returns
one number per predictor. Missing values are left out per predictor.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from covstudy.analysis.intervals import degrees_of_freedom
from covstudy.analysis.questions import Flags, Floats, Indices

ALPHA = 0.05
MIN_SUBJECTS = 3


class Cells:
    """Pairs arranged by subject and group, so that each sum over a subject is one pass.

    `order` is that arrangement. The methods expect their columns in it.
    """

    def __init__(self, in_a: Flags, subject: Indices) -> None:
        cell = 2 * subject + ~in_a
        self.order = np.argsort(cell, kind="stable")
        cells, self._starts, self._sizes = np.unique(
            cell[self.order], return_index=True, return_counts=True
        )
        self._subject, self._group = np.divmod(cells, 2)
        self._n_subjects = int(subject.max(initial=-1)) + 1

    def reduce(self, values: NDArray, how: np.ufunc = np.add, empty: float = 0.0) -> Floats:
        """Return the sums, of shape (2, n_predictors, n_subjects), with group A first."""
        return self._arrange(how.reduceat(values, self._starts, axis=1, dtype=float), empty)

    def count(self, missing: Flags) -> Floats:
        """Return the number of values present, in the shape of `reduce`."""
        if missing.any():
            return self.reduce(~missing)
        return self._arrange(np.broadcast_to(self._sizes, (len(missing), len(self._sizes))), 0.0)

    def per_pair_from_subjects(self, values: Floats) -> Floats:
        return np.repeat(values[:, self._subject], self._sizes, axis=1)

    def per_pair_from_groups(self, values: Floats) -> Floats:
        return np.repeat(values.T[:, self._group], self._sizes, axis=1)

    def _arrange(self, per_cell: NDArray, empty: float) -> Floats:
        arranged = np.full((2, len(per_cell), self._n_subjects), empty)
        arranged[self._group, :, self._subject] = per_cell.T
        return arranged


def midranks(values: Floats) -> Floats:
    """Rank each row from 1. Ties share their mean rank, and missing values get 0."""
    n_rows, width = values.shape
    missing = np.isnan(values)
    # NumPy's vectorised sort gives way to a far slower one when it meets NaN.
    values = np.where(missing, np.inf, values)
    order = (np.argsort(values, axis=1) + width * np.arange(n_rows)[:, None]).ravel()
    ascending = values.ravel()[order]
    begins_run = np.ones(values.size, bool)
    begins_run[1:] = ascending[1:] != ascending[:-1]
    begins_run.reshape(values.shape)[:, :1] = True
    starts = np.flatnonzero(begins_run)
    lengths = np.diff(starts, append=values.size)
    ranks = np.empty(values.shape)
    ranks.ravel()[order] = np.repeat(starts % width + (lengths + 1) / 2, lengths)
    ranks[missing] = 0
    return ranks


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def welch_test(values: Floats, cells: Cells) -> dict[str, Floats]:
    """Return the three t-tests of thesis 5.2.4, which take pairs as independent.

    `p_less` is for the alternative that A's mean is the lower.
    """
    missing = np.isnan(values)
    n = cells.count(missing).sum(axis=2)
    mean = cells.reduce(np.where(missing, 0, values)).sum(axis=2) / n
    deviation = np.where(missing, 0, values - cells.per_pair_from_groups(mean))
    variance_of_mean = cells.reduce(deviation**2).sum(axis=2) / (n - 1) / n
    variance = variance_of_mean.sum(axis=0)
    t = np.where(is_constant(values), np.nan, (mean[0] - mean[1]) / np.sqrt(variance))
    freedom = 1 / ((variance_of_mean / variance) ** 2 / (n - 1)).sum(axis=0)
    freedom[variance == 0] = 1  # t is infinite then, and any number gives the same p.
    return {
        "n_a": n[0].astype(int),
        "n_b": n[1].astype(int),
        "mean_a": mean[0],
        "mean_b": mean[1],
        "t": t,
        "p_less": stdtr(freedom, t),
        "p_two_sided": 2 * stdtr(freedom, -np.abs(t)),
        "p_greater": stdtr(freedom, -t),
    }


@np.errstate(divide="ignore", invalid="ignore")
def clustered_test(values: Floats, cells: Cells) -> dict[str, NDArray]:
    """Return a t-test on ranks that takes subjects, not pairs, as independent.

    Two standard errors are computed, and the larger p-value and wider interval kept:

    - the CR2 sandwich, on the smaller of the groups' Bell-McCaffrey degrees of freedom;
    - one that treats subjects as exchangeable. The sandwich alone is far too small when a
      small group happens to contain none of the rare failures.

    `auc` is P(A > B), ties counting half. Where there is no test, `note` says why.
    """
    counts, rank_sums = cells.count(np.isnan(values)), cells.reduce(midranks(values))
    n = counts.sum(axis=2, keepdims=True)
    mean_rank = rank_sums.sum(axis=2, keepdims=True) / n
    difference = (mean_rank[0] - mean_rank[1])[:, 0]
    share = counts / n

    influence = (rank_sums - counts * mean_rank) / n / np.sqrt(1 - share)
    sandwich = np.sqrt(((influence[0] - influence[1]) ** 2).sum(axis=1))
    freedom = degrees_of_freedom(share).min(axis=0)

    per_subject = counts.sum(axis=0)
    n_subjects = (per_subject > 0).sum(axis=1)
    subject_means = rank_sums.sum(axis=0) / per_subject
    centre = np.nansum(subject_means, axis=1) / n_subjects
    spread = np.nansum((subject_means - centre[:, None]) ** 2, axis=1) / (n_subjects - 1)
    exchange = np.sqrt(spread * ((share[0] - share[1]) ** 2).sum(axis=1))

    errors, freedoms = np.stack([sandwich, exchange]), np.stack([freedom, n_subjects - 1])
    t = np.where(difference == 0, 0, np.abs(difference) / errors)
    total = n.sum(axis=0)[:, 0]
    auc = 0.5 + difference / total
    margin = (stdtrit(freedoms, 1 - ALPHA / 2) * errors).max(axis=0) / total
    result = {
        "auc": auc,
        "auc_low": np.maximum(auc - margin, 0),
        "auc_high": np.minimum(auc + margin, 1),
        "df": freedom,
        "p": 2 * stdtr(freedoms, -t).max(axis=0),
    }
    too_few = (counts > 0).sum(axis=2) < MIN_SUBJECTS
    note = np.select(
        [np.isnan(values).all(axis=1), is_constant(values), *too_few],
        [
            "no values",
            "constant",
            *(f"fewer than {MIN_SUBJECTS} subjects in group {group}" for group in "AB"),
        ],
        "",
    )
    return {name: np.where(note == "", column, np.nan) for name, column in result.items()} | {
        "note": note
    }


@np.errstate(divide="ignore", invalid="ignore")
def within_subjects(values: Floats, cells: Cells) -> Floats:
    """Return the values less their subject's mean."""
    # Taking off the least value first makes a subject's constant exactly zero. Otherwise the
    # round-off of its mean would be ranked as if it were a difference between its photos.
    least = np.fmin.reduce(cells.reduce(values, np.fmin, np.nan))
    values = values - cells.per_pair_from_subjects(least)
    missing = np.isnan(values)
    sums = cells.reduce(np.where(missing, 0, values)).sum(axis=0)
    return values - cells.per_pair_from_subjects(sums / cells.count(missing).sum(axis=0))


def is_constant(values: Floats) -> Flags:
    least = np.fmin.reduce(values, axis=1, initial=np.inf)
    return least == np.fmax.reduce(values, axis=1, initial=-np.inf)


def q_values(p: Floats) -> Floats:
    """Return Benjamini-Hochberg q-values. A missing p stays missing and is not counted.

    statsmodels has this too, but takes half as long to import as a small study takes to run.
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q
