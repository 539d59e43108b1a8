"""Counts and thresholds in seeded resamplings of the subjects, all resamplings at once.

`draws` has the shape (n_subjects, n_resamplings), and says how often each subject was drawn. A
mated pair counts as often as its subject, and a non-mated pair as the product of its two.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bic.verification import threshold_allowing
from covstudy.core.arrays import Floats, Indices

N_RESAMPLINGS = 200
N_UNTHINNED = 10_000  # Thinning then adds an error of about 1% to a resampled count.

Draws = NDArray[np.float32]


class WeightedCouples(NamedTuple):
    """Comparisons by their two subjects, each of which stands for `weight` of them."""

    first: Indices
    second: Indices
    weight: Floats


def draw_subjects(n_subjects: int, seed: int) -> Draws:
    rng, draws = np.random.default_rng(seed), np.empty((n_subjects, N_RESAMPLINGS), np.float32)
    for column in draws.T:
        column[:] = np.bincount(rng.integers(n_subjects, size=n_subjects), minlength=n_subjects)
    return draws


def count_pairs(subject: Indices, draws: Draws, weight: Floats | None = None) -> Floats:
    """Count the mated pairs of these subjects in each resampling, each with its `weight`."""
    return np.einsum("s,sr->r", np.bincount(subject, weight, len(draws)), draws, dtype=float)


def count_failures(
    distance: Floats, subject: Indices, weight: Floats, thresholds: Floats, draws: Draws
) -> Floats:
    """Weigh the mated pairs that miss each resampling's threshold, or have no score."""
    order = np.argsort(thresholds)
    # An infinite distance never matches.
    ascending = thresholds[order].clip(max=np.finfo(float).max)
    always = ~(distance <= ascending[-1])
    near = ~always & (distance > ascending[0])
    subjects, row = np.unique(subject[near], return_inverse=True)
    # A pair misses the thresholds before its place among them, so sum those places from the end.
    cell = row * len(order) + ascending.searchsorted(distance[near]) - 1
    last_missed = np.bincount(cell, weight[near], len(subjects) * len(order))
    missed = last_missed.reshape(-1, len(order))[:, ::-1].cumsum(axis=1)[:, ::-1]
    sometimes = np.einsum("sr,sr->r", missed[:, order.argsort()], draws[subjects], dtype=float)
    return count_pairs(subject[always], draws, weight[always]) + sometimes


def count_couples(couples: WeightedCouples, draws: Draws) -> Floats:
    """Count these non-mated pairs in each resampling."""
    from scipy import sparse  # Only a study of several matchers pays for the import.

    shape, weight = (len(draws), len(draws)), couples.weight.astype(draws.dtype)
    between = sparse.csr_array((weight, (couples.first, couples.second)), shape=shape)
    return np.einsum("sr,sr->r", draws, between @ draws, dtype=float)


def thinned(cumulative: Floats) -> tuple[Indices, Floats]:
    """Choose among sorted comparisons: all of the closest, and then ever fewer.

    Return their rows, and how many each stands for, given how many there are up to each.
    """
    n_steps = int(N_UNTHINNED * np.log(max(cumulative[-1] / N_UNTHINNED, 1)))
    counts = np.geomspace(N_UNTHINNED, cumulative[-1], n_steps + 2).clip(max=cumulative[-1])
    rows = np.union1d(np.arange(min(N_UNTHINNED, len(cumulative))), cumulative.searchsorted(counts))
    return rows, np.diff(cumulative[rows], prepend=0)


def thresholds_at_shares(
    distance: Floats, subject: Indices, shares: Sequence[float], draws: Draws
) -> Floats:
    """Return the distances within which these shares of each resampling's trials lie."""
    order = np.argsort(distance)
    subject, allowed = subject[order], np.outer(shares, count_pairs(subject, draws))
    weights = (drawn.astype(float).take(subject) for drawn in draws.T)
    return _thresholds(distance[order], weights, allowed)


def thresholds_of_couples(
    ascending: NDArray[np.floating], couples: WeightedCouples, allowed: Floats, draws: Draws
) -> Floats:
    """Return the distances that admit so many of each resampling's non-mated pairs."""
    first, second, weight = couples
    columns = (drawn.astype(float) for drawn in draws.T)
    weights = (drawn.take(first) * drawn.take(second) * weight for drawn in columns)
    return _thresholds(ascending, weights, allowed)


def _thresholds(
    ascending: NDArray[np.floating], weights: Iterable[Floats], allowed: Floats
) -> Floats:
    """`allowed` and the result have the shape (n_targets, n_resamplings)."""
    found = np.empty(allowed.shape)
    for number, weight in enumerate(weights):
        cumulative = weight.cumsum()
        counts = allowed[:, number] * (1 + 1e-12)  # Or 0.29 * 100 would allow only 28.
        found[:, number] = [threshold_allowing(n, ascending, cumulative) for n in counts]
    return np.where(np.isnan(found), -np.inf, found)  # NaN where none of them was drawn.
