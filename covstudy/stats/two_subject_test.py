"""The rank test for pairs of two people, where pairs that share a person are not independent."""

import numpy as np
from numpy.typing import NDArray

from covstudy.core.arrays import Flags, Floats, Indices, unordered_keys
from covstudy.core.tables import Note
from covstudy.stats.intervals import degrees_of_freedom
from covstudy.stats.significance import (
    FLAG_SHARE,
    most_cautious,
    ranks_and_ties,
    unless_untestable,
    variance_of_means,
)

# A flag is rare if chance would give it to fewer than so many independent false matches.
RARE_EVENTS = 5


class Couples:
    """Non-mated pairs arranged by group and by their couple of subjects.

    `order` is that arrangement, and the methods expect their columns in it. A cell is the pairs
    of one couple in one group.
    """

    def __init__(self, in_a: Flags, first: Indices, second: Indices) -> None:
        self._n_subjects = size = int(max(first.max(initial=0), second.max(initial=0))) + 1
        cell = 2 * unordered_keys(first, second, size) + ~in_a
        self.order = np.argsort(cell, kind="stable")
        self.in_a = in_a[self.order]
        cells, self._cell = np.unique(cell[self.order], return_inverse=True)
        couple, self.group = np.divmod(cells, 2)
        self._couple = np.unique(couple, return_inverse=True)[1]
        self._sides = [self.group * size + subject for subject in np.divmod(couple, size)]

    def per_cell(self, values: NDArray) -> Floats:
        return _sums(self._cell, values, len(self.group))

    def per_subject(self, per_cell: Floats) -> Floats:
        """Return the sums under both subjects, of shape (2, n_predictors, n_subjects), A first."""
        first, second = (_sums(side, per_cell, 2 * self._n_subjects) for side in self._sides)
        return (first + second).reshape(-1, 2, self._n_subjects).swapaxes(0, 1)

    def per_couple(self, per_cell: Floats) -> Floats:
        return _sums(self._couple, per_cell, len(self.group))


def _sums(codes: Indices, values: NDArray, size: int) -> Floats:
    sums = [np.bincount(codes, row, size) for row in values]
    return np.array(sums, float).reshape(len(values), size)


@np.errstate(divide="ignore", invalid="ignore")
def two_subject_test(values: Floats, couples: Couples) -> dict[str, NDArray]:
    """Return a t-test on ranks, as `clustered_test` does, and each group's size and mean.

    The largest p-value and widest interval are kept, of up to three standard errors:

    - the jackknife's, which leaves out one subject with all its pairs. That counts each couple's
      own variance twice, so it is taken off once;
    - one that treats the subjects who match falsely as exchangeable;
    - for rare flags, the most that the variance of all ranks allows. When no false match happens
      to carry a flag, the other two see no variance.
    """
    ranks, commonest = ranks_and_ties(values)
    present = ranks > 0
    squares = np.einsum("ij,ij->i", ranks, ranks)
    result, n, too_few = _from_cells(
        couples.per_cell(present), couples.per_cell(ranks), squares, commonest, couples
    )
    filled = np.where(present, values, 0)
    reasons = Note.ONE_SUBJECT_IN_ALL_OF_A, Note.ONE_SUBJECT_IN_ALL_OF_B
    return {
        "n_a": n[0].astype(int),
        "n_b": n[1].astype(int),
        "mean_a": (filled * couples.in_a).sum(axis=1) / n[0],
        "mean_b": (filled * ~couples.in_a).sum(axis=1) / n[1],
    } | unless_untestable(result, n.sum(axis=0), commonest, too_few, reasons)


def _from_cells(
    cell_counts: Floats, cell_sums: Floats, squares: Floats, commonest: NDArray, couples: Couples
) -> tuple[dict[str, Floats], Floats, Flags]:
    """Return the test, each group's size, and whether it has too few subjects.

    `squares` is the sum of all squared ranks, and `commonest` the count of the commonest one.
    """
    counts, rank_sums = couples.per_subject(cell_counts), couples.per_subject(cell_sums)
    n = counts.sum(axis=2, keepdims=True) / 2
    mean_rank = rank_sums.sum(axis=2, keepdims=True) / 2 / n
    difference, total = (mean_rank[0] - mean_rank[1])[:, 0], n.sum(axis=0)[:, 0]

    left_out = (rank_sums - counts * mean_rank) / (n - counts)
    scale = (np.array([1, -1]) / n[:, :, 0].T)[:, couples.group]
    influence = (cell_sums - cell_counts * mean_rank[:, :, 0].T[:, couples.group]) * scale
    twice = (couples.per_couple(influence) ** 2).sum(axis=1)
    jackknife = np.maximum(((left_out[0] - left_out[1]) ** 2).sum(axis=1) - twice, twice)
    freedom = degrees_of_freedom(counts / n / 2).min(axis=0)

    imbalance = ((counts[0] / n[0] - counts[1] / n[1]) ** 2).sum(axis=1)
    n_subjects, means = (counts[0] > 0).sum(axis=1), rank_sums[0] / counts[0]
    exchange = variance_of_means(means, n_subjects) * imbalance

    # Each of a pair's two subjects can account for at most half of its variance.
    variance = squares / total - (cell_sums.sum(axis=1) / total) ** 2
    tied = commonest / total
    rare = (tied >= FLAG_SHARE) & ((1 - tied) * 2 / imbalance < RARE_EVENTS)
    pooled = np.where(rare, variance * imbalance / 2, 0)

    errors = np.sqrt([jackknife, exchange, pooled])
    freedoms = np.stack([freedom, n_subjects - 1, n_subjects - 1])
    # The jackknife needs pairs to be left without any one subject.
    too_few = (counts == n).any(axis=2)
    return most_cautious(difference, total, errors, freedoms), n[:, :, 0], too_few
