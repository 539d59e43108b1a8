"""Whom a check at capture turns away."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from covstudy.analysis.diagnosis.photos import BANDS, Photos
from covstudy.analysis.groups.ratios import least_ratio
from covstudy.analysis.screening.observations import Observations
from covstudy.core.arrays import Flags
from covstudy.core.tables import NOTE, QUESTION, Note, ResultTable, integer, interval, real, text
from covstudy.evidence.levels import COLUMN, LEVEL
from covstudy.stats.intervals import Interval, rate_interval
from covstudy.stats.significance import MIN_SUBJECTS

BRIGHTNESS_BANDS = "mean face brightness"
CLEARLY_MORE = 1.25

CHECK = text("check", "`model`, or a column of `--quality`.")
REJECTED_GROUPS = ResultTable(
    "rejected_groups",
    f"Whom each check turns away, by the metadata and by fifths of people's `{BRIGHTNESS_BANDS}`.",
    keys=[QUESTION, CHECK, COLUMN, LEVEL],
    values=[
        integer("subjects", "People with an image of the level."),
        integer("trials", "Its images."),
        integer("events", "The rejected ones."),
        interval("rate", "The share that is rejected, per person.", plain=True),
        real("rate_elsewhere", "That of the column's other levels."),
        integer("of_people", "Whether the column describes people."),
        integer("stands_out", "Whether such a level loses clearly more, allowing for all of them."),
        NOTE,
    ],
)


class Groups(NamedTuple):
    """Each image's `levels`, and those of their columns that describe people."""

    levels: pd.DataFrame
    of_people: set[str]

    @classmethod
    def of(cls, observations: Observations, photos: Photos) -> Self:
        """Put the bands of brightness before the levels of the metadata, if the study has any."""
        levels, of_people = observations.levels, observations.levels_of_people
        if not observations.about["settings"].get("cross_given"):
            # Two columns that we chose to cross only repeat themselves, and cost the tests power.
            levels = levels[[name for name in levels if name in observations.about["views"]]]
        if (photos.band < 0).all():
            return cls(levels, of_people)
        bands = pd.Series(pd.Categorical.from_codes(photos.band, pd.Index(BANDS)), levels.index)
        others = levels.drop(columns=BRIGHTNESS_BANDS, errors="ignore")
        levels = pd.concat([bands.rename(BRIGHTNESS_BANDS), others], axis=1)
        return cls(levels, of_people | {BRIGHTNESS_BANDS})

    def without(self, column: str) -> Self:
        return self._replace(levels=self.levels.drop(columns=column, errors="ignore"))


def rejected_groups(
    groups: Groups, photos: Photos, rejected: Flags, alpha: float
) -> Iterator[dict[str, Any]]:
    """Yield a row for each level. Among equal groups, one stands out with a chance of `alpha`."""
    levels, of_people = groups
    n_tests = sum(len(levels[name].cat.categories) for name in levels if name in of_people)
    for name in levels:
        code = np.where(photos.is_judged, levels[name].cat.codes, -1)
        for number in np.unique(code[code >= 0]):
            own, others = code == number, (code >= 0) & (code != number)
            rate, elsewhere = (_share(photos, rejected, part) for part in (own, others))
            n_own, n_others = (len(np.unique(photos.subject[part])) for part in (own, others))
            is_tested = name in of_people and min(n_own, n_others) >= MIN_SUBJECTS
            yield {
                "column": name,
                "level": levels[name].cat.categories[number],
                "subjects": n_own,
                "trials": own.sum(),
                "events": rejected[own].sum(),
                "rate": rate,
                "rate_elsewhere": elsewhere.value,
                "of_people": name in of_people,
                "stands_out": is_tested
                and rate.value >= CLEARLY_MORE * elsewhere.value
                and least_ratio(rate, elsewhere, alpha / n_tests) > 1,
                "note": Note.NO_INTERVAL if np.isnan(rate.low) else None,
            }


def darkest_ratio(photos: Photos, rejected: Flags) -> float:
    """Return how many times as often the darkest band's images are rejected as the others'."""
    darkest, others = (_share(photos, rejected, own) for own in (photos.band == 0, photos.band > 0))
    return darkest.value / others.value if others.value else np.nan


def _share(photos: Photos, rejected: Flags, chosen: Flags) -> Interval:
    subject, size = photos.subject[chosen], photos.subject.max() + 1
    weight = np.zeros(size)
    weight[subject] = photos.weight[chosen]
    events, trials = (np.bincount(subject, part, size) for part in (rejected[chosen], None))
    return rate_interval(events, trials, weight)
