"""Whether a predictor goes with the mated scores themselves, whatever side of a threshold."""

import numpy as np
from scipy.special import stdtr

from covstudy.core.arrays import Floats, Indices
from covstudy.stats.intervals import cr2_variance, degrees_of_freedom
from covstudy.stats.significance import (
    MIN_SUBJECTS,
    Cells,
    p_of_products,
    standing,
    variance_of_means,
)


def score_codes(distance: Floats, half: Indices) -> Indices:
    """Number the distinct scores from the weakest up. A failure to acquire is the weakest.

    Distances compare only within a half, so each counts by its place in its own.
    """
    place = standing(-np.nan_to_num(distance, nan=np.inf, posinf=np.inf), half)
    return np.unique(place, return_inverse=True)[1]


@np.errstate(divide="ignore", invalid="ignore")
def score_test(ranks: Floats, cells: Cells, score: Indices) -> dict[str, Floats]:
    """Return Spearman's `rho` of each predictor with the scores, and its `p_score`.

    That is twice the smaller of two p-values. One is over all pairs, by the more cautious of the
    CR2 sandwich and of exchanging subjects. The other is within subjects, as in `within_test`.

    Parameters
    ----------
    ranks : ndarray of shape (n_predictors, n_pairs)
        From `midranks`, in the order of `cells`.
    score : ndarray of shape (n_pairs,)
        From `score_codes`, in that order too.
    """
    present = ranks > 0
    n = cells.count(~present).sum(axis=0)
    middle = (n.sum(axis=1, keepdims=True) + 1) / 2
    x = (ranks - middle) * present
    # Scores are ranked among the pairs that have the predictor. Most predictors have them all.
    patterns = present[:1] if (present == present[:1]).all() else present
    y = np.zeros(patterns.shape)
    for row, used in zip(y, patterns, strict=True):
        ties = np.bincount(score, used)
        row[:] = (ties.cumsum() - (ties + used.sum()) / 2)[score] * used
    sum_x, sum_y, xx, yy, xy = (
        cells.reduce(terms).sum(axis=0) for terms in (x, y, x * x, y * y, x * y)
    )

    total, share = xy.sum(axis=1), yy / yy.sum(axis=1, keepdims=True)
    sandwich = cr2_variance(xy, share)
    n_subjects, means = (n > 0).sum(axis=1), sum_x / n
    exchange = variance_of_means(means, n_subjects) * (sum_y**2).sum(axis=1)
    size = np.where(total == 0, np.nan, np.abs(total))
    overall = 2 * np.maximum(
        stdtr(degrees_of_freedom(share), -np.nan_to_num(size / np.sqrt(sandwich))),
        stdtr(n_subjects - 1, -np.nan_to_num(size / np.sqrt(exchange))),
    )

    def about_subjects_mean(products: Floats, first: Floats, second: Floats) -> Floats:
        centred = products - first * second / np.maximum(n, 1)
        # Where a subject has one value, only round-off is left.
        return np.where(np.abs(centred) > 1e-14 * np.abs(products), centred, 0)

    within = p_of_products(
        about_subjects_mean(xy, sum_x, sum_y),
        about_subjects_mean(xx, sum_x, sum_x),
        about_subjects_mean(yy, sum_y, sum_y),
        n,
    )
    rho = total / np.sqrt(xx.sum(axis=1) * yy.sum(axis=1))
    p = np.minimum(2 * np.fmin(overall, within), 1)
    testable = (n_subjects >= MIN_SUBJECTS) & ~np.isnan(rho + p)
    return {"rho": np.where(testable, rho, np.nan), "p_score": np.where(testable, p, np.nan)}
