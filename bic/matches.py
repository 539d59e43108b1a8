"""The impostor comparisons within a threshold, which may be too many to hold."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Ints, Map, Scorer
from bic.blocks import Labels, Rows
from bic.closest import Listed, joined
from bic.quantile import Bracket
from bic.triangle import Triangle, choose_walk

MAX_HELD = 2**24

#: Takes the probe and gallery positions of false matches, and 1 to count them or -1 to undo that.
OnMatches = Callable[[Ints, Ints, int], None]


class MatchCounter:
    """Counts false matches as they pass, while only a bracket around the threshold is known.

    Those below the bracket are handed on at once, and those inside it wait for the threshold.
    Without a bracket nothing is offered, and `finish` has all to do.
    """

    def __init__(
        self, bracket: Bracket | None, symmetric: bool, on_matches: OnMatches | None
    ) -> None:
        self._low, self._high = np.array(bracket or (-np.inf, np.nan), np.float64)
        self._symmetric, self._on_matches = symmetric, on_matches
        self._held: list[Listed] = []
        self._n_held = self._count = 0

    def add(self, listed: Listed) -> None:
        """Take a share of all the comparisons up to the top of the bracket."""
        is_sure = listed.distance < self._low
        self._hand_on(listed.take(is_sure), 1)
        self._held.append(listed.take(~is_sure))
        self._n_held += len(self._held[-1].distance)
        if self._n_held > MAX_HELD:
            self._held.clear()

    def finish(self, threshold: float, again: Callable[[float], Iterable[Listed]]) -> int:
        """Return the count. If the bracket missed or held too many, call `again` for a pass."""
        limit = np.float64(threshold)
        if limit < self._low:
            for part in again(float(self._low)):
                self._hand_on(part.take((limit < part.distance) & (part.distance < self._low)), -1)
        else:
            is_held = limit <= self._high and self._n_held <= MAX_HELD
            for part in self._held if is_held else again(threshold):
                self._hand_on(part.take((self._low <= part.distance) & (part.distance <= limit)), 1)
        return self._count

    def _hand_on(self, matches: Listed, sign: int) -> None:
        self._count += sign * len(matches.distance)
        if self._on_matches:
            self._on_matches(*_directed(matches, self._symmetric), sign)


def false_matches(
    scorer: Scorer,
    probe_subjects: ArrayLike,
    gallery_subjects: ArrayLike,
    threshold: float,
    *,
    symmetric: bool = False,
    map: Map = map,
) -> Iterator[tuple[Ints, Ints]]:
    """Yield, block by block, the probe and gallery positions of impostors within the threshold.

    With the `symmetric` given to `search`, they number exactly its ``fmr * n_impostors``:
    (a, b) and (b, a) then come together, whatever the round-off.
    """
    labels = Labels.of(probe_subjects, gallery_subjects, symmetric)
    for matches in impostors_within(choose_walk(scorer, labels), labels, map, threshold):
        yield _directed(matches, symmetric)


def impostors_within(
    walk: Rows | Triangle, labels: Labels, map: Map, bound: float
) -> Iterable[Listed]:
    """Make a pass that only lists the impostor comparisons that are at most this far."""
    tasks = walk.tasks(np.ones(len(labels.probes), bool))
    return map(partial(_within, walk, labels, bound), tasks)


def _within(walk: Rows | Triangle, labels: Labels, bound: float, task: Any) -> Listed:
    parts = []
    for tile in walk.tiles(task):
        labels.hide_mates(tile)
        parts.append(labels.each_once(tile).within(bound))
    return joined(parts)


def _directed(listed: Listed, symmetric: bool) -> tuple[Ints, Ints]:
    probe, target = listed.probe, listed.target
    sides = ([probe, target], [target, probe]) if symmetric else ([probe], [target])
    return np.concatenate(sides[0], dtype=np.intp), np.concatenate(sides[1], dtype=np.intp)
