"""A watchlist's error rates, from each probe's search of the gallery (`searches.csv`).

A stranger, who is not enrolled, raises a false alarm if any gallery image is within the threshold.
An enrolled probe is missed unless a mate comes first and is within the threshold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

import bic
from covstudy.core.about import About
from covstudy.core.arrays import Flags, Floats, Indices, Tables
from covstudy.core.scales import Scale, scales_in
from covstudy.core.tables import MATCHER, ResultTable, integer, interval, real
from covstudy.stats.intervals import Interval, flagged_rate_interval, with_chance_of_threshold
from covstudy.stats.resampling import Draws, thresholds_at_shares

MIN_FALSE_ALARMS = 10
DECADES = [1 / 10**power for power in range(1, 8)]
CURVE_POINTS = 60

_FPIR = "The share of the strangers who raise an alarm."
_FNIR = "That of the enrolled probes who are missed."
OPEN_SET = ResultTable(
    "open_set",
    "A watchlist's error rates.",
    keys=[MATCHER, real("target_fpir", "Empty for the study's own threshold.")],
    values=[
        real("score", "The threshold in the matcher's own units, unless two halves differ in it."),
        interval("fpir", _FPIR),
        interval("fnir", _FNIR),
        integer("strangers", "Probes who are not enrolled."),
        integer("enrolled", "Those who are."),
        integer("stranger_subjects", "The people whom the strangers show."),
        integer("enrolled_subjects", "Those whom the enrolled probes show."),
    ],
)
OPEN_SET_CURVE = ResultTable(
    "open_set_curve",
    "Points of its curve.",
    keys=[],
    values=[MATCHER, real("fpir", _FPIR), real("fnir", _FNIR)],
)


@dataclass(frozen=True)
class Searches:
    """One matcher's searches. Thresholds are distances, one for each half.

    Attributes
    ----------
    subject, half, enrolled : ndarray of shape (n_probes,)
    distance : ndarray of shape (n_probes,)
        From which threshold on the probe is found, or raises an alarm. NaN and infinity are never.
    counted : ndarray of shape (n_probes,)
        The probes whose rates are wanted. All strangers set the thresholds.
    """

    subject: Indices
    half: Indices
    enrolled: Flags
    distance: Floats
    counted: Flags

    @classmethod
    def of(cls, table: pd.DataFrame, matcher: str, counted: Flags) -> Self:
        """Leave out strangers without a score, as a false match rate does."""
        enrolled, half = table["enrolled"].to_numpy(bool), table["half"].to_numpy(np.intp)
        distance = table[f"{matcher}.distance"].to_numpy(float)
        distance = np.where(enrolled & (table[f"{matcher}.rank"] != 1), np.nan, distance)
        kept = enrolled | ~np.isnan(distance)
        subject = pd.factorize(table["subject"])[0]
        return cls(*(column[kept] for column in (subject, half, enrolled, distance, counted)))

    def thresholds(self, fpir: float) -> Floats:
        """Return the thresholds that keep to this rate, or NaN for a half without strangers."""
        halves = (self.distance[~self.enrolled & (self.half == n)] for n in range(self.n_halves))
        if fpir >= 1:
            return np.array([strangers.max() if len(strangers) else np.nan for strangers in halves])
        return np.array([bic.threshold_at_fmr(strangers, fpir) for strangers in halves])

    def resampled_thresholds(self, fpir: float, draws: Draws) -> Floats:
        """Return the same in each resampling of the subjects, shape (n_halves, n_resamplings)."""
        halves = (~self.enrolled & (self.half == n) for n in range(self.n_halves))
        return np.vstack(
            [thresholds_at_shares(self.distance[h], self.subject[h], [fpir], draws) for h in halves]
        )

    @property
    def n_halves(self) -> int:
        return int(self.half.max()) + 1

    @property
    def n_strangers(self) -> int:
        return int((~self.enrolled).sum())

    @property
    def highest_fpir(self) -> float:
        """The share of the strangers who have a score, in the half where that is least."""
        is_scored = pd.Series(np.isfinite(self.distance[~self.enrolled]))
        return float(is_scored.groupby(self.half[~self.enrolled]).mean().min())

    def fpir(self, thresholds: Floats) -> Interval:
        return self._rate(self.distance <= thresholds[self.half], ~self.enrolled)

    def fnir(self, thresholds: Floats) -> Interval:
        limit = thresholds[self.half]
        return self._rate(~(self.distance <= limit), self.enrolled & ~np.isnan(limit))

    def fnir_at(self, fpir: float) -> Interval:
        """Return the FNIR at a target FPIR, allowing for the chance in the threshold too.

        The threshold might as well have been one of those that reach the ends of the FPIR's
        interval.
        """
        thresholds = self.thresholds(fpir)
        fnir = self.fnir(thresholds)
        _, least, most = replace(self, counted=np.ones_like(self.counted)).fpir(thresholds)
        if np.isnan(least):
            return Interval(fnir.value)
        # Past the closest stranger and the farthest, nothing shows where the threshold lies.
        strict = self.fnir(self.thresholds(least)).value if least * self.n_strangers >= 1 else 1
        is_known = most < self.highest_fpir
        lenient = self.fnir(self.thresholds(most) if is_known else thresholds + np.inf).value
        return with_chance_of_threshold(fnir, lenient, strict)

    def _rate(self, events: Flags, among: Flags) -> Interval:
        among = among & self.counted
        return flagged_rate_interval(events[among], self.subject[among])


def counted_searches(tables: Tables) -> Flags:
    """Flag the searches of the study's own images. A subset keeps the others for its thresholds."""
    return tables["searches"]["probe"].isin(tables["images"]["image"]).to_numpy()


