"""The words and the curves of `perturb`'s report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from covstudy.render.charts import Axis, Line, across, up
from covstudy.render.numbers import fixed
from covstudy.render.rows import About, Row, Rows

COSTS = (0, 0.05, 0.1, 0.2, 0.4)  # Where each deeper colour of a region begins.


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


def points(share: float) -> str:
    """Write a difference of two rates in percentage points."""
    return fixed(round(100 * share, 1) + 0.0, 1).removesuffix(".0")


def change(row: Row) -> str:
    """Say what a level does, and claim a rise or a fall only if the interval shows it."""
    rise, low, high = (points(row[key]) for key in ("rise", "rise_low", "rise_high"))
    if row["rise_low"] > 0:
        return f"failures rise by {rise} points ({low} to {high})"
    if row["rise_high"] < 0:
        return f"failures change by {rise} points ({low} to {high})"
    return f"no rise is shown, but one of {high} points cannot be ruled out"


def limit_sentences(matcher: str, rows: Rows) -> list[tuple[str, str, str]]:
    """Return each ordered factor, its limit in words, and what happens just past that."""
    said = []
    for row in rows("limits", matcher=matcher):
        words = FACTOR_WORDS[row["factor"]]
        curve = rows("response", matcher=matcher, factor=row["factor"])
        levels = [float(point["level"]) for point in curve]
        n_tolerated = 0 if row["limit"] is None else levels.index(row["limit"]) + 1
        texts = [level_text(row["factor"], point["level"]) for point in curve]
        if n_tolerated:
            limit = f"Tolerates {words.limit.format(texts[n_tolerated - 1])}."
        else:
            limit = f"{words.title}: no level is shown to be tolerated."
        said.append(
            (row["factor"], limit, _beyond(words, curve[n_tolerated:], texts[n_tolerated:]))
        )
    return said


def _beyond(words: FactorWords, curve: Sequence[Row], texts: Sequence[str]) -> str:
    """Describe the first level past the limit and, if it shows no harm, the first that does."""
    if not curve:
        return "That is the severest level tried."
    harmful = next((n for n, point in enumerate(curve) if point["rise_low"] > 0), 0)
    places = dict.fromkeys([0, harmful])
    return " ".join(f"At {words.at.format(texts[n])}, {change(curve[n])}." for n in places)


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


def cost_shade(row: Row) -> str:
    """Return the class that colours a region. Only a rise that is shown gets a colour."""
    return f"b{sum(row['rise'] > cost for cost in COSTS)}" if row["rise_low"] > 0 else "blank"


@dataclass(frozen=True)
class LevelAxis(Axis):
    """Levels at even steps, from the clean photo to the severest."""

    names: Sequence[str] = ()

    @cached_property
    def ticks(self) -> list[tuple[float, str]]:
        step = 1 + len(self.names) // 10
        return [(self.at(n), name) for n, name in enumerate(self.names)][::step]


class Band(Line):
    """A line whose intervals join into a band."""

    def intervals(self, x: Axis, y: Axis) -> str:
        edge = [*zip(self.x, self.high, strict=True), *[*zip(self.x, self.low, strict=True)][::-1]]
        return "M" + "L".join(f"{across(x.at(a))} {up(y.at(b))}" for a, b in edge) + "z"


def curves(factor: str, about: About, rows: Rows) -> tuple[list[Line], Axis, Axis]:
    """Return each matcher's rise over one factor's levels, and axes that all factors share."""
    lines: list[Line] = []
    for matcher in about["matchers"]:
        curve = rows("response", matcher=matcher, factor=factor)
        rise, low, high = (
            [0, *(100 * point[key] for point in curve)] for key in ("rise", "rise_low", "rise_high")
        )
        lines.append(Band(matcher, range(len(rise)), rise, low, high, dots=True))
    tolerance = 100 * about["experiment"]["tolerance"]
    lines.append(Line("Tolerance", [0, len(curve)], [tolerance] * 2, reference=True))
    names = ["clean", *(level_text(factor, point["level"]) for point in curve)]
    drawn = [row for row in rows("response") if row["factor"] != "cover"]
    least = min(0, *(100 * row["rise_low"] for row in drawn))
    most = max(2 * tolerance, *(100 * row["rise_high"] for row in drawn))
    x = LevelAxis(0, len(curve), FACTOR_WORDS[factor].unit, names=names)
    return lines, x, Axis(least, most, "Rise in failures, in points")
