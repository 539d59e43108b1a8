import errno
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

from covstudy import InputError, folders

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


@pytest.mark.parametrize("failing", [*NEW, folders.MANIFEST])
def test_a_full_disk_at_any_file_leaves_what_was_there(folder, tmp_path, monkeypatch, failing):
    def write(path, content, write=folders._write):
        write(path, content[:2])
        if path.as_posix().endswith(failing):
            raise OSError(errno.ENOSPC, "")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "_write", write)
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
