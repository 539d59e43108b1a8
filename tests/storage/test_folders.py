import errno
import json
import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

import pytest
from filelock import FileLock

from covstudy import InputError
from covstudy.storage import folders

OLD = {"a.csv": b"old a", "gone.csv": b"old", "sub/b.png": b"old b"}
NEW = {"a.csv": b"new a", "added.csv": b"new", "sub/b.png": b"new b", "more/c.png": b"new c"}
THEIRS = {"notes.txt": b"mine", "sub/photo.png": b"mine too"}
FILE_OPERATIONS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


def contents(folder):
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    return {name: (folder / name).read_bytes() for name in names if not name.startswith(".")}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def opened(folder):
    with folders.reading(folder, folders.MANIFEST):
        return contents(folder)


@pytest.fixture
def folder(tmp_path):
    folders.publish(tmp_path / "out", OLD)
    put(tmp_path / "out", THEIRS)
    return tmp_path / "out"


def test_only_our_files_are_replaced_or_removed(folder):
    folders.publish(folder, NEW)
    assert contents(folder) == NEW | THEIRS


@pytest.mark.parametrize(
    "theirs",
    [{"a.txt": b""}, {"sub/a.txt": b""}, {"study.json": b'{"format": 1, "files": 3}'}],
)
def test_a_folder_of_other_peoples_files_is_refused_untouched(tmp_path, theirs):
    put(tmp_path, theirs)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="holds files that covstudy did not write"):
        folders.publish(tmp_path, NEW, "study.json")
    assert sorted(tmp_path.rglob("*")) == before
    assert contents(tmp_path) == theirs


@pytest.mark.parametrize("name", ["added.csv", "added.csv/inside", "more", "a.csv/inside"])
def test_another_persons_file_in_our_way_is_refused(folder, name):
    (folder / "a.csv").unlink()
    put(folder, {name: b"mine"})
    before = contents(folder)
    with pytest.raises(InputError, match="was not written by covstudy"):
        folders.publish(folder, NEW)
    assert opened(folder) == before


def test_a_manifest_cannot_have_files_outside_its_folder_removed(folder):
    put(folder.parent, {"outside.txt": b"mine"})
    names = [*OLD, "../outside.txt", str(folder.parent / "outside.txt"), "sub", "."]
    (folder / folders.MANIFEST).write_text(json.dumps({"format": 1, "files": names}))
    folders.publish(folder, NEW)
    assert (folder.parent / "outside.txt").exists()
    assert contents(folder) == NEW | THEIRS


@pytest.mark.parametrize("out", ["notes.txt", "notes.txt/study"])
def test_a_file_is_refused_as_a_folder(folder, out):
    with pytest.raises(InputError, match=r"notes\.txt is a file"):
        folders.claim(folder / out, folders.MANIFEST)


def test_a_read_only_folder_opens_unless_it_is_half_replaced(folder, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(folders, "FileLock", refuse)
    assert opened(folder) == OLD | THEIRS
    put(folder / folders.COMMITTED, {folders.MANIFEST: b'{"format": 1, "files": []}'})
    with pytest.raises(InputError, match="A run was killed"):
        opened(folder)


@pytest.fixture
def copied(folder, tmp_path):
    """A folder as it is passed around: without its lock file."""
    return shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(folders.LOCK))


def test_reading_adds_nothing_to_a_folder(copied):
    before = sorted(copied.rglob("*"))
    assert opened(copied) == OLD | THEIRS
    assert sorted(copied.rglob("*")) == before


@pytest.mark.skipif(os.name == "nt", reason="always locks")
@pytest.mark.parametrize("writer", ["ended", "restored", "halfway"])
def test_files_replaced_under_a_reader_without_a_lock_are_refused(copied, monkeypatch, writer):
    reader = folders.reading(copied, folders.MANIFEST)
    with pytest.raises(InputError, match="while they were being read"), reader:
        if writer == "halfway":
            hold_open(monkeypatch, copied / "sub/b.png", (copied / folders.COMMITTED).exists)
        with suppress(InputError):
            folders.publish(copied, NEW)
        if writer == "restored":
            folders.publish(copied, OLD)


@pytest.mark.parametrize("failing", [*NEW, folders.MANIFEST])
def test_a_full_disk_at_any_file_leaves_what_was_there(folder, tmp_path, monkeypatch, failing):
    def write(path, content, write=folders.write_unsynced):
        write(path, content[:2])
        if path.as_posix().endswith(failing):
            raise OSError(errno.ENOSPC, "")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "write_unsynced", write)
        patch.setattr(folders, "write", write)
        for out in (folder, tmp_path / "first"):
            with pytest.raises(InputError, match="No space left"):
                folders.publish(out, NEW)
    assert contents(folder) == OLD | THEIRS
    assert not list(folder.glob(f"{folders.DRAFT}*"))
    folders.publish(tmp_path / "first", NEW)
    assert contents(tmp_path / "first") == NEW


