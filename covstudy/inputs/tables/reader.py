"""The one reader of tables, whatever they were saved as."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstudy.core.errors import InputError, some
from covstudy.inputs.tables.cells import unguarded
from covstudy.inputs.tables.delimited import (
    RawTable,
    find_header,
    read_delimited,
    refuse_many_columns,
    rows_to_columns,
)
from covstudy.inputs.tables.table import Table
from covstudy.inputs.tables.text import N_FIRST_LINES, content_lines, first_words, parsing

PathOrFrame: TypeAlias = str | Path | pd.DataFrame  # A `TableSource` after `expand_path`.

BLOCK_LINES = 1 << 15
_SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_0__|\.\.\.1")


def read_table(
    source: PathOrFrame, names: Collection[str] = (), *, needs_header: bool = True
) -> Table:
    """Read a table. `names` are the plain headings of columns of names, which often repeat."""
    if isinstance(source, pd.DataFrame):
        declared = frozenset(unguarded(str(name)) for name in source.select_dtypes("category"))
        return replace(_as_table("the table", _from_frame(source)), categorical=declared)
    if not isinstance(source, str | Path):
        raise InputError(f"Expected a file's path or a DataFrame, not {type(source).__name__}.")
    path = Path(source)
    if reader := BINARY_TABLES.get(path.suffix.lower()):
        return reader(path, names, needs_header)
    if header := _celeba_header(path):
        return read_words(path, ["image", *header], skip=2)
    return _as_table(str(path), *read_delimited(path, names, needs_header))


def is_text_file(source: object) -> bool:
    """Tell whether a source is the path of a file that should hold text."""
    return isinstance(source, str | Path) and Path(source).suffix.lower() not in BINARY_TABLES


def read_words(path: Path, header: Sequence[str], *, skip: int = 0) -> Table:
    """Read lines that have a word for each heading."""
    words, rows = split_lines(path, skip)
    for at in np.flatnonzero(pc.list_value_length(words).to_numpy() != len(header))[:1]:
        raise InputError(
            f"{path}, row {rows[at]} is {some([' '.join(words[at].as_py())])}, but should have "
            f"{len(header)} fields ({some(header, 5)}). Check that the file is whole and no name "
            "holds a space."
        )
    columns = [pc.list_element(words, position) for position in range(len(header))]
    return _as_table(str(path), (list(header), columns, rows), " ")


def split_lines(path: Path, skip: int = 0) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Return the list of words of each line that has content, and that line's number."""
    blocks, rows, lines = [], [np.empty(0, int)], islice(content_lines(path), skip, None)
    while block := dict(islice(lines, BLOCK_LINES)):
        blocks.append(pc.ascii_split_whitespace(pa.array(list(block.values()), pa.string())))
        rows.append(np.fromiter(block, int))
    return pa.chunked_array(blocks, pa.list_(pa.string())), np.concatenate(rows)


def _celeba_header(path: Path) -> list[str] | None:
    """CelebA's lists start with a count, then name every column but the first."""
    lines = first_words(path)[:3]
    if len(lines) < 3 or len(lines[0]) > 1 or not lines[0][0].isdigit():
        return None
    is_celeba = len(lines[2]) == len(lines[1]) + 1 and not re.search("[,;]", "".join(lines[1]))
    return lines[1] if is_celeba else None


