"""Models that take no time, or 10 ms."""

import time

from numpy.typing import NDArray


def at_once(photo: NDArray) -> NDArray:
    return photo[60:140:5, 50:120:8, 0].ravel() - 127.5


def embed(photo: NDArray) -> NDArray:
    """Wait, as for a graphics card."""
    time.sleep(0.01)
    return at_once(photo)
