"""What the summary says of two matchers: the verdict, their curves, and where they differ."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from covstudy.analysis.screening.questions import Loss
from covstudy.analysis.verification.comparison import BETTER, MIXED, NOT_SHOWN, WORSE
from covstudy.render import conditions
from covstudy.render.numbers import (
    count,
    impostor_rate,
    multiple,
    outwards,
    percent,
    points,
    rate,
    rate_as_given,
)
from covstudy.render.rows import Row
from covstudy.render.sections import Section

INTERVAL = "95% interval "  # Only the first of a kind is named.


class Verdict(NamedTuple):
    claim: str
    details: list[str]


def verdicts(sections: Sequence[Section]) -> Iterator[Verdict]:
    """Judge each later matcher against the first. `comparison.csv` has the other couples."""
    for versus in _against_the_first(sections):
        first, second = versus.rates["matchers"]
        rows = versus.rows("comparison", first=first, second=second)
        yield _verdict(rows[0], versus) if rows else Verdict("", [_disagreement(versus)])


def with_weak_spot(sections: Sequence[Section]) -> set[str]:
    """Return the matchers of which a verdict says where they lose."""
    return {name for v in _against_the_first(sections) for name in _where_they_differ(v)[0]}


def _against_the_first(sections: Sequence[Section]) -> list[Section]:
    first = next(iter(sections[0].about["matchers"]))
    return [s for s in sections if s.kind == "versus" and s.matcher == first]


def _verdict(row: Row, versus: Section) -> Verdict:
    settings = versus.about["settings"]
    along = versus.rows("differences", first=row["first"], second=row["second"])
    by_fmr, by_fpir = ([p for p in along if p[key]] for key in ("target_fmr", "target_fpir"))
    quoted = next((point for point in by_fmr if point["chosen"]), None)
    details = [*_as_watchlists(along, by_fpir, versus), _at_own_thresholds(row, versus)]
    if "threshold" in settings:
        details.append(_false_matches(row))
        # Where the first has no false match, the strictest known FMR is the nearest to its own.
        if quoted := quoted or next(reversed(by_fmr), None):
            details.append(f"At an equal {_place(quoted, versus)} it {_gap(quoted)}.")
    if "weakest" in settings:
        details.append(
            "Each fails its own weakest share, so this says little about their accuracy."
        )
    details += _along_the_curves(by_fmr, quoted, versus)
    if "where" in settings and (by_fmr or by_fpir):
        details.append(
            "Thresholds are set on the whole study, so an overall rate need not be the same for "
            "both in this subset."
        )
    if where := _where_they_differ(versus)[1]:
        details.append(where)
    on_pairs = _on_pairs(row, quoted if "threshold" in settings else None, by_fmr, versus)
    return Verdict(_claim(row, *on_pairs, by_fpir, versus), details)


def _claim(row: Row, verdict: str, where: str, by_fpir: list[Row], versus: Section) -> str:
    """Lead with the watchlist, if it shows what the pairs do not."""
    watched = {_judged(point): point for point in reversed(by_fpir) if point["fails_more"]}
    if len(watched) == 1 and verdict not in watched:
        ((as_watchlist, point),) = watched.items()
        but = f", but {verdict} on pairs" * (verdict in (BETTER, WORSE))
        return _is(row, as_watchlist, f" as a watchlist at an {_place(point, versus)}{but}")
    if verdict == MIXED:
        return f"Against {row['first']}, {row['second']} may only trade one error for the other."
    is_all_there_is = not by_fpir or list(watched or [NOT_SHOWN]) == [verdict]
    return _is(row, verdict, where or ("" if is_all_there_is else " on pairs"))


def _on_pairs(row: Row, equal: Row | None, by_fmr: list[Row], versus: Section) -> tuple[str, str]:
    """Return what is shown of the second matcher and, unless that holds all along, where."""
    verdict, settings = row["verdict"], versus.about["settings"]
    if equal and (verdict == MIXED or _judged(equal) not in (verdict, NOT_SHOWN)):
        return _judged(equal), f" at an equal {_place(equal, versus)}"
    if verdict != NOT_SHOWN and not row["fails_more"]:
        return verdict, " on false matches"
    is_unconfirmed = equal and _judged(equal) != verdict
    if not is_unconfirmed and {_judged(point) for point in by_fmr} <= {verdict, NOT_SHOWN}:
        return verdict, ""
    if "fmr" in settings:
        overall = "overall " * ("where" in settings)
        return verdict, f" at an {overall}FMR of {rate_as_given(settings['fmr'])}"
    return verdict, " at their own thresholds"


def _is(row: Row, verdict: str, where: str = "") -> str:
    than = "from" if verdict == NOT_SHOWN else "than"
    return f"{row['second']} is {verdict} {than} {row['first']}{where}."


def _judged(point: Row) -> str:
    return {point["second"]: WORSE, point["first"]: BETTER}.get(point["fails_more"], NOT_SHOWN)


def _at_own_thresholds(row: Row, versus: Section) -> str:
    start = "At their own thresholds it" if "threshold" in versus.about["settings"] else "It"
    of_pairs = " of the pairs" * ("open_set" in versus.tables)
    rates = f"{rate(row['second_rate'])}{of_pairs} against {rate(row['first_rate'])}"
    return f"{start} fails on {rates}: {_amount(row, INTERVAL)}."


def _gap(point: Row, label: str = "") -> str:
    return f"{'misses' if point['of'] == 'fnir' else 'fails'} {_amount(point, label)}"


def _amount(row: Row, label: str) -> str:
    """Write a difference as so many points more or less, and its interval in that sense."""
    sign, size = -1 if row["difference"] < 0 else 1, points(abs(row["difference"]))
    said = "just as often" if size == "0" else f"{size} points {'less' if sign < 0 else 'more'}"
    if row["low"] is None:
        return said
    if row["low"] < 0 < row["high"]:
        less, more = (points(end, math.ceil) for end in (-row["low"], row["high"]))
        limits = f"{less}{' points' * (size == '0')} less to {more} more"
    else:
        limits = outwards(*sorted([sign * row["low"], sign * row["high"]]))
        limits += " points" * (size == "0")
    doubt = ", which among so many questions may be chance" * _is_only_suggested(row)
    return f"{said} ({label}{limits}{doubt})"


def _is_only_suggested(row: Row) -> bool:
    return not row["fails_more"] and row["low"] is not None and row["low"] * row["high"] > 0


def _place(point: Row, versus: Section) -> str:
    settings = versus.about["settings"]
    if point["of"] == "fnir":
        said = f"FPIR of {rate_as_given(point['target_fpir'])}"
    elif point["chosen"] and "threshold" in settings:  # This one was measured, and is not round.
        said = f"FMR of {impostor_rate(point['target_fmr'])}"
    else:
        said = f"FMR of {rate_as_given(point['target_fmr'])}"
    return "overall " * ("where" in settings) + said


def _as_watchlists(along: list[Row], by_fpir: list[Row], versus: Section) -> Iterator[str]:
    own = [point for point in along if point["of"] == "fnir" and not point["target_fpir"]]
    places = [f"at their own thresholds it {_gap(point, INTERVAL)}" for point in own]
    for point in by_fpir[:1]:
        places.append(f"at an equal {_place(point, versus)} it {_gap(point, INTERVAL * (not own))}")
    if places:
        yield f"As a watchlist, {', and '.join(places)}."
    yield from _along_the_curves(by_fpir, next(iter(by_fpir), None), versus)


def _along_the_curves(along: list[Row], quoted: Row | None, versus: Section) -> list[str]:
    """Tell where the curves show something that the quoted point does not, and if they cross."""
    shown = [point for point in along if point["fails_more"]]
    if not shown:
        return []
    main = quoted if quoted in shown else shown[0]
    opposed = [point for point in along if point["difference"] * main["difference"] < 0]
    crossed = [point for point in opposed if point["fails_more"]]
    other = next(iter(crossed or filter(_is_only_suggested, opposed)), None)
    told = [point for point in (main, other) if point and point is not quoted]
    if not other and quoted and quoted["fails_more"] == main["fails_more"]:
        return []
    said = ", and ".join(f"at an {_place(point, versus)} it {_gap(point)}" for point in told)
    if not other:
        return [f"{said[0].upper()}{said[1:]}."]
    return [f"Their curves {'cross' if crossed else 'may cross'}{f': {said}' * bool(said)}."]


def _disagreement(versus: Section) -> str:
    rates = versus.rates
    said = f"{' and '.join(rates['matchers'])} disagree on {count(rates['pairs'], 'pair')}"
    return (
        said
        + f", of which {percent(rates['rate'])} go to {rates['matchers'][1]}" * bool(rates["pairs"])
        + "."
    )


def _where_they_differ(versus: Section) -> tuple[list[str], str]:
    """Say who loses, and where: the worse one or, if that is not known, either in its place."""
    both = versus.rates["matchers"]
    for worse, better in permutations(both):
        losses = conditions.listed(versus, Loss.name_of(worse, better))
        if rates := conditions.first_in_brief(losses):
            return [worse], f"Of the pairs that {better} gets right, {worse} fails {rates}."
    if rates := conditions.first_in_brief(conditions.listed(versus)):
        return both, f"Of the pairs on which they disagree, {both[1]} wins {rates}."
    return [], ""


def _false_matches(row: Row) -> str:
    if row["fmr_ratio"] is None:
        return "There are no false matches to compare."
    if row["fmr_ratio"] == float("inf"):
        return f"It has false matches, and {row['first']} has none."
    if not row["fmr_ratio"]:
        return f"It has no false matches, and {row['first']} has some."
    ratio = multiple(row["fmr_ratio"])
    said = "about as often" if float(ratio) == 1 else f"{ratio} times as often"
    if row["fmr_ratio_low"] is not None:
        limits = outwards(row["fmr_ratio_low"], row["fmr_ratio_high"], multiple)
        said += f" ({INTERVAL}{limits}{' times' * (float(ratio) == 1)})"
    return f"It matches falsely {said}."
