"""Read which images make up each template, and put the templates in the images' place."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.arguments import TableSource, expand_path
from covstudy.core.arrays import Flags
from covstudy.core.errors import InputError
from covstudy.inputs.columns import without_unused_levels
from covstudy.inputs.dataset import Dataset, Templates
from covstudy.inputs.directories import refuse_many_images
from covstudy.inputs.members import MEDIA_COLUMNS, MEMBER, TEMPLATE_COLUMNS, Members
from covstudy.inputs.names import NameIndex, Names, counted, first_rows, one_spelling
from covstudy.inputs.tables.cells import NO_LABEL, NO_NUMBER
from covstudy.inputs.tables.reader import PathOrFrame, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, CodedText, Table

_HEADINGS = {*TEMPLATE_COLUMNS, *MEDIA_COLUMNS}


@dataclass(frozen=True)
class TemplateList:
    """What --templates says. `members` has positions among the `templates` and the `images`."""

    name: str
    templates: NDArray
    images: NDArray
    subjects: NDArray | None  # One per image.
    members: Members
    column: str  # That of the templates.


def read_templates(given: TableSource, others: Sequence[PathOrFrame]) -> TemplateList:
    """Read a table of templates, or the column of that name in one of the `others`."""
    source = expand_path(given)
    if isinstance(given, str) and not Path(source).is_file():
        return _from_table(*_table_with(given, others))
    table = read_table(source, _HEADINGS, needs_header=False)
    if not table.has_header:
        if len(table.columns) not in (2, 3):
            raise InputError(
                f"{table.where} has no header, and {len(table.columns)} columns. Give an image, "
                "its template and perhaps its media in each row, or name those columns."
            )
        columns = dict(zip(("image", "template", "media"), table.columns.values(), strict=False))
        table = replace(table, columns=columns, has_header=True)
    column = table.require(*TEMPLATE_COLUMNS)
    table.coded(column)  # In a table of their own, an empty cell is an oversight.
    return _from_table(table, column)


def _table_with(column: str, sources: Sequence[PathOrFrame]) -> tuple[Table, str]:
    for table in (read_table(source, needs_header=False) for source in sources):
        if table.has_header and (found := table.find(column)):
            return table, found
    raise InputError(
        f"--templates {column} is no file, and no column of the metadata or of a table that is "
        "SOURCE. Check its spelling and its folder."
    )


def _from_table(table: Table, column: str) -> TemplateList:
    refuse_many_images(len(table), table.where)
    named = table.coded(column, required=False)
    if (is_empty := _is_empty(named.names, NO_LABEL)).any():
        table = table.select(~is_empty[named.codes])
        named = table.coded(column)
    remedy = "A template is made of images, so name one in each row."
    images = table.coded(table.find("path") or table.require(*IMAGE_COLUMNS, remedy=remedy))
    codes, templates = pd.factorize(np.array([*map(one_spelling, named.names)], object), sort=True)
    template, image = codes[named.codes], images.codes.astype(np.intp)
    medium = np.full(len(table), -1)
    if media := table.find(*MEDIA_COLUMNS):
        coded = table.coded(media, required=False)
        ranks = pd.factorize(coded.names, sort=True)[0]  # So that the rows' order changes no digit.
        medium = np.where(_is_empty(coded.names, NO_NUMBER), -1, ranks)[coded.codes]
    subjects = None
    if subject := table.find(*SUBJECT_COLUMNS):
        table.coded(subject)  # Refuses an empty cell.
        subjects = subjects_of(table, images, subject)
    once = np.unique(template * len(images.names) + image, return_index=True)[1]
    members = Members.of(template[once], image[once], medium[once])
    return TemplateList(table.name, templates, images.names, subjects, members, column)


def subjects_of(table: Table, keys: CodedText, column: str) -> NDArray:
    """Return the subject of each distinct key, or "", after checking that its rows agree."""
    stated = pd.DataFrame({column: table.words(column, required=False).values()})
    return stated[column].to_numpy(object)[first_rows(keys, stated, table.where)]


def _is_empty(names: NDArray, marks: Collection[str]) -> Flags:
    return pd.Series(names, dtype=str).str.lower().isin(["", *marks]).to_numpy()


def names_templates(names: Names, templates: Names, images: Names) -> bool:
    """Tell whether distinct names are of templates. The name 4 may be one, or stand for 4.jpg."""
    n_templates = (NameIndex(templates).locate(names, exactly=True) >= 0).sum()
    if not n_templates or ((index := NameIndex(images)).locate(names, exactly=True) >= 0).all():
        return False
    return bool(n_templates >= (index.locate(names) >= 0).sum())


def as_templates(images: Dataset, listed: TemplateList) -> Dataset:
    """Return a dataset with a row for each template that has some of the images."""
    found, notes = images.locate(listed.images, listed.name)
    image = found[listed.members.image]
    rows = image >= 0
    is_found = np.bincount(listed.members.template[rows], minlength=len(listed.templates)) > 0
    template = (is_found.cumsum() - 1)[listed.members.template[rows]]
    members = Members.of(template, image[rows], listed.members.medium[rows])
    names = listed.templates[is_found]
    _refuse_two_subjects(members, names, images, listed.name)

    is_member = np.bincount(members.image, minlength=len(images)) > 0
    if len(others := images.images["image"][~is_member]):
        notes.append(f"Left out, being in no template: {counted(others, 'single image')}.")
    if len(empty := listed.templates[~is_found]):
        notes.append(f"Left out, having no {MEMBER} in the study: {counted(empty, 'template')}.")
    table = images.images.iloc[members.first(images.has_file)].reset_index(drop=True)
    templates = Templates(
        members,
        replace(images, notes=(), marks={**images.marks, "member": is_member}),
        listed.column,
    )
    metadata = images.metadata.loc[:, [not templates.is_told_by(name) for name in images.metadata]]
    return Dataset(
        images.name,
        table.assign(image=names),
        without_unused_levels(members.pooled(metadata)),
        notes=images.notes,
        names_subjects=images.names_subjects,
        templates=templates,
        unit="template",
    ).noting(*notes)


def _refuse_two_subjects(members: Members, names: NDArray, images: Dataset, where: str) -> None:
    subject = images.subject[members.image]
    mixed = np.flatnonzero((np.diff(subject) != 0) & (np.diff(members.template) == 0))
    for row in mixed[:1]:
        (one, whose), (other, others) = images.images.iloc[members.image[row : row + 2], :2].values
        count = len(np.unique(members.template[mixed]))
        raise InputError(
            f"{where}: the template {names[members.template[row]]!r} has images of two subjects: "
            f"{one!r} of {whose!r}, and {other!r} of {others!r}."
            f"{f' So do {count - 1:,} more.' * (count > 1)} Give each person's templates names of "
            "their own, or check how the subjects are named."
        )
