"""Time covstudy beside a peer or a floor, and print a Markdown table.

Everything runs once, in a new process and from an empty covstudy cache. A command's time is that
of its whole process, and so is the time of what it is set against. A function's time leaves out
start-up and the import of its module. Peak memory is the sum over the process tree. The ratio
and the memory are the command's, where there is one.
"""

import argparse
import fnmatch
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.cases import cases
from benchmarks.options import option_cases
from benchmarks.tasks import ABSENT, Call, Case, Command

OPT_IN = "embeddings"
HEADER = "Case | Input | Command, s | Function, s | Peak, MB | Against | Its s | Its MB | Ratio"


class Timing(NamedTuple):
    seconds: float
    megabytes: float


class AbsentError(Exception):
    """A case needs an extra or a model that is not here."""


def execute(task: Call | Command, folder: Path) -> Timing:
    """Run a task in `folder`. One that prints a number last has timed itself."""
    with TemporaryDirectory(dir=folder) as scratch:
        places = {"COVSTUDY_CACHE": scratch, "PYTHONPATH": str(Path(__file__).parents[1])}
        arguments = [part.replace("OUT", f"{scratch}/out") for part in task.python_arguments()]
        log, sizes, ended = Path(scratch, "log"), [0], threading.Event()
        with log.open("w") as file:
            start = time.perf_counter()
            process = psutil.Popen(
                [sys.executable, *arguments],
                cwd=folder,
                env=os.environ | places,
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        threading.Thread(target=watch_memory, args=(process, sizes, ended), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        if os.waitstatus_to_exitcode(status) == ABSENT:
            raise AbsentError(log.read_text().splitlines()[-1])
        if status:
            sys.exit(f"{task} failed:\n{log.read_text()}")
        if isinstance(task, Call):
            with suppress(ValueError):
                seconds = float(log.read_text().split()[-1])
    # Sampling can miss a brief peak, which the system records for the largest process alone.
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(seconds, max(largest, *sizes) / 1e6)


execute_once = cache(execute)  # Inputs, and what several cases are set against.


def watch_memory(process: psutil.Process, sizes: list[int], ended: threading.Event) -> None:
    while not ended.wait(0.1):
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            sizes.append(sum(member.memory_info().rss for member in tree))


def row(name: str, case: Case, folder: Path) -> list[str]:
    command, function = (
        execute(task, folder) if task else None for task in (case.command, case.function)
    )
    ours, other = command or function, execute_once(case.other, folder)
    assert ours
    ratio = other.seconds / ours.seconds
    return [
        name,
        case.input,
        *(f"{timing.seconds:.3g}" if timing else "" for timing in (command, function)),
        f"{ours.megabytes:,.0f}",
        case.against,
        f"{other.seconds:,.0f}" if other.seconds >= 100 else f"{other.seconds:.3g}",
        f"{other.megabytes:,.0f}",
        f"{ratio:,.1f}x as fast" if ratio >= 1 else f"{1 / ratio:,.1f}x as long",
    ]


def main() -> None:
    known = list(cases(large=False, n_images=0))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="CASE",
        help=f"{', '.join(known)}; or a pattern, such as '*:*' for every option or 'sweep:*' for "
        f"those of one command. Default: all but {OPT_IN} and the options.",
    )
    parser.add_argument("--size", choices=["small", "large"], default="small")
    parser.add_argument(
        "--images",
        type=int,
        default=50_000,
        metavar="N",
        help=f"For {OPT_IN}. Default 50,000, which take about 1 GB of temporary files.",
    )
    options = parser.parse_args()
    large, patterns = options.size == "large", options.names or [n for n in known if n != OPT_IN]
    every, remarks = cases(large, options.images) | option_cases(large), []
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(every, pattern)]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(every)}")

    print(f"| {HEADER} |\n|{' --- |' * (HEADER.count('|') + 1)}", flush=True)
    with TemporaryDirectory(prefix="covstudy-benchmarks-") as temporary:
        folder = Path(temporary)
        for name in (name for pattern in patterns for name in fnmatch.filter(every, pattern)):
            try:
                for need in every[name].needs:
                    execute_once(need, folder)
                print(f"| {' | '.join(row(name, every[name], folder))} |", flush=True)
            except AbsentError as absent:
                remarks.append(f"`{name}` is left out. {absent}")
    for remark in remarks:
        print(f"\n{remark}")


if __name__ == "__main__":
    main()
