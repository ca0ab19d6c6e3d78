"""Runs a server that ends with the process that started it, even if that is killed.

This file, run as a script, is the server's parent. It waits on a pipe, which the system closes when the starter dies.
"""

import json
import select
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def watched(command, *, stop=signal.SIGKILL, user=None, folder=None, log=subprocess.DEVNULL):
    """Gives a process that lives as long as the server. `folder` is its working directory, and is removed after it."""
    request = {"command": list(map(str, command)), "stop": stop, "user": user, "folder": folder and str(folder)}
    script = [sys.executable, "-I", __file__, json.dumps(request)]
    # In a session of its own, it outlives a signal to our whole process group. The block's end closes the pipe.
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True) as watchdog:
        yield watchdog


@contextmanager
def watched_process(command, **options):
    """Like `subprocess.Popen`, for a test that needs the process itself. It ends with the block, or with us."""
    with subprocess.Popen(command, **options) as process:
        script = ["sh", "-c", 'read _ || kill -s KILL "$0"', str(process.pid)]
        with subprocess.Popen(script, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
            try:
                yield process
            finally:
                process.kill()
                watchdog.communicate(b"\n")  # The process's id may be given to another from now on.


def _watch(command, stop, user, folder):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, user=user, cwd=folder) as server:
        while not select.select([sys.stdin], [], [], 0.2)[0]:
            if server.poll() is not None:
                return  # The folder stays, for its log.
        server.send_signal(stop)
    if folder:
        shutil.rmtree(folder)


if __name__ == "__main__":
    _watch(**json.loads(sys.argv[1]))
