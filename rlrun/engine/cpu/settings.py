"""Process-wide settings that CPU speed depends on."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_HEAP_BLOCK = 32 << 20  # the most that glibc accepts


@contextlib.contextmanager
def configure_cpu(threads: int) -> Iterator[None]:
    """Use `threads` threads for a while, and keep freed memory for the next step."""
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its activations to the kernel and faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * _LARGEST_HEAP_BLOCK)
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous)
