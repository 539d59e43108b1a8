"""Covariates by image or by subject, joined on whichever column is the key."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.arguments import TableSources, as_list, expand_path
from covstudy.core.arrays import Flags
from covstudy.core.errors import MAX_COLUMNS, InputError, refuse_beyond, some
from covstudy.core.kinds import belongs_to_subjects, with_kinds
from covstudy.inputs.columns import with_distinct_names, without_unused_levels
from covstudy.inputs.dataset import Dataset
from covstudy.inputs.directories import refuse_many_images
from covstudy.inputs.landmarks.reader import EYE_COLUMNS, LANDMARK_COLUMNS
from covstudy.inputs.members import TEMPLATE_COLUMNS
from covstudy.inputs.names import (
    UNMATCHED,
    NameIndex,
    Names,
    counted,
    first_rows,
    is_image,
    note_on_unmatched,
    one_spelling,
)
from covstudy.inputs.shortening import known_names
from covstudy.inputs.tables.reader import PathOrFrame, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, CodedText, Table, plain
from covstudy.inputs.templates import names_templates

_KEY_NAMES = {"images": IMAGE_COLUMNS, "subjects": SUBJECT_COLUMNS}
# Ages and row numbers match numbered names by chance, so numbers need a heading like these.
_NUMBER_OF = "(id|no|nr|num|number|code|key|name|path)?|id"
_NUMBERED_KEYS = {
    "images": f"(image|img|photo|picture|file|frame|template){_NUMBER_OF}",
    "subjects": "(subject|subj|sub|person|participant|patient|identity|individual|user|client|"
    f"class){_NUMBER_OF}|pid|sid",
}


@dataclass
class _JoinKey:
    """One way to join: a column, read as names of images or of subjects."""

    column: str
    unit: str
    coded: CodedText
    found: NDArray[np.intp]  # Per distinct name, the position of its image or subject.
    is_numeric: bool

    @property
    def is_named(self) -> bool:
        return plain(self.column) in _KEY_NAMES[self.unit]

    @property
    def merit(self) -> tuple:
        # A text that names an image names it on purpose, but a number may as well be a subject's.
        by_image = self.unit == "images" and not self.is_numeric
        return int((self.found >= 0).sum()), by_image, self.is_named

    def by_row(self) -> NDArray[np.intp]:
        return np.maximum(self.found, UNMATCHED)[self.coded.codes]


def with_metadata(
    dataset: Dataset,
    sources: TableSources | None,
    built_in: Collection[str],
    measured: Collection[str],
    *,
    decide_kinds: bool = True,
) -> Dataset:
    """Join each source.

    `measured` names the columns that measuring the images adds. A table that has all the `built_in`
    ones, or just the two that need no image, comes from an earlier study, and loses them so that
    nothing is tested twice.
    """
    tables = [dataset.metadata]
    for source in map(expand_path, as_list(sources)):
        table, notes = read_metadata(source, dataset)
        tables.append(table.reset_index(drop=True))
        dataset = dataset.noting(*notes)
    for number, table in enumerate(tables):
        if set(built_in) & set(table) in (set(built_in), {"EYE_DIST", "EYE_ANGLE"}):
            tables[number] = table.drop(columns=[*LANDMARK_COLUMNS, *measured], errors="ignore")
            if measured:
                dataset = dataset.noting("The predictors of an earlier study were measured again.")
        elif set(EYE_COLUMNS) <= set(table):  # Where an eye lies in its photo is no condition.
            tables[number] = table.drop(columns=LANDMARK_COLUMNS, errors="ignore")
            dataset = dataset.noting("Landmarks among the metadata were left out: see --eyes.")
    metadata = pd.concat(tables, axis=1)
    remedy = "Leave out the columns that you do not want tested."
    refuse_beyond(MAX_COLUMNS, metadata.shape[1], "columns", "The metadata", remedy)
    positions = LANDMARK_COLUMNS if "YAW" in measured else EYE_COLUMNS
    metadata, notes = with_distinct_names(metadata, ["image", "subject", *positions, *measured])
    metadata = _filled_for_imageless(without_unused_levels(metadata), dataset)
    if decide_kinds:
        metadata = with_kinds(metadata, dataset.subject, [*built_in, *measured])
    return replace(dataset, metadata=metadata).noting(*notes)


def _filled_for_imageless(metadata: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Give an enrolled model the metadata that all its subject's images share."""
    is_imageless = dataset.marked("imageless", False)
    if is_imageless.all() or not is_imageless.any():
        return metadata
    shared = metadata.loc[:, belongs_to_subjects(metadata, dataset.subject)]
    metadata = metadata.copy()
    for name, column in shared.groupby(dataset.subject).transform("first").items():
        metadata[name] = metadata[name].where(~is_imageless, column)
    return metadata


