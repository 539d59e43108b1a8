"""Read a dataset, and join eyes, templates and matchers' files to it by name."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import realpath
from typing import Self

import numpy as np
import pandas as pd

from covstudy.core.arguments import (
    EyeSource,
    ImageSource,
    TableSource,
    TableSources,
    as_list,
    expand_path,
)
from covstudy.core.arrays import Flags, Indices
from covstudy.core.errors import InputError
from covstudy.inputs.dataset import Dataset
from covstudy.inputs.embeddings import Embeddings
from covstudy.inputs.landmarks.reader import LANDMARK_COLUMNS, one_position, read_eyes
from covstudy.inputs.members import MEMBER
from covstudy.inputs.names import UNMATCHED, NameIndex
from covstudy.inputs.scores.comparisons import PairList, Scores
from covstudy.inputs.scores.labels import check_labels
from covstudy.inputs.scores.reader import read_pair_list
from covstudy.inputs.sources import Reading, dataset_from_names, read_source, tables_in
from covstudy.inputs.stated_subjects import StatedSubjects
from covstudy.inputs.subjects import check_spellings
from covstudy.inputs.tables.reader import PathOrFrame
from covstudy.inputs.templates import TemplateList, as_templates, names_templates, read_templates

MatcherFile = Embeddings | Scores
_NamesImages = MatcherFile | TemplateList


@dataclass(frozen=True)
class Lists:
    """What --pairs, --templates and --metadata give. Each may say whose the images are."""

    pairs: PairList | None = None
    templates: TemplateList | None = None
    metadata: Sequence[PathOrFrame] = ()

    @classmethod
    def read(
        cls,
        source: ImageSource | None,
        templates: TableSource | None,
        metadata: TableSources | None = None,
        pairs: TableSource | None = None,
        columns: str | None = None,
    ) -> Self:
        tables = [expand_path(table) for table in as_list(metadata)]
        listed = None if pairs is None else read_pair_list(expand_path(pairs), columns)
        if templates is None:
            return cls(listed, None, tables)
        others = [*tables, *tables_in(expand_path(source))]
        return cls(listed, read_templates(templates, others), tables)

    def is_of_templates(self, file: MatcherFile) -> bool:
        listed = self.templates
        return listed is not None and names_templates(file.images, listed.templates, listed.images)


def read_dataset(
    source: ImageSource | None,
    reading: Reading,
    files: Mapping[str, MatcherFile] | None = None,
    lists: Lists | None = None,
) -> Dataset:
    """List SOURCE or, without one, the names in the matchers' files; and join the rest.

    With templates, those are the rows, and a file that names images is joined to their images.
    """
    files, lists = files or {}, lists or Lists()
    of_templates = {name: file for name, file in files.items() if lists.is_of_templates(file)}
    files = {name: file for name, file in files.items() if name not in of_templates}
    pairs = [lists.pairs] if lists.pairs else []
    stated = StatedSubjects([*files.values(), *pairs], lists.metadata)
    if lists.templates:
        _refuse_imageless([*files.values(), *of_templates.values()])
        others = [*of_templates.values(), *pairs]
        stated = StatedSubjects([*files.values()], lists.metadata, lists.templates, others)
    naming: list[_NamesImages] = [*files.values(), *filter(None, [lists.templates])]
    dataset = _read_images(source, reading, naming, stated)
    dataset = replace(dataset, unit=MEMBER) if lists.templates else dataset
    for number, (name, file) in enumerate(files.items()):
        dataset = _with_matcher(dataset, name, file, reading, source is None and not number)
    _check_subjects(dataset)  # Only now: each matcher's file may add some.
    dataset = with_eyes(dataset, reading.eyes)
    if lists.templates:
        dataset = as_templates(dataset, lists.templates)
    for name, file in of_templates.items():
        dataset = _with_matcher(dataset, name, file, reading)
    return dataset


def _refuse_imageless(files: Sequence[MatcherFile]) -> None:
    for file in (file for file in files if _is_imageless(file).any()):
        raise InputError(
            f"{file.name} has enrolled models or unlabelled probes, which are no images to make "
            "templates of. Leave out --templates."
        )


def read_training_set(source: ImageSource, reading: Reading, tested: Dataset) -> Dataset:
    """Read another set. The eyes serve it too, except where a name means another file there."""

    def identity(file: object) -> object:
        return realpath(file) if isinstance(file, str) else id(file)

    training = replace(_read_images(source, reading, [], None), unit="file")
    _check_subjects(training)
    try:
        images = with_eyes(training, reading.eyes).images  # Its notes would be on SOURCE's names.
    except InputError:  # The file was read for SOURCE, so it merely names no training image.
        return training
    # One position for all images goes by no name, so no namesake can get the wrong one.
    if reading.eyes is None or one_position(expand_path(reading.eyes)) is not None:
        return replace(training, images=images)
    files = dict(zip(tested.images["image"], tested.images["file"], strict=True))
    is_namesake = [
        name in files and identity(files[name]) != identity(file)
        for name, file in zip(training.images["image"], training.images["file"], strict=True)
    ]
    images.loc[is_namesake, LANDMARK_COLUMNS] = training.images.loc[is_namesake, LANDMARK_COLUMNS]
    return replace(training, images=images)


def _check_subjects(dataset: Dataset) -> None:
    if dataset.names_subjects:
        check_spellings(dataset.images["subject"].unique().tolist(), dataset.name)


def _read_images(
    source: ImageSource | None,
    reading: Reading,
    files: Sequence[_NamesImages],
    stated: StatedSubjects | None,
) -> Dataset:
    if source is not None:
        return read_source(expand_path(source), reading, stated)
    if not files:
        raise InputError(
            "Give SOURCE, a folder or a table of face images; or your matcher's scores."
        )
    dataset = _images_named_in(files[0], reading, stated)
    for file in files[1:]:
        if (NameIndex(dataset.images["image"]).locate(file.images, exactly=True) < 0).any():
            with suppress(InputError):  # It does not say whose they are. Its join notes them.
                dataset = _with_further(dataset, _images_named_in(file, reading, stated), file)
    return dataset


def _with_further(dataset: Dataset, theirs: Dataset, file: _NamesImages) -> Dataset:
    """Add the images that only a later file knows, under our names for their subjects."""
    names, subjects = theirs.images["image"], theirs.images["subject"]
    rows = NameIndex(dataset.images["image"]).locate(names)
    imageless = file.images[_is_imageless(file)]
    new, shared = (rows == UNMATCHED) & ~names.isin(imageless).to_numpy(), rows >= 0
    if not (new.any() and shared.any()):
        return dataset
    our_name = dict(
        zip(subjects[shared], dataset.images["subject"].iloc[rows[shared]], strict=True)
    )
    added = theirs.images[new].assign(subject=[our_name.get(s, s) for s in subjects[new]])
    images = pd.concat([dataset.images, added], ignore_index=True).sort_values("image")
    metadata = pd.concat([dataset.metadata, theirs.metadata[new]], ignore_index=True)
    metadata = metadata.loc[images.index, dataset.metadata.columns].reset_index(drop=True)
    return replace(dataset, images=images.reset_index(drop=True), metadata=metadata)


def _images_named_in(
    file: _NamesImages, reading: Reading, stated: StatedSubjects | None
) -> Dataset:
    dataset = dataset_from_names(file.images, file.subjects, file.name, reading, stated)
    if not isinstance(file, Scores) or file.metadata is None:
        return dataset
    rows = pd.Index(file.images).get_indexer(dataset.images["image"])
    return replace(dataset, metadata=file.metadata.iloc[rows].reset_index(drop=True))


def with_eyes(dataset: Dataset, source: EyeSource | None) -> Dataset:
    if source is None:
        return dataset
    eyes, notes = read_eyes(expand_path(source), dataset.images["image"], dataset.unit)
    given, images = np.isfinite(eyes).any(axis=1), dataset.images.copy()
    images.loc[given, LANDMARK_COLUMNS] = eyes[given]
    return replace(dataset, images=images).noting(*notes)


def _with_matcher(
    dataset: Dataset, name: str, file: MatcherFile, reading: Reading, is_the_source: bool = False
) -> Dataset:
    """Find a matcher's images among ours. Its imageless names become new rows."""
    is_imageless = _is_imageless(file)
    rows = NameIndex(dataset.images["image"]).locate(file.images, exactly=True)
    if not is_the_source and not (is_imageless.all() and (rows >= 0).any()):
        searched = is_imageless if is_imageless.all() else ~is_imageless
        rows[searched], notes = dataset.locate(file.images[searched], file.name)
        dataset, rows = _with_imageless(dataset.noting(*notes), file, is_imageless, rows)
    if dataset.entries and is_imageless.all():
        _check_made_up_names(dataset, file, rows)
    if isinstance(file, Scores):
        check_labels(file, rows, dataset.images, reading.origin_of_subjects(dataset))
        dataset = dataset.noting(*file.notes)
    entry = np.full(len(dataset), -1)
    entry[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    imageless = dataset.marked("imageless", False) | np.append(is_imageless, False)[entry]
    marks = {**dataset.marks, "imageless": imageless}
    return replace(dataset, entries={**dataset.entries, name: entry}, marks=marks)


def _is_imageless(file: _NamesImages) -> Flags:
    return file.imageless if isinstance(file, Scores) else np.zeros(len(file.images), bool)


def _check_made_up_names(dataset: Dataset, file: MatcherFile, rows: Indices) -> None:
    """Made-up names only count a file's rows, so two files must agree on whose they are."""
    ours = dataset.images["subject"].to_numpy()[rows[rows >= 0]]
    if file.subjects is not None and (ours != file.subjects[rows >= 0]).any():
        raise InputError(
            f"{file.name} names no images, and its rows are not in the order of "
            f"{dataset.name}. Label the probes in both files, or study each on its own."
        )


def _with_imageless(
    dataset: Dataset, file: MatcherFile, is_imageless: Flags, rows: Indices
) -> tuple[Dataset, Indices]:
    """Add a row for each imageless name that has none, under our name for its subject."""
    if file.subjects is None:
        return dataset, rows
    ours = dataset.images["subject"].to_numpy()[rows[rows >= 0]]
    links = pd.DataFrame({"theirs": file.subjects[rows >= 0], "ours": ours}).drop_duplicates()
    if links["theirs"].duplicated().any() or links["ours"].duplicated().any():
        dataset = dataset.noting(
            f"{file.name} groups the {dataset.unit}s into subjects differently from "
            f"{dataset.name}, whose subjects are used."
        )
    new = is_imageless & (rows < 0)
    if not new.any():
        return dataset, rows
    our_name = dict(links.to_numpy().tolist())
    subjects = [our_name.get(subject, subject) for subject in file.subjects[new]]
    imageless = pd.DataFrame({"image": file.images[new], "subject": subjects})
    images, added = pd.concat([dataset.images, imageless], ignore_index=True), (0, len(imageless))
    longer = replace(
        dataset,
        images=images,
        metadata=dataset.metadata.reindex(images.index),
        entries={name: np.pad(e, added, constant_values=-1) for name, e in dataset.entries.items()},
        marks={role: np.pad(flags, added) for role, flags in dataset.marks.items()},
    )
    return longer, np.where(new, len(dataset) + new.cumsum() - 1, rows)
