"""Gives a run its id, finds the run that it retries, and writes its record."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote
from uuid import uuid4

from millpond.diagnostics import DataError, MillpondError, RunError
from millpond.diagnostics.row_values import stored_text, with_foreign_text_hidden
from millpond.engines.locks import locked
from millpond.run.options import RunOptions
from millpond.run.records import VERSION, RunRecord, profile_runs, read_run, record_path, run_ids
from millpond.run.results import ActionResult, Written
from millpond.run.signals import StopSignal

UNFINISHED = ("running", "failed", "interrupted", "killed")


def replace_file(path: Path, text: str) -> None:
    """Writes a file all at once, for a caller that keeps other writers out."""
    draft = path.with_name(f".{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(text, "utf-8")
    draft.replace(path)


class Recorder:
    """Holds a record's lock, by which others tell a running run from a killed one."""

    def __init__(self, state: Path, run_id: int, file: BinaryIO) -> None:
        self.id = run_id
        self.earlier = read_run(state, run_id, is_held=True)
        self.token = self.earlier.token if self.earlier else uuid4().hex
        self._path = record_path(state, run_id)
        self._file = file

    def add(self, event: str, **facts: Any) -> None:
        # The line break comes first, in case the line before was cut short.
        line = b"\n" + json.dumps({"event": event, **facts}, default=str).encode()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise RunError(f"cannot write {self._path}: {error.strerror}") from error

    def attempt(self, options: RunOptions, reference_time: datetime, profile: str) -> None:
        facts = {"token": self.token, "scope": options.scope, "engine": options.engine, "profile": profile}
        now = datetime.now(UTC)
        self.add("attempt", version=VERSION, time=now, reference_time=reference_time, key=options.key, **facts)

    def begin(self, action: str) -> None:
        self.add("begin", action=action, time=datetime.now(UTC))

    def action(self, result: ActionResult, names: Collection[str]) -> None:
        """`names` are the project's own, which a message may quote."""
        self.add(
            "action",
            id=result.id,
            state=result.state,
            started=datetime.now(UTC) - timedelta(seconds=result.seconds),
            seconds=round(result.seconds, 6),
            metrics=result.metrics,
            outputs={id_: _numbers_of(written) for id_, written in result.outputs.items()},
            reason=result.reason,
            work=result.work,
            warnings=[stored_text(one, names, may_quote_rows=True) for one in result.warnings],
            errors=[stored_text(one, names, may_quote_rows=result.may_quote_rows) for one in result.diagnostics],
        )

    def end(self, state: str) -> None:
        self.add("end", state=state, time=datetime.now(UTC))

    def discard(self) -> None:
        self._path.unlink()


def _numbers_of(written: Written) -> dict[str, Any]:
    """An expectation such as `max(name)` has a row's own text for its value."""
    numbers = {key: value for key, value in written.measures.items() if isinstance(value, int | float | Decimal)}
    return written._replace(measures=numbers)._asdict()


@contextmanager
def holding(state: Path, run_id: int, stop: StopSignal) -> Iterator[Recorder]:
    """The record of an earlier run, once no attempt of it is running."""
    with record_path(state, run_id).open("ab", buffering=0) as file:
        stop.lock(file)
        yield Recorder(state, run_id, file)


@contextmanager
def recording(state: Path, profile: str, options: RunOptions, least_id: int, stop: StopSignal) -> Iterator[Recorder]:
    """The record of the run that these options retry, or else a new one."""
    (state / "runs").mkdir(parents=True, exist_ok=True)
    pointer = _pointer(state, profile, options)
    with ExitStack() as stack:
        while True:
            with locked(state / "runs"):
                if (run_id := _retried(state, profile, options)) is None:
                    run_id = max(next_id(state), least_id)
                    record_path(state, run_id).parent.mkdir(exist_ok=True)
                    recorder = stack.enter_context(holding(state, run_id, stop))
                    replace_file(pointer, str(run_id))
                    break
            recorder = stack.enter_context(holding(state, run_id, stop))
            if options.key or not recorder.earlier or recorder.earlier.state in UNFINISHED:
                break
            stack.close()  # It has succeeded while we waited.
        yield recorder


def record_refusal(
    state: Path,
    profile: str,
    options: RunOptions,
    reference_time: datetime,
    error: MillpondError,
    names: Collection[str],
) -> None:
    """Records a run that has stopped at its check. It takes nothing from an earlier run that may yet be resumed.

    `names` are the project's own, which a message may quote.
    """
    found = (with_foreign_text_hidden(one, error) for one in error.diagnostics)
    errors = [stored_text(one, names, may_quote_rows=isinstance(error, DataError)) for one in found]
    with suppress(OSError, RunError):  # The mistake matters more than its record.
        (state / "runs").mkdir(parents=True, exist_ok=True)
        with locked(state / "runs"):
            run_id = next_id(state)
            record_path(state, run_id).parent.mkdir(exist_ok=True)
            with holding(state, run_id, StopSignal()) as recorder:
                recorder.attempt(options, reference_time, profile)
                recorder.add("refusal", errors=errors)
                recorder.end("failed")


def is_last_started(state: Path, run_id: int) -> bool:
    """Whether no later run, of any profile, has come past its check."""
    later = (read_run(state, other) for other in takewhile(lambda other: other > run_id, run_ids(state)))
    return all(record and record.refusal for record in later)


def next_id(state: Path) -> int:
    return next(run_ids(state), 0) + 1


def last_unfinished(state: Path, profile: str) -> RunRecord | None:
    """The profile's very last run, if it has not succeeded."""
    record = next(profile_runs(state, profile), None)
    return record if record and record.state in UNFINISHED else None


def _pointer(state: Path, profile: str | None, options: RunOptions) -> Path:
    """The file that names a profile's last run with this key, or with these options. Format 1 had no profile."""
    digest = hashlib.sha256(json.dumps(options.key or options.scope, sort_keys=True).encode()).hexdigest()
    return state / "runs" / "last" / (f"{digest[:32]}-{quote(profile, safe='')}" if profile else digest[:32])


def _retried(state: Path, profile: str, options: RunOptions) -> int | None:
    if options.key or options.resume or options.resume_alike:
        if not (pointer := _pointer(state, profile, options)).exists():
            pointer = _pointer(state, None, options)
        with suppress(FileNotFoundError, ValueError):
            run_id = int(pointer.read_text("ascii"))
            record = read_run(state, run_id)
            if options.key and record_path(state, run_id).exists():
                return run_id
            if record and record.state in UNFINISHED and record.scope == options.scope:
                return run_id
    return None
