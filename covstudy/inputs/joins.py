"""Gather a study's inputs, and join them all to one table of images."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from os.path import realpath
from typing import Any

import numpy as np
import pandas as pd

import bic
from covstudy import inputs
from covstudy.analysis.covariates import belongs_to_subjects
from covstudy.arguments import (
    Location,
    Named,
    Names,
    Source,
    as_list,
    at_home,
    local_path,
    named_sources,
)
from covstudy.arrays import Flags, Indices
from covstudy.errors import MAX_COLUMNS, InputError, refuse_beyond
from covstudy.imagestats import PREDICTORS
from covstudy.inputs import EYE_COLUMNS
from covstudy.inputs.columns import with_distinct_names, without_unused_levels
from covstudy.matching.matchers import ScoreList, Vectors

# Past this many multiplications, embeddings are compared in single precision, at twice the speed.
DOUBLE_PRECISION_WORK = 5e10


@dataclass(frozen=True)
class OwnMatcher:
    """A matcher that the user brought, and the option that brought it."""

    name: str
    option: str
    file: inputs.Embeddings | inputs.Scores

    @property
    def is_template(self) -> Flags:
        return getattr(self.file, "template", np.zeros(len(self.file.images), bool))


def read_own_matchers(embeddings: Named, similarities: Named, distances: Named) -> list[OwnMatcher]:
    own = [
        OwnMatcher(name, "--embeddings", inputs.read_embeddings(source))
        for name, source in named_sources("--embeddings", embeddings)
    ]
    for option, named in (("--similarities", similarities), ("--distances", distances)):
        for name, source in named_sources(option, named):
            scores = inputs.read_scores(source)
            holds = {True: "--distances", False: "--similarities", None: option}[scores.is_distance]
            if holds != option:
                raise InputError(
                    f"{scores.name} says that it holds {holds[2:]}. Give it to {holds}."
                )
            own.append(OwnMatcher(name, option, scores))
    return own


@dataclass
class ImageSet:
    """The images of a study with all that has been joined to them, and the audit of each join.

    `images` has the columns of a listing. `positions` maps each name of each of the user's
    matchers to its row, or to -1.
    """

    name: str
    images: pd.DataFrame
    metadata: pd.DataFrame
    positions: dict[str, Indices] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def subject(self) -> Indices:
        return pd.factorize(self.images["subject"], sort=True)[0]

    def keep(self, kept: Flags) -> None:
        new_row = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        self.positions = {name: new_row[rows] for name, rows in self.positions.items()}
        self.images = self.images[kept].reset_index(drop=True)
        self.metadata = without_unused_levels(self.metadata[kept].reset_index(drop=True))

    def choose(self, source: Source) -> Flags:
        """Flag the images that a list names."""
        rows, join = inputs.read_image_list(at_home(source), self.images["image"])
        self.notes.append(str(join))
        return np.isin(np.arange(len(self.images)), rows)

    def add_eyes(self, source: Source) -> None:
        if source is None:
            return
        eyes, join = inputs.read_eyes(at_home(source), self.images["image"])
        given = np.isfinite(eyes).all(axis=1)
        self.images.loc[given, EYE_COLUMNS] = eyes[given]
        if join:
            self.notes.append(str(join))

    def add_metadata(self, sources: Source, measured: Collection[str] = ()) -> None:
        """Join each source. `measured` names the columns that measuring the images will add."""
        tables = [self.metadata]
        for source in as_list(sources):
            table, join = inputs.read_metadata(at_home(source), self.images)
            tables.append(table.reset_index(drop=True))
            self.notes.append(str(join))
        has_file = self.images["file"].notna()
        measured = measured if has_file.any() else ()
        self.metadata = pd.concat([self._without_stale(t, measured) for t in tables], axis=1)
        remedy = "Leave out the columns that you do not want tested."
        refuse_beyond(MAX_COLUMNS, self.metadata.shape[1], "columns", "The metadata", remedy)
        metadata, notes = with_distinct_names(
            self.metadata, ["image", "subject", *EYE_COLUMNS, *measured]
        )
        self.metadata = without_unused_levels(metadata)
        self.notes += notes
        if has_file.any() and not has_file.all():  # Templates take after their subjects.
            fixed = self.metadata.loc[:, belongs_to_subjects(self.metadata, self.subject)]
            for name, column in fixed.groupby(self.subject).transform("first").items():
                self.metadata[name] = self.metadata[name].where(has_file, column)

    def _without_stale(self, table: pd.DataFrame, measured: Collection[str]) -> pd.DataFrame:
        """Drop what an earlier study measured, so that nothing is tested twice."""
        if not all(predictor.name in table for predictor in PREDICTORS):
            return table
        if measured:
            self.notes.append("The predictors of an earlier study were measured again.")
        return table.drop(columns=[*EYE_COLUMNS, *measured], errors="ignore")

    def add_matcher(self, own: OwnMatcher) -> None:
        """Find the matcher's images among ours. Its templates, which have no image, become rows."""
        names, is_template = own.file.images, own.is_template
        rows = pd.Index(self.images["image"]).get_indexer(names)
        is_the_source = not self.positions and self.images["file"].isna().all()
        if not is_the_source and not (is_template.all() and (rows >= 0).any()):
            searched = is_template if is_template.all() else ~is_template
            rows[searched], join = inputs.match_names(
                names[searched], self.images["image"], own.file.name
            )
            self.notes.append(str(join))
            self._add_templates(own, rows)
        self._check_templates(own, rows)
        self.positions[own.name] = rows

    def _check_templates(self, own: OwnMatcher, rows: Indices) -> None:
        """Made-up names only count a file's rows, so two files must agree on whose they are."""
        found = own.is_template & (rows >= 0)
        if own.file.subjects is None or not own.is_template.all() or not self.positions:
            return
        if (self.images["subject"].to_numpy()[rows[found]] != own.file.subjects[found]).any():
            raise InputError(
                f"{own.file.name} names no images, and its rows are not in the order of "
                f"{self.name}. Label the probes in both files, or study each on its own."
            )

    def _add_templates(self, own: OwnMatcher, rows: Indices) -> None:
        if own.file.subjects is None:
            return
        ours = self.images["subject"].to_numpy()[rows[rows >= 0]]
        links = pd.DataFrame({"theirs": own.file.subjects[rows >= 0], "ours": ours})
        links = links.drop_duplicates()
        if links["theirs"].duplicated().any() or links["ours"].duplicated().any():
            self.notes.append(
                f"{own.file.name} groups the images into subjects differently from {self.name}, "
                "whose subjects are used."
            )
        new = own.is_template & (rows < 0)
        if not new.any():
            return
        our_name = dict(links.to_numpy().tolist())
        subjects = [our_name.get(subject, subject) for subject in own.file.subjects[new]]
        templates = pd.DataFrame({"image": own.file.images[new], "subject": subjects})
        rows[new] = len(self.images) + np.arange(new.sum())
        self.images = pd.concat([self.images, templates], ignore_index=True)
        self.metadata = self.metadata.reindex(self.images.index)

    def known_to_all(self) -> Flags:
        """Flag the images that each of the user's matchers has."""
        known = np.ones(len(self.images), bool)
        for rows in self.positions.values():
            known &= np.isin(np.arange(len(known)), rows)
        return known

    def matcher(self, own: OwnMatcher, metric: str) -> ScoreList | Vectors:
        rows, size = self.positions[own.name], len(self.images)
        if isinstance(own.file, inputs.Scores):
            probe, target = rows[own.file.probe], rows[own.file.target]
            keys = np.where((probe < 0) | (target < 0), -1, probe * size + target)
            order = np.argsort(keys)[np.count_nonzero(keys < 0) :]
            sign = 1 if own.option == "--distances" else -1
            return ScoreList(keys[order], sign * own.file.score[order])
        given = own.file.vectors
        precision = np.float64 if size**2 * given.shape[1] < DOUBLE_PRECISION_WORK else np.float32
        source_row = np.empty(size, np.intp)
        source_row[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        vectors: np.ndarray = given[source_row].astype(precision, copy=False)
        usable = np.asarray(vectors.any(axis=1))
        if not usable.any():
            raise InputError(
                f"Every embedding in {own.file.name} is empty or zero. Make them again."
            )
        return Vectors(vectors, usable, partial(bic.vector_scorer, metric=metric))


def gather(
    source: Source,
    own: Sequence[OwnMatcher] = (),
    *,
    images: Location | None = None,
    subject_pattern: str | None = None,
    exclude: Names = None,
) -> ImageSet:
    """List SOURCE or, without one, the names in the user's first matcher; and join the matchers."""
    options: dict[str, Any] = {"subject_pattern": subject_pattern, "exclude": as_list(exclude)}
    if source is not None:
        listing = inputs.read_source(
            at_home(source), images=local_path(images) if images else None, **options
        )
        metadata = listing.metadata
    elif own:
        file = own[0].file
        listing = inputs.listing_from_names(file.images, file.subjects, what=file.name, **options)
        metadata = listing.metadata
        if (carried := getattr(file, "metadata", None)) is not None:
            rows = pd.Index(file.images).get_indexer(listing.images["image"])
            metadata = carried.iloc[rows].reset_index(drop=True)
    else:
        raise InputError(
            "Give SOURCE, a folder or a table of face images; or your matcher's scores."
        )
    gathered = ImageSet(listing.name, listing.images, metadata)
    for matcher in own:
        gathered.add_matcher(matcher)
    return gathered


def share_eyes(source: Source, training: ImageSet, tested: ImageSet) -> None:
    """Let --eyes serve the training set too, except where a name means another file there."""

    def identity(file: object) -> object:
        return realpath(file) if isinstance(file, str) else id(file)

    if source is None:
        return
    files = dict(zip(tested.images["image"], tested.images["file"], strict=True))
    other_file = [
        name in files and identity(files[name]) != identity(file)
        for name, file in zip(training.images["image"], training.images["file"], strict=True)
    ]
    before = training.images.copy()
    with suppress(InputError):  # It was read for SOURCE, so it merely names no training image.
        training.add_eyes(source)
    if training.notes:
        training.images.loc[other_file, EYE_COLUMNS] = before.loc[other_file, EYE_COLUMNS]
