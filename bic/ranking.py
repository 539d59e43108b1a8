"""Ranks, closest impostors and the exact threshold, in one pass over the distances."""

import math
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Floats, Ints, Map, Scorer
from bic.blocks import Block, Labels, block_height, row_slices, score, split_pairs, strips
from bic.closest import Keeper, Kept, Listed, joined, sampling_step
from bic.hybrid import HybridScorer, shortlist
from bic.quantile import Bracket, Tally, Threshold, guess_bracket
from bic.verification import check_fmr

SAMPLE_SIZE = 4_000_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Search:
    """What `search` finds.

    Attributes
    ----------
    distance, rank : ndarray of shape (n_pairs,)
        The rank is 1 + the number of impostors at least as close to the probe as the target is.
    impostor, impostor_distance : ndarray of shape (n_probes,)
        The gallery position of the closest impostor and its distance, or -1 and NaN.
    n_impostors : int
        The number of impostor comparisons, in which (a, b) and (b, a) are always two.
    threshold, fmr : float
        As `threshold_at_fmr` would give, and the rate reached. NaN if not asked or no impostors.
    impostor_sample : ndarray
        All impostor distances, or about `SAMPLE_SIZE` evenly spread ones. Empty if not asked.
    kept : Kept or None
        The closest impostor comparisons and a sample of the rest, if asked.
    """

    distance: Floats
    rank: Ints
    impostor: Ints
    impostor_distance: Floats
    n_impostors: int
    threshold: float
    fmr: float
    impostor_sample: Floats
    kept: Kept | None


class _Plan(NamedTuple):
    """What each block must find beside its ranks. None is not asked."""

    bracket: Bracket | None
    sample_step: float | None
    close_bound: float | None
    rest_step: float


class _Part(NamedTuple):
    """One block's share of a `Search`."""

    distance: Floats
    rank: Ints
    impostor: Ints
    impostor_distance: Floats
    sample: Floats


