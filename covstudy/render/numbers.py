"""How numbers and names are written. Those in `FILTERS` are filters in the templates."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from pathlib import PureWindowsPath
from typing import Any

MISSING = "–"
SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Rounding = Callable[[float], int]  # `round`, `math.floor` or `math.ceil`.


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def percent(share: float | None, decimals: int = 0) -> str:
    """Write a share with enough digits that only none is 0%, and only all is 100%."""
    if share is None or is_missing(share):
        return MISSING
    if 0 < share < 1e-8:
        return "<0.000001%"
    share = round(share, 14)  # Or round-off would decide which way a half goes.
    margin = 100 * min(abs(share), abs(1 - share))
    if margin > 1e-12:
        margin = float(f"{margin:.2g}") if share < 0.5 else margin  # Or 0.0999 gives 0.100.
        decimals = max(decimals, (share < 0.5) - math.floor(math.log10(margin)))
        return f"{100 * share:.{decimals}f}%".replace("-", "−")
    return f"{100 * share:.0f}%"


def rate(share: float | None) -> str:
    """Write a rate to quote, which has a decimal even where it is large."""
    return percent(share, 1)


def rate_as_given(share: float) -> str:
    """Write a rate that the user chose, with all its digits and no more."""
    return f"{100 * share:.12f}".rstrip("0").rstrip(".") + "%"


def impostor_rate(share: float | None) -> str:
    """Write a measured FMR or FPIR, so that one which meets a round target reads as that does."""
    text = percent(share)
    return text.removesuffix("%").rstrip("0").rstrip(".") + "%" if "." in text else text


def points(share: float, rounding: Rounding = round, digits: int = 2) -> str:
    """Write a difference of rates in percentage points, like a `rate`: only none is 0."""
    return _significant(round(100 * share, 9), rounding, digits, least_decimals=1)


def signed_points(share: float, rounding: Rounding = round) -> str:
    text = points(share, rounding)
    return "+" * (share > 0 and text != "0") + text


def points_as_given(share: float) -> str:
    return rate_as_given(share).removesuffix("%")


def multiple(value: float, rounding: Rounding = round, digits: int = 3) -> str:
    """Write a ratio of two matchers' false match rates."""
    return _significant(value, rounding, digits) if math.isfinite(value) else "∞"


def _significant(value: float, rounding: Rounding, digits: int, least_decimals: int = 0) -> str:
    if not value:
        return "0"

    def decimals(of: float) -> int:
        return max(least_decimals, digits - 1 - math.floor(math.log10(abs(of))))

    scale = 10 ** decimals(value)
    # Round-off, as in 100 * 0.07, must not count as something to round up.
    rounded = rounding(round(value * scale, 9)) / scale
    return fixed(rounded, decimals(rounded))


def times(value: float) -> str:
    """Write a ratio of two groups' rates, so that one near 1 shows on which side it lies."""
    if not 0.1 <= value < 1.1:
        return number(value, 2)
    return fixed(value, next((n for n in range(2, 6) if round(value, n) != 1), 2))


def outwards(low: float, high: float, write: Callable[[float, Rounding], str] = points) -> str:
    """Write an interval that is held against a margin. Rounding never makes it narrower."""
    return f"{write(low, math.floor)} to {write(high, math.ceil)}"


def between(low: float, high: float, write: Callable[[float], str] = percent) -> str:
    """Write the two ends of an interval. A percent sign stands once."""
    return f"{write(low).removesuffix('%')} to {write(high)}"


def interval(row: Mapping[str, Any], name: str, write: Callable[[float], str] = percent) -> str:
    """Write a column's interval, from `NAME_low` and `NAME_high`, or `low` and `high`.

    It is empty if there is none.
    """
    low, high = (row[f"{name}_{end}" if f"{name}_{end}" in row else end] for end in ("low", "high"))
    return "" if is_missing(low) else f"95% interval {between(low, high, write)}"


def estimate(row: Mapping[str, Any], name: str, write: Callable[[float], str] = percent) -> str:
    """Write a column's value, and then its interval if it has one."""
    limits = interval(row, name, write)
    return write(row[name]) + f" ({limits})" * bool(limits)


def p_value(p: float | None) -> str:
    if p is None or is_missing(p):
        return MISSING
    if p < 1e-300:
        return "<10⁻³⁰⁰"
    if p >= 0.001:
        return f"{p:#.3g}" if 0.0495 <= p < 0.0505 else f"{p:#.2g}"
    mantissa, exponent = f"{p:.1e}".split("e")
    return f"{mantissa}×10{str(int(exponent)).translate(SUPERSCRIPT)}"


def number(value: float | None, digits: int = 3) -> str:
    if value is None or is_missing(value):
        return MISSING
    text = f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "−")


def date(days: float) -> str:
    """Write days since 1970 as a date, with the time unless that is midnight."""
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))
    return moment.isoformat(" ").removesuffix(":00").removesuffix(" 00:00")


def in_unit(value: float, unit: str) -> str:
    """Write a number, a "date", or a number of "days"."""
    if unit == "date":
        return date(value)
    return f"{number(value)} {unit.removesuffix('s') if abs(value) == 1 else unit}".strip()


def fixed(value: float | None, decimals: int = 2) -> str:
    return MISSING if is_missing(value) else f"{value:.{decimals}f}".replace("-", "−")


def count(value: float | None, noun: str = "", plural: str = "") -> str:
    """Write "1 pair" or "1,200 pairs"."""
    if is_missing(value):
        return MISSING
    noun = noun if value == 1 or not noun else plural or f"{noun}s"
    return f"{value:,.0f} {noun}".strip()


def short_name(name: str | None) -> str:
    """Shorten an absolute path to its last folder and file: reports get passed around."""
    if not name:
        return MISSING
    path = PureWindowsPath(name)  # It takes both kinds of slash.
    return "/".join(path.parts[1:][-2:]) if path.anchor else name


FILTERS = {
    function.__name__: function
    for function in (
        percent,
        rate,
        rate_as_given,
        impostor_rate,
        points,
        signed_points,
        points_as_given,
        estimate,
        between,
        p_value,
        number,
        fixed,
        count,
        short_name,
    )
}
