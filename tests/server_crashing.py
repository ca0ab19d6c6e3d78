"""Like crashing.py, but a step is the moment before or after a request that may change something on a server."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import crashing


@contextmanager
def server_crasher():
    """Its processes have the environment as it is now."""
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as one:
        yield crashing.Crasher(one)


def _die_at(step):
    from millpond.stores.files.disks.remote import AzureContainer, Bucket
    from millpond.stores.tables.jdbc.postgres import PostgresSession

    steps = itertools.count()

    def count():
        if next(steps) >= step:
            os.kill(os.getpid(), signal.SIGKILL)

    def wrap(owner, name, counts=lambda *_: True, and_after=False):
        inner = getattr(owner, name)

        def outer(*given, **named):
            if is_step := counts(*given):
                count()
            result = inner(*given, **named)
            if is_step and and_after:
                count()
            return result

        setattr(owner, name, outer)

    for name in ("write", "put", "rename", "delete"):
        wrap(Bucket, name)
    wrap(AzureContainer, "create", and_after=True)
    wrap(Bucket, "create", and_after=True)
    wrap(PostgresSession, "execute", lambda session, statement: not statement.startswith("SET"))
    wrap(PostgresSession, "commit", lambda session: getattr(session, "has_inserted", False), and_after=True)
    wrap(PostgresSession, "insert", lambda session, *_: setattr(session, "has_inserted", True))


if __name__ == "__main__":
    crashing._die_at = _die_at
    crashing._serve()
