"""Whether choosing between two matchers pair by pair beats the better one alone."""

from functools import partial
from typing import Any

import numpy as np

from covstudy.analysis.diagnosis.model import FOLD_INFLATION, FittedModel, held_out_probability
from covstudy.analysis.screening.questions import MatedPairs, Question
from covstudy.core.tables import NOTE, QUESTION, ResultTable, interval, real, text
from covstudy.stats.intervals import Interval
from covstudy.stats.paired import rise_interval

CHOICE = ResultTable(
    "choice",
    "Giving each pair to the matcher that the held-out model of the two favours.",
    keys=[QUESTION],
    values=[
        text("better", "The matcher that fails less."),
        real("better_rate", "Its failure rate per person."),
        real("oracle_rate", "That of a perfect choice: where both fail."),
        real("chosen_rate", "That of the model's choice.", optional=True),
        real("switched", "The share of the pairs that go to the other matcher.", optional=True),
        interval("gain", "`better_rate` less `chosen_rate`.", optional=True),
        NOTE,
    ],
)


def choose_matcher(pairs: MatedPairs, question: Question, fitted: FittedModel) -> dict[str, Any]:
    rows = np.flatnonzero(pairs.is_distinct)
    subject = pairs.subject[rows]
    rate = partial(np.average, weights=pairs.subject_weight[subject])
    first, second = (~pairs.success(name)[rows] for name in question.matchers)
    second_is_better = bool(rate(second) < rate(first))
    better = second if second_is_better else first
    result = {
        "better": question.matchers[second_is_better],
        "better_rate": rate(better),
        "oracle_rate": rate(first & second),
        "note": fitted.note,
    }
    if fitted.model is None:
        return result

    # No model saw a subject without a tested disagreement, so any fold will do for those.
    fold = np.zeros(subject.max() + 1, np.intp)
    fold[pairs.subject[question.rows]] = fitted.fold
    features = question.features
    use_second = held_out_probability(fitted.fold_models, features, rows, fold[subject]) > 0.5
    chosen = np.where(use_second, second, first)
    gain, low, high = rise_interval(chosen, better, subject, pairs.subject_weight)
    return result | {
        "chosen_rate": rate(chosen),
        "switched": rate(use_second != second_is_better),
        "gain": Interval(
            gain, gain - FOLD_INFLATION * (gain - low), gain + FOLD_INFLATION * (high - gain)
        ),
    }
