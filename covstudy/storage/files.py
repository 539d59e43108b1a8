"""Write one file so that it survives a power cut, and know it again by its digest."""

import errno
import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from covstudy.core.errors import InputError

Content = bytes | Callable[[Path], object]  # The bytes, or a function that writes them.

PREFIX = ".covstudy"
DRAFT = f"{PREFIX}-draft"
WRITTEN = f"{PREFIX}-written"  # Beside single tables: the digest of each, under its own name.


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_digest(path: Path, digests: Collection[str]) -> bool:
    """Tell whether a file is one of these, even if version control gave it Windows's line ends."""
    if digest(path) in digests:
        return True
    with_our_line_ends = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            with_our_line_ends.update(line.replace(b"\r\n", b"\n"))
    return with_our_line_ends.hexdigest() in digests


def first_among(paths: Iterable[Path], others: Iterable[Path]) -> Path | None:
    """Return the first path that is one of the other files, under whatever link or letter case."""

    def identity(path: Path) -> tuple[int, int | str] | None:
        with suppress(OSError, ValueError):
            status = path.stat()
            return status.st_dev, status.st_ino or os.path.realpath(path)
        return None

    identities = set(map(identity, others)) - {None}
    return next((path for path in paths if identity(path) in identities), None)


def write(path: Path, content: Content) -> None:
    write_unsynced(path, content)
    sync(path)


def write_unsynced(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content(path)


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk. Windows and some network drives cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_replaceable(path: Path) -> None:
    """Refuse a file that holds anything but what `replace_file` left there."""
    record = path.parent / WRITTEN / path.name
    with writing(path):
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return
        if not record.is_file():
            problem = "exists, and covstudy has no record of writing it"
        elif not has_digest(path, record.read_text(errors="replace").split()):
            problem = "was changed after covstudy wrote it"
        else:
            return
    raise InputError(f"{path} {problem}. Move or delete it, or give -o another name.")


def replace_file(path: Path, content: Content) -> None:
    """Write a file that is new or is ours, leaving the earlier one whole if that fails."""
    draft = path.with_name(f"{DRAFT}-{uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            write(draft, content)
            check_replaceable(path)
            # With both on record, a kill before the rename leaves a file that we still know.
            versions = [digest(version) for version in (draft, path) if version.exists()]
            write(path.parent / WRITTEN / path.name, "\n".join(versions).encode())
            sync_folder(path.parent / WRITTEN)
            draft.replace(path)
            sync_folder(path.parent)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def writing(path: Path, outcome: str = "What was there before is unchanged.") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        if isinstance(error, PermissionError):
            remedy = "Close it if another program has it open, or check that you may write there."
        elif error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space, or choose another place with -o."
        else:
            remedy = "Choose another place with -o."
        raise InputError(f"Could not write {path}: {reason}. {outcome} {remedy}") from None
