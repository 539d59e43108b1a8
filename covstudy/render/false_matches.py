"""What the report says of false matches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from covstudy.render import conditions
from covstudy.render.cases import N_PEOPLE_SHOWN, closest_couples
from covstudy.render.numbers import count, impostor_rate, percent
from covstudy.render.rows import Line, Row, Tables
from covstudy.render.sections import MAX_GROUP_COLUMNS, Section

N_SHADES = 5
MIN_FOR_RATE_AMONG = 10  # People. Fewer make too few couples.


@dataclass(frozen=True)
class HeatMap:
    """One column's heat map. `cells` has each two levels in both orders."""

    column: str
    levels: list[str]
    cells: dict[tuple[str, str], Row]
    is_estimated: bool


def lines(section: Section) -> Iterator[Line]:
    for row in section.rows("concentration", matcher=section.matcher, stands_out=1):
        yield Line(_on_a_few(row), "false-matches")
    if rates := conditions.first_in_brief(conditions.listed(section)):
        yield Line(f"The false match rate is about {rates}.", "false-matches")


def concentration(section: Section) -> str:
    for row in section.rows("concentration", matcher=section.matcher):
        if row["stands_out"]:
            return _on_a_few(row, f" where chance gives {percent(row['share_by_chance'])}")
        return "They are not shown to fall on a few people."
    return ""


def _on_a_few(row: Row, by_chance: str = "") -> str:
    said = (
        f"A twentieth of the people ({count(row['subjects'])}) have {percent(row['share'])} of "
        f"the false matches{by_chance}"
    )
    if row["subjects"] >= MIN_FOR_RATE_AMONG and (row["rate_among"] or 0) > row["rate"]:
        said += f", and {impostor_rate(row['rate_among'])} of the comparisons among them match"
    return f"{said} (held-out estimates, with each couple of people counting once)."


def people_shown(section: Section) -> list[Row]:
    return section.rows("most_matched", matcher=section.matcher)[:N_PEOPLE_SHOWN]


def trends(section: Section) -> Iterator[Row]:
    """Yield the distinct findings, each with its `words` and the rates at its two ends."""
    for row in section.rows("false_match_findings", question=section.name):
        high = row["auc"] < 0.5
        worse, better = ("high_rate", "low_rate") if high else ("low_rate", "high_rate")
        yield row | {"worse": row[worse], "better": row[better], "words": section.trend(row, high)}


def heat_maps(section: Section) -> Iterator[HeatMap]:
    table = section.rows("false_matches_between", matcher=section.matcher)
    columns = list(dict.fromkeys(row["column"] for row in table))
    shown, others = columns[:MAX_GROUP_COLUMNS], columns[MAX_GROUP_COLUMNS:]
    for column in shown + [name for name in others if name == section.crossed_column]:
        own = [row for row in table if row["column"] == column]
        cells = {
            (row["level"], row["other_level"]): row | {"shade": _shade(row, section.rates["rate"])}
            for row in own
        }
        levels = list(dict.fromkeys([a for a, _ in cells] + [b for _, b in cells]))
        cells |= {(b, a): row for (a, b), row in cells.items()}
        yield HeatMap(column, levels, cells, any(row["estimated"] for row in own))


def _shade(cell: Row, overall: float) -> str:
    """Colour a rate whose interval excludes the overall one: a step for each doubling."""
    if cell["low"] is None or not overall or cell["low"] <= overall <= cell["high"]:
        return ""
    doublings = abs(math.log2(cell["rate"] / overall)) if cell["rate"] else N_SHADES
    return f"{'b' if cell['rate'] > overall else 'a'}{min(N_SHADES, 1 + int(doublings))}"


def how_many(section: Section) -> str:
    rates = section.rates
    rough = is_estimated(section.tables, section.matcher)
    matches = count(rates["false_matches"], "false match", "false matches")
    return (
        f"{'About ' * rough}{matches} in {count(rates['comparisons'], 'comparison')} of different "
        f"people ({impostor_rate(rates['rate'])})."
    )


def is_estimated(tables: Tables, matcher: str) -> bool:
    """Tell whether the count of all false matches comes from a sample."""
    return any(row["estimated"] for row in closest_couples(tables, matcher))
