"""Shows a run: live progress and a closing table on a terminal, plain lines in a pipe."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from millpond.cli.commands import show
from millpond.cli.json_output import print_json
from millpond.cli.tables import format_table
from millpond.diagnostics import Diagnostic
from millpond.diagnostics.wording import shortened
from millpond.run.results import ActionResult, Difference, Observer, RunResult

_METRICS = ("files", "read", "inserted", "updated", "closed", "deleted", "quarantined")
_LONG_SECONDS = 0.5
_BAR_WIDTH = 20
_CELL_WIDTH = 60
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def watching(*, streaming: bool = False, as_json: bool = False) -> Iterator[Observer]:
    is_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    watcher: _Stream | _Terminal | _Pipe
    if as_json:
        watcher = _JsonLines(streaming)
    elif streaming:
        watcher = _Stream()
    elif is_terminal:
        watcher = _Terminal()
    else:
        watcher = _Pipe()
    try:
        yield watcher
    finally:
        watcher.close()


class NotePrinter(Observer):
    """Prints warnings and notes, and nothing else."""

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        show(diagnostics)


class _Pipe(NotePrinter):
    def ended(self, result: ActionResult) -> None:
        metrics = "".join(f" {name}={result.metrics[name]}" for name in _METRICS if name in result.metrics)
        reason = f" ({result.reason})" if result.reason else ""
        print(f"{result.id} {result.state}{metrics} seconds={result.seconds:.2f}{reason}", flush=True)

    def finished(self, result: RunResult) -> None:
        self.noted(warning for action in result.actions.values() for warning in action.warnings)
        for action in result.actions.values():
            for id_, differences in action.preview.items():
                _show_preview(id_, differences)
        states = Counter(action.state for action in result.actions.values())
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items(), reverse=True)) or "no actions"
        attempt = f", attempt {result.attempt}" if result.attempt > 1 else ""
        sys.stdout.flush()
        title = f"run {result.run_id}{attempt}: {counts}" if result.run_id else "preview: nothing was published"
        print(title, file=sys.stderr)

    def close(self) -> None:
        pass


class _Stream(_Pipe):
    """Says nothing of a batch that finds nothing."""

    def ended(self, result: ActionResult) -> None:
        pass

    def finished(self, result: RunResult) -> None:
        if result.run_id:
            for action in result.actions.values():
                super().ended(action)
            super().finished(result)


class _JsonLines(_Stream):
    """Prints each run as one line of JSON."""

    def __init__(self, is_streaming: bool) -> None:
        self._is_streaming = is_streaming

    def finished(self, result: RunResult) -> None:
        if result.run_id or not self._is_streaming:
            print_json(result.to_json(), indent=None)


def _show_preview(id_: str, differences: Sequence[Difference]) -> None:
    counts = ", ".join(f"{one.total:,} {one.kind}" for one in differences)
    print(f"\n{id_}: {counts or 'no change'}")
    rows = [
        [one.kind, *("null" if cell is None else shortened(cell, _CELL_WIDTH) for cell in row)]
        for one in differences
        for row in one.sample
        if one.columns == differences[0].columns
    ]
    if rows:
        print(format_table(["", *differences[0].columns], rows))


class _Terminal(_Pipe):
    def __init__(self) -> None:
        self.results: list[ActionResult] = []
        self._running: dict[str, tuple[float, Callable[[], float | None]]] = {}
        self._start = time.monotonic()
        self._over = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._painter.start()

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            print(f"{_CLEAR_LINE}{diagnostic}", file=sys.stderr)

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

    def finished(self, result: RunResult) -> None:
        self.close()
        super().finished(result)

    def close(self) -> None:
        if self._over.is_set():
            return
        self._over.set()
        self._painter.join()
        names = [name for name in _METRICS if any(name in result.metrics for result in self.results)]
        rows = [
            [
                r.id,
                r.state,
                *(f"{r.metrics[name]:,}" if name in r.metrics else "" for name in names),
                f"{r.seconds:.2f}s",
                r.reason or "",
            ]
            for r in self.results
        ]
        if rows:
            print(format_table(["action", "state", *names, "time", ""], rows, right=range(2, len(names) + 3)))


def _bar(done: float | None) -> str:
    return "" if done is None else f"[{'#' * round(done * _BAR_WIDTH):<{_BAR_WIDTH}}] "
