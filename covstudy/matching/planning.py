"""Settle which images take part in a study, and make its protocol."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covstudy.arguments import ImageList
from covstudy.arrays import Flags, Indices
from covstudy.errors import InputError
from covstudy.imagestats.measurements import Measurements
from covstudy.imagestats.unusable import with_skipped
from covstudy.inputs import Dataset, with_list
from covstudy.matching.matchers import Matcher
from covstudy.matching.protocol import Protocol

MIN_SUBJECTS_TO_CROSS_FIT = 4


def taking_part(
    dataset: Dataset,
    matchers: Sequence[Matcher],
    probes: ImageList | None = None,
    gallery: ImageList | None = None,
) -> Dataset:
    """Keep the probes and gallery images that every matcher knows, and refuse a hopeless study.

    With one list given, the other is the rest of the images.
    """
    for role, source in (("probe", probes), ("gallery", gallery)):
        dataset = dataset if source is None else with_list(dataset, role, source)
    roles = dict(dataset.marks)
    for role, other in (("probe", "gallery"), ("gallery", "probe")):
        if other in dataset.marks:
            roles.setdefault(role, ~dataset.marks[other])
    dataset = replace(dataset, marks=roles)
    _check_engines(dataset, [matcher for matcher in matchers if matcher.is_trained])
    has_role = dataset.marked("probe", True) | dataset.marked("gallery", True)
    dataset = dataset.take(np.all([has_role, *(e >= 0 for e in dataset.entries.values())], axis=0))
    if not len(dataset):
        raise InputError(
            f"No image of {dataset.name} is known to every matcher and list. Check that they "
            "describe the same images."
        )
    if dataset.has_file.any():  # Measuring them is slow, so refuse first.
        _everything(dataset, matchers)
    return dataset


def without_unusable(
    dataset: Dataset, measured: Measurements, matchers: Sequence[Matcher]
) -> tuple[Dataset, Measurements]:
    """List the unusable images, and drop them unless a matcher of the user's has scored them."""
    dataset = with_skipped(dataset, measured, "See skipped.csv.")
    if measured.usable.all() or not all(matcher.is_trained for matcher in matchers):
        return dataset, measured
    return dataset.take(measured.usable), measured.take(measured.usable)


def make_protocol(
    dataset: Dataset,
    measured: Measurements,
    matchers: Sequence[Matcher],
    cross_fit: bool,
    seed: int,
) -> Protocol:
    """Return who meets whom. To `cross_fit` engines, the subjects are split in halves."""
    whole = _everything(dataset, matchers)
    if not cross_fit:
        return whole
    protocol = replace(whole, half=_halves(whole.subject, measured.has_face, seed, dataset.name))
    for half in protocol.halves:
        lost_impostors = whole.has_impostors and not half.has_impostors
        if lost_impostors or not len(half.pairs[0]):
            raise InputError(
                f"{dataset.name} has too few subjects that are compared with each other to be "
                "split in halves for training: one half has no "
                f"{'impostors' if lost_impostors else 'pairs'}. Add subjects, or train on another "
                "set with --train."
            )
    return protocol


def protocol_notes(dataset: Dataset, protocol: Protocol, matchers: Sequence[Matcher]) -> list[str]:
    """Say what the protocol leaves out, and what it counts that is no image."""
    notes = []
    for matcher in matchers if len(dataset.entries) > 1 else ():
        keys = matcher.listed(dataset)
        if keys is not None and protocol.listed is not None and len(protocol.listed) < len(keys):
            notes.append(
                f"Of the {len(keys):,} comparisons of {matcher.name}, the "
                f"{len(protocol.listed):,} that every matcher scored are used."
            )
    if "probe" in dataset.marks or (protocol.is_probe != protocol.in_gallery).any():
        alone = np.setdiff1d(np.flatnonzero(protocol.is_probe), protocol.pairs[0])
        notes += [
            f"Of the {protocol.is_probe.sum():,} probes, {len(alone):,} are compared with no image "
            f"of their own subject, such as {example}. They make no pair, so the failure rate "
            "leaves them out."
            for example in dataset.images["image"].iloc[alone[:1]]
        ]
    if protocol.is_template.any():
        notes.append(
            f"Of the {len(dataset):,} entries counted as images, {protocol.is_template.sum():,} "
            "are enrolled models or unlabelled probes, under made-up names."
        )
    return notes


def _check_engines(dataset: Dataset, engines: Sequence[Matcher]) -> None:
    if engines and not dataset.has_file.any():
        raise InputError(f"--matcher {engines[0].name} needs the images. Give them as SOURCE.")
    if engines and dataset.marked("template", False).any():
        raise InputError(
            f"Your scores compare with enrolled models, for which --matcher {engines[0].name} has "
            "no images. Study the two apart."
        )


def _everything(dataset: Dataset, matchers: Sequence[Matcher]) -> Protocol:
    """Return all comparisons that every matcher can make, or refuse if they make no study."""
    roles = dataset.marked("probe", True), dataset.marked("gallery", True)
    protocol = Protocol(dataset.subject, *roles, dataset.marked("template", False))
    for matcher in matchers:
        if (keys := matcher.listed(dataset)) is not None:
            protocol = protocol.only(keys).restricted(*roles)
    if not protocol.count_pairs(dataset.name):
        raise InputError(
            f"{dataset.name} gives no pair of images of one subject"
            f"{' that every matcher scored' if dataset.entries else ''}. A study needs subjects "
            "with two or more images: check that the subjects are named as you meant."
        )
    if dataset.images["subject"].nunique() < 2:
        raise InputError(
            f"{dataset.name} has only one subject, {dataset.images['subject'][0]}. A study needs "
            "several: give a folder with one folder per subject, or use --subject-pattern."
        )
    if protocol.listed is None and not protocol.has_impostors:
        raise InputError("The gallery holds only one subject. List several in --gallery.")
    return protocol


def _halves(subject: Indices, usable: Flags, seed: int, where: str) -> Indices:
    """Return 0 or 1 per image. Each subject is in one half, and both get subjects with mates."""
    has_mates = np.bincount(subject, usable) > 1
    if has_mates.sum() < MIN_SUBJECTS_TO_CROSS_FIT:
        raise InputError(
            f"{where} has too few subjects with two or more images: {has_mates.sum()}. The engines "
            f"train on one half of the subjects and rank the other, which takes at least "
            f"{MIN_SUBJECTS_TO_CROSS_FIT}. Add subjects, or train on another set with --train."
        )
    shuffled = np.random.default_rng(seed).permutation(len(has_mates))
    half = np.empty(len(shuffled), np.intp)
    half[shuffled[np.argsort(~has_mates[shuffled], kind="stable")]] = np.arange(len(half)) % 2
    return half[subject]
