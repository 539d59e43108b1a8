"""The one error that users see, and the limits past which input is refused.

What the limits allow fits in 8 GiB, which `benchmarks/memory.py` measures.
"""

from collections.abc import Iterable

MAX_PIXELS = 100_000_000
MAX_IMAGES = 2_000_000
MAX_PAIRS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 400_000_000

# These hold for each 8 GiB of the machine's memory.
MAX_TEXT_BYTES = 2_500_000_000
MAX_NUMBERS_IN_VECTORS = 400_000_000
MAX_ONE_BY_ONE = 50_000_000
MAX_LISTED = 20_000_000


class InputError(ValueError):
    """Something that the user can mend. The message names the file, the place and the remedy."""


def refuse_beyond(limit: int, count: int, what: str, where: str, remedy: str) -> None:
    """Raise `InputError` if `where` holds more of `what` than the limit."""
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}. {remedy}")


def refuse_beyond_memory(limit: int, count: int, what: str, where: str, remedy: str) -> None:
    """Like `refuse_beyond`, for a limit that holds for each 8 GiB of the machine's memory."""
    if count > limit:
        import psutil

        times = max(1, round(psutil.virtual_memory().total / 2**33))
        refuse_beyond(limit * times, count, what, where, f"{remedy} More memory raises the limit.")


def some(names: Iterable[object], count: int = 8, *, quoted: bool = True) -> str:
    """List the first few names for a message, and say how many more there are."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:80]) if quoted else str(name) for name in names[:count])
    return f"{shown} and {len(names) - count:,} more" if len(names) > count else shown
