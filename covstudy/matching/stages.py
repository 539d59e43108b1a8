"""The early stages that `run` and the experiments share, which hand a `Setup` from one to the next.

They run in this order: `read_setup`, `taking_part`, `measure`, `embed`, `fused`, and
`training.get_ready`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covstudy.core.arguments import ImageList, ImageSource, expand_path
from covstudy.core.errors import InputError
from covstudy.imagestats.batch import Recipe
from covstudy.imagestats.measurements import Measurements, measure_images
from covstudy.imagestats.unusable import note_on_eyes, with_skipped
from covstudy.inputs import (
    Dataset,
    Lists,
    Reading,
    read_dataset,
    read_image_list,
    read_training_set,
)
from covstudy.inputs.names import counted
from covstudy.inputs.pair_lists import listed_rows, with_pair_list
from covstudy.inputs.scores.comparisons import PairList
from covstudy.inputs.sources import list_name
from covstudy.matching.choosing import with_fusion
from covstudy.matching.fusion import MEAN, pooled_measurements
from covstudy.matching.matchers import Matcher, ModelMatcher, files_of
from covstudy.matching.models.embedding import embed_photos
from covstudy.matching.models.running import RunningModels
from covstudy.matching.planning import whole_protocol
from covstudy.matching.scores.best_scores import with_best_scores
from covstudy.matching.scores.coverage import known_to_any, refuse_cut_lists
from covstudy.matching.scores.floors import with_unscored_settled
from covstudy.matching.scores.matchers import ScoreMatcher, hit_lists, score_matchers
from covstudy.parallel.workers import Workers


@dataclass(frozen=True)
class Setup:
    """What a study is made of: its images, its matchers, and any other set that they train on.

    `n_left_out` counts the images that were meant to take part, and that no matcher knows.
    """

    reading: Reading
    dataset: Dataset
    matchers: Sequence[Matcher]
    training: Dataset | None
    n_left_out: int = 0

    def noting(self, *notes: str) -> Self:
        return replace(self, dataset=self.dataset.noting(*notes))


def read_setup(
    source: ImageSource | None,
    reading: Reading,
    matchers: Sequence[Matcher],
    train: ImageSource | None = None,
    lists: Lists | None = None,
    fuse: str | None = None,
) -> Setup:
    """Read the images, join the matchers' files to them, and settle what their gaps mean."""
    dataset = read_dataset(source, reading, files_of(matchers), lists)
    matchers, dataset = with_unscored_settled(matchers, dataset)
    if dataset.templates:
        matchers, dataset = _for_templates(matchers, dataset, fuse)
    if train is not None and not any(matcher.is_trained for matcher in matchers):
        raise InputError("--train serves the built-in engines. Name one with --matcher.")
    training = None if train is None else read_training_set(train, reading, dataset.photos)
    return Setup(reading, dataset, matchers, training)


def _for_templates(
    matchers: Sequence[Matcher], dataset: Dataset, fuse: str | None
) -> tuple[list[Matcher], Dataset]:
    """Settle how each matcher compares templates. One whose file names them already does."""
    settled = []
    for given in matchers:
        matcher = given if given.name in dataset.entries else with_fusion(given, fuse)
        if matcher.fusion and isinstance(matcher, ScoreMatcher):
            (matcher,), photos = with_unscored_settled([matcher], dataset.photos)
            refuse_cut_lists(photos, [matcher])
            matcher, dataset = with_best_scores(
                score_matchers([matcher])[0], dataset.noting(*photos.notes)
            )
        settled.append(matcher)
    return settled, dataset


def taking_part(
    setup: Setup,
    probes: ImageList | None = None,
    gallery: ImageList | None = None,
    pairs: PairList | None = None,
) -> Setup:
    """Keep the probes and gallery images that some matcher knows, and refuse a hopeless study.

    With one list given, the other is the rest of the images. With `pairs`, only its images stay.
    """
    dataset, matchers = setup.dataset, setup.matchers
    if pairs is not None:
        if probes is not None or gallery is not None:
            raise InputError("--pairs says who meets whom. Leave out --probes and --gallery.")
        dataset = with_pair_list(dataset, pairs, setup.reading.origin_of_subjects(dataset))
        _refuse_unnamed(dataset, matchers, "--pairs", bool((listed_rows(dataset) < 0).any()))
    for role, source in (("probe", probes), ("gallery", gallery)):
        dataset = dataset if source is None else with_role(dataset, role, source, matchers)
    roles = dict(dataset.marks)
    for role, other in (("probe", "gallery"), ("gallery", "probe")):
        if other in dataset.marks:
            roles.setdefault(role, ~dataset.marks[other])
    dataset = replace(dataset, marks=roles)
    _check_photos(dataset, [matcher for matcher in matchers if matcher.needs_photos])
    has_role = dataset.marked("probe", True) | dataset.marked("gallery", True)
    if not np.all([has_role, *(e >= 0 for e in dataset.entries.values())], axis=0).any():
        raise InputError(
            f"No image of {dataset.name} is known to every matcher and list. Check that they "
            "describe the same images."
        )
    is_known = known_to_any(dataset, matchers)
    left_out = dataset.images["image"][has_role & ~is_known & ~dataset.marked("imageless", False)]
    dataset = dataset.take(has_role & is_known)
    n_left_out = len(left_out) if pairs is None else int((listed_rows(dataset) < 0).sum())
    if pairs is None and n_left_out:  # The notes on a list tell of its own.
        unscored = counted(left_out, dataset.unit)
        if hit_lists(matchers):
            raise InputError(
                f"The list of hits has no row for {unscored}. Under --unlisted no-match they must "
                "count, but nothing tells whether they were probes or in the gallery. Give "
                "--probes and --gallery, or --exclude any that took no part."
            )
        dataset = dataset.noting(f"Left out, having no score: {unscored}.")
    refuse_cut_lists(dataset, matchers)
    if dataset.has_file.any():  # Measuring them is slow, so refuse first.
        whole_protocol(dataset, matchers)
    return replace(setup, dataset=dataset, n_left_out=n_left_out)


