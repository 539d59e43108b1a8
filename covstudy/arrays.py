"""The kinds of array that the stages hand each other."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def spread(values: NDArray, where: Flags | Indices | slice, size: int) -> Floats:
    """Return an array of this size with the values in those places, and NaN elsewhere."""
    result = np.full(size, np.nan)
    result[where] = values
    return result
