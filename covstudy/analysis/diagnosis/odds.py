"""Odds ratios of the findings, adjusted for each other and for the user's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit, stdtr

from covstudy.analysis.diagnosis.logistic import sample_groups
from covstudy.analysis.screening.features import Features, Key
from covstudy.analysis.screening.findings import PREDICTOR, VIEW
from covstudy.analysis.screening.questions import Question
from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.core.kinds import MAX_LEVELS, as_numbers, date_labels, is_code, is_text
from covstudy.core.tables import NOTE, QUESTION, Note, ResultTable, integer, interval, real, text
from covstudy.core.views import DIFFERENCE_VIEWS, VIEWS
from covstudy.evidence.levels import Labeller, short_labels
from covstudy.stats.adjusted import Clusters
from covstudy.stats.intervals import degrees_of_freedom, t_quantile
from covstudy.stats.significance import MIN_SUBJECTS, midranks

MAX_ROWS = 50_000  # Of each group.
SUBJECT_BLOCK = 500
MAX_BENDS, EVENTS_PER_BEND = 8, 15  # Of each adjusting number, and of all of them together.
ODDS = ResultTable(
    "odds",
    "Odds ratios for group B: of the distinct findings, and then of the `--adjust` columns.",
    keys=[QUESTION, PREDICTOR, VIEW, integer("adjusted", "Whether `--adjust` brought the term.")],
    values=[
        text("unit", "The two values compared: a number's quartiles, or two levels."),
        interval("odds_ratio", "Adjusted for all the other terms.", plain=True),
        real("p", "Its p-value, which allows for subjects."),
        integer("pairs", "The tested pairs that have every term."),
        NOTE,
    ],
)


@dataclass
class _Regressor:
    predictor: str
    view: str
    adjusted: bool
    values: Floats
    unit: str = ""
    write: Labeller = short_labels
    odds_ratio: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    pairs: int = 0
    note: Note | None = None
    is_curved: bool = False


def odds_ratios(
    question: Question, findings: Sequence[Key], adjust: pd.DataFrame, *, seed: int
) -> pd.DataFrame:
    """Return the odds ratios for group B from one logistic regression on all the terms' ranks.

    `adjust` has a row per image: its codes count by level, and its numbers as splines. Pairs
    that lack a term are left out. `seed` samples a group of more than 50,000 pairs.
    """
    features = question.features
    sample, _ = sample_groups(~question.in_a, MAX_ROWS, seed)
    sample = sample[np.argsort(question.subject[sample], kind="stable")]
    rows, in_b, subject = question.rows[sample], ~question.in_a[sample], question.subject[sample]
    found = [_Regressor(*key, False, features.values([key], rows)[0]) for key in findings]
    adjusting = [term for name in adjust for term in _adjusting(adjust[name], features, rows)]

    complete = np.ones(len(rows), bool)
    for term in adjusting + found:
        if term.predictor in features.dates:
            term.write = _in_days if term.view in DIFFERENCE_VIEWS else date_labels
        known = np.isfinite(term.values)
        if 2 * known.sum() < len(rows):
            term.note = term.note or Note.TERM_MOSTLY_MISSING
        else:
            complete &= known
    _estimate([t for t in adjusting + found if not t.note], complete, in_b, subject)
    rows_of_table = (vars(term).items() for term in found + adjusting)
    return pd.DataFrame({k: v for k, v in row if k in ODDS.columns} for row in rows_of_table)


def _adjusting(column: pd.Series, features: Features, rows: Indices) -> Iterator[_Regressor]:
    """Yield a column's terms: one if a pair's images always agree, else enough for both images."""
    name, numeric = str(column.name), not (is_text(column) or is_code(column))
    if numeric:
        per_image = {name: as_numbers(column)}
    else:
        levels = [level for level, count in column.value_counts().items() if count]
        if not 2 <= len(levels) <= MAX_LEVELS:
            note = Note.TERM_LACKS_LEVELS
            yield _Regressor(name, "value", True, np.full(len(rows), np.nan), note=note)
            return
        per_image = {
            f"{name}={level}": np.where(column.isna(), np.nan, column.isin([level]))
            for level in levels[1:]
        }
    ordered = any(view == "probe" for _, view in features.keys)
    for predictor, values in per_image.items():
        first, second = values[features.probe[rows]], values[features.target[rows]]
        views = ["probe", "target", *["absdiff"] * numeric] if ordered else ["min", "max"]
        if not np.any(np.abs(first - second) > 0):
            views = ["value"]
        for view in views:
            unit = "" if numeric else f"{predictor[len(name) + 1 :]} against {levels[0]}"
            yield _Regressor(
                predictor, view, True, VIEWS[view](first, second), unit, is_curved=numeric
            )


def _estimate(terms: Sequence[_Regressor], complete: Flags, in_b: Flags, subject: Indices) -> None:
    """Fill in each term's figures or its note. Of collinear terms, the first is kept."""
    in_b, subject = in_b[complete], pd.factorize(subject[complete])[0]
    for note, members in ((Note.FEW_SUBJECTS_IN_A, ~in_b), (Note.FEW_SUBJECTS_IN_B, in_b)):
        if len(np.unique(subject[members])) < MIN_SUBJECTS:
            for term in terms:
                term.note = note
            return
    columns, kept = [np.ones(len(in_b))], []
    for term in terms:
        values, term.pairs = term.values[complete], len(in_b)
        if values.min() == values.max():
            term.note = Note.TERM_CONSTANT
            continue
        scaled, unit = _in_quartile_steps(values, term.write)
        term.unit = term.unit or unit
        if _is_collinear(scaled, np.column_stack(columns)):
            term.note = Note.TERM_FOLLOWS
            continue
        if len(np.unique(subject[scaled != np.median(scaled)])) < MIN_SUBJECTS:
            term.note = Note.TERM_RARELY_DIFFERS
        columns.append(scaled)
        kept.append(term)
    if not kept:
        return
    curved = [own for term, own in zip(kept, columns[1:], strict=True) if term.is_curved]
    n_bends = min(in_b.sum(), (~in_b).sum()) // (EVENTS_PER_BEND * max(len(curved), 1))
    for bend in (bend for own in curved for bend in _bends(own, min(n_bends, MAX_BENDS))):
        if not _is_collinear(bend, np.column_stack(columns)):
            columns.append(bend)
    for term, slope, error, freedom, separates in zip(
        kept, *_regress(np.column_stack(columns), in_b, subject), strict=False
    ):
        if separates and not term.note:
            term.note = Note.TERM_SEPARATES
        if not term.note:
            with np.errstate(over="ignore"):
                limits = np.exp(slope + t_quantile(freedom) * error * np.array([0, -1, 1]))
            term.odds_ratio, term.low, term.high = limits
            term.p = 2 * stdtr(freedom, -abs(slope) / error)


