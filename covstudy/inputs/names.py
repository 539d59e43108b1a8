"""Matching the names in one file to the images of a study, and noting those that match none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from covstudy.core.errors import InputError, some
from covstudy.inputs.tables.table import CodedText
from covstudy.inputs.tables.text import normal_unicode

Names: TypeAlias = Sequence[str] | NDArray | pd.Series

IMAGE_EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "pgm", "ppm", "pbm", "pnm", "bmp", "gif", "tif", "tiff"}
    | {"webp", "jp2", "j2k", "jpf", "jpx", "avif", "heic", "heif", "hif", "mpo", "tga", "sfi"}
)
# Photos that we do not expect to read. They are listed all the same, so that none goes unmentioned.
_OTHER_PHOTOS = frozenset(
    {"3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "iiq", "kdc", "mef", "mos", "mrw"}
    | {"nef", "nrw", "orf", "pef", "raf", "raw", "rw2", "rwl", "sr2", "srf", "srw", "x3f"}
    | {"jxl", "jxr", "wdp", "bpg", "exr", "dcm", "psd", "xcf", "pcx", "pam", "wsq"}
)
_PHOTOS = IMAGE_EXTENSIONS | _OTHER_PHOTOS
# Only known endings are extensions: Yale's subject01.happy is not subject01.sad.
_EXTENSIONS = IMAGE_EXTENSIONS | {"nrm", "npy", "npz", "mat", "txt", "bin", "hdf5", "pt"}

_ABSOLUTE = re.compile(r"[/\\~]|\w+:[/\\]")

UNMATCHED, AMBIGUOUS = -1, -2
# Ways to match, closest first, each as (ignore the extension, ignore leading folders).
_TIERS = ([(False, False)], [(True, False), (False, True)], [(True, True)])


class NameIndex:
    """Finds images by their distinct names, in time linear in the number of names."""

    def __init__(self, images: Names) -> None:
        self._images = _as_arrow(images)
        self._tables: dict[tuple[bool, bool], dict[str, int]] = {}

    def locate(self, names: Iterable[str], *, exactly: bool = False) -> NDArray[np.intp]:
        """Return each distinct name's position, `UNMATCHED` or `AMBIGUOUS`."""
        sought = _as_arrow(names)
        if sought.equals(self._images):
            return np.arange(len(sought))
        positions = (
            pc.index_in(sought, self._images).fill_null(UNMATCHED).to_numpy().astype(np.intp)
        )
        if exactly or not (others := positions < 0).any():
            return positions
        tiers = np.zeros(len(positions), np.intp)
        closest = [self._closest(name) for name in sought.filter(others).to_pylist()]
        positions[others], tiers[others] = np.transpose(closest)
        hits = np.flatnonzero(positions >= 0)
        # Of several names for one image, only a strictly closest one keeps it.
        best = np.full(len(self._images), len(_TIERS))
        np.minimum.at(best, positions[hits], tiers[hits])
        is_closest = tiers[hits] == best[positions[hits]]
        rivals = np.bincount(positions[hits[is_closest]], minlength=len(best))
        positions[hits[~is_closest | (rivals[positions[hits]] > 1)]] = AMBIGUOUS
        return positions

    def _closest(self, name: str) -> tuple[int, int]:
        path = _normal(name)
        for tier, ways in enumerate(_TIERS, 1):
            found: set[int | None] = set()
            for bare, loose in ways:
                key, whole = stem(path) if bare else path, self._table(bare, tails=False)
                found.add(whole.get(key))
                if loose:
                    found.add(self._table(bare, tails=True).get(key))
                    found.update(map(whole.get, _tails(key)))
            if candidates := [position for position in found if position is not None]:
                return (candidates[0] if len(candidates) == 1 else AMBIGUOUS), tier
        return UNMATCHED, 0

    def _table(self, bare: bool, tails: bool) -> dict[str, int]:
        if (bare, tails) not in self._tables:
            paths = (
                stem(path) if bare else path for path in map(_normal, self._images.to_pylist())
            )
            self._tables[bare, tails] = _positions(
                (key, i) for i, p in enumerate(paths) for key in (_tails(p) if tails else [p])
            )
        return self._tables[bare, tails]


