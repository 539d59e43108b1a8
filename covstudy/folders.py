"""Replace a set of files in a folder as one, without ever touching a file that is not ours.

A JSON manifest in the folder lists the files that we wrote. New files are written to a hidden
folder first. Renaming that folder is the moment of commitment: before it the old set is whole,
and after it only renames remain, which the next command finishes if this one is killed.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from covstudy.errors import InputError

Content = bytes | Callable[[Path], object]  # The bytes, or a function that writes them.

PREFIX = ".covstudy"
DRAFT, COMMITTED, LOCK = f"{PREFIX}-draft", f"{PREFIX}-committed", f"{PREFIX}-lock"
MANIFEST = f"{PREFIX}.json"  # For folders that are not studies: drawn faces and figures.
LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}


def read_manifest(folder: Path, manifest: str) -> dict[str, Any] | None:
    """Return the manifest, or None if the folder has none that we wrote."""
    try:
        content = json.loads((folder / manifest).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    match content:
        case {"format": _, "files": [*names]} if all(isinstance(name, str) for name in names):
            return content
    return None


def claim(folder: Path, manifest: str) -> dict[str, Any] | None:
    """Refuse a folder that is not ours to write in. Return its manifest, if any."""
    with writing(folder):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file. Give -o a folder that is new or holds a study.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is read-only. Choose another place with -o.")
        # In this order, files that another run is moving in are never seen without their manifest.
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
        previous = read_manifest(folder / COMMITTED, manifest) or read_manifest(folder, manifest)
        if previous is None and (foreign := next(filter(_is_foreign, entries), None)):
            raise InputError(
                f"{folder} holds files that covstudy did not write, such as {foreign.name}, and "
                "no readable study. Nothing was changed. Choose a new or empty folder."
            )
    return previous


def publish(
    folder: Path,
    files: Mapping[str, Content],
    manifest: str = MANIFEST,
    about: Mapping[str, Any] = {"format": 1},
) -> None:
    """Make `files` the set of ours in `folder`, and list them in the manifest beside `about`."""
    claim(folder, manifest)
    listing = json.dumps({**about, "files": list(files)}, indent=1, allow_nan=False).encode()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, manifest):
            previous = claim(folder, manifest)
            _refuse_to_overwrite(folder, files, set(previous["files"] if previous else ()))
            draft = folder / DRAFT
            shutil.rmtree(draft, ignore_errors=True)
            try:
                for name, content in {**files, manifest: listing}.items():
                    _write(draft / name, content)
                draft.rename(folder / COMMITTED)
                _finish(folder, manifest)
            except BaseException:  # Also after Ctrl-C, leave either the old set or the new one.
                shutil.rmtree(draft, ignore_errors=True)
                _finish(folder, manifest)
                raise


def replace_file(path: Path, content: Content) -> None:
    """Write one file, leaving any earlier one whole if that fails."""
    draft = path.with_name(f"{DRAFT}-{uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            _write(draft, content)
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def reading(folder: Path, manifest: str) -> Iterator[None]:
    """Keep the files from being replaced meanwhile. A read-only folder can be read too."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(folder, manifest))
        except OSError:
            if (folder / COMMITTED / manifest).exists():
                raise InputError(
                    f"A run was killed while it replaced the files of {folder}, and we may not "
                    "write there to finish that. Open a copy of the whole folder."
                ) from None
        yield


@contextmanager
def _locked(folder: Path, manifest: str) -> Iterator[None]:
    """Keep other covstudy commands out, and finish what a killed one had committed."""
    with FileLock((folder / LOCK).resolve(), is_singleton=True):
        _finish(folder, manifest)
        yield


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Could not write {path}: {reason}. What was there before is unchanged. "
            "Free some space, or choose another place with -o."
        ) from None


def _write(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content(path)


def _finish(folder: Path, manifest: str) -> None:
    committed = folder / COMMITTED
    if new := read_manifest(committed, manifest):
        old = read_manifest(folder, manifest)
        for name in set(old["files"] if old else ()) - set(new["files"]):
            # A manifest can come from anyone, so it may not reach outside its folder.
            path = folder / name
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                path.unlink()
        for draft in [path for path in committed.rglob("*") if path != committed / manifest]:
            if draft.is_file():
                final = folder / draft.relative_to(committed)
                final.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(final)
        (committed / manifest).replace(folder / manifest)
    shutil.rmtree(committed, ignore_errors=True)


def _is_foreign(entry: Path) -> bool:
    if entry.is_dir() and not entry.name.startswith(PREFIX):
        # An interrupted demo leaves its folder of faces, whole or just begun, without a study.
        names = [path.name for path in entry.iterdir()]
        return MANIFEST not in names and COMMITTED not in names and bool({*names} - {DRAFT, LOCK})
    return not entry.name.startswith(PREFIX) and entry.name not in LEFT_BY_FILE_MANAGERS


def _refuse_to_overwrite(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    for name in names:
        path = folder / name
        taken = path.is_dir() or (name not in ours and os.path.lexists(path))
        if taken or path.parent.is_file():
            raise InputError(
                f"{path if taken else path.parent} was not written by covstudy and would be "
                "replaced. Nothing was changed. Move it, or choose another folder."
            )