def open_set_tables(
    about: About,
    table: pd.DataFrame,
    thresholds: Mapping[str, Sequence[float]],
    counted: Flags | None = None,
) -> dict[str, pd.DataFrame]:
    """Return `open_set` and its curve, given each matcher's own thresholds if it has any."""
    counted = np.ones(len(table), bool) if counted is None else counted
    points, curves = {}, {}
    for name in about["matchers"]:
        searches = Searches.of(table, name, counted)
        own = np.array(thresholds.get(name, ()), float)
        if searches.n_strangers and searches.counted.any() and (len(own) or searches.highest_fpir):
            points[name] = _points(searches, own, scales_in(about)[name])
            curves[name] = _curve(searches)
    if not points:
        return {}
    return {
        OPEN_SET.name: OPEN_SET.per("matcher", points),
        OPEN_SET_CURVE.name: OPEN_SET_CURVE.per("matcher", curves),
    }


def _points(searches: Searches, own: Floats, scale: Scale) -> list[dict[str, Any]]:
    def row(target: float, thresholds: Floats, fnir: Interval) -> dict[str, Any]:
        score = scale.convert(thresholds[0]) if (thresholds == thresholds[0]).all() else np.nan
        return {
            "target_fpir": target,
            "score": score,
            "fpir": searches.fpir(thresholds),
            "fnir": fnir,
            "strangers": len(strangers),
            "enrolled": len(enrolled),
            "stranger_subjects": len(np.unique(strangers)),
            "enrolled_subjects": len(np.unique(enrolled)),
        }

    strangers = searches.subject[searches.counted & ~searches.enrolled]
    enrolled = searches.subject[searches.counted & searches.enrolled]
    rows = [row(np.nan, own, searches.fnir(own))] if len(own) else []
    within_floor = [target for target in DECADES if target <= searches.highest_fpir]
    targets = [t for t in within_floor if round(t * searches.n_strangers, 9) >= MIN_FALSE_ALARMS]
    for target in targets if targets or rows else within_floor[:1]:
        rows.append(row(target, searches.thresholds(target), searches.fnir_at(target)))
    return rows


def _curve(searches: Searches) -> pd.DataFrame:
    most = round(searches.highest_fpir * searches.n_strangers)
    alarms = np.unique(np.geomspace(1, most, CURVE_POINTS).round()) if most else np.empty(0)
    thresholds = map(searches.thresholds, alarms / searches.n_strangers)
    rates = (
        {"fpir": searches.fpir(at).value, "fnir": searches.fnir(at).value} for at in thresholds
    )
    return pd.DataFrame(rates).drop_duplicates()
