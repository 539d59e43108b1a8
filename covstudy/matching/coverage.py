"""What a study covers when its matchers do not all know the same images and comparisons.

What one matcher scored and another left out stays in, as the other's failure to acquire.
Otherwise a matcher could do better by keeping silent about its hard cases.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from covstudy.arrays import Flags
from covstudy.inputs import Dataset, Scores
from covstudy.matching.matchers import Matcher
from covstudy.matching.protocol import Keys


def known_to_any(dataset: Dataset, matchers: Sequence[Matcher]) -> Flags:
    """Flag the images that some matcher can compare. Score lists, if any, decide alone."""
    lists = [matcher for matcher in matchers if isinstance(matcher.file, Scores)]
    known = np.any([_known(dataset, matcher) for matcher in lists or matchers], axis=0)
    if len(lists) < len(matchers):  # Only a list can compare with an enrolled model.
        known &= ~dataset.marked("template", False)
    return np.asarray(known) if matchers else np.ones(len(dataset), bool)


def count_left_out(given: Dataset, studied: Dataset, matchers: Sequence[Matcher]) -> int:
    """Count the images that were meant to take part, and that no matcher knows."""
    if studied.listed is None:
        return int((~known_to_any(given, matchers) & ~given.marked("template", False)).sum())
    return len({*studied.listed["probe"], *studied.listed["target"]} - {*studied.images["image"]})


def listed_by_any(dataset: Dataset, matchers: Sequence[Matcher]) -> Keys | None:
    """Return the ascending keys of the comparisons to study, or None if no matcher lists any.

    A list may leave out two kinds without blame, and they are then left out for all: a comparison
    that it holds in the other direction, and a non-mated one between images that it knows.
    """
    lists = [(m, keys) for m in matchers if (keys := m.listed(dataset)) is not None]
    if all(np.array_equal(keys, lists[0][1]) for _, keys in lists[1:]):
        return lists[0][1] if lists else None
    every = reduce(np.union1d, (keys for _, keys in lists))
    probe, target = np.divmod(every, len(dataset))
    is_mated, kept = dataset.subject[probe] == dataset.subject[target], np.ones(len(every), bool)
    for matcher, keys in lists:
        known = _known(dataset, matcher)
        lacking = np.flatnonzero(~np.isin(every, keys, assume_unique=True))
        first, second = probe[lacking], target[lacking]
        is_turned = np.isin(second * len(dataset) + first, keys, assume_unique=True)
        kept[lacking[is_turned | (~is_mated[lacking] & known[first] & known[second])]] = False
    return every[kept]


def coverage_notes(dataset: Dataset, listed: Keys | None, matchers: Sequence[Matcher]) -> list[str]:
    """Say what each matcher lacks, and what it scored in vain."""
    notes = []
    for matcher in matchers if len(matchers) > 1 else ():
        if n_images := np.count_nonzero(~_known(dataset, matcher)):
            notes.append(
                f"{matcher.name} lacks {n_images:,} of the {len(dataset):,} images. Their pairs "
                "count as its failures to acquire; to compare without them, --exclude them."
            )
        keys = matcher.listed(dataset) if listed is not None and len(dataset.entries) > 1 else None
        if keys is None or listed is None or np.array_equal(keys, listed):
            continue
        is_scored = np.isin(listed, keys, assume_unique=True)
        probe, target = np.divmod(listed[~is_scored], len(dataset))
        if n_mated := np.count_nonzero(dataset.subject[probe] == dataset.subject[target]):
            notes.append(
                f"{matcher.name} leaves out {n_mated:,} mated comparisons that another matcher "
                "lists. They count as its failures to acquire."
            )
        if is_scored.sum() < len(keys):
            notes.append(
                f"Of the {len(keys):,} comparisons of {matcher.name}, {is_scored.sum():,} are "
                "used, so that all matchers face the same ones."
            )
    return notes


def _known(dataset: Dataset, matcher: Matcher) -> Flags:
    entry = dataset.entries.get(matcher.name)
    return np.ones(len(dataset), bool) if entry is None else entry >= 0
