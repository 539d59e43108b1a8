"""Pillow's process-wide settings, held as we need them only while we read images."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, ImageFile

_lock, _undo, _n_readers = threading.Lock(), ExitStack(), 0


@contextmanager
def strict_and_quiet() -> Iterator[None]:
    """Make Pillow refuse cut files, whatever another library has asked of it, and not warn.

    We list damaged and oversized files ourselves, and Pillow's warnings name no file. Threads
    share the settings, so the first to enter changes them and the last to leave puts them back.
    """
    global _n_readers
    with _lock:
        if not _n_readers:
            _undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
            warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
        if ImageFile.LOAD_TRUNCATED_IMAGES:
            _undo.callback(setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", True)
            ImageFile.LOAD_TRUNCATED_IMAGES = False
        _n_readers += 1
    try:
        yield
    finally:
        with _lock:
            _n_readers -= 1
            if not _n_readers:
                _undo.close()