def read_metadata(source: PathOrFrame, dataset: Dataset) -> tuple[pd.DataFrame, list[str]]:
    """Return a table's covariates with a row for each of the dataset's, and notes on the join.

    Where those are templates, the table may be about them, their images or the subjects.
    """
    table = _with_headings(source)
    if not (templates := dataset.templates):
        return _joined(table, dataset)
    key = table.find(*IMAGE_COLUMNS) or table.find(templates.column, *TEMPLATE_COLUMNS)
    own = {name: cells for name, cells in table.columns.items() if not templates.is_told_by(name)}
    ours = dataset.images["image"], dataset.photos.images["image"]
    if key and (
        plain(key) not in IMAGE_COLUMNS
        or names_templates(table.coded(key, required=False).names, *ours)
    ):
        own = {"image": table.columns[key]} | {n: cells for n, cells in own.items() if n != key}
        return _joined(replace(table, columns=own), dataset)
    covariates, notes = _joined(replace(table, columns=own), dataset.photos)
    return templates.members.pooled(covariates), notes


def _with_headings(source: PathOrFrame) -> Table:
    """Read a table. If it has only images and numbers, its file's name may stand for a header."""
    table = read_table(source, needs_header=False)
    if table.has_header:
        return table
    key, *others = table.columns
    if not (others and is_image(table.text(key, required=False)[0])) or not all(
        map(table.holds_numbers, others)
    ):
        return read_table(source)
    name, n_numbers = Path(table.name).stem, len(others)
    headings = [name] if n_numbers == 1 else [f"{name} {n + 1}" for n in range(n_numbers)]
    columns = dict(zip(["image", *headings], table.columns.values(), strict=True))
    return replace(table, columns=columns, has_header=True)


def _joined(table: Table, dataset: Dataset) -> tuple[pd.DataFrame, list[str]]:
    refuse_many_images(len(table), table.where)
    images = dataset.images
    subjects = CodedText.of(images["subject"].to_numpy())
    keys = list(_keys(table, images["image"], subjects.names))
    key = _choose(keys, table, images)
    if is_image(key.column) or key.column in subjects.names:
        raise InputError(f"{table.where} starts with {key.column!r}. Add a row of column names.")

    rows = np.flatnonzero(key.by_row() >= 0)
    targets = key.by_row()[rows]
    truth: dict[str, NDArray] = {key.unit: targets}
    if key.unit == "images":
        truth["subjects"] = subjects.codes[targets]
    repeats = [k.column for k in keys if np.array_equal(k.by_row()[rows], truth.get(k.unit, []))]
    covariates = table.covariates(without=[*repeats, table.find("subject"), table.find("image")])

    spelling = dict(zip(key.found, key.coded.names, strict=True))
    first = first_rows(
        CodedText.of([spelling[target] for target in targets]), covariates.iloc[rows], table.where
    )
    row_keys: NDArray = np.arange(len(images)) if key.unit == "images" else subjects.codes
    aligned = covariates.iloc[rows[first]].set_axis(targets[first]).reindex(row_keys)
    notes = _notes_on_join(table, key, dataset, np.isin(row_keys, targets))
    return without_unused_levels(aligned).set_axis(images.index), notes


