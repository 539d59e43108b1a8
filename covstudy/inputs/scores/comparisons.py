"""The one form in which every score format ends: comparisons, as a list or a whole matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.errors import (
    MAX_CELLS,
    MAX_ONE_BY_ONE,
    InputError,
    refuse_beyond,
    refuse_beyond_memory,
)
from covstudy.inputs.directories import refuse_many_images
from covstudy.inputs.names import one_spelling
from covstudy.inputs.tables.table import CodedText
from covstudy.inputs.tables.text import file_name

EXTREME = 3.4e38  # OpenBR scores a failure with the largest float32, which a CSV file rounds.
ROUND_OFF = 1e-3  # How far below zero a distance between copies may come out.


@dataclass(frozen=True, kw_only=True)
class Comparisons:
    """Comparison i sets `images[probe[i]]` against `images[target[i]]`."""

    where: str
    images: NDArray  # Sorted.
    probe: NDArray[np.int32]
    target: NDArray[np.int32]
    imageless: NDArray[np.bool_]  # Names that are no image, such as enrolled models.
    subjects: NDArray | None = None
    metadata: pd.DataFrame | None = None  # A row per name.
    label: str = ""  # The column that says which comparisons are `mated`.
    mated: NDArray[np.bool_] | None = None
    notes: tuple[str, ...] = ()  # For the report: how the file was understood.

    @property
    def name(self) -> str:
        return file_name(self.where)

    def place(self, at: int) -> str:
        return self.where


@dataclass(frozen=True, kw_only=True)
class Scores(Comparisons):
    """Comparisons with their scores; NaN is an empty one.

    In a whole matrix, `probe` is a column and `target` a row, which broadcast against `score`.
    An image's cell with itself is then NaN, and is no comparison.
    """

    score: NDArray[np.floating]
    is_distance: bool | None = None  # None unless the file says.


@dataclass(frozen=True, kw_only=True)
class PairList(Comparisons):
    """Comparisons to make, one for each row of a file."""

    rows: Sequence[int] | NDArray  # As an editor numbers them.
    fold: NDArray | None = None
    heading: str = ""  # That of the probes.

    def place(self, at: int) -> str:
        return f"{self.where}, row {self.rows[at]}"

    def is_mated(self, subject: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Flag the mated rows, and those of which it is known, given each name's subject or -1."""
        if self.mated is not None:
            return self.mated, np.ones(len(self.mated), bool)
        first, second = subject[self.probe], subject[self.target]
        is_known = (first >= 0) & (second >= 0)
        return is_known & (first == second), is_known

    def take(self, kept: NDArray[np.bool_]) -> "PairList":
        mated, fold = (None if part is None else part[kept] for part in (self.mated, self.fold))
        probe, target, rows = self.probe[kept], self.target[kept], np.asarray(self.rows)[kept]
        return replace(self, probe=probe, target=target, rows=rows, mated=mated, fold=fold)


@dataclass(frozen=True)
class Side:
    """The probes or the targets: comparison i has `names[codes[i]]`. A name may come twice."""

    codes: NDArray
    names: NDArray
    subjects: NDArray | None = None  # One per name, as are the rows of metadata.
    is_imageless: bool = False
    metadata: pd.DataFrame | None = None


def side(names: CodedText, subjects: CodedText | None = None) -> Side:
    """Return the side that a column of names and one of their subjects describe."""
    if subjects is None:
        return Side(names.codes, names.names)
    codes, pairs = pd.factorize(names.codes.astype(np.int64) * len(subjects.names) + subjects.codes)
    name, subject = np.divmod(pairs, len(subjects.names))
    return Side(codes.astype(np.int32), names.names[name], subjects.names[subject])


def refuse_large_matrix(n_rows: int, n_columns: int, where: str) -> None:
    refuse_beyond(MAX_CELLS, n_rows * n_columns, "cells", where, "Give --embeddings instead.")


def refuse_large_partial_matrix(n_cells: int, where: str) -> None:
    """Refuse a matrix that must be studied as a list, and is too large for that."""
    remedy = (
        f"A matrix may have {MAX_CELLS:,} if it is whole: each name once on a side, no empty half, "
        "no cell masked, failures only as whole rows or columns, and the same images as any other "
        "matcher's scores. Make it so, or give --embeddings instead."
    )
    refuse_beyond_memory(MAX_ONE_BY_ONE, n_cells, "cells to take one by one", where, remedy)


def rows_and_columns(shape: tuple[int, ...]) -> tuple[NDArray[np.int32], ...]:
    """Return the codes of a matrix's two sides."""
    return np.indices(shape, np.int32, sparse=True)


