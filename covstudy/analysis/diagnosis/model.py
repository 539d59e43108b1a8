"""The failure model, judged only on subjects that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bic import Map
from covstudy.analysis.diagnosis.logistic import (
    Model,
    Setting,
    fit,
    needed_predictors,
    predict,
    tune,
)
from covstudy.analysis.screening.features import Features, Key
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.core.tables import NOTE, QUESTION, Note, ResultTable, integer, interval, real
from covstudy.stats.intervals import Interval, flagged_rate_interval
from covstudy.stats.significance import Cells, clustered_test, midranks, ranks_and_ties, standing

N_FOLDS = 5
N_ROC_POINTS = 101
N_CALIBRATION_BINS = 10
# A chance likeness between two subjects helps twice, once when each is held out. Without a signal
# that doubles the variance of a cross-validated score, which held-out errors alone do not show.
FOLD_INFLATION = np.sqrt(2)

MODEL = ResultTable(
    "model",
    "How well the model does on subjects that it never saw.",
    keys=[QUESTION],
    values=[
        interval("auc", "The chance that it ranks a B pair above an A pair of one fold."),
        NOTE,
    ],
)
ROC = ResultTable(
    "roc",
    "Points of its ROC curve, averaged over the folds.",
    keys=[],
    values=[
        QUESTION,
        real("false_positive_rate", "The share of group A that is flagged."),
        real("true_positive_rate", "That of group B."),
    ],
)
CALIBRATION = ResultTable(
    "calibration",
    "Its probabilities by tenth, against what happened.",
    keys=[],
    values=[
        QUESTION,
        integer("pairs", "The tested pairs in this tenth."),
        real("predicted", "Their mean probability."),
        interval("observed", "Their share of group B.", plain=True),
    ],
)


@dataclass(frozen=True)
class FittedModel:
    """The failure model of one question. Where there is none, `note` says why.

    Attributes
    ----------
    model : dict or None
        Fitted on all subjects, for `predict`.
    fold_models : list of dict
        Each fitted without the subjects of one fold.
    fold, probability : ndarray of shape (n_rows,)
        For each row of the question, its fold and its held-out probability of group B.
    auc, roc, calibration
        What `MODEL`, `ROC` and `CALIBRATION` hold.
    """

    fold: Indices
    probability: Floats
    model: Model | None = None
    fold_models: list[Model] = field(default_factory=list)
    auc: Interval = field(default_factory=Interval)
    roc: pd.DataFrame = field(default_factory=pd.DataFrame)
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame)
    note: Note | None = None


def fit_model(question: Question, keys: Sequence[Key], *, seed: int, map: Map = map) -> FittedModel:
    """Fit and cross-validate the probability of group B, from the predictors in `keys`."""
    features, rows, in_b = question.features, question.rows, ~question.in_a
    fold, unknown = _folds(question, seed), np.full(len(rows), np.nan)
    for note, members in ((Note.FEW_TO_FOLD_IN_A, ~in_b), (Note.FEW_TO_FOLD_IN_B, in_b)):
        if len(np.unique(question.subject[members])) < N_FOLDS:
            return FittedModel(fold, unknown, note=note)

    def tune_without(held_out: int) -> Setting:
        used = fold != held_out
        judging = fold[used] == (held_out + 1) % N_FOLDS
        return tune(features, keys, rows[used], in_b[used], judging, seed)

    def fit_without(held_out: int) -> Model:
        used = fold != held_out
        return fit(features, keys, rows[used], in_b[used], settings[held_out], seed)

    settings = list(map(tune_without, range(N_FOLDS)))
    settings.append(sorted(settings)[N_FOLDS // 2])  # For the last fit, which holds out nobody.
    *fold_models, model = map(fit_without, range(N_FOLDS + 1))
    if not needed_predictors(model):
        return FittedModel(fold, unknown, note=Note.NO_PREDICTOR_VARIES)
    probability = held_out_probability(fold_models, features, rows, fold)
    return FittedModel(
        fold,
        probability,
        model,
        fold_models,
        _auc(probability, question, fold),
        _roc(probability, in_b, fold),
        _calibration(probability, in_b, question.subject),
    )


def held_out_probability(
    fold_models: Sequence[Model], features: Features, rows: Indices, fold: Indices
) -> Floats:
    """Return the probability for each of these rows of the pairs, by its own fold's model."""
    probability = np.empty(len(rows))
    for number, model in enumerate(fold_models):
        own = rows[fold == number]
        probe, target = features.probe[own], features.target[own]
        probability[fold == number] = predict(model, features.columns, probe, target)
    return probability


def _folds(question: Question, seed: int) -> Indices:
    """Deal the subjects out in order of their share of A, so that every fold has both groups."""
    share = np.bincount(question.subject, question.in_a) / np.bincount(question.subject)
    order = np.lexsort((np.random.default_rng(seed).random(len(share)), share))
    return (np.argsort(order) % N_FOLDS)[question.subject]


def _auc(probability: Floats, question: Question, fold: Indices) -> Interval:
    # Pairs are compared within a fold only. A fold with many failures leaves few to train on and
    # gets low probabilities, so pooling the folds would score a useless model below 0.5.
    in_b, aucs, weights = ~question.in_a, [], []
    for own in (fold == number for number in range(N_FOLDS)):
        ranks, is_b = midranks(probability[None, own])[0], in_b[own]
        aucs.append(0.5 + (ranks[is_b].mean() - ranks[~is_b].mean()) / len(ranks))
        weights.append(is_b.sum())
    auc, place = float(np.average(aucs, weights=weights)), standing(probability, fold)
    cells = Cells(in_b, question.subject)
    test = clustered_test(*ranks_and_ties(place[None, cells.order]), cells)
    # The test's interval is symmetric, but either end may have been cut at 0 or 1.
    margin = max(test["auc"][0] - test["auc_low"][0], test["auc_high"][0] - test["auc"][0])
    low, high = np.clip(auc + FOLD_INFLATION * margin * np.array([-1, 1]), 0, 1)
    return Interval(auc, float(low), float(high))


def _roc(probability: Floats, in_b: Flags, fold: Indices) -> pd.DataFrame:
    from sklearn.metrics import roc_curve

    false_rates = np.linspace(0, 1, N_ROC_POINTS) ** 2  # Closer together where the curve is steep.
    flagged = np.zeros(N_ROC_POINTS)
    for number in range(N_FOLDS):
        own = fold == number
        false_rate, true_rate, _ = roc_curve(in_b[own], probability[own])
        flagged += in_b[own].sum() * np.interp(false_rates, false_rate, true_rate)
    return pd.DataFrame(
        {
            "false_positive_rate": np.r_[0, false_rates],
            "true_positive_rate": np.r_[0, flagged / in_b.sum()],
        }
    )


def _calibration(probability: Floats, in_b: Flags, subject: Indices) -> pd.DataFrame:
    edges = np.quantile(probability, np.arange(1, N_CALIBRATION_BINS) / N_CALIBRATION_BINS)
    bins = np.searchsorted(edges, probability)
    rows = []
    for number in np.unique(bins):
        own = bins == number
        rate = flagged_rate_interval(in_b[own], subject[own])
        row = {"pairs": own.sum(), "predicted": probability[own].mean()}
        rows.append(row | {"observed": rate.value, "low": rate.low, "high": rate.high})
    return pd.DataFrame(rows)
