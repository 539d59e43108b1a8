"""The tables of rates per level of the metadata, and of who draws the false matches."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covstudy.analysis.groups import concentration as few
from covstudy.analysis.groups.audit import equity_of_columns, with_equal_photos
from covstudy.analysis.groups.between_levels import BETWEEN_LEVELS, rates_between_levels
from covstudy.analysis.groups.concentration import CONCENTRATION, MOST_MATCHED
from covstudy.analysis.groups.gaps import GAPS, audited_columns, gaps_between_levels
from covstudy.analysis.groups.photos import GROUP_CONDITIONS
from covstudy.analysis.groups.rates import GROUPS, rates_beside_the_rest
from covstudy.analysis.groups.ratios import with_ratios, with_the_rest
from covstudy.analysis.groups.targets import GROUP_THRESHOLDS, group_thresholds
from covstudy.analysis.screening.observations import Observations
from covstudy.analysis.screening.questions import Question
from covstudy.core.about import Budget
from covstudy.core.arrays import Tables
from covstudy.core.kinds import column_of
from covstudy.core.tables import Note
from covstudy.evidence.decisions import Decided
from covstudy.evidence.tally import FALSE_MATCHES, FalseMatchTally

TABLES = [
    *(GROUPS, FALSE_MATCHES, GAPS, GROUP_CONDITIONS, GROUP_THRESHOLDS, BETWEEN_LEVELS),
    *(CONCENTRATION, MOST_MATCHED),
]
MAX_COLUMNS_BETWEEN_LEVELS = 12


def group_tables(
    decided: Decided, observations: Observations, results: Tables, budget: Budget
) -> Tables:
    """`results` has the tests and the conditions, which say which columns matter most."""
    tables = _concentration(decided, budget["asides"])
    if not observations.levels.empty:
        tables |= _audit(decided, observations, results, budget["groups"])
        tables |= _between_levels(decided, observations, results)
    return tables


def _audit(decided: Decided, observations: Observations, results: Tables, alpha: float) -> Tables:
    levels, settings = observations.levels, observations.about["settings"]
    subject = decided.evidence.subject if decided.evidence else observations.mated.subject
    # Under a target, false matches get two kinds of statement: on gaps, and on that target.
    alphas = {GROUPS.name: alpha, FALSE_MATCHES.name: alpha / (1 + ("fmr" in settings))}
    rates = {q.name: _rates(decided, observations, q.base()) for q in observations.failures}
    gaps = GAPS.joined(
        GAPS.of(gaps_between_levels(table, alphas[of]), matcher=matcher, of=of)
        for matcher, own in rates.items()
        for of, table in own.items()
    )
    gaps["of_people"] = gaps["column"].isin(observations.levels_of_people).astype(float)
    audited = audited_columns(gaps, " × ".join(settings["cross"]))

    measures, conditions, thresholds = {}, {}, {}
    for question in observations.failures:
        name, base, own = question.name, question.base(), rates[question.name]
        for row in equity_of_columns(decided, observations, subject, base, own, audited):
            measures[name, row.pop("column"), row.pop("of")] = row
        own[GROUPS.name], conditions[name] = with_equal_photos(
            observations, base, own[GROUPS.name], results, audited, alpha
        )
        if "fmr" in settings and FALSE_MATCHES.name in own and name in decided.at_thresholds:
            matches, level = own[FALSE_MATCHES.name], alphas[FALSE_MATCHES.name]
            thresholds[name] = list(
                group_thresholds(decided, base, levels[audited], matches, level)
            )
    keys = gaps[["matcher", "column", "of"]].itertuples(index=False)
    gaps.update(pd.DataFrame([measures.get(key, {}) for key in keys], gaps.index))

    tables = {GAPS.name: gaps, GROUP_CONDITIONS.name: GROUP_CONDITIONS.per("matcher", conditions)}
    for table in (GROUPS, FALSE_MATCHES):
        if parts := {name: own[table.name] for name, own in rates.items() if table.name in own}:
            tables[table.name] = table.per("matcher", parts)
    if thresholds:
        tables[GROUP_THRESHOLDS.name] = GROUP_THRESHOLDS.per("matcher", thresholds)
    return tables


def _rates(decided: Decided, observations: Observations, base: Question) -> Tables:
    """Return one matcher's failure rates and, if it has any, its false match rates."""
    levels, by_probe = observations.levels, observations.about["by_probe"]
    failures = rates_beside_the_rest(levels, base, ordered=by_probe)
    tables = {GROUPS.name: GROUPS.of(failures, matcher=base.name)}
    if parts := list(_false_match_rates(decided, base.name, levels, by_probe)):
        tables[FALSE_MATCHES.name] = FALSE_MATCHES.joined(parts)
    return {name: with_ratios(table) for name, table in tables.items()}


