"""Runs, schedules, releases and coordinators, ready to be shown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from millpond import oozie
from millpond.catalog.redaction import without_data
from millpond.deploy.release.home import Release, home_of, sites
from millpond.deploy.schedule.section import Schedule, read_schedules
from millpond.deploy.schedule.status import ScheduleStatus, is_running, status
from millpond.project import Project
from millpond.run.records import ActionRecord, RunRecord, recent_runs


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
    turns: list[ActionEntry]

    @cached_property
    def states(self) -> Counter[str]:
        return Counter(sorted(turn.action.state for turn in self.turns))

    @cached_property
    def written(self) -> int:
        return sum(turn.rows(id_) or 0 for turn in self.turns for id_ in turn.action.outputs)

    @cached_property
    def seconds(self) -> float:
        """From its first attempt to the end of its last."""
        ends = [self.record.ended or self.record.started, *(turn.ended for turn in self.turns)]
        return (max(ends) - self.record.started).total_seconds()

    def bar(self, turn: ActionEntry) -> tuple[float, float]:
        """Its start and its length, in percent of the run."""
        start, whole = (turn.action.started - self.record.started).total_seconds(), self.seconds or 1
        return round(max(start, 0) * 100 / whole, 2), round(turn.action.seconds * 100 / whole, 2)


class RunHistory:
    """Everything is the newest first. Measures and partition values come from the data, and so are never shown."""

    def __init__(self, project: Project, limit: int, names: Collection[str]) -> None:
        self.limit = limit
        self.runs = [RunEntry(record, _turns(record, names)) for record in recent_runs(project.state, limit)]
        self.of_action: dict[str, list[ActionEntry]] = defaultdict(list)
        self.of_output: dict[str, list[ActionEntry]] = defaultdict(list)
        for turn in (turn for run in self.runs for turn in run.turns):
            self.of_action[turn.action.id].append(turn)
            for id_ in turn.action.outputs if turn.run.state != "rolled back" else ():
                self.of_output[id_].append(turn)

    def troubles(self, actions: Iterable[str]) -> list[ActionEntry]:
        """The last turns of these actions that failed or warned, the failures first."""
        last = (self.of_action[id_][0] for id_ in actions if id_ in self.of_action)
        return sorted((turn for turn in last if turn.errors or turn.warnings), key=lambda turn: not turn.errors)


def _turns(record: RunRecord, names: Collection[str]) -> list[ActionEntry]:
    return [
        ActionEntry(
            record,
            action,
            [without_data(text, names) for text in action.errors],
            [without_data(text, names) for text in action.warnings],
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
        for site in sites(home_of(project.root)):
            releases = {str(target): found[::-1] for target, found in site.deployments().releases.items() if found}
            schedules = status(site) if "local" in releases else []
            self.deployments.append(Deployment(site.profile, releases, schedules, is_running(site)))