def _from_frame(frame: pd.DataFrame) -> RawTable:
    refuse_many_columns(frame.shape[1], "the table")
    named = [(str(name), column) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name not in frame.columns and (name is not None or index.dtype.kind not in "iu"):
            named.insert(level, ("" if name is None else str(name), index))
    return [name for name, _ in named], [_to_arrow(cells) for _, cells in named], range(len(frame))


def _to_arrow(column: pd.Series | pd.Index) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):  # Its levels may be intervals, say.
        column = pd.Series(column.array.rename_categories(str))
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Numbers among words, say.
        cells = pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _from_parquet(path: Path, names: Collection[str], needs_header: bool) -> Table:
    import pyarrow.parquet

    with parsing(path, "Parquet"), pa.OSFile(os.fsencode(path)) as binary:
        schema = pyarrow.parquet.read_schema(binary)
        refuse_many_columns(len(schema), str(path))
        text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
        with pyarrow.parquet.ParquetFile(binary, read_dictionary=text, pre_buffer=False) as file:
            table = file.read()
        table.validate(full=True)
        saved = schema.pandas_metadata or {}
        for index in reversed(saved.get("index_columns", [])):
            if index in table.column_names:  # It is stored last, and comes first in a CSV file.
                table = table.drop_columns(index).add_column(0, index, table[index])
            # Of evenly spaced keys, pandas stores only the ends.
            elif isinstance(index, dict) and index["name"] not in (None, *table.column_names):
                keys = np.arange(index["start"], index["stop"], index["step"])
                if len(keys) == len(table):
                    table = table.add_column(0, str(index["name"]), pa.array(keys))
        declared = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        declared += [
            str(c["name"]) for c in saved.get("columns", []) if c["pandas_type"] == "categorical"
        ]
    cells = table.column_names, table.columns, range(1, len(table) + 1)
    return replace(_as_table(str(path), cells), categorical=frozenset(map(unguarded, declared)))


def _from_workbook(path: Path, names: Collection[str], needs_header: bool) -> Table:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(path, "spreadsheet"), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        tells_merges = path.suffix.lower() != ".ods"
        sheets = (book.get_sheet_by_name(name, load_merged_cells=tells_merges) for name in shown)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
        grid = sheet.to_python(skip_empty_area=False) if sheet else []
        merged = sheet.merged_cell_ranges if sheet and tells_merges else []
    rows = [(number, list(map(_cell_text, row))) for number, row in enumerate(grid, 1)]
    # A merged cell is stored in its first corner. Across, it may be a title or a footnote.
    for (top, left), (bottom, _) in merged:
        for _, cells in rows[top + 1 : bottom + 1]:
            if any(cells):
                cells[left : left + 1] = rows[top][1][left : left + 1]
    start, header, is_written = find_header(rows[:N_FIRST_LINES], str(path), names, needs_header)
    for (top, left), (bottom, right) in merged:
        for _, cells in rows[max(top, start) : bottom + 1]:
            if any(cells[:left] + cells[right + 1 :]):
                cells[left : right + 1] = [cells[left] for _ in cells[left : right + 1]]
    return _as_table(str(path), rows_to_columns(header, rows[start:], str(path)), None, is_written)


def _cell_text(cell: object) -> str:
    # A workbook stores the id 7 as 7.0.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


BINARY_TABLES: dict[str, Callable[[Path, Collection[str], bool], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _from_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _from_workbook),
}


def _as_table(
    where: str, cells: RawTable, delimiter: str | None = None, has_header: bool = True
) -> Table:
    """Tidy the header, and drop empty rows and columns that have neither name nor values."""
    header, arrays, rows = cells
    named: list[tuple[str, pa.ChunkedArray]] = []
    for position, (written, array) in enumerate(zip(header, arrays, strict=True), 1):
        name = "" if _SAVED_INDEX.fullmatch(written) else unguarded(written)
        if not name and _blank(array).all():
            continue
        if not name and named and not _SAVED_INDEX.fullmatch(written):
            raise InputError(
                f"{where}: column {position} has values but no name in the header "
                f"({some(header)}). Name it or delete it, and keep the header to one row."
            )
        named.append((name, array))
    if repeated := [name for name, n in Counter(name for name, _ in named).items() if n > 1]:
        raise InputError(
            f"{where} has more than one column named {some(repeated)}. Rename or delete one, "
            "and check that the table has a header row."
        )
    empty = np.ones(len(rows), bool)
    for _, array in named:
        if not empty.any():
            break
        empty &= _blank(array)
    if empty.all():
        raise InputError(f"{where} has no rows below its header. Check that it was saved whole.")
    return Table(where, dict(named), rows, delimiter, has_header=has_header).select(~empty)


def _blank(cells: pa.ChunkedArray) -> np.ndarray:
    blank = cells.is_null()
    if cells.type == pa.string():
        blank = pc.or_kleene(blank, pc.or_(pc.utf8_is_space(cells), pc.equal(cells, "")))
    return blank.to_numpy()
