"""What a list's labels say about subjects: they make them, or must agree with those given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.arrays import Flags, Indices
from covstudy.core.errors import InputError, some
from covstudy.inputs.names import match_names
from covstudy.inputs.scores.comparisons import Comparisons, PairList
from covstudy.inputs.shortening import shortened

_REMEDY = (
    "If that column is no label, give --columns label=none; if its other value means mated, "
    "--columns mated=VALUE."
)

_OR_TEMPLATES = "If the list names templates, give their images with --templates."


class Whose(NamedTuple):
    """The subject of each of some images or "", and a note on where they are from."""

    subjects: NDArray
    note: str

    @property
    def is_known(self) -> Flags:
        return np.asarray(self.subjects != "")


def linked_groups(n_images: int, first: NDArray, second: NDArray) -> Indices:
    """Number the groups of images that chains of these pairs link."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(n_images, n_images))
    return connected_components(links, directed=False)[1]


def subjects_by_labels(
    images: NDArray, lists: Sequence[Comparisons], also: tuple[Indices, Indices] | None = None
) -> Whose:
    """Make a subject of the images that mated pairs link, or that are `also` linked."""
    is_listed, size = np.zeros(len(images), bool), len(images)
    links = [np.stack(also)] if also else []
    for listed in lists:
        rows = match_names(listed.images, images, listed.name)[0]
        names_some = isinstance(listed, PairList) and (rows >= 0).sum() < len(images)
        if names_some and _may_name_templates(listed, rows, images):
            raise InputError(
                f"{listed.name} names {some(listed.images, 3)}, which could stand for some of the "
                f"images, such as {images[rows.max()]!r}. If so, name them in full. {_OR_TEMPLATES}"
            )
        _refuse_contradiction(listed)
        is_listed[rows[rows >= 0]] = True
        # An image that is left out of the study still links its mates.
        rows = np.where(rows >= 0, rows, size + np.arange(len(rows)))
        size += len(rows)
        links.append(rows[np.stack([listed.probe[listed.mated], listed.target[listed.mated]])])
    groups = linked_groups(size, *np.hstack(links))[: len(images)][is_listed]
    first = pd.Series(shortened(images[is_listed])).groupby(groups).transform("min")
    subjects = np.full(len(images), "", object)
    # No number or id in a sheet of metadata can match such a name by chance.
    subjects[is_listed] = first + " and mates"
    return Whose(
        subjects,
        f"The labels make {first.nunique():,} subjects, each a group that mated pairs link. "
        "Groups that were never compared may be one person, and then intervals are too narrow.",
    )


def _may_name_templates(listed: Comparisons, rows: Indices, images: NDArray) -> bool:
    """IJB numbers both its templates and its images, so the template 4 finds the image 4.jpg."""
    theirs, ours = listed.images[rows >= 0], images[rows[rows >= 0]]
    return all(name.isdecimal() for name in theirs) and not (theirs == ours).any()


def _refuse_contradiction(listed: Comparisons) -> None:
    probe, target, mated = listed.probe, listed.target, np.asarray(listed.mated)
    groups = linked_groups(len(listed.images), probe[mated], target[mated])
    for at in np.flatnonzero(~mated & (groups[probe] == groups[target]))[:1]:
        raise InputError(
            f"{listed.place(at)}: the labels in column {listed.label!r} contradict each other. "
            f"{listed.images[probe[at]]!r} and {listed.images[target[at]]!r} are not mated, yet "
            f"mated pairs link them. Correct the labels. {_REMEDY}"
        )


def check_labels(listed: Comparisons, rows: Indices, images: pd.DataFrame, origin: str) -> None:
    """Refuse subjects that contradict a label. Each listed name has a row of `images`, or -1."""
    if listed.mated is None:
        return
    codes, names = pd.factorize(images["subject"])
    subject = np.append(codes, -1).astype(np.int32)[rows]
    first, second = subject[listed.probe], subject[listed.target]
    wrong = np.flatnonzero((first == second) != listed.mated)
    wrong = wrong[(first[wrong] >= 0) & (second[wrong] >= 0)]
    for at in wrong[:1]:
        in_doubt = _may_name_templates(listed, rows, images["image"].to_numpy(object))
        remedy = _OR_TEMPLATES if in_doubt else f"Correct whichever is wrong. {_REMEDY}"
        raise InputError(
            f"{listed.place(at)}: the labels in column {listed.label!r} contradict the subjects "
            f"from {origin} in {len(wrong):,} of {len(first):,} comparisons. "
            f"{listed.images[listed.probe[at]]!r} and {listed.images[listed.target[at]]!r} are "
            f"labelled as {'' if listed.mated[at] else 'not '}mated, but their subjects are "
            f"{names[first[at]]!r} and {names[second[at]]!r}. {remedy}"
        )
