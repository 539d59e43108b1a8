"""The one error that users see, and the limits past which input is refused.

Each limit is meant to fit in 8 GiB, which `benchmarks/memory.py` checks.
"""

from collections.abc import Iterable

MAX_PIXELS = 100_000_000
MAX_IMAGES = 2_000_000
MAX_PAIRS = 50_000_000
MAX_LISTED = 20_000_000
MAX_COLUMNS = 20_000


class InputError(ValueError):
    """Something that the user can mend. The message names the file, the place and the remedy."""


def refuse_beyond(limit: int, count: int, what: str, where: str, remedy: str) -> None:
    """Raise `InputError` if `where` holds more of `what` than the limit."""
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}. {remedy}")


def some(names: Iterable[object], count: int = 8, *, quoted: bool = True) -> str:
    """List the first few names for a message, and say how many more there are."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:80]) if quoted else str(name) for name in names[:count])
    return f"{shown} and {len(names) - count:,} more" if len(names) > count else shown
