"""Telling the formats of scores apart, and plain lists of comparisons, with scores or without."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covstudy.core.errors import MAX_LISTED, MAX_ONE_BY_ONE, refuse_beyond_memory
from covstudy.inputs.scores.bee import is_bee, read_bee
from covstudy.inputs.scores.bob import BOB_NAMES, is_bob, read_bob, with_bobs_header
from covstudy.inputs.scores.comparisons import (
    PairList,
    Scores,
    Side,
    comparisons,
    on_one_list,
    side,
)
from covstudy.inputs.scores.lfw import read_lfw_list
from covstudy.inputs.scores.matrices import (
    as_printed,
    read_array,
    read_distance_directory,
    read_matrix,
)
from covstudy.inputs.scores.roles import HEADINGS, Roles, find_roles, is_matrix, note_on_roles
from covstudy.inputs.tables.reader import PathOrFrame, is_text_file, read_table
from covstudy.inputs.tables.table import Table, plain


def read_scores(
    source: PathOrFrame | tuple, columns: str | None = None, matcher: str = ""
) -> Scores:
    """Read scores in any format. A new format needs a reader and one line here.

    In a list, `columns` gives roles as ROLE=COLUMN,… and a column named `matcher` is the score.
    """
    if isinstance(source, tuple):
        return read_array(*source)
    if isinstance(source, str | Path) and Path(source).is_dir():
        return read_distance_directory(Path(source))
    if is_text_file(source) and is_bee(Path(source)):
        return read_bee(Path(source))
    scores = _from_table(source, columns, matcher)
    pa.default_memory_pool().release_unused()  # The table itself is no longer needed.
    return scores


def _from_table(source: PathOrFrame, columns: str | None, matcher: str) -> Scores:
    if isinstance(source, pd.DataFrame) and _is_numbered_matrix(source):
        source = source.rename_axis(index="image")
    table = read_table(source, {*HEADINGS, *map(plain, BOB_NAMES)}, needs_header=False)
    remedy = "Give a matrix, or --embeddings."
    refuse_beyond_memory(MAX_ONE_BY_ONE, len(table), "rows", table.where, remedy)
    halves = {
        name: pa.chunked_array([as_printed(cells.to_numpy())])
        for name, cells in table.columns.items()
        if cells.type == pa.float16()
    }
    table = replace(table, columns=table.columns | halves)
    if not columns:
        if is_bob(table := with_bobs_header(table)):
            return read_bob(table)
        if is_matrix(table):
            return read_matrix(table)
    return _from_list(table, columns, matcher)


def _from_list(table: Table, columns: str | None, matcher: str) -> Scores:
    roles = find_roles(table, columns, matcher)
    sides = _sides(table, roles)
    scores = comparisons(table.where, *sides, table.numbers(roles.score), mated=roles.mated)
    return replace(scores, label=roles.label, notes=(*note_on_roles(table, roles), *scores.notes))


def read_pair_list(source: PathOrFrame, columns: str | None = None) -> PairList:
    """Read a list that says who meets whom. Any scores in it are not used."""
    table, notes = (read_lfw_list(Path(source)) if is_text_file(source) else None) or (None, None)
    if table is None:
        table = read_table(source, {*HEADINGS, "label", "fold", *"1234"}, needs_header=False)
    refuse_beyond_memory(MAX_LISTED, len(table), "comparisons", table.where, "List fewer.")
    roles = find_roles(table, columns, None)
    named = on_one_list(table.where, *_sides(table, roles))
    notes = note_on_roles(table, roles) if notes is None else notes
    listed = PairList(
        **vars(replace(named, label=roles.label, mated=roles.mated, notes=tuple(notes))),
        rows=table.rows,
        fold=_folds(table, roles.fold) if roles.fold else None,
        heading=roles.probe if table.has_header else "",
    )
    del table
    pa.default_memory_pool().release_unused()
    return listed


def _sides(table: Table, roles: Roles) -> tuple[Side, Side]:
    subjects = map(table.words, roles.subjects)
    probes = side(table.coded(roles.probe), next(subjects, None))
    return probes, side(table.coded(roles.target), next(subjects, None))


def _folds(table: Table, column: str) -> np.ndarray | None:
    coded = table.coded(column)
    names = [name.removesuffix(".0") for name in coded.names]
    are_numbers = all(name.isdecimal() and len(name) < 10 for name in names)
    folds = np.array(names, np.int64 if are_numbers else object)
    return folds[coded.codes] if len(set(folds)) > 1 else None


def _is_numbered_matrix(frame: pd.DataFrame) -> bool:
    """An index of integers is usually no data, but here it holds the probes' names."""
    is_numbered = frame.index.dtype.kind in "iu" and all(str(n).isdigit() for n in frame.columns)
    return is_numbered and all(kind.kind in "fiu" for kind in frame.dtypes)
