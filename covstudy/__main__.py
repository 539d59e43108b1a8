import atexit
import gc
import os
import sys


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at once, which a batch job's cap on memory counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # We spread blocks over the cores ourselves, and OpenBLAS's idle threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Our libraries make millions of lasting objects, which need no search for garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        from covstudy import cli
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    cli.main()


if __name__ == "__main__":
    main()
