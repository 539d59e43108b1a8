"""What the summary says of the gate: passed, shown to be worse, or too few people to tell."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from covstudy.analysis.verification.fmr_ratio import FMR_TOLERANCE
from covstudy.analysis.verification.gate import MOST_PEOPLE
from covstudy.core.about import About, GateCheck
from covstudy.render.numbers import count, multiple, points, points_as_given, rate_as_given
from covstudy.render.rows import Rows
from covstudy.render.wording import listed


class GateWords(NamedTuple):
    outcome: Literal["passed", "worse", "unproven"]
    claim: str
    details: list[str]


def words(about: About, rows: Rows) -> GateWords:
    gate = about["gate"]
    if about.get("old_base"):
        return _as_of_format_1(about)
    if gate["passed"]:
        return GateWords("passed", "The gate passed.", list(_details(about, rows)))
    if worse := _worse(about):
        verb = "is" if len(worse) == 1 else "are"
        claim = f"The gate failed: {listed(worse)} {verb} shown to be worse."
        return GateWords("worse", claim, list(_details(about, rows)))
    reason = "too few people to tell" if _has_strangers(about, rows) else "it cannot tell"
    return GateWords("unproven", f"The gate failed: {reason}.", list(_details(about, rows)))


def _worse(about: About) -> list[str]:
    return list(dict.fromkeys(about["gate"]["fails_more"] + about["gate"]["matches_more"]))


def _details(about: About, rows: Rows) -> Iterator[str]:
    """Give the figures that decided each matcher's outcome."""
    gate = about["gate"]
    for name in list(about["matchers"])[1:]:
        own = [check for check in gate["checks"] if check["matcher"] == name]
        if name in gate["unproven"]:
            yield from _unproven([c for c in own if c["outcome"] != "passed"], about, rows)
        else:
            decisive = [check for check in own if check["outcome"] == "worse"] or own
            yield _sentence(decisive, about)


def _unproven(checks: list[GateCheck], about: About, rows: Rows) -> Iterator[str]:
    gate, name = about["gate"], checks[0]["matcher"]
    uncounted = [c for c in checks if c["of"] == "fmr_ratio" and not c["value"]]
    if checks[0]["outcome"] == "few_impostors":
        yield f"An FMR of {rate_as_given(about['settings']['fmr'])} allows no false match here."
    elif bounded := [check for check in checks if check["high"] is not None]:
        yield _sentence(bounded, about)
    if not _has_strangers(about, rows):
        yield "Without scores between different people, false matches cannot be compared: add some."
    elif uncounted:
        yield (
            f"Neither {gate['baseline']} nor {name} has a false match"
            if uncounted[0]["low"] is None
            else f"Only one of {gate['baseline']} and {name} has false matches, and too few"
        ) + " to compare. Gate at an equal false match rate instead, with --fmr."
    if needed := gate["people_needed"][name]:
        people = about["questions"][gate["baseline"]]["subjects"]
        yield (
            f"If the figures stay as they are, about {count(needed)} people with pairs would "
            f"settle it; this set has {count(people)}."
        )
    elif not uncounted:
        yield f"It lies so near the limit that {count(MOST_PEOPLE)} people might not settle it."


def _sentence(checks: list[GateCheck], about: About) -> str:
    *others, last = (_clause(check, about) for check in checks)
    clauses = ", ".join([*others, f"and {last}"]) if others else last
    return f"Against {about['gate']['baseline']}, {checks[0]['matcher']} {clauses}."


def _clause(check: GateCheck, about: About) -> str:
    """Give the end of the interval that decides, and the limit."""
    is_worse, is_ratio = check["outcome"] == "worse", check["of"] == "fmr_ratio"
    end = check["low"] if is_worse else check["high"]
    assert end is not None
    stem, verb = {
        "rate": ("fail", "fails"),
        "fnir": ("miss", "misses"),
        "fmr_ratio": ("match falsely", "matches falsely"),
    }[check["of"]]
    said = {"passed": f"{verb} at most", "worse": f"{verb} at least"}.get(
        check["outcome"], f"may {stem} up to"
    )
    where = " as a watchlist" * (check["of"] == "fnir")
    if target := check["target_fpir"]:
        where += f" at an FPIR of {rate_as_given(target)}"
    if end <= (1 if is_ratio else 0):
        return f"{verb} no more often{where}"
    limit = f"{FMR_TOLERANCE:g}" if is_ratio else points_as_given(about["gate"]["margin"])
    write, digits, unit = (
        (multiple, 3, "times as often") if is_ratio else (points, 2, "points more")
    )
    # Rounding only weakens the claim, and digits are added until it is on the limit's true side.
    figures = [write(end, math.floor if is_worse else math.ceil, n) for n in range(digits, 12)]
    is_over = check["outcome"] != "passed"
    figure = next((f for f in figures if (float(f) > float(limit)) == is_over), figures[0])
    return f"{said} {figure} {unit}{where} ({limit} allowed)"


def _has_strangers(about: About, rows: Rows) -> bool:
    """Tell whether the study has the non-mated comparisons that its gate needs."""
    return "threshold" not in about["settings"] or any(r["impostors"] for r in rows("thresholds"))


def _as_of_format_1(about: About) -> GateWords:
    """That gate asked for no proof, so its pass must not look like one of today's."""
    gate = about["gate"]
    if worse := _worse(about):
        said = f"Shown to be worse than {gate['baseline']}: {', '.join(worse)}."
        return GateWords("worse", "The gate failed.", [said])
    advice = "For proof, run `covstudy analyze` with --gate."
    return GateWords(
        "unproven", "The gate passed by an older rule, which asked for no proof.", [advice]
    )
