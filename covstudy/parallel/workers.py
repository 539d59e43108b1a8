"""Where work runs: this machine's threads or processes, or a Dask cluster. With progress bars."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, Literal

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from bic import Map, spreading
from covstudy.core.errors import InputError
from covstudy.core.machine import usable_cores
from covstudy.core.opencv import cv2
from covstudy.parallel.cluster import connect, run_on
from covstudy.parallel.processes import with_helpers

Where = Literal["here", "anywhere", "processes"]


class Workers:
    """Makes ordered, lazy replacements for the builtin `map`. Get one from `start`."""

    def __init__(self, jobs: int, progress: Progress, stack: ExitStack, cluster: Any) -> None:
        self._jobs, self._progress, self._stack, self._cluster = jobs, progress, stack, cluster
        self._threads = ThreadPoolExecutor(jobs)
        stack.callback(self._threads.shutdown, cancel_futures=True)
        stack.enter_context(spreading(self._threads.map))

    def map(self, description: str, where: Where = "here", total: int | None = None) -> Map:
        """Return a `map` that shows its progress under `description`.

        Work that runs "here" uses threads. "anywhere" goes to the cluster if there is one, and so
        does "processes", which otherwise starts helpers: slow to start, but free of the GIL.
        """

        def run(function: Callable, items: Iterable) -> Iterator:
            size = len(items) if isinstance(items, Sized) else total
            task = self._progress.add_task(escape(description), total=size)
            for result in self._results(function, items, where):
                self._progress.advance(task)
                yield result
            self._progress.remove_task(task)

        return run

    def _results(self, function: Callable, items: Iterable, where: Where) -> Iterator:
        if self._cluster and where != "here":
            return run_on(self._cluster, function, items, ahead)
        if where == "processes" and self._jobs > 1:
            return self._stack.enter_context(closing(self._in_processes(function, items)))
        return self._in_threads(function, items, 2 * self._jobs)

    def _in_threads(self, function: Callable, items: Iterable, window: int) -> Iterator:
        futures = ahead(partial(self._threads.submit, function), items, window)
        return (future.result() for future in futures)

    def _in_processes(self, function: Callable, items: Iterable) -> Generator:
        with with_helpers(function, self._jobs - 1) as shared:
            # This process gets far ahead while the first results wait for the helpers to start.
            yield from self._in_threads(shared, items, 4 * self._jobs)


@contextmanager
def start(jobs: int | None, scheduler: str | None = None, quiet: bool = False) -> Iterator[Workers]:
    """Provide workers for the length of one command."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Give 1 or more, or leave it out to use all cores.")
    console = Console(stderr=True, force_jupyter=False)  # Bars in a notebook would need ipywidgets.
    shown = not quiet and console.is_terminal and "ipykernel" not in sys.modules
    with ExitStack() as stack:
        # We spread blocks over the cores ourselves. A threaded BLAS would compete with that, and
        # would make the last digits depend on the number of cores.
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # Or OpenCV would use every core, whatever --jobs says.
        cluster = stack.enter_context(connect(scheduler)) if scheduler else None
        progress = Progress(console=console, transient=True, disable=not shown)
        if shown:
            stack.enter_context(progress)
        yield Workers(jobs or usable_cores(), progress, stack, cluster)


def ahead(submit: Callable, items: Iterable, window: int) -> Iterator:
    """Yield futures in order, with only a few submitted ahead, so that results never pile up."""
    pending: deque = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > window:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
