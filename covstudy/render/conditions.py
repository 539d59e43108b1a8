"""A question's conditions in words: their rates, and what avoiding them would save."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from covstudy.analysis.conditions.nameable import SIZES
from covstudy.render.clauses import advice_on, amount_of, clause
from covstudy.render.numbers import percent
from covstudy.render.rows import Row
from covstudy.render.sections import Section

MAX_IN_SUMMARY = 4
MUCH_LOWER = 0.8  # An expected rate is given only where it is below this share of the one seen.
CLEARLY_HIGHER = 4 / 3  # An odds ratio.
NOT_WITHIN = {
    "holds": "",
    "absent": "May be about who is pictured",
    "reversed": "For one person, it is the other way round",
    "untestable": "Could not be tested within people",
}


@dataclass(frozen=True)
class Condition:
    """A row of `conditions.csv`, the `number`-th of its question. `clause` follows "where"."""

    section: Section
    row: Row
    number: int

    @property
    def clause(self) -> str:
        section = self.section
        column = section.covariates[section.words.column_of(self.row["predictor"])]
        text = clause(self.row, section.words, column, in_photos=section.unit == "pair")
        is_fused = "templates" in section.about["counts"]
        return re.sub(r"(?<= )photo(?=s?\b)", "template", text) if is_fused else text

    @property
    def title(self) -> str:
        """The clause to begin a line with. Users' own names keep their letter case."""
        text = self.clause
        is_name = text.startswith(self.section.words.column_of(self.row["predictor"]))
        return text if is_name else text[:1].upper() + text[1:]

    @property
    def rate(self) -> str:
        return self.section.write(self.row["rate"])

    @property
    def expected(self) -> str:
        """The rate on new people, if the choice among many candidates has much flattered it."""
        expected = self.row["rate_expected"]
        return self.section.write(expected) if expected <= MUCH_LOWER * self.row["rate"] else ""

    @property
    def marked_rate(self) -> str:
        """The rate for a table, under which `on_new_people` stands."""
        return self.rate + "*" * bool(self.expected)

    @property
    def rate_in_words(self) -> str:
        return self.rate + f" ({self.expected} on new people)" * bool(self.expected)

    @property
    def elsewhere(self) -> str:
        return self.section.write(self.row["rate_elsewhere"])

    @property
    def saving(self) -> str:
        return "" if self.row["saving"] is None else percent(self.row["saving"])

    @property
    def remark(self) -> str:
        """What to do or, where the comparison within subjects does not bear that out, why not."""
        about = self.section.about
        if self.row["saving"] is not None:
            return advice_on(self.row)
        has_repeats = (
            about["counts"]["subjects"] < about["counts"]["pairs"] or about["kind"] == "run"
        )
        if self.section.kind != "failure" or not has_repeats:
            return ""
        said = NOT_WITHIN[self.row["within"]]
        return said if about["kind"] == "run" else said.replace("is pictured", "the subject is")

    @property
    def is_clear(self) -> bool:
        """Whether its two rates bear it out. It was chosen on other weights, and adjusted."""
        rate, elsewhere = self.row["rate"], self.row["rate_elsewhere"]
        if rate is None or elsewhere is None:
            return False
        is_sure = self.row["within"] == "holds" or (self.row["rate_low"] or 0) > elsewhere
        return is_sure and rate * (1 - elsewhere) > CLEARLY_HIGHER * elsewhere * (1 - rate)

    @property
    def is_about_size(self) -> bool:
        return self.row["predictor"] in SIZES

    @property
    def card_id(self) -> str:
        return self.section.card_id(self.row["predictor"], self.row["view"])

    def amount(self, value: float) -> str:
        """Write one image's value of the predictor."""
        column = self.section.covariates[self.section.words.column_of(self.row["predictor"])]
        return amount_of(value, self.row["predictor"], self.section.words, column)


def listed(section: Section, question: str | None = None) -> list[Condition]:
    """Return the conditions of the section's question, or of another about the same pairs."""
    rows = section.condition_rows(question)
    return [Condition(section, row, number) for number, row in enumerate(rows, 1)]


def in_summary(section: Section) -> list[Condition]:
    return [condition for condition in listed(section) if condition.is_clear][:MAX_IN_SUMMARY]


def on_new_people(shown: Sequence[Condition]) -> str:
    """Return the footnote to a table's marked rates."""
    lower = [f"{item.expected} rather than {item.rate}" for item in shown if item.expected]
    if not lower:
        return ""
    return f"* Picked as the worst of many. On new people, expect {', and '.join(lower)}."


def first_in_brief(conditions: list[Condition]) -> str:
    """Give the first clear one's rate and that of the rest, as the end of a sentence."""
    for item in conditions:
        if item.is_clear:
            return f"{item.rate_in_words} where {item.clause}, and {item.elsewhere} elsewhere"
    return ""
