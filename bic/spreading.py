"""Share the largest products and sorts among threads that the caller owns."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bic._types import Map


class _Own(threading.local):
    """The caller's threads never spread their own work, for which they would wait on each other."""

    map: Map = map


_own = _Own()


@contextmanager
def spreading(threaded_map: Map) -> Iterator[None]:
    """Spread what this thread asks of `bic` inside the block. No result changes."""
    earlier, _own.map = _own.map, threaded_map
    try:
        yield
    finally:
        _own.map = earlier


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def for_each(fill: Callable[[slice], None], parts: list[slice]) -> None:
    """Call a function that fills its own part of some array, perhaps in several threads."""
    deque((_own.map if len(parts) > 1 else map)(fill, parts), maxlen=0)
