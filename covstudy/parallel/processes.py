"""Processes that help this one with work that holds the GIL."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import resource_tracker
from queue import SimpleQueue
from typing import Any

from covstudy.core.errors import InputError

ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ],
    "1",
)
# Otherwise glibc hands each batch's memory back to the system, and faults it in again for the next.
KEEP_FREED_MEMORY = {"MALLOC_TOP_PAD_": str(2**26)}


@contextmanager
def with_helpers(function: Callable, n_helpers: int) -> Iterator[Callable]:
    """Yield `function` for several threads to call. Each call runs in a process that is free.

    This process is one of those: it is at work while the helpers are still starting.
    """
    with _helpers(function, n_helpers) as in_a_helper:
        free: SimpleQueue[Callable] = SimpleQueue()
        for place in [*[in_a_helper] * n_helpers, function]:
            free.put(place)

        def call(item: Any) -> Any:
            place = free.get()
            try:
                return place(item)
            finally:
                free.put(place)

        yield call


@contextmanager
def _helpers(function: Callable, n_helpers: int) -> Iterator[Callable]:
    # Unlike the standard pool, loky needs no `__main__` guard and takes notebook functions.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        n_helpers,
        initializer=_follow_parent,
        initargs=[os.getpid()],
        env=ONE_THREAD | KEEP_FREED_MEMORY,
    )
    latest: deque[Future] = deque(maxlen=1)

    def submit(item: Any) -> Future:
        latest.append(pool.submit(function, item))
        return latest[0]

    try:
        # Submitting may start processes. Ctrl-C cannot cut that short in another thread.
        with ThreadPoolExecutor(1, initializer=_hold_interrupts) as aside:
            yield lambda item: aside.submit(submit, item).result().result()
    except BrokenExecutor:
        raise InputError(
            "A worker process was killed, probably for want of memory. Try fewer --jobs."
        ) from None
    finally:
        # loky prints a traceback if it is stopped while a task has yet to enter its queue.
        while latest and not (latest[0].running() or latest[0].done()):
            time.sleep(0.01)
        pool.shutdown(kill_workers=True)


def _hold_interrupts() -> None:
    """Keep Ctrl-C from the processes that this thread starts, even while they import."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # Started later, it would lift the block.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
