"""What a matcher tolerates, in words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from covstudy.core.about import Experiment
from covstudy.render.numbers import impostor_rate, outwards, points
from covstudy.render.rows import Row, Rows


class FactorWords(NamedTuple):
    """How a factor is spoken of. {} stands for a level."""

    title: str
    unit: str
    limit: str  # Fits "Tolerates ___".
    at: str  # Fits "At ___, failures rise".
    method: str


FACTOR_WORDS = {
    "blur": FactorWords(
        "Blur",
        "Gaussian σ, in % of the eye distance",
        "blur up to a σ of {}% of the eye distance",
        "{}%",
        "Blur was Gaussian.",
    ),
    "resolution": FactorWords(
        "Resolution",
        "Pixels between the eyes",
        "faces down to {} pixels between the eyes",
        "{} pixels",
        "To lower the resolution, a photo was reduced by area means and enlarged again "
        "bicubically; a face that was smaller already stayed as it was.",
    ),
    "jpeg": FactorWords(
        "Compression",
        "JPEG quality",
        "JPEG compression down to quality {}",
        "quality {}",
        "A face with over 70 pixels between the eyes was reduced to that for JPEG compression, and "
        "enlarged again.",
    ),
    "noise": FactorWords(
        "Noise",
        "SD of the noise, in grey levels",
        "noise up to an SD of {} grey levels",
        "an SD of {}",
        "Noise was Gaussian and alike in the three colours, in grains of a 70th of the eye "
        "distance or of one pixel, whichever is larger.",
    ),
    "gain": FactorWords(
        "Gain",
        "Multiplier of the brightness",
        "a change of brightness to {} times the original",
        "{} times",
        "Gain multiplied every pixel's value.",
    ),
    "side-light": FactorWords(
        "Side light",
        "Share of the brightness lost across the face",
        "side light that takes up to {} of the brightness across the face",
        "{}",
        "Under side light, brightness fell evenly from the face's left edge in the image to its "
        "right edge.",
    ),
    "cover": FactorWords(
        "Covering",
        "Region in flat grey",
        "",
        "{}",
        "A covered region of the thesis was filled with mid-grey.",
    ),
}


def change(row: Row) -> str:
    """Say what a level does, and claim a rise or a fall only if the interval shows it."""
    rise, high = points(row["rise"]), points(row["rise_high"], math.ceil)
    limits = outwards(row["rise_low"], row["rise_high"])
    if row["rise_low"] > 0:
        return f"failures rise by {rise} points ({limits})"
    if row["rate"] == 1:
        return "every pair fails"
    if row["rise_high"] < 0:
        return f"failures change by {rise} points ({limits})"
    return f"no rise is shown, but one of up to {high} points cannot be ruled out"


def limit_sentences(matcher: str, rows: Rows) -> list[tuple[str, str, str]]:
    """Return each ordered factor, a matcher's limit in words, and what happens around that."""
    said = []
    for factor in (row["factor"] for row in rows("limits", matcher=matcher)):
        words, own = FACTOR_WORDS[factor], {"matcher": matcher, "factor": factor}
        judged = {row["level"]: row for row in rows("tolerated", **own)}
        curve = [row | judged[row["level"]] for row in rows("response", **own)]
        tolerated = [level for level in curve if level["within_limit"]]
        if tolerated:
            limit = f"Tolerates {words.limit.format(level_text(factor, tolerated[-1]['level']))}."
        else:
            limit = f"{words.title}: no level is shown to be tolerated."
        beyond = curve[len(tolerated) :]
        around = [] if beyond else ["That is the severest level tried."]
        around += [_effect(level) for level in _worth_saying(tolerated, beyond)]
        said.append((factor, limit, " ".join(around)))
    return said


def _worth_saying(tolerated: Sequence[Row], beyond: Sequence[Row]) -> list[Row]:
    """Pick the last rise within the limit, the first level past it, and the first harm past it."""
    within = [level for level in tolerated if level["rise_low"] > 0][-1:]
    harmful = [level for level in beyond if level["rise_low"] > 0 or level["rate"] == 1][:1]
    return [*within, *beyond[:1], *(level for level in harmful if level is not beyond[0])]


def _effect(level: Row) -> str:
    """Say what a level does, with its false matches if only they keep it from being tolerated."""
    at = FACTOR_WORDS[level["factor"]].at.format(level_text(level["factor"], level["level"]))
    sentence = f"At {at}, {change(level)}."
    if level["ruled_out_by"] == "false_matches":
        sentence += f" There, the false match rate is {impostor_rate(level['fmr'])}."
    return sentence


def few_successes_sentence(matcher: str, experiment: Experiment, rows: Rows) -> str:
    """Say how much less than the tolerance a limit allows this matcher, if it does."""
    allowed = next((row["loss_allowed"] for row in rows("tolerated", matcher=matcher)), 0)
    if allowed >= experiment["tolerance"] or not allowed:
        return ""
    most = points(allowed, math.floor)
    sentence = f"So few succeed that a limit must rule out a rise of over {most} points."
    if allowed < experiment["least_rise_high"] <= experiment["tolerance"]:
        sentence += " Where no pair changes, that takes more subjects than these."
    return sentence


def level_text(factor: str, level: str) -> str:
    return f"{100 * float(level):g}%" if factor == "side-light" else level


def cover_sentence(matcher: str, rows: Rows) -> str:
    covers = rows("response", matcher=matcher, factor="cover")
    costly = sorted((row for row in covers if row["rise_low"] > 0), key=lambda row: -row["rise"])
    if not costly:
        return "Covering a region is not shown to raise failures." if covers else ""
    worst, *rest = costly
    costs = "".join(f"; the {_region(row)}, by {points(row['rise'])}" for row in rest)
    others = ", ".join(_region(row) for row in covers if row not in costly)
    unshown = f" No rise is shown for: {others}." if others else ""
    first = f"Covering the {_region(worst)} raises failures by {points(worst['rise'])} points"
    return f"{first}{costs}.{unshown}"


def _region(row: Row) -> str:
    return row["level"] + " side" * (row["level"] in ("left", "right"))
