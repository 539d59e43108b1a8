"""Test every predictor against a question, and pick out the distinct findings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bic import Map
from covstudy.analysis.screening.observations import Observations
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Floats, Tables
from covstudy.core.kinds import untestable_columns
from covstudy.core.tables import NOTE, QUESTION, ResultTable, integer, interval, real, text
from covstudy.parallel.workers import Workers
from covstudy.stats.significance import ALPHA, midranks, q_values

BLOCK_VALUES = 2**17  # Columns are tested in blocks that stay in the processor's cache.
MAX_DISTINCT = 5
MAX_CORRELATION = 0.7

PREDICTOR = text("predictor", "A measurement, a column of yours, or one of its levels.")
VIEW = text("view", "How the two images' values become one.")
WITHIN = text("within", "Among one subject's pairs: `holds`, `absent`, `reversed` or `untestable`.")
_KEYS = [QUESTION, PREDICTOR, VIEW]
_AUC = "The chance that a pair of group A has a higher value than one of group B."
_Q = real("q", "Benjamini and Hochberg's, within the question.")
_RHO = real("rho", "Spearman's correlation with the mated scores.")
_Q_SCORE = real("q_score", "The q of that.")
_FLAG = real("flag", "The higher value of a predictor that has only two.")
_WITHIN = ["auc_within", "p_within"]
_GROUPS = [
    integer("n_a", "Tested pairs of group A that have a value."),
    integer("n_b", "Those of group B."),
    real("mean_a", "The mean in group A."),
    real("mean_b", "The mean in group B."),
]
_OUR_TEST = [
    interval("auc", _AUC),
    real("df", "The degrees of freedom of our test."),
    real("p", "Its p-value, which allows for subjects."),
    _Q,
    real("auc_within", "For a finding, the AUC among one subject's pairs."),
    real("p_within", "The p-value of that."),
    _RHO,
    real("p_score", "The p-value of that."),
    _Q_SCORE,
    NOTE,
]
_THESIS_TESTS = [
    real("t", "Welch's t, as in the thesis."),
    real("p_less", "Its p-value for a lower mean in group A."),
    real("p_two_sided", "For a different one."),
    real("p_greater", "For a higher one."),
]
SCREEN = ResultTable("screen", "Every test, by `p`.", _KEYS, [*_GROUPS, *_THESIS_TESTS, *_OUR_TEST])
FINDINGS = ResultTable(
    "findings",
    "The strongest findings that do not repeat each other.",
    _KEYS,
    [
        *(real("auc", _AUC), _Q, WITHIN, _FLAG),
        real("low_value", "Where the bottom fifth of the tested pairs ends."),
        integer("low_pairs", "The pairs in it."),
        real("low_rate", "The share of group B among them."),
        real("high_value", "Where the top fifth begins."),
        integer("high_pairs", "The pairs in it."),
        real("high_rate", "The share of group B among them."),
    ],
)
SCORE_FINDINGS = ResultTable(
    "score_findings", "The same, for weaker scores.", _KEYS, [_RHO, _Q_SCORE, _FLAG]
)
FALSE_MATCH_SCREEN = ResultTable(
    "false_match_screen",
    "Every test of false matches, without those within subjects or on scores.",
    _KEYS,
    [*_GROUPS, *_OUR_TEST],
)
FALSE_MATCH_FINDINGS = replace(FINDINGS, name="false_match_findings", holds="Their findings.")
TABLES = [SCREEN, FINDINGS, SCORE_FINDINGS, FALSE_MATCH_SCREEN, FALSE_MATCH_FINDINGS]


def screening_tables(observations: Observations, workers: Workers) -> Tables:
    left_out = untestable_columns(observations.covariates[observations.about["metadata"]])
    tests = {}
    for question in observations.all_questions:
        table = screen(question, workers.map(f"Testing {question.name}"))
        reasons = table["predictor"].map(left_out).astype(object)
        tests[question.name] = table.assign(note=reasons.combine_first(table["note"]))
    tables = {}
    for questions, of_tests, of_findings in (
        (observations.questions, SCREEN, FINDINGS),
        (observations.false_matches, FALSE_MATCH_SCREEN, FALSE_MATCH_FINDINGS),
    ):
        if questions:
            tables[of_tests.name] = of_tests.joined(of_tests.of(tests[q.name]) for q in questions)
            found = {q.name: distinct_findings(q, tests[q.name]) for q in questions}
            tables[of_findings.name] = of_findings.per("question", found)
    if not observations.is_table:
        found = {q.name: score_findings(q, tests[q.name]) for q in observations.failures}
        tables[SCORE_FINDINGS.name] = SCORE_FINDINGS.per("question", found)
    return tables


def screen(question: Question, map: Map = map) -> pd.DataFrame:
    """Return the rows of `screen.csv` for one question, sorted by `p`."""
    features = question.features.of_rows(question.rows[question.order])
    keys, size = features.keys, max(1, BLOCK_VALUES // max(1, len(question.rows)))
    blocks = [keys[start : start + size] for start in range(0, len(keys) or 1, size)]
    parts = list(map(lambda block: question.tests(features.values(block)), blocks))
    results = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    table = pd.DataFrame(keys, columns=["predictor", "view"]).assign(
        question=question.name, **dict.fromkeys([*_WITHIN, "rho", "p_score"], np.nan) | results
    )
    table["q"] = q_values(table["p"].to_numpy())
    table.loc[~(table["q"] < ALPHA), _WITHIN] = np.nan
    table["q_score"] = q_values(table["p_score"].to_numpy())
    table["note"] = table["note"].where(table["note"] != "")
    return table.sort_values("p", kind="stable", ignore_index=True)


def distinct_findings(question: Question, tests: pd.DataFrame) -> Iterator[dict[str, Any]]:
    found = tests[tests["q"] < ALPHA]
    for test, values in _distinct(question, found, found["auc"] - 0.5):
        agrees = (test.auc > 0.5) == (test.auc_within > 0.5)
        yield _fifths(values, question) | {
            "predictor": test.predictor,
            "view": test.view,
            "auc": test.auc,
            "q": test.q,
            "within": verdict_within(agrees, test.p_within, ALPHA),
            "flag": _flag(question, test.predictor),
        }


def score_findings(question: Question, tests: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield what goes most strongly with the scores, chosen as the distinct findings are."""
    found = tests[tests["q_score"] < ALPHA]
    for test, _ in _distinct(question, found, found["rho"]):
        yield {
            "predictor": test.predictor,
            "view": test.view,
            "rho": test.rho,
            "q_score": test.q_score,
            "flag": _flag(question, test.predictor),
        }


