"""Notices new input while the server runs, and works it in."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from millpond.diagnostics import MillpondError
from millpond.stores.store import Lake

LOOK_SECONDS = 1.0
RETRY_SECONDS = 60.0
_IDLE_FACTOR = 4


class RefreshThread:
    """A thread that does a job for the data objects that have changed. Those that come meanwhile go together."""

    def __init__(self, job: Callable[[set[str]], None], pause: float = 0) -> None:
        self._job = job
        self._pause = pause
        self._pending: set[str] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._last_seconds = 0.0
        self.has_failed = False

    def start(self) -> None:
        self._thread.start()

    def add(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._pending.update(ids)
            self._wake.set()

    def repeat(self, closing: ExitStack, ids: Sequence[str], seconds: float | None = None) -> None:
        """Adds these ids again and again, until `closing` ends. A job that takes long is repeated less often."""
        ended = threading.Event()

        def tick() -> None:
            while not ended.wait(max(seconds or LOOK_SECONDS, _IDLE_FACTOR * self._last_seconds)):
                self.add(ids)

        threading.Thread(target=tick, daemon=True).start()
        closing.callback(ended.set)

    def _take(self) -> set[str]:
        with self._lock:
            self._wake.clear()
            ids = self._pending
            self._pending = set()
        return ids

    def close(self) -> None:
        self._stop.set()
        self._wake.set()
        self._thread.join()

    def _work(self) -> None:
        ids: set[str] = set()
        while not (self._stop.is_set() and not self._pending):
            if not self._stop.is_set():
                self._wake.wait(RETRY_SECONDS if ids else None)
            if not (ids := ids | self._take()):
                continue
            start = time.monotonic()
            try:
                self._job(ids)
                ids = set()
                self.has_failed = False
            except Exception as error:
                self.has_failed = True
                trace = None if isinstance(error, MillpondError | OSError) else error
                logging.getLogger(__name__).error("%s\n  the next input brings another try", error, exc_info=trace)
            self._last_seconds = RETRY_SECONDS / _IDLE_FACTOR if ids else time.monotonic() - start
            self._stop.wait(self._pause)


class Watcher:
    """Looks at local files every second. Any other data object counts as changed after each `interval`."""

    def __init__(self, lake: Lake, ids: Iterable[str], interval: float) -> None:
        self._places = {id_: lake.store(id_).location(lake) for id_ in ids}
        self._interval = interval
        self._start = time.monotonic()
        self._seen: dict[str, Hashable] = {}
        self._stop = threading.Event()

    def take_baseline(self) -> None:
        """Notes the present state, from which changes are reported."""
        self._seen = self._look()

    def start(self, closing: ExitStack, *threads: RefreshThread) -> None:
        """Tells the threads of each change, until `closing` ends."""
        threading.Thread(target=self._watch, args=[threads], daemon=True).start()
        closing.callback(self._stop.set)

    def _watch(self, threads: Sequence[RefreshThread]) -> None:
        pause = LOOK_SECONDS
        while not self._stop.wait(pause):
            start = time.monotonic()
            before = self._seen
            self._seen = self._look()
            pause = max(LOOK_SECONDS, 20 * (time.monotonic() - start))
            if ids := {id_ for id_, state in self._seen.items() if state != before[id_]}:
                for thread in threads:
                    thread.add(ids)

    def _look(self) -> dict[str, Hashable]:
        period = (time.monotonic() - self._start) // self._interval
        return {id_: (isinstance(place, Path) and _state(place)) or period for id_, place in self._places.items()}


def _state(place: Path) -> frozenset[tuple[str, int, int]]:
    folder = place / "_delta_log" if (place / "_delta_log").is_dir() else place
    files = [f"{inner}/{name}" for inner, _, names in os.walk(folder) for name in names] or [str(place)]
    found = set()
    for file in files:
        with suppress(OSError):
            status = Path(file).stat()
            found.add((file, status.st_mtime_ns, status.st_size))
    return frozenset(found)