def search(
    scorer: Scorer,
    probe_subjects: ArrayLike,
    gallery_subjects: ArrayLike,
    pair_probe: ArrayLike,
    pair_target: ArrayLike,
    *,
    fmr: float | None = None,
    sample: bool = False,
    keep: tuple[int, int] | None = None,
    symmetric: bool = False,
    map: Map = map,
) -> Search:
    """Rank each pair's target among the probe's impostors; a tie counts against the target.

    Parameters
    ----------
    scorer : callable
        From a slice of probes to their distances. A hybrid's gives ranks and impostors only.
    probe_subjects, gallery_subjects : arrays of shape (n_probes,) and (n_gallery,)
    pair_probe, pair_target : arrays of shape (n_pairs,)
        Positions in the probes and in the gallery, in any order.
    fmr : float, optional
        Find the exact threshold for this false match rate.
    sample : bool
        Keep impostor distances, for `det_curve` and `equal_error_rate`.
    keep : (n_closest, n_sampled), optional
        Keep up to so many of the closest impostor comparisons, with who was compared, and a
        sample of about so many of the rest.
    symmetric : bool
        The probes are the gallery and d(a, b) = d(b, a), so the threshold, the sample and what is
        kept take each pair of impostors once.
    map : callable
        Runs the blocks, like the builtin. It may be called again if `fmr` needs another pass.
    """
    labels = Labels.of(probe_subjects, gallery_subjects, symmetric)
    n_probes, n_gallery, n_impostors = len(labels.probes), len(labels.gallery), labels.n_impostors()
    if isinstance(scorer, HybridScorer):
        if fmr is not None or keep:
            raise ValueError("A hybrid gives ranks only, so it has no threshold.")
        height = max(block_height(scorer.first, n_gallery) // 2, 1)
    else:
        height = block_height(scorer, n_gallery)
    blocks, order = split_pairs(pair_probe, pair_target, n_probes, n_gallery, height)
    n_counted = n_impostors // 2 if symmetric else n_impostors
    step = max(n_counted / SAMPLE_SIZE, 1) if sample else None

    n_closest, n_sampled = keep or (n_counted, 1)
    rest_step = sampling_step(n_counted, n_closest, n_sampled)
    pilot = cache(partial(_pilot_sample, scorer, labels, height))
    bound = guess_bracket(pilot(), n_closest / n_counted).high if n_counted > n_closest else np.inf

    goal: Bracket | Threshold = Threshold(np.nan, np.nan)
    if fmr is not None and n_impostors:
        goal = guess_bracket(pilot(), check_fmr(fmr))
    while True:
        tally = Tally(goal) if isinstance(goal, Bracket) else None
        plan = _Plan(tally.bracket if tally else None, step, bound if keep else None, rest_step)
        parts, keeper = [], Keeper(n_closest, bound)
        for part, counted, listed in map(partial(_search_block, scorer, labels, plan), blocks):
            parts.append(part)
            if tally:
                tally.merge(counted)
            if listed:
                keeper.add(*listed)
        if tally and fmr is not None:
            goal = tally.resolve(n_counted, fmr, parts[0].distance.dtype)
        if isinstance(goal, Threshold):
            break

    whole = _Part(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    distance, rank = np.empty_like(whole.distance), np.empty_like(whole.rank)
    distance[order], rank[order] = whole.distance, whole.rank
    closest, kept = (whole.impostor, whole.impostor_distance), keeper.result() if keep else None
    return Search(distance, rank, *closest, n_impostors, *goal, whole.sample, kept)


def _search_block(
    scorer: Scorer, labels: Labels, plan: _Plan, task: Block
) -> tuple[_Part, Tally | None, tuple[Listed, Listed] | None]:
    if isinstance(scorer, HybridScorer):
        return _rerank(scorer, labels, task), None, None
    block, part = _rank(scorer, labels, task)
    start = labels.hide_mirrored(block, task.rows)
    tally, listed = Tally(plan.bracket) if plan.bracket else None, None
    if tally:
        for strip in strips(block):
            tally.add(block[strip, start:])
    if plan.sample_step:
        part = part._replace(sample=_sample(block, task.rows, plan.sample_step, start).distance)
    if plan.close_bound is not None:
        close = _within(block, task.rows, plan.close_bound, start)
        listed = close, _sample(block, task.rows, plan.rest_step, start)
    return part, tally, listed


def _within(block: Floats, rows: slice, bound: float, start: int) -> Listed:
    """List the block's comparisons from column `start` on that are at most this far."""
    parts = []
    for strip in strips(block) or [slice(0, 0)]:
        cells = block[strip, start:]
        row, column = np.divmod(np.flatnonzero(cells <= bound), max(cells.shape[1], 1))
        probe, target = np.array([row + (rows.start + strip.start), column + start], np.int32)
        parts.append(Listed(probe, target, cells[row, column]))
    return joined(parts)


def _sample(block: Floats, rows: slice, step: float, start: int) -> Listed:
    """List one in `step` of the block's comparisons from column `start` on."""
    columns, taken = _thin(block, rows, step, start)
    row, place = np.nonzero(~np.isnan(taken))
    probe, target = np.array([row + rows.start, columns[row, place]], np.int32)
    return Listed(probe, target, taken[row, place])


def _rank(scorer: Scorer, labels: Labels, task: Block) -> tuple[Floats, _Part]:
    """Return the block, with NaN for mates, and the ranks in it."""
    block = score(scorer, task.rows, len(labels.gallery))
    distance = block[task.pair_row, task.pair_target]
    if np.isnan(distance).any():
        raise ValueError("The scorer gave NaN. Leave those images out, or use listed_search.")
    impostor, closest = labels.hide_mates(block, task.rows)
    rank = np.ones(len(distance), int)
    # A target ahead of the closest impostor needs no counting.
    beaten = np.flatnonzero((closest[task.pair_row] <= distance) | (distance == np.inf))
    bounds = np.searchsorted(task.pair_row[beaten], np.arange(len(block) + 1)).tolist()
    for row, (start, stop) in zip(block, pairwise(bounds), strict=True):
        if stop - start > 8:  # From about here, one sort is faster than a count for each pair.
            pairs = beaten[start:stop]
            rank[pairs] += np.sort(row).searchsorted(distance[pairs], "right")
        else:
            for pair in beaten[start:stop]:
                rank[pair] += np.count_nonzero(row <= distance[pair])
    return block, _Part(distance, rank, impostor, closest, np.empty(0, block.dtype))


def _rerank(scorer: HybridScorer, labels: Labels, task: Block) -> _Part:
    """Rank as a hybrid, for which each pair's gallery is its target and the impostors."""
    first, part = _rank(scorer.first, labels, task)
    second, n = score(scorer.second, task.rows, len(labels.gallery)), scorer.n_candidates
    bounds = np.searchsorted(task.pair_row, np.arange(len(first) + 1))
    for row, (start, stop) in enumerate(pairwise(bounds)):
        candidates = shortlist(first[row], second[row], n)
        if candidates.size:
            part.impostor[row] = candidates[second[row, candidates].argmin()]
        # A target that makes the shortlist takes the place of the last impostor.
        pairs = start + np.flatnonzero(part.rank[start:stop] <= n)
        rivals = np.sort(second[row, candidates[: n - 1]])
        part.rank[pairs] = 1 + rivals.searchsorted(second[row, task.pair_target[pairs]], "right")
    part.distance.fill(np.nan)
    part.impostor_distance.fill(np.nan)
    return part


def _thin(block: Floats, rows: slice, step: float, start: int = 0) -> tuple[Ints, Floats]:
    """Take one column in `step` from each row, and its value or NaN if it is before `start`.

    Each row has its own offset, so that no column is favoured whatever the gallery's order.
    """
    width = block.shape[1]
    if step == 1:
        return np.broadcast_to(np.arange(width), block.shape)[:, start:], block[:, start:]
    offsets = np.arange(rows.start, rows.stop, rows.step) * _GOLDEN_RATIO % 1
    columns = ((offsets[:, None] + np.arange(math.ceil(width / step))) * step).astype(np.intp)
    taken = np.take_along_axis(block, np.minimum(columns, width - 1), axis=1)
    return columns, np.where((start <= columns) & (columns < width), taken, np.nan)


def _pilot_sample(scorer: Scorer, labels: Labels, height: int) -> Floats:
    """Return impostor distances of evenly spread probes, at about 1% of the cost of a pass."""
    n_probes, n_gallery = len(labels.probes), len(labels.gallery)
    stride = max(n_probes // 64, 1) if n_probes < 6400 else max(n_probes // 1000, 100)
    while math.gcd(stride, 2 * 3 * 5 * 7) > 1:  # Or it might meet only each subject's first image.
        stride += 1
    step = max(n_probes / stride * n_gallery / SAMPLE_SIZE, 1)
    sample = []
    for span in row_slices(n_probes, height * stride):
        rows = slice(span.start, span.stop, stride)
        block = score(scorer, rows, n_gallery)
        labels.hide_mates(block, rows)
        sample.append(_thin(block, rows, step)[1])
    return np.concatenate(sample)
