"""A matcher's embeddings: one vector per image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from bic.scorers import squared_norms
from covstudy.core.errors import MAX_NUMBERS_IN_VECTORS, InputError, refuse_beyond_memory, some
from covstudy.inputs.directories import refuse_many_images
from covstudy.inputs.names import first_rows
from covstudy.inputs.tables.reader import PathOrFrame, read_table
from covstudy.inputs.tables.table import IMAGE_COLUMNS, SUBJECT_COLUMNS, CodedText, Table
from covstudy.inputs.tables.text import file_name, parsing

_VECTOR_COLUMNS = ("embedding", "embeddings", "vector", "features", "feature", "descriptor")
_NAME_COLUMNS = (*IMAGE_COLUMNS, "name", "identity")  # DeepFace's identity is the image's path.
_HEADINGS = {*_NAME_COLUMNS, *SUBJECT_COLUMNS}
_PYTHON_WORDS = re.compile(r"\b[a-z][\w.]*\(|\b\w+=[^,)]*")


@dataclass(frozen=True)
class Embeddings:
    """`vectors` has shape (n_images, n_dimensions); a row of zeros is a failure to acquire."""

    name: str
    images: NDArray
    subjects: NDArray | None
    vectors: NDArray[np.floating]


def read_embeddings(source: PathOrFrame | Mapping | tuple) -> Embeddings:
    """Read an .npz file, a table, a mapping with image and embedding, or (names, vectors)."""
    if isinstance(source, np.ndarray):
        raise InputError("The embeddings need their images' names. Give (names, array).")
    if isinstance(source, tuple):
        source = dict(zip(("image", "embedding"), source, strict=False))
    if isinstance(source, Mapping):
        return _from_mapping(source, "the embeddings")
    suffix = Path(source).suffix.lower() if isinstance(source, str | Path) else ""
    if suffix == ".npz":
        return _from_mapping(_load_npz(Path(source)), str(source))
    if suffix in (".npy", ".pkl", ".pickle", ".pt"):
        raise InputError(
            f"{source}: {suffix} files are not read. Save the names and the vectors with "
            "numpy.savez(file, image=names, embedding=vectors)."
        )
    embeddings = _from_table(read_table(source, _HEADINGS, needs_header=False))
    pa.default_memory_pool().release_unused()  # The table itself is no longer needed.
    return embeddings


def _from_table(table: Table) -> Embeddings:
    if not table.has_header:
        return _from_names_and_numbers(table)
    key = _name_column(table)
    subject = table.find(*SUBJECT_COLUMNS)
    subjects = table.text(subject) if subject and subject != key else None
    return _embeddings(table.where, table.text(key), subjects, _table_vectors(table))


def _from_names_and_numbers(table: Table) -> Embeddings:
    key, *dimensions = table.columns
    remedy = "Add a header: image, and e0, e1, … over the embedding."
    if len(dimensions) < 2 or (table.holds_numbers(key) and (table.numbers(key) % 1 > 0).any()):
        raise InputError(f"{table.where} should have a name and its numbers in each row. {remedy}")
    vectors = table.matrix(dimensions)
    are_fractions = (vectors[:100] % 1 > 0).any(axis=0).mean() > 0.5
    for end in (0, -1):  # A class number would outweigh all the rest.
        if are_fractions and (vectors[:, end] > 0).any() and not (vectors[:, end] % 1 > 0).any():
            raise InputError(
                f"{table.where}: column {dimensions[end]} has whole numbers, unlike the others, so "
                f"it may be no part of the embedding. {remedy}"
            )
    return _embeddings(table.where, table.text(key), None, vectors)


def _load_npz(path: Path) -> dict[str, NDArray | None]:
    with parsing(path, ".npz"), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        needed = ("image", "subject", "embedding")
        try:
            return {key: archive[key] if key in needed else None for key in archive}
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"{path} holds Python objects, which are unsafe to load. Save the names as "
                "numpy.array(names, dtype=str), and the embeddings as one array of numbers."
            ) from None


def _from_mapping(arrays: Mapping, where: str) -> Embeddings:
    if "image" not in arrays or "embedding" not in arrays:
        raise InputError(f"{where} has {some(arrays)}, but needs 'image' and 'embedding'.")
    subjects = _as_text(arrays["subject"], where) if "subject" in arrays else None
    vectors = arrays["embedding"]
    if not isinstance(vectors, np.ndarray) or vectors.dtype == object:
        vectors = _stack(vectors.to_numpy() if hasattr(vectors, "to_numpy") else vectors, where)
    return _embeddings(where, _as_text(arrays["image"], where), subjects, vectors)


def _as_text(names: Sequence, where: str) -> NDArray:
    try:
        return np.asarray(names).astype(str, copy=False).astype(object).ravel()
    except ValueError:
        raise InputError(f"{where}: the names are not text. Save them with dtype=str.") from None


def _name_column(table: Table) -> str:
    if "" in table.columns and table.find(*_NAME_COLUMNS) is None:
        is_counter = list(table.text("")) == [str(row) for row in range(len(table))]
        if not is_counter:
            return ""
    return table.require(*_NAME_COLUMNS)


def _table_vectors(table: Table) -> NDArray:
    column = table.find(*_VECTOR_COLUMNS)
    if column is None:
        return table.matrix(_dimensions(table))
    if pa.types.is_nested(table.columns[column].type):
        return _stack(table.columns[column].to_numpy(), table.where)
    # A list that was saved as text: "[0.1, 0.2]", "[np.float32(0.1), …]" or "tensor([0.1, …])".
    cells = (
        _PYTHON_WORDS.sub("", c) if "(" in c else c for c in table.text(column, required=False)
    )
    return _stack([re.findall(r"[^][(),\s]+", cell) for cell in cells], table.where)


def _dimensions(table: Table) -> list[str]:
    """Return the longest series of numbered columns, so that no id or age joins the vector."""
    series: dict[tuple[str, str], dict[int, str]] = {}
    for column in table.columns:
        if match := re.fullmatch(r"(.*?)(\d+)(\D*)", column.lower()):
            series.setdefault((match[1], match[3]), {})[int(match[2])] = column
    ranked = sorted(series.values(), key=len, reverse=True)
    longest = ranked[0] if ranked else {}
    if len(longest) < 2 or any(len(other) == len(longest) for other in ranked[1:]):
        raise InputError(
            f"{table.where}: cannot tell which of {some(table.columns)} are the embedding. Number "
            "those columns and no others (e0, e1, …), or give one column of lists, 'embedding'."
        )
    return [longest[number] for number in sorted(longest)]


def _stack(rows: Sequence | NDArray, where: str) -> NDArray:
    """Join vectors of one length into an array. Missing and empty ones become zeros."""
    try:
        vectors = [_as_vector([] if row is None else row) for row in rows]
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}: an embedding is not a list of numbers ({error}).") from None
    vectors = [vector if np.isfinite(vector).any() else vector[:0] for vector in vectors]
    lengths = sorted({len(vector) for vector in vectors} - {0})
    if len(lengths) != 1:
        raise InputError(
            f"{where} has embeddings of length {some(lengths or [0])}. Give one length for all, "
            "and check that the file is whole."
        )
    zeros = np.zeros(lengths[0], np.float32)
    return np.array([vector if len(vector) else zeros for vector in vectors])


def _as_vector(row: ArrayLike) -> NDArray:
    is_single = isinstance(row, np.ndarray) and row.dtype == np.float32
    return np.asarray(row, None if is_single else float).ravel()


def _embeddings(
    where: str, images: NDArray, subjects: NDArray | None, vectors: NDArray
) -> Embeddings:
    refuse_many_images(len(images), where)
    remedy = "Study a sample of the subjects."
    refuse_beyond_memory(MAX_NUMBERS_IN_VECTORS, vectors.size, "numbers", where, remedy)
    if vectors.ndim == 3 and vectors.shape[1] == 1:  # Stacked batches of one.
        vectors = vectors[:, 0]
    if vectors.ndim != 2 or len(vectors) != len(images) or not vectors.size:
        raise InputError(
            f"{where} has {len(images):,} names, and embeddings of shape {vectors.shape}. Give "
            "one row of numbers per name."
        )
    if vectors.dtype.kind not in "fiub":
        raise InputError(f"{where}: the embeddings are {vectors.dtype}. Save them as numbers.")
    if subjects is not None and len(subjects) != len(images):
        raise InputError(f"{where} has {len(images):,} names but {len(subjects):,} subjects.")
    vectors = vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
    finite = np.isfinite(squared_norms(vectors))  # Quick, but large numbers overflow in it.
    finite[~finite] = np.isfinite(vectors[~finite]).all(axis=1)
    if not finite.all():
        vectors = np.where(finite[:, None], vectors, 0)
    if not vectors.any():
        raise InputError(
            f"{where}: every embedding is zero or has a gap. Check how it was written."
        )
    names = CodedText.of(images)
    if len(names.names) < len(images):
        vectors = vectors[first_rows(names, vectors, where)]
        subjects = None if subjects is None else subjects[first_rows(names, subjects, where)]
    return Embeddings(file_name(where), names.names, subjects, vectors)
