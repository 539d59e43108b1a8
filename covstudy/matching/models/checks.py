"""Tell a photo without a face from a model that no longer works, by a photo that worked before."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covstudy.core.arrays import Floats
from covstudy.core.errors import InputError
from covstudy.imagestats.decoding import Pixels
from covstudy.matching.models.model_runner import Answer

ModelCopy = Callable[[Pixels, str], Answer]  # A running copy, given a photo and its name.

CONTRACT = "It must take an RGB photo as a uint8 array, and return one vector, or None for no face."
REPEATS = 4  # Of the first photo that works, which show how far the model varies by itself.
CALLS_PER_CHECK = 200
FAILURE_COUNTS_AS = 20  # So many calls towards the next check.
ROUND_OFF = 1e-3  # Of a vector's length. A graphics card in half precision may vary by that.
MAX_CHANGE = 10  # Times the model's own variation, or round-off.


class ModelChanged(InputError):
    """The model's vectors changed during the study, so none of them can be trusted."""


class _Reference(NamedTuple):
    photo: Pixels
    image: str
    vector: Floats
    variation: float


def fatal_error(name: str, image: str, detail: str) -> InputError:
    return InputError(
        f"On {image}, {name} {detail}. Remove the cause, or leave that photo out with --exclude."
    )


def difference(vector: Floats, earlier: Floats) -> float:
    """Return how far a vector lies from an earlier one, as a share of that one's length."""
    if len(vector) != len(earlier):
        return np.inf
    scale = np.abs(earlier).max()  # Squares of huge or tiny numbers would not be finite.
    with np.errstate(over="ignore"):
        return float(np.linalg.norm((vector - earlier) / scale) / np.linalg.norm(earlier / scale))


class ModelChecks:
    """Calls the copies of one model, and raises `InputError` once one of them is broken."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reference: _Reference | None = None
        self._choosing_reference = threading.Lock()
        self._unchecked: Counter[ModelCopy] = Counter()
        self._differences: list[float] = []

    def answer(self, copy: ModelCopy, photo: Pixels, image: str) -> Answer:
        """Return a vector or a failure to acquire."""
        answer = self._call(copy, photo, image)
        if answer.kind == "exception":
            # One that does not come again, such as a timeout, says nothing about the photo.
            self.check(copy)
            answer = self._call(copy, photo, image)
        with self._choosing_reference:
            if self._reference is None and answer.vector is not None:
                first = _Reference(photo, image, answer.vector, 0)
                variation = max(self._difference_now(copy, first) for _ in range(REPEATS))
                self._reference = first._replace(variation=variation)
        self._unchecked[copy] += FAILURE_COUNTS_AS if answer.vector is None else 1
        if self._unchecked[copy] >= CALLS_PER_CHECK:
            self.check(copy)
        return answer

    def check(self, copy: ModelCopy) -> None:
        if (reference := self._reference) is None:
            return
        self._unchecked[copy] = 0
        if self._difference_now(copy, reference) > MAX_CHANGE * max(reference.variation, ROUND_OFF):
            raise ModelChanged(
                f"{self._name} gave two different vectors for {reference.image}, so its vectors "
                "cannot be compared with each other. Make it keep nothing from one call to the "
                "next, and load the same weights in every copy."
            )

    def notes(self) -> list[str]:
        """Say whether the same photo gave different vectors."""
        if self._reference is None or (most := max(self._differences)) <= ROUND_OFF:
            return []
        return [
            f"{self._name} gave different vectors in repeated calls on {self._reference.image}, "
            f"up to {most:.1%} of their length apart. Its results may not repeat."
        ]

    def _difference_now(self, copy: ModelCopy, reference: _Reference) -> float:
        answer = self._call(copy, reference.photo, reference.image)
        if answer.vector is None:
            raise InputError(
                f"{self._name} no longer works. It gave a vector for {reference.image} before, "
                f"and now it {answer.detail}. Remove the cause, and run it again."
            )
        self._differences.append(found := difference(answer.vector, reference.vector))
        return found

    def _call(self, copy: ModelCopy, photo: Pixels, image: str) -> Answer:
        answer = copy(photo, image)
        if answer.kind == "wrong form":
            raise InputError(f"On {image}, {self._name} {answer.detail}. {CONTRACT}")
        if answer.kind == "fatal":
            raise fatal_error(self._name, image, answer.detail)
        return answer
