"""What `predict` is given: photos one by one, or the images of a table of pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy import inputs
from covstudy.core.arguments import ImageSource
from covstudy.core.errors import InputError
from covstudy.imagestats.recipes import BUILT_IN
from covstudy.inputs import LANDMARK_COLUMNS, Dataset, Reading
from covstudy.inputs.directories import list_files, refuse_undecodable
from covstudy.inputs.names import is_image
from covstudy.inputs.scores.roles import PROBE_COLUMNS, TARGET_COLUMNS
from covstudy.inputs.shortening import known_names
from covstudy.inputs.tables.reader import read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS
from covstudy.study import Study

PhotoSource: TypeAlias = ImageSource | Sequence[NDArray] | NDArray

ANY_NAME = "(.+)"  # As a pattern of subjects, where no one says whose a photo is.
MOST_CHANNELS = 4


def lists_pairs(source: Any) -> bool:
    """Tell a table of pairs, or one that lacks half its columns, from every source of photos."""
    if not _is_table(source):
        return False
    table = read_table(source)
    sides = [table.find(*names) for names in (PROBE_COLUMNS, TARGET_COLUMNS)]
    return all(sides) or (any(sides) and not table.find(*IMAGE_COLUMNS))


def read_photos(source: Any, folder: Path | None, study: Study) -> Dataset:
    """List the photos of a file, a folder, a table or arrays. They need no subjects."""
    if _is_table(source):
        pattern = None if read_table(source).find(*SUBJECT_COLUMNS) else ANY_NAME
        new = inputs.read_source(source, Reading(folder, pattern))
        return _as_known_to(study, new, None if pattern else new.images["subject"])
    if isinstance(source, Path):
        return _as_known_to(study, _files_in(source), None)
    if not _saw_photos(study):
        raise InputError(
            "This study measured no photo, so its model cannot judge arrays. Give a table with a "
            "column `image` and the columns that the study had."
        )
    return _as_known_to(study, inputs.read_source(_with_subjects(source)), None)


def find_images(
    listed: inputs.PairsToPredict, names: pd.Index, folder: Path, study: Study
) -> Dataset:
    """List the images that a table of pairs names."""
    files = [str((folder / name.replace("\\", "/")).absolute()) for name in names]
    images = pd.DataFrame({"image": names, "subject": names})
    images["file"], images[LANDMARK_COLUMNS] = pd.Series(files, dtype=object), np.nan
    subject_of = {}
    if "subject" in listed.table:
        for probe, target, subject in listed.table.dropna().to_numpy():
            subject_of[probe] = subject_of[target] = subject
    new = Dataset(listed.name, images, pd.DataFrame(index=images.index))
    return _as_known_to(study, new, images["image"].map(subject_of))


def _saw_photos(study: Study) -> bool:
    return set(BUILT_IN) <= set(study.about["measured"])


def _is_table(source: Any) -> bool:
    if isinstance(source, Path):
        return not source.is_dir() and not is_image(source.name)
    return isinstance(source, pd.DataFrame)


def _files_in(path: Path) -> Dataset:
    folder = path if path.is_dir() else path.parent
    names = list(filter(is_image, list_files(path))) if path.is_dir() else [path.name]
    if not names:
        raise InputError(f"{path} has no images. Give a folder of photos, or a table of them.")
    refuse_undecodable(names, folder)
    listing = pd.DataFrame({"path": names})
    new = inputs.read_source(listing, Reading(folder, ANY_NAME))
    return replace(new, name=path.name)


def _with_subjects(arrays: Any) -> tuple:
    """Take photos with their subjects, as `run` does, or without, or one photo alone."""
    if isinstance(arrays, np.ndarray) and arrays.dtype != object:
        is_one = arrays.ndim == 2 or (arrays.ndim == 3 and arrays.shape[-1] <= MOST_CHANNELS)
        arrays = [arrays] if is_one else arrays
    elif isinstance(arrays, tuple) and len(arrays) == 2 and np.ndim(arrays[1]) == 1:
        return arrays
    return arrays, range(len(arrays))


def _as_known_to(study: Study, new: Dataset, subject: pd.Series | None) -> Dataset:
    """Give the study's own images their subjects, and leave out the files that are not read."""
    names = new.images["image"]
    subject_of = dict(zip(study.images["image"], study.images["subject"], strict=True))
    subject_of |= {path: subject_of[name] for path, name in known_names(names, subject_of).items()}
    subjects = pd.Series([subject_of.get(name, name) for name in names], dtype=object)
    measures = _saw_photos(study)
    is_there = np.array([not isinstance(f, str) or Path(f).is_file() for f in new.images["file"]])
    is_read = measures & (is_there | ~names.isin(subject_of.keys()).to_numpy())
    images = new.images.assign(
        subject=subjects if subject is None else subject.where(subject.notna(), subjects),
        file=new.images["file"].where(is_read, None),
    )
    new = replace(new, images=images)
    if measures and not is_read.all():
        return new.noting(
            f"{(~is_read).sum():,} of the {len(names):,} names are no files, so they take the "
            "values of the study's images of those names."
        )
    if not measures and is_there.any():
        return new.noting("The study measured no photo, so these are not opened, and go by name.")
    return new
