"""Two-group tests of many predictors at once: the thesis's Welch tests, and ours by subject.

A test takes `values` of shape (n_predictors, n_pairs), with NaN for missing, or their `ranks`, with
0 for missing, and returns one number per predictor. Missing values are left out per predictor.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.core.tables import Note
from covstudy.stats.intervals import cr2_residuals, cr2_variance, degrees_of_freedom

ALPHA = 0.05
MIN_SUBJECTS = 3
# A predictor is like a flag if one value holds this share of the pairs. It is a rare one if the
# smaller group would hold fewer than so many pairs with other values by chance.
FLAG_SHARE = 0.25
RARE_COUNT = 300

Scatter = tuple[Floats, Floats, Floats]  # The ranks' variance per group and in all, and their span.


class Cells:
    """Pairs arranged by subject and group, so that each sum over a subject is one pass.

    `order` is that arrangement. `in_a` is in it, and the methods expect their columns in it.
    """

    def __init__(self, in_a: Flags, subject: Indices) -> None:
        cell = 2 * subject + ~in_a
        self.order = np.argsort(cell, kind="stable")
        self.in_a = in_a[self.order]
        cells, self._starts, self._sizes = np.unique(
            cell[self.order], return_index=True, return_counts=True
        )
        self._subject, self._group = np.divmod(cells, 2)
        self._n_subjects = int(subject.max(initial=-1)) + 1

    def reduce(self, values: NDArray) -> Floats:
        """Return the sums, of shape (2, n_predictors, n_subjects), with group A first."""
        return self._arrange(np.add.reduceat(values, self._starts, axis=1, dtype=float))

    def count(self, missing: Flags) -> Floats:
        """Return the number of values present, in the shape of `reduce`."""
        if missing.any():
            return self.reduce(~missing)
        return self._arrange(np.broadcast_to(self._sizes, (len(missing), len(self._sizes))))

    def per_pair_from_subjects(self, values: Floats) -> Floats:
        return np.repeat(values[:, self._subject], self._sizes, axis=1)

    def per_pair_from_groups(self, values: Floats) -> Floats:
        return np.repeat(values.T[:, self._group], self._sizes, axis=1)

    def _arrange(self, per_cell: NDArray) -> Floats:
        arranged = np.zeros((2, len(per_cell), self._n_subjects))
        arranged[self._group, :, self._subject] = per_cell.T
        return arranged


def midranks(values: Floats) -> Floats:
    """Rank each row from 1. Ties share their mean rank, and missing values get 0."""
    return ranks_and_ties(values)[0]


def standing(values: Floats, group: Indices) -> Floats:
    """Return each value's place from 0 to 1 among those of its own group."""
    place = np.empty(len(values))
    for own in (group == number for number in np.unique(group)):
        place[own] = (midranks(values[None, own])[0] - 0.5) / own.sum()
    return place


def ranks_and_ties(values: Floats) -> tuple[Floats, Indices]:
    """Return the midranks, and how often each row's commonest value occurs."""
    n_rows, width = values.shape
    missing = np.isnan(values)
    # NumPy's vectorised sort gives way to a far slower one when it meets NaN.
    values = np.where(missing, np.inf, values)
    row_starts = width * np.arange(n_rows)
    order = (np.argsort(values, axis=1) + row_starts[:, None]).ravel()
    ascending = values.ravel()[order]
    begins_run = np.ones(values.size, bool)
    begins_run[1:] = ascending[1:] != ascending[:-1]
    begins_run.reshape(values.shape)[:, :1] = True
    starts = np.flatnonzero(begins_run)
    lengths = np.diff(starts, append=values.size)
    ranks = np.empty(values.shape)
    ranks.ravel()[order] = np.repeat(starts + (lengths + 1) / 2, lengths)
    ranks -= row_starts[:, None]
    ranks[missing] = 0
    if not values.size:
        return ranks, np.zeros(n_rows, np.intp)
    first_runs = np.searchsorted(starts, row_starts)
    last_runs = np.append(first_runs[1:], len(starts)) - 1
    lengths[last_runs] -= missing.sum(axis=1)  # Missing values sort last, and are no value.
    return ranks, np.maximum.reduceat(lengths, first_runs)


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
    t = np.where(_is_constant(values), np.nan, (mean[0] - mean[1]) / np.sqrt(variance))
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
def clustered_test(ranks: Floats, commonest: Indices, cells: Cells) -> dict[str, NDArray]:
    """Return a t-test on ranks that takes subjects, not pairs, as independent.

    Up to three standard errors are computed, and the largest p-value and widest interval kept:

    - the CR2 sandwich, on the smaller of the groups' Bell-McCaffrey degrees of freedom;
    - one that treats subjects as exchangeable. The sandwich alone is far too small when a
      small group happens to contain none of the rare failures;
    - for rare flags, one from the pooled variance of the ranks. A group in which no pair happens
      to carry the flag has no variance of its own. With more pairs this would only cost power.

    `auc` is P(A > B), ties counting half. Where there is no test, `note` says why. `ranks` and
    `commonest` are from `ranks_and_ties`, in the order of `cells`.
    """
    counts = cells.count(ranks == 0)
    difference, errors, freedoms = _difference_in_mean_rank(counts, ranks, commonest, cells)
    total = counts.sum(axis=(0, 2))
    result = most_cautious(difference, total, errors, freedoms)
    too_few = (counts > 0).sum(axis=2) < MIN_SUBJECTS
    reasons = Note.FEW_SUBJECTS_IN_A, Note.FEW_SUBJECTS_IN_B
    return unless_untestable(result, total, commonest, too_few, reasons)


