"""Plain words for predictors, views and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from covstudy.analysis.covariates import column_of

VIEW_WORDS = {
    "probe": "of the probe",
    "target": "of the target",
    "diff": "probe minus target",
    "min": "lower of the two",
    "max": "higher of the two",
    "absdiff": "size of the difference",
    "same": "same in both",
    "value": "",
}


@dataclass(frozen=True)
class Glossary:
    """What the predictors of one study mean.

    Attributes
    ----------
    predictors : mapping
        The built-in ones that were measured, each with `label`, `definition`, `regions`, `thesis`.
    regions : mapping
        Each with `label` and `boxes`, in the frame of the aligned face.
    ellipse : (centre x, centre y, radius x, radius y)
    columns : collection of str
        The study's columns. A predictor that is not among them is a level of one.
    """

    predictors: Mapping[str, Any]
    regions: Mapping[str, Any]
    ellipse: tuple[int, int, int, int]
    columns: Mapping[str, Any]

    def label(self, predictor: str) -> str:
        if predictor in self.predictors:
            return self.predictors[predictor].label
        return predictor.replace("=", " = ", 1) if self.is_level(predictor) else predictor

    def title(self, predictor: str) -> str:
        """Return the label to begin a line with. Users' own names keep their letter case."""
        label = self.label(predictor)
        return label[:1].upper() + label[1:] if predictor in self.predictors else label

    def phrase(self, predictor: str, view: str) -> str:
        return ", ".join(filter(None, [self.title(predictor), VIEW_WORDS[view]]))

    def regions_of(self, predictor: str) -> Sequence[str]:
        return self.predictors[predictor].regions if predictor in self.predictors else ()

    def column_of(self, predictor: str) -> str:
        return column_of(predictor, self.columns)

    def is_level(self, predictor: str) -> bool:
        return predictor not in self.columns


class KindWords(NamedTuple):
    """How one kind of question is spoken of. {0} and {1} stand for its matchers."""

    group_a: str
    group_b: str
    verb: str  # Fits "pairs with a hat ___ 40% of the time".
    event: str  # Fits "the odds of ___".
    model: str  # The heading of its model.


KIND_WORDS = {
    "failure": KindWords("Success", "Failure", "fail", "failure", "Predicting failure of {0}"),
    "false_match": KindWords(
        "Sample of the rest", "False match", "match falsely", "false matches", ""
    ),
    "versus": KindWords(
        "Only {0} right",
        "Only {1} right",
        "go to {1}",
        "a win for {1}",
        "Choosing between {0} and {1}",
    ),
}


def kind_words(kind: str, matchers: Sequence[str]) -> KindWords:
    return KindWords(*(text.format(*matchers) for text in KIND_WORDS[kind]))
