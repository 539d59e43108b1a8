"""Where work runs: this machine's threads or processes, or a Dask cluster. With progress bars."""

import os
import pickle
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal

from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from covstudy.errors import InputError

Map = Callable[..., Iterable]
Where = Literal["here", "anywhere", "processes"]

CONNECT_SECONDS = 5
PATIENCE_SECONDS = 30


class Workers:
    """Makes ordered, lazy replacements for the builtin `map`. Get one from `start`."""

    def __init__(self, jobs: int, progress: Progress, stack: ExitStack, cluster: Any) -> None:
        self._jobs, self._progress, self._stack, self._cluster = jobs, progress, stack, cluster
        self._threads = ThreadPoolExecutor(jobs)
        stack.callback(self._threads.shutdown, cancel_futures=True)

    def map(self, description: str, where: Where = "here", total: int | None = None) -> Map:
        """Return a `map` that shows its progress under `description`.

        Work that runs "here" uses threads. "anywhere" goes to the cluster if there is one, and so
        does "processes", which otherwise starts processes: slow to start, but free of the GIL.
        """

        def run(function: Callable, items: Iterable) -> Iterator:
            size = len(items) if isinstance(items, Sized) else total
            task = self._progress.add_task(description, total=size)
            for result in self._results(function, items, where):
                self._progress.advance(task)
                yield result
            self._progress.remove_task(task)

        return run

    def _results(self, function: Callable, items: Iterable, where: Where) -> Iterator:
        if self._cluster and where != "here":
            return _on_cluster(self._cluster, function, items)
        pool: Any = self._threads
        if where == "processes" and self._jobs > 1:
            # Unlike the standard pool, loky needs no `__main__` guard and takes notebook functions.
            from joblib.externals.loky import ProcessPoolExecutor

            pool = ProcessPoolExecutor(self._jobs, initializer=_leave_interrupts_to_parent)
            self._stack.callback(pool.shutdown, kill_workers=True)
        futures = _ahead(partial(pool.submit, function), items, 2 * self._jobs)
        return (future.result() for future in futures)


@contextmanager
def start(jobs: int | None, scheduler: str | None = None, quiet: bool = False) -> Iterator[Workers]:
    """Provide workers for the length of one command."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Give 1 or more, or leave it out to use all cores.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    console = Console(stderr=True)
    shown = not quiet and (console.is_terminal or console.is_jupyter)
    with ExitStack() as stack:
        # We spread blocks over the cores ourselves. A threaded BLAS would compete with that, and
        # would make the last digits depend on the number of cores.
        stack.enter_context(threadpool_limits(1, "blas"))
        cluster = stack.enter_context(_connect(scheduler)) if scheduler else None
        progress = Progress(console=console, transient=True, disable=not shown)
        if shown:
            stack.enter_context(progress)
        yield Workers(jobs or cores or 1, progress, stack, cluster)


def _ahead(submit: Callable, items: Iterable, window: int) -> Iterator:
    """Yield futures in order, with only a few submitted ahead, so that results never pile up."""
    pending: deque = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > window:
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it: pip install ".[cluster]"') from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler` and give the "
            "address that it prints, or leave out --scheduler to run on this machine."
        ) from None


def _on_cluster(client: Any, function: Callable, items: Iterable) -> Iterator:
    import cloudpickle
    from distributed import KilledWorker

    try:
        n_threads = _wait_for_threads(client)
        with warnings.catch_warnings():
            # The function holds the gallery. As a task it travels once and, unlike scattered
            # data, survives the loss of the worker that had it. Dask warns about its size.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)

        def submit(item: Any) -> Any:
            return client.submit(_call, shared, cloudpickle.dumps(item), pure=False)

        for future in _ahead(submit, items, 4 * n_threads):
            while True:
                try:
                    yield future.result(timeout=PATIENCE_SECONDS)
                    break
                except TimeoutError:
                    _wait_for_threads(client)
    except (OSError, KilledWorker, ImportError, CancelledError) as error:
        raise InputError(
            f"The Dask cluster could not finish the work ({error}). Check that the scheduler is "
            "up, and that each worker has covstudy installed and enough memory."
        ) from None


def _wait_for_threads(client: Any) -> int:
    try:
        client.wait_for_workers(1, timeout=2 * CONNECT_SECONDS)
    except TimeoutError:
        raise InputError(
            "The Dask scheduler has no workers. Start some with `dask worker ADDRESS`."
        ) from None
    return max(1, sum(client.nthreads().values()))


def _call(function: Callable, item: bytes) -> Any:
    # Items travel pickled, or Dask would look inside them for tasks and futures.
    return function(pickle.loads(item))
