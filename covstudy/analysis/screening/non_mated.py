"""`non_mated_pairs.csv`: the comparisons between different people that a study tests.

They are stored as a table, so that the cards of false matches need no more than the others do,
and a subset, which keeps no evidence, has them too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from covstudy.core.tables import MATCHER, ResultTable, integer, real, text
from covstudy.evidence.decisions import Decided, Halves
from covstudy.evidence.impostors import Impostors

MAX_FALSE_MATCHES = 50_000
# The error of a test comes from the subjects, so a larger sample of the rest would gain little.
OTHERS_PER_FALSE_MATCH, MIN_OTHERS, MAX_OTHERS = 4, 5_000, 20_000

NON_MATED = ResultTable(
    "non_mated_pairs",
    "The comparisons between different subjects that are tested.",
    keys=[MATCHER, text("probe", "One image."), text("target", "The other.")],
    values=[
        real("weight", "How many comparisons it stands for."),
        integer("false_match", "Whether it matches."),
    ],
)

Stratum = tuple[Impostors, range, float]  # Kept rows of one weight, and that weight.


def with_non_mated_pairs(decided: Decided) -> Decided:
    """Add each matcher's false matches and a uniform sample of its other non-mated pairs.

    A row's `weight` is the number of comparisons that it stands for.
    """
    tables = {}
    for name, halves in decided.at_thresholds.items():
        rng = np.random.default_rng(decided.about["settings"]["seed"])
        matches = _uniform_sample(list(_strata(halves, True)), MAX_FALSE_MATCHES, rng)
        size = np.clip(OTHERS_PER_FALSE_MATCH * len(matches), MIN_OTHERS, MAX_OTHERS)
        others = _uniform_sample(list(_strata(halves, False)), int(size), rng)
        table = pd.concat([matches.assign(false_match=1), others.assign(false_match=0)])
        names = decided.tables["images"]["image"].array
        tables[name] = table.assign(
            **{side: names.take(table[side].to_numpy()) for side in ("probe", "target")}
        )
    if not tables:
        return decided
    return replace(
        decided, tables=decided.tables | {NON_MATED.name: NON_MATED.per("matcher", tables)}
    )


def _strata(halves: Halves, matching: bool) -> Iterator[Stratum]:
    for impostors, threshold in halves:
        cut, n_closest = impostors.n_within(threshold), impostors.n_closest
        start, stop = (0, cut) if matching else (cut, len(impostors.distance))
        yield impostors, range(start, min(stop, n_closest)), 1.0
        yield impostors, range(max(start, n_closest), stop), impostors.sample_weight


def _uniform_sample(strata: list[Stratum], most: int, rng: np.random.Generator) -> pd.DataFrame:
    """Give every comparison, kept or not, the same chance of being drawn."""
    total = sum(len(rows) * weight for _, rows, weight in strata)
    step = max([1, total / most, *(weight for _, rows, weight in strata if rows)])
    drawn = []
    for impostors, rows, weight in strata:
        chosen = rows.start + rng.choice(len(rows), round(len(rows) * weight / step), replace=False)
        drawn.append(np.stack([impostors.probe[chosen], impostors.target[chosen]]))
    probe, target = np.concatenate(drawn, axis=1)
    table = pd.DataFrame({"probe": probe, "target": target, "weight": total / max(len(probe), 1)})
    return table.sort_values(["probe", "target"])
