"""The result tables about false matches."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from covstudy.analysis.between_levels import rates_between_levels
from covstudy.analysis.covariates import column_of
from covstudy.analysis.decisions import Decided
from covstudy.analysis.look_alikes import attracting_images, look_alikes
from covstudy.analysis.non_mated import at_thresholds
from covstudy.analysis.observations import Observations
from covstudy.analysis.screening import distinct_findings, screen
from covstudy.analysis.stacking import per_matcher, stack
from covstudy.workers import Workers

MAX_COLUMNS_BETWEEN_LEVELS = 12


def false_match_tables(
    decided: Decided, seen: Observations, workers: Workers
) -> dict[str, pd.DataFrame]:
    """Return each table under its file's name. A study without a threshold has none."""
    if decided.evidence is None or not seen.false_matches:
        return {}
    tests, findings = [], []
    listed: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    subject, images, thresholds = decided.evidence.subject, seen.covariates, at_thresholds(decided)
    for question in seen.false_matches:
        (matcher,) = question.matchers
        halves = thresholds[matcher]
        tests.append(screen(question, workers.map(f"Testing {question.name}")))
        findings.append(distinct_findings(question, tests[-1]))
        listed["look_alikes"][matcher] = look_alikes(halves, subject, images)
        listed["attracting_images"][matcher] = attracting_images(halves, subject, images)
        if not seen.levels.empty:
            levels = seen.levels[_telling_columns(tests[-1], seen)]
            listed["false_matches_between"][matcher] = rates_between_levels(halves, subject, levels)
    tables = {"false_match_screen": stack(tests), "false_match_findings": stack(findings)}
    return tables | {name: per_matcher(parts) for name, parts in listed.items()}


def _telling_columns(tests: pd.DataFrame, seen: Observations) -> list[str]:
    """Return the columns with levels, the most significant first, and the crossed one last."""
    by_p = [column_of(name, seen.about["views"]) for name in tests["predictor"]]
    columns = [name for name in dict.fromkeys(by_p) if name in seen.levels]
    crossed = [name for name in seen.levels if name not in seen.about["views"]]
    return columns[:MAX_COLUMNS_BETWEEN_LEVELS] + crossed


def false_match_headlines(seen: Observations) -> dict[str, dict[str, Any]]:
    """Return each question's entry in `study.json`. `pairs` and `events` count its sample."""
    return {
        question.name: {
            "kind": question.kind,
            "matchers": question.matchers,
            "pairs": len(question.rows),
            "events": np.count_nonzero(~question.in_a),
            "comparisons": round(question.weight.sum()),
            "false_matches": round(question.weight[~question.in_a].sum()),
            "rate": np.average(~question.in_a, weights=question.weight),
        }
        for question in seen.false_matches
    }
