"""A study's tables in the form that tests and plots take them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from covstudy.analysis.screening.features import Features, features_of, features_of_two_people
from covstudy.analysis.screening.questions import Failure, FalseMatch, MatedPairs, Question, ask
from covstudy.core.about import About
from covstudy.core.arrays import Flags, Positions
from covstudy.core.compact import positions
from covstudy.evidence.decisions import Decided
from covstudy.evidence.levels import with_crossed
from covstudy.evidence.pairs import mirrors
from covstudy.evidence.people import People

TABLES_OF_TESTS = ("screen", "false_match_screen")


@dataclass(frozen=True)
class Observations:
    """Make one for each use: it remembers what it derived, and would miss a later edit."""

    about: About
    tables: Mapping[str, pd.DataFrame]
    decided: Decided | None = None  # If the caller has it, its arrays are not derived again.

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
        probe: Positions
        target: Positions
        if self.is_table:
            probe = target = np.arange(len(self.pairs))
        elif self.decided and self.decided.evidence:
            probe, target = self.decided.evidence.probe, self.decided.evidence.target
        else:
            names = self.covariates["image"]
            probe, target = (positions(self.pairs[side], names) for side in ("probe", "target"))
        features = features_of(self.covariates, self.about["views"], probe, target)
        return replace(features, is_personal=self.people.are_described_by)

    @cached_property
    def people(self) -> People:
        subject = pd.factorize(self.covariates["subject"], sort=True)[0]
        return People(self.covariates, self.about["views"], subject)

    @cached_property
    def questions(self) -> list[Question]:
        """The questions about mated pairs, or about a table's rows."""
        return ask(self.mated, list(self.about["matchers"]))

    @cached_property
    def mated(self) -> MatedPairs:
        return MatedPairs(self.pairs, self.features, self._find_distinct)

    def _find_distinct(self) -> Flags:
        if self.decided:
            return self.decided.is_distinct
        if self.is_table or "rank" in self.about["settings"]:
            return np.ones(len(self.pairs), bool)
        scores = [self.pairs[f"{name}.distance"].to_numpy(float) for name in self.about["matchers"]]
        return ~mirrors(self.features.probe, self.features.target, scores)

    @cached_property
    def false_matches(self) -> list[FalseMatch]:
        """The question about non-mated pairs, of each matcher that has one."""
        if "non_mated_pairs" not in self.tables:
            return []
        images, subject, questions = self.covariates, self.people.subject, []
        for matcher, pairs in self.tables["non_mated_pairs"].groupby("matcher", sort=False):
            sides = (positions(pairs[side], images["image"]) for side in ("probe", "target"))
            features = features_of_two_people(images, self.about["views"], *sides)
            questions.append(FalseMatch.of(matcher, pairs, features, subject))
        return questions

    @property
    def all_questions(self) -> list[Question]:
        return [*self.questions, *self.false_matches]

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The tests of all questions, with empty cells where a kind lacks one."""
        tables = [self.tables[name] for name in TABLES_OF_TESTS if name in self.tables]
        return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)

    @property
    def failures(self) -> list[Question]:
        """Each matcher's own question, which has the matcher's name."""
        return [question for question in self.questions if isinstance(question, Failure)]

    @cached_property
    def levels(self) -> pd.DataFrame:
        metadata = self.covariates[self.about["metadata"]]
        return with_crossed(metadata, self.about["settings"]["cross"])

    def made_of(self, name: str) -> list[str]:
        """Return the columns behind one of the `levels`: itself, or the two that were crossed."""
        return [name] if name in self.about["views"] else self.about["settings"]["cross"]

    @cached_property
    def levels_of_people(self) -> set[str]:
        """The columns of `levels` that describe people."""
        describes = self.people.are_described_by
        return {name for name in self.levels if all(map(describes, self.made_of(name)))}
