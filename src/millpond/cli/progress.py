"""Shows a run: live progress and a closing table on a terminal, plain lines in a pipe."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from millpond.cli.tables import format_table
from millpond.diagnostics import Diagnostic
from millpond.run.results import ActionResult, Observer

_METRICS = ("files", "read", "inserted", "updated", "closed")
_LONG_SECONDS = 0.5
_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def watching() -> Iterator[Observer]:
    watcher = _Terminal() if sys.stdout.isatty() and sys.stderr.isatty() else _Pipe()
    try:
        yield watcher
    finally:
        watcher.close()


class _Pipe(Observer):
    def __init__(self) -> None:
        self.results: list[ActionResult] = []

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)

    def ended(self, result: ActionResult) -> None:
        self.results.append(result)
        metrics = "".join(f" {name}={result.metrics[name]}" for name in _METRICS if name in result.metrics)
        print(f"{result.id} {result.state}{metrics} seconds={result.seconds:.2f}", flush=True)

    def close(self) -> None:
        pass


class _Terminal(_Pipe):
    def __init__(self) -> None:
        super().__init__()
        self._running: dict[str, tuple[float, Callable[[], float | None]]] = {}
        self._start = time.monotonic()
        self._over = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._painter.start()

    def started(self, action: str, progress: Callable[[], float | None]) -> None:
        self._running[action] = time.monotonic(), progress

    def ended(self, result: ActionResult) -> None:
        self._running.pop(result.id, None)
        self.results.append(result)

    def _paint(self) -> None:
        from shutil import get_terminal_size

        while not self._over.wait(0.1):
            now = time.monotonic()
            if now - self._start > _LONG_SECONDS:
                steps = [
                    f"{id_} {_bar(progress())}{now - start:.1f}s"
                    for id_, (start, progress) in list(self._running.items())
                ]
                line = f"[{len(self.results)} done] {', '.join(steps)}"
                print(_CLEAR_LINE + line[: get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._over.set()
        self._painter.join()
        names = [name for name in _METRICS if any(name in result.metrics for result in self.results)]
        rows = [
            [
                r.id,
                r.state,
                *(f"{r.metrics[name]:,}" if name in r.metrics else "" for name in names),
                f"{r.seconds:.2f}s",
            ]
            for r in self.results
        ]
        if rows:
            print(format_table(["action", "state", *names, "time"], rows, right=range(2, len(names) + 3)))


def _bar(done: float | None) -> str:
    return "" if done is None else f"[{'#' * round(done * _BAR_WIDTH):<{_BAR_WIDTH}}] "
