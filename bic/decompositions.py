"""Eigen-decompositions that several engines, or several cut-offs of one, can share."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

import numpy as np

from bic._types import Floats


class Decompositions:
    """Remembers what is decomposed while it is `in_use`, which it may be in several threads.

    Engines that learn from one training set meet the same few scatter matrices, and decomposing
    them is most of their training. A matrix is known by its content, so no result changes.
    """

    def __init__(self) -> None:
        self._found: dict[bytes, tuple[Floats, Floats]] = {}
        self._locks: dict[bytes, Lock] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Serve the engines that this thread trains inside the block."""
        token = _IN_USE.set(self)
        try:
            yield
        finally:
            _IN_USE.reset(token)

    def of(self, matrix: Floats) -> tuple[Floats, Floats]:
        key = hashlib.sha256(np.ascontiguousarray(matrix).data).digest()
        with self._locks.setdefault(key, Lock()):
            if key not in self._found:
                values, vectors = self._found[key] = np.linalg.eigh(matrix)
                values.flags.writeable = vectors.flags.writeable = False
            return self._found[key]


_IN_USE: ContextVar[Decompositions | None] = ContextVar("decompositions", default=None)


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Return `numpy.linalg.eigh` of a matrix. The arrays may be shared, so do not edit them."""
    shared = _IN_USE.get()
    return shared.of(matrix) if shared else np.linalg.eigh(matrix)
