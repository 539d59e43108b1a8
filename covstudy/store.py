"""The study folder: CSV tables that read back exactly, JSON documents, and the report."""

import json
import math
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from covstudy import folders
from covstudy.errors import InputError

FORMAT = 1
ABOUT, REPORT = "study.json", "report.html"
TYPES = {"text": pa.string(), "category": pa.string(), "integer": pa.int64(), "real": pa.float64()}
TYPES |= {"date": pa.timestamp("us"), "code": pa.int64()}
# Spreadsheets run a cell that begins like a formula, unless an apostrophe comes first.
FORMULA = r"^([=+\-@'])"
BLOCK_ROWS = 2**18  # An Arrow column holds at most 2 GB of text.

Tables = dict[str, pd.DataFrame]
Documents = dict[str, Any]


def check_destination(folder: Path, kind: str) -> None:
    """Refuse, before any work is done, a folder that saving would refuse or would damage."""
    previous = folders.claim(folder, ABOUT)
    if previous is None:
        return
    _check_format(folder, previous)
    if previous.get("kind") != kind:
        raise InputError(
            f"{folder} holds the results of `covstudy {previous.get('kind')}`, which "
            f"`covstudy {kind}` would replace. Choose another folder with -o."
        )


def save(
    folder: Path, about: Mapping[str, Any], tables: Tables, documents: Documents, report: str
) -> None:
    files: dict[str, folders.Content] = {REPORT: report.encode()}
    files |= {f"{name}.csv": partial(write_table, [table]) for name, table in tables.items()}
    files |= {f"{name}.json": json.dumps(item).encode() for name, item in documents.items()}
    layout = {
        name: {"rows": len(table), "columns": {key: _type_of(table[key]) for key in table}}
        for name, table in tables.items()
    }
    about = {"format": FORMAT, **about, "tables": layout, "documents": list(documents)}
    sums = {name: _checksum(item) for name, item in {**documents, "study": about}.items()}
    folders.publish(folder, files, ABOUT, about | {"checksums": sums})


def holding(folder: Path) -> AbstractContextManager[None]:
    """Keep the study in `folder` from being replaced meanwhile."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the study's folder.")
    if not any((place / ABOUT).is_file() for place in (folder, folder / folders.COMMITTED)):
        raise InputError(
            f"{folder} holds no study. Make one with `covstudy run SOURCE -o {folder}`."
        )
    return folders.reading(folder, ABOUT)


def load(folder: Path) -> tuple[dict[str, Any], Tables, Documents]:
    with holding(folder):
        path = folder / ABOUT
        try:
            about = json.loads(path.read_bytes())
            _check_format(folder, about)
            del about["files"]
            sums = about.pop("checksums")
            _verify(about, sums["study"])
            tables, documents = {}, {}
            for name, layout in about.pop("tables").items():
                tables[name] = _read_csv(path := folder / f"{name}.csv", **layout)
            for name in about.pop("documents"):
                documents[name] = json.loads((path := folder / f"{name}.json").read_bytes())
                _verify(documents[name], sums[name])
            del about["format"]
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is missing or is not as covstudy wrote it ({error}). "
                "Restore it from a copy, or run the study again into a new folder."
            ) from None
    return about, tables, documents


def _checksum(content: Any) -> int:
    """Sum the content, not the bytes, which version control may give other line ends."""
    return zlib.crc32(json.dumps(content).encode())


def _verify(content: Any, checksum: int) -> None:
    if _checksum(content) != checksum:
        raise ValueError("its content has changed")


def plain(value: Any) -> Any:
    """Return nested dicts, lists and NumPy numbers as JSON will give them back; NaN is None."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_table(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write blocks of rows as one CSV file or, by the extension, one Parquet file."""
    tables = (
        _to_arrow(block.iloc[start : start + BLOCK_ROWS])
        for block in blocks
        for start in range(0, len(block) or 1, BLOCK_ROWS)
    )
    open_writer = csv.CSVWriter
    if path.suffix.lower() == ".parquet":
        from pyarrow.parquet import ParquetWriter as open_writer  # type: ignore[no-redef]
    else:
        tables = (_rewrite_text(_dates_as_text(table), FORMULA, r"'\1") for table in tables)
    first = next(tables)
    with path.open("wb") as file, open_writer(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    arrays = [pa.array(column).cast(TYPES[_type_of(column)]) for _, column in table.items()]
    return pa.table(arrays, names=list(table))


def _dates_as_text(table: pa.Table) -> pa.Table:
    """Write each column of dates with no more of the time of day than it holds."""

    def write(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if column.type != TYPES["date"]:
            return column
        rounded = (column.cast(kind, safe=False) for kind in (pa.date32(), pa.timestamp("s")))
        exact = (short for short in rounded if short.cast(column.type).equals(column))
        return next(exact, column).cast(pa.string())

    return pa.table([write(column) for column in table.columns], names=table.column_names)


def _rewrite_text(table: pa.Table, start: str, replacement: str) -> pa.Table:
    """Rewrite the text cells and headers whose first character matches `start`."""

    def rewrite(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if column.type != pa.string():
            return column
        # Looking at the few distinct first characters is far quicker than trying every cell.
        firsts = pc.unique(pc.utf8_slice_codeunits(column, 0, 1))
        needed = pc.any(pc.match_substring_regex(firsts, start)).as_py()
        return pc.replace_substring_regex(column, start, replacement) if needed else column

    names = [re.sub(start, replacement, name) for name in table.column_names]
    return pa.table([rewrite(column) for column in table.columns], names=names)


def _type_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype == "Int64":
        return "code"
    return {"b": "integer", "i": "integer", "u": "integer", "f": "real", "M": "date"}.get(
        column.dtype.kind, "text"
    )


def _read_csv(path: Path, rows: int, columns: Mapping[str, str]) -> pd.DataFrame:
    types = {re.sub(FORMULA, r"'\1", name): TYPES[kind] for name, kind in columns.items()}
    with pa.OSFile(os.fsencode(path)) as file:  # As bytes, since a folder's name may not be UTF-8.
        table = csv.read_csv(
            file,
            csv.ReadOptions(block_size=2**24),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        if len(table) != rows:
            raise ValueError(f"it has {len(table):,} rows instead of {rows:,}")
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n":  # A number that lost its last digits would still parse.
            raise ValueError("its last line is cut short")
    frame = _rewrite_text(table, "^'", "").to_pandas()
    dtypes = {"category": "category", "code": "Int64"}
    return frame.astype({name: dtypes[kind] for name, kind in columns.items() if kind in dtypes})


def _check_format(folder: Path, about: Mapping[str, Any]) -> None:
    if about["format"] != FORMAT:
        raise InputError(
            f"{folder / ABOUT} has format {about['format']}, and this covstudy reads format "
            f"{FORMAT}. Upgrade covstudy."
        )
