"""The one form in which every score format ends: a list of comparisons."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.errors import InputError, refuse_beyond
from covstudy.inputs.directories import refuse_many
from covstudy.inputs.names import one_spelling
from covstudy.inputs.table import Labels
from covstudy.inputs.text import file_name

MAX_CELLS = 50_000_000
EXTREME = 3.4e38  # OpenBR scores a failure with the largest float32, which a CSV file rounds.
ROUND_OFF = 1e-3  # How far below zero a distance between copies may come out.


@dataclass(frozen=True)
class Scores:
    """Comparison i set `images[probe[i]]` against `images[target[i]]`; NaN is an empty score."""

    name: str
    images: NDArray  # Sorted.
    subjects: NDArray | None
    template: NDArray[np.bool_]  # Names that are no image, such as enrolled models.
    probe: NDArray[np.int32]
    target: NDArray[np.int32]
    score: NDArray[np.float64]
    is_distance: bool | None = None  # None unless the file says.
    metadata: pd.DataFrame | None = None  # A row per name.
    label: str = ""  # The column that says which comparisons are `mated`.
    mated: NDArray[np.bool_] | None = None
    notes: tuple[str, ...] = ()  # What was taken for what.


@dataclass(frozen=True)
class Side:
    """The probes or the targets: comparison i has `names[codes[i]]`. A name may come twice."""

    codes: NDArray
    names: NDArray
    subjects: NDArray | None = None  # One per name, as are the rows of metadata.
    is_template: bool = False
    metadata: pd.DataFrame | None = None


def side(names: Labels, subjects: Labels | None = None) -> Side:
    """Return the side that a column of names and one of their subjects describe."""
    if subjects is None:
        return Side(names.codes, names.names)
    codes, pairs = pd.factorize(names.codes.astype(np.int64) * len(subjects.names) + subjects.codes)
    name, subject = np.divmod(pairs, len(subjects.names))
    return Side(codes.astype(np.int32), names.names[name], subjects.names[subject])


def refuse_large(n_rows: int, n_columns: int, where: str) -> None:
    refuse_beyond(MAX_CELLS, n_rows * n_columns, "cells", where, "Give --embeddings instead.")


def listed_cells(listed: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the row and the column of each listed cell, in half the memory of `nonzero`."""
    rows, columns = np.broadcast_arrays(*np.indices(listed.shape, np.int32, sparse=True))
    return rows[listed], columns[listed]


def comparisons(
    where: str,
    probes: Side,
    targets: Side,
    score: NDArray,
    is_distance: bool | None = None,
    mated: NDArray[np.bool_] | None = None,
) -> Scores:
    """Put both sides on one list of names, and drop self-comparisons and exact repeats."""
    sides = (probes, targets)
    names = np.array([one_spelling(name) for part in sides for name in part.names], dtype=object)
    template = np.repeat([part.is_template for part in sides], [len(part.names) for part in sides])
    while not set(names[template]).isdisjoint(names[~template]):
        names[template] += "*"
    positions, images = pd.factorize(names, sort=True)
    refuse_many(len(images), where)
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
    keep = probe != target
    with np.errstate(invalid="ignore"):
        score = np.where((score > -EXTREME) & (score < EXTREME), score, np.nan)
    score = score.astype(np.float64, copy=False)
    keep[_repeats(where, images, probe, target, score, mated)] = False
    if not keep.any():
        raise InputError(f"{where} compares no two different images. Check that it is whole.")
    if np.isnan(score).all():
        raise InputError(f"{where}: every score is empty. Check how it was written.")
    if not keep.all():
        probe, target, score = probe[keep], target[keep], score[keep]
        mated = None if mated is None else mated[keep]
    name, notes = file_name(where), []
    if (mark := _failure_mark(score)) is not None:
        notes.append(
            f"{name}: {mark:g} is its only negative score, so those {(score == mark).sum():,} "
            "comparisons count as failures to acquire."
        )
        score[score == mark] = np.nan
    scores = Scores(name, images, subjects, template[first], probe, target, score, is_distance)
    return replace(scores, metadata=metadata, mated=mated, notes=tuple(notes))


def _failure_mark(score: NDArray[np.float64]) -> float | None:
    """Return the whole number, such as -1, that stands alone below scores that start at zero."""
    lowest = float(np.fmin.reduce(score))
    if lowest >= 0 or not lowest.is_integer():
        return None
    others = score[score > lowest]
    # Two values alone are decisions, written as 1 and -1.
    return lowest if len(others) and -ROUND_OFF < others.min() < others.max() else None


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
