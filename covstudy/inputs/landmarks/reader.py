"""Eyes, perhaps with nose and mouth: one set for all images, lists of landmarks, and tables."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from covstudy.core.errors import InputError, some
from covstudy.inputs.landmarks.layouts import (
    MAX_NUMBERS,
    REMEDY,
    Layout,
    belong_together,
    find_layout,
    look_like_faces,
)
from covstudy.inputs.landmarks.lists import MIN_NUMBERS, is_landmark_list, read_landmark_list
from covstudy.inputs.names import Names, first_rows, match_names
from covstudy.inputs.tables.reader import PathOrFrame, is_text_file, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, Table, plain
from covstudy.inputs.tables.text import file_name, is_number

EYE_COLUMNS = ["left_x", "left_y", "right_x", "right_y"]
NOSE_AND_MOUTH_COLUMNS = [
    f"{point}_{axis}" for point in ("nose", "left_mouth", "right_mouth") for axis in "xy"
]
LANDMARK_COLUMNS = [*EYE_COLUMNS, *NOSE_AND_MOUTH_COLUMNS]
# Our left is the image's. MEDS names the subject's own left and right, so its names swap.
_SPELLINGS = [
    EYE_COLUMNS,
    ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"],  # CelebA.
    ["right_pupil_x", "right_pupil_y", "left_pupil_x", "left_pupil_y"],  # MEDS.
]
_NOSE_AND_MOUTH_SPELLINGS = [
    ("nose", "nose_tip", "pronasale"),
    ("left_mouth", "mouth_left", "left_mouth_corner", "right_chelion"),
    ("right_mouth", "mouth_right", "right_mouth_corner", "left_chelion"),
]
# Only for --eyes: among the columns of a list of images, these could be a face's box.
_NUMBERED = [f"{axis}{point}" for point in range(1, 6) for axis in "xy"]

_NO_POINT = "^[wh]$|width|height|box|rect|top|bottom|[xy]m(in|ax)|yaw|pitch|roll|score|conf|^age$"


def read_eyes(
    eyes: PathOrFrame | Sequence[float] | NDArray, images: Names, unit: str = "image"
) -> tuple[NDArray[np.float64], list[str]]:
    """Return each image's `LANDMARK_COLUMNS` (NaN where not given), and notes on a file."""
    if (position := one_position(eyes)) is not None:
        return _padded(np.tile(position, (len(images), 1))), []
    if is_text_file(eyes) and is_landmark_list(path := Path(str(eyes))):
        names, points, layout = read_landmark_list(path)
        given, where = _padded(points.reshape(len(points), -1)), str(eyes)
        how = "" if layout == Layout(layout.n_points) else str(layout)
    else:
        table = read_table(eyes, IMAGE_COLUMNS, needs_header=False)
        key = table.find(*IMAGE_COLUMNS, "name")
        key = next(iter(table.columns)) if key is None else key
        given, how = _positions_in(table, key)
        names, where = table.coded(key), table.where
    given = given[first_rows(names, given, where)]
    positions, notes = match_names(names.names, images, file_name(where), unit)
    if how:
        notes.insert(0, f"{file_name(where)}: the landmarks were taken to be {how}.")
    result = np.full((len(images), len(LANDMARK_COLUMNS)), np.nan)
    result[positions[positions >= 0]] = given[positions >= 0]
    return result, notes


def _positions_in(table: Table, key: str) -> tuple[NDArray[np.float64], str]:
    """Return the `LANDMARK_COLUMNS` of each row, and how it was read unless the headings say."""
    if columns := landmark_columns(table):
        return landmark_positions(table, columns), ""
    numbered = _numbered_columns(table)
    columns = numbered or _columns_of_points(table, key)
    numbers = np.column_stack([table.numbers(column) for column in columns])
    layout = find_layout(numbers, table.where, are_eyes=bool(numbered) or not table.has_header)
    used = layout.points(np.array([columns])).ravel()
    how = "" if numbered and layout == Layout(layout.n_points) else f"the columns {some(used, 10)}"
    return _padded(layout.points(numbers).reshape(len(table), -1)), how


def landmark_columns(table: Table) -> list[str]:
    """Return a table's four columns of eyes, with six of nose and mouth if it has them; or none."""
    for spelling in _SPELLINGS:
        found = [column for name in spelling if (column := table.find(name))]
        if len(found) == 4 or (found and spelling == EYE_COLUMNS):
            others = [
                column
                for names in _NOSE_AND_MOUTH_SPELLINGS
                for axis in "xy"
                if (column := table.find(*(f"{name}_{axis}" for name in names)))
            ]
            return [table.require(name) for name in spelling] + (others if len(others) == 6 else [])
    return []


def landmark_positions(table: Table, columns: list[str]) -> NDArray[np.float64]:
    """Return the `LANDMARK_COLUMNS` of each row, from what `landmark_columns` found."""
    if not columns:
        return np.full((len(table), len(LANDMARK_COLUMNS)), np.nan)
    positions = _padded(np.column_stack([table.numbers(column) for column in columns]))
    points = positions[np.isfinite(positions).all(axis=1)].reshape(-1, 5, 2)
    if len(points) and not look_like_faces(points):
        raise InputError(
            f"{table.where}: the columns {some(columns, 10)} make no face in most rows. Check "
            "their names, or leave out those of the nose and mouth."
        )
    return positions


def _padded(numbers: NDArray) -> NDArray[np.float64]:
    """Return ten numbers a row. Eyes count only together, and so do a nose and mouth with them."""
    positions = np.full((len(numbers), len(LANDMARK_COLUMNS)), np.nan)
    positions[:, : numbers.shape[1]] = numbers
    positions[~belong_together(positions.reshape(-1, 5, 2)), 4:] = np.nan
    positions[np.isnan(positions[:, :4]).any(axis=1)] = np.nan
    return positions


def _numbered_columns(table: Table) -> list[str]:
    columns = [column for column in takewhile(bool, map(table.find, _NUMBERED)) if column]
    return columns if len(columns) == len(_NUMBERED) else columns[:4] * (len(columns) >= 4)


def _columns_of_points(table: Table, key: str) -> list[str]:
    """Return the columns whose geometry may tell the landmarks, since their headings do not."""
    named = (c for c in table.columns if c not in ("", key) and not re.search(_NO_POINT, plain(c)))
    columns = list(filter(table.holds_numbers, named))
    if not MIN_NUMBERS <= len(columns) <= MAX_NUMBERS:
        raise InputError(
            f"{table.where} has no eye positions, only the columns {some(table.columns)}. {REMEDY}"
        )
    return columns


def one_position(eyes: PathOrFrame | Sequence[float] | NDArray) -> NDArray[np.float64] | None:
    """Return the four numbers that were given for all images, or None for a file or a table."""
    typed = isinstance(eyes, str | Path) and re.fullmatch(r"[-+\d.,;\s]+", str(eyes))
    if typed and not Path(typed[0]).exists():
        words = re.findall(r"[^,;\s]+", typed[0])
    elif isinstance(eyes, Sequence | np.ndarray) and not isinstance(eyes, str):
        words = [str(value) for value in np.asarray(eyes, dtype=object).ravel()]
    else:
        return None
    numbers = np.array([float(word) for word in words if is_number(word) and "," not in word])
    if len(words) != 4 or np.isfinite(numbers).sum() != 4:
        raise InputError(f"--eyes is {some(words)}. Give a file, or four numbers: X1,Y1,X2,Y2.")
    return numbers
