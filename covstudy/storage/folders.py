"""Replace a set of files in a folder as one, without ever touching a file that is not ours.

A JSON manifest in the folder lists the files that we wrote, with their digests: a file stops being
ours once it is edited. New files are written to a hidden folder first. Renaming that folder is the
moment of commitment: before it the old set is whole, and after it only renames remain, which the
next command finishes if this one is killed.
"""

import errno
import json
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covstudy.core.errors import InputError, some
from covstudy.storage.files import (
    DRAFT,
    PREFIX,
    Content,
    digest,
    has_digest,
    sync,
    sync_folder,
    write,
    write_unsynced,
    writing,
)

log = logging.getLogger("covstudy")

Manifest = dict[str, Any]

COMMITTED, LOCK = f"{PREFIX}-committed", f"{PREFIX}-lock"
MANIFEST = f"{PREFIX}.json"  # For folders that are not studies: drawn faces and figures.
LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}
NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}
LOCK_WAIT_SECONDS = 60
COPYING_SECONDS = 60  # How much younger than its manifest a file can be from a mere copy.
_HALF_DONE = (
    "The new files are stored, but only some are in place. "
    "The next covstudy command on this folder moves in the rest."
)


def read_manifest(folder: Path, manifest: str) -> Manifest | None:
    """Return the manifest, or None if the folder has none that we wrote."""
    try:
        content = json.loads((folder / manifest).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    match content:
        case {"format": _, "files": [*names]} if all(isinstance(name, str) for name in names):
            return content if isinstance(content.get("checksums", {}), dict) else None
    return None


def claim(folder: Path, manifest: str, *, shared: bool = False) -> Manifest | None:
    """Refuse a folder that is not ours to write in. Return its manifest, if any.

    A `shared` folder may hold other files before it holds any of ours.
    """
    with writing(folder):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file. Give -o a folder.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is read-only. Choose another place with -o.")
        # In this order, files that another run is moving in are never seen without their manifest.
        entries = sorted(folder.iterdir()) if folder.is_dir() and not shared else []
        previous = read_manifest(folder / COMMITTED, manifest) or read_manifest(folder, manifest)
        if previous is None and (foreign := next(filter(_is_foreign, entries), None)):
            raise InputError(
                f"{folder} holds files that covstudy did not write, such as {foreign.name}, and "
                "no readable study. Nothing was changed. Choose a new or empty folder."
            )
    return previous


def edited(folder: Path, manifest: str) -> set[str]:
    """Return the names of the listed files that were changed after we wrote them."""
    listed: Manifest = read_manifest(folder, manifest) or {"files": ()}
    digests = listed.get("checksums", {})

    def is_edited(name: str) -> bool:
        if name in digests:
            return not has_digest(folder / name, [digests[name]])
        # The first release kept no digests, so there only the clock can tell.
        age = (folder / name).stat().st_mtime - (folder / manifest).stat().st_mtime
        return age > COPYING_SECONDS

    return set(filter(is_edited, _present(folder, listed["files"])))


def refuse_edited(folder: Path, names: Collection[str]) -> None:
    if names:
        first, *others = sorted(names)
        also = f" (like {some(others, 5, quoted=False)})" if others else ""
        raise InputError(
            f"{folder / first}{also} was changed after covstudy wrote it, and would be replaced. "
            "Nothing was changed. Move or delete it, or choose another folder."
        )


def check_room(folder: Path, names: Collection[str]) -> None:
    """Refuse, before these files are made, what `publish` would refuse in a shared folder."""
    previous = claim(folder, MANIFEST, shared=True) or {"files": ()}
    if (folder / COMMITTED).exists():
        return  # Until its files are moved in, the manifests do not tell whose a file is.
    _refuse_to_overwrite(folder, names, set(previous["files"]))
    refuse_edited(folder, edited(folder, MANIFEST).intersection(names))


def publish(
    folder: Path, files: Mapping[str, Content], manifest: str = MANIFEST, *, shared: bool = False
) -> None:
    """Make `files` the set of ours in `folder`."""
    with replacing(folder, manifest, shared=shared):
        commit(folder, files, manifest, {"format": 1}, edited(folder, manifest))


@contextmanager
def replacing(folder: Path, manifest: str, *, shared: bool = False) -> Iterator[Manifest | None]:
    """Claim a folder and keep other commands out of it. Yield its manifest, if any."""
    claim(folder, manifest, shared=shared)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        sync_folder(folder.absolute().parent)
        with _locked(folder, manifest) as is_locked:
            if not is_locked:
                log.warning(f"{folder} is on a drive without locks. Run one command at a time.")
            yield claim(folder, manifest, shared=shared)


def commit(
    folder: Path,
    files: Mapping[str, Content | None],
    manifest: str,
    about: Mapping[str, Any],
    changed: Collection[str],
) -> None:
    """Inside `replacing`, write `files` and list them in the manifest beside `about`.

    A file whose content is None stays as it is. `changed` names those that the user has edited,
    which are neither replaced nor removed.
    """
    previous: Manifest = read_manifest(folder, manifest) or {"files": ()}
    new = {name: content for name, content in files.items() if content is not None}
    _refuse_to_overwrite(folder, new, set(previous["files"]))
    refuse_edited(folder, new.keys() & changed)
    left = set(changed) - files.keys()
    removed = [name for name in previous["files"] if name not in files and name not in left]
    known = previous.get("checksums", {})
    digests = {
        name: known.get(name) or ("" if name in changed else digest(folder / name))
        for name in _present(folder, [name for name in files if name not in new])
    }
    draft = folder / DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        # Each file goes to the disk, and is read back, while the next is written.
        with ThreadPoolExecutor(2) as aside:
            pending = {}
            for name, content in new.items():
                write_unsynced(path := draft / name, content)
                pending[name] = aside.submit(sync, path), aside.submit(digest, path)
            for name, (synced, its_digest) in pending.items():
                synced.result()
                digests[name] = its_digest.result()
        checksums = {**about.get("checksums", {}), **digests}
        listing = {**about, "checksums": checksums, "files": list(files)}
        write(draft / manifest, json.dumps(listing, indent=1, allow_nan=False).encode())
        for place in {draft, *((draft / name).parent for name in new)}:
            sync_folder(place)
        for name in _present(folder, [*new, *removed, manifest]):
            with writing(folder / name):
                # Windows refuses even this while Excel has the file open, and it is not too late.
                (folder / name).replace(folder / name)
        draft.rename(folder / COMMITTED)
        sync_folder(folder)
        _finish(folder, manifest, left)
    except BaseException:  # Also after Ctrl-C, leave either the old set or the new one.
        shutil.rmtree(draft, ignore_errors=True)
        _finish(folder, manifest, left)
        raise
    if left:
        names = ", ".join(sorted(left))
        log.warning(f"Kept in {folder}, being edited, but from earlier results: {names}.")


@contextmanager
def reading(folder: Path, manifest: str) -> Iterator[None]:
    """Keep the files from being replaced meanwhile or, where nothing locks them, notice it.

    Every writer leaves its lock file, except on Windows. A folder without one, such as a copy, has
    no writer to wait for, and is left as it is. A read-only folder can be read too.
    """
    with ExitStack() as stack:
        try:
            if os.name == "nt" or any((folder / name).exists() for name in (LOCK, COMMITTED)):
                stack.enter_context(_locked(folder, manifest))
        except OSError:
            if (folder / COMMITTED / manifest).exists():
                raise InputError(
                    f"A run was killed while it replaced the files of {folder}, and we may not "
                    "write there to finish that. Open a copy of the whole folder."
                ) from None
        before = _version(folder / manifest)
        try:
            yield
        finally:  # A mixture of two sets may have raised an error, which would blame a file.
            # The manifest is moved in last, so in this order no replacement goes unseen.
            if (folder / COMMITTED / manifest).exists() or _version(folder / manifest) != before:
                raise InputError(
                    f"Another covstudy command replaced the files of {folder} while they were "
                    "being read. Try again."
                ) from None


def _version(path: Path) -> tuple[int, int, bytes] | None:
    """Return what tells a file from one that has replaced it."""
    try:
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, path.read_bytes()
    except OSError:  # The reader meets this too, and says what is wrong.
        return None


@contextmanager
def _locked(folder: Path, manifest: str) -> Iterator[bool]:
    """Keep other commands out, finish what a killed one had committed, and say if locks work."""
    # The fallback is a marker file, which a killed command would leave in everyone's way.
    lock = FileLock((folder / LOCK).resolve(), LOCK_WAIT_SECONDS, fallback_to_soft=False)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except Timeout:
            raise InputError(
                f"Another covstudy command has held {folder} for {LOCK_WAIT_SECONDS} seconds. "
                "Nothing was changed. Try again when it has ended."
            ) from None
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
        if read_manifest(folder / COMMITTED, manifest):
            changed = edited(folder, manifest)
            refuse_edited(folder, _present(folder / COMMITTED, changed))
            _finish(folder, manifest, changed)
        shutil.rmtree(folder / COMMITTED, ignore_errors=True)
        yield lock.is_locked


def _finish(folder: Path, manifest: str, spared: Collection[str]) -> None:
    committed = folder / COMMITTED
    if new := read_manifest(committed, manifest):
        old = read_manifest(folder, manifest) or {"files": ()}
        for name in _present(folder, set(old["files"]) - {*new["files"], *spared}):
            with writing(folder / name, _HALF_DONE):
                (folder / name).unlink()
        for name in _present(committed, new["files"]):
            _move(committed / name, folder / name)
        for place in {(folder / name).parent for name in new["files"]}:
            sync_folder(place)
        _move(committed / manifest, folder / manifest)
        sync_folder(folder)
    shutil.rmtree(committed, ignore_errors=True)


def _move(draft: Path, final: Path) -> None:
    with writing(final, _HALF_DONE):
        final.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(final)


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    """A manifest can come from anyone, so it may not reach outside its folder."""
    root, found = folder.resolve(), (name for name in names if (folder / name).is_file())
    return [name for name in found if (folder / name).parent.resolve().is_relative_to(root)]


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
