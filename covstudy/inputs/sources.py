"""SOURCE: which images there are, whose they are, and where their files lie."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.arguments import EyeSource, Location, Strings, as_list, local_path
from covstudy.core.arrays import Flags, Indices
from covstudy.core.errors import InputError, some
from covstudy.inputs.dataset import Dataset
from covstudy.inputs.directories import (
    find_files,
    list_files,
    refuse_many_images,
    refuse_undecodable,
)
from covstudy.inputs.landmarks.reader import LANDMARK_COLUMNS, landmark_columns, landmark_positions
from covstudy.inputs.members import TEMPLATE_COLUMNS
from covstudy.inputs.names import Names, first_rows, is_image, one_spelling, stem
from covstudy.inputs.scores.bee import read_sigset
from covstudy.inputs.shortening import shortened
from covstudy.inputs.stated_subjects import StatedSubjects
from covstudy.inputs.tables.reader import PathOrFrame, is_text_file, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, CodedText, Table, plain
from covstudy.inputs.tables.text import content_lines, file_name, first_lines, normal_unicode

CSU_LISTS = (".srt", ".list")


@dataclass(frozen=True)
class Reading:
    """How SOURCE and a training set are read."""

    images: Location | None = None
    subject_pattern: str | None = None
    exclude: Strings | None = None
    eyes: EyeSource | None = None

    def origin_of_subjects(self, dataset: Dataset) -> str:
        pattern = self.subject_pattern
        return f"--subject-pattern '{pattern}'" if pattern else dataset.name


AS_GIVEN = Reading()


@dataclass(frozen=True)
class _Listing:
    """What one kind of SOURCE says about its images, before the rules common to all."""

    names: Names
    subjects: Names | None = None
    files: Sequence | None = None
    landmarks: NDArray | None = None
    metadata: pd.DataFrame | None = None
    names_subjects: bool = True


def read_source(
    source: PathOrFrame | tuple, reading: Reading = AS_GIVEN, stated: StatedSubjects | None = None
) -> Dataset:
    """List the images of a folder, table, CSU list, sigset or (arrays, subjects).

    `stated` gives the subjects where neither the source nor a pattern does.
    """
    images = local_path(reading.images) if reading.images else None
    if images and not images.is_dir():
        raise InputError(f"--images {images} is not a folder. Give the folder of the images.")
    if isinstance(source, tuple):
        return _with_own_subjects(_from_arrays(*source), "the arrays", reading)
    if not isinstance(source, str | Path):
        found = _from_table(read_table(source), images or Path(), bool(images))
        return _as_dataset(found, "the table", reading, stated)
    path = Path(source)
    if path.is_dir():
        found = _from_folder(path, _compile(reading.subject_pattern), stated)
    elif is_image(path.name):
        raise InputError(f"{path} is one image. Give a folder of images, or a table of them.")
    elif path.suffix.lower() in CSU_LISTS:
        found = _from_csu_list(path, images or path.parent)
    else:
        found = _from_table(_table_or_sigset(path), images or path.parent, bool(images))
    return _as_dataset(found, str(path), reading, stated)


def tables_in(source: object) -> list[PathOrFrame]:
    """Return SOURCE if it is a table or a sigset, whose further columns are metadata."""
    if not isinstance(source, Path):
        return [source] if isinstance(source, pd.DataFrame) else []
    if not source.is_file() or source.suffix.lower() in CSU_LISTS:
        return []
    return [read_sigset(source) if source.suffix.lower() == ".xml" else source]


def dataset_from_names(
    names: Names, subjects: Names | None, what: str, reading: Reading, stated: StatedSubjects | None
) -> Dataset:
    """List the images that a score file names, for a study without their files."""
    if subjects is None:
        return _as_dataset(_Listing(names), what, reading, stated)
    return _with_own_subjects(_Listing(names, subjects), what, reading)


def _with_own_subjects(found: _Listing, where: str, reading: Reading) -> Dataset:
    dataset = _as_dataset(found, where, replace(reading, subject_pattern=None), None)
    note = f"--subject-pattern is not used for {dataset.name}, where the subjects are given."
    return dataset.noting(note) if reading.subject_pattern else dataset


def read_image_list(source: PathOrFrame | Names, dataset: Dataset) -> tuple[Indices, list[str]]:
    """Return the row of each listed name or -1, and a note if some have none."""
    headings = TEMPLATE_COLUMNS * bool(dataset.templates) + IMAGE_COLUMNS
    if isinstance(source, str | Path | pd.DataFrame):
        return dataset.locate(_names_in_list(source, headings), list_name(source))
    return dataset.locate(list(source), list_name(source))


def list_name(source: object) -> str:
    return file_name(source) if isinstance(source, str | Path) else "the list"


def _names_in_list(source: PathOrFrame, headings: Sequence[str]) -> Names:
    if is_text_file(source) and Path(source).suffix.lower() != ".xml":
        path = Path(source)
        cells = [re.split("[,;\t]", line) for line in first_lines(path)]
        if not any(plain(cell) in headings for row in cells for cell in row):
            lines = [line for _, line in content_lines(path)]
            by_word = path.suffix.lower() in CSU_LISTS
            return [word for line in lines for word in line.split()] if by_word else lines
    table = _table_or_sigset(source)
    return table.text(table.require(*headings))


def _table_or_sigset(source: PathOrFrame) -> Table:
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".xml":
        return replace(read_table(read_sigset(Path(source))), where=str(source))
    return read_table(source)


def _from_folder(
    folder: Path, pattern: re.Pattern | None, stated: StatedSubjects | None
) -> _Listing:
    files = list_files(folder)
    if pattern:
        # A pattern that holds only in a folder's name says nothing about the file's kind.
        names = [n for n in files if _subject(pattern, n if is_image(n) else _base(n))]
        if files and not names:
            raise InputError(
                f"No file in {folder} holds --subject-pattern '{pattern.pattern}'. Its files are "
                f"{some(sorted(files), 3)}. Write a pattern whose group 1 is their subject."
            )
    else:
        names = [name for name in files if "/" in name and is_image(name)]
    folders = {name.rpartition("/")[0] for name in files if is_image(name)}
    if is_flat := len(folders) == 1 and not pattern and bool(stated):
        names = list(filter(is_image, files))
    if not names:
        loose = f" Its files are {some(sorted(files), 3)}." if files else ""
        raise InputError(
            f"{folder} has no folders with images.{loose} Put each subject's images in a folder "
            r"of its own, or give --subject-pattern, such as '^([^_]+)_' for anna_01.jpg."
        )
    refuse_undecodable(names, folder)
    subjects = None if is_flat else [name.partition("/")[0] for name in names]
    return _Listing(names, subjects, find_files(names, folder, search=False))


def _from_csu_list(path: Path, folder: Path) -> _Listing:
    lines = [line.replace("\\", "/").split() for _, line in content_lines(path)]
    names = [name for line in lines for name in line]
    refuse_many_images(len(names), str(path))
    # A line's subject is named after its first image, as the study will show that.
    subjects = shortened([stem(line[0]) for line in lines for _ in line])
    is_grouped, files = path.suffix.lower() == ".srt", find_files(names, folder, search=True)
    return _Listing(names, subjects if is_grouped else None, files, names_subjects=False)


def _from_table(table: Table, folder: Path, search: bool) -> _Listing:
    refuse_many_images(len(table), table.where)
    key = table.require("path", *IMAGE_COLUMNS)
    names = [name.replace("\\", "/") for name in table.text(key)]
    subject, landmarks = table.find(*SUBJECT_COLUMNS), landmark_columns(table)
    return _Listing(
        names,
        table.text(subject) if subject else None,
        find_files(names, folder, search=search),
        landmark_positions(table, landmarks),
        table.covariates(without=[key, subject, table.find("image"), *landmarks]),
    )


def _from_arrays(arrays: Sequence = (), subjects: Sequence = (), *rest: object) -> _Listing:
    if rest or len(arrays) != len(subjects) or any(np.ndim(a) not in (2, 3) for a in arrays):
        raise InputError(
            "Give (images, subjects): images of shape (n, height, width) or (n, height, width, 3), "
            f"and n subjects. These are {len(arrays)} arrays and {len(subjects)} subjects."
        )
    if pd.isna(np.asarray(subjects, dtype=object)).any():
        raise InputError("Some of the subjects are missing. Give one for each image.")
    names = [str(position).zfill(len(str(len(arrays) - 1))) for position in range(len(arrays))]
    return _Listing(names, list(subjects), [np.asarray(array) for array in arrays])


def _as_dataset(
    found: _Listing, where: str, reading: Reading, stated: StatedSubjects | None
) -> Dataset:
    pattern = _compile(reading.subject_pattern)
    refuse_many_images(len(found.names), where)
    names = np.array([str(name) for name in found.names], dtype=object)
    kept = np.flatnonzero(~_are_excluded(names, as_list(reading.exclude)))
    if not len(kept):
        cause = " that --exclude leaves in. Narrow it" if len(names) else ". Check that it is whole"
        raise InputError(f"{where} lists no images{cause}.")
    names = names[kept]
    notes: list[str] = []
    subjects: Names
    if found.subjects is not None and not pattern:
        subjects = [normal_unicode(str(s)) for s in np.asarray(found.subjects, dtype=object)[kept]]
    elif not pattern and stated and (whose := stated.of(names)).is_known.any():
        names, kept, subjects = (part[whose.is_known] for part in (names, kept, whose.subjects))
        notes.append(whose.note)
    else:
        subjects = _subjects_by_pattern(names, pattern, where)
    files = np.full(len(kept), None)
    if found.files is not None:
        files = np.fromiter(found.files, object, len(found.files))[kept]
    images = pd.DataFrame({"image": names, "subject": subjects})
    images["file"] = pd.Series(files, dtype=object)  # A folder's name need not be valid text.
    images[LANDMARK_COLUMNS] = np.nan if found.landmarks is None else found.landmarks[kept]
    metadata = images[[]] if found.metadata is None else found.metadata.iloc[kept]
    metadata = metadata.reset_index(drop=True)
    order = images["image"].argsort(kind="stable").to_numpy()
    if not images["image"].is_unique:
        values = pd.concat([images[["subject", *LANDMARK_COLUMNS]], metadata], axis=1)
        order = order[np.isin(order, first_rows(CodedText.of(names), values, where))]
    images, metadata = (part.iloc[order].reset_index(drop=True) for part in (images, metadata))
    is_named = bool(pattern) or (found.subjects is not None and found.names_subjects)
    return Dataset(file_name(where), images, metadata, names_subjects=is_named).noting(*notes)


def _subjects_by_pattern(names: NDArray, pattern: re.Pattern | None, where: str) -> list[str]:
    if pattern is None:
        raise InputError(
            f"{where} does not say whose images {some(names, 3)} are. Add the subjects to it, "
            "or give --metadata with the headings image and subject, or add to a list of "
            "comparisons a column 'label' (1 for mated, 0 for not), or "
            "give --subject-pattern, a regular expression whose group 1 is the subject: "
            "'([^/]+)/[^/]+$' takes the folder, and '^([^_]+)_' takes anna from anna_01.jpg."
        )
    subjects = [_subject(pattern, name) for name in names]
    if "" in subjects:
        raise InputError(
            f"{where}: --subject-pattern '{pattern.pattern}' finds no subject in "
            f"{names[subjects.index('')]!r}. Widen the pattern, or --exclude that image."
        )
    return subjects


def _compile(pattern: str | None) -> re.Pattern | None:
    if pattern is None:
        return None
    try:
        compiled = re.compile(normal_unicode(pattern))
    except re.error as error:
        raise InputError(f"--subject-pattern '{pattern}' is not valid: {error}.") from None
    if not compiled.groups:
        raise InputError(f"--subject-pattern '{pattern}' needs parentheses around the subject.")
    return compiled


def _subject(pattern: re.Pattern, name: str) -> str:
    match = pattern.search(_base(name)) or pattern.search(one_spelling(name))
    return (match and match[1]) or ""


def _base(name: str) -> str:
    return one_spelling(name).rpartition("/")[2]


def _are_excluded(names: NDArray, globs: Sequence[str]) -> Flags:
    if not globs:
        return np.zeros(len(names), bool)
    match = re.compile("|".join(fnmatch.translate(normal_unicode(glob)) for glob in globs)).match
    return np.array([bool(match(_base(n)) or match(normal_unicode(n))) for n in names], bool)