def _as_arrow(names: Iterable[str]) -> pa.Array:
    given = names if isinstance(names, np.ndarray | pd.Series | pd.Index) else list(names)
    cells = pa.array(given, pa.large_string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def match_names(
    names: Names, images: Names, what: str, unit: str = "image", *, are_templates: bool = False
) -> tuple[NDArray[np.intp], list[str]]:
    """Return each name's position in `images` or -1, and a note if some have none.

    `what` names the file, and `unit` one of the `images`. Templates go by their exact names, since
    the template 4 is not the image 4.jpg.
    """
    coded = CodedText.of([str(name) for name in np.asarray(names, dtype=object)])
    sought = [*map(one_spelling, coded.names)] if are_templates else coded.names
    found = NameIndex(images).locate(sought, exactly=are_templates)
    if not (found >= 0).any():
        doubt = " on its own" if (found == AMBIGUOUS).any() else ""
        remedy = "Name the images alike in both, with their folders."
        raise InputError(
            f"{what}: no name matches one {unit}{doubt}. It has {some(coded.names, 3)}, and the "
            f"{unit}s are {some(images, 3)}. "
            f"{'Under --templates, a list names templates.' if are_templates else remedy}"
        )
    notes = note_on_unmatched(what, coded.names, found, unit)
    return np.maximum(found, UNMATCHED)[coded.codes], notes


def note_on_unmatched(what: str, names: NDArray, found: NDArray, unit: str) -> list[str]:
    """Note those of a file's distinct names that `NameIndex.locate` did not find."""
    if not (unmatched := [shareable(name) for name in sorted(names[found < 0])]):
        return []
    n_ambiguous = (found == AMBIGUOUS).sum()
    doubt = f" or several ({n_ambiguous:,} ambiguous)" if n_ambiguous else ""
    return [
        f"Left out of {shareable(what)}, matching no {unit}{doubt}: {len(unmatched):,} of its "
        f"{len(names):,} names, such as {some(unmatched[:3])}."
    ]


def counted(names: Names, unit: str) -> str:
    """Return "2 images, such as a/1.jpg" or "the image a/1.jpg"."""
    first = shareable(next(iter(names)), 2)
    return f"{len(names):,} {unit}s, such as {first}" if len(names) > 1 else f"the {unit} {first}"


def stem(name: str) -> str:
    """Return a name without its extension."""
    rest, _, extension = name.rpartition(".")
    return rest if rest and extension.lower() in _EXTENSIONS else name


def is_image(name: str) -> bool:
    rest, _, extension = name.rpartition(".")
    return bool(rest) and extension.lower() in _PHOTOS


def one_spelling(name: str) -> str:
    """Undo what systems do to a name: Windows's backslashes, and macOS's separate accents."""
    return normal_unicode(name).replace("\\", "/")


def _normal(name: str) -> str:
    parts = one_spelling(name.strip()).split("/")
    return "/".join([part for part in parts if part not in ("", ".", "..")])


def _tails(path: str) -> Iterator[str]:
    """Yield b/c and c for a/b/c."""
    while path := path.partition("/")[2]:
        yield path


def _positions(keys: Iterable[tuple[str, int]]) -> dict[str, int]:
    table: dict[str, int] = {}
    for key, position in keys:
        table[key] = AMBIGUOUS if key in table else position
    return table


def is_absolute(name: str) -> bool:
    return bool(_ABSOLUTE.match(name))


def shareable(name: str, parts: int = 1) -> str:
    """Cut an absolute path down to its last parts, since reports get passed around."""
    return "/".join(_normal(name).split("/")[-parts:]) if is_absolute(name) else name


def first_rows(keys: CodedText, values: pd.DataFrame | NDArray, where: str) -> NDArray[np.intp]:
    """Return the first row of each of `keys.names`, after checking that its other rows agree."""
    first = np.unique(keys.codes, return_index=True)[1]
    again = np.setdiff1d(np.arange(len(keys.codes)), first, assume_unique=True)
    if len(again):
        frame = pd.DataFrame(values)
        later, earlier = (frame.iloc[r].to_numpy() for r in (again, first[keys.codes[again]]))
        differs = (later != earlier) & ~(pd.isna(later) & pd.isna(earlier))
        if differs.any():
            row, column = np.argwhere(differs)[0]
            label = f" of {frame.columns[column]!r}" if isinstance(values, pd.DataFrame) else ""
            raise InputError(
                f"{where} lists {keys.names[keys.codes[again[row]]]!r} twice, with different "
                f"values{label} ({earlier[row, column]} and {later[row, column]}). Keep one, or "
                "if they are different images, name each with its folder."
            )
    return first
