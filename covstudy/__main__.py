import atexit
import gc
import os

from covstudy.cli.exit_status import catching_exits_of_libraries, glibc, reporting_errors

M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3  # From glibc's malloc.h.


def _keep_freed_memory() -> None:
    """Or each block's memory goes back to the system, and is faulted in again for the next."""
    if libc := glibc():
        libc.mallopt(M_TOP_PAD, 2**26)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at once, which a batch job's cap on memory counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # We spread blocks over the cores ourselves, and OpenBLAS's idle threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Apple's Accelerate is beyond threadpoolctl's reach, and reads this as NumPy loads it.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    # Our libraries make millions of lasting objects, which need no search for garbage.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    _keep_freed_memory()
    with reporting_errors(), catching_exits_of_libraries():
        from covstudy.cli.app import main as run_command

        run_command()


if __name__ == "__main__":
    main()
