"""Runs, schedules, releases and coordinators, ready to be shown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from millpond import oozie
from millpond.catalog.redaction import without_data
from millpond.deploy.release.home import Release, deploy_homes, home_of
from millpond.deploy.schedule.status import ScheduleStatus, is_running, status
from millpond.model import Pipeline
from millpond.project import Project
from millpond.project.deployment.schedules import Schedule, read_schedules
from millpond.run.records import ActionRecord, AttemptRecord, RunRecord, profile_runs


class ActionEntry(NamedTuple):
    """One action in one attempt of a run."""

    run: RunRecord
    attempt: AttemptRecord
    action: ActionRecord
    state: str
    """As recorded, or `running` or `killed` for one that has begun and not ended."""
    errors: list[str]
    warnings: list[str]
    outputs: dict[str, str]
    """By id, `published`, `unchanged`, `not published`, `maybe published` or `rolled back`."""

    @property
    def ended(self) -> datetime:
        return self.action.started + timedelta(seconds=self.action.seconds)

    def rows(self, output: str) -> int | None:
        rows = self.action.outputs[output].measures.get("records_written") if output in self.action.outputs else None
        return rows if isinstance(rows, int) else None


@dataclass
class RunEntry:
    """One run, as the catalog shows it."""

    record: RunRecord
    action_runs: list[ActionEntry]

    @cached_property
    def states(self) -> Counter[str]:
        """How many actions its last attempts have left in each state."""
        return Counter(sorted({one.action.id: one.state for one in self.action_runs}.values()))

    @cached_property
    def written(self) -> int:
        return sum(action_run.rows(id_) or 0 for action_run in self.action_runs for id_ in action_run.action.outputs)

    @cached_property
    def seconds(self) -> float:
        """The time of all its attempts, without the pauses between them."""
        return sum(map(_seconds, self.record.history))

    @property
    def errors(self) -> list[str]:
        """Why its last attempt failed."""
        last = (one for one in self.action_runs if one.attempt is self.record.history[-1])
        return [*self.record.refusal, *(error for one in last for error in one.errors)]

    def bar(self, action_run: ActionEntry) -> tuple[float, float]:
        """Its start and its length, in percent of the run."""
        attempt = action_run.attempt
        before = sum(map(_seconds, self.record.history[: attempt.number - 1]))
        start = before + max((action_run.action.started - attempt.started).total_seconds(), 0)
        whole = self.seconds or 1
        return round(start * 100 / whole, 2), round(action_run.action.seconds * 100 / whole, 2)


def _seconds(attempt: AttemptRecord) -> float:
    return (attempt.ended - attempt.started).total_seconds()


class RunHistory:
    """Everything is the newest first. Measures and partition values come from the data, and so are never shown."""

    def __init__(self, project: Project, limit: int, names: Collection[str]) -> None:
        self.limit = limit
        records = islice(profile_runs(project.state, project.workspace.profile, with_refused=True), limit)
        self.runs = [RunEntry(record, list(_action_runs(record, project.pipeline, names))) for record in records]
        self.of_action: dict[str, list[ActionEntry]] = defaultdict(list)
        self.of_output: dict[str, list[ActionEntry]] = defaultdict(list)
        """Those that have published to it, or tried to."""
        for action_run in (action_run for run in self.runs for action_run in reversed(run.action_runs)):
            self.of_action[action_run.action.id].append(action_run)
            for id_ in action_run.outputs:
                self.of_output[id_].append(action_run)

    def writes(self, id_: str) -> list[ActionEntry]:
        """Those that have published rows to a data object, and were not undone."""
        return [one for one in self.of_output.get(id_, ()) if one.outputs[id_] == "published"]

    def with_key(self, key: str) -> RunEntry | None:
        """The last run that was started under this key."""
        return next((run for run in self.runs if run.record.key == key), None)

    def problem_runs(self, actions: Iterable[str]) -> list[ActionEntry]:
        """The last runs of these actions that failed or warned, the failures first."""
        last = (self.of_action[id_][0] for id_ in actions if id_ in self.of_action)
        return sorted(
            (action_run for action_run in last if action_run.errors or action_run.warnings),
            key=lambda action_run: not action_run.errors,
        )


def _action_runs(record: RunRecord, pipeline: Pipeline, names: Collection[str]) -> Iterator[ActionEntry]:
    for attempt in record.history:
        is_running = record.state == "running" and attempt is record.history[-1]
        unended = [
            ActionRecord(id_, "cancelled", attempt.number, started, 0, {}, {}, None, [], [])
            for id_, started in attempt.begun.items()
            if id_ not in attempt.actions
        ]
        for action in sorted([*attempt.actions.values(), *unended], key=lambda action: action.started):
            state: str = action.state
            if action.id not in attempt.actions:
                state = "running" if is_running else "killed"
            errors = [without_data(text, names, action) for text in action.errors]
            warnings = [without_data(text, names, action) for text in action.warnings]
            declared = pipeline.actions[action.id].outputs if action.id in pipeline.actions else ()
            ids = action.outputs if state in ("succeeded", "skipped") else declared
            outputs = {id_: _fate(record, attempt, action, id_) for id_ in ids}
            yield ActionEntry(record, attempt, action, state, errors, warnings, outputs)


def _fate(record: RunRecord, attempt: AttemptRecord, action: ActionRecord, output: str) -> str:
    """What has become of one output of an action."""
    write = (action.id, output)
    is_told = bool(attempt.begun)  # Format 1 does not record each publication.
    if write in attempt.published or (not is_told and output in action.outputs):
        return "rolled back" if action.id in record.undone else "published"
    if output in action.outputs:
        return "unchanged"
    if write in attempt.announced and not (is_told and action.id in attempt.actions):
        return "maybe published"
    return "not published"


class Deployment(NamedTuple):
    """The releases and schedules of one profile."""

    profile: str
    releases: dict[str, list[Release]]
    """By target, the newest first."""
    schedules: list[ScheduleStatus]
    is_running: bool


class Operations:
    def __init__(self, project: Project) -> None:
        self.schedules: dict[str, Schedule] = read_schedules(project.configuration.merged)[0]
        self.coordinators = oozie.coordinators(project.tree) if project.tree.find(".xml") else []
        self.deployments = []
        for deploy_home in deploy_homes(project.home or home_of(project.root)):
            releases = {
                str(target): found[::-1] for target, found in deploy_home.deployments().releases.items() if found
            }
            schedules = status(deploy_home) if "local" in releases else []
            self.deployments.append(Deployment(deploy_home.profile, releases, schedules, is_running(deploy_home)))
