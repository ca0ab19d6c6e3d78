"""Runs, schedules, releases and coordinators, ready to be shown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from millpond import oozie
from millpond.catalog.redaction import without_data
from millpond.deploy.release.home import Release, deploy_homes, home_of
from millpond.deploy.schedule.status import ScheduleStatus, is_running, status
from millpond.project import Project
from millpond.project.deployment.schedules import Schedule, read_schedules
from millpond.run.records import ActionRecord, RunRecord, profile_runs


class ActionEntry(NamedTuple):
    """One action in one run."""

    run: RunRecord
    action: ActionRecord
    errors: list[str]
    warnings: list[str]

    @property
    def ended(self) -> datetime:
        return self.action.started + timedelta(seconds=self.action.seconds)

    def rows(self, output: str) -> int | None:
        rows = self.action.outputs[output].measures.get("records_written") if output in self.action.outputs else None
        return rows if isinstance(rows, int) else None


@dataclass
class RunEntry:
    record: RunRecord
    action_runs: list[ActionEntry]

    @cached_property
    def states(self) -> Counter[str]:
        return Counter(sorted(action_run.action.state for action_run in self.action_runs))

    @cached_property
    def written(self) -> int:
        return sum(action_run.rows(id_) or 0 for action_run in self.action_runs for id_ in action_run.action.outputs)

    @cached_property
    def seconds(self) -> float:
        """From its first attempt to the end of its last."""
        ends = [self.record.ended or self.record.started, *(action_run.ended for action_run in self.action_runs)]
        return (max(ends) - self.record.started).total_seconds()

    def bar(self, action_run: ActionEntry) -> tuple[float, float]:
        """Its start and its length, in percent of the run."""
        start, whole = (action_run.action.started - self.record.started).total_seconds(), self.seconds or 1
        return round(max(start, 0) * 100 / whole, 2), round(action_run.action.seconds * 100 / whole, 2)


class RunHistory:
    """Everything is the newest first. Measures and partition values come from the data, and so are never shown."""

    def __init__(self, project: Project, limit: int, names: Collection[str]) -> None:
        self.limit = limit
        records = islice(profile_runs(project.state, project.workspace.profile), limit)
        self.runs = [RunEntry(record, _action_runs(record, names)) for record in records]
        self.of_action: dict[str, list[ActionEntry]] = defaultdict(list)
        self.of_output: dict[str, list[ActionEntry]] = defaultdict(list)
        for action_run in (action_run for run in self.runs for action_run in run.action_runs):
            self.of_action[action_run.action.id].append(action_run)
            for id_ in action_run.action.outputs if action_run.run.state != "rolled back" else ():
                self.of_output[id_].append(action_run)

    def problem_runs(self, actions: Iterable[str]) -> list[ActionEntry]:
        """The last runs of these actions that failed or warned, the failures first."""
        last = (self.of_action[id_][0] for id_ in actions if id_ in self.of_action)
        return sorted(
            (action_run for action_run in last if action_run.errors or action_run.warnings),
            key=lambda action_run: not action_run.errors,
        )


def _action_runs(record: RunRecord, names: Collection[str]) -> list[ActionEntry]:
    return [
        ActionEntry(
            record,
            action,
            [without_data(text, names, action) for text in action.errors],
            [without_data(text, names, action) for text in action.warnings],
        )
        for action in sorted(record.actions.values(), key=lambda action: action.started)
    ]


class Deployment(NamedTuple):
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
