"""Turn a file's scores of images into those of templates: the best of any two of their images."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from covstudy.core.arrays import Indices, keys_of, unordered_keys
from covstudy.core.errors import MAX_ONE_BY_ONE, InputError, refuse_beyond_memory
from covstudy.inputs import Dataset, Scores
from covstudy.matching.fusion import best_in_blocks, runs_of
from covstudy.matching.scores.matchers import ScoreMatcher
from covstudy.matching.scores.matrices import FileMatrix


def with_best_scores(matcher: ScoreMatcher, dataset: Dataset) -> tuple[ScoreMatcher, Dataset]:
    """Return the matcher with scores of the dataset's templates, and the dataset joined to them."""
    assert dataset.templates
    members = dataset.templates.members
    name = dataset.templates.images.entries[matcher.name][members.image]
    known, template = np.unique(members.template[name >= 0], return_inverse=True)
    name, names = name[name >= 0], dataset.images["image"].to_numpy(object)[known]
    if matcher.matrix:
        probe, target, distance = _of_matrix(matcher.matrix, matcher.sign, template, name)
    else:
        probe, target, distance = _of_list(matcher.scores, matcher.sign, template, name)
    if np.isnan(distance).all():
        raise InputError(
            f"{matcher.scores.name} has no score between the images of two templates. Check that "
            "it is for the images that --templates names."
        )
    scores = Scores(
        where=matcher.scores.where,
        images=names,
        probe=probe.astype(np.int32),
        target=target.astype(np.int32),
        imageless=np.zeros(len(names), bool),
        score=matcher.sign * distance,
    )
    entry = np.full(len(dataset), -1)
    entry[known] = np.arange(len(known))
    # Whether the list is cut by score has been asked of the images.
    matcher = replace(matcher, scores=scores, unlisted=matcher.unlisted or "absent")
    return matcher, replace(dataset, entries={**dataset.entries, matcher.name: entry})


def _of_matrix(
    matrix: FileMatrix, sign: int, template: Indices, name: Indices
) -> tuple[np.ndarray, ...]:
    rows, columns = matrix.row[name], matrix.column[name]
    (probes, heights), (targets, widths) = (
        np.unique(template[places >= 0], return_counts=True) for places in (rows, columns)
    )
    rows, columns = rows[rows >= 0], columns[columns >= 0]

    def distances(some: slice) -> np.ndarray:
        return sign * matrix.values[np.ix_(rows[some], columns)]

    best = best_in_blocks(distances, heights, widths, slice(None))
    best[probes[:, None] == targets] = np.nan
    return probes[:, None], targets[None], best


def _of_list(scores: Scores, sign: int, template: Indices, name: Indices) -> tuple[np.ndarray, ...]:
    uses, size = np.bincount(name, minlength=len(scores.images)), int(template.max()) + 1
    count = int(uses[scores.probe] @ uses[scores.target])
    remedy = "Give a matrix, or --embeddings."
    refuse_beyond_memory(MAX_ONE_BY_ONE, count, "scores between templates", scores.name, remedy)
    holders = template[np.argsort(name, kind="stable")]
    row = np.repeat(np.arange(len(scores.probe)), uses[scores.probe])
    probe, target = holders[runs_of(uses, scores.probe)], holders[runs_of(uses, scores.target[row])]
    row, probe = (np.repeat(part, uses[scores.target[row]]) for part in (row, probe))
    row, probe, target = (part[probe != target] for part in (row, probe, target))

    # One triangle of the images' scores has some of A's images before B's, and others after.
    key = partial(keys_of, width=len(scores.images))
    has_mirror = np.isin(key(scores.probe, scores.target), key(scores.target, scores.probe))
    _, first, couple = np.unique(unordered_keys(probe, target, size), True, True)
    is_directed = (np.bincount(couple, has_mirror[row]) > 0)[couple]
    keys = keys_of(probe, target, size)
    keys = np.where(is_directed, keys, keys[first][couple])
    best = pd.Series(sign * scores.score[row]).groupby(keys).min()
    return *np.divmod(best.index.to_numpy(), size), best.to_numpy()
