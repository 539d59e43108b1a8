"""Plain words for predictors, views and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

VIEW_WORDS = {
    "probe": "of the probe",
    "target": "of the target",
    "diff": "probe minus target",
    "min": "lower of the two",
    "max": "higher of the two",
    "absdiff": "size of the difference",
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
        while self.is_level(predictor) and "=" in predictor:
            predictor = predictor.rpartition("=")[0]
        return predictor

    def is_level(self, predictor: str) -> bool:
        return predictor not in self.columns


def group_names(matchers: Sequence[str]) -> tuple[str, str]:
    """Name groups A and B of the question about these matchers."""
    if len(matchers) == 1:
        return "Success", "Failure"
    return f"Only {matchers[0]} right", f"Only {matchers[1]} right"
