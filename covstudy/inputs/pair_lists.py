"""Join a list of the comparisons to make to a study's images."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from covstudy.core.arrays import Indices
from covstudy.core.errors import InputError
from covstudy.inputs.dataset import Dataset
from covstudy.inputs.names import NameIndex, shareable
from covstudy.inputs.scores.comparisons import PairList
from covstudy.inputs.scores.labels import check_labels
from covstudy.inputs.scores.lfw import USUAL_FOLDS


def with_pair_list(dataset: Dataset, listed: PairList, origin: str) -> Dataset:
    """Keep the images that a list names, and the list as `Dataset.listed`, under our names.

    `origin` says where the subjects are from.
    """
    ours = dataset.images["image"].to_numpy(object)
    if listed.heading in ours:
        raise InputError(
            f"{listed.where} starts with {listed.heading!r}. Add a header: probe, target."
        )
    rows, notes = dataset.locate(listed.images, listed.name)
    is_found = rows >= 0
    check_labels(listed, rows, dataset.images, origin)
    listed = replace(listed, images=np.where(is_found, ours[rows], listed.images))
    notes += listed.notes
    subject = np.append(dataset.subject, -1)[rows]
    if listed.fold is None and (fold := _folds_in_blocks(listed, subject)) is not None:
        listed = replace(listed, fold=fold)
        notes.append(
            f"{listed.name} comes in {USUAL_FOLDS} equal blocks of mated and other pairs, which "
            "were taken for its folds."
        )
    if (with_itself := listed.probe == listed.target).any():
        example = shareable(listed.images[listed.probe[with_itself][0]], 2)
        notes.append(
            f"{listed.name} compares an image with itself in {with_itself.sum():,} of its rows, "
            f"such as {example}. Those are left out."
        )
        listed = listed.take(~with_itself)
    is_listed = np.isin(np.arange(len(dataset)), rows)
    return replace(dataset, listed=listed).take(is_listed).noting(*notes)


def listed_rows(dataset: Dataset) -> Indices:
    """Return the row of each name in the dataset's list, or -1."""
    assert dataset.listed is not None
    return NameIndex(dataset.images["image"]).locate(dataset.listed.images, exactly=True)


def listed_keys(dataset: Dataset) -> Indices:
    """Return the key of each row of the dataset's list, negative if it lacks one of the images."""
    assert dataset.listed is not None
    rows, size = listed_rows(dataset), len(dataset)
    keys = np.where(rows < 0, -size, rows * size)[dataset.listed.probe]
    keys += np.where(rows < 0, -(size**2), rows)[dataset.listed.target]
    return keys


def _folds_in_blocks(listed: PairList, subject: Indices) -> NDArray | None:
    """Return each row's fold, if the list has a block of each kind of pair for each of ten."""
    size, rest = divmod(len(listed.probe), 2 * USUAL_FOLDS)
    if rest or size < 2:
        return None
    mated, is_known = (part.reshape(USUAL_FOLDS, 2, size) for part in listed.is_mated(subject))
    as_first = (mated == np.array([[True], [False]]))[is_known]
    if as_first.any() and not as_first.all():
        return None
    return np.repeat(np.arange(1, USUAL_FOLDS + 1), 2 * size)
