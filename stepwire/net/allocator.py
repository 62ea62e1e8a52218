"""Tuning of glibc's malloc for large messages."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def keep_large_buffers() -> None:
    """Stop glibc from giving a freed message back to the kernel, only to fault it in again for
    the next step. That costs a third of the rate of a wide batch or a camera frame.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 16 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
