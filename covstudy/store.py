"""The study folder: CSV tables that read back exactly, JSON documents, arrays and the report."""

import json
import logging
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from covstudy import folders
from covstudy.compact import narrowest, shared_names, shares_names
from covstudy.errors import InputError
from covstudy.files import Content, digest, first_among, has_digest, replace_file, writing
from covstudy.formulas import GUARD, UNGUARD, rewrite_name, rewrite_table

log = logging.getLogger("covstudy")

FORMAT = 1
ABOUT, REPORT, ARRAYS, FIGURES = "study.json", "report.html", "evidence.npz", "figures"
TYPES = {"text": pa.string(), "category": pa.string(), "integer": pa.int64(), "real": pa.float64()}
TYPES |= {"date": pa.timestamp("us"), "code": pa.int64()}
BLOCK_ROWS, BLOCK_BYTES = 2**17, 2**24  # How much is written, and read, at a time.
LONGEST_LINE, LONGEST_LINE_OF_PAIRS = 2**24, 2**20  # In bytes. Arrow reads 32 times as many ahead.
UNREADABLE = (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, BadZipFile)

Tables = dict[str, pd.DataFrame]
Documents = dict[str, Any]
Arrays = dict[str, np.ndarray]
Stamp = dict[str, Any]  # The checksums that tell one stored study from the next in its folder.


class Stored(NamedTuple):
    """A study as it was read. `unverified` names the tables' files that may have been edited."""

    about: dict[str, Any]
    tables: Tables
    documents: Documents
    arrays: Arrays
    stamp: Stamp
    unverified: list[str]


