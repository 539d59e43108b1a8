"""A matcher's images one by one, as a check at capture meets them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from covstudy.analysis.diagnosis.model import N_FOLDS
from covstudy.analysis.screening.observations import Observations
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.evidence.scored import Evidence
from covstudy.stats.intervals import per_person_weight
from covstudy.stats.significance import standing

BRIGHTNESS = ("MEAN_CENTR", "MEAN_WHOLE")  # The mid-face is first, as hair and beards spare it.
BANDS = ("darkest fifth", "second fifth", "middle fifth", "fourth fifth", "lightest fifth")


@dataclass(frozen=True)
class Photos:
    """The images of a study, and how one matcher did with each. A table's rows stand for images.

    Attributes
    ----------
    base : Question
        The matcher's failures among all pairs.
    subject, fold : ndarray of shape (n_images,)
    is_judged : ndarray of shape (n_images,)
        Enrolled models are not, nor gallery images that are no one's mate.
    weakness : ndarray of shape (n_images,)
        The mean standing of its pairs' scores, from 0 for the best to 1. NaN without a pair.
    brightness : str or None
        The predictor that goes most with the colour of the skin, if the study has one.
    """

    base: Question
    subject: Indices
    fold: Indices
    is_judged: Flags
    weakness: Floats
    brightness: str | None = None

    @classmethod
    def of(
        cls, base: Question, observations: Observations, evidence: Evidence | None, seed: int
    ) -> Self:
        if evidence is None:
            subject, is_judged = base.subject, np.ones(len(base.rows), bool)
            place = (~base.in_a).astype(float)
        else:
            subject, is_judged = evidence.subject, evidence.is_probe.copy()
            is_judged[base.target] = True
            is_judged &= ~evidence.is_imageless
            scored = evidence.matchers[base.name]
            deciding = scored.rank if "rank" in observations.about["settings"] else scored.distance
            # A failure to acquire is worst, and each half's engine has a scale of its own.
            deciding = np.nan_to_num(deciding[base.rows], nan=np.inf, posinf=np.inf)
            place = standing(deciding, evidence.half[base.rows])
        weakness = np.where(is_judged, mean_per_image(base, place, len(subject)), np.nan)
        fold = _folds(subject, ~np.isnan(weakness), seed)
        return cls(base, subject, fold, is_judged, weakness, _brightness(observations))

    @cached_property
    def is_paired(self) -> Flags:
        return ~np.isnan(self.weakness)

    @cached_property
    def weight(self) -> Floats:
        """A person's judged images weigh one in all."""
        n_judged = np.bincount(self.subject, self.is_judged)
        return self.is_judged * per_person_weight(n_judged)[self.subject]

    @cached_property
    def band(self) -> Indices:
        """Each image's place in `BANDS` by its subject's mean brightness, or -1.

        People without a pair have none, since one photo cannot tell their skin from the light.
        """
        if self.brightness is None:
            return np.full(len(self.subject), -1)
        values = np.where(self.is_paired, self.base.features.columns[self.brightness], np.nan)
        place = pd.Series(values).groupby(self.subject).mean().rank(pct=True)
        band = (np.ceil(place * len(BANDS)) - 1).fillna(-1)
        return np.where(self.is_paired, band.loc[self.subject].to_numpy(np.intp), -1)


def mean_per_image(base: Question, per_pair: Floats | Flags, n_images: int) -> Floats:
    """Return the mean over each image's pairs, or NaN."""
    sides = base.probe, base.target
    total = sum(np.bincount(side, per_pair, n_images) for side in sides)
    count = sum(np.bincount(side, minlength=n_images) for side in sides)
    return total / np.where(count, count, np.nan)


def _brightness(observations: Observations) -> str | None:
    about = observations.about
    if about["settings"].get("pixels") == "normalized" or about["counts"].get("normalized"):
        return None  # Normalizing makes all faces equally bright.
    return next(filter(observations.features.columns.__contains__, BRIGHTNESS), None)


def _folds(subject: Indices, is_paired: Flags, seed: int) -> Indices:
    """Deal the subjects out at random, so that each fold has as many with a pair."""
    has_pair = np.bincount(subject, is_paired) > 0
    order = np.lexsort((np.random.default_rng(seed).random(len(has_pair)), has_pair))
    return (np.argsort(order) % N_FOLDS)[subject]
