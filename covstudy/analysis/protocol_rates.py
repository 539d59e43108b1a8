"""The results that only some protocols have: a watchlist's rates, and accuracy over folds."""

import numpy as np

from covstudy.analysis.decisions import Decided
from covstudy.analysis.folds import fold_tables
from covstudy.analysis.open_set import open_set_tables
from covstudy.arrays import Tables


def protocol_rates(decided: Decided) -> Tables:
    """Return whichever of those tables the study's protocol allows.

    A subset counts its own probes and pairs, with the whole study's gallery and thresholds.
    """
    about, tables, evidence = decided.about, decided.tables, decided.evidence
    assert evidence is not None
    chosen = tables["images"]["image"][evidence.is_probe | evidence.in_gallery]
    results: Tables = {}
    if (searches := tables.get("searches")) is not None:
        thresholds = {name: decision.thresholds for name, decision in decided.decisions.items()}
        counted = searches["probe"].isin(chosen).to_numpy()
        results |= open_set_tables(about, searches, thresholds, counted)
    if (listed := tables.get("listed_pairs")) is not None:
        counted = np.ones(len(listed), bool)
        if "where" in about["settings"]:
            counted = (listed["probe"].isin(chosen) & listed["target"].isin(chosen)).to_numpy()
        results |= fold_tables(about, listed, counted)
    return results
