"""Have every matcher score the comparisons, half by half, and decide which pairs succeed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import bic
from covstudy.analysis.groups import FalseMatchTally
from covstudy.arguments import Criterion
from covstudy.arrays import Floats, Indices
from covstudy.errors import InputError
from covstudy.matching.matchers import Matcher, Matches
from covstudy.matching.protocol import Comparisons
from covstudy.workers import Workers

OTHER_OPTION = {"--similarities": "--distances", "--distances": "--similarities"}
FEW_FALSE_MATCHES = 20  # Ten, where both directions of a comparison are counted.


@dataclass
class Judgement:
    """The columns of `pairs.csv` in the making, and what verification adds to a study."""

    probe: Indices
    target: Indices
    half: Indices
    by_probe: bool  # Whether probes and targets have different roles by design.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    thresholds: list[dict] = field(default_factory=list)
    det: list[pd.DataFrame] = field(default_factory=list)
    false_matches: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def judge(
    halves: Sequence[Comparisons],
    matchers: Mapping[str, Sequence[Matcher]],
    options: Mapping[str, str],
    criterion: Criterion,
    levels: pd.DataFrame,
    workers: Workers,
) -> Judgement:
    """Judge each matcher, given once per half. `options` tells how the user's own came."""
    probe, target = (np.concatenate(side) for side in zip(*(h.pairs for h in halves), strict=True))
    half = np.repeat(np.arange(len(halves)), [len(comparisons.pairs[0]) for comparisons in halves])
    order = np.argsort(probe, kind="stable")
    verifying = criterion.kind != "rank"
    by_probe = not verifying or not any((h.is_probe & h.in_gallery).any() for h in halves)
    result = Judgement(probe[order], target[order], half[order], by_probe)
    fmr = criterion.value if criterion.kind == "fmr" else None

    for name, per_half in matchers.items():
        tally = FalseMatchTally(levels, halves[0].subject, by_probe)
        spread = workers.map(f"Matching with {name}", "anywhere")
        parts = []
        for number, (comparisons, matcher) in enumerate(zip(halves, per_half, strict=True)):
            matches = matcher.match(comparisons, fmr, verifying, spread)
            if options.get(name) in OTHER_OPTION:
                _check_direction(name, options[name], matches)
            if verifying:
                threshold, reached = _decide(name, matches, criterion, tally, not levels.empty)
                success = matches.distance <= threshold
                labels = {"matcher": name, "half": number}
                _record_verification(result, labels, matches, threshold, reached)
            else:
                success = matches.rank <= criterion.value
            probes = comparisons.pairs[0]
            parts.append(
                {
                    "distance": matches.distance,
                    "rank": matches.rank,
                    "success": success.astype(np.int64),
                    "impostor": matches.impostor[probes],
                    "impostor_distance": matches.impostor_distance[probes],
                }
            )
        for column in parts[0]:
            values = np.concatenate([part[column] for part in parts])
            result.columns[f"{name}.{column}"] = values[order]
        if verifying and not levels.empty:
            result.false_matches[name] = tally.rates()
        if not verifying and (n_empty := np.isnan(result.columns[f"{name}.rank"]).sum()):
            result.notes.append(
                f"{name} has no score for {n_empty:,} of the {len(probe):,} pairs. These failures "
                "to acquire count as failures."
            )
    if fmr is not None:
        result.notes += _too_few_impostors(min(row["impostors"] for row in result.thresholds), fmr)
    if criterion.kind == "weakest":
        result.notes += dict.fromkeys(
            f"The scores of {row['matcher']} tie, so its weakest {row['fnmr']:.1%} fail: the "
            f"nearest to {100 * criterion.value:g}% that the ties allow."
            for row in result.thresholds
            # The two directions of a pair may always tie, which is not worth a remark.
            if abs(row["fnmr"] - criterion.value) > max(0.0005, 2 / row["mated"])
        )
    return result


