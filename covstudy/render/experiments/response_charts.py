"""The geometry of `perturb`'s curves, and the colours of its covered regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from covstudy.core.about import About
from covstudy.render.charts import Axis, Curve, CurveWithBand
from covstudy.render.experiments.tolerances import FACTOR_WORDS, level_text
from covstudy.render.rows import Row, Rows

COSTS = (0, 0.05, 0.1, 0.2, 0.4)  # Where each deeper colour of a region begins.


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


def curves(factor: str, about: About, rows: Rows) -> tuple[list[Curve], Axis, Axis]:
    """Return each matcher's rise over one factor's levels, and axes that all factors share."""
    lines: list[Curve] = []
    for matcher in about["matchers"]:
        curve = rows("response", matcher=matcher, factor=factor)
        rise, low, high = (
            [0, *(100 * point[key] for point in curve)] for key in ("rise", "rise_low", "rise_high")
        )
        lines.append(CurveWithBand(matcher, range(len(rise)), rise, low, high, dots=True))
    tolerance = 100 * about["experiment"]["tolerance"]
    lines.append(Curve("Tolerance", [0, len(curve)], [tolerance] * 2, reference=True))
    names = ["clean", *(level_text(factor, point["level"]) for point in curve)]
    drawn = [row for row in rows("response") if row["factor"] != "cover"]
    least = min(0, *(100 * row["rise_low"] for row in drawn))
    most = max(2 * tolerance, *(100 * row["rise_high"] for row in drawn))
    x = LevelAxis(0, len(curve), FACTOR_WORDS[factor].unit, names=names)
    return lines, x, Axis(least, most, "Rise in failures, in points")
