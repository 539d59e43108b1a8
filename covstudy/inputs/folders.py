"""Listing the files below a folder."""

import os
from pathlib import Path

from covstudy.errors import MAX_IMAGES, InputError, refuse_beyond
from covstudy.inputs.names import NameIndex, Names, is_image
from covstudy.inputs.text import reading


def refuse_many(n_images: int, where: str) -> None:
    refuse_beyond(MAX_IMAGES, n_images, "images", where, "Study a sample of the subjects.")


def list_files(folder: Path) -> list[str]:
    """Return the names, relative and with /, of all files but hidden ones. Links are followed."""
    names: list[str] = []
    n_images = 0
    pending: list[tuple[str, tuple[Path, ...]]] = [("", (folder.resolve(),))]
    while pending:
        prefix, ancestors = pending.pop()
        with reading(folder / prefix), os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if not entry.is_dir():
                    names.append(prefix + entry.name)
                    n_images += is_image(entry.name)
                    refuse_many(n_images, str(folder))
                    continue
                real = Path(entry).resolve() if entry.is_symlink() else ancestors[-1] / entry.name
                if real not in ancestors:
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, real)))
    return names


def refuse_undecodable(names: list[str], folder: Path) -> None:
    """Stop at a file name that could not be written to a table."""
    for name in names:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise InputError(f"{folder}: the name {name!a} is not UTF-8. Rename it.") from None


def find_files(names: Names, folder: Path, *, search: bool) -> list[str]:
    """Return each name's absolute path. With `search`, look for missing ones by `NameIndex`."""
    root = folder.absolute()
    files = [os.path.join(root, name) for name in names]  # noqa: PTH118 (pathlib is 5x slower)
    if search and not all(map(os.path.isfile, files)):
        present = [name for name in list_files(root) if is_image(name)]
        distinct = list(dict.fromkeys(names))
        found = dict(zip(distinct, NameIndex(present).locate(distinct), strict=True))
        for row, name in enumerate(names):
            if found[name] >= 0 and not Path(files[row]).is_file():
                files[row] = f"{root}{os.sep}{present[found[name]]}"
    return files
