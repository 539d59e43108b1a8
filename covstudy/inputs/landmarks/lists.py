"""Lines of a name and numbers, as CSU, FERET, LFW and IJB list their landmarks."""

from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from covstudy.core.errors import InputError, some
from covstudy.inputs.landmarks.layouts import (
    MAX_NUMBERS,
    REMEDY,
    Layout,
    find_layout,
    layout_of_odd_lines,
)
from covstudy.inputs.tables.cells import NO_NUMBER, as_floats, blanked, is_meant_as_number
from covstudy.inputs.tables.reader import split_lines
from covstudy.inputs.tables.table import CodedText, Table
from covstudy.inputs.tables.text import content_lines, first_words, is_number

MIN_NUMBERS = 4


def is_landmark_list(path: Path) -> bool:
    lines = first_words(path)
    if not lines or lines[0][0][-1] in ",;":
        return False
    return len(list(takewhile(is_number, lines[0][1:]))) >= MIN_NUMBERS


def read_landmark_list(path: Path) -> tuple[CodedText, NDArray[np.float64], Layout]:
    """Return each line's name and five points (NaN where it has fewer), and the usual layout.

    Lines may differ in length: most of FERET's have a nose and a mouth, and a few only the eyes.
    """
    table, lengths = _read_lines(path)
    numbers = table.matrix(list(table.columns)[1:])
    usual_length = lengths[np.bincount(lengths)[lengths].argmax()]  # The earliest, if they tie.
    _refuse_empty_cells(path, set(np.asarray(table.rows)[lengths < usual_length]), usual_length)
    usual = find_layout(numbers[lengths == usual_length, :usual_length], table.where)
    points = np.full((len(table), 5, 2), np.nan)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        own = numbers[rows, :length]
        layout = usual if length == usual_length else layout_of_odd_lines(usual, own)
        if layout is None:
            raise InputError(
                f"{table.place(rows[0])} has {length} numbers where most have {usual_length}, and "
                "its eyes cannot be told. Check that it is whole and its name holds no space, or "
                "write it like the others."
            )
        points[rows, : layout.n_points] = layout.points(own)
    return table.coded("image"), points, usual


def _refuse_empty_cells(path: Path, short_rows: set[int], n_numbers: int) -> None:
    """A line that is short of numbers but not of tabs has a gap, which would shift the rest."""
    for row, line in content_lines(path) if short_rows else ():
        if row in short_rows and line.count("\t") == n_numbers:
            raise InputError(f"{path}, row {row} has an empty cell. Fill it, or write NaN there.")


def _read_lines(path: Path) -> tuple[Table, NDArray[np.intp]]:
    """Return the lines' names and the numbers that follow, and how many those are on each line."""
    words, rows = split_lines(path)
    width = min(pc.max(pc.list_value_length(words)).as_py(), MAX_NUMBERS + 2)
    padded = pc.list_slice(words, 0, width, return_fixed_size_list=True)
    table = Table(str(path), {"image": pc.list_element(padded, 0)}, rows, " ")
    goes_on, lengths = np.ones(len(table), bool), np.zeros(len(table), np.intp)
    for position in range(1, width):
        cells = pc.list_element(padded, position)
        goes_on &= _stands_for_a_number(cells)  # A remark may follow the numbers.
        lengths += goes_on
        table.columns[f"number {position}"] = pc.if_else(goes_on, cells, None)
    for row in np.flatnonzero(lengths < MIN_NUMBERS)[:1]:
        raise InputError(
            f"{table.place(row)} is {some([' '.join(words[row].as_py())])}, but should be a name "
            "and at least 4 numbers. Check that the file is whole and no name holds a space."
        )
    for row in np.flatnonzero(lengths > MAX_NUMBERS)[:1]:
        raise InputError(
            f"{path} has {len(words[row]) - 1} numbers in row {table.rows[row]}, so the eyes "
            f"cannot be told. {REMEDY}"
        )
    return table, lengths


def _stands_for_a_number(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Flag the numbers, and the words for a missing one."""
    is_there = cells.is_valid().to_numpy()
    if as_floats(cells) is not None:
        return is_there
    return is_there & is_meant_as_number(blanked(cells, NO_NUMBER)).fill_null(True).to_numpy()
