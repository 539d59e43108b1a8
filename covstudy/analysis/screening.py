"""Test every predictor against a question, and pick out the distinct findings."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bic import Map
from covstudy.analysis.features import Key
from covstudy.analysis.questions import Question
from covstudy.analysis.significance import (
    ALPHA,
    Cells,
    clustered_test,
    midranks,
    q_values,
    welch_test,
    within_test,
)
from covstudy.arrays import Flags, Floats

Test = Callable[[Floats, Cells], Mapping[str, NDArray]]

BLOCK_VALUES = 2**17  # Columns are tested in blocks that stay in the processor's cache.
MAX_DISTINCT = 5
MAX_CORRELATION = 0.7
FINDING_COLUMNS = [
    *("question", "predictor", "view", "auc", "q", "within", "flag"),
    *("low_value", "low_pairs", "low_rate", "high_value", "high_pairs", "high_rate"),
]


def screen(question: Question, map: Map = map) -> pd.DataFrame:
    """Return the rows of `screen.csv` for one question, sorted by `p`."""
    features, cells = question.features, Cells(question.in_a, question.subject)
    rows = question.rows[cells.order]
    block_size = max(1, BLOCK_VALUES // max(1, len(rows)))

    def run(test: Test, keys: Sequence[Key]) -> dict[str, NDArray]:
        blocks = [
            keys[start : start + block_size] for start in range(0, len(keys) or 1, block_size)
        ]
        results = list(map(lambda block: test(features.values(block, rows), cells), blocks))
        return {name: np.concatenate([part[name] for part in results]) for name in results[0]}

    table = pd.DataFrame(features.keys, columns=["predictor", "view"])
    table.insert(0, "question", question.name)
    table = table.assign(**run(_both_tests, features.keys))
    note = table.pop("note")
    table["q"] = q_values(table["p"].to_numpy())
    table["auc_within"] = table["p_within"] = np.nan
    if len(found := np.flatnonzero(table["q"] < ALPHA)):
        keys = [features.keys[index] for index in found]
        within = run(partial(within_test, outcome=cells.in_a), keys)
        table.loc[found, "auc_within"], table.loc[found, "p_within"] = within["auc"], within["p"]
    table["note"] = note.where(note != "")
    return table.sort_values("p", kind="stable", ignore_index=True)


def _both_tests(values: Floats, cells: Cells) -> dict[str, NDArray]:
    return welch_test(values, cells) | clustered_test(values, cells)


def distinct_findings(question: Question, tests: pd.DataFrame) -> pd.DataFrame:
    """Return the strongest findings that do not repeat each other.

    `low_*` and `high_*` describe the bottom and the top fifth of the predictor: the value at
    which it is cut, its number of pairs, and the share of those in group B. `within` is "holds"
    if the finding also holds between the photos of one subject, "absent" if that was not shown,
    "reversed" if the opposite was, and "untestable" if too few subjects vary in both predictor
    and outcome. `flag` is the higher value of a predictor that has only two.
    """
    found = tests[tests["q"] < ALPHA]
    strongest_first = (-(found["auc"] - 0.5).abs()).argsort(kind="stable")
    chosen: list[Floats] = []
    findings = []
    for test in found.iloc[strongest_first].itertuples():
        values = question.values((test.predictor, test.view))
        ranks = np.where(np.isnan(values), np.nan, midranks(values[None])[0])
        if any(abs(_rank_correlation(ranks, other)) > MAX_CORRELATION for other in chosen):
            continue
        chosen.append(ranks)
        within = verdict_within(test.auc, test.auc_within, test.p_within)
        column = question.features.columns[test.predictor]
        distinct = np.unique(column[~np.isnan(column)])
        flag = distinct[1] if len(distinct) == 2 else np.nan
        fifths = _fifths(values, ~question.in_a)
        findings.append(
            (question.name, test.predictor, test.view, test.auc, test.q, within, flag, *fifths)
        )
        if len(findings) == MAX_DISTINCT:
            break
    return pd.DataFrame(findings, columns=FINDING_COLUMNS)


def verdict_within(auc: float, auc_within: float, p_within: float) -> str:
    if np.isnan(p_within):
        return "untestable"
    if p_within >= ALPHA:
        return "absent"
    return "holds" if (auc > 0.5) == (auc_within > 0.5) else "reversed"


def _rank_correlation(first: Floats, second: Floats) -> float:
    ranks = np.stack([first, second])
    both = ~np.isnan(ranks).any(axis=0)
    if not both.any():
        return 0.0
    if not both.all():
        ranks = midranks(ranks[:, both])
    first, second = ranks - ranks.mean(axis=1, keepdims=True)
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale else 0.0


def _fifths(values: Floats, in_b: Flags) -> tuple[float, ...]:
    """Cut off both ends. Tied values stay together, so an end may not be just a fifth."""
    quantile = partial(np.nanquantile, values)
    low, high = quantile(0.2, method="lower"), quantile(0.8, method="higher")
    if low == high:  # One value fills the middle. It is an end only if nothing lies beyond it.
        below, above = values[values < low], values[values > high]
        low, high = below.max() if len(below) else low, above.min() if len(above) else high
    bottom, top = in_b[values <= low], in_b[values >= high]
    return low, len(bottom), bottom.mean(), high, len(top), top.mean()
