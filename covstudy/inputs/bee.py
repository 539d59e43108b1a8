"""NIST's BEE matrices, as OpenBR and bob write them, with their sigsets and masks."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from covstudy.errors import InputError
from covstudy.inputs.comparisons import Scores, Side, comparisons, listed_cells, refuse_large
from covstudy.inputs.labels import linked_groups
from covstudy.inputs.sigsets import read_sigset
from covstudy.inputs.text import reading

MATED, NON_MATED, IGNORED = 0xFF, 0x7F, 0
_HEADER = re.compile(
    rb"([SD])2\r?\n(.*)\n(.*)\n"
    rb"M([FB]) ([1-9]\d{0,11}) ([1-9]\d{0,11}) (\x78\x56\x34\x12|\x12\x34\x56\x78)\n"
)


@dataclass(frozen=True)
class _Matrix:
    values: NDArray  # Probes by gallery.
    is_distance: bool
    sigsets: tuple[str, str]  # Of the probes, and of the gallery.


def is_bee(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return file.readline(8).rstrip(b"\r\n") in (b"S2", b"D2")


def read_bee(path: Path) -> Scores:
    matrix = _read_matrix(path)
    if matrix.values.dtype == np.uint8:
        raise InputError(f"{path} is a mask. Give the matrix of scores, with the mask beside it.")
    mask = _read_mask(path.with_suffix(".mask"), matrix.values.shape)
    listed = np.ones(matrix.values.shape, bool) if mask is None else mask != IGNORED
    sigsets = [found for name in matrix.sigsets if (found := _beside(path, name))]
    if len(sigsets) == 2:
        probes, targets = _from_sigsets(path, sigsets, listed, mask)
    elif mask is not None:
        probes, targets = _from_mask(matrix.values, mask)
    else:
        raise InputError(
            f"{path} does not say who was compared. Put its sigsets {matrix.sigsets[0]!r} and "
            f"{matrix.sigsets[1]!r}, or its mask {path.with_suffix('.mask').name}, beside it."
        )
    return comparisons(str(path), probes, targets, matrix.values[listed], matrix.is_distance)


def _read_matrix(path: Path) -> _Matrix:
    with reading(path), path.open("rb") as file:
        header = _HEADER.match(file.read(1 << 14))
        if header is None:
            raise InputError(f"{path} has a damaged BEE header. Copy it again, as a binary file.")
        kind, gallery, probes, cell, rows, columns, order = header.groups()
        shape = int(rows), int(columns)
        refuse_large(*shape, str(path))
        dtype = np.dtype("u1" if cell == b"B" else "<f4" if order[0] == 0x78 else ">f4")
        size, needed = path.stat().st_size - header.end(), shape[0] * shape[1] * dtype.itemsize
        if size != needed:
            raise InputError(
                f"{path} has {size:,} bytes of cells, but {shape[0]} x {shape[1]} take "
                f"{needed:,}. Copy it again, as a binary file."
            )
        file.seek(header.end())
        values = np.fromfile(file, dtype).reshape(shape)
        return _Matrix(values, kind == b"D", (probes.decode().strip(), gallery.decode().strip()))


def _read_mask(path: Path, shape: tuple[int, ...]) -> NDArray | None:
    if not path.is_file():
        return None
    mask = _read_matrix(path).values
    if mask.shape != shape or not np.isin(mask, (MATED, NON_MATED, IGNORED)).all():
        raise InputError(f"{path} is no mask of {shape[0]} x {shape[1]} cells. Give the right one.")
    return mask


def _beside(matrix: Path, name: str) -> Path | None:
    """Find a sigset, whose stated path is often that of another machine."""
    places = (matrix.parent / PureWindowsPath(name).name, matrix.parent / name)
    with reading(matrix):
        return next((place for place in places if place.is_file()), None)


def _from_sigsets(
    path: Path, sigsets: list[Path], listed: NDArray, mask: NDArray | None
) -> tuple[Side, Side]:
    frames = [read_sigset(sigset) for sigset in sigsets]
    lengths = len(frames[0]), len(frames[1])
    rows, columns = listed_cells(listed)
    if listed.shape == (lengths[0], 1) and lengths[0] == lengths[1]:
        columns = rows  # Paired scores: probe i against target i.
    elif listed.shape != lengths:
        raise InputError(
            f"{path} has {listed.shape[0]} x {listed.shape[1]} cells, but its sigsets list "
            f"{lengths[0]} probes and {lengths[1]} targets. Give the sigsets that it was made from."
        )
    names, subjects = ([f[c].to_numpy(object) for f in frames] for c in ("image", "subject"))
    if mask is not None:
        codes = np.unique(np.concatenate(subjects), return_inverse=True)[1].astype(np.int32)
        mated = codes[rows] == codes[lengths[0] :][columns]
        for at in np.flatnonzero(mated != (mask[listed] == MATED))[:1]:
            raise InputError(
                f"{path}: the mask and the sigsets disagree on whether {names[0][rows[at]]!r} and "
                f"{names[1][columns[at]]!r} show one person. Remove whichever is wrong."
            )
    return Side(rows, names[0], subjects[0]), Side(columns, names[1], subjects[1])


def _from_mask(values: NDArray, mask: NDArray) -> tuple[Side, Side]:
    """Make up names, and subjects from the cells marked as mated."""
    n_rows, n_columns = mask.shape
    rows, columns = listed_cells(mask != IGNORED)
    mated = mask[mask != IGNORED] == MATED
    size = n_rows + n_columns
    groups = linked_groups(size, rows[mated], n_rows + columns[mated])
    with np.errstate(invalid="ignore"):
        is_sorted = not (values[:, 1:] > values[:, :-1]).any()
        is_sorted |= not (values[:, 1:] < values[:, :-1]).any()
    if is_sorted or ((groups[rows] == groups[n_rows + columns]) != mated).any():
        # Candidate lists or paired scores, where a column is no one person. So each probe is a
        # subject, with targets of its own for mates.
        groups = np.concatenate([np.arange(size), rows[mated]])
        columns[mated] = n_columns + np.arange(mated.sum())
    subjects = _numbered("subject", groups + 1)
    probes = _numbered("probe", np.arange(n_rows) + 1)
    targets = _numbered("target", np.arange(len(groups) - n_rows) + 1)
    return Side(rows, probes, subjects[:n_rows], True), Side(
        columns, targets, subjects[n_rows:], True
    )


def _numbered(word: str, numbers: NDArray) -> NDArray:
    digits = len(str(numbers.max()))
    return np.array([f"{word} {number:0{digits}}" for number in numbers], dtype=object)
