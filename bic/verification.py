"""Error rates from lists of distances.

A comparison is a match when its distance is at most the threshold. NaN is a failure to acquire,
and is left out of every rate, as in bob.measure. A rate over no comparisons is NaN.
"""

from bisect import bisect_right

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Floats


def check_fmr(fmr: float) -> float:
    if not 0 <= fmr < 1:
        raise ValueError(f"A false match rate must be at least 0 and below 1, but is {fmr}.")
    return fmr


def allowed_false_matches(n_impostors: int, fmr: float) -> int:
    """Return the largest count whose rate is at most `fmr`."""
    nearest = round(check_fmr(fmr) * n_impostors)  # Flooring would make 0.29 * 100 into 28.
    return nearest if nearest / n_impostors <= fmr else nearest - 1


def _acquired(distances: ArrayLike) -> Floats:
    values = np.asarray(distances)
    return values[~np.isnan(values)].astype(np.result_type(values, np.float32), copy=False)


def threshold_at_fmr(impostors: ArrayLike, fmr: float) -> float:
    """Return the largest impostor distance whose false match rate is at most `fmr` (bob's rule).

    Ties move together. If no distance qualifies, the threshold lies just below the smallest.
    """
    values = _acquired(impostors)
    if not values.size:
        return np.nan
    allowed = allowed_false_matches(len(values), fmr)
    values.partition(allowed)
    refused = values[allowed]
    accepted = values[:allowed][values[:allowed] < refused]
    return float(accepted.max() if accepted.size else np.nextafter(refused, -np.inf))


def error_rates(mated: ArrayLike, impostors: ArrayLike, threshold: float) -> tuple[float, float]:
    """Return the false match rate and the false non-match rate at this threshold."""
    if np.isnan(threshold):
        return np.nan, np.nan
    limit = np.float64(threshold)  # Or NumPy would round it to the precision of the distances.
    errors = _acquired(impostors) <= limit, _acquired(mated) > limit
    fmr, fnmr = (float(wrong.mean()) if wrong.size else np.nan for wrong in errors)
    return fmr, fnmr


def _sorted(mated: ArrayLike, impostors: ArrayLike) -> tuple[Floats, Floats]:
    return np.sort(_acquired(mated)).astype(float), np.sort(_acquired(impostors)).astype(float)


def _rates(mated: Floats, impostors: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    false_non_matches = len(mated) - mated.searchsorted(thresholds, "right")
    false_matches = impostors.searchsorted(thresholds, "right")
    return false_matches / len(impostors), false_non_matches / len(mated)


def equal_error_rate(mated: ArrayLike, impostors: ArrayLike) -> float:
    """Return the EER by PyEER's rule.

    Of the two thresholds around the crossing, take the one with the smaller FMR + FNMR, and
    return the mean of its two rates.
    """
    mates, others = _sorted(mated, impostors)
    if not mates.size or not others.size:
        return np.nan
    thresholds = np.sort(np.concatenate([[-np.inf], mates, others]))
    crossing = bisect_right(
        thresholds, 0, key=lambda t: np.subtract(*_rates(mates, others, t)).item()
    )
    fmr, fnmr = _rates(mates, others, thresholds[max(crossing - 1, 0) : crossing + 1])
    return float(fmr[0] if fmr[0] == fnmr[0] else (fmr + fnmr).min() / 2)


def det_curve(mated: ArrayLike, impostors: ArrayLike, n_points: int = 200) -> tuple[Floats, Floats]:
    """Return FMR (rising) and FNMR (falling) at no more than `n_points` thresholds.

    Half of the thresholds are evenly spaced in log FMR, and half in log FNMR. Rates may be 0.
    """
    mates, others = _sorted(mated, impostors)
    if not mates.size or not others.size:
        return np.empty(0), np.empty(0)
    by_fmr = np.geomspace(1, len(others), n_points // 2).round().astype(int) - 1
    by_fnmr = len(mates) - np.geomspace(1, len(mates), n_points // 2).round().astype(int)
    return _rates(mates, others, np.union1d(others[by_fmr], mates[by_fnmr]))