def _notes_on_join(table: Table, key: _JoinKey, dataset: Dataset, has_row: Flags) -> list[str]:
    """Note a key that was guessed, names that match nothing, and what the table lacks."""
    is_lacking = ~has_row & dataset.marked("member", True)
    if key.unit == "images":  # An enrolled model gets its values from its subject's images.
        is_lacking &= ~dataset.marked("imageless", False)
        unit, lacking = dataset.unit, dataset.images["image"][is_lacking]
    else:
        unit, lacking = "subject", dataset.images["subject"][is_lacking].unique()
    notes, filled = [], key.coded.names != ""
    if not key.is_named:
        column = f"column {key.column!r}" if key.column else "first column"
        notes.append(f"{table.name}: its {column} was taken to name the {unit}s.")
    notes += note_on_unmatched(table.name, key.coded.names[filled], key.found[filled], unit)
    if len(lacking):
        notes.append(f"{table.name} has no row, and so no values, for {counted(lacking, unit)}.")
    return notes


def _keys(table: Table, images: Names, subjects: NDArray) -> Iterator[_JoinKey]:
    """Yield every way in which a column matches something."""
    index = NameIndex(images)
    positions = {one_spelling(subject): position for position, subject in enumerate(subjects)}
    named = {*IMAGE_COLUMNS, *SUBJECT_COLUMNS}
    has_named_key = not named.isdisjoint(map(plain, table.columns))
    for column in table.columns:
        heading, is_numeric = plain(column), table.holds_numbers(column)
        units = [unit for unit, key in _NUMBERED_KEYS.items() if re.fullmatch(key, heading)]
        if is_numeric and (not units or (has_named_key and heading not in named)):
            continue
        coded = table.coded(column, required=False)
        known = known_names(coded.names, subjects)
        spelled = (one_spelling(known.get(name, name)) for name in coded.names)
        by_subject = np.array([positions.get(name, UNMATCHED) for name in spelled])
        if "subjects" in units and (by_subject < 0).all():
            by_subject = _match_by_number(coded.names, subjects)
        for unit, found in (("images", index.locate(coded.names)), ("subjects", by_subject)):
            n_found = (found >= 0).sum()
            # Under another heading, a few matches are chance: a remark, or a relative's name.
            is_most = 2 * (found[coded.codes] >= 0).sum() > len(table)
            is_most |= 2 * n_found > len(images if unit == "images" else subjects)
            if n_found and (unit in units or (not is_numeric and (is_most or heading in named))):
                yield _JoinKey(column, unit, coded, found, is_numeric)


def _match_by_number(names: NDArray, subjects: NDArray) -> NDArray[np.intp]:
    """Match 1 to S0001, as MEDS needs, if all subjects are one prefix and their own number."""
    parts = [match for s in subjects if (match := re.fullmatch(r"(\D*)0*(\d+)", s))]
    positions = {part[2]: position for position, part in enumerate(parts)}
    if len(positions) < len(subjects) or len({part[1] for part in parts}) > 1:
        return np.full(len(names), UNMATCHED)
    numbers = [re.sub(r"^0+\B|[.,]0+$", "", name) for name in names]
    counts = Counter(numbers)
    return np.array([positions.get(n, UNMATCHED) if counts[n] == 1 else UNMATCHED for n in numbers])


def _choose(keys: list[_JoinKey], table: Table, images: pd.DataFrame) -> _JoinKey:
    # A sheet about images also names subjects, but one image's values are not its siblings'.
    by_image = [key for key in keys if key.unit == "images"]
    if any(key.is_named for key in by_image):
        keys = by_image
    elif not all(key.is_numeric for key in by_image):
        keys = [k for k in keys if k.unit == "images" or len(k.coded.names) == len(table)]
    if any(key.is_named for key in keys):
        keys = [key for key in keys if key.is_named or key.unit == "images"]
    if not keys:
        column = table.find(*IMAGE_COLUMNS, *SUBJECT_COLUMNS) or next(iter(table.columns))
        raise InputError(
            f"No column of {table.where} names the images ({some(images['image'], 3)}) or the "
            f"subjects ({some(images['subject'].unique(), 3)}). Its column {column!r} has "
            f"{some(table.coded(column, required=False).names, 3)}. Add a column that does. "
            "Numbers are a key only under a heading such as 'subject' or 'image'."
        )
    best = max(keys, key=lambda key: key.merit)
    for key in keys:
        if key.merit == best.merit and not np.array_equal(key.by_row(), best.by_row()):
            raise InputError(
                f"{table.where}: {best.column!r} as {best.unit} and {key.column!r} as {key.unit} "
                "match equally many. Call the key 'image' or 'subject'."
            )
    return best
