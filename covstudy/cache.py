"""Eyes and predictors of the images measured before, kept in the user's cache folder.

A record holds no pixels. It carries the digest of the file that it was measured on, so a changed
image misses it. The cache only saves time: when it cannot be used, the run goes on without it.
"""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import PIL
from platformdirs import user_cache_path

from covstudy import __version__
from covstudy.imagestats import PREDICTORS, VERSION, Job, Measurement, Recipe

SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS measured
        (key BLOB PRIMARY KEY, digest BLOB, numbers BLOB, problem BLOB, checksum INTEGER);
"""
# A cache that is busy, read-only or on a full disk is still good.
DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}
# SQLite quotes a damaged file in its messages, which then may not decode.
FAILURES = (OSError, sqlite3.Error, UnicodeDecodeError)


class Cache:
    """The records for one recipe."""

    def __init__(self, recipe: Recipe) -> None:
        folder = os.environ.get("COVSTUDY_CACHE") or user_cache_path("covstudy")
        self._path = Path(folder) / "measurements.sqlite"
        names = [predictor.name for predictor in PREDICTORS]
        versions = (__version__, VERSION, cv2.__version__, PIL.__version__)
        self._settings = repr((versions, names, recipe.aligned, recipe.pixels, recipe.learned))

    def look_up(self, jobs: Sequence[Job]) -> list[Measurement | None]:
        keys = [self._key(job) for job in jobs]
        found: dict[bytes | None, Measurement] = {}
        with suppress(*FAILURES), self._database() as database:
            query = f"SELECT * FROM measured WHERE key IN ({','.join('?' * len(keys))})"
            for *record, checksum in database.execute(query, keys):
                if all(isinstance(part, bytes) for part in record) and _sum(record) == checksum:
                    key, digest, numbers, problem = record
                    row = np.frombuffer(numbers, "<f8")
                    found[key] = Measurement(
                        digest, row[:4], row[4:-1], problem.decode(), needs_depth=int(row[-1])
                    )
        return [found.get(key) for key in keys]

    def keep(self, jobs: Sequence[Job], measurements: Sequence[Measurement]) -> None:
        rows = []
        for job, new in zip(jobs, measurements, strict=True):
            is_new = job.known is None or job.known.digest != new.digest
            may_pass = new.problem.startswith("unreadable")  # A network drive can come back.
            if is_new and new.digest and not may_pass and (key := self._key(job)):
                row = np.concatenate([new.eyes, new.values, [new.needs_depth]])
                record = [key, new.digest, row.astype("<f8").tobytes(), new.problem.encode()]
                rows.append((*record, _sum(record)))
        with suppress(*FAILURES), self._database() as database:
            database.executemany("INSERT OR REPLACE INTO measured VALUES (?, ?, ?, ?, ?)", rows)

    def _key(self, job: Job) -> bytes | None:
        if not isinstance(job.source, str):
            return None
        text = f"{self._settings}{job.source!r}{job.eyes}"
        return hashlib.blake2b(text.encode(), digest_size=16).digest()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=1)) as database, database:
                database.executescript(SCHEMA)
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in DAMAGED:
                self._path.unlink(missing_ok=True)  # The next use starts it afresh.
            raise


def _sum(record: Sequence[bytes]) -> int:
    return zlib.crc32(b"".join(record))
