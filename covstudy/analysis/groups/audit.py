"""What the audited columns get beyond their rates: chance, equal photos, and thresholds."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from covstudy.analysis.groups import equity
from covstudy.analysis.groups.photos import PhotoConditions, predictors_that_may_matter
from covstudy.analysis.groups.rates import GROUPS
from covstudy.analysis.groups.ratios import has_own_interval, if_telling
from covstudy.analysis.screening.observations import Observations
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Indices, Tables
from covstudy.evidence.decisions import Decided
from covstudy.evidence.people import commonest_level, gives_each_person_a_level

ADJUSTED = list(GROUPS.columns["ratio_adjusted"].names)


def equity_of_columns(
    decided: Decided,
    observations: Observations,
    subject: Indices,
    base: Question,
    rates: Tables,
    audited: Collection[str],
) -> Iterator[dict[str, Any]]:
    """Yield the measures of each column of people, in each table of one matcher's `rates`."""
    levels, of_people = observations.levels, observations.levels_of_people
    for of, table in rates.items():
        usable = table[has_own_interval(table) & table["column"].isin(of_people)]
        if usable.empty:
            continue
        rate_of, is_counted = (
            _failure_rate(subject, base) if of == GROUPS.name else _fmr(decided, subject, base.name)
        )
        for name, own in usable.groupby("column", sort=False):
            if len(own) < 2:
                continue
            shuffled = None
            if name in audited and rate_of and gives_each_person_a_level(levels[name], subject):
                level = np.where(is_counted, commonest_level(levels[name], subject), -1)
                groups = levels[name].cat.categories.get_indexer(own["level"])
                seed = decided.about["settings"]["seed"]
                shuffled = equity.shuffled_rates(level, groups, rate_of, seed)
            yield {"of": of, "column": name} | equity.measures(own["rate"].to_numpy(), shuffled)


def with_equal_photos(
    observations: Observations,
    base: Question,
    rates: pd.DataFrame,
    results: Tables,
    audited: Collection[str],
    alpha: float,
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Return one matcher's failure `rates` with adjusted ratios, and its `GROUP_CONDITIONS`."""
    about, levels = observations.about, observations.levels
    wanted = rates[rates["column"].isin(audited) & rates["ratio"].notna()]
    tests, listed = (
        results[name][results[name]["question"] == base.name] for name in ("screen", "conditions")
    )
    if wanted.empty:
        return rates, []
    photos = PhotoConditions.of(
        base, predictors_that_may_matter(tests, listed), about["views"], alpha
    )
    adjusted, conditions = {}, []
    for name, own in wanted.groupby("column", sort=False):
        parts = observations.made_of(name)
        for index, ratio, taken in photos.held_equal(levels[name], own, parts, about["by_probe"]):
            adjusted[index] = if_telling(ratio)
            conditions += [
                {"column": name, "level": own["level"][index], "condition": by, "factor": factor}
                for by, factor in taken.items()
            ]
    found = pd.DataFrame.from_dict(adjusted, orient="index", columns=ADJUSTED, dtype=float)
    return rates.assign(**{name: found[name] for name in ADJUSTED}), conditions


def _failure_rate(subject: Indices, base: Question) -> tuple[equity.RateOf | None, Any]:
    of_pair, size = subject[base.features.probe[base.rows]], subject.max() + 1
    events, trials = np.bincount(of_pair, ~base.in_a, size), np.bincount(of_pair, minlength=size)
    return equity.mean_of(events / trials.clip(min=1)), trials > 0


def _fmr(decided: Decided, subject: Indices, matcher: str) -> tuple[equity.RateOf | None, Any]:
    if not (halves := decided.at_thresholds.get(matcher)):
        return None, False
    matches = [kept.within(subject, threshold) for kept, threshold in halves]
    compared = [kept.compared(subject) for kept, _ in halves]
    is_counted = np.bincount(subject, sum(half.per_image() for half in compared)) > 0
    return equity.false_match_rate(matches, compared), is_counted
