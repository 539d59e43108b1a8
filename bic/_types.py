"""The array types and the two callables that the package passes around."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

#: Takes any slice of the probes and returns their distances, shape (n_rows, n_gallery).
#: The caller may overwrite the result, unless it is a view of another array.
Scorer = Callable[[slice], Floats]

#: Like the builtin ``map``: results come in order.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
