"""A finished study: its tables, its report, and its folder."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covstudy import __version__, folders, render, store
from covstudy.analysis.covariates import features_of
from covstudy.analysis.distributions import cards
from covstudy.analysis.levels import with_crossed
from covstudy.analysis.questions import Features, Question, ask
from covstudy.errors import InputError
from covstudy.imagestats import ELLIPSE, PREDICTORS, REGIONS
from covstudy.study.settings import Location, local_path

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
    """

    about: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    documents: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None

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
        return ask(self.pairs, list(self.about["matchers"]))

    @cached_property
    def levels(self) -> pd.DataFrame:
        metadata = self.covariates[self.about["metadata"]]
        return with_crossed(metadata, self.about["settings"]["cross"])

    def html(self) -> str:
        """Return the report."""
        shown = []
        if self.about["kind"] in WITH_PREDICTORS:
            shown = cards(self.features, self.questions, self.screen)
        return render.page(self.about, self.tables, self.documents, shown, glossary(self.about))

    def save(self, folder: Location) -> None:
        """Write the study folder, replacing as one any study that is there."""
        folder = local_path(folder)
        store.check_destination(folder, self.about["kind"])
        store.save(folder, self.about, self.tables, self.documents, self.html())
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


def check_destination(out: Location | None, kind: str) -> None:
    if out is not None:
        store.check_destination(local_path(out), kind)


def saved(study: Study, out: Location | None) -> Study:
    if out is not None:
        study.save(out)
    return study


def load(folder: Location) -> Study:
    """Open a study folder."""
    return Study(*store.load(local_path(folder)), local_path(folder))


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


def report(study: Study | Location) -> Path:
    """Render the report again from a study folder, without the images, and return its path."""
    folder = study.folder if isinstance(study, Study) else study
    if folder is None:
        raise InputError("This study has no folder. Save it, or take its report from `.html()`.")
    path = local_path(folder) / store.REPORT
    with store.holding(path.parent):
        folders.replace_file(path, load(folder).html().encode())
    return path