def _distinct(
    question: Question, found: pd.DataFrame, effect: pd.Series
) -> Iterator[tuple[Any, Floats]]:
    """Yield the tests with the largest effects, and their values, skipping any that repeats one."""
    chosen: list[Floats] = []
    for test in found.iloc[(-effect.abs()).argsort(kind="stable")].itertuples():
        values = question.values((test.predictor, test.view))
        (ranks,) = midranks(values[None])
        if any(abs(_rank_correlation(ranks, other)) > MAX_CORRELATION for other in chosen):
            continue
        chosen.append(ranks)
        yield test, values
        if len(chosen) == MAX_DISTINCT:
            break


def _flag(question: Question, predictor: str) -> float:
    column = question.features.columns[predictor]
    distinct = np.unique(column[~np.isnan(column)])
    return distinct[1] if len(distinct) == 2 else np.nan


def verdict_within(agrees: bool, p_within: float, alpha: float) -> str:
    """`agrees` says whether the effect within subjects points the way of that over all pairs."""
    if np.isnan(p_within):
        return "untestable"
    if p_within >= alpha:
        return "absent"
    return "holds" if agrees else "reversed"


def _rank_correlation(first: Floats, second: Floats) -> float:
    both = (first > 0) & (second > 0)  # A missing value has the rank 0.
    if not both.all():
        first, second = midranks(np.stack([first[both], second[both]]))
    first, second = (ranks - (len(ranks) + 1) / 2 for ranks in (first, second))
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale else 0.0


def _fifths(values: Floats, question: Question) -> dict[str, float]:
    """Cut off both ends. Tied values stay together, so an end may not be just a fifth."""
    quantile = partial(np.nanquantile, values[question.typical])
    low, high = quantile(0.2, method="lower"), quantile(0.8, method="higher")
    if low == high:  # One value fills the middle. It is an end only if nothing lies beyond it.
        below, above = values[values < low], values[values > high]
        low, high = below.max() if len(below) else low, above.min() if len(above) else high
    fifths = {}
    for end, cut, chosen in (("low", low, values <= low), ("high", high, values >= high)):
        fifths[f"{end}_value"], fifths[f"{end}_pairs"] = cut, question.count(chosen)
        fifths[f"{end}_rate"] = question.rate(chosen)
    return fifths