def _difference_in_mean_rank(
    counts: Floats, ranks: Floats, commonest: NDArray, cells: Cells
) -> tuple[Floats, Floats, Floats]:
    """Return A's mean rank less B's, its three errors, and their degrees of freedom."""
    n, rank_sums = counts.sum(axis=2, keepdims=True), cells.reduce(ranks)
    mean_rank = rank_sums.sum(axis=2, keepdims=True) / n
    difference = (mean_rank[0] - mean_rank[1])[:, 0]
    share = counts / n

    influence = cr2_residuals(rank_sums, share) / n
    sandwich = np.sqrt(((influence[0] - influence[1]) ** 2).sum(axis=1))
    freedom = degrees_of_freedom(share).min(axis=0)

    per_subject = counts.sum(axis=0)
    n_subjects = (per_subject > 0).sum(axis=1)
    of_means = variance_of_means(rank_sums.sum(axis=0) / per_subject, n_subjects)
    exchange = np.sqrt(of_means * ((share[0] - share[1]) ** 2).sum(axis=1))

    total, smaller = n.sum(axis=0)[:, 0], n.min(axis=0)[:, 0]
    tied = commonest / total
    rare = (tied >= FLAG_SHARE) & ((1 - tied) * smaller < RARE_COUNT)
    pooled = np.zeros(len(total))
    if rare.any():
        pooled[rare] = _pooled_error(
            *_scatter(ranks[rare], cells), share[:, rare], influence[:, rare]
        )

    errors = np.stack([sandwich, exchange, pooled])
    freedoms = np.stack([freedom, n_subjects - 1, n_subjects - 1])
    return difference, errors, freedoms


def variance_of_means(means: Floats, n_subjects: NDArray) -> Floats:
    """Return the variance among each row's subjects. One without pairs has NaN for a mean."""
    centre = np.nansum(means, axis=1) / n_subjects
    return np.nansum((means - centre[:, None]) ** 2, axis=1) / (n_subjects - 1)


def _largest_p(difference: Floats, errors: Floats, freedoms: Floats) -> Floats:
    t = np.where(difference == 0, 0, np.abs(difference) / errors)
    return 2 * stdtr(freedoms, -t).max(axis=0)


def most_cautious(
    difference: Floats, total: Floats, errors: Floats, freedoms: Floats
) -> dict[str, Floats]:
    """Judge a difference in mean rank among `total` pairs by the worst of several errors.

    `errors` and their `freedoms` have a row each. `df` is that of the first.
    """
    auc = 0.5 + difference / total
    margin = (stdtrit(freedoms, 1 - ALPHA / 2) * errors).max(axis=0) / total
    return {
        "auc": auc,
        "auc_low": np.maximum(auc - margin, 0),
        "auc_high": np.minimum(auc + margin, 1),
        "df": freedoms[0],
        "p": _largest_p(difference, errors, freedoms),
    }


def unless_untestable(
    result: dict[str, Floats],
    total: Floats,
    commonest: Indices,
    too_few: Flags,
    reasons: tuple[Note, Note],
) -> dict[str, NDArray]:
    """Empty the results that mean nothing, and add a `note`.

    `total` and `commonest` count each predictor's values. `too_few` has a row per group.
    """
    note = np.select(
        [total == 0, commonest == total, *too_few],
        [Note.NO_VALUES, Note.CONSTANT, *reasons],
        "",
    )
    return {name: np.where(note == "", column, np.nan) for name, column in result.items()} | {
        "note": note
    }


