"""The summary's first words on each matcher: the rate to quote."""

from collections.abc import Iterator
from typing import NamedTuple

from covstudy.core.about import About
from covstudy.render import wording
from covstudy.render.numbers import count, impostor_rate, interval, rate
from covstudy.render.sections import Section


class HeadlineWords(NamedTuple):
    """The matcher's name, "fails on", `figure` and `rest` make a sentence. `details` follow it."""

    figure: str
    rest: str
    details: list[str]


def headline(section: Section) -> HeadlineWords:
    rates, about = section.rates, section.about
    if about.get("old_base"):
        among = f"of the {count(rates['pairs'])} {section.unit}s that were tested"
    elif about["kind"] == "run":
        among = "of a person's pairs"
    else:
        among = "of a subject's rows" if about["settings"]["clustered"] else "of the rows"
    limits = "" if _has_only_a_bound(section) else interval(rates, "rate", rate)
    rest = among + f" ({limits})" * bool(limits) + _threshold(section)
    return HeadlineWords(rate(rates["rate"]), f"{rest}.", list(_details(section)))


def _threshold(section: Section) -> str:
    """Give the threshold, and its false match rate."""
    if not (halves := section.rows("thresholds", matcher=section.name)):
        return ""
    fmr = " and ".join(impostor_rate(row["fmr"]) for row in halves if row["fmr"] is not None)
    if fmr and any(row["estimated"] for row in halves):
        fmr += ", estimated from a sample"
    return f", {wording.at_thresholds(halves, section.about)}" + f" (FMR {fmr})" * bool(fmr)


def _has_only_a_bound(section: Section) -> bool:
    return bool(section.rates.get("acquired")) and section.rates["fnmr"] is None


def _details(section: Section) -> Iterator[str]:
    rates, counts = section.rates, section.about["counts"]
    if _has_only_a_bound(section):
        at_least = f": only that at least {rate(rates['low'])} fail" if rates["low"] else ""
        yield (
            "There are too few impostor comparisons for the target to allow one false match, so "
            f"the rate at the target is not known{at_least}."
        )
    elif (fnmr := rates.get("fnmr")) is not None:
        if rate(fnmr) != rate(rates["rate"]):
            yield f"Pooled over all pairs, as other tools count, the FNMR is {rate(fnmr)}."
    elif rate(pooled := rates["all_pairs_rate"]) != rate(rates["rate"]):
        yield f"Pooled over all {section.unit}s, {rate(pooled)} fail."
    if "acquired" in rates and (n_empty := counts["distinct_pairs"] - rates["acquired"]):
        yield (
            f"It failed to acquire {count(n_empty, 'pair')}. That counts as failure here, but not "
            "in the FNMR."
        )
    if n_left_out := counts.get("left_out"):
        n_given = counts.get("templates", counts["images"]) + n_left_out
        yield (
            f"It has no score for {count(n_left_out, 'more image')} of the "
            f"{count(n_given)} given, which this rate leaves out."
        )


def criterion(about: About) -> str:
    """Say what success means, unless each matcher's headline does."""
    settings = about["settings"]
    is_plain = "threshold" in settings or (
        "fmr" in settings
        and all(about["questions"][name].get("fnmr") is not None for name in about["matchers"])
    )
    return "" if is_plain else wording.success(about)
