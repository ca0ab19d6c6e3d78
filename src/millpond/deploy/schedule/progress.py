"""How far a schedule has got. This outlives releases and restarts."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, Field

from millpond.deploy.records import JsonRecord
from millpond.project.deployment.timing import Timing

_REMEMBERED = 100
_BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)


class ScheduledRun(BaseModel):
    """The run of a schedule for one of its times, over all its attempts."""

    nominal_time: datetime
    key: str = Field(default_factory=lambda: uuid4().hex)
    """Shared by its attempts, so that each skips what an earlier one has finished."""
    release: str = ""
    attempts: int = 0
    interruptions: int = 0
    started: datetime | None = None
    finished: datetime | None = None
    retry_at: datetime | None = None
    error: str | None = None

    def to_json(self) -> dict[str, object]:
        times = {"nominal_time": self.nominal_time, "started": self.started, "finished": self.finished}
        texts = {name: time.isoformat() if time else None for name, time in times.items()}
        return {**texts, "release": self.release, "attempts": self.attempts, "error": self.error}


class ScheduleProgress(JsonRecord):
    """The stored state of a schedule: how far it has come, and its latest runs."""

    mode: Literal["active", "suspended", "killed"] = "active"
    first_deployed: datetime = _BEGINNING
    cursor: datetime | None = None
    """Every time up to this one has been taken up."""
    current: ScheduledRun | None = None
    """Begun, and neither successful nor given up."""
    reruns: list[datetime] = []
    failed: list[datetime] = []
    """Times that were given up and have not been run again with success."""
    unreported: ScheduledRun | None = None
    runs: list[ScheduledRun] = []
    late: dict[str, str] = {}
    """By id, what was wrong with each late data object after the last run."""
    reported_late: list[str] = []
    """Those of them about which an alert has gone out."""

    def next_time(self, timing: Timing, now: datetime) -> datetime | None:
        if self.reruns:
            return self.reruns[0]
        return timing.next(self.cursor or (_BEGINNING if timing.start else self.first_deployed), now)

    def wake_time(self, timing: Timing, now: datetime) -> datetime | None:
        """When there is something to do."""
        if self.unreported:
            return now
        if self.mode != "active":
            return None
        return self.current.retry_at or now if self.current else self.next_time(timing, now)

    def is_behind(self, timing: Timing, now: datetime) -> bool:
        return (time := self.next_time(timing, now)) is not None and time <= now

    def is_due(self, timing: Timing, now: datetime) -> bool:
        return (time := self.wake_time(timing, now)) is not None and time <= now

    def take_up(self, timing: Timing, now: datetime) -> ScheduledRun | None:
        """The run that is due, which from here on is the current one."""
        if self.unreported or not self.is_due(timing, now):
            return None
        if not self.current and (nominal := self.next_time(timing, now)):
            self.current = ScheduledRun(nominal_time=nominal)
            if self.reruns:
                del self.reruns[0]
            else:
                self.cursor = nominal
        return self.current

    def close(self, run: ScheduledRun, now: datetime) -> None:
        run.finished = now
        run.retry_at = None
        self.current = None
        self.runs = [*self.runs, run][-_REMEMBERED:]
        self.failed = [time for time in self.failed if time != run.nominal_time]
        if run.error:
            self.failed.append(run.nominal_time)
            self.unreported = run

    def obey(self, commands: list[str], now: datetime) -> None:
        """A kill and a start in one deploy leave no gap. The times between two deploys' are dropped."""
        was_killed = self.mode == "killed"
        for command in commands:
            if command == "replay":
                self.mode = "active"
                self.cursor = None
                was_killed = False
            elif command == "start":
                self.mode = "active"
                self.cursor = now if was_killed else self.cursor
            elif command == "kill":
                self.mode = "killed"
            elif self.mode != "killed":
                self.mode = "suspended" if command == "suspend" else "active"
