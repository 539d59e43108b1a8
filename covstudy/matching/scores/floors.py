"""Settle what an empty score means, and a comparison that a list lacks.

One that did not match gets an infinite distance, beyond every threshold. So the later stages count
it in both error rates, as they do any poor score.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bic.spreading import slices
from covstudy.core.arrays import Flags, Indices, unordered_keys
from covstudy.inputs import Dataset, Scores
from covstudy.matching.matchers import Matcher
from covstudy.matching.scores.cut_lists import BELL, MIN_SCORES, MIN_Z, TAIL, ScoreSample, looks_cut
from covstudy.matching.scores.hit_lists import in_both_directions
from covstudy.matching.scores.matchers import ScoreMatcher

MIN_EMPTY_SHARE = 0.05  # The share of scores that must be empty for a floor to be considered.
MIN_COMPARISONS = 20  # An image with fewer comparisons may well match in none.
MAX_MISTAKEN = 0.25  # So many of a study's acquired images may be expected to look failed.
CELLS_AT_ONCE = 2**22


def with_unscored_settled(
    matchers: Sequence[Matcher], dataset: Dataset
) -> tuple[list[Matcher], Dataset]:
    """Return the matchers as they are to be studied, and the dataset with a note on each change."""
    settled = list(matchers)
    for number, matcher in enumerate(matchers):
        if not isinstance(matcher, ScoreMatcher) or matcher.name not in dataset.entries:
            continue
        scores, subject = matcher.scores, matcher.subjects_of_names(dataset)
        if _empty_is_no_match(matcher, subject):
            scores, note = _with_no_match(scores, subject, matcher.sign, dataset.unit)
            dataset = dataset.noting(*note)
        if matcher.lists_hits:
            scores = in_both_directions(scores, subject)
        if scores is not matcher.scores:
            settled[number] = replace(matcher, scores=scores)
    return settled, dataset


def _empty_is_no_match(matcher: ScoreMatcher, subject: Indices) -> bool:
    """A failure to acquire strikes mates and others alike, and a floor mostly the others."""
    scores = matcher.scores
    n_empty = int(np.count_nonzero(np.isnan(scores.score)))
    if matcher.unlisted == "no-match" or n_empty < MIN_EMPTY_SHARE * scores.score.size:
        return matcher.unlisted == "no-match" and n_empty > 0
    if matcher.matrix and matcher.matrix.fails_by_image:
        return False
    sample = ScoreSample.of(scores, subject, matcher.sign)
    is_empty = np.isnan(sample.distance)
    scored = sample.take(~is_empty)
    mated, others = is_empty[sample.is_mated], is_empty[~sample.is_mated]
    if not len(mated) or not len(others):
        return looks_cut(scored)
    error = np.sqrt(is_empty.var() * (1 / len(mated) + 1 / len(others)))
    if others.mean() - mated.mean() <= MIN_Z * error:
        return False
    is_mostly_empty = (~others).mean() < (~mated).mean() / 2
    # A table with a cell for every comparison may just be a sample, laid out as a matrix.
    if is_mostly_empty and (not matcher.lists_all or np.count_nonzero(~others) < MIN_SCORES):
        return True
    return looks_cut(scored, TAIL if is_mostly_empty and not mated.any() else BELL)


def _with_no_match(
    scores: Scores, subject: Indices, sign: int, unit: str
) -> tuple[Scores, list[str]]:
    failed = _failed_images(scores, subject)
    no_match = np.isnan(scores.score) & ~failed[scores.probe] & ~failed[scores.target]
    no_match &= scores.probe != scores.target
    if not no_match.any():
        return scores, []
    worst = (np.nanmax if sign > 0 else np.nanmin)(scores.score)
    note = (
        f"{scores.name}: {np.count_nonzero(no_match):,} scores are empty, and the others stop at "
        f"{worst:.4g}. Each empty one counts as a comparison that did not match."
    )
    if failed.any():
        note += (
            f" {unit.capitalize()}s with no score at all are failures to acquire: {failed.sum():,}."
        )
    return replace(scores, score=np.where(no_match, sign * np.inf, scores.score)), [note]


def _failed_images(scores: Scores, subject: Indices) -> Flags:
    """Flag the images whose many comparisons are all empty, unless others come close to that.

    A watchlist's stranger should match nobody, and a probe may miss its only mate. So we ask how
    likely an image that was acquired is to miss everyone else, and all of its several mates.
    """
    size = len(subject)
    n_all, n_scored, n_scored_others = np.zeros((3, size))
    mated_keys, mated_is_empty = [], []
    columns = np.broadcast_arrays(scores.probe, scores.target, scores.score)
    for rows in slices(len(scores.score), CELLS_AT_ONCE // scores.score[:1].size + 1):
        probe, target, score = (column[rows].ravel() for column in columns)
        is_scored = ~np.isnan(score)
        is_mated = (subject[probe] == subject[target]) & (subject[probe] >= 0) & (probe != target)
        n_all += _per_image(probe, target, size, probe != target)
        n_scored += _per_image(probe, target, size, is_scored)
        n_scored_others += _per_image(probe, target, size, is_scored & ~is_mated)
        mated_keys.append(unordered_keys(probe[is_mated], target[is_mated], size))
        mated_is_empty.append(~is_scored[is_mated])
    keys, first_row = np.unique(np.concatenate(mated_keys), return_index=True)
    first, second = np.divmod(keys, size)
    is_empty = np.concatenate(mated_is_empty)[first_row]
    is_suspect = (n_scored == 0) & (n_all >= MIN_COMPARISONS)
    has_scored_mate = n_scored > n_scored_others
    if not has_scored_mate.any():
        return np.zeros(size, bool)
    n_mates = _per_image(first, second, size, slice(None))
    misses_mates = np.where(n_mates > 1, is_empty.mean() ** n_mates, 1)
    misses_others = ((n_scored_others[has_scored_mate] == 0).sum() + 1) / has_scored_mate.sum()
    return is_suspect & (size * misses_mates * misses_others < MAX_MISTAKEN)


def _per_image(probe: Indices, target: Indices, size: int, rows: Flags | slice) -> NDArray:
    return np.bincount(probe[rows], minlength=size) + np.bincount(target[rows], minlength=size)
