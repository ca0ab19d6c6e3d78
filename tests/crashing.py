"""Runs `millpond` in real processes that die at a chosen step, or that meet a full disk.

As a script it reads one JSON request a line, and forks for each, so that only the first pays for the imports.
"""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

_CHANGES = {"os.rename", "os.remove", "os.link", "os.truncate", "ctypes.dlsym"}


class Crasher:
    def __init__(self, process):
        self._process = process

    def run(self, *commands, kill_at=None, file_bytes=None):
        """Starts the commands at once. Gives the status and output of each; -9 if it came to step `kill_at`."""
        request = {"commands": [list(map(str, one)) for one in commands], "kill_at": kill_at, "file_bytes": file_bytes}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def crasher():
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as one:
        yield Crasher(one)


def _die_at(step):
    """A step is the moment before anything changes on disk outside the scratch folder."""
    from millpond.run.recording import Recorder

    left = [step]

    def count():
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        paths = [str(one) for one in arguments[:2] if isinstance(one, str | os.PathLike)]
        is_scratch = paths and all("scratch" in path or not os.path.isabs(path) for path in paths)  # noqa: PTH117
        if event in _CHANGES and not is_scratch:
            count()

    def wrap(owner, name):
        inner = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: (count(), inner(*given, **named))[1])

    sys.addaudithook(audit)
    wrap(Recorder, "add")


def _child(arguments, kill_at, file_bytes, errors):
    from millpond.cli import main

    os.dup2(errors, 1)
    os.dup2(errors, 2)
    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if kill_at is not None:
        _die_at(kill_at)
    try:
        status = main(arguments)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 99
    sys.stdout.flush()
    os._exit(status)


def _serve():
    from importlib import import_module

    for module in ("duckdb", "pyarrow.parquet", "millpond.run.launch", "millpond.run.repair.rollback"):
        import_module(module)
    for module in ("project.project", "actions.copy", "actions.custom_data_frame", "stores.files.formats.csv"):
        import_module(f"millpond.{module}")
    for request in map(json.loads, sys.stdin):
        children = []
        for arguments in request["commands"]:
            reader, writer = os.pipe()
            if not (child := os.fork()):
                _child(arguments, request["kill_at"], request["file_bytes"], writer)
            os.close(writer)
            children.append((child, reader))
        replies = []
        for child, reader in children:
            with os.fdopen(reader) as pipe:
                shown = pipe.read()
            replies.append([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), shown])
        print(json.dumps(replies), flush=True)


if __name__ == "__main__":
    _serve()
