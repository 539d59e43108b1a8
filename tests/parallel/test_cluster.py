"""A real Dask scheduler and real worker processes, all on the loopback interface."""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
import zlib
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy import InputError
from covstudy.imagestats import measurements as faces
from covstudy.parallel import workers
from covstudy.parallel.processes import ONE_THREAD

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

# Dask serves HTTP even without a dashboard, and by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
            cwd=self.folder,
            env=os.environ | ONE_THREAD,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def add_workers(self, count):
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", self.folder]
        started = [self.start("worker", self.address, *options) for _ in range(count)]
        with distributed.Client(self.address) as client:
            client.wait_for_workers(count, timeout=60)
        for process in [self.scheduler, *started]:
            sockets = psutil.Process(process.pid).net_connections()
            assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
        return started


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=12).folder / "faces/faces.csv"


def command(listing, address, out):
    """Run the real command, with less patience, and return its one line of error."""
    script = "from covstudy.parallel import cluster; cluster.CONNECT_SECONDS = 1; "
    script += "from covstudy.cli import app; app.main()"
    arguments = ["run", listing, "-o", out, "--scheduler", address]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert not out.exists()
    return done.stderr


def test_losing_a_worker_in_the_middle_of_a_task_changes_no_table(
    cluster, listing, tmp_path, monkeypatch
):
    doomed, survivor = cluster.add_workers(2)
    monkeypatch.setattr(faces, "BATCH_SIZE", 4)
    monkeypatch.setenv("COVSTUDY_CACHE", str(tmp_path / "cold"))
    seen = []

    def corner(face, pid=doomed.pid):
        if os.getpid() == pid:
            seen.append(None)
            if len(seen) == 6:  # One batch is done, and the second is under way.
                psutil.Process().kill()
        return face[75, 65]

    run = partial(covstudy.run, listing, predictors={"corner": corner}, fmr=0.01)
    remote = run(scheduler=cluster.address)
    assert doomed.wait(5) != 0
    assert survivor.poll() is None
    monkeypatch.setenv("COVSTUDY_CACHE", str(tmp_path / "cold again"))
    for name, table in run().tables.items():
        pd.testing.assert_frame_equal(remote.tables[name], table, check_exact=True)


def test_a_worker_that_gets_the_gallery_from_another_gives_the_same_digits(cluster):
    started = cluster.add_workers(2)
    # Odd numbers of bytes lie between the sets, so no message can have them all aligned.
    rng = np.random.default_rng(0)
    held = [(np.zeros(10_001, "u1"), rng.random((403, 128), "f4")) for _ in range(4)]

    def products(_):
        time.sleep(0.1)  # Or one worker might do it all.
        return os.getpid(), [(v.flags.aligned, zlib.crc32(v @ v.T)) for _, v in held]

    with workers.start(1, cluster.address) as remote:
        pids, results = zip(*remote.map("", "anywhere")(products, range(16)), strict=True)
        assert set(pids) == {worker.pid for worker in started}
        assert list(results) == [products(None)[1]] * 16


@pytest.mark.parametrize(
    ("installed", "message"),
    [("__version__ = '0.2.0'", "has covstudy 0.2.0"), ("import absent", "cannot import covstudy")],
)
def test_a_worker_without_this_version_is_named_and_lives_on(cluster, installed, message):
    (cluster.folder / "other").mkdir()
    cluster.folder /= "other"  # A worker looks first in the folder in which it starts.
    (cluster.folder / "covstudy.py").write_text(installed)
    (worker,) = cluster.add_workers(1)

    refused = pytest.raises(InputError, match=rf"worker tcp://127.0.0.1:\d+ {message}")
    with refused, workers.start(1, cluster.address) as remote:
        list(remote.map("", "anywhere")(abs, [1]))
    assert worker.poll() is None


def test_workers_that_are_paused_for_memory_are_not_called_absent(cluster, monkeypatch):
    monkeypatch.setattr("covstudy.parallel.cluster.CONNECT_SECONDS", 1)
    cluster.start("worker", cluster.address, "--no-nanny", "--memory-limit", "1MB")
    with distributed.Client(cluster.address) as client:
        deadline = time.monotonic() + 60
        while [w["status"] for w in client.scheduler_info()["workers"].values()] != ["paused"]:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with pytest.raises(InputError, match="--memory-limit"), workers.start(1, cluster.address):
        pass


def test_an_unreachable_scheduler_is_one_line(listing, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in command(
            listing, address, tmp_path / "o"
        )


def test_a_server_that_is_no_scheduler_is_one_line(listing, tmp_path):
    class Refuse(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            self.request.recv(4096)

    with socketserver.TCPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"tcp://127.0.0.1:{server.server_address[1]}"
        said = command(listing, address, tmp_path / "o")
        server.shutdown()
    assert f"No Dask scheduler answers at {address}" in said


def test_each_fault_of_a_cluster_is_a_clear_error(cluster, listing, tmp_path, monkeypatch, capfd):
    assert "has no workers" in command(listing, cluster.address, tmp_path / "out")
    cluster.add_workers(1)
    measure = partial(covstudy.measure, listing, scheduler=cluster.address)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="same version"):
        patch.setattr("covstudy.parallel.cluster.__version__", "0.0")
        measure()

    with workers.start(1, cluster.address) as remote, monkeypatch.context() as patch:
        patch.setattr("covstudy.parallel.cluster.__version__", "0.0")  # As if it had joined late.
        with pytest.raises(InputError, match=r"A Dask worker has .*, and this is 0\.0\."):
            list(remote.map("", "anywhere")(abs, [1]))

    def without_one_file(jobs, recipe, measure_batch=faces.measure_batch):
        return measure_batch([replace(jobs[0], source=str(tmp_path / "no")), *jobs[1:]], recipe)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="cannot see"):
        patch.setattr(faces, "measure_batch", without_one_file)
        measure()

    monkeypatch.setattr("covstudy.parallel.cluster.CONNECT_SECONDS", 1)
    scheduler = cluster.scheduler.pid
    with pytest.raises(InputError, match="could not finish the work"):
        measure(
            predictors={"fatal": lambda face: psutil.Process(scheduler).kill() or time.sleep(9)}
        )
    assert capfd.readouterr().err == ""
