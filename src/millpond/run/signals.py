"""Stops a run at Ctrl-C or SIGTERM: at once while it computes, and only afterwards while it publishes."""

from __future__ import annotations

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from millpond.engines.locks import try_lock

_POLL_SECONDS = 0.02
_WATCH_SECONDS = 0.1


class StopSignal:
    """Tells a run that it has been asked to stop, and decides when that may interrupt it."""

    def __init__(self) -> None:
        self.is_asked = False
        self._signals = 0
        self._computing: set[threading.Thread] = set()

    @contextmanager
    def listening(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """`interrupt` ends the engine's queries. A program that has handlers of its own keeps its signals."""
        usual = (signal.SIG_DFL, signal.default_int_handler)
        is_main = threading.current_thread() is threading.main_thread()
        numbers = {n for n in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(n) in usual}
        with ExitStack() as stack:
            reader, writer = map(stack.enter_context, socket.socketpair())
            watcher = threading.Thread(target=self._watch, args=(reader, numbers, interrupt), daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(writer.shutdown, socket.SHUT_WR)
            if numbers:
                writer.setblocking(False)
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    def _watch(self, reader: socket.socket, numbers: set[int], interrupt: Callable[[], None]) -> None:
        """A handler has to wait for the main thread to come out of a query, and reaches no other thread."""
        reader.settimeout(_WATCH_SECONDS)
        while True:
            with suppress(TimeoutError):
                if not (received := reader.recv(64)):
                    return
                if numbers.intersection(received):
                    self.is_asked = True
            if self.is_asked and self._computing:
                interrupt()

    def _handle(self, *_: object) -> None:
        self.is_asked = True
        self._signals += 1
        if threading.main_thread() in self._computing or self._signals > 1:
            raise KeyboardInterrupt

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that can be dropped at any point."""
        try:
            self._computing.add(threading.current_thread())
            self.check()
            yield
        finally:
            self._computing.discard(threading.current_thread())
        self.check()

    def check(self) -> None:
        if self.is_asked:
            raise KeyboardInterrupt

    def lock(self, file: IO[Any], *, shared: bool = False) -> None:
        """Waits for a lock that lasts until the file is closed. A blocking call could not be stopped in a thread."""
        while not try_lock(file, shared=shared):
            self.check()
            time.sleep(_POLL_SECONDS)
