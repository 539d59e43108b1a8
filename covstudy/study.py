"""A finished study: its tables, its report, and its folder."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import TemplateError

from covstudy import __version__, render, store
from covstudy.agreement import disagreements
from covstudy.analysis.covariates import features_of
from covstudy.analysis.distributions import cards
from covstudy.analysis.features import Features
from covstudy.analysis.levels import with_crossed
from covstudy.analysis.questions import Question, ask
from covstudy.arguments import Location, Source, input_paths, local_path
from covstudy.errors import InputError
from covstudy.imagestats import ELLIPSE, PREDICTORS, REGIONS
from covstudy.inputs.shortening import (
    IMAGE_COLUMN,
    SUBJECT_COLUMN,
    names_in,
    quoted_as,
    renamed,
    short_names,
)

WITH_PREDICTORS = ("run", "screen")


@dataclass(repr=False, eq=False)
class Study:
    """The results of one command. `print` gives its findings, and a notebook shows its report.

    Attributes
    ----------
    about : dict
        `study.json`: settings, versions, counts and headline rates.
    tables : dict of str to DataFrame
        Each CSV file of the study folder, by its name without the extension.
    documents : dict
        Each further JSON file, likewise.
    folder : Path or None
        Where the study was last saved or was loaded from.
    arrays : dict of str to ndarray
        The content of `evidence.npz`, if the study has one.
    stamp : dict or None
        What `folder` held at that moment, so that saving never undoes a later command.
    """

    about: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    documents: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    stamp: store.Stamp | None = None

    @property
    def images(self) -> pd.DataFrame:
        """One row per image: subject, eyes, metadata and predictors."""
        return self._table("images")

    @property
    def pairs(self) -> pd.DataFrame:
        """One row per ordered mated pair: each matcher's distance, rank and success."""
        return self._table("pairs")

    @property
    def screen(self) -> pd.DataFrame:
        """One row per question, predictor and view: the tests, sorted by `p`."""
        return self._table("screen")

    @property
    def is_table(self) -> bool:
        """Whether the study screened a plain table, whose rows stand for pairs and images both."""
        return self.about["kind"] == "screen"

    @property
    def covariates(self) -> pd.DataFrame:
        return self.pairs if self.is_table else self.images

    @cached_property
    def features(self) -> Features:
        probe = target = np.arange(len(self.pairs))
        if not self.is_table:
            index = pd.Index(self.images["image"])
            probe, target = (index.get_indexer(self.pairs[side]) for side in ("probe", "target"))
        return features_of(self.covariates, self.about["views"], probe, target)

    @cached_property
    def questions(self) -> list[Question]:
        return ask(self.pairs, self.features, list(self.about["matchers"]))

    @cached_property
    def levels(self) -> pd.DataFrame:
        metadata = self.covariates[self.about["metadata"]]
        return with_crossed(metadata, self.about["settings"]["cross"])

    def html(self) -> str:
        """Return the report."""
        shown = []
        if self.about["kind"] in WITH_PREDICTORS:
            shown = cards(self.questions, self.screen)
        return render.page(self.about, self.tables, self.documents, shown, glossary(self.about))

    def save(self, folder: Location) -> None:
        """Write the study folder as one. Edited files and later results there are never lost."""
        folder = local_path(folder)
        came_from_there = self.folder is not None and self.folder.resolve() == folder.resolve()
        stamp = self.stamp if came_from_there else None
        self.stamp = store.save(
            folder, self.about, self.tables, self.documents, self.html(), self.arrays, stamp
        )
        self.folder = folder

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise AttributeError(
                f"This study has no {name}. Its `tables`: {', '.join(self.tables)}."
            )
        return self.tables[name]

    def __repr__(self) -> str:
        return render.summary(self.about, self.tables, glossary(self.about))

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        # Without a base of its own, the frame's links would load the notebook into it.
        page = self.html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="covstudy report" srcdoc="{html.escape(page)}" '
            'style="width:100%;height:85vh;border:0;background:white"></iframe>'
        )


