"""Ranks and CMC from listed scores.

Each comparison is one row of three flat arrays: `probe` (integer codes from 0), `mated` (bool)
and `distance`, in which NaN is a failure to acquire. A tie counts against the mate.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class ListedSearch:
    """What `listed_search` finds.

    Attributes
    ----------
    rank : ndarray of shape (n_mated_rows,)
        1 + the probe's non-mated rows that are at least as close; NaN where the distance is.
    impostor, impostor_distance : ndarray of shape (probe.max() + 1,)
        The row of each probe's closest impostor (the first on ties) and its distance, or -1
        and NaN.
    """

    rank: Floats
    impostor: Ints
    impostor_distance: Floats


def _rows(probe: ArrayLike, mated: ArrayLike, distance: ArrayLike) -> tuple[Ints, Bools, Floats]:
    if np.size(probe) and np.asarray(probe).dtype.kind not in "iu":
        raise ValueError("Probes must be integer codes from 0; numpy.unique's inverse gives them.")
    rows = np.asarray(probe, np.intp), np.asarray(mated, bool), np.asarray(distance, float)
    if rows[0].ndim != 1 or len({column.shape for column in rows}) > 1:
        raise ValueError("probe, mated and distance must be flat and equally long.")
    if rows[0].min(initial=0) < 0:
        raise ValueError("Probes must be integer codes from 0.")
    return rows


def _per_probe(reduce: np.ufunc, probe: Ints, where: Bools, values: Floats) -> Floats:
    """Reduce the chosen rows' values by probe code, with NaN for a probe that has none."""
    result = np.full(probe.max(initial=-1) + 1, np.nan)
    reduce.at(result, probe[where], values[where])
    return result


def listed_search(probe: ArrayLike, mated: ArrayLike, distance: ArrayLike) -> ListedSearch:
    """Rank every mated row among its probe's non-mated rows."""
    probe, mated, distance = _rows(probe, mated, distance)
    closest = _per_probe(np.fmin, probe, ~mated, distance)
    impostor = np.full(len(closest), -1)
    at_closest = np.flatnonzero(~mated & (distance == closest[probe]))
    codes, first = np.unique(probe[at_closest], return_index=True)
    impostor[codes] = at_closest[first]

    # Only impostors within a probe's worst mate can count. A distance's place among the mated
    # ones orders it just as well, and fits into one integer with the probe: a plain sort will do.
    rivals = ~mated & (distance <= _per_probe(np.fmax, probe, mated, distance)[probe])
    levels = np.sort(distance[mated])
    span = len(levels) + 1
    keys = np.sort(probe[rivals] * span + levels.searchsorted(distance[rivals]))
    starts = probe[mated] * span
    stops = starts + levels.searchsorted(distance[mated])
    rank = 1 + keys.searchsorted(stops, "right") - keys.searchsorted(starts)
    return ListedSearch(np.where(np.isnan(distance[mated]), np.nan, rank), impostor, closest)


def search_ranks(probe: ArrayLike, mated: ArrayLike, distance: ArrayLike) -> Floats:
    """Return the rank of the best mate (bob's rule) for each probe with a mated row, by code."""
    probe, mated, distance = _rows(probe, mated, distance)
    best = _per_probe(np.fmin, probe, mated, distance)
    ahead = np.bincount(probe[~mated & (distance <= best[probe])], minlength=len(best))
    return np.where(np.isnan(best), np.nan, 1 + ahead)[np.unique(probe[mated])]


def cmc(ranks: ArrayLike, max_rank: int | None = None) -> Floats:
    """Return the share of ranks at most k, for k = 1 to `max_rank` (default: the largest).

    A NaN rank counts as a search that never succeeds.
    """
    ranks = np.asarray(ranks, float)
    if ranks.ndim != 1 or not ranks.size or (ranks < 1).any() or (np.floor(ranks) < ranks).any():
        raise ValueError("A CMC needs a flat array of whole ranks, and ranks start at 1.")
    if max_rank is None:
        max_rank = int(ranks[np.isfinite(ranks)].max(initial=1))
    counts = np.bincount(ranks[ranks <= max_rank].astype(int), minlength=max_rank + 1)
    return np.cumsum(counts[1:]) / ranks.size


def detection_identification_rate(
    probe: ArrayLike, mated: ArrayLike, distance: ArrayLike, threshold: float, rank: int = 1
) -> float:
    """Return the share of probes with a mate whose best mate is within `threshold` and `rank`."""
    probe, mated, distance = _rows(probe, mated, distance)
    best = _per_probe(np.fmin, probe, mated, distance)[np.unique(probe[mated])]
    found = (best <= threshold) & (search_ranks(probe, mated, distance) <= rank)
    return float(found.mean()) if found.size else np.nan


def false_alarm_rate(
    probe: ArrayLike, mated: ArrayLike, distance: ArrayLike, threshold: float
) -> float:
    """Return the share of probes without a mate that match somebody within `threshold`."""
    probe, mated, distance = _rows(probe, mated, distance)
    strangers = np.setdiff1d(probe, probe[mated])
    alarms = _per_probe(np.fmin, probe, ~mated, distance)[strangers] <= threshold
    return float(alarms.mean()) if alarms.size else np.nan
