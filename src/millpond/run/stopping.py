"""Stops a run at Ctrl-C or SIGTERM: at once while it computes, and only afterwards while it publishes."""

from __future__ import annotations

import fcntl
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

_POLL_SECONDS = 0.02


class Stop:
    def __init__(self) -> None:
        self.is_asked = False
        self._is_safe = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A program that has handlers of its own, or that calls from another thread, keeps its signals."""
        usual = (signal.SIG_DFL, signal.default_int_handler)
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(n) in usual]
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, *_: object) -> None:
        insists, self.is_asked = self.is_asked, True
        if self._is_safe or insists:
            raise KeyboardInterrupt

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that can be dropped at any point."""
        is_main = threading.current_thread() is threading.main_thread()
        try:
            self._is_safe |= is_main
            self.check()
            yield
        finally:
            self._is_safe &= not is_main
        self.check()

    def check(self) -> None:
        if self.is_asked:
            raise KeyboardInterrupt

    def lock(self, file: IO[Any], *, shared: bool = False) -> None:
        """Waits for a lock that lasts until the file is closed. A blocking call could not be stopped in a thread."""
        while not try_lock(file, shared=shared):
            self.check()
            time.sleep(_POLL_SECONDS)


def try_lock(file: IO[Any], *, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