def _false_match_rates(
    decided: Decided, matcher: str, levels: pd.DataFrame, by_probe: bool
) -> Iterator[pd.DataFrame]:
    """Take what matching counted, where the kept comparisons would only give an estimate."""
    if (evidence := decided.evidence) is None or not decided.decisions[matcher].thresholds:
        return
    thresholds = decided.decisions[matcher].thresholds
    halves = list(zip(evidence.matchers[matcher].impostors, thresholds, strict=False))
    is_exact = bool(halves) and all(kept.gives_exact_rates(limit) for kept, limit in halves)
    counted = evidence.counted_rows(FALSE_MATCHES.name, matcher=matcher)
    known = [] if is_exact or counted.empty else list(counted["column"].unique())
    if known:
        rows = counted[counted["column"].isin(levels.columns)]
        if rows["rate_elsewhere"].isna().all():  # As in format 1.
            rows = with_the_rest(rows)
        # A stored study has its notes in words.
        yield FALSE_MATCHES.of(rows, note=np.where(rows["low"].isna(), Note.NO_INTERVAL, ""))
    if halves:
        unknown = levels.drop(columns=known, errors="ignore")
        tally = FalseMatchTally(unknown, evidence.subject, by_probe)
        for impostors, threshold in halves:
            tally.add_kept(impostors, threshold)
        yield FALSE_MATCHES.of(tally.rates(estimated=not is_exact), matcher=matcher)


def _between_levels(decided: Decided, observations: Observations, results: Tables) -> Tables:
    if not (decided.evidence and observations.false_matches):
        return {}
    between = {}
    for question in observations.false_matches:
        (matcher,), tests = question.matchers, results["false_match_screen"]
        telling = _telling_columns(tests[tests["question"] == question.name], observations)
        halves, subject = decided.at_thresholds[matcher], decided.evidence.subject
        between[matcher] = rates_between_levels(halves, subject, observations.levels[telling])
    return {BETWEEN_LEVELS.name: BETWEEN_LEVELS.per("matcher", between)}


def _concentration(decided: Decided, alpha: float) -> Tables:
    if not (decided.evidence and decided.at_thresholds):
        return {}
    subject, found, people = decided.evidence.subject, {}, {}
    for name, halves in decided.at_thresholds.items():
        if few.can_be_measured(halves):
            matches = few.Matches.of(halves, subject)
            found[name] = list(few.concentration(matches, alpha, decided.about["settings"]["seed"]))
            if any(row["stands_out"] for row in found[name]):
                people[name] = few.most_matched(matches, halves, subject, decided.tables["images"])
    return {
        CONCENTRATION.name: CONCENTRATION.per("matcher", found),
        MOST_MATCHED.name: MOST_MATCHED.per("matcher", people),
    }


def _telling_columns(tests: pd.DataFrame, observations: Observations) -> list[str]:
    """Return the columns with levels, the most significant first, and the crossed one last."""
    views, levels = observations.about["views"], observations.levels
    by_p = dict.fromkeys(column_of(name, views) for name in tests["predictor"])
    crossed = [name for name in levels if name not in views]
    return [name for name in by_p if name in levels][:MAX_COLUMNS_BETWEEN_LEVELS] + crossed
