import os
import subprocess
import sys
from contextlib import suppress
from itertools import count, islice

import cv2
import pandas as pd
import pytest

import covstudy
from covstudy import InputError
from covstudy.imagestats import measurements as faces
from covstudy.parallel import workers


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=12).folder / "faces/faces.csv"


@pytest.mark.parametrize("where", ["here", "processes"])
def test_results_come_in_order_and_few_items_are_taken_ahead(where):
    items = count()
    with workers.start(2) as pool:
        results = pool.map("Squaring", where)(lambda n: (n * n, os.getpid()), items)
        squares, processes = zip(*islice(results, 20), strict=True)
    assert squares == tuple(n * n for n in range(20))
    assert next(items) < 30
    assert os.getpid() in processes
    assert len(set(processes)) == (1 if where == "here" else 2)
    for process in set(processes) - {os.getpid()}:
        assert not pytest.importorskip("psutil").pid_exists(process)


def test_fewer_than_one_job_is_refused():
    with pytest.raises(InputError, match="--jobs is 0"), workers.start(0):
        pass


def test_a_killed_process_is_one_clear_error():
    with pytest.raises(InputError, match="worker process was killed"), workers.start(2) as pool:
        list(pool.map("Dying", "processes")(os._exit, [1]))


def test_processes_give_the_same_tables_from_a_script_without_a_guard(listing, tmp_path):
    (tmp_path / "script.py").write_text(
        "import covstudy, covstudy.imagestats.measurements\n"
        "covstudy.imagestats.measurements.IMAGES_WORTH_PROCESSES = 1\n"
        "print('started')\n"
        f"covstudy.run({str(listing)!r}, 'out', jobs=2)\n"
    )
    # This returns only once every process that shares the script's output has ended.
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"COVSTUDY_CACHE": "cold"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", "")
    covstudy.run(listing, tmp_path / "local", jobs=1)
    for name, table in covstudy.load(tmp_path / "local").tables.items():
        written = covstudy.load(tmp_path / "out").tables[name]
        pd.testing.assert_frame_equal(written, table, check_exact=True)


def test_bad_input_met_in_a_process_keeps_its_message(tmp_path, monkeypatch):
    monkeypatch.setattr(faces, "IMAGES_WORTH_PROCESSES", 1)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/vast.pgm").write_bytes(b"P5 20000 20000 255 ")
    with pytest.raises(InputError, match=r"a/vast\.pgm: too large: more pixels than the limit"):
        covstudy.measure(tmp_path, jobs=2)


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_shows_progress_unless_quiet(quiet):
    screen, terminal = pytest.importorskip("pty").openpty()
    script = (
        "import time, covstudy.parallel.workers\n"
        f"with covstudy.parallel.workers.start(1, quiet={quiet}) as pool:\n"
        "    list(pool.map('Testing [/a] [bold]')(time.sleep, [0.1] * 4))"
    )
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    shown = b""
    with subprocess.Popen([sys.executable, "-c", script], **options) as process:
        os.close(terminal)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        assert process.stdout.read() == b""
    os.close(screen)
    assert process.returncode == 0
    assert shown == b"" if quiet else b"Testing [/a] [bold]" in shown and b"%" in shown


@pytest.mark.parametrize("where", ["here", "processes"])
def test_each_job_gives_opencv_one_thread(where):
    before = cv2.getNumThreads()
    with workers.start(2, quiet=True) as pool:
        # A lambda travels by value, so the worker need not import this file.
        counts = pool.map("", where)(lambda _: cv2.getNumThreads(), range(2))
        assert list(counts) == [1, 1]
    assert cv2.getNumThreads() == before


def test_apples_blas_gets_one_thread_in_the_command_and_in_its_workers(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    script = (
        "import os, sys, covstudy.cli.app, covstudy.__main__\n"
        "report = lambda: print(os.environ['VECLIB_MAXIMUM_THREADS'], 'numpy' in sys.modules)\n"
        "covstudy.cli.app.main = report\n"
        "covstudy.__main__.main()"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"
    with workers.start(2, quiet=True) as pool:
        assert list(pool.map("", "processes")(os.getenv, ["VECLIB_MAXIMUM_THREADS"])) == ["1"]
