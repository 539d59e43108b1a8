"""Covariates by image or by subject, joined on whichever column is the key."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.errors import InputError, some
from covstudy.inputs.directories import refuse_many
from covstudy.inputs.names import (
    UNMATCHED,
    Join,
    NameIndex,
    Names,
    audit,
    first_rows,
    is_image,
    one_spelling,
    stem,
)
from covstudy.inputs.shortening import known_names
from covstudy.inputs.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, Labels, Table, plain
from covstudy.inputs.tables import TableSource, read_table

_KEY_NAMES = {"images": IMAGE_COLUMNS, "subjects": SUBJECT_COLUMNS}


@dataclass
class _Key:
    """One way to join: a column, read as names of images or of subjects."""

    column: str
    unit: str
    labels: Labels
    found: NDArray[np.intp]  # Per distinct name, the position of its image or subject.
    is_numeric: bool

    @property
    def is_named(self) -> bool:
        return plain(self.column) in _KEY_NAMES[self.unit]

    @property
    def merit(self) -> tuple:
        # Ages and row numbers match numbered subjects by chance, so they must do much better.
        weight = 0.5 if self.is_numeric and not self.is_named else 1
        return weight * int((self.found >= 0).sum()), self.unit == "images", self.is_named

    def by_row(self) -> NDArray[np.intp]:
        return np.maximum(self.found, UNMATCHED)[self.labels.codes]


def read_metadata(source: TableSource, listing_images: pd.DataFrame) -> tuple[pd.DataFrame, Join]:
    """Return a table's covariates with a row for each image of a listing, and the audit."""
    table = read_table(source)
    refuse_many(len(table), table.where)
    subjects = Labels.of(listing_images["subject"].to_numpy())
    keys = list(_keys(table, listing_images["image"], subjects.names))
    key = _choose(keys, table, listing_images)
    if is_image(key.column) or key.column in subjects.names:
        raise InputError(f"{table.where} starts with {key.column!r}. Add a row of column names.")

    rows = np.flatnonzero(key.by_row() >= 0)
    targets = key.by_row()[rows]
    truth: dict[str, NDArray] = {key.unit: targets}
    if key.unit == "images":
        truth["subjects"] = subjects.codes[targets]
    repeats = [k.column for k in keys if np.array_equal(k.by_row()[rows], truth.get(k.unit, []))]
    covariates = table.covariates(without=[*repeats, table.find("subject"), table.find("image")])
    for column in covariates:
        if column.endswith(".scalar"):  # OFIQ writes -1 for "not assessed".
            covariates[column] = covariates[column].mask(covariates[column] == -1)

    spelling = dict(zip(key.found, key.labels.names, strict=True))
    first = first_rows(
        Labels.of([spelling[target] for target in targets]), covariates.iloc[rows], table.where
    )
    wanted: NDArray = np.arange(len(listing_images)) if key.unit == "images" else subjects.codes
    aligned = covariates.iloc[rows[first]].set_axis(targets[first]).reindex(wanted)
    for column in aligned.select_dtypes("category"):
        aligned[column] = aligned[column].cat.remove_unused_categories()
    filled = key.labels.names != ""
    join = audit(
        f"{table.name}, by " + (f"column {key.column!r}" if key.column else "its first column"),
        key.labels.names[filled],
        key.found[filled],
        int((~np.isin(wanted, targets)).sum()),
        key.unit,
    )
    return aligned.set_axis(listing_images.index), join


def _keys(table: Table, images: Names, subjects: NDArray) -> Iterator[_Key]:
    """Yield every way in which a column matches something."""
    index = NameIndex(images)
    positions = {one_spelling(subject): position for position, subject in enumerate(subjects)}
    named = {*IMAGE_COLUMNS, *SUBJECT_COLUMNS}
    # Bare numbers are no key if a column is meant as one, even if that matches nothing.
    try_numbers = named.isdisjoint(map(plain, table.columns))
    any_numbered = any(re.search(r"(^|/)\d+$", stem(name)) for name in (*subjects, *images))
    for column in table.columns:
        is_numeric = table.holds_numbers(column)
        may_be_key = try_numbers and column and (any_numbered or plain(column) == "id")
        is_bare = is_numeric and plain(column) not in named
        if is_bare and (not may_be_key or _has_fractions(table, column)):
            continue
        labels = table.labels(column, required=False)
        known = known_names(labels.names, subjects)
        spelled = (one_spelling(known.get(name, name)) for name in labels.names)
        by_subject = np.array([positions.get(name, UNMATCHED) for name in spelled])
        if plain(column) in (*SUBJECT_COLUMNS, "id") and (by_subject < 0).all():
            by_subject = _match_by_number(labels.names, subjects)
        for unit, found in (("images", index.locate(labels.names)), ("subjects", by_subject)):
            if (found >= 0).any():
                yield _Key(column, unit, labels, found, is_numeric)


def _has_fractions(table: Table, column: str) -> bool:
    return any(re.search(r"[.,]\d*[1-9]", str(cell)) for cell in table.columns[column][:20])


def _match_by_number(names: NDArray, subjects: NDArray) -> NDArray[np.intp]:
    """Match 1 to S0001, as MEDS needs, if all subjects are one prefix and their own number."""
    parts = [match for s in subjects if (match := re.fullmatch(r"(\D*)0*(\d+)", s))]
    positions = {part[2]: position for position, part in enumerate(parts)}
    if len(positions) < len(subjects) or len({part[1] for part in parts}) > 1:
        return np.full(len(names), UNMATCHED)
    numbers = [re.sub(r"^0+\B", "", name) for name in names]
    counts = Counter(numbers)
    return np.array([positions.get(n, UNMATCHED) if counts[n] == 1 else UNMATCHED for n in numbers])


def _choose(keys: list[_Key], table: Table, images: pd.DataFrame) -> _Key:
    # A sheet about images also names subjects, but one image's values are not its siblings'.
    by_image = [key for key in keys if key.unit == "images"]
    if any(key.is_named for key in by_image):
        keys = by_image
    elif not all(key.is_numeric for key in by_image):
        keys = [k for k in keys if k.unit == "images" or len(k.labels.names) == len(table)]
    if not keys:
        column = table.find(*IMAGE_COLUMNS, *SUBJECT_COLUMNS) or next(iter(table.columns))
        raise InputError(
            f"No column of {table.where} names the images ({some(images['image'], 3)}) or the "
            f"subjects ({some(images['subject'].unique(), 3)}). Its column {column!r} has "
            f"{some(table.labels(column, required=False).names, 3)}. Add a column that does."
        )
    best = max(keys, key=lambda key: key.merit)
    for key in keys:
        if key.merit == best.merit and not np.array_equal(key.by_row(), best.by_row()):
            raise InputError(
                f"{table.where}: the columns {best.column!r} and {key.column!r} match equally many "
                f"{key.unit}. Call the key {key.unit[:-1]!r}."
            )
    return best
