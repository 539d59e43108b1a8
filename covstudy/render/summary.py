"""The lines under each matcher's conditions, which the page and the terminal share."""

from collections.abc import Iterator, Sequence

from covstudy.analysis.conditions.nameable import HIGH, LOW, is_telling, judged_as
from covstudy.core.about import Planted
from covstudy.render import cases, conditions, diagnosis, false_matches, groups, verdicts
from covstudy.render.numbers import count, fixed, percent
from covstudy.render.rows import Line
from covstudy.render.sections import Section
from covstudy.stats.significance import MIN_SUBJECTS

FEW = 30
NEARLY_ALL = 0.9
MAX_WITH_SCORES = 2


def lines(section: Section, sections: Sequence[Section]) -> list[Line]:
    """Return each other thing that is worth saying of one matcher."""
    shown = conditions.in_summary(section)
    is_explained = section.name in verdicts.with_weak_spot(sections)
    said = [*_on_conditions(section, shown, is_explained)]
    said += [*_on_unmeasured(section), *_on_regions(section)]
    of_false_matches = [
        s for s in sections if s.kind == "false_match" and s.matcher == section.name
    ]
    named = [item for own in of_false_matches for item in conditions.in_summary(own)[:1]]
    said += groups.lines(section, {"groups": shown, "false_matches": named})
    said += [line for own in of_false_matches for line in false_matches.lines(own)]
    return [*said, *cases.lines(section), *diagnosis.lines(section)]


def _on_conditions(
    section: Section, shown: Sequence[conditions.Condition], is_explained: bool
) -> Iterator[Line]:
    """Count those that the summary leaves out or, if there is none, say why and what to try.

    A matcher that a verdict has explained is not then said to have no condition.
    """
    if section.about.get("old_base"):
        return
    if n_more := len(conditions.listed(section)) - len(shown):
        yield Line(f"{count(n_more, 'lesser condition')} in conditions.csv.", "conditions")
    elif not shown:
        if not is_explained and (said := _why_none(section)):
            yield Line(said)
        yield from _on_scores(section)


def _why_none(section: Section) -> str:
    about, rates = section.about, section.rates
    if not about["views"]:
        is_first = section.name == next(iter(about["matchers"]))
        return "To learn where it fails, give the images as SOURCE, or add --metadata." * is_first
    n_failures, n_successes = rates["events"], rates["pairs"] - rates["events"]
    can_widen = about["kind"] == "run" and "weakest" not in about["settings"]
    can_widen = can_widen and not section.counts["score_tested"]  # Else the scores have spoken.
    weakest = " To study its weakest pairs, use `covstudy analyze` with --weakest 0.1." * can_widen
    if n_failures < n_successes and (
        n_failures < FEW or rates["subjects_with_events"] < MIN_SUBJECTS
    ):
        failures = (
            f"{count(n_failures, 'failure')} in {count(rates['subjects_with_events'], 'subject')}"
        )
        return f"Too few failures to find their conditions: {failures}.{weakest}"
    if rates["rate"] > NEARLY_ALL and "fmr" in about["settings"]:
        return (
            "Nearly every pair fails at this threshold, which leaves little to compare. To study "
            "the weakest pairs, use `covstudy analyze` with --weakest 0.2 or a larger --fmr."
        )
    if n_successes < FEW:
        return f"Too few successes to find conditions of failure: {count(n_successes)}.{weakest}"
    if not section.counts["tested"]:
        return f"Nothing could be tested: {'; '.join(section.untested)}."
    subjects = count(rates["subjects"], "subject")
    return f"No condition of failure was shown. One too weak for {subjects} to show is possible."


def _on_scores(section: Section) -> Iterator[Line]:
    """Every pair has a score, so these show more than a few failures do. It never says "fails"."""
    found = {
        row["predictor"]: row
        for row in reversed(section.rows("score_findings", question=section.name))
        if row["q_score"] < section.about["budget"]["asides"]
        and judged_as(section.words.column_of(row["predictor"]), section.about["views"])
        and is_telling(row["predictor"], row["view"], HIGH if row["rho"] < 0 else LOW)
    }
    named = [
        f"{section.trend(row, row['rho'] < 0)} (rank correlation {fixed(abs(row['rho']))})"
        for row in sorted(found.values(), key=lambda row: -abs(row["rho"]))[:MAX_WITH_SCORES]
    ]
    if named:
        yield Line(f"Weaker scores go with {', and with '.join(named)}.", "cards")


def _on_unmeasured(section: Section) -> Iterator[Line]:
    if found := section.rates.get("unmeasured"):
        yield Line(
            f"The {count(found['pairs'], 'pair')} with a photo that covstudy could not measure "
            f"fail {percent(found['rate'])} of the time, against "
            f"{percent(found['rate_elsewhere'])}."
        )


def _on_regions(section: Section) -> Iterator[Line]:
    if found := section.rates.get("regional"):
        trend = section.trend({**found, "flag": None}, found["auc"] < 0.5)
        said = f"Of the regional statistics, failure goes most with {trend}."
        yield Line(said, section.card_id(found["predictor"], found["view"]) or "overview")


def planted(item: Planted) -> str:
    if item.get("cliff") is not None:
        limits = " and ".join(f"{limit:g}" for limit in item["limits"])
        return f"A cliff, {item['what']}: " + (f"found, at {limits}." if limits else "not found.")
    if item["cause"]:
        return f"A cause, {item['what']}: {'found' if item['found_in'] else 'not found'}."
    outcome = (
        "named all the same, as chance sometimes does" if item["found_in"] else "rightly not named"
    )
    return f"No cause, {item['what']}: {outcome}."
