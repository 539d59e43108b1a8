"""Replace a set of files in a folder as one, without ever touching a file that is not ours.

A JSON manifest in the folder lists the files that we wrote. New files are written to a hidden
folder first. Renaming that folder is the moment of commitment: before it the old set is whole,
and after it only renames remain, which the next command finishes if this one is killed.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from covstudy.errors import InputError

Content = bytes | Callable[[Path], object]  # The bytes, or a function that writes them.

DRAFT, COMMITTED, LOCK = ".covstudy-draft", ".covstudy-committed", ".covstudy-lock"
MANIFEST = ".covstudy.json"  # For folders that are not studies: drawn faces and figures.
LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}


def read_manifest(folder: Path, manifest: str) -> dict[str, Any] | None:
    """Return the manifest, or None if the folder has none that we wrote."""
    try:
        content = json.loads((folder / manifest).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    ours = isinstance(content, dict) and "format" in content and "files" in content
    return content if ours else None


def claim(folder: Path, manifest: str) -> dict[str, Any] | None:
    """Refuse a folder that holds only other people's files. Return its manifest, if any."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give -o a folder that is new or holds a study.")
    previous = read_manifest(folder / COMMITTED, manifest) or read_manifest(folder, manifest)
    if previous is None and folder.is_dir():
        for entry in sorted(folder.iterdir()):
            ours = entry.name.startswith(".covstudy") or _is_managed(entry)
            if not ours and entry.name not in LEFT_BY_FILE_MANAGERS:
                raise InputError(
                    f"{folder} holds files that covstudy did not write, such as {entry.name}, and "
                    "no study. Nothing was changed. Choose a new or empty folder."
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
        with locked(folder, manifest):
            previous = claim(folder, manifest)
            _refuse_to_overwrite(folder, set(files) - set(previous["files"] if previous else ()))
            draft = folder / DRAFT
            shutil.rmtree(draft, ignore_errors=True)
            try:
                for name, content in {**files, manifest: listing}.items():
                    _write(draft / name, content)
                draft.rename(folder / COMMITTED)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
                _finish(folder, manifest)


def replace_file(path: Path, content: Content) -> None:
    """Write one file, leaving any earlier one whole if that fails."""
    draft = path.with_name(f"{DRAFT}-{os.getpid()}{path.suffix}")
    with writing(path):
        try:
            _write(draft, content)
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def locked(folder: Path, manifest: str) -> Iterator[None]:
    """Keep other covstudy commands out, and finish what a killed one had committed."""
    with ExitStack() as stack:
        if os.access(folder, os.W_OK):  # A read-only folder can still be opened.
            stack.enter_context(FileLock((folder / LOCK).resolve(), is_singleton=True))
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
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        for draft in [path for path in committed.rglob("*") if path != committed / manifest]:
            if draft.is_file():
                final = folder / draft.relative_to(committed)
                final.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(final)
        (committed / manifest).replace(folder / manifest)
    shutil.rmtree(committed, ignore_errors=True)


def _is_managed(entry: Path) -> bool:
    return entry.is_dir() and (entry / LOCK).exists() and not (entry / "study.json").exists()


def _refuse_to_overwrite(folder: Path, names: Collection[str]) -> None:
    for name in sorted(names):
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} was not written by covstudy and would be replaced. "
                "Nothing was changed. Move it, or choose another folder."
            )
