"""Compare jets, and tell from their phases how far apart they were taken (CSU's PredictiveIter)."""

from typing import NamedTuple

import numpy as np

from bic._types import Floats
from bic.gabor import FREQUENCIES, Jets

MAX_STEPS = 10
SETTLED = 0.001  # The squared length of a step, in pixels, below which it is the last.

_FREQUENCIES = np.ascontiguousarray(FREQUENCIES, np.float32)
_TURNS_PER_PIXEL = np.ascontiguousarray(_FREQUENCIES.T)
_PRODUCTS = np.ascontiguousarray(_FREQUENCIES[:, [0, 0, 1]] * _FREQUENCIES[:, [0, 1, 1]])


class Polar(NamedTuple):
    """Jets of unit length. Phases are in turns, so that wrapping one is rounding."""

    magnitude: Floats
    phase: Floats

    @classmethod
    def of(cls, jets: Jets) -> "Polar":
        length = np.linalg.norm(jets, axis=-1, keepdims=True)
        return cls(abs(jets) / np.where(length > 0, length, 1), np.angle(jets) / (2 * np.pi))

    def take(self, index: int | slice | tuple) -> "Polar":
        return Polar(self.magnitude[index], self.phase[index])


def compare(a: Polar, b: Polar) -> tuple[Floats, Floats]:
    """Return the similarity of jets, which broadcast, and the displacement d from b to a.

    The similarity is Σ |a||b| cos(arg a - arg b - k·d), at most 1. From d = 0, each step is the
    weighted least-squares fit of k·d to the phase differences that remain, wrapped into ±π.
    """
    weight, difference = a.magnitude * b.magnitude, a.phase - b.phase
    shape = weight.shape[:-1]
    weight, difference = (part.reshape(-1, len(FREQUENCIES)) for part in (weight, difference))
    displacement = _displacement(weight, difference)
    difference -= displacement @ _TURNS_PER_PIXEL
    difference *= 2 * np.pi
    similarity = np.einsum("ij,ij->i", weight, np.cos(difference, out=difference))
    return similarity.reshape(shape), displacement.reshape(*shape, 2)


def _displacement(weight: Floats, difference: Floats) -> Floats:
    xx, xy, yy = (weight @ _PRODUCTS).T
    determinant = xx * yy - xy * xy
    inverse = np.array([yy, -xy, xx]) / np.where(determinant > 0, determinant, np.inf)
    found = np.zeros((2, len(weight)), np.float32)
    moving, remaining = np.arange(len(weight)), difference.copy()
    for _ in range(MAX_STEPS):
        remaining -= np.rint(remaining)
        along_x, along_y = ((remaining * weight) @ _FREQUENCIES).T
        step = inverse[:2] * along_x + inverse[1:] * along_y
        for total, part in zip(found, step, strict=True):
            total[moving] += part
        unsettled = np.flatnonzero(step[0] ** 2 + step[1] ** 2 >= SETTLED)
        if not len(unsettled):
            break
        if len(unsettled) < len(moving):
            weight, remaining = weight.take(unsettled, 0), remaining.take(unsettled, 0)
            inverse, step = inverse.take(unsettled, 1), step.take(unsettled, 1)
            moving = moving[unsettled]
        remaining -= step.T @ _TURNS_PER_PIXEL
    return found.T
