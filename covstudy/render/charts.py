"""The geometry of the report's inline charts. The templates turn it into SVG.

A plotting library takes a sixth of a second for each of a study's hundreds of cards.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covstudy.render.numbers import date, is_missing, number, rate_as_given

# A card's plot, in units of its view box: 600 wide, with the rates above 0 and the rest to 250.
CARD_LEFT, CARD_WIDTH, CARD_BASE, CARD_HEIGHT = 20, 560, 140, 116
RATE_BASE, RATE_HEIGHT = -10, 120
RATE_TOPS = (1e-5, 1e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1)
FEW_IN_BIN = 30
HALF_DIGIT_WIDTH = 6
BOX_MIDDLES, BOX_HALF_HEIGHT = (164, 194), 10
# A line chart's plotting area, in units of its 420 x 300 view box.
PLOT_LEFT, PLOT_WIDTH, PLOT_BASE, PLOT_HEIGHT = 62, 338, 254, 242


@dataclass(frozen=True)
class Axis:
    """A range of values laid along a line."""

    low: float
    high: float
    label: str = ""
    log: bool = False
    percent: bool = False
    whole: bool = False  # Only whole numbers get ticks.

    def at(self, value: float) -> float:
        """Return where the value lies, from 0 to 1. Values beyond an end lie on it."""
        value = min(max(value, self.low), self.high)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @cached_property
    def ticks(self) -> list[tuple[float, str]]:
        """Return a few round values, each as its place and its text."""
        values = self._decades() if self.log else self._steps()
        slack = 1e-9 * (self.low if self.log else self.high - self.low)
        values = [value for value in values if self.low - slack <= value <= self.high + slack]
        texts = self._texts(values)
        return [(self.at(value), text) for value, text in zip(values, texts, strict=True)]

    def _steps(self) -> list[float]:
        rough = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
        step = max(step, 1) if self.whole else step
        return [
            n * step for n in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
        ]

    def _decades(self) -> list[float]:
        first, last = math.floor(math.log10(self.low)), math.ceil(math.log10(self.high))
        factors = (1, 2, 5) if self.high / self.low <= 60 else (1,)
        step = math.ceil((last - first) / 6)
        powers = [power for power in range(first, last + 1) if power % step == 0]
        return sorted(factor * 10.0**power for power in powers for factor in factors)

    def _texts(self, values: Sequence[float]) -> list[str]:
        if self.percent:
            return [rate_as_given(value) for value in values]
        for digits in range(3, 17):
            if len(set(texts := [number(value, digits) for value in values])) == len(values):
                break
        return texts


class DateAxis(Axis):
    """An axis of days since 1970, with its ticks where years, months, days or hours begin."""

    def _steps(self) -> list[float]:
        ends = np.round(np.array([self.low, self.high]) * 86_400).astype(int).astype("M8[s]")
        for unit in "YMDhms":
            first, last = ends.astype(f"M8[{unit}]")
            if (n_steps := (last - first).astype(int) - int(first < ends[0])) > 0:
                break
        most = 4 if unit in "YMD" else 2  # Times of day take room.
        moments = np.arange(first + int(first < ends[0]), last + 1, max(n_steps, 0) // most + 1)
        return (moments.astype("M8[s]").astype(int) / 86_400).tolist()

    def _texts(self, values: Sequence[float]) -> list[str]:
        return [date(value) for value in values]


def axis_of(distribution: Any) -> Axis:
    kind = DateAxis if distribution.unit == "date" else Axis
    return kind(float(distribution.low), float(distribution.high))


def axis_over(values: Iterable[float | None], label: str = "", **kind: bool) -> Axis:
    """Return an axis that holds the values. It starts at zero, unless they all lie far from it."""
    present = [value for value in values if value is not None and 0 <= value < math.inf]
    positive = [value for value in present if value > 0]
    low, high = min(present, default=0), max(positive, default=1)
    if kind.get("log"):
        low, high = min(positive, default=0.1) / 1.2, high * 1.2
    elif 0.6 * high < low < high:
        low, high = low - 0.1 * (high - low), high + 0.05 * (high - low)
    else:
        low, high = 0, high * 1.05
    return Axis(low, min(high, 1) if kind.get("percent") else high, label, **kind)


@dataclass(frozen=True)
class Curve:
    """One series of a line chart, with an interval at each point if `low` and `high` are given."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    dots: bool = False
    joined: bool = True
    reference: bool = False  # Grey and dashed.

    def path(self, x: Axis, y: Axis) -> str:
        return "M" + "L".join(f"{a} {b}" for a, b in self.points(x, y) or [(0, 0)])

    def points(self, x: Axis, y: Axis) -> list[tuple[float, float]]:
        pairs = zip(self.x, self.y, strict=True)
        return [(across(x.at(a)), up(y.at(b))) for a, b in pairs if not is_missing(b)]

    def intervals(self, x: Axis, y: Axis) -> str:
        return "".join(
            f"M{across(x.at(a))} {up(y.at(low))}V{up(y.at(high))}"
            for a, low, high in zip(self.x, self.low, self.high, strict=False)
            if not is_missing(low)
        )


