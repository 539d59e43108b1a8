"""Everything that `covstudy diagnose` adds to a study, as tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bic import Map
from covstudy.analysis.diagnosis.checks import Check
from covstudy.analysis.diagnosis.choice import CHOICE, choose_matcher
from covstudy.analysis.diagnosis.discard import DISCARD, PAUC, discard_curves
from covstudy.analysis.diagnosis.gains import Half, Rejections, halves_at
from covstudy.analysis.diagnosis.logistic import Model
from covstudy.analysis.diagnosis.model import CALIBRATION, MODEL, ROC, FittedModel, fit_model
from covstudy.analysis.diagnosis.odds import ODDS, odds_ratios
from covstudy.analysis.diagnosis.photos import Photos
from covstudy.analysis.diagnosis.quality import (
    QUALITY_CHECKS,
    QUALITY_CURVES,
    REJECTION,
    RISK,
    RISK_OF_ROWS,
    quality_tables,
    risk_table,
)
from covstudy.analysis.diagnosis.risk import RiskModel, fit_risk, risk_of_rows
from covstudy.analysis.diagnosis.turned_away import REJECTED_GROUPS, Groups
from covstudy.analysis.screening.features import Key
from covstudy.analysis.screening.observations import Observations
from covstudy.analysis.screening.questions import Question, Versus
from covstudy.core.kinds import UNMEASURED, as_numbers
from covstudy.core.tables import Note, ResultTable, TableRows
from covstudy.evidence.scored import Evidence

TABLES = [
    *(ODDS, MODEL, ROC, CALIBRATION, DISCARD, PAUC),
    *(RISK, REJECTION, QUALITY_CHECKS, QUALITY_CURVES, REJECTED_GROUPS, CHOICE),
]
N_SINGLE_PREDICTORS = 3


@dataclass(frozen=True)
class Asked:
    """The options of `diagnose`, with the study's own names for the columns."""

    adjust: Sequence[str]
    quality: Sequence[str]
    share: float
    seed: int


class Diagnosed(NamedTuple):
    """The tables by file stem. By question, the models of pairs, and those of one image alone."""

    tables: dict[str, pd.DataFrame]
    models: dict[str, Model]
    checks: dict[str, dict[str, Any]]  # Each has a `model`, and the `cut` of its risk.


def diagnose(
    observations: Observations, evidence: Evidence | None, asked: Asked, map: Map = map
) -> Diagnosed:
    """Answer each question about mated pairs. A screened table has no `evidence`."""
    parts: dict[ResultTable, dict[str, TableRows]] = defaultdict(dict)
    models, checks, keys = {}, {}, model_keys(observations)
    adjust = observations.covariates[list(asked.adjust)]
    for question in observations.questions:
        fitted = fit_model(question, keys, seed=asked.seed, map=map)
        if fitted.model is not None:
            models[question.name] = fitted.model
        found = _findings(observations, question)
        note = fitted.note if keys else Note.NOTHING_OF_PHOTOS
        tables: dict[ResultTable, TableRows] = {
            MODEL: [{"auc": fitted.auc, "note": note}],
            ROC: fitted.roc,
            CALIBRATION: fitted.calibration,
            ODDS: odds_ratios(question, found, adjust, seed=asked.seed),
        }
        if isinstance(question, Versus):
            tables[CHOICE] = [choose_matcher(observations.mated, question, fitted)]
        else:
            risk, of_checks = _at_capture(observations, evidence, question, fitted, asked)
            per_image = None
            if risk and evidence:
                per_image = risk.check.held_out
                checks[question.name] = {"model": risk.model, "cut": risk.check.cut(asked.share)}
            tables[DISCARD], tables[PAUC] = discard_curves(
                question, fitted.probability, found[:N_SINGLE_PREDICTORS], per_image
            )
            tables |= of_checks
        for table, rows in tables.items():
            parts[table][question.name] = rows
    joined = {table.name: table.per("question", rows) for table, rows in parts.items()}
    return Diagnosed(joined, models, checks)


def model_keys(observations: Observations) -> list[Key]:
    """Return all that can differ between two photos of one person."""
    keys = observations.features.keys
    if observations.is_table:  # Its rows are no photos, and every column has the view "value".
        return keys
    # An image that cannot be measured gets no probability, so that flag would serve nothing.
    return [(name, view) for name, view in keys if view != "value" and name != UNMEASURED]


def _findings(observations: Observations, question: Question) -> list[Key]:
    """Return the question's distinct findings, strongest first."""
    findings = observations.tables["findings"]
    own = findings[findings["question"] == question.name]
    return list(zip(own["predictor"], own["view"], strict=True))


def _at_capture(
    observations: Observations,
    evidence: Evidence | None,
    question: Question,
    fitted: FittedModel,
    asked: Asked,
) -> tuple[RiskModel | None, dict[ResultTable, TableRows]]:
    about, covariates, share = observations.about, observations.covariates, asked.share
    photos = Photos.of(question.base(), observations, evidence, asked.seed)
    if evidence is None:
        risk, listing, halves = risk_of_rows(question, fitted), RISK_OF_ROWS, []
        names = covariates[["subject"]].assign(row=range(1, len(covariates) + 1))
    else:
        is_personal = observations.features.is_personal  # The check must not see people.
        keys = [key for key in model_keys(observations) if not is_personal(key[0])]
        risk = fit_risk(photos, keys, share) if fitted.model else None
        listing, names = RISK, covariates[["image", "subject"]]
        halves = _halves(observations, evidence, question.name)
    columns = [
        Check.of_column(name, as_numbers(covariates[name]), photos, share) for name in asked.quality
    ]
    tables = quality_tables(
        Rejections.of(photos, evidence, halves, asked.seed),
        risk,
        columns,
        Groups.of(observations, photos),
        share=share,
        alpha=about["budget"]["asides"],
        has_threshold=evidence is not None and "rank" not in about["settings"],
    )
    return risk, {listing: risk_table(risk, share, names), **tables}


def _halves(observations: Observations, evidence: Evidence, matcher: str) -> list[Half]:
    if (rows := observations.tables.get("thresholds")) is None:
        return []
    thresholds = rows[rows["matcher"] == matcher].sort_values("half")["threshold"].tolist()
    target = observations.about["settings"].get("fmr")
    return halves_at(evidence.matchers[matcher].impostors, thresholds, target)
