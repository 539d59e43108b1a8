"""Finding the header and the cells in rows of text: CSV, and the sheets of a workbook."""

import csv
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from covstudy.errors import MAX_COLUMNS, InputError, refuse_beyond, some
from covstudy.inputs.table import plain
from covstudy.inputs.text import head, is_number, open_text, reading

DELIMITERS = "\t;,"  # Best first: a comma may also be part of a number.
BLOCK_BYTES = 1 << 23
BLOCK_CELLS = 1 << 19

Row = tuple[int, list[str]]  # Its number and its cells.
Cells = tuple[list[str], list[pa.ChunkedArray], range | np.ndarray]  # Header, columns, row numbers.


def refuse_wide(n_columns: int, where: str) -> None:
    # One more than the limit is allowed for the column of names.
    if n_columns > MAX_COLUMNS + 1:
        refuse_beyond(MAX_COLUMNS, n_columns, "columns", where, "Leave some of them out.")


def read_csv(path: Path, names: Collection[str]) -> tuple[Cells, str]:
    """Return a file's cells and its delimiter. The columns in `names` are dictionary-encoded."""
    lines = head(path)
    by_delimiter = {mark: list(_split(lines, mark, path, strict=False)) for mark in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda mark: _regularity(by_delimiter[mark]))
    if not _regularity(by_delimiter[delimiter]):
        delimiter = ","
    rows = by_delimiter[delimiter]
    start, header = find_header(rows, str(path))
    # Header and rows may differ in their trailing separators.
    width = max(_usual_width([row for row in rows if row[0] > start])[0], _extent(header))
    header = (header + [""] * width)[:width]
    encoded = pa.dictionary(pa.int32(), pa.string())
    types = {str(i): encoded if plain(n) in names else pa.string() for i, n in enumerate(header)}
    with reading(path), pa.OSFile(os.fsencode(path)) as binary:
        try:
            table = pyarrow.csv.read_csv(
                binary,
                pyarrow.csv.ReadOptions(
                    skip_rows=start, column_names=list(types), block_size=BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            table = None
    # Arrow lets a quote that is never closed swallow the rest of the file.
    if table and "\n" not in str(table.columns[-1][-1].as_py()):
        return (header, table.columns, range(start + 1, start + 1 + len(table))), delimiter
    # Row by row is slower, but takes uneven rows and can say where a fault is.
    with open_text(path) as file:
        body = (row for row in _split(file, delimiter, path, strict=True) if row[0] > start)
        return collect(header, body, str(path)), delimiter


def find_header(rows: list[Row], where: str) -> Row:
    """Return the row that names the columns, passing over titles and empty rows."""
    rows = [row for row in rows if _filled(row[1])]
    if not rows:
        raise InputError(f"{where} is empty. Check that it was saved or copied whole.")
    refuse_wide(max(_extent(cells) for _, cells in rows), where)
    counts = [_filled(cells) for _, cells in rows]
    usual = sorted(counts)[len(counts) // 2]
    for position, (_, cells) in enumerate(rows[:-1]):
        below = rows[position + 1][1]
        names_index = not cells[0].strip() and bool(below[0].strip())
        count = counts[position] + names_index
        outdone = counts[position + 1] > count and not any(map(is_number, below))
        names_a_key = any(plain(cell) in ("image", "path", "subject", "probe") for cell in cells)
        if 2 * count > usual and (names_a_key or not outdone):
            return rows[position]
    return rows[-1]


def collect(header: list[str], rows: Iterable[Row], where: str) -> Cells:
    """Turn the rows below a header into columns, refusing any that do not fit it."""
    width, needed = len(header), _extent(header)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    numbers = [np.empty(0, int)]
    filled = (row for row in rows if any(map(str.strip, row[1])))
    while block := list(islice(filled, BLOCK_CELLS // width)):
        for number, cells in block:
            if len(cells) == width:
                continue
            if len(cells) < needed or _extent(cells) > width:
                raise InputError(
                    f"{where}, row {number} has {len(cells)} cells ({some(cells, 4)}), but the "
                    f"header has {needed}. Check that the file is whole, and put quotes around "
                    "cells that hold the separator."
                )
            cells[:] = (cells + [""] * width)[:width]
        numbers.append(np.array([number for number, _ in block]))
        for chunk, column in zip(chunks, zip(*(c for _, c in block), strict=True), strict=True):
            chunk.append(pa.array([cell or None for cell in column], pa.string()))
    columns = [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
    return header, columns, np.concatenate(numbers)


def _split(lines: Iterable[str], delimiter: str, path: Path, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, strict=strict)
    number = 0
    try:
        for cells in reader:
            number = reader.line_num
            yield number, cells
    except csv.Error as error:
        if strict:  # Otherwise this is only a try, perhaps with the wrong delimiter.
            raise InputError(
                f"{path}, row {number + 1}: {error}. Check that each quote is closed."
            ) from None


def _filled(cells: list[str]) -> int:
    return len(cells) - list(map(str.strip, cells)).count("")


def _extent(cells: list[str]) -> int:
    """Count the cells up to the last filled one."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(cells) for _, cells in rows if _extent(cells))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _regularity(rows: list[Row]) -> int:
    """Count the rows that a delimiter splits alike, give or take a trailing separator."""
    width = _usual_width(rows)[0]
    if width < 2:
        return 0
    return sum(len(cells) > 1 and abs(len(cells) - width) <= 1 for _, cells in rows)
