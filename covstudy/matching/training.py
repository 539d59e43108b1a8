"""Get a study ready to be judged: measure its images, train its engines, fix its comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import bic
from covstudy.arguments import Criterion, Source
from covstudy.arrays import Flags
from covstudy.errors import InputError
from covstudy.imagestats import Recipe
from covstudy.imagestats.measurements import Faces, describe_skipped, measure_faces, skipped_images
from covstudy.inputs.joins import ImageSet, OwnMatcher, gather, share_eyes
from covstudy.matching.matchers import (
    Matcher,
    ScoreList,
    Vectors,
    split_in_halves,
    train,
    training_sample,
)
from covstudy.matching.protocol import Comparisons
from covstudy.workers import Workers

METRICS = ("cosine", "euclidean")


@dataclass(frozen=True)
class Lineup:
    """Measured images, and matchers that are ready to compare them.

    Attributes
    ----------
    halves : list of Comparisons
        Two when the engines are cross-fitted, else one.
    matchers : dict of name to list
        Each matcher once per half. A built-in engine was trained on the other half.
    engines : dict of name to list
        The trained engines behind the built-in matchers, likewise.
    training : dict or None
        What the report says about the engines' training.
    """

    tested: ImageSet
    faces: Faces
    skipped: pd.DataFrame
    is_template: Flags
    halves: list[Comparisons]
    matchers: dict[str, list[Matcher]]
    engines: dict[str, list[bic.Engine]]
    training: dict[str, Any] | None

    def counts(self) -> dict[str, Any]:
        images = self.tested.images
        given = images["left_x"].notna() & self.faces.usable
        return {
            "images": len(images),
            "subjects": images["subject"].nunique(),
            "skipped": len(self.skipped),
            "normalized": sum(
                isinstance(file, str) and file.lower().endswith(".sfi") for file in images["file"]
            ),
            "eyes_given": (given & self.faces.eyes["left_x"].notna()).sum(),
            "eyes_detected": (~given & self.faces.eyes["left_x"].notna()).sum(),
            "gallery": [half.in_gallery.sum() for half in self.halves],
            "whole_gallery": all(half.whole_gallery for half in self.halves),
        }

    def check_supports(self, criterion: Criterion) -> None:
        if criterion.kind == "rank" and not all(half.whole_gallery for half in self.halves):
            raise InputError(
                "The scores list only some comparisons, so there are no ranks. Judge them with "
                "--fmr or --weakest, or list every probe against the whole gallery."
            )


def training_set(
    source: Source, tested: ImageSet, engines: Sequence[str], eyes: Source, **listing: Any
) -> ImageSet | None:
    if source is None:
        return None
    if not engines:
        raise InputError("--train serves the built-in engines. Name one with --matcher.")
    training = gather(source, **listing)
    share_eyes(eyes, training, tested)
    return training


def line_up(
    tested: ImageSet,
    own: Sequence[OwnMatcher],
    engines: Sequence[str],
    training: ImageSet | None,
    probes: Source,
    gallery: Source,
    recipe: Recipe,
    metric: str,
    seed: int,
    workers: Workers,
) -> Lineup:
    """Prepare `tested`, from which the images that take no part are removed."""
    if metric not in METRICS:
        raise InputError(f"--metric is {metric}. Give {' or '.join(METRICS)}.")
    if engines and tested.images["file"].isna().all():
        raise InputError(f"--matcher {engines[0]} needs the images. Give them as SOURCE.")
    for item in own:
        if engines and item.is_template.any():
            raise InputError(
                f"{item.file.name} compares with enrolled models, for which --matcher {engines[0]} "
                "has no images. Study the two apart."
            )
    _assign_roles(tested, probes, gallery)
    brought = {item.name: tested.matcher(item, metric) for item in own}
    comparisons = _comparisons(tested, brought)

    faces = measure_faces(tested.images, recipe, workers)
    skipped = skipped_images(tested.images, faces, tested.name)
    if len(skipped):
        tested.notes.append(f"{describe_skipped(skipped)} See skipped.csv.")
    if not own and len(skipped):  # An image that the user's matcher scored stays in the pairs.
        tested.keep(faces.usable)
        faces = faces.only_usable()
        comparisons = _comparisons(tested, brought)

    if probes is not None or (comparisons.is_probe != comparisons.in_gallery).any():
        tested.notes += _probes_without_a_mate(tested, comparisons)

    measured = faces.measured
    halves, about = [comparisons], None
    if training is not None:
        sets, about = _separate_training(training, tested, faces, recipe, seed, workers)
    elif engines:
        half = split_in_halves(comparisons.subject, measured, seed, tested.name)
        halves = [comparisons.restricted(half == number, half == number) for number in (0, 1)]
        samples = [
            training_sample(comparisons.subject, measured & (half != n), seed) for n in (0, 1)
        ]
        sets = [(faces.vectors[rows], comparisons.subject[rows]) for rows in samples]
        about = {"source": None, "images": [len(rows) for rows in samples]}
        _check_halves(comparisons, halves, tested.name)

    tasks = [(name, number) for name in engines for number in range(len(halves))]
    trained = iter(workers.map("Training")(lambda task: train(task[0], *sets[task[1]]), tasks))
    fitted: dict[str, list[bic.Engine]] = {name: [] for name in engines}
    for engine, (name, _) in zip(trained, tasks, strict=True):
        fitted[name].append(engine)
    matchers: dict[str, list[Matcher]] = {
        name: [Vectors(faces.vectors, measured, engine.scorer) for engine in per_half]
        for name, per_half in fitted.items()
    }
    matchers |= {name: [matcher] * len(halves) for name, matcher in brought.items()}

    is_template = np.zeros(len(tested.images), bool)
    for item in own:
        rows = tested.positions[item.name][item.is_template]
        is_template[rows[rows >= 0]] = True
    if is_template.any():
        tested.notes.append(
            f"Of the {len(is_template):,} entries counted as images, {is_template.sum():,} are "
            "enrolled models or unlabelled probes, under made-up names."
        )
    return Lineup(tested, faces, skipped, is_template, halves, matchers, fitted, about)


def _probes_without_a_mate(tested: ImageSet, comparisons: Comparisons) -> list[str]:
    alone = np.setdiff1d(np.flatnonzero(comparisons.is_probe), comparisons.pairs[0])
    if not len(alone):
        return []
    return [
        f"Of the {comparisons.is_probe.sum():,} probes, {len(alone):,} are compared with no image "
        f"of their own subject, such as {tested.images['image'].iloc[alone[0]]}. They make no "
        "pair, so the failure rate leaves them out."
    ]


def _assign_roles(tested: ImageSet, probes: Source, gallery: Source) -> None:
    """Mark probes and gallery. With one list given, the other is the rest of the images."""
    everything = np.ones(len(tested.images), bool)
    is_probe = everything if probes is None else tested.choose(probes)
    in_gallery = everything if gallery is None else tested.choose(gallery)
    if probes is None and gallery is not None:
        is_probe = ~in_gallery
    elif gallery is None and probes is not None:
        in_gallery = ~is_probe
    tested.images = tested.images.assign(is_probe=is_probe, in_gallery=in_gallery)
    tested.keep(tested.known_to_all() & (is_probe | in_gallery))
    if tested.images.empty:
        raise InputError(
            f"No image of {tested.name} is known to every matcher and list. Check that they "
            "describe the same images."
        )


def _comparisons(tested: ImageSet, brought: dict[str, ScoreList | Vectors]) -> Comparisons:
    is_probe, in_gallery = (tested.images[role].to_numpy() for role in ("is_probe", "in_gallery"))
    comparisons = Comparisons(tested.subject, is_probe, in_gallery)
    lists = {name: item for name, item in brought.items() if isinstance(item, ScoreList)}
    for item in lists.values():
        comparisons = comparisons.only(item.keys).restricted(is_probe, in_gallery)
    for name, item in lists.items():
        assert comparisons.listed is not None
        if len(lists) > 1 and len(comparisons.listed) < len(item.keys):
            tested.notes.append(
                f"Of the {len(item.keys):,} comparisons of {name}, the "
                f"{len(comparisons.listed):,} that every matcher scored are used."
            )
    if not comparisons.count_pairs(tested.name):
        raise InputError(
            f"{tested.name} gives no pair of images of one subject"
            f"{' that every matcher scored' if tested.positions else ''}. A study needs subjects "
            "with two or more images: check that the subjects are named as you meant."
        )
    if tested.images["subject"].nunique() < 2:
        raise InputError(
            f"{tested.name} has only one subject, {tested.images['subject'][0]}. A study needs "
            "several: give a folder with one folder per subject, or use --subject-pattern."
        )
    if not lists and not comparisons.has_impostors:
        raise InputError("The gallery holds only one subject. List several in --gallery.")
    return comparisons


def _check_halves(whole: Comparisons, halves: Sequence[Comparisons], where: str) -> None:
    for half in halves:
        lost_impostors = whole.has_impostors and not half.has_impostors
        if lost_impostors or not len(half.pairs[0]):
            raise InputError(
                f"{where} has too few subjects that are compared with each other to be split in "
                f"halves for training: one half has no {'impostors' if lost_impostors else 'pairs'}"
                ". Add subjects, or train on another set with --train."
            )


def _separate_training(
    training: ImageSet, tested: ImageSet, faces: Faces, recipe: Recipe, seed: int, workers: Workers
) -> tuple[list[tuple[np.ndarray, np.ndarray]], dict[str, Any]]:
    everything = np.ones(len(training.images), bool)
    sample = training_sample(training.subject, everything, seed)
    training.keep(np.isin(np.arange(len(everything)), sample))
    its_faces = measure_faces(training.images, replace(recipe, extra={}), workers)
    if len(skipped := skipped_images(training.images, its_faces, training.name)):
        training.notes.append(describe_skipped(skipped))
    tested.notes += [f"Training set: {note}" for note in training.notes]
    training.keep(its_faces.usable)
    its_faces = its_faces.only_usable()
    about = {
        "source": training.name,
        "images": [len(training.images)],
        "shared_images": len(set(its_faces.digest) & set(faces.digest)),
        "shared_subjects": len(set(training.images["subject"]) & set(tested.images["subject"])),
    }
    return [(its_faces.vectors, training.subject)], about
