"""A study's tables in the form that tests and plots take them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from covstudy.about import About
from covstudy.analysis.covariates import features_of
from covstudy.analysis.features import Features
from covstudy.analysis.levels import with_crossed
from covstudy.analysis.pairs import positions
from covstudy.analysis.questions import Failure, Question, ask


@dataclass(frozen=True)
class Observations:
    """Make one for each use: it remembers what it derived, and would miss a later edit."""

    about: About
    tables: Mapping[str, pd.DataFrame]

    @property
    def is_table(self) -> bool:
        """Whether the study screened a plain table, whose rows stand for pairs and images both."""
        return self.about["kind"] == "screen"

    @property
    def pairs(self) -> pd.DataFrame:
        return self.tables["pairs"]

    @property
    def covariates(self) -> pd.DataFrame:
        return self.pairs if self.is_table else self.tables["images"]

    @cached_property
    def features(self) -> Features:
        probe = target = np.arange(len(self.pairs))
        if not self.is_table:
            names = self.covariates["image"]
            probe, target = (positions(self.pairs[side], names) for side in ("probe", "target"))
        return features_of(self.covariates, self.about["views"], probe, target)

    @cached_property
    def questions(self) -> list[Question]:
        return ask(self.pairs, self.features, list(self.about["matchers"]))

    @property
    def failures(self) -> list[Question]:
        """Each matcher's own question, which has the matcher's name."""
        return [question for question in self.questions if isinstance(question, Failure)]

    @cached_property
    def levels(self) -> pd.DataFrame:
        metadata = self.covariates[self.about["metadata"]]
        return with_crossed(metadata, self.about["settings"]["cross"])
