"""The real command, stopped by Ctrl-C, a kill, a full disk or a rival."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import covstudy
from covstudy.imagestats import batch
from covstudy.storage.files import replace_file

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups and signals")

# The command, which signals itself at the nth call of a function or on the import of a module.
# Like a terminal, it sends Ctrl-C to all of its processes.
COMMAND = """
import itertools, os, pkgutil, runpy, signal, sys
moment, nth, number, processes = sys.argv[1], *map(int, sys.argv[2:5])
del sys.argv[1:5]
calls = itertools.count(1)

def stop():
    if next(calls) == nth:
        os.killpg(0, number) if number == signal.SIGINT else os.kill(os.getpid(), number)

if ":" in moment:
    from covstudy.imagestats import measurements as faces
    faces.BATCH_SIZE = 1
    if processes:
        faces.IMAGES_WORTH_PROCESSES = 1
    place, name = moment.split(":")
    function = getattr(owner := pkgutil.resolve_name(place), name)
    setattr(owner, name, lambda *args, **options: (stop(), function(*args, **options))[1])
else:
    sys.addaudithook(lambda event, args: event == "import" and args[0] == moment and stop())

runpy.run_module("covstudy", run_name="__main__")
"""
KEEPING, WRITING = "covstudy.parallel.cache.Cache:keep", "covstudy.storage.folders:write_unsynced"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=8).folder / "faces/faces.csv"


@pytest.fixture(scope="module")
def studies(listing, tmp_path_factory):
    """The folders that seeds 0 and 1 give."""
    return [covstudy.run(listing, tmp_path_factory.mktemp("s"), seed=n).folder for n in (0, 1)]


@pytest.fixture
def out(studies, tmp_path, monkeypatch):
    monkeypatch.setenv("COVSTUDY_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(studies[0], tmp_path / "out")


def stopped(listing, out, moment, nth, number, processes=False):
    """Return only once every process that shares the command's output has ended."""
    stop = [moment, nth, int(number), int(processes)]
    arguments = [*stop, "run", listing, "-o", out, "--seed", 1, "--jobs", 2]
    command = [sys.executable, "-c", COMMAND, *map(str, arguments)]
    return subprocess.run(command, **PIPES, start_new_session=True, timeout=60)


@pytest.mark.parametrize(
    ("moment", "nth", "processes"),
    [
        ("typer", 1, False),
        ("numpy", 1, False),
        ("pandas._libs.tslibs.conversion", 1, False),
        (KEEPING, 2, False),
        ("covstudy.parallel.cache.Cache:look_up", 4, True),  # While the processes start.
        (KEEPING, 2, True),
        (WRITING, 3, False),
    ],
)
def test_ctrl_c_is_one_line_and_leaves_the_study(listing, studies, out, moment, nth, processes):
    done = stopped(listing, out, moment, nth, signal.SIGINT, processes)
    assert done.stderr.startswith("Interrupted.")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (130, "", 1)
    assert files(out) == files(studies[0])


@pytest.mark.parametrize(
    ("moment", "nth", "seed"), [(WRITING, 5, 0), ("covstudy.storage.folders:_move", 4, 1)]
)
def test_a_kill_while_saving_leaves_one_whole_study(listing, studies, out, moment, nth, seed):
    assert stopped(listing, out, moment, nth, signal.SIGKILL).returncode == -signal.SIGKILL
    assert covstudy.load(out).about["settings"]["seed"] == seed
    assert files(out) == files(studies[seed])


def test_a_killed_run_leaves_no_process_and_resumes(listing, studies, out, monkeypatch):
    done = stopped(listing, out, KEEPING, 6, signal.SIGKILL, processes=True)
    assert done.returncode == -signal.SIGKILL

    aligned, align = [], batch.align
    monkeypatch.setattr(batch, "align", lambda *args: aligned.append(1) or align(*args))
    assert len(covstudy.measure(listing)) - len(aligned) == 5 * 2
    assert files(covstudy.run(listing, out, seed=1).folder) == files(studies[1])


def test_two_runs_into_one_folder_leave_one_whole_study(listing, studies, tmp_path):
    command = [sys.executable, "-m", "covstudy", "run", listing, "-o", tmp_path, "--seed"]
    runs = [subprocess.Popen([*command, seed], **PIPES) for seed in "01"]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0)] * 2
    assert files(tmp_path) in map(files, studies)


def test_a_real_failure_to_write_leaves_what_was_there(listing, studies, out):
    for limit, arguments in [
        (2_000, ["run", listing, "-o", out, "--seed", "1"]),
        (100_000, ["export", out, "-o", out.parent / "wide.csv"]),
    ]:
        replace_file(out.parent / "wide.csv", b"earlier")
        script = (
            f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [{limit}] * 2)\n"
            "import runpy; runpy.run_module('covstudy', run_name='__main__')"
        )
        done = subprocess.run([sys.executable, "-B", "-c", script, *arguments], **PIPES)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "File too large" in done.stderr
        assert files(out) == files(studies[0])
        assert (out.parent / "wide.csv").read_text() == "earlier"
        assert not list(out.parent.rglob(".covstudy-draft*"))
