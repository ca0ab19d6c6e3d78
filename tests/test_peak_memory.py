"""The measure of memory that the tests of streaming rely on."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa
from peak_memory import peak_memory

# Through `PyDLL`, calls keep the GIL, so the new thread is still waiting for it when the block ends.
NATIVE_THREAD = """
import ctypes, sys
from peak_memory import peak_memory

sys.setswitchinterval(60)
thread = ctypes.c_void_p()
enter_python = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: print("entered"))
with peak_memory():
    ctypes.PyDLL(None).pthread_create(ctypes.byref(thread), None, enter_python, None)
    ctypes.PyDLL(None).usleep(100_000)
ctypes.CDLL(None).pthread_join(thread, None)
"""


def test_it_counts_what_python_and_arrow_have_held():
    size = 10_000_000
    with peak_memory() as peak:
        bytes(size)
        pa.allocate_buffer(size)
    assert 2 * size <= peak[0] < 3 * size


def test_a_native_thread_may_enter_python_as_it_ends():
    command = [sys.executable, "-c", NATIVE_THREAD]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "entered\n"), done.stderr
