"""Eye positions: one set for all images, lists of landmarks, and tables."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from covstudy.errors import InputError, some
from covstudy.inputs.names import Join, Names, first_rows, match_names
from covstudy.inputs.table import IMAGE_COLUMNS, Table
from covstudy.inputs.tables import TableSource, is_text, read_table, read_words
from covstudy.inputs.text import head_words, is_number

EYE_COLUMNS = ["left_x", "left_y", "right_x", "right_y"]
_SPELLINGS = [
    EYE_COLUMNS,
    ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"],  # CelebA.
    ["right_pupil_x", "right_pupil_y", "left_pupil_x", "left_pupil_y"],  # MEDS: the subject's.
]
# Only for --eyes: among the columns of a list of images, these could be a face's box.
_NUMBERED = ["x1", "y1", "x2", "y2"]


def read_eyes(
    eyes: TableSource | Sequence[float] | NDArray, images: Names
) -> tuple[NDArray[np.float64], Join | None]:
    """Return x1, y1, x2, y2 for each image (NaN where not given), and the audit of a file."""
    typed = isinstance(eyes, str | Path) and re.fullmatch(r"[-+\d.,;\s]+", str(eyes))
    if typed and not Path(typed[0]).exists():
        eyes = re.findall(r"[^,;\s]+", typed[0])
    if isinstance(eyes, Sequence | np.ndarray) and not isinstance(eyes, str):
        return np.tile(_four_numbers(eyes), (len(images), 1)), None
    table = _read_list(eyes) or read_table(eyes)
    columns = eye_columns(table) or eye_columns(table, [_NUMBERED])
    if not columns:
        raise InputError(
            f"{table.where} has no eye positions, only the columns {some(table.columns)}. Give "
            f"the columns image, {', '.join(EYE_COLUMNS)}, or lines of 'name x1 y1 x2 y2'."
        )
    key = table.find(*IMAGE_COLUMNS, "name")
    names = table.labels(next(iter(table.columns)) if key is None else key)
    given = eye_positions(table, columns)
    given = given[first_rows(names, given, table.where)]
    positions, join = match_names(names.names, images, table.name)
    result = np.full((len(images), 4), np.nan)
    result[positions[positions >= 0]] = given[positions >= 0]
    return result, join


def eye_columns(table: Table, spellings: Sequence[list[str]] = _SPELLINGS) -> list[str]:
    """Return a table's four columns of eye positions, or none."""
    for spelling in spellings:
        found = [column for name in spelling if (column := table.find(name))]
        if len(found) == 4 or (found and spelling == EYE_COLUMNS):
            return [table.require(name) for name in spelling]
    return []


def eye_positions(table: Table, columns: list[str]) -> NDArray[np.float64]:
    """Return shape (n_rows, 4); a row that lacks one of its numbers is all NaN."""
    if not columns:
        return np.full((len(table), 4), np.nan)
    positions = np.column_stack([table.numbers(column) for column in columns])
    positions[np.isnan(positions).any(axis=1)] = np.nan
    return positions


def _four_numbers(values: Sequence | NDArray) -> NDArray[np.float64]:
    words = [str(value) for value in np.asarray(values, dtype=object).ravel()]
    numbers = np.array([float(word) for word in words if is_number(word) and "," not in word])
    if len(words) != 4 or np.isfinite(numbers).sum() != 4:
        raise InputError(f"--eyes is {some(words)}. Give a file, or four numbers: X1,Y1,X2,Y2.")
    return numbers


def _read_list(source: TableSource) -> Table | None:
    """Read lines of a name and landmarks, eyes first, as CSU, LFW and IJB have them."""
    lines = head_words(Path(source)) if is_text(source) else []
    if not lines or len(lines[0]) < 5 or lines[0][0][-1] in ",;":
        return None
    if not all(map(is_number, lines[0][1:5])):
        return None
    if len(lines[0]) > 12:  # Longer lists start with a box or with the jaw.
        raise InputError(
            f"{source} has {len(lines[0]) - 1} numbers a line, so the eyes cannot be told. Give "
            "lines of 'name x1 y1 x2 y2', or of a name and five points with the eyes first."
        )
    return read_words(Path(source), ["image", *EYE_COLUMNS], extra=True)
