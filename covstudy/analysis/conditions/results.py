"""`conditions.csv`: each chosen limit's rates on all pairs, and what avoiding it would save."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri

from covstudy.analysis.conditions.adding import Tested, Tests
from covstudy.analysis.conditions.candidates import Column, candidate_columns
from covstudy.analysis.conditions.nameable import HIGH, LOW, Limit
from covstudy.analysis.conditions.selection import chosen_columns, limits_of, without
from covstudy.analysis.screening.findings import PREDICTOR, VIEW, WITHIN, verdict_within
from covstudy.analysis.screening.questions import Question
from covstudy.core.tables import QUESTION, ResultTable, integer, interval, real
from covstudy.stats.adjusted import difference_within
from covstudy.stats.significance import ALPHA

CONDITIONS = ResultTable(
    "conditions",
    "The conditions that add to each other, by the errors in excess of what the others predict.",
    keys=[
        *(QUESTION, PREDICTOR, VIEW),
        real("low", "The value is at least this. A level is 1 where it holds."),
        real("high", "Or it is at most this."),
    ],
    values=[
        integer("pairs", "The pairs that meet it. For false matches, an estimate."),
        interval("rate", "Their rate. The interval does not allow for the choice of the limit."),
        real("rate_expected", "That rate, shrunk for having been chosen."),
        real("rate_elsewhere", "The rate of the pairs that do not meet it."),
        real("share_of_failures", "Its share of all the question's errors."),
        real("q", "Its p-value beside the other listed columns, corrected for all candidates."),
        WITHIN,
        real("saving", "The share of all failures that avoiding it would save, if that is shown."),
    ],
)


def conditions(
    question: Question, columns: Collection[str], alpha: float = ALPHA
) -> list[dict[str, Any]]:
    """Return one question's rows. `columns` are the study's own, as against their levels.

    The chance that noise gives any row is at most `alpha`.
    """
    fitted = question.thinned()
    if fitted.in_a.all() or not fitted.in_a.any():
        return []
    tests = Tests(fitted, candidate_columns(fitted, columns), alpha)
    chosen = chosen_columns(tests)
    listed = [test for own in chosen for test in limits_of(tests, own, without(own, chosen))]
    if not listed:
        return []
    base, rows = question.base(), []
    for test in listed:
        row = _rates(base, test, alpha)
        share, p_within = _share_due(fitted, test, listed, chosen)
        within = verdict_within(share > 0, p_within, ALPHA / len(tests.columns))
        is_avoidable = within == "holds" and question.has_savings
        is_avoidable = is_avoidable and not question.features.is_personal(test.limit.predictor)
        # The share within subjects is noisy, so it may promise no more than the two rates allow.
        share = min(share, 1 - row["rate_elsewhere"] / row["rate"].value)
        saving = row["share_of_failures"] * share if is_avoidable and share > 0 else np.nan
        rows.append(
            (row["share_of_failures"] * test.excess, row | {"within": within, "saving": saving})
        )
    return [row for _, row in sorted(rows, key=lambda item: -item[0])]


def _rates(base: Question, test: Tested, alpha: float) -> dict[str, Any]:
    limit, passing_p = test.limit, test.p * alpha / test.q if test.q else 0
    met = limit.among(base)
    rate, overall = base.rate_interval(met), base.rate(np.ones(len(met), bool))
    return {
        "predictor": limit.predictor,
        "view": limit.view,
        "low" if limit.end == HIGH else "high": limit.value,
        "high" if limit.end == HIGH else "low": np.nan,
        "pairs": base.count(met),
        "rate": rate,
        "rate_expected": expected_rate(rate.value, overall, test.p, passing_p),
        "rate_elsewhere": base.rate(~met),
        "share_of_failures": np.average(met, weights=base.weight * ~base.in_a),
        "q": test.q,
    }


def limit_of(row: Any) -> Limit:
    """Return the limit in a row of `CONDITIONS`."""
    is_high = row["low"] is not None and not np.isnan(row["low"])
    return Limit(
        row["predictor"], row["view"], HIGH if is_high else LOW, row["low" if is_high else "high"]
    )


def expected_rate(rate: float, overall: float, p: float, passing_p: float) -> float:
    """Return a condition's rate, shrunk towards that of all for having passed its test.

    Its z-score is one draw from a normal distribution, seen only because it cleared a bar. The
    mean of the likelihood given that (Ghosh, Zou and Wright, 2008) is the z-score to expect.
    """
    if not p:
        return rate
    z, bar = -ndtri([p, passing_p])
    means = np.linspace(0, z + 8, 400)
    expected = np.average(means, weights=np.exp(-((z - means) ** 2) / 2 - log_ndtr(means - bar)))
    lost = 1 - expected / z
    # Shrinking by a hair would turn 100% into 99.9999%.
    return float(rate - (rate - overall) * lost if lost > 0.001 else rate)


def _share_due(
    question: Question, test: Tested, listed: Sequence[Tested], chosen: Sequence[Column]
) -> tuple[float, float]:
    """Return the share of a condition's events that its difference within subjects accounts for.

    That difference is taken beside the other columns and its own other row, and gives the p-value.
    It is set against the rate of the subjects who show it, by Mantel and Haenszel's weights.
    Those who meet the condition in all their pairs may fail far more, and say nothing of it.
    """
    if len(question.subjects) > 1:  # A pair of two people lies within no subject.
        return np.nan, np.nan
    values = question.values(test.limit.key)
    terms = [np.isnan(values)[None], *(column.terms for column in without(test.column, chosen))]
    terms += [
        other.limit.among(question)[None]
        for other in listed
        if other.column is test.column and other is not test
    ]
    met, outcome = test.limit.met_by(values), ~question.in_a
    difference, p = difference_within(
        met, outcome, np.concatenate(terms, dtype=np.float32), question.subject
    )
    share_met = np.bincount(question.subject, met) / np.bincount(question.subject)
    weight = met * (1 - share_met[question.subject])
    events = weight @ outcome
    return difference * weight.sum() / events if events else np.nan, p