def glossary(about: dict[str, Any]) -> render.Glossary:
    measured = about.get("measured", ())
    predictors = {item.name: item for item in PREDICTORS if item.name in measured}
    return render.Glossary(predictors, REGIONS, ELLIPSE, about.get("views", {}))


def new_study(kind: str, about: dict[str, Any], tables: dict[str, pd.DataFrame]) -> Study:
    libraries = ("numpy", "scipy", "pandas", "pillow")
    versions = {"covstudy": __version__} | {name: version(name) for name in libraries}
    return Study(store.plain({"kind": kind, "versions": versions, **about}), tables)


def check_destination(out: Location | None, kind: str, inputs: Sequence[Source] = ()) -> None:
    """Refuse a folder in which a new study would replace an edit, or one of the `inputs`."""
    if out is not None:
        store.check_destination(local_path(out), kind, input_paths(inputs))


def saved(study: Study, out: Location | None) -> Study:
    """End a command: take the user's folders out of a new study, and write it if asked."""
    if study.folder is None:
        study = _with_short_names(study)
    if out is not None:
        study.save(out)
    return study


def _with_short_names(study: Study) -> Study:
    # The long table of pairs has no name that the table of images lacks.
    naming = [t for name, t in study.tables.items() if name != "pairs" or study.is_table]
    images, subjects = (short_names(names_in(naming, c)) for c in (IMAGE_COLUMN, SUBJECT_COLUMN))
    if not images and not subjects:
        return study
    tables = {
        name: renamed(renamed(table, IMAGE_COLUMN, images), SUBJECT_COLUMN, subjects)
        for name, table in study.tables.items()
    }
    if len(skipped := tables.get("skipped", pd.DataFrame())):
        tables["skipped"] = skipped.assign(reason=quoted_as(images, skipped["reason"]))
    about: dict[str, Any] = study.about | {
        "notes": quoted_as(images | subjects, study.about["notes"])
    }
    if globs := about["settings"].get("exclude"):
        about["settings"] = about["settings"] | {"exclude": quoted_as(images, globs)}
    documents = dict(study.documents)
    if faces := documents.get("thumbnails"):
        documents["thumbnails"] = {images.get(name, name): face for name, face in faces.items()}
    return replace(study, about=about, tables=tables, documents=documents)


def load(folder: Location) -> Study:
    """Open a study folder."""
    folder = local_path(folder)
    about, tables, documents, arrays, stamp, unverified = store.load(folder)
    for question in about.get("questions", {}).values():
        question.setdefault("kind", "failure" if len(question["matchers"]) == 1 else "versus")
    study = Study(about, tables, documents, folder, arrays, stamp)
    if unverified and (problem := _misfit(study, unverified)):
        raise InputError(
            f"The tables of {folder} no longer fit each other: {problem}. Undo that edit, or make "
            "it in the inputs and run the study again into a new folder."
        )
    return study


def _misfit(study: Study, unverified: Sequence[str]) -> str | None:
    if problem := next(disagreements(study.about, study.tables), None):
        return problem
    try:  # The report reads every table, so it meets whatever else an edit has broken.
        replace(study).html()
    except (LookupError, ValueError, TypeError, ArithmeticError, TemplateError) as error:
        return f"no report can be made after a change to {' or '.join(unverified)} ({error!r})"
    return None


def as_study(study: Study | Location, *kinds: str) -> Study:
    """Take a study or its folder, and refuse one that another command than `kinds` made."""
    study = study if isinstance(study, Study) else load(study)
    if study.about["kind"] not in kinds:
        wanted = " or ".join(f"`covstudy {kind}`" for kind in kinds)
        raise InputError(
            f"{study.folder or 'This study'} was made by `covstudy {study.about['kind']}`. "
            f"Its numbers are in its CSV files; here, give one made by {wanted}."
        )
    return study