def check_destination(folder: Path, kind: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a folder that a new study could not or should not fill."""
    if (previous := folders.claim(folder, ABOUT)) is None:
        return
    _check_replaceable(folder, previous, kind)
    if path := first_among(inputs, [folder / name for name in [*previous["files"], ABOUT]]):
        raise InputError(
            f"{path} is an input, and also part of the study that would be replaced. "
            "Choose another folder with -o."
        )
    with writing(folder), folders.reading(folder, ABOUT):
        folders.refuse_edited(folder, _edited(folder))


def save(
    folder: Path,
    about: Mapping[str, Any],
    tables: Tables,
    documents: Documents,
    report: str,
    arrays: Arrays | None = None,
    stamp: Stamp | None = None,
) -> Stamp:
    """Store a study. With a `stamp`, only the stored study that has it may be replaced."""
    files: dict[str, Content | None] = {REPORT: report.encode()}
    files |= {f"{name}.csv": partial(write_table, [table]) for name, table in tables.items()}
    files |= {f"{name}.json": json.dumps(item).encode() for name, item in documents.items()}
    if arrays:
        files[ARRAYS] = partial(_write_arrays, arrays)
    layout = {name: _layout(table) for name, table in tables.items()}
    about = {"format": FORMAT, **about, "tables": layout, "documents": list(documents)}
    sums = {name: _checksum(item) for name, item in {**documents, "study": about}.items()}

    with folders.replacing(folder, ABOUT) as previous:
        if previous:
            _check_replaceable(folder, previous, about["kind"])
            _check_stamp(folder, previous, stamp)
        edited = _edited(folder)
        for name, table in tables.items():
            if f"{name}.csv" in edited and _holds(folder / f"{name}.csv", table):
                files[f"{name}.csv"] = None  # The user's version stays, with whatever it adds.
        drawn_from = _digest_of_tests(folder)
        folders.commit(folder, files, ABOUT, about | {"checksums": sums}, edited)
        if _digest_of_tests(folder) != drawn_from:
            _remove_figures(folder / FIGURES)
        return _stamp(json.loads((folder / ABOUT).read_bytes()))


def replace_report(folder: Path, report: str, stamp: Stamp | None) -> None:
    with folders.replacing(folder, ABOUT) as previous:
        assert previous is not None
        _check_stamp(folder, previous, stamp)
        files = dict.fromkeys(previous["files"]) | {REPORT: report.encode()}
        folders.commit(folder, files, ABOUT, previous, _edited(folder))


def load(folder: Path) -> Stored:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the study's folder.")
    if not any((place / ABOUT).is_file() for place in (folder, folder / folders.COMMITTED)):
        raise InputError(
            f"{folder} holds no study. Make one with `covstudy run SOURCE -o {folder}`."
        )
    with folders.reading(folder, ABOUT):
        path = folder / ABOUT
        try:
            manifest = json.loads(path.read_bytes())
            _check_format(folder, manifest)
            about, sums = _verified_about(manifest), manifest["checksums"]
            has_arrays = ARRAYS in manifest["files"]
            tables, documents, unverified = {}, {}, []
            layouts = about.pop("tables")
            for name, layout in layouts.items():
                read = _read_compactly if name == "pairs" and "images" in layouts else _read_csv
                tables[name] = read(path := folder / f"{name}.csv", **layout)
                if path.name not in sums or not has_digest(path, [sums[path.name]]):
                    unverified.append(path.name)
            for name in about.pop("documents"):
                documents[name] = json.loads((path := folder / f"{name}.json").read_bytes())
                _verify(documents[name], sums[name])
            arrays = _read_arrays(path := folder / ARRAYS, sums) if has_arrays else {}
            del about["format"]
        except InputError:
            raise
        except UNREADABLE as error:
            raise InputError(
                f"{path} is missing or is not as covstudy wrote it ({error}). "
                "Restore it from a copy, or run the study again into a new folder."
            ) from None
    return Stored(about, tables, documents, arrays, _stamp(manifest), unverified)


def _check_replaceable(folder: Path, previous: folders.Manifest, kind: str) -> None:
    _check_format(folder, previous)
    if previous.get("kind") != kind:
        raise InputError(
            f"{folder} holds the results of `covstudy {previous.get('kind')}`, which "
            f"`covstudy {kind}` would replace. Choose another folder with -o."
        )
    try:
        _verified_about(previous)
    except UNREADABLE:
        raise InputError(
            f"{folder / ABOUT} was changed after covstudy wrote it. Choose another folder with -o."
        ) from None


def _stamp(manifest: folders.Manifest) -> Stamp:
    """Rendering the report again does not make it another study."""
    return {name: value for name, value in manifest["checksums"].items() if name != REPORT}


def _check_stamp(folder: Path, previous: folders.Manifest, stamp: Stamp | None) -> None:
    now = _stamp(previous)
    if any(now.get(name) != value for name, value in (stamp or {}).items()):
        raise InputError(
            f"{folder} now holds a newer study than this one, which came from there. Nothing was "
            "changed. Open the folder again, or save this study in another."
        )


def _edited(folder: Path) -> set[str]:
    """Return the edited files. A table without a digest is also given away by its header."""
    edited, manifest = folders.edited(folder, ABOUT), folders.read_manifest(folder, ABOUT) or {}
    for name, layout in manifest.get("tables", {}).items():
        path = folder / f"{name}.csv"
        if path.name not in manifest["checksums"] and path.is_file():
            cells = (rewrite_name(cell, GUARD).replace('"', '""') for cell in layout["columns"])
            header = ",".join(f'"{cell}"' for cell in cells).encode()
            with path.open("rb") as file:
                if file.read(len(header) + 1) not in (header + b"\n", header + b"\r"):
                    edited.add(path.name)
    return edited


def _holds(path: Path, table: pd.DataFrame) -> bool:
    """Tell whether reading the file gives this table."""
    with suppress(*UNREADABLE):
        start = 0
        for block in _read_blocks(path, **_layout(table)):
            if not block.equals(_to_arrow(table.iloc[start : (start := start + len(block))])):
                return False
        return True
    return False


def _digest_of_tests(folder: Path) -> str | None:
    paths = [folder / "screen.csv", folder / "response.csv"]
    return next((digest(path) for path in paths if path.is_file()), None)


def _remove_figures(folder: Path) -> None:
    if folders.read_manifest(folder, folders.MANIFEST):
        try:
            folders.publish(folder, {})
        except InputError as error:
            log.warning(f"The study is saved, but {folder} shows the earlier one. {error}")


def _write_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    if any(array.dtype.hasobject for array in arrays.values()):
        raise TypeError("Arrays of Python objects would have to be pickled.")
    np.savez(path, **arrays)


def _read_arrays(path: Path, digests: Mapping[str, Any]) -> Arrays:
    if digest(path) != digests[path.name]:
        raise ValueError("its content has changed")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _verified_about(manifest: folders.Manifest) -> dict[str, Any]:
    about = {key: value for key, value in manifest.items() if key not in ("files", "checksums")}
    _verify(about, manifest["checksums"]["study"])
    return about


def _checksum(content: Any) -> int:
    """Sum the content, not the bytes, which version control may give other line ends."""
    return zlib.crc32(json.dumps(content).encode())


def _verify(content: Any, checksum: int) -> None:
    if _checksum(content) != checksum:
        raise ValueError("its content has changed")


def save_table(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write a table that is no part of a study."""
    replace_file(path, partial(write_table, blocks))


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
        tables = (rewrite_table(_dates_as_text(table), GUARD) for table in tables)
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


def _layout(table: pd.DataFrame) -> dict[str, Any]:
    return {"rows": len(table), "columns": {key: _type_of(table[key]) for key in table}}


def _type_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text" if shares_names(column.dtype) else "category"
    if column.dtype == "Int64":
        return "code"
    return {"b": "integer", "i": "integer", "u": "integer", "f": "real", "M": "date"}.get(
        column.dtype.kind, "text"
    )


def _read_csv(path: Path, rows: int, columns: Mapping[str, str]) -> pd.DataFrame:
    frame = pa.concat_tables(_read_blocks(path, rows, columns)).to_pandas()
    dtypes = {"category": "category", "code": "Int64"}
    return frame.astype({name: dtypes[kind] for name, kind in columns.items() if kind in dtypes})


def _read_compactly(path: Path, rows: int, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read the pairs of a study of images, without ever holding their names spelled out."""
    if not {*columns.values()} <= {"text", "integer", "real"}:  # A user's program added columns.
        return _read_csv(path, rows, columns)
    reals = {name: np.empty(rows) for name, kind in columns.items() if kind == "real"}
    parts: dict[str, list] = {name: [] for name in columns if name not in reals}
    start = 0
    for block in _read_blocks(path, rows, columns, LONGEST_LINE_OF_PAIRS):
        place = slice(start, start := start + len(block))
        for name, values in reals.items():
            values[place] = block[name].to_numpy()
        for name, its in parts.items():
            its.append((_encoded if columns[name] == "text" else _small)(block[name]))
    joined = {
        name: (_joined_names if columns[name] == "text" else np.concatenate)(parts.pop(name))
        for name in list(parts)
    }
    return pd.DataFrame({name: (reals | joined)[name] for name in columns}, copy=False)


def _small(integers: pa.ChunkedArray) -> np.ndarray:
    try:
        return integers.to_numpy() if integers.null_count else integers.cast(pa.int8()).to_numpy()
    except pa.ArrowInvalid:
        return integers.to_numpy()


def _encoded(texts: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    coded = texts.combine_chunks().dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    return codes.astype(narrowest(len(coded.dictionary))), coded.dictionary


def _joined_names(parts: list[tuple[np.ndarray, pa.Array]]) -> pd.Categorical:
    codes, known = zip(*parts, strict=True)
    places, names = pd.factorize(pa.chunked_array(known).to_pandas())
    split = np.split(places.astype(narrowest(len(names))), np.cumsum([*map(len, known)])[:-1])
    joined = [np.append(own, np.int8(-1))[its] for own, its in zip(split, codes, strict=True)]
    return shared_names(np.concatenate(joined), names)


def _read_blocks(
    path: Path, rows: int, columns: Mapping[str, str], size: int = LONGEST_LINE
) -> Iterator[pa.Table]:
    """Yield a block without rows, and then the file's. No line may be longer than `size`."""
    types = {rewrite_name(name, GUARD): TYPES[kind] for name, kind in columns.items()}
    with pa.OSFile(os.fsencode(path)) as file:  # As bytes, since a folder's name may not be UTF-8.
        file.seek(max(file.size() - 1, 0))
        is_whole = file.read() == b"\n"
        file.seek(0)
        reader = csv.open_csv(
            file,
            csv.ReadOptions(block_size=size),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        yield rewrite_table(reader.schema.empty_table(), UNGUARD)
        n_read = 0
        while batches := list(islice(reader, max(BLOCK_BYTES // size, 1))):
            if (n_read := n_read + sum(map(len, batches))) <= rows:
                yield rewrite_table(pa.Table.from_batches(batches), UNGUARD)
    if n_read != rows:
        raise ValueError(f"it has {n_read:,} rows instead of {rows:,}")
    if not is_whole:  # A number that lost its last digits would still parse.
        raise ValueError("its last line is cut short")


def _check_format(folder: Path, about: Mapping[str, Any]) -> None:
    if about["format"] != FORMAT:
        raise InputError(
            f"{folder / ABOUT} has format {about['format']}, and this covstudy reads format "
            f"{FORMAT}. Upgrade covstudy."
        )
