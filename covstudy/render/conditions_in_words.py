"""The sentences on a question's conditions: their rates, their evidence, and what is left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from covstudy.render import wording
from covstudy.render.clauses import advice_on, clause
from covstudy.render.glossary import Glossary, kind_words
from covstudy.render.numbers import count, percent
from covstudy.render.rows import About, Row

N_IN_BRIEF = 2
WHY_LOWER = "expect less, as a condition picked from many looks worse than it is"


@dataclass(frozen=True)
class Condition:
    """A row of `conditions.csv` in words. `lead`, `clause` and `outcome` make a sentence."""

    row: Row
    lead: str
    clause: str
    outcome: str
    saving: str
    advice: str
    evidence: str


def in_words(
    found: Sequence[Row],
    about: About,
    words: Glossary,
    covariates: pd.DataFrame,
    explained: Row | None = None,
) -> Iterator[Condition]:
    """Word one question's conditions. `covariates` has a row per image, or per row of a table.

    The one to be `explained`, if it is among them, says why its two rates differ.
    """
    unit = wording.unit(about)
    for place, row in enumerate(found):
        question = about["questions"][row["question"]]
        verb = kind_words(question["kind"], question["matchers"]).verb
        column = covariates[words.column_of(row["predictor"])]
        evidence = f"Seen: {percent(row['rate'])} of {_how_many(row['pairs'], question, unit)}"
        if row["rate_low"] is not None:
            evidence += f" (95% interval {percent(row['rate_low'])} to {percent(row['rate_high'])})"
        evidence += f"; {WHY_LOWER}." if row == explained else "."
        if question["kind"] != "false_match" and not (
            row["within"] == "holds" and _several_hold(found)
        ):
            evidence += f" {wording.within(row['within'], about)}"
        if unknown := int(column.isna().sum()):
            things = count(unknown, "row" if unit == "row" else "image")
            evidence = f"{evidence.strip()} It is not known for {things}, counted as without it."
        can_be_avoided = question["kind"] == "failure"
        yield Condition(
            row,
            "Otherwise, where" if place else "Where",
            clause(row, words, column, in_photos=unit == "pair"),
            f"{percent(row['rate_expected'])} of {unit}s {verb}.",
            _saving(found[: place + 1], question) if can_be_avoided else "",
            advice_on(row, words) if can_be_avoided else "",
            evidence.strip(),
        )


def most_shrunk(found: Sequence[Row], about: About) -> Row | None:
    """Return the condition whose expected rate lies furthest below the one seen, if one does.

    Those of failure go first, since a terminal shows no others.
    """
    shrunk = [row for row in found if percent(row["rate"]) != percent(row["rate_expected"])]
    shown = [row for row in shrunk if row["question"] in about["matchers"]]
    return max(shown or shrunk, key=lambda row: row["rate"] - row["rate_expected"], default=None)


def _how_many(n: int, question: Row, unit: str) -> str:
    """Round a count that was estimated from a sample."""
    if question.get("comparisons", 0) <= question["pairs"]:
        return count(n, unit)
    return f"about {count(float(f'{n:.2g}'), unit)}"


def _total(question: Row) -> int:
    return question["comparisons" if "comparisons" in question else "pairs"]


def _n_left(found: Sequence[Row], question: Row) -> int:
    """Count what meets none of these conditions."""
    return _total(question) - sum(row["pairs"] for row in found)


def _several_hold(found: Sequence[Row]) -> bool:
    """Whether several conditions hold within subjects, which is then said once for all."""
    return sum(row["within"] == "holds" for row in found) > 1


def closing(found: Sequence[Row], about: About) -> str:
    """Give the rate under none of one question's conditions."""
    question, unit = about["questions"][found[0]["question"]], wording.unit(about)
    verb = kind_words(question["kind"], question["matchers"]).verb
    total, left = _total(question), _how_many(_n_left(found, question), question, unit)
    lead = "With none of these conditions" if len(found) > 1 else "Without this condition"
    return f"{lead} ({left} of {count(total)}), {percent(found[-1]['rate_elsewhere'])} {verb}."


def within_all(found: Sequence[Row], about: About) -> str:
    """Say once of several conditions that they hold within subjects."""
    each = "Each" if all(row["within"] == "holds" for row in found) else "Unless noted, each"
    said = wording.within("holds", about).replace("This", f"{each} condition")
    return said if _several_hold(found) else ""


def in_brief(conditions: Sequence[Condition]) -> str:
    """Give the rates under the first few conditions and in the rest, as the end of a sentence."""
    return _first_rates([(item.row, item.clause) for item in conditions])


def rows_in_brief(found: Sequence[Row], words: Glossary, images: pd.DataFrame) -> str:
    """Do as `in_brief` for conditions on pairs of photos that are not worded in full."""
    columns = (images[words.column_of(row["predictor"])] for row in found)
    both = zip(found, columns, strict=True)
    return _first_rates([(row, clause(row, words, own, in_photos=True)) for row, own in both])


def _first_rates(clauses: Sequence[tuple[Row, str]]) -> str:
    shown = clauses[:N_IN_BRIEF]
    rates = [f"{percent(row['rate_expected'])} where {text}" for row, text in shown]
    return f"{'; otherwise '.join(rates)}; and {percent(shown[-1][0]['rate_elsewhere'])} elsewhere"


def _saving(so_far: Sequence[Row], question: Row) -> str:
    """Say what would be gained if the last one's pairs failed as seldom as those that it leaves."""
    row, n_left = so_far[-1], _n_left(so_far, question)
    # The failures that chance put under the condition are missing from the rest.
    elsewhere = row["rate_elsewhere"] + (row["rate"] - row["rate_expected"]) * row["pairs"] / n_left
    saved = row["pairs"] * (row["rate_expected"] - elsewhere) / question["events"]
    return f"Avoiding this could save {percent(saved)} of all failures." if saved > 0 else ""
