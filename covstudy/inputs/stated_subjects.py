"""Whose the images are, where neither SOURCE nor a pattern says: by a table, or else by labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.inputs.embeddings import Embeddings
from covstudy.inputs.members import TEMPLATE_COLUMNS
from covstudy.inputs.names import NameIndex
from covstudy.inputs.scores.comparisons import Comparisons
from covstudy.inputs.scores.labels import Whose, subjects_by_labels
from covstudy.inputs.subjects import check_spellings
from covstudy.inputs.tables.reader import PathOrFrame, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, Table
from covstudy.inputs.templates import TemplateList, subjects_of

NamingFile = Embeddings | Comparisons


@dataclass(frozen=True)
class _Identities:
    """A file's distinct names of images, and the subject of each."""

    name: str
    images: NDArray
    subjects: NDArray

    def of(self, images: NDArray) -> Whose:
        found = NameIndex(images).locate(self.images)
        subjects = np.full(len(images), "", object)
        subjects[found[found >= 0]] = self.subjects[found >= 0]
        check_spellings(pd.unique(subjects[subjects != ""]).tolist(), self.name)
        return Whose(subjects, f"The subjects are those of {self.name}.")


@dataclass(frozen=True)
class StatedSubjects:
    """All else that the user gave, any of which may say whose the images are."""

    of_images: Sequence[NamingFile]
    tables: Sequence[PathOrFrame] = ()
    templates: TemplateList | None = None
    of_templates: Sequence[NamingFile] = ()

    def __bool__(self) -> bool:
        return bool(_labelled([*self.of_images, *self.of_templates]) or self._identities)

    def of(self, images: NDArray) -> Whose:
        """Go by the first that knows them all, or else by the one that knows most."""
        answers = []
        for whose in self._answers(images):
            if whose.is_known.all():
                return whose
            answers.append(whose)
        best = max(answers, key=lambda whose: whose.is_known.sum())
        which = "Single images" if self.templates else "Images"
        left_out = f"{which} without a subject are left out: {(~best.is_known).sum():,}."
        return Whose(best.subjects, f"{best.note} {left_out}")

    def _answers(self, images: NDArray) -> Iterator[Whose]:
        yield from (identities.of(images) for identities in self._identities)
        if self.templates and (lists := _labelled(self.of_templates)):
            listed = self.templates
            whose = subjects_by_labels(listed.templates, lists, listed.members.overlapping())
            yield self._through_templates(listed.name, whose).of(images)._replace(note=whose.note)
        if lists := _labelled(self.of_images):
            yield subjects_by_labels(images, lists)

    @cached_property
    def _identities(self) -> list[_Identities]:
        tables = [read_table(source, needs_header=False) for source in self.tables]
        found = _identities_in(
            [*filter(None, [self.templates]), *self.of_images], tables, IMAGE_COLUMNS
        )
        if self.templates:
            headings = self.templates.column, *TEMPLATE_COLUMNS
            others = [table for table in tables if not table.find(*IMAGE_COLUMNS)]
            for own in _identities_in(self.of_templates, others, headings):
                found.append(self._through_templates(own.name, own.of(self.templates.templates)))
        return found

    def _through_templates(self, name: str, whose: Whose) -> _Identities:
        assert self.templates
        members, subjects = self.templates.members, np.full(len(self.templates.images), "", object)
        known = whose.is_known[members.template]
        subjects[members.image[known]] = whose.subjects[members.template[known]]
        return _Identities(name, self.templates.images, subjects)


def _identities_in(
    files: Sequence[NamingFile | TemplateList], tables: Sequence[Table], headings: Sequence[str]
) -> list[_Identities]:
    """Return what the files say of subjects, and the tables that have a key of these headings."""
    found = [_Identities(f.name, f.images, f.subjects) for f in files if f.subjects is not None]
    for table in tables:
        if (key := table.find(*headings)) and (column := table.find(*SUBJECT_COLUMNS)):
            filled = table.select(table.text(key, required=False) != "")
            names = filled.coded(key)
            found.append(_Identities(table.name, names.names, subjects_of(filled, names, column)))
    return found


def _labelled(files: Sequence[NamingFile]) -> list[Comparisons]:
    return [file for file in files if isinstance(file, Comparisons) and file.label]
