"""One matcher's errors by the levels of one column, in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from covstudy.analysis.screening.questions import FalseMatch
from covstudy.core.about import Headline
from covstudy.core.views import DIFFERENCE_VIEWS
from covstudy.render import wording
from covstudy.render.false_matches import is_estimated
from covstudy.render.numbers import (
    between,
    count,
    fixed,
    impostor_rate,
    interval,
    percent,
    rate,
    rate_as_given,
    times,
)
from covstudy.render.rows import Row
from covstudy.render.sections import Section
from covstudy.render.wording import listed
from covstudy.stats.significance import MIN_SUBJECTS

FAILURES, FALSE_MATCHES = "groups", "false_matches"
RATES = {FAILURES: "failure rate", FALSE_MATCHES: "false match rate"}
MAX_COMBINATIONS = 10
# The conditions that are ours, as the subject of a sentence. Others go by their column's name.
OUR_CONDITIONS = {
    "TURN": "the turn of the head",
    "PITCH": "the nod of the head",
    "MOUTH_WIDTH": "the shape of the mouth",
    "FACE_SIZE": "the size of the face",
    "EYE_DIST": "the size of the face",
    "SHARPNESS": "sharpness",
    "DMEAN_LR_SIDES": "light from one side",
    "MEAN_WHOLE": "the difference in brightness between the photos",
}


@dataclass(frozen=True)
class Audit:
    """One matcher's rates of one error, by the levels of one column. `of` names their table."""

    section: Section
    gap: Row

    @property
    def column(self) -> str:
        return self.gap["column"]

    @property
    def of(self) -> str:
        return self.gap["of"]

    def write(self, rate: float | None) -> str:
        return impostor_rate(rate) if self.of == FALSE_MATCHES else percent(rate)

    def _rows(self, table: str) -> list[Row]:
        return self.section.rows(table, matcher=self.section.name, column=self.column)

    @cached_property
    def rows(self) -> list[Row]:
        return self._rows(self.of)

    @cached_property
    def levels(self) -> dict[str, Row]:
        return {row["level"]: row for row in self.rows if not row.get("two_levels")}

    @cached_property
    def thresholds(self) -> dict[str, Row]:
        found = self._rows("group_thresholds") if self.of == FALSE_MATCHES else []
        return {row["level"]: row for row in found}

    @property
    def shown(self) -> list[Row]:
        """Its single levels, and the commonest combinations of two."""
        mixed = [row for row in self.rows if row.get("two_levels")]
        mixed.sort(key=lambda row: -row["trials"])
        return [*self.levels.values(), *mixed[:MAX_COMBINATIONS]]

    @property
    def remainders(self) -> Iterator[tuple[str, int, int]]:
        """Name what is in no row that is `shown`, with its errors and trials."""
        shown, every = _totals(self.shown), _totals(self.rows)
        if n_rarer := len(self.rows) - len(self.shown):
            yield count(n_rarer, "rarer combination"), every[0] - shown[0], every[1] - shown[1]
        if (whole := self._whole()) and whole["pairs"] > every[1]:
            is_of_both = self.rows[0].get("against") == "same level"
            name = "Different levels, or no value" if is_of_both else "No value"
            yield name, whole["events"] - every[0], whole["pairs"] - every[1]

    def _whole(self) -> Headline | None:
        """Return the study's own counts of this error, if they are exact and on the same base."""
        section = self.section
        if section.about.get("old_base"):
            return None
        if self.of == FAILURES:
            return section.rates
        for asked in section.about["questions"].values():
            if asked["kind"] == "false_match" and asked["matchers"] == [section.name]:
                return None if is_estimated(section.tables, section.name) else asked
        return None

    @cached_property
    def is_adjusted(self) -> bool:
        """Whether anything was held equal. Otherwise the adjusted ratios repeat the plain ones."""
        return any(row.get("ratio_adjusted") not in (None, row["ratio"]) for row in self.rows)

    @property
    def has_last_column(self) -> bool:
        return bool(self.thresholds) or self.is_adjusted

    def finding(self) -> str:
        """Say whether the rates differ, and how far they do or may."""
        if self.gap["stands_out"]:
            return f"{self._gap()} {self.with_equal_photos()}".strip()
        if self.gap["highest"] is None:
            return f"No {RATES[self.of]}s can be compared: {self.gap['note']}."
        gap = self.gap
        if self.section.about.get("old_base") and gap["ratio_low"] is not None and gap["ratio"] > 1:
            return (
                f"The {RATES[self.of]} for {gap['highest']} is {times(gap['ratio'])} times that "
                f"for {gap['lowest']} ({interval(gap, 'ratio', times)}), which may be chance."
            )
        if not self.gap["highest_rate"]:
            error = RATES[self.of].removesuffix(" rate")
            return f"No level of {MIN_SUBJECTS} people or more has a {error}."
        if self.is_a_condition:
            return (
                f"The search for conditions, which draws on more than these rates, names "
                f"{self.column}. By them alone, no gap in the {RATES[self.of]} is "
                f"{not_shown([self])}."
            )
        return f"No gap in the {RATES[self.of]} is {not_shown([self])}."

    @property
    def is_a_condition(self) -> bool:
        """That test has the scores and the other columns, and can show what these rates do not."""
        name = self.section.name
        question = name if self.of == FAILURES else FalseMatch.name_of(name)
        return self.column in columns_of(self.section, self.section.condition_rows(question))

    def _gap(self) -> str:
        gap = self.gap
        said = f"{self._among} {RATES[self.of]} differs by {self.column}: "
        if (own := self.levels.get(gap["level"])) is None:  # Format 1 compared the extremes.
            own = gap | {"level": gap["highest"], "rate": gap["highest_rate"]}
            rest = f"{self.write(gap['lowest_rate'])} for {gap['lowest']}"
        else:
            rest = f"{self.write(own['rate_elsewhere'])} for {self.rest_of(own)}"
        said += f"{self.write(own['rate'])} for {own['level']}, against {rest}"
        if own["ratio"] is not None:
            said += f" ({times(own['ratio'])} times as high, {interval(own, 'ratio', times)})"
        return f"{said}."

    @property
    def _among(self) -> str:
        """Begin a sentence on the levels. Comparisons across two of them are in none."""
        if self.rows[0].get("against") == "same level":
            return "Among comparisons within one level, the"
        is_mixed = len(self.levels) < len(self.rows)
        return "Among pairs whose photos share a level, the" if is_mixed else "The"

    @property
    def may_come_of_conditions(self) -> bool:
        own = self.levels.get(self.gap["level"], {})
        is_adjusted = own.get("ratio_adjusted") not in (None, own.get("ratio"))
        return is_adjusted and own["ratio_adjusted_low"] <= 1 <= own["ratio_adjusted_high"]

    def rest_of(self, own: Row) -> str:
        others = [level for level in self.levels if level != own["level"]]
        return others[0] if len(others) == 1 else "the rest"

    def with_equal_photos(self) -> str:
        own = self.levels.get(self.gap["level"], {})
        if (left := own.get("ratio_adjusted")) is None or left == own["ratio"]:
            return ""
        limits = between(own["ratio_adjusted_low"], own["ratio_adjusted_high"], times)
        whose = "photos'" if self.section.about["kind"] == "run" else "other"
        said = f"With the {whose} conditions held equal, the ratio is {times(left)} ({limits})"
        taken = [row for row in self._rows("group_conditions") if row["level"] == own["level"]]
        names = [OUR_CONDITIONS.get(row["condition"]) or row["condition"] for row in taken]
        if not names:
            return f"{said}." if self.gap["of_people"] else ""
        # The whole interval must lie nearer to 1 than to the gap, on the log scale.
        is_most = (
            own["ratio_adjusted_high"] ** 2 < own["ratio"]
            if own["ratio"] > 1
            else own["ratio_adjusted_low"] ** 2 > own["ratio"]
        )
        verb = "accounts" if len(names) == 1 else "account"
        return f"{said}: {listed(names)} {verb} for {'most' if is_most else 'some'} of the gap."

    def target(self) -> str:
        """Say which levels exceed the target in this set, and what would mend that."""
        if not self.thresholds:
            return ""
        target = self.section.about["settings"]["fmr"]
        above = [level for level in self.thresholds if self.levels[level]["rate"] > target]
        if not above:
            return f"In this set, no level is above the target of {rate_as_given(target)}."
        if not (sure := self.above_target):
            doubt = ", though that may be chance"
        else:
            doubt = f", and beyond chance within {listed(sure)}" * (sure != above)
        return (
            f"The false match rate is {self.exceeding(above)}{doubt}. {self.remedy(above)}".strip()
        )

    @property
    def above_target(self) -> list[str]:
        return [level for level, row in self.thresholds.items() if row["above_target"]]

    def exceeding(self, levels: Sequence[str]) -> str:
        target = self.section.about["settings"]["fmr"]
        rates = [f"{level} ({_apart(self.levels[level]['rate'], target)})" for level in levels]
        return f"above the target of {rate_as_given(target)} within {listed(rates)}"

    def remedy(self, above: Sequence[str]) -> str:
        strictest = next((row for row in self.thresholds.values() if row["strictest"]), None)
        if strictest is None or all(self.thresholds[level]["rate"] is None for level in above):
            return ""
        unknown = [level for level, row in self.thresholds.items() if row["rate"] is None]
        levels = "every level of this set" + (f" ({listed(unknown)} aside)" if unknown else "")
        rule = self.rule(strictest) or "a stricter threshold in each half"
        return (
            f"At {rule}, {levels} would meet the target, and "
            f"{rate(strictest['rate'])} would fail instead of "
            f"{rate(self.section.rates['rate'])}."
        )

    def rule(self, threshold: Row) -> str:
        has_score = threshold["score"] is not None
        return wording.score_rule(threshold, self.section.about) if has_score else ""

    @property
    def at_threshold(self) -> str:
        halves = self.section.rows("thresholds", matcher=self.section.name)
        return wording.at_thresholds(halves, self.section.about)

    def equity(self) -> str:
        said = []
        for name, title in (("max_over_geomean", "Highest over geometric mean"), ("gini", "Gini")):
            if (value := self.gap[name]) is not None:
                chance = self.gap[f"{name}_by_chance"]
                beside = "" if chance is None else f" (by chance, up to {fixed(chance)})"
                said.append(f"{title} {fixed(value)}{beside}.")
        return " ".join(said)


