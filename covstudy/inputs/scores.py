"""A matcher's scores: telling the formats apart, and the two that are plain tables."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.errors import InputError, some
from covstudy.inputs.bee import is_bee, read_bee
from covstudy.inputs.bob import BOB_HEADERS, BOB_NAMES, is_bob, read_bob
from covstudy.inputs.comparisons import Scores, Side, comparisons, listed_cells, refuse_large, side
from covstudy.inputs.csu import read_distance_directory
from covstudy.inputs.table import Table, plain
from covstudy.inputs.tables import TableSource, is_text, read_table, read_words
from covstudy.inputs.text import head, head_words, is_number

_STEMS = ("image", "img", "file", "path")
PROBE_COLUMNS = (
    *("probe", "probe_image", "probe_path", "query", "file_x"),
    *(stem + end for stem in _STEMS for end in ("1", "_a", "1_path")),
    "probe_id",
)
TARGET_COLUMNS = (
    *("target", "target_image", "target_path", "gallery", "gallery_image", "reference", "file_y"),
    *(stem + end for stem in _STEMS for end in ("2", "_b", "2_path")),
    *("target_id", "gallery_id", "reference_id"),
)
_SCORES = ("score", "similarity", "distance", "similarity_score", "match_score", "cosine")
_PROBE_SUBJECTS = ("probe_subject", "probe_subject_id", "query_subject")
_TARGET_SUBJECTS = ("target_subject", "target_subject_id", "gallery_subject", "reference_subject")
_NAMES = {
    plain(name)
    for name in (*PROBE_COLUMNS, *TARGET_COLUMNS, *_PROBE_SUBJECTS, *_TARGET_SUBJECTS, *BOB_NAMES)
}
_HEADERS = {3: ["probe", "target", "score"], **BOB_HEADERS}


def read_scores(source: TableSource | tuple) -> Scores:
    """Read scores in any format. A new format needs a reader and one line here."""
    if isinstance(source, tuple):
        return _from_array(*source)
    if isinstance(source, str | Path) and Path(source).is_dir():
        return read_distance_directory(Path(source))
    if is_text(source) and is_bee(Path(source)):
        return read_bee(Path(source))
    if isinstance(source, pd.DataFrame) and _is_numbered_matrix(source):
        source = source.rename_axis(index="image")
    table = _without_header(source) or read_table(source, _NAMES)
    if is_bob(table):
        return read_bob(table)
    return _from_matrix(table) if _is_matrix(table) else _from_list(table)


def _without_header(source: TableSource) -> Table | None:
    """Read lines of names and a score that blanks separate."""
    lines = head_words(Path(source)) if is_text(source) else []
    if not lines or len(lines[0]) not in _HEADERS or not is_number(lines[0][-1]):
        return None
    if any(word[-1] in ",;" for word in lines[0]):
        return None
    # With tabs between the names, a space is part of a name.
    if any("\t" in line and re.search(r"\S \S", line) for line in head(Path(source))[:1]):
        return None
    # A small matrix of numbered images starts alike, but has scores in other columns too.
    if any(len(words) > 2 and "." in words[-2] and is_number(words[-2]) for words in lines[:3]):
        return None
    # So does a title that ends in a year.
    if len(lines) > 1 and not is_number(lines[1][-1]):
        return None
    return read_words(Path(source), _HEADERS[len(lines[0])])


def _from_list(table: Table) -> Scores:
    remedy = "Give the columns probe, target and score, or a matrix with names on both sides."
    probe = table.require(*PROBE_COLUMNS, remedy=remedy)
    target = table.require(*TARGET_COLUMNS, remedy=remedy)
    score = table.require(*_SCORES, remedy="Call the column of this matcher's scores 'score'.")
    rivals = [column for name in _SCORES if (column := table.find(name))]
    if plain(score) != "score" and len(rivals) > 1:
        raise InputError(f"{table.where} has {some(rivals)}. Call the one to study 'score'.")
    probe_subjects = target_subjects = None
    if table.find(*_PROBE_SUBJECTS) and table.find(*_TARGET_SUBJECTS):
        probe_subjects = table.labels(table.require(*_PROBE_SUBJECTS))
        target_subjects = table.labels(table.require(*_TARGET_SUBJECTS))
    probes = side(table.labels(probe), probe_subjects)
    targets = side(table.labels(target), target_subjects)
    return comparisons(table.where, probes, targets, table.numbers(score))


def _is_numbered_matrix(frame: pd.DataFrame) -> bool:
    """An index of integers is usually no data, but here it holds the probes' names."""
    return frame.index.dtype.kind in "iu" and all(str(name).isdigit() for name in frame.columns)


def _is_matrix(table: Table) -> bool:
    columns = list(table.columns)[1:]
    listlike = {plain(name) for name in (*TARGET_COLUMNS, *_SCORES)}
    if not columns or any(plain(column) in listlike for column in columns):
        return False
    return table.holds_numbers(columns[0]) and table.holds_numbers(columns[-1])


def _from_matrix(table: Table) -> Scores:
    key, *targets = table.columns
    refuse_large(len(table), len(targets), table.where)
    probes = table.text(key)
    if any("." in name and is_number(name) for name in (*probes[:20], *targets[:20])):
        raise InputError(
            f"{table.where} has numbers where names should be ({some([*targets[:2], probes[0]])}). "
            "A matrix needs the targets' names in its first row, and the probes' down its side."
        )
    values = np.column_stack([table.numbers(column) for column in targets])
    return _matrix(table.where, probes, np.array(targets, dtype=object), values)


def _from_array(names: NDArray | tuple = (), values: NDArray | tuple = (), *rest: object) -> Scores:
    names, values = np.array([str(name) for name in names], dtype=object), np.asarray(values)
    if rest or values.shape != (len(names),) * 2 or values.dtype.kind not in "fiu":
        raise InputError(
            "Give (names, scores): n names and an n x n array of numbers. These are "
            f"{len(names)} names and {values.dtype} of shape {values.shape}."
        )
    refuse_large(len(names), len(names), "the matrix")
    return _matrix("the matrix", names, names, values)


def _matrix(where: str, probes: NDArray, targets: NDArray, values: NDArray) -> Scores:
    listed = np.ones(values.shape, bool)
    # A symmetric matcher's matrix is often saved by half; the rest are not failures.
    column_of = {name: column for column, name in enumerate(targets)}
    both = [row for row, name in enumerate(probes) if name in column_of]
    square = np.ix_(both, [column_of[name] for name in probes[both]])
    common, lower = values[square], np.tri(len(both), k=-1, dtype=bool)
    for half in (lower, lower.T):
        if np.isnan(common[half]).all():
            listed[square] &= ~half
        elif len(both) > 3 and not common[half].any() and common[half.T].all():
            raise InputError(f"Half of {where} is zeros. Fill those cells or leave them empty.")
    rows, columns = listed_cells(listed)
    return comparisons(where, Side(rows, probes), Side(columns, targets), values[listed])
