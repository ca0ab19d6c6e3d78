"""Reads the records of runs. A record is a file of JSON lines that only ever grows, and holds no rows or secrets."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from millpond.diagnostics import RunError, refuse_newer
from millpond.engines.locks import try_lock
from millpond.run.results import State, Written

VERSION = 2
RUNS_PER_FOLDER = 1000
RunState = Literal["running", "succeeded", "failed", "interrupted", "killed", "rolled back"]


class ActionRecord(NamedTuple):
    """What a run's record says of one action."""

    id: str
    state: State
    attempt: int
    started: datetime
    seconds: float
    metrics: Mapping[str, int]
    outputs: Mapping[str, Written]
    reason: str | None
    warnings: list[str]
    errors: list[str]
    work: str | None = None
    """`none`, `changes` or `all`. Records of format 1 do not say."""


@dataclass
class AttemptRecord:
    """One start of a run. A run that was resumed or retried has several."""

    number: int
    started: datetime
    ended: datetime
    """For one that is running or was killed, the last time that it recorded."""
    actions: dict[str, ActionRecord] = field(default_factory=dict)
    begun: dict[str, datetime] = field(default_factory=dict)
    """When each action began. Records of format 1 do not say."""
    announced: set[tuple[str, str]] = field(default_factory=set)
    """Each action and output that was about to be published."""
    published: set[tuple[str, str]] = field(default_factory=set)
    """Those of them whose rows are known to have been."""


@dataclass
class RunRecord:
    """What is recorded of one run, over all its attempts."""

    id: int
    token: str
    """Unique among all runs anywhere. It is in the marks that the run publishes."""
    scope: dict[str, Any]
    """Its `name`, `feed`, `partition_values` and `full_refresh`."""
    engine: str
    started: datetime
    first_reference_time: datetime
    reference_time: datetime
    """Of its last attempt."""
    attempts: int = 0
    state: RunState = "killed"
    ended: datetime | None = None
    actions: dict[str, ActionRecord] = field(default_factory=dict)
    """Each as its last attempt left it, in the order in which they ended."""
    writes: list[dict[str, Any]] = field(default_factory=list)
    """What it was about to publish, and where each output stood before."""
    profile: str | None = None
    """Records of format 1 do not say."""
    undone: set[str] = field(default_factory=set)
    """The actions whose writes a rollback has undone."""
    history: list[AttemptRecord] = field(default_factory=list)
    """Its attempts, the first one first."""
    key: str | None = None
    """What its caller, such as the scheduler, knows it by."""
    refusal: list[str] = field(default_factory=list)
    """The errors for which it stopped at its check. Such a run has nothing to resume or to undo."""

    def belongs_to(self, profile: str) -> bool:
        return self.profile in (None, profile)


def record_path(state: Path, run_id: int) -> Path:
    return state / "runs" / str(run_id // RUNS_PER_FOLDER) / f"{run_id}.jsonl"


def run_ids(state: Path) -> Iterator[int]:
    """The newest first. Only the folders that it comes to are listed."""
    for folder in _numbers(state / "runs"):
        yield from _numbers(state / "runs" / str(folder))


def _numbers(folder: Path) -> list[int]:
    names = (path.name.removesuffix(".jsonl") for path in folder.iterdir()) if folder.is_dir() else ()
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def recent_runs(state: Path, limit: int | None = 100) -> list[RunRecord]:
    """The last runs under a state folder, the newest first. It changes nothing."""
    return list(islice(filter(None, (read_run(state, run_id) for run_id in run_ids(state))), limit))


def profile_runs(state: Path, profile: str | None, *, with_refused: bool = False) -> Iterator[RunRecord]:
    """The runs of one profile, or of all, the newest first. Those that stopped at their check are left out."""
    for record in filter(None, (read_run(state, run_id) for run_id in run_ids(state))):
        if (profile is None or record.belongs_to(profile)) and (with_refused or not record.refusal):
            yield record


def read_run(state: Path, run_id: int, *, is_held: bool = False) -> RunRecord | None:
    """`is_held` says that the caller has the record's lock."""
    path = record_path(state, run_id)
    try:
        with path.open("rb") as file:
            is_running = not is_held and not try_lock(file, shared=True)
            lines = file.read().splitlines()
    except FileNotFoundError:
        return None
    record = None
    try:
        for entry in _entries(lines):
            refuse_newer(entry.get("version", VERSION), VERSION, path)
            if entry["event"] == "attempt":
                record = _attempted(record, run_id, entry)
            elif record:
                _apply(record, entry)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RunError(f"{path} is damaged: {error!r}", hint="delete it; it holds no cursor") from error
    if record and is_running and record.state == "killed":
        record.state = "running"
    return record


def _entries(lines: list[bytes]) -> Iterator[Any]:
    for line in lines:
        try:
            yield json.loads(line)
        except ValueError:  # A full disk cuts a line short. What it was to announce did not happen.
            continue


def _attempted(record: RunRecord | None, run_id: int, entry: dict[str, Any]) -> RunRecord:
    time = datetime.fromisoformat(entry["time"])
    reference = datetime.fromisoformat(entry["reference_time"])
    record = record or RunRecord(run_id, entry["token"], entry["scope"], entry["engine"], time, reference, reference)
    record.profile = entry.get("profile")
    record.key = entry.get("key")
    record.attempts += 1
    record.history.append(AttemptRecord(record.attempts, time, time))
    record.reference_time = reference
    record.state = "killed"
    record.ended = None
    return record


def _apply(record: RunRecord, entry: dict[str, Any]) -> None:
    attempt = record.history[-1]
    if entry["event"] == "write":
        record.writes.append(entry)
        if "output" in entry:
            attempt.announced.add((entry.get("by", entry["action"]), entry["output"]))
    elif entry["event"] == "published":
        attempt.published.add((entry["action"], entry["output"]))
    elif entry["event"] == "begin":
        attempt.begun[entry["action"]] = attempt.ended = datetime.fromisoformat(entry["time"])
    elif entry["event"] == "refusal":
        record.refusal = entry["errors"]
    elif entry["event"] == "end":
        record.state = entry["state"]
        record.ended = datetime.fromisoformat(entry["time"])
        attempt.ended = record.ended
    elif entry["event"] == "rollback":
        record.state = "rolled back"
        record.undone.update(entry.get("actions", record.actions))
    elif entry["event"] == "action":
        record.actions.pop(entry["id"], None)
        action = ActionRecord(
            entry["id"],
            entry["state"],
            record.attempts,
            datetime.fromisoformat(entry["started"]),
            entry["seconds"],
            entry["metrics"],
            {id_: Written(**written) for id_, written in entry["outputs"].items()},
            entry["reason"],
            entry["warnings"],
            entry["errors"],
            entry.get("work"),
        )
        record.actions[action.id] = attempt.actions[action.id] = action
        attempt.ended = max(attempt.ended, action.started + timedelta(seconds=action.seconds))
