"""What a study covers when its matchers do not all know the same images and comparisons.

What one matcher scored and another left out stays in, as the other's failure to acquire.
Otherwise a matcher could do better by keeping silent about its hard cases.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from covstudy.core.arrays import Flags
from covstudy.core.errors import InputError
from covstudy.inputs import Dataset
from covstudy.inputs.names import counted
from covstudy.inputs.pair_lists import listed_keys
from covstudy.matching.matchers import Matcher
from covstudy.matching.protocol import Keys, Protocol
from covstudy.matching.scores.cut_lists import ScoreSample, looks_cut
from covstudy.matching.scores.matchers import ScoreMatcher, hit_lists, score_matchers


def known_to_any(dataset: Dataset, matchers: Sequence[Matcher]) -> Flags:
    """Flag the images that some matcher can compare. Score lists, if any, decide alone."""
    lists = score_matchers(matchers)
    known = np.any([_known(dataset, matcher) for matcher in lists or matchers], axis=0)
    if len(lists) < len(matchers):  # Only a list can compare with an enrolled model.
        known &= ~dataset.marked("imageless", False)
    return np.asarray(known) if matchers else np.ones(len(dataset), bool)


def listed_by_any(dataset: Dataset, matchers: Sequence[Matcher]) -> tuple[Keys | None, bool]:
    """Return the ascending keys of the comparisons to study, or None if no matcher lists any.

    A list may leave out two kinds without blame, and they are then left out for all: a comparison
    that it holds in the other direction, and a non-mated one between images that it knows. But if
    that leaves few non-mated ones, each list keeps its own, and the flag that we return is False.
    """
    lists = [(m, keys) for m in score_matchers(matchers) if (keys := m.listed(dataset)) is not None]
    if all(np.array_equal(keys, lists[0][1]) for _, keys in lists[1:]):
        return lists[0][1] if lists else None, True
    every = reduce(np.union1d, (keys for _, keys in lists))
    probe, target = np.divmod(every, len(dataset))
    mirror = target * len(dataset) + probe
    is_mated = dataset.subject[probe] == dataset.subject[target]
    is_turned, is_unshared = np.zeros((2, len(every)), bool)
    for matcher, keys in lists:
        known = _known(dataset, matcher)
        lacking = np.flatnonzero(~np.isin(every, keys, assume_unique=True))
        turned = np.isin(mirror[lacking], keys, assume_unique=True)
        is_turned[lacking[turned]] = True
        lacking = lacking[~turned]
        is_unshared[lacking] |= ~is_mated[lacking] & known[probe[lacking]] & known[target[lacking]]
    # Where two lists hold a comparison in opposite directions, one of those must stay.
    is_turned &= (probe > target) | ~np.isin(mirror, every[is_turned], assume_unique=True)
    if 2 * is_unshared.sum() > np.count_nonzero(~is_mated & ~is_turned):
        return every[~(is_turned & is_mated)], False
    return every[~is_turned & ~is_unshared], True


def refuse_cut_lists(dataset: Dataset, matchers: Sequence[Matcher]) -> None:
    """Ask about a list that seems chosen by score, unless it has all that --pairs needs."""
    for matcher in score_matchers(matchers):
        if matcher.unlisted or matcher.lists_all:
            continue
        scores, subject = matcher.scores, matcher.subjects_of_names(dataset)
        if scores.imageless[scores.probe].all():  # Made-up names do not show what a list lacks.
            continue
        if dataset.listed and _has_all(matcher.listed(dataset), listed_keys(dataset), len(dataset)):
            continue
        sample = ScoreSample.of(scores, subject, matcher.sign)
        if np.isinf(sample.distance).any():  # It lists what did not match.
            continue
        if looks_cut(sample.take(~np.isnan(sample.distance))):
            raise InputError(
                f"{scores.name} looks cut by score: it seems to hold only the hits, or each "
                "probe's best few. Taken for a fair sample, it would give wrong error rates. If "
                "the comparisons that it lacks were made and did not match, give --unlisted "
                "no-match. If they were never made, give --unlisted absent."
            )


def _has_all(keys: Keys | None, needed: Keys, n_images: int) -> bool:
    assert keys is not None
    if (needed < 0).any():
        return False
    probe, target = np.divmod(needed[~np.isin(needed, keys)], n_images)
    return bool(np.isin(target * n_images + probe, keys).all())


def coverage_notes(dataset: Dataset, protocol: Protocol, matchers: Sequence[Matcher]) -> list[str]:
    """Say what each matcher lacks, and what it scored in vain."""
    listed = protocol.listed if dataset.listed is None else None
    notes = []
    if names := [matcher.name for matcher in hit_lists(matchers)]:
        n_probes, n_gallery = protocol.is_probe.sum(), protocol.in_gallery.sum()
        among = f"each of {n_probes:,} probes with a gallery of {n_gallery:,}"
        notes.append(
            f"The study compares {among if protocol.listed is None else 'the listed pairs'}. "
            f"What {' or '.join(names)} does not list counts as a comparison that did not match."
        )
    if not protocol.shares_impostors:
        notes.append(
            "The matchers list mostly different non-mated comparisons, so the false match rate of "
            "each list is over its own."
        )
    for name, entry in dataset.photos.entries.items() if dataset.templates else ():
        if len(lacking := dataset.photos.images["image"][entry < 0]):
            notes.append(
                f"{name} lacks {counted(lacking, dataset.photos.unit)}. Its templates are made of "
                "the others."
            )
    for matcher in matchers if len(matchers) > 1 else ():
        known = _known(dataset, matcher)
        if matcher.name not in names and (n_images := np.count_nonzero(~known)):
            them = "their member images" if dataset.templates else "them"
            notes.append(
                f"{matcher.name} lacks {n_images:,} of the {len(dataset):,} {dataset.unit}s. Their "
                "pairs count as its failures to acquire; to compare without them, "
                f"--exclude {them}."
            )
        if not isinstance(matcher, ScoreMatcher) or listed is None or len(dataset.entries) < 2:
            continue
        if (keys := matcher.listed(dataset)) is None or np.array_equal(keys, listed):
            continue
        probe, target = protocol.listed_images
        is_scored = np.isin(listed, keys, assume_unique=True)
        is_scored[~is_scored] = np.isin((target * len(dataset) + probe)[~is_scored], keys)
        is_skipped = ~is_scored & known[probe] & known[target]
        if n_mated := np.count_nonzero(protocol.listed_is_mated & is_skipped):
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
    return np.logical_or(*matcher.sides(dataset))