def with_role(
    dataset: Dataset, role: str, source: ImageList, matchers: Sequence[Matcher]
) -> Dataset:
    """Mark the images that a list names."""
    source = expand_path(source)
    rows, notes = read_image_list(source, dataset)
    _refuse_unnamed(dataset, matchers, list_name(source), bool((rows < 0).any()))
    flags = np.isin(np.arange(len(dataset)), rows)
    return replace(dataset, marks={**dataset.marks, role: flags}).noting(*notes)


def _refuse_unnamed(
    dataset: Dataset, matchers: Sequence[Matcher], where: str, names_others: bool
) -> None:
    """A list of hits does not name the images without one, and the rates need those most."""
    if names_others and hit_lists(matchers) and not dataset.has_file.any():
        raise InputError(
            f"{where} names images that the scores do not, so their subjects are unknown. Under "
            "--unlisted no-match they must count. Give the images as SOURCE, or add to the scores "
            "a row with an empty score for each."
        )


def measure(setup: Setup, recipe: Recipe, workers: Workers) -> tuple[Setup, Measurements]:
    """List the unusable images, and drop them unless a matcher of the user's has scored them."""
    dataset, photos = setup.dataset, replace(setup.dataset.photos, notes=setup.dataset.notes)
    # A list may name one photo under two names, and each of its comparisons must count.
    measured = measure_images(photos, recipe, workers, keep_copies=dataset.listed is not None)
    is_scored = not all(matcher.is_trained for matcher in setup.matchers)
    stay = "Your matcher's results still count. " * is_scored
    photos = with_skipped(photos, measured, f"{stay}See skipped.csv.")
    photos = photos.noting(*note_on_eyes(photos, measured))
    dataset = replace(dataset, skipped=photos.skipped, notes=photos.notes)
    if dataset.templates:  # One without a usable image is a failure to acquire.
        return replace(setup, dataset=dataset), measured
    if not measured.usable.all() and not is_scored:
        dataset, measured = dataset.take(measured.usable), measured.take(measured.usable)
    return replace(setup, dataset=dataset), measured


def embed(setup: Setup, measured: Measurements, models: RunningModels, workers: Workers) -> Setup:
    """Give each of the user's models its vectors, and note its failures to acquire."""
    vectors, notes = embed_photos(models, setup.dataset, measured.recipe.depth, workers)
    matchers = [
        replace(item, vectors=vectors[item.name]) if isinstance(item, ModelMatcher) else item
        for item in setup.matchers
    ]
    return replace(setup, matchers=matchers).noting(*notes)


def fused(setup: Setup, measured: Measurements) -> tuple[Setup, Measurements]:
    """Give each template the means of what was measured in its images, and of their vectors."""
    dataset, matchers = setup.dataset, list(setup.matchers)
    if not (templates := dataset.templates):
        return setup, measured
    for number, matcher in enumerate(matchers):
        if matcher.fusion == MEAN:
            matchers[number], dataset = matcher.with_means(dataset)
    with_faces = any(matcher.is_trained and matcher.fusion == MEAN for matcher in matchers)
    # Its thumbnail must be cut from the image whose eyes it gets.
    first = dataset.photos.images["file"].iloc[templates.members.first(measured.usable)]
    dataset = replace(dataset, images=dataset.images.assign(file=first.reset_index(drop=True)))
    measured = pooled_measurements(templates.members, measured, with_faces)
    return replace(setup, dataset=dataset, matchers=matchers), measured


def _check_photos(dataset: Dataset, needing: Sequence[Matcher]) -> None:
    for named in (f"{matcher.option} {matcher.name}" for matcher in needing):
        if not dataset.has_file.any():
            raise InputError(f"{named} needs the images. Give them as SOURCE.")
        if dataset.marked("imageless", False).any():
            raise InputError(
                f"Your scores compare with enrolled models, for which {named} has no images. "
                "Study the two apart."
            )
