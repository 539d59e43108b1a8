"""Error versus discard: what dropping the worst pairs would gain at the same threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstudy.analysis.screening.features import Key
from covstudy.analysis.screening.findings import PREDICTOR, VIEW
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats
from covstudy.core.tables import NOTE, QUESTION, Note, ResultTable, real, text
from covstudy.stats.significance import midranks

DISCARD_LIMIT = 0.2
CURVE_POINTS = 100

_CURVE = [
    QUESTION,
    text("source", "What pairs go by: `model`, `model by image` or `predictor`."),
    *(PREDICTOR, VIEW),
]
DISCARD = ResultTable(
    "discard",
    "Steps of the curves of error against discard, on the tested pairs.",
    keys=[*_CURVE, real("discarded", "The share of the pairs that is gone.")],
    values=[real("error", "The pooled failure rate of the rest.")],
)
PAUC = ResultTable(
    "pauc",
    "The area under each of those curves, up to 20% discarded.",
    keys=_CURVE,
    values=[
        text("discards", "Which end goes first: `high` or `low`.", optional=True),
        real("pauc", "The area.", optional=True),
        real("pauc_ideal", "Its customary lower bound.", optional=True),
        real("pauc_random", "That of discarding at random.", optional=True),
        NOTE,
    ],
)


def error_versus_discard(quality: Floats, failed: Flags) -> tuple[Floats, Floats]:
    """Return the share of pairs discarded, and the error among those left, at each step.

    Pairs go from the lowest quality up, equal qualities together. Those without one go last.
    """
    _, step, sizes = np.unique(quality, return_inverse=True, return_counts=True)
    pairs_left = sizes[::-1].cumsum()[::-1]
    errors_left = np.bincount(step, failed)[::-1].cumsum()[::-1]
    return (len(quality) - pairs_left) / max(len(quality), 1), errors_left / pairs_left


def partial_area(discarded: Floats, error: Floats) -> float:
    """Return the pAUC: the area under the step curve, up to `DISCARD_LIMIT` discarded."""
    return float(np.diff(np.minimum(discarded, DISCARD_LIMIT), append=DISCARD_LIMIT) @ error)


def ideal_area(starting_error: float) -> float:
    """Return the area that is commonly subtracted from a pAUC, as the least possible."""
    return (starting_error**2 - max(starting_error - DISCARD_LIMIT, 0) ** 2) / 2


def discard_curves(
    question: Question, risk: Floats, keys: Sequence[Key], per_image: Floats | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return error-versus-discard curves for the held-out `risk` of each row, and for `keys`.

    Both tables name a curve by `source`, `predictor` and `view`. The source is "model" (pairs go
    by their risk), "model by image" (by their riskier image, if each image's risk is given
    as `per_image`) or "predictor".
    """
    failed = ~question.in_a
    probe, target = question.probe, question.target
    values = {("model", "", ""): risk}
    if per_image is not None:
        values["model by image", "", ""] = np.fmax(per_image[probe], per_image[target])
    values |= {("predictor", *key): question.values(key) for key in keys}
    return _curves(values, failed)


def _curves(
    values: Mapping[tuple[str, str, str], Floats], failed: Flags
) -> tuple[pd.DataFrame, pd.DataFrame]:
    points, areas = [], []
    for (source, predictor, view), value in values.items():
        name: dict[str, Any] = {"source": source, "predictor": predictor, "view": view}
        if np.isnan(value).all():
            areas.append(name | {"note": Note.NO_VALUES})
            continue
        high_first = source != "predictor" or _rises_with_failure(value, failed)
        discarded, error = error_versus_discard(-value if high_first else value, failed)
        shown = np.unique(np.searchsorted(discarded, np.arange(CURVE_POINTS) / CURVE_POINTS))
        points += [
            name | {"discarded": discarded[n], "error": error[n]} for n in shown[shown < len(error)]
        ]
        area = {
            "discards": "high" if high_first else "low",
            "pauc": partial_area(discarded, error),
            "pauc_ideal": ideal_area(error[0]),
            "pauc_random": error[0] * DISCARD_LIMIT,
        }
        areas.append(name | area)
    return pd.DataFrame(points), pd.DataFrame(areas)


def _rises_with_failure(values: Floats, failed: Flags) -> bool:
    known = ~np.isnan(values)
    ranks = midranks(values[None, known])[0]
    return bool((ranks - ranks.mean()) @ failed[known] >= 0)
