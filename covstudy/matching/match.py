"""Have every matcher score a protocol's comparisons, half by half, and gather the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bic import Map
from covstudy.analysis.criteria import ByScore, Criterion
from covstudy.analysis.evidence import Evidence, Scored
from covstudy.analysis.groups import FalseMatchTally
from covstudy.analysis.stacking import per_matcher
from covstudy.analysis.verification import gives_exact_rates
from covstudy.arrays import Indices
from covstudy.matching.comparers import Comparer, Wanted
from covstudy.matching.protocol import Protocol
from covstudy.workers import Workers

Comparers = Mapping[str, Sequence[Comparer]]  # By the matcher's name, one for each half.


def match(
    protocol: Protocol,
    comparers: Comparers,
    criterion: Criterion,
    levels: pd.DataFrame,
    workers: Workers,
) -> Evidence:
    """Return the evidence. It decides nothing, but keeps what `criterion` needs to be exact.

    That is the impostors if scores are to be judged; and where a threshold lets more of them match
    than are kept, their counts in all and for each of the `levels`.
    """
    halves = protocol.halves
    probe, target = (np.concatenate(side) for side in zip(*(h.pairs for h in halves), strict=True))
    half = np.repeat(np.arange(len(halves)), [len(part.pairs[0]) for part in halves])
    order = np.argsort(probe, kind="stable") if len(halves) > 1 else slice(None)
    by_score = criterion if isinstance(criterion, ByScore) else None
    wanted = Wanted(impostors=True, fmr=by_score.fmr) if by_score else Wanted()

    by_probe = not (protocol.is_probe & protocol.in_gallery).any()
    scored, thresholds, rates = {}, {}, {}
    for name, per_half in comparers.items():
        spread = workers.map(f"Matching with {name}", "anywhere")
        searches = [
            c.search(part, wanted, spread) for c, part in zip(per_half, halves, strict=True)
        ]
        scored[name] = _joined([found for found, _ in searches], order)
        if by_score and (limits := _thresholds_beyond_the_kept(name, by_score, searches)):
            tally = FalseMatchTally(levels, protocol.subject, by_probe)
            thresholds[name] = _count(halves, per_half, scored[name], limits, tally, spread)
            rates[name] = tally.rates()
    counted = (
        {"thresholds": per_matcher(thresholds), "false_matches": per_matcher(rates)}
        if rates
        else {}
    )
    roles = protocol.subject, protocol.is_probe, protocol.in_gallery, protocol.is_template
    return Evidence(*roles, probe[order], target[order], half[order], scored, counted)


def _joined(halves: Sequence[Scored], order: Indices | slice) -> Scored:
    """Join the halves' pairs in this order. Each image is a probe in one half at most."""
    return replace(
        halves[0],
        distance=np.concatenate([half.distance for half in halves])[order],
        rank=np.concatenate([half.rank for half in halves])[order],
        impostor=np.max([half.impostor for half in halves], axis=0),
        impostor_distance=np.fmax.reduce([half.impostor_distance for half in halves]),
        impostors=[kept for half in halves for kept in half.impostors],
    )


def _thresholds_beyond_the_kept(
    name: str, criterion: ByScore, searches: Sequence[tuple[Scored, float]]
) -> list[float]:
    """Return each half's threshold if the kept comparisons cannot give its rates, else nothing."""
    if all(found.impostors[0].is_complete for found, _ in searches):
        return []
    thresholds, is_exact = [], True
    for found, threshold in searches:
        mated, (impostors,) = found.distance[~np.isnan(found.distance)], found.impostors
        if criterion.fmr is None:
            threshold = criterion.threshold(name, mated, impostors)
        thresholds.append(threshold)
        is_exact &= gives_exact_rates(impostors, threshold)
    return [] if is_exact else thresholds


def _count(
    halves: Sequence[Protocol],
    comparers: Sequence[Comparer],
    scored: Scored,
    thresholds: Sequence[float],
    tally: FalseMatchTally,
    map: Map,
) -> pd.DataFrame:
    """Go over all comparisons again, to fill the tally and return each half's false match rate."""
    rows = []
    for number, (half, threshold) in enumerate(zip(halves, thresholds, strict=True)):
        n_false = comparers[number].count_false_matches(half, threshold, tally, map)
        fmr = n_false / max(scored.impostors[number].n_directed, 1)
        rows.append({"half": number, "threshold": threshold, "fmr": fmr})
    return pd.DataFrame(rows)