def _too_few_impostors(n_impostors: int, fmr: float) -> list[str]:
    if n_impostors * fmr >= FEW_FALSE_MATCHES:
        return []
    return [
        f"{n_impostors:,} impostor comparisons are too few for a false match rate of "
        f"{100 * fmr:g}%: it allows fewer than {FEW_FALSE_MATCHES} false matches, so the threshold "
        "hangs on the few closest impostors. Add subjects, or give a larger --fmr."
    ]


def _decide(
    name: str, matches: Matches, criterion: Criterion, tally: FalseMatchTally, has_levels: bool
) -> tuple[float, float]:
    """Return the threshold and the false match rate that it reaches, and fill the tally."""
    mated = _scored(matches.distance)
    if not len(mated):
        raise InputError(f"{name} has no score for any mated pair. Check its file.")
    if criterion.kind == "fmr" and not matches.n_impostors:
        raise InputError(
            f"{name} has no scores between different subjects, which a false match rate needs. "
            "Add them, or study its weakest mated scores with --weakest 0.1."
        )
    threshold, reached = matches.threshold, matches.fmr
    if criterion.kind == "weakest":
        threshold = _weakest_threshold(name, mated, criterion.value)
    if matches.n_impostors and (has_levels or criterion.kind == "weakest"):
        count: Callable = tally.add_all if matches.acquired_all else tally.add_listed
        count(*matches.acquired)
        n_false = 0
        for probe, target in matches.false_matches(threshold):
            tally.add_matches(probe, target)
            n_false += len(probe)
        reached = n_false / matches.n_impostors
    return threshold, reached


def _weakest_threshold(name: str, mated: Floats, share: float) -> float:
    """Return the cut between two distinct scores that fails the nearest to this share."""
    distances, counts = np.unique(mated, return_counts=True)
    if len(distances) < 2:
        raise InputError(
            f"{name} gives every mated pair the same score, so none is among the weakest. "
            "Judge it with --fmr or --rank."
        )
    failing = len(mated) - counts.cumsum()[:-1]
    return float(distances[np.abs(failing - share * len(mated)).argmin()])


def _record_verification(
    result: Judgement, labels: dict, matches: Matches, threshold: float, reached: float
) -> None:
    mated, impostors = _scored(matches.distance), matches.impostor_sample
    eer = bic.equal_error_rate(mated, impostors) if len(impostors) else np.nan
    result.thresholds.append(
        labels
        | {
            "threshold": threshold,
            "fmr": reached,
            "fnmr": np.mean(mated > threshold),
            "fta": 1 - len(mated) / len(matches.distance),
            "eer": eer,
            "mated": len(matches.distance),
            "impostors": matches.n_impostors,
            # A symmetric matcher lists each two impostors once, but counts both directions.
            "sampled": int(matches.n_impostors not in (len(impostors), 2 * len(impostors))),
        }
    )
    if len(impostors):
        fmr, fnmr = bic.det_curve(mated, impostors)
        result.det.append(pd.DataFrame(labels | {"fmr": fmr, "fnmr": fnmr}))


def _check_direction(name: str, option: str, matches: Matches) -> None:
    """Refuse scores whose mated pairs are clearly worse than their impostors."""
    mated, impostors = _scored(matches.distance), np.sort(matches.impostor_sample)
    if not len(mated) or not len(impostors):
        return
    closer = sum(impostors.searchsorted(mated, side).mean() for side in ("left", "right")) / 2
    excess = closer / len(impostors) - 0.5
    chance = np.sqrt((1 / len(mated) + 1 / len(impostors)) / 12)  # Mann-Whitney's standard error.
    if excess > max(0.05, 2.5 * chance):
        raise InputError(
            f"Read as {option[2:]}, {name}'s scores put an impostor ahead of a mate "
            f"{0.5 + excess:.0%} of the time, so they seem to point the other way. "
            f"Give them to {OTHER_OPTION[option]} instead of {option}."
        )


def _scored(distances: Floats) -> Floats:
    return distances[~np.isnan(distances)]
