"""Opening files, and the formats that are just words on lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from covstudy.errors import InputError

HEAD_LINES = 100
HEAD_CHARACTERS = 1 << 22
SAVE_AS_UTF8 = 'Save it as UTF-8 text (in Excel, "CSV UTF-8").'


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the failures that any file can have into an `InputError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check its spelling and its folder.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give a file.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS_UTF8}") from None


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Guard a library that reads a binary format: on a damaged file, each raises many types."""
    with reading(path):
        path.open("rb").close()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} is damaged or is no {kind} file ({str(error).strip()}). Save or copy it again."
        ) from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        yield file


def head(path: Path) -> list[str]:
    """Return the first lines of a text file, from which its format is told."""
    with open_text(path) as file:
        lines = file.readlines(HEAD_CHARACTERS)[:HEAD_LINES]
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS_UTF8}")
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty. Check that it was saved or copied whole.")
    return lines


def content_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line but blank ones and # comments."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if (text := line.strip()) and not text.startswith("#"):
                yield number, text


def head_words(path: Path) -> list[list[str]]:
    """Return the words of the first lines that have content."""
    return [words for line in head(path) if (words := line.split()) and words[0][0] != "#"]


def file_name(where: str | Path) -> str:
    """Return a path's last part, as text that can be written to a report."""
    path = Path(where)
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name.encode(errors="replace").decode()


def is_number(word: str) -> bool:
    try:
        float(word.replace(",", "."))
    except ValueError:
        return False
    return "_" not in word  # Python reads the name 12_01 as 1201.
