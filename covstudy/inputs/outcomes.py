"""Tables of cases: outcomes to screen, pairs to predict, and bare covariates."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.errors import InputError, some
from covstudy.inputs.scores.roles import PROBE_COLUMNS, TARGET_COLUMNS
from covstudy.inputs.subjects import check_spellings
from covstudy.inputs.tables.cells import NO_LABEL, NO_NUMBER, TRUTH
from covstudy.inputs.tables.reader import PathOrFrame, read_table
from covstudy.inputs.tables.table import Table
from covstudy.inputs.tables.text import is_number, normal_unicode


@dataclass(frozen=True)
class OutcomeTable:
    """The rows that have an outcome; `dropped` counts the others."""

    name: str
    outcome: str
    success: NDArray[np.bool_]
    subject: NDArray | None
    covariates: pd.DataFrame
    dropped: int


@dataclass(frozen=True)
class PairsToPredict:
    """`table` has probe, target and perhaps subject; relative names start from `folder`."""

    name: str
    table: pd.DataFrame
    folder: Path


def read_covariates(source: PathOrFrame, numeric: Collection[str]) -> pd.DataFrame:
    """Return the `numeric` columns as numbers or dates, and the others as text as written."""
    table = read_table(source)
    folded = {name.casefold() for name in numeric}
    columns = {
        name: table.covariate(name) if name.casefold() in folded else _text(table, name, NO_LABEL)
        for name in table.columns
        if name
    }
    return pd.DataFrame(columns)


def _text(table: Table, column: str, missing: Collection[str] = ()) -> pd.Series:
    text = pd.Series(table.text(column, required=False))
    return text.mask(text.str.lower().isin(["", *missing]))


def read_pairs(source: PathOrFrame) -> PairsToPredict:
    table = read_table(source)
    probe, target = table.require(*PROBE_COLUMNS), table.require(*TARGET_COLUMNS)
    names = pd.DataFrame({"probe": table.text(probe), "target": table.text(target)})
    if subject := table.find("subject"):
        names["subject"] = _text(table, subject)
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    return PairsToPredict(table.name, names, folder.absolute())


def read_outcomes(
    source: PathOrFrame, outcome: str, success: str | None = None, subject: str | None = None
) -> OutcomeTable:
    """Read a table in which `outcome` splits the rows in two, and `success` is its good value."""
    table = read_table(source)
    outcome = table.require(outcome, remedy="Give one of them as --outcome.")
    if subject is None:
        subject = table.find("subject")
    else:
        subject = table.require(subject, remedy="Give one of them as --subject.")
    if subject == outcome:
        raise InputError(f"{outcome!r} cannot be both the outcome and the subject. Name another.")
    is_success = _successes(table, outcome, success)
    known = ~np.isnan(is_success)
    table = table.select(known)
    subjects = table.words(subject) if subject else None
    if subjects:
        check_spellings(subjects.names, table.where)
    return OutcomeTable(
        table.name,
        outcome,
        is_success[known] == 1,
        subjects.values() if subjects else None,
        table.covariates(without=[outcome, subject]),
        int((~known).sum()),
    )


def _successes(table: Table, outcome: str, success: str | None) -> NDArray[np.float64]:
    """Return 1 for a success, 0 for a failure and NaN for a row without an outcome."""
    words = table.words(outcome, required=False)
    meanings = [_meaning(name) for name in words.names]
    good = 1.0 if success is None else _meaning(str(success))
    # "none" is a fair outcome where outcomes are words, as in a column of errors.
    missing = {*NO_NUMBER, ""} - {good}
    if not set(meanings) <= {0.0, 1.0, *missing}:
        missing.discard("none")
    levels = {m: name for m, name in zip(meanings, words.names, strict=True) if m not in missing}
    found = f"{table.where}: column {outcome!r} has {some(sorted(levels.values())) or 'no values'}"
    if len(levels) < 2:
        raise InputError(f"{found}. An outcome needs both successes and failures.")
    if success is None and set(levels) != {0.0, 1.0}:
        raise InputError(f"{found}. Say with --success which value is a success.")
    if good not in levels:
        raise InputError(f"{found}, but not {success!r}. Give one of them as --success.")
    return np.array([np.nan if m in missing else m == good for m in meanings], float)[words.codes]


def _meaning(cell: str) -> float | str:
    """Make Yes, TRUE, 1 and 1.0 equal."""
    word = normal_unicode(cell).strip().lower()
    if is_number(word) and word not in NO_NUMBER:
        number = float(word.replace(",", "."))
        return number if np.isfinite(number) else ""
    return TRUTH.get(word, word)