def _pooled_error(
    variance: Floats, variance_of_all: Floats, span: Floats, share: Floats, influence: Floats
) -> Floats:
    """Return the error of the difference in mean rank, had both groups the variance of all pairs.

    A group's clustering is the variance of its mean over the variance of its ranks. Where those
    hardly vary, that is 0 / 0, so it is drawn towards the worst case: a subject is one trial.
    `share` and `influence` have the shape of `Cells.reduce`.
    """
    worst = (share**2).sum(axis=2)
    prior = worst * span**2 / 4  # What one subject at an extreme could add to the variance.
    clustering = ((influence**2).sum(axis=2) + prior * worst) / (variance + prior)
    return np.sqrt(variance_of_all * clustering.sum(axis=0))


def _scatter(ranks: Floats, cells: Cells) -> Scatter:
    present = ranks > 0
    groups = [present & cells.in_a, present & ~cells.in_a]
    span = ranks.max(axis=1) - ranks.min(axis=1, where=present, initial=np.inf)
    return np.stack([_variance(ranks, group) for group in groups]), _variance(ranks, present), span


def _variance(values: Floats, used: Flags) -> Floats:
    """Return each row's variance over its used values. NumPy's warns where there are none."""
    n = used.sum(axis=1, keepdims=True)
    deviation = used * (values - (used * values).sum(axis=1, keepdims=True) / n)
    return (deviation**2).sum(axis=1) / n[:, 0]


@np.errstate(divide="ignore", invalid="ignore")
def within_test(ranks: Floats, cells: Cells, outcome: NDArray) -> dict[str, Floats]:
    """Test whether the ranks go with an outcome among the pairs of one subject.

    Values are ranked over all pairs, and then ranks and outcome lose their subject's mean. Ranking
    afterwards would tell subjects apart by their skew. The sum of products is judged by the larger
    of two variances: the CR2 sandwich, and that of shuffling the outcome within each subject.

    Parameters
    ----------
    ranks : ndarray of shape (n_predictors, n_pairs)
        From `midranks`, in the order of `cells`.
    outcome : ndarray of shape (n_pairs,)
        Any finite numbers, in that order too.

    Returns
    -------
    dict
        `p`, and `auc`: a half plus the slope of rank on outcome, over the number of pairs. For the
        outcome `cells.in_a` that compares with the `auc` of `clustered_test`. Both are missing
        unless values and outcome both vary in 3 subjects.
    """
    missing = ranks == 0
    n = cells.count(missing).sum(axis=0)

    def per_subject(terms: NDArray) -> Floats:
        return cells.reduce(terms).sum(axis=0)

    def centred(terms: NDArray) -> Floats:
        means = per_subject(np.where(missing, 0, terms)) / n
        return np.where(missing, 0, terms - cells.per_pair_from_subjects(means))

    # Whole and half numbers centre exactly. Others leave round-off where a subject has one value.
    round_off = 1e-12 * np.abs(outcome, dtype=float).max(initial=0)
    ranks, outcomes = centred(ranks), centred(outcome)
    outcomes[np.abs(outcomes) < round_off] = 0
    products, squares = per_subject(ranks * outcomes), per_subject(outcomes**2)
    p = p_of_products(products, per_subject(ranks**2), squares, n)
    auc = np.clip(0.5 + products.sum(axis=1) / squares.sum(axis=1) / n.sum(axis=1), 0, 1)
    return {"auc": np.where(np.isnan(p), np.nan, auc), "p": p}


@np.errstate(divide="ignore", invalid="ignore")
def p_of_products(products: Floats, x_squares: Floats, y_squares: Floats, n: Floats) -> Floats:
    """Return the p of `within_test` from each subject's sums about its own means, and its pairs."""
    shuffled = x_squares * y_squares / np.maximum(n - 1, 1)
    total, share = products.sum(axis=1), shuffled / shuffled.sum(axis=1, keepdims=True)
    sandwich = cr2_variance(products, share)
    t = np.abs(total) / np.sqrt(np.maximum(sandwich, shuffled.sum(axis=1)))
    testable = (shuffled > 0).sum(axis=1) >= MIN_SUBJECTS
    return np.where(testable, 2 * stdtr(degrees_of_freedom(share), -t), np.nan)


def _is_constant(values: Floats) -> Flags:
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