def _in_days(numbers: Floats) -> dict[float, str]:
    labels = short_labels(numbers).items()
    return {number: f"{text} day{'s' * (text != '1')}" for number, text in labels}


def _in_quartile_steps(values: Floats, write: Labeller) -> tuple[Floats, str]:
    """Return centred ranks, scaled so that the quartiles are 1 apart, and that step in words."""
    low, high = _quartiles(values)
    ranks = midranks(values[None])[0]
    step = ranks[values == high][0] - ranks[values == low][0]
    text = write(np.array([low, high]))
    return (ranks - ranks.mean()) / step, f"{text[high]} against {text[low]}"


def _quartiles(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.25, 0.75], method="inverted_cdf")
    return (low, high) if low < high else (values.min(), values.max())


def _bends(steps: Floats, n_bends: int) -> Iterator[Floats]:
    """Yield the terms that turn a line in these ranks into a spline, which can follow a cliff.

    Each is the same at both quartiles, so the line's slope still compares those two.
    """
    from statsmodels.gam.smooth_basis import UnivariateBSplines

    distinct, place = np.unique(steps, return_inverse=True)
    if (n_bends := min(n_bends, len(distinct) - 2)) < 1:
        return
    degree = min(n_bends + 1, 3)
    basis = UnivariateBSplines(distinct, df=n_bends + 2, degree=degree).basis
    low, high = distinct.searchsorted(_quartiles(steps))
    for curve in basis.T:
        bend = curve[place] - (curve[high] - curve[low]) * steps
        yield bend - bend.mean()


def _is_collinear(column: Floats, others: Floats) -> bool:
    residual = column - others @ np.linalg.solve(others.T @ others, others.T @ column)
    return bool(residual @ residual < 1e-6 * (column @ column))


def _regress(design: Floats, in_b: Flags, subject: Indices) -> tuple[Floats, Floats, Floats, Flags]:
    """Return each slope, its error and degrees of freedom, and whether it separates the groups.

    The first column is the intercept's, and the rows are sorted by subject.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    # Half a pair of each group per slope keeps the fit finite (Greenland and Mansournia, 2015).
    prior = np.eye(design.shape[1])[1:]
    outcome, augmented = np.append(in_b, np.full(len(prior), 0.5)), np.vstack([design, prior])
    glm = GLM(outcome, augmented, family=Binomial(), hasconst=False)
    with np.errstate(over="ignore"):
        slopes = glm.fit().params
        information = -glm.hessian(slopes, scale=1.0, observed=False)
    fitted = expit(design @ slopes)
    residual, sd = in_b - fitted, np.sqrt(fitted * (1 - fitted))
    inverse = np.linalg.inv(information)
    starts = np.flatnonzero(np.diff(subject, prepend=-1))

    jackknife = _jackknife_variance(
        design * sd[:, None], design * residual[:, None], information, starts
    )
    # The jackknife is far too small for a level whose few subjects happen to be alike. So the
    # variance is at least that under one correlation between any two pairs of a subject.
    loading = design @ inverse * sd[:, None]
    correlation = Clusters(subject).correlation(residual, sd)
    shares = np.add.reduceat(loading**2, starts)
    together = (np.add.reduceat(loading, starts) ** 2).sum(axis=0)
    exchangeable = (1 - correlation) * np.diag(inverse) + correlation * together
    error = np.sqrt(np.maximum(jackknife, exchangeable))

    groups = [np.bincount(subject, members) for members in (in_b, ~in_b)]
    most = min(degrees_of_freedom(counts / counts.sum()) for counts in groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = np.array([degrees_of_freedom(share / share.sum()) for share in shares.T])
    # Without the prior, Newton's method would still take whole steps only where no maximum exists.
    separates = np.abs(inverse @ (design.T @ residual)) > 0.5
    return slopes[1:], error[1:], np.fmax(np.minimum(freedom, most), 1)[1:], separates[1:]


def _jackknife_variance(
    weighted: Floats, scores: Floats, information: Floats, starts: Indices
) -> Floats:
    """Sum the squared Newton steps from leaving out each subject (Mancl and DeRouen, 2001)."""
    variance = np.zeros(len(information))
    for first, last in pairwise([*range(0, len(starts), SUBJECT_BLOCK), len(starts)]):
        rows = slice(starts[first], starts[last] if last < len(starts) else None)
        cuts, block = starts[first:last] - starts[first], weighted[rows]
        own = np.stack([np.add.reduceat(block * column[:, None], cuts) for column in block.T], 1)
        steps = np.linalg.solve(information - own, np.add.reduceat(scores[rows], cuts)[..., None])
        variance += (steps[..., 0] ** 2).sum(axis=0)
    return variance
