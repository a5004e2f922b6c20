"""Memory settings that suit a process which runs one command and ends."""

import atexit
import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def tune_memory() -> None:
    # PyTorch's import makes so many objects that looking through them all is slow. Young garbage
    # is collected as often as ever; the rest seldom, and not on the way out.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
    atexit.register(gc.freeze)
    # glibc hands large freed buffers back to the system, and each pass would fault them in again.
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_MMAP_MAX, 0)
        library.mallopt(M_TRIM_THRESHOLD, 2**30)
