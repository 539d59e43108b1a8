"""The geometry of the curves of error rates: each matcher's, and the gaps between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from covstudy.core.about import About
from covstudy.render.charts import Axis, Curve, CurveWithBand
from covstudy.render.numbers import rate_as_given
from covstudy.render.rows import Row, Rows

MOST_LABELS = 5  # A label such as 0.0001% takes a fifth of the axis.


class DecadeAxis(Axis):
    """A log axis in percent, with a tick at every power of ten."""

    @classmethod
    def over(cls, values: Iterable[float], label: str) -> "DecadeAxis":
        powers = [round(math.log10(value), 9) for value in values]
        last = math.ceil(max(powers))
        first = min(math.floor(min(powers)), last - 1)
        return cls(10.0**first, 10.0**last, label, log=True, percent=True)

    @cached_property
    def ticks(self) -> list[tuple[float, str]]:
        first, last = (round(math.log10(end)) for end in (self.low, self.high))
        step = math.ceil((last - first + 1) / MOST_LABELS)
        return [
            (self.at(10.0**power), rate_as_given(10.0**power) * ((last - power) % step == 0))
            for power in range(first, last + 1)
        ]


@dataclass(frozen=True)
class Chart:
    """Each line has its operating points in `marks`, and the study's own threshold in `rings`."""

    lines: Sequence[Curve]
    x: Axis
    y: Axis
    colours: Sequence[int]  # Each line's is the number of its matcher.
    marks: Sequence[Curve] = ()
    rings: Sequence[Curve] = ()


def chart(about: About, rows: Rows) -> Chart | None:
    """Return the detection error trade-off, or None if no threshold makes both kinds of error."""
    curves, has_halves = [], len(about["counts"]["gallery"]) > 1
    for own in rows("thresholds"):
        which = {"matcher": own["matcher"], "half": own["half"]}
        line = _line(own["matcher"] + f", half {own['half']}" * has_halves, rows("det", **which))
        if line.x:
            points = _line("", rows("operating_points", **which))
            curves.append((line, points, _line("", [own]), _colour(about, own["matcher"])))
    if not curves:
        return None
    lines, marks, rings, colours = zip(*curves, strict=True)
    drawn = [*lines, *marks, *rings]
    x = DecadeAxis.over((x for line in drawn for x in line.x), "False match rate")
    y = DecadeAxis.over((y for line in drawn for y in line.y), "Pooled false non-match rate")
    return Chart(lines, x, y, colours, marks, rings)


def differences(about: About, rows: Rows, of: str) -> Chart | None:
    """Return each later matcher's rate less the first's, if that is known at several targets."""
    first, *later = about["matchers"]
    target, x_label, y_label = {
        "rate": ("target_fmr", "False match rate", "Failure rate"),
        "fnir": ("target_fpir", "False alarms (FPIR)", "Misses (FNIR)"),
    }[of]
    lines: dict[str, Curve] = {}
    for name in later:
        points = rows("differences", first=first, second=name, of=of)
        points = [point for point in points if point[target] and point["low"] is not None]
        if len(points) > 1:
            gap, low, high = (
                [100 * p[key] for p in points] for key in ("difference", "low", "high")
            )
            targets = [point[target] for point in points]
            lines[name] = CurveWithBand(f"{name} less {first}", targets, gap, low, high, dots=True)
    if not lines:
        return None
    x = DecadeAxis.over((x for line in lines.values() for x in line.x), x_label)
    ends = [0, *(end for line in lines.values() for end in (*line.low, *line.high))]
    room = (max(ends) - min(ends)) / 20
    y = Axis(min(ends) - room, max(ends) + room, f"{y_label}: difference in points")
    zero = Curve("", [x.low, x.high], [0, 0], reference=True)
    return Chart([*lines.values(), zero], x, y, [*(_colour(about, name) for name in lines), 0])


def targets(points: Sequence[Row], column: str) -> list[float | None]:
    """Order a table's operating points: the study's own threshold, then from lenient to strict."""
    return sorted({point[column] for point in points}, key=lambda target: -(target or 1))


def _colour(about: About, matcher: str) -> int:
    return list(about["matchers"]).index(matcher)


def _line(label: str, rows: Sequence[Row]) -> Curve:
    """Join the rows that a log scale can show."""
    shown = [row for row in rows if row["fmr"] and row["fnmr"]]
    columns: Any = ([r.get(key) for r in shown] for key in ("fmr", "fnmr", "fnmr_low", "fnmr_high"))
    return Curve(label, *columns)