def stopped_at(moment, stop, action):
    """Run `action` in a child that stops before its nth file operation. Say if it got that far."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 9
    status, operations = 1, count()
    try:
        sys.addaudithook(
            lambda name, _: name in FILE_OPERATIONS and next(operations) == moment and stop()
        )
        action()
        status = 0
    except KeyboardInterrupt:
        status = 9
    finally:
        os._exit(status)


def kill():
    os._exit(9)


def interrupt():
    raise KeyboardInterrupt


forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")


@forks
@pytest.mark.parametrize("stop", [kill, interrupt])
def test_a_stop_between_any_two_file_operations_leaves_one_whole_set(folder, tmp_path, stop):
    replaced = []
    for moment in count():
        copy = shutil.copytree(folder, tmp_path / str(moment))
        if not stopped_at(moment, stop, partial(folders.publish, copy, NEW)):
            break
        # After Ctrl-C, not even a program that knows nothing of our commit sees a mixture.
        found = opened(copy) if stop is kill else contents(copy)
        assert found in (OLD | THEIRS, NEW | THEIRS)
        replaced.append(found == NEW | THEIRS)
    assert replaced == sorted(replaced)
    assert len(NEW) < sum(replaced) < len(replaced) - len(NEW)


@forks
def test_a_first_run_killed_at_any_moment_leaves_a_folder_that_the_next_accepts(tmp_path):
    def like_the_demo(out, files):
        folders.claim(out, "study.json")
        folders.publish(out / "faces", {"1.png": b"face"})
        folders.publish(out, files, "study.json")

    for moment in count():
        out = tmp_path / str(moment)
        if not stopped_at(moment, kill, partial(like_the_demo, out, OLD)):
            break
        like_the_demo(out, NEW)
        assert {name for name in contents(out) if "/." not in name} == {
            *NEW,
            "faces/1.png",
            "study.json",
        }
    assert moment > 20


def test_writers_and_readers_at_once_see_only_whole_sets(tmp_path):
    def write_and_read(number):
        out = tmp_path / str(number // 4)
        folders.publish(out, NEW if number % 2 else OLD)
        return opened(out)

    with ThreadPoolExecutor(4) as pool:
        assert all(found in (OLD, NEW) for found in pool.map(write_and_read, range(40)))


def test_an_edited_file_is_neither_replaced_nor_removed(folder, caplog):
    put(folder, {"a.csv": b"mine", "gone.csv": b"mine"})
    before = contents(folder)
    with pytest.raises(InputError, match=r"a\.csv was changed after"):
        folders.publish(folder, NEW)
    assert opened(folder) == before
    (folder / "a.csv").unlink()
    folders.publish(folder, NEW)
    assert contents(folder) == NEW | THEIRS | {"gone.csv": b"mine"}
    assert "gone.csv" in caplog.text


def test_other_line_ends_are_no_edit(tmp_path):
    folders.publish(tmp_path, {"a.csv": b"a\nb\n"})
    put(tmp_path, {"a.csv": b"a\r\nb\r\n"})
    assert not folders.edited(tmp_path, folders.MANIFEST)


def test_without_digests_a_much_younger_file_counts_as_edited(folder):
    (folder / folders.MANIFEST).write_text(json.dumps({"format": 1, "files": list(OLD)}))
    os.utime(folder / "a.csv", (0, (folder / "a.csv").stat().st_mtime + 3600))
    assert folders.edited(folder, folders.MANIFEST) == {"a.csv"}


def hold_open(patch, path, is_open=lambda: True):
    """Refuse what Windows refuses while a spreadsheet has the file."""

    def guarded(operation, *paths, **options):
        if str(path) in map(str, paths) and is_open():
            raise PermissionError(errno.EACCES, "")
        return operation(*paths, **options)

    for name in ("replace", "rename", "unlink"):
        patch.setattr(os, name, partial(guarded, getattr(os, name)))


@pytest.mark.parametrize("name", [*OLD, folders.MANIFEST])
def test_a_file_held_open_leaves_all_as_it_was(folder, monkeypatch, name):
    with monkeypatch.context() as patch:
        hold_open(patch, folder / name)
        with pytest.raises(InputError, match=f"{name}: .* is unchanged. Close it"):
            folders.publish(folder, NEW)
    assert contents(folder) == opened(folder) == OLD | THEIRS


def test_a_file_opened_at_the_last_moment_is_admitted_and_its_edit_kept(folder, monkeypatch):
    with monkeypatch.context() as patch:
        hold_open(patch, folder / "sub/b.png", (folder / folders.COMMITTED).exists)
        with pytest.raises(InputError, match=r"b\.png: .* only some are in place"):
            folders.publish(folder, NEW)
    put(folder, {"sub/b.png": b"mine"})
    with pytest.raises(InputError, match=r"b\.png was changed"):
        opened(folder)
    (folder / "sub/b.png").unlink()
    assert opened(folder) == NEW | THEIRS


@forks
def test_files_reach_the_disk_before_the_commitment_and_folders_after(folder, monkeypatch):
    synced = set()

    def note(descriptor):
        status = os.fstat(descriptor)
        is_committed = (folder / folders.COMMITTED).exists()
        synced.add((status.st_ino, stat.S_ISDIR(status.st_mode), is_committed))

    monkeypatch.setattr(os, "fsync", note)
    folders.publish(folder, NEW)
    for name in [*NEW, folders.MANIFEST]:
        assert ((folder / name).stat().st_ino, False, False) in synced
        assert ((folder / name).parent.stat().st_ino, True, True) in synced


@forks
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_drive_without_locks_works_and_says_so(folder, monkeypatch, caplog, code):
    def refuse(*arguments):
        raise OSError(code, "")

    monkeypatch.setattr("fcntl.flock", refuse)
    (folder / folders.LOCK).touch()
    folders.publish(folder, NEW)
    assert opened(folder) == NEW | THEIRS
    assert "without locks" in caplog.text


def test_a_lock_that_is_never_released_gets_a_message(folder, monkeypatch):
    monkeypatch.setattr(folders, "LOCK_WAIT_SECONDS", 0.05)
    with FileLock(folder / folders.LOCK):
        for action in (opened, partial(folders.publish, files=NEW)):
            with pytest.raises(InputError, match="Another covstudy command"):
                action(folder)
