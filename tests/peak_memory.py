"""Measures the most memory that Python and Arrow hold. An engine has a limit of its own."""

import ctypes
import tracemalloc
from contextlib import contextmanager

import pyarrow as pa

_RAW_DOMAIN = 0
_ALLOCATOR = ctypes.c_void_p * 5  # PyMemAllocatorEx
_POOLS = []
"""A pool must outlive its buffers."""


def _start_tracing():
    """Traces Python's objects, but not the raw allocator, which threads call without holding the GIL.

    A native thread, such as gRPC's in a Spark client, calls it each time that it enters Python. It then waits for the
    GIL inside tracemalloc's hook, and crashes the process if tracing stops meanwhile.
    https://github.com/python/cpython/issues/128679
    """
    untraced = _ALLOCATOR()
    ctypes.pythonapi.PyMem_GetAllocator(_RAW_DOMAIN, untraced)
    tracemalloc.start()
    ctypes.pythonapi.PyMem_SetAllocator(_RAW_DOMAIN, untraced)


@contextmanager
def peak_memory():
    """Gives a list, which holds the peak in bytes once the block has ended."""
    found = []
    default = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(default)
    _POOLS.append(pool)
    pa.set_memory_pool(pool)
    _start_tracing()
    try:
        yield found
        found.append(tracemalloc.get_traced_memory()[1] + pool.max_memory())
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(default)
