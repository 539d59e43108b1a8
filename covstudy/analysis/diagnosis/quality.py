"""What each check at capture would gain, and which one to use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstudy.analysis.conditions.nameable import HIGH
from covstudy.analysis.diagnosis.checks import MODEL_CHECK, Check, cut_for
from covstudy.analysis.diagnosis.gains import Left, Rejections
from covstudy.analysis.diagnosis.model import FOLD_INFLATION
from covstudy.analysis.diagnosis.risk import RiskModel
from covstudy.analysis.diagnosis.turned_away import (
    CHECK,
    REJECTED_GROUPS,
    Groups,
    darkest_ratio,
    rejected_groups,
)
from covstudy.core.arrays import Flags
from covstudy.core.tables import (
    NOTE,
    QUESTION,
    Note,
    ResultTable,
    TableRows,
    integer,
    interval,
    real,
    text,
)
from covstudy.stats.intervals import Interval

REJECTED_SHARE = 0.1
CURVE_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3)
RECOMMENDED, HELPS, NOT_SHOWN, HARMS = "recommended", "helps", "not shown to help", "harms"

RISK = ResultTable(
    "risk",
    "Each image's held-out risk, worst first.",
    keys=[QUESTION, text("image", "The image.")],
    values=[
        text("subject", "Whose it is."),
        real("risk", "The chance that a pair with it fails."),
        integer("rejected", "Whether that is above the model's cut."),
    ],
)
RISK_OF_ROWS = replace(
    RISK,
    holds="Each row's held-out risk, worst first.",
    keys=[QUESTION, integer("row", "Its place in `pairs.csv`, from 1.")],
)
_EFFECT = [
    integer("images", "Those that a check could reject."),
    integer("rejected", "Those that go."),
    integer("pairs", "Before."),
    integer("pairs_left", "Those that keep both images."),
    integer("subjects", "Those with a pair, before."),
    integer("subjects_lost", "Those of them who lose every image."),
    interval("before", "The failure rate per person."),
    interval("after", "The same among the pairs that are left, at the old threshold."),
]
REJECTION = ResultTable(
    "rejection",
    "What rejecting the riskiest images gains, and what holding the model to be fair costs.",
    keys=[QUESTION],
    values=[
        *_EFFECT,
        NOTE,
        interval("cost", "The `gain` that a model without that constraint adds.", optional=True),
        real("darkest_ratio", "The darkest fifth's rejected share over the rest's.", optional=True),
        real("darkest_ratio_unconstrained", "The same for that other model.", optional=True),
    ],
)
QUALITY_CHECKS = ResultTable(
    "quality_checks",
    "The model and each column of `--quality`, as a check at capture.",
    keys=[QUESTION, CHECK],
    values=[
        text("rejects", "Which end goes: `high` or `low`."),
        real("cut", "An image goes if its value is beyond this."),
        *_EFFECT,
        real(
            "share_unpaired",
            "The share of `subjects` who keep no pair, and count in no rate after.",
        ),
        interval("after_at_equal_fmr", "With it set anew on the kept images.", optional=True),
        real("threshold", "That new threshold as a distance, if there is one half.", optional=True),
        interval("gain", "`before` less the rate at an equal FMR, or else less `after`."),
        text("verdict", f"`{RECOMMENDED}`, `{HELPS}`, `{NOT_SHOWN}` or `{HARMS}`."),
        NOTE,
    ],
)
QUALITY_CURVES = ResultTable(
    "quality_curves",
    "The same checks at other shares.",
    keys=[QUESTION, CHECK, real("rejected", "The share of the images that go.")],
    values=[real("rate", "The failure rate per person, at an equal FMR if that is known.")],
)


class Trial(NamedTuple):
    """One check, and what it leaves."""

    check: Check
    rejected: Flags
    left: Left


def quality_tables(
    rejections: Rejections,
    risk: RiskModel | None,
    columns: Sequence[Check],
    groups: Groups,
    *,
    share: float,
    alpha: float,
    has_threshold: bool,
) -> dict[ResultTable, TableRows]:
    """Try each check. A verdict, or a group that stands out, comes by chance with `alpha`."""

    def tried(check: Check) -> Trial:
        return Trial(check, rejected := check.rejects(share), rejections.after(rejected))

    trials = [tried(check) for check in [*([risk.check] if risk else []), *columns]]
    verdicts = _verdicts(rejections, trials, alpha)
    if risk is None:
        none = np.zeros(len(rejections.photos.subject), bool)
        rejection = _effect(rejections, none, rejections.before)
    else:
        rejection = _effect(rejections, trials[0].rejected, trials[0].left)
        if risk.unconstrained:
            rejection |= _cost(rejections, trials[0], tried(risk.unconstrained))
    rows = [_row(rejections, own, share, verdicts[own.check.name], has_threshold) for own in trials]
    return {
        REJECTION: [rejection],
        QUALITY_CHECKS: rows,
        QUALITY_CURVES: [row for own in trials for row in _curve(rejections, own.check, share)],
        REJECTED_GROUPS: [
            row for own in trials for row in _groups(rejections, own, groups, share, alpha)
        ],
    }


def risk_table(risk: RiskModel | None, share: float, names: pd.DataFrame) -> TableRows:
    """Return the `names` of each image that has a risk, worst first."""
    if risk is None:
        return []
    table = names.assign(risk=risk.check.held_out, rejected=risk.check.rejects(share))
    return table.dropna(subset="risk").sort_values("risk", ascending=False, kind="stable")


def _verdicts(rejections: Rejections, trials: Sequence[Trial], alpha: float) -> Mapping[str, str]:
    """Recommend the best check that helps, but a column unless the model is shown to beat it."""
    verdicts = {t.check.name: _verdict(rejections, t, alpha / len(trials)) for t in trials}
    helping = [trial for trial in trials if verdicts[trial.check.name] == HELPS]
    helping.sort(key=lambda trial: trial.left.rate.value)
    if helping:
        best = helping[0]
        as_good = (
            trial
            for trial in helping
            if trial.check.name != MODEL_CHECK
            and not rejections.gain(trial.left, best.left).low > 0
        )
        verdicts[next(as_good, best).check.name] = RECOMMENDED
    return verdicts


def _verdict(rejections: Rejections, trial: Trial, alpha: float) -> str:
    gain = rejections.gain(rejections.before, trial.left, 2 * alpha)
    if not trial.rejected.any():
        return NOT_SHOWN
    if gain.low > 0:
        return HELPS
    # A rule that finds nothing is misled by the other folds' chance, and so tends to seem harmful.
    return HARMS if gain.value + FOLD_INFLATION * (gain.high - gain.value) < 0 else NOT_SHOWN


def _row(
    rejections: Rejections, trial: Trial, share: float, verdict: str, has_threshold: bool
) -> dict[str, Any]:
    check, left = trial.check, trial.left
    row = _effect(rejections, trial.rejected, left) | {
        "check": check.name,
        "rejects": "high" if check.end == HIGH else "low",
        "cut": check.cut(share),
        "share_unpaired": 1 - rejections.n_people(left) / rejections.n_people(rejections.before),
        "gain": Interval(),
        "verdict": verdict,
    }
    if row["note"]:
        return row
    row["gain"] = rejections.gain(rejections.before, left)
    if left.thresholds:
        row["after_at_equal_fmr"] = left.rate
        row["threshold"] = left.thresholds[0] if len(left.thresholds) == 1 else np.nan
    elif has_threshold:
        return row | {"note": Note.NO_EQUAL_FMR}
    return row | {"note": None if check.is_steady else Note.END_IN_DOUBT}


def _effect(rejections: Rejections, rejected: Flags, left: Left) -> dict[str, Any]:
    photos = rejections.photos
    subjects = np.unique(photos.subject[photos.is_paired])
    images_left = np.bincount(photos.subject, photos.is_paired & ~rejected)
    note = None if left.pairs.any() else Note.NO_PAIR_LEFT
    return {
        "images": photos.is_judged.sum(),
        "rejected": rejected.sum(),
        "pairs": len(left.pairs),
        "pairs_left": left.pairs.sum(),
        "subjects": len(subjects),
        "subjects_lost": np.count_nonzero(images_left[subjects] == 0),
        "before": rejections.before.as_before,
        "after": left.as_before if rejected.any() else Interval(),
        "note": note if rejected.any() else Note.NOTHING_TO_REJECT,
    }


def _cost(rejections: Rejections, fair: Trial, unconstrained: Trial) -> dict[str, Any]:
    return {
        "cost": rejections.gain(fair.left, unconstrained.left),
        "darkest_ratio": darkest_ratio(rejections.photos, fair.rejected),
        "darkest_ratio_unconstrained": darkest_ratio(rejections.photos, unconstrained.rejected),
    }


def _curve(rejections: Rejections, check: Check, share: float) -> Iterator[dict[str, Any]]:
    n_judged = np.count_nonzero(rejections.photos.is_judged)
    steps = {flags.sum(): flags for flags in map(check.rejects, sorted({*CURVE_SHARES, share}))}
    yield {"check": check.name, "rejected": 0, "rate": rejections.before.as_before.value}
    for count, rejected in steps.items():
        if count and not np.isnan(rate := rejections.rate_after(rejected)):
            yield {"check": check.name, "rejected": count / n_judged, "rate": rate}


def _groups(
    rejections: Rejections, trial: Trial, groups: Groups, share: float, alpha: float
) -> Iterator[dict[str, Any]]:
    check, rejected = trial.check, trial.rejected
    if check.name != MODEL_CHECK:  # Its very rule can be counted, whatever the folds made of it.
        rejected = check.badness > cut_for(check.badness, share)
        groups = groups.without(check.name)
    if rejected.any():
        for row in rejected_groups(groups, rejections.photos, rejected, alpha):
            yield row | {"check": check.name}
