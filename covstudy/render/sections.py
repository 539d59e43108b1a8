"""Arrange a study's tables for the templates: one `Section` per question."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import pandas as pd

from covstudy.core.about import About, Headline
from covstudy.core.views import THESIS_VIEWS
from covstudy.render import wording
from covstudy.render.charts import card_plot
from covstudy.render.glossary import VIEW_WORDS, Glossary, KindWords, kind_words
from covstudy.render.numbers import impostor_rate, in_unit, percent
from covstudy.render.rows import Row, Tables, rows
from covstudy.stats.significance import ALPHA

THESIS_TESTS = ["p_less", "p_two_sided", "p_greater"]
MAX_HEAT_MAP_ROWS = 90
MAX_GROUP_COLUMNS = 6
FACE_LAYERS = {
    "Whole face": ["WHOLE"],
    "Strips": ["FH", "CENTR", "MC"],
    "Sides": ["LEFT_SIDE", "RIGHT_SIDE"],
    "Eyes and cheeks": ["LEFT_EYE", "RIGHT_EYE", "LEFT_CHEEK", "RIGHT_CHEEK"],
}


class Card(SimpleNamespace):
    """A test with its plot. Templates read attributes several times as fast as keys."""


@dataclass
class Section:
    """All that the report says about one question."""

    number: int
    name: str
    about: About
    tables: Tables
    words: Glossary
    all_cards: Sequence[tuple[Row, Any]]

    @property
    def rates(self) -> Headline:
        return self.about["questions"][self.name]

    @property
    def kind(self) -> str:
        return self.rates["kind"]

    @property
    def say(self) -> KindWords:
        return kind_words(self.kind, self.rates["matchers"])

    @property
    def matcher(self) -> str:
        return self.rates["matchers"][0]

    @property
    def unit(self) -> str:
        return wording.unit(self.about)

    def write(self, rate: float | None) -> str:
        """Write a rate of this question's errors."""
        return impostor_rate(rate) if self.kind == "false_match" else percent(rate)

    def rows(self, table: str, **equal: Any) -> list[Row]:
        return rows(self.tables, table, **equal)

    @cached_property
    def tests(self) -> pd.DataFrame:
        tests = self.tables["false_match_screen" if self.kind == "false_match" else "screen"]
        return tests[tests["question"] == self.name]

    @property
    def covariates(self) -> pd.DataFrame:
        return self.tables["pairs" if self.about["kind"] == "screen" else "images"]

    def condition_rows(self, question: str | None = None) -> list[Row]:
        """Those of format 1 were chosen in a way that misled, and are never shown."""
        if self.about.get("old_base"):
            return []
        return self.rows("conditions", question=question or self.name)

    @property
    def has_conditions(self) -> bool:
        return bool(self.condition_rows())

    def trend(self, finding: Row, high: bool) -> str:
        column = self.covariates[self.words.column_of(finding["predictor"])]
        return self.words.trend(finding, high, column)

    @cached_property
    def counts(self) -> dict[str, int]:
        tested = self.tests.dropna(subset="p")
        of_thesis = [name for name, item in self.words.predictors.items() if item.thesis]
        is_thesis = self.tests["predictor"].isin(of_thesis) & self.tests["view"].isin(THESIS_VIEWS)
        thesis = self.tables["screen"].loc[
            self.tests.index[is_thesis & (self.kind != "false_match")]
        ]
        return {
            "tested": len(tested),
            "found": int((tested["q"] < ALPHA).sum()),
            "score_tested": int(self.tests["p_score"].count()),
            "thesis": len(thesis),
            "thesis_tested": int(thesis["t"].notna().sum()),
            "thesis_found": int((thesis[THESIS_TESTS].min(axis=1) < ALPHA).sum()),
            "thesis_found_by_us": int((thesis["q"] < ALPHA).sum()),
        }

    @cached_property
    def cards(self) -> dict[tuple[str, str], Card]:
        own = [card for card in self.all_cards if card[0]["question"] == self.name]
        return {
            (test["predictor"], test["view"]): Card(
                **test,
                **card_plot(distribution),
                id=f"c{self.number}-{place}",
                found=test["q"] < ALPHA,
                means=[in_unit(test[key], distribution.unit) for key in ("mean_a", "mean_b")],
                smallest=min(test[name] for name in THESIS_TESTS),
            )
            for place, (test, distribution) in enumerate(own, 1)
        }

    def card_id(self, predictor: str, view: str) -> str:
        """Return the id of a test's card on the page, which is empty if it has none."""
        return card.id if (card := self.cards.get((predictor, view))) else ""

    @cached_property
    def untested(self) -> dict[str, list[str]]:
        """The labels of the predictors that have a view without a test, by the reason."""
        notes = self.tests.dropna(subset="note").groupby("note")["predictor"]
        return {note: list(dict.fromkeys(map(self.words.label, names))) for note, names in notes}

    @cached_property
    def views(self) -> list[str]:
        return [view for view in VIEW_WORDS if any(view == own for _, own in self.cards)]

    @cached_property
    def heat_map(self) -> list[tuple[list[str], list[str]]]:
        """The predictors and views of each of its parts, which stand side by side.

        Built-in predictors keep their order, and the others follow by `p`.
        """
        by_p = list(dict.fromkeys(predictor for predictor, _ in self.cards))[:MAX_HEAT_MAP_ROWS]
        built_in = [name for name in self.words.predictors if name in by_p]
        names = built_in + [name for name in by_p if name not in built_in]
        size = max(8, math.ceil(len(names) / 3))
        return [
            (
                part,
                [view for view in self.views if any((name, view) in self.cards for name in part)],
            )
            for part in (names[start : start + size] for start in range(0, len(names), size))
        ]

    @cached_property
    def region_tests(self) -> dict[str, Row]:
        """Each region's strongest finding, or else its strongest test, with its card's `id`."""
        tested = self.tests.dropna(subset="p")
        tested = tested.assign(found=tested["q"] < ALPHA, effect=(tested["auc"] - 0.5).abs())
        strongest: dict[str, Row] = {}
        for test in tested.sort_values(["found", "effect"], ascending=False).itertuples():
            card_id = self.card_id(str(test.predictor), str(test.view))
            for name in self.words.regions_of(str(test.predictor)):
                for part in ["LEFT_EYE", "RIGHT_EYE"] if name == "EYES" else [name]:
                    strongest.setdefault(
                        part, {"auc": test.auc, "found": test.found, "id": card_id}
                    )
        return strongest

    @property
    def crossed_column(self) -> str:
        """The name under which the tables of groups list the two columns of `--cross`."""
        return " × ".join(self.about["settings"]["cross"])