def on_one_list(where: str, probes: Side, targets: Side) -> Comparisons:
    """Put both sides on one sorted list of names."""
    sides = (probes, targets)
    names = np.array([one_spelling(name) for part in sides for name in part.names], dtype=object)
    imageless = np.repeat(
        [part.is_imageless for part in sides], [len(part.names) for part in sides]
    )
    while not set(names[imageless]).isdisjoint(names[~imageless]):
        names[imageless] += "*"
    positions, images = pd.factorize(names, sort=True)
    refuse_many_images(len(images), where)
    first = np.unique(positions, return_index=True)[1]

    subjects = None
    if probes.subjects is not None and targets.subjects is not None:
        stated = np.concatenate([probes.subjects, targets.subjects]).astype(object)
        subjects = stated[first]
        for row in np.flatnonzero(stated != subjects[positions])[:1]:
            raise InputError(
                f"{where} gives {names[row]!r} two subjects, {subjects[positions[row]]!r} and "
                f"{stated[row]!r}. Give each image a name of its own, and one subject."
            )
    metadata = None
    if probes.metadata is not None and targets.metadata is not None:
        metadata = pd.concat([probes.metadata, targets.metadata]).iloc[first].reset_index(drop=True)

    probe = positions[: len(probes.names)].astype(np.int32)[probes.codes]
    target = positions[len(probes.names) :].astype(np.int32)[targets.codes]
    return Comparisons(
        where=where,
        images=images,
        probe=probe,
        target=target,
        imageless=imageless[first],
        subjects=subjects,
        metadata=metadata,
    )


def comparisons(
    where: str,
    probes: Side,
    targets: Side,
    score: NDArray,
    is_distance: bool | None = None,
    mated: NDArray[np.bool_] | None = None,
    listed: NDArray[np.bool_] | None = None,
) -> Scores:
    """Put both sides on one list of names, and drop self-comparisons and exact repeats.

    `score` is overwritten. If it is a matrix, only its `listed` cells count, and it stays a matrix
    if they are all of them.
    """
    named = on_one_list(where, probes, targets)
    images, probe, target = named.images, named.probe, named.target
    if score.ndim == 2 and not _is_whole(probe, target, listed):
        listed = np.ones(score.shape, bool) if listed is None else listed
        refuse_large_partial_matrix(int(np.count_nonzero(listed)), where)
        probe, target, score = (part[listed] for part in np.broadcast_arrays(probe, target, score))
    score = score.astype(np.result_type(score, "f4" if score.ndim == 2 else "f8"), copy=False)
    with np.errstate(invalid="ignore"):
        score[score <= -EXTREME] = np.nan
        score[score >= EXTREME] = np.nan
    keep = probe != target
    if score.ndim == 1:
        keep[_repeats(where, images, probe, target, score, mated)] = False
    if not keep.any():
        raise InputError(f"{where} compares no two different images. Check that it is whole.")
    if np.isnan(score).all():
        raise InputError(f"{where}: every score is empty. Check how it was written.")
    if score.ndim == 2:
        score[~keep] = np.nan
    elif not keep.all():
        probe, target, score = probe[keep], target[keep], score[keep]
        mated = None if mated is None else mated[keep]
    notes = []
    if (mark := _failure_mark(score)) is not None:
        notes.append(
            f"{named.name}: {mark:g} is its only negative score, so those "
            f"{(score == mark).sum():,} scores count as empty."
        )
        score[score == mark] = np.nan
    kept = replace(named, probe=probe, target=target, mated=mated, notes=tuple(notes))
    return Scores(**vars(kept), score=score, is_distance=is_distance)


def _is_whole(probe: NDArray, target: NDArray, listed: NDArray[np.bool_] | None) -> bool:
    """Tell whether a matrix sets each of its probes against each of its targets, once."""
    if len(target) > 1 or any(len(np.unique(side)) < side.size for side in (probe, target)):
        return False
    return listed is None or bool((listed | (probe == target)).all())


def _failure_mark(score: NDArray[np.floating]) -> float | None:
    """Return the whole number, such as -1, that stands alone below scores that start at zero."""
    lowest = float(np.fmin.reduce(score, axis=None))
    if lowest >= 0 or not lowest.is_integer():
        return None
    next_lowest = float(score.min(where=score > lowest, initial=np.inf))
    # Two values alone are decisions, written as 1 and -1.
    return lowest if -ROUND_OFF < next_lowest < np.fmax.reduce(score, axis=None) else None


def _repeats(
    where: str,
    images: NDArray,
    probe: NDArray,
    target: NDArray,
    score: NDArray,
    mated: NDArray | None,
) -> NDArray[np.intp]:
    """Return the comparisons that repeat an earlier one, which must have the same score."""
    # The narrowest type that holds the keys sorts fastest.
    ordered: NDArray = probe.astype(np.int32 if len(images) ** 2 < 2**31 else np.int64)
    ordered *= len(images)
    ordered += target
    ordered.sort()
    if not (ordered[1:] == ordered[:-1]).any():
        return np.empty(0, np.intp)
    order = np.lexsort((target, probe))
    same = np.flatnonzero(ordered[1:] == ordered[:-1])
    earlier, later = order[same], order[same + 1]
    agree = (score[earlier] == score[later]) | (np.isnan(score[earlier]) & np.isnan(score[later]))
    for at in np.flatnonzero(~agree & (probe[later] != target[later]))[:1]:
        raise InputError(
            f"{where} compares {images[probe[later[at]]]!r} with {images[target[later[at]]]!r} "
            f"twice, with the scores {score[earlier[at]]} and {score[later[at]]}. Keep one, and "
            "give each matcher a file of its own."
        )
    if mated is not None:  # A repeat with another label stays, to be refused with the labels.
        return later[mated[earlier] == mated[later]]
    return later