def columns_of(section: Section, conditions: Iterable[Row]) -> set[str]:
    """Return the columns of those conditions that set levels against each other."""
    rows = (row for row in conditions if row["view"] not in ("same", *DIFFERENCE_VIEWS))
    return {section.words.column_of(row["predictor"]) for row in rows}


def _totals(rows: Sequence[Row]) -> tuple[int, int]:
    return sum(row["events"] for row in rows), sum(row["trials"] for row in rows)


def audits(section: Section) -> list[Audit]:
    gaps = section.rows("group_gaps", matcher=section.name)
    return [Audit(section, gap) for gap in gaps]


def not_shown(audits: Sequence[Audit]) -> str:
    """End a sentence with the largest gap that an interval still allows."""
    rows = [(a, row) for a in audits for row in a.levels.values() if row["ratio"] is not None]
    if not rows:
        return "shown, which does not rule one out"
    # An interval that excludes 1 needs a word on why it does not count.
    is_apart = any(not row["ratio_low"] <= 1 <= row["ratio_high"] for _, row in rows)
    audit, row = max(rows, key=lambda found: found[1]["ratio_high"])
    level = f"{audit.column} {row['level']}" if len(audits) > 1 else row["level"]
    return (
        f"shown{' once the number of tests is allowed for' * is_apart}, but the rate for "
        f"{level} could be {times(row['ratio_high'])} times that for {audit.rest_of(row)}"
    )


def _apart(rate: float, target: float) -> str:
    """Write a rate above the target with enough digits to show that it is."""
    texts = (impostor_rate(rate), *(percent(rate, decimals) for decimals in range(2, 9)))
    is_above = (text for text in texts if float(text.strip("<%")) > round(100 * target, 10))
    return next(is_above, rate_as_given(rate))