class CurveWithBand(Curve):
    """A line whose intervals join into a band."""

    def intervals(self, x: Axis, y: Axis) -> str:
        edge = [*zip(self.x, self.high, strict=True), *[*zip(self.x, self.low, strict=True)][::-1]]
        return "M" + "L".join(f"{across(x.at(a))} {up(y.at(b))}" for a, b in edge) + "z"


def across(place: float) -> float:
    return round(PLOT_LEFT + place * PLOT_WIDTH, 1)


def up(place: float) -> float:
    return round(PLOT_BASE - place * PLOT_HEIGHT, 1)


def card_plot(distribution: Any) -> dict[str, Any]:
    """Return the paths and ticks of the rate per bin, a stacked histogram and two box plots.

    Group B stands on the baseline, where even its few failures can be compared by eye.
    """
    axis = axis_of(distribution)
    in_a, in_b = distribution.counts.tolist()
    tallest = max(a + b for a, b in zip(in_a, in_b, strict=True))
    heights_b = [math.ceil(b / tallest * CARD_HEIGHT) for b in in_b]
    heights = [
        b + math.ceil(a / tallest * CARD_HEIGHT) for a, b in zip(in_a, heights_b, strict=True)
    ]

    def x(value: float) -> int:
        return round(CARD_LEFT + axis.at(value) * CARD_WIDTH)

    boxes = zip(distribution.boxes.tolist(), BOX_MIDDLES, strict=True)
    box_a, box_b = (_box([x(value) for value in box], middle) for box, middle in boxes)
    remark = "; outliers in end bars" * bool(distribution.below or distribution.above)
    if not remark and not any(in_a[1:-1] + in_b[1:-1]):  # Quartiles of two values say nothing.
        remark = "; below, the share at the right"
        shares = (bins[-1] / sum(bins) for bins in (in_a, in_b))
        box_a, box_b = (
            _box([CARD_LEFT] * 3 + [round(CARD_LEFT + share * CARD_WIDTH)] * 2, middle)
            for share, middle in zip(shares, BOX_MIDDLES, strict=True)
        )
    ticks = [(round(CARD_LEFT + place * CARD_WIDTH), text) for place, text in axis.ticks]
    return _rate_dots(distribution) | {
        "bars_a": _bars(heights),
        "bars_b": _bars(heights_b),
        "box_a": box_a,
        "box_b": box_b,
        "tallest": tallest,
        "limit_marks": [x(limit) for limit in distribution.limits],
        "ticks": [x for x, _ in ticks],
        "labels": [(_inside_card(x, text), text) for x, text in ticks],
        "remark": remark,
        "in_days": distribution.unit == "days",
    }


def bin_sizes(distribution: Any) -> list[int]:
    """Return how many pairs each bin's rate rests on. Of a weighted sample, that is group A."""
    counts = distribution.counts
    return (counts[0] if distribution.weights[0] > 1 else counts.sum(axis=0)).tolist()


def _rate_dots(distribution: Any) -> dict[str, Any]:
    """Return a dot above each bar, as strokes of no length. Those of small bins are kept apart."""
    sizes, width = bin_sizes(distribution), CARD_WIDTH // len(distribution.rates)
    rates = {n: rate for n, rate in enumerate(distribution.rates.tolist()) if not is_missing(rate)}
    top = next(top for top in RATE_TOPS if top >= max(rates.values(), default=1))
    dots = {"dots": "", "few_dots": ""}
    for n, rate in rates.items():
        x, y = CARD_LEFT + n * width + width // 2, RATE_BASE - round(rate / top * RATE_HEIGHT)
        dots["dots" if sizes[n] >= FEW_IN_BIN else "few_dots"] += f"M{x}{y}h0"  # y is negative.
    return dots | {"top_rate": rate_as_given(top), "middle_rate": rate_as_given(top / 2)}


def _inside_card(x: int, text: str) -> int:
    """Move a centred label in from the edge, where a long one would be cut off."""
    margin = HALF_DIGIT_WIDTH * len(text)
    return min(max(x, margin), 2 * CARD_LEFT + CARD_WIDTH - margin)


def _bars(heights: Sequence[int]) -> str:
    width = CARD_WIDTH // len(heights)
    tops = "".join(f"V{CARD_BASE - height}h{width}" for height in heights)
    return f"M{CARD_LEFT} {CARD_BASE}{tops}V{CARD_BASE}z"


def _box(marks: Sequence[int], middle: int) -> str:
    first, lower, median, upper, last = marks
    top, height = middle - BOX_HALF_HEIGHT, 2 * BOX_HALF_HEIGHT
    box = f"M{lower} {top}H{upper}v{height}H{lower}z"
    return f"M{first} {middle}H{lower}M{upper} {middle}H{last}{box}M{median} {top}v{height}"


def shade(auc: float) -> str:
    """Return the class that colours an AUC: which group has the higher values, and by how much."""
    return f"{'a' if auc > 0.5 else 'b'}{min(5, 1 + int(abs(auc - 0.5) / 0.1))}"
