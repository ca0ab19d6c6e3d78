"""Where the schedules of the current release stand, and queueing their times again."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from millpond.deploy.release.home import DeployHome, Release
from millpond.deploy.schedule.progress import ScheduledRun, ScheduleProgress
from millpond.diagnostics import ProjectError, suggest
from millpond.engines.locks import is_locked
from millpond.project.deployment.timing import Timing


@dataclass(frozen=True)
class ScheduleStatus:
    """What is reported of one schedule."""

    name: str
    timing: Timing
    state: str
    """`waiting`, `due`, `running`, `retrying`, `suspended`, `killed` or `ended`."""
    next_time: datetime | None
    current: ScheduledRun | None
    runs: list[ScheduledRun]
    """The latest that are over, oldest first."""
    failed: list[datetime]
    late: dict[str, str]
    """By id, what was wrong with each late data object after its last run."""

    def to_json(self) -> dict[str, object]:
        return {
            "state": self.state,
            "cron": self.timing.cron,
            "timezone": self.timing.timezone,
            "next_time": self.next_time.isoformat() if self.next_time else None,
            "failed": [time.isoformat() for time in self.failed],
            "late": list(self.late),
            "current": self.current.to_json() if self.current else None,
            "runs": [run.to_json() for run in self.runs],
        }


def current_release(deploy_home: DeployHome) -> Release:
    if release := deploy_home.deployments().current("local"):
        return release
    raise ProjectError(f"the profile '{deploy_home.profile}' has no local release", hint="run millpond deploy first")


def timings(deploy_home: DeployHome, only: str | None) -> dict[str, Timing]:
    schedules = deploy_home.manifest(current_release(deploy_home).commit).schedules
    if only and only not in schedules:
        raise ProjectError(f"there is no schedule '{only}'", hint=suggest(only, schedules, listing="schedules"))
    return {only: schedules[only]} if only else schedules


def status(deploy_home: DeployHome, only: str | None = None, now: datetime | None = None) -> list[ScheduleStatus]:
    """Tells how each schedule stands, or only the named one. It changes nothing."""
    now = now or datetime.now(UTC)
    found = []
    for name, timing in timings(deploy_home, only).items():
        progress = ScheduleProgress.read(deploy_home.progress_file(name))
        run = progress.current
        upcoming = progress.next_time(timing, now)
        if run and not run.retry_at and is_locked(deploy_home.run_lock(name)):
            state = "running"
        elif progress.mode != "active":
            state = progress.mode
            upcoming = None
        elif run:
            state = "retrying"
            upcoming = run.retry_at or now
        else:
            state = "ended"
            if upcoming:
                state = "due" if upcoming <= now else "waiting"
        found.append(ScheduleStatus(name, timing, state, upcoming, run, progress.runs, progress.failed, progress.late))
    return found


def status_json(deploy_home: DeployHome, only: str | None = None) -> dict[str, object]:
    """What `millpond scheduler status --format json` prints."""
    return {
        "profile": deploy_home.profile,
        "release": current_release(deploy_home).commit,
        "running": is_running(deploy_home),
        "schedules": {one.name: one.to_json() for one in status(deploy_home, only)},
    }


def is_running(deploy_home: DeployHome) -> bool:
    return is_locked(deploy_home.folder / "scheduler.lock")


def rerun(deploy_home: DeployHome, name: str, time: str | None = None) -> list[datetime]:
    """Queues one earlier time of a schedule, or all that failed."""
    schedules = timings(deploy_home, name)
    with ScheduleProgress.editing(deploy_home.progress_file(name)) as progress:
        times = [_past_time(schedules[name], time, progress)] if time else progress.failed
        progress.reruns = sorted({*progress.reruns, *times})
    return times


def _past_time(timing: Timing, text: str, progress: ScheduleProgress) -> datetime:
    try:
        time = timing.instant(text)
    except (ValueError, OverflowError):
        raise ProjectError(f"'{text}' is not a time", hint="write one like 2024-05-06T02:30") from None
    if time not in progress.failed and (nearest := next(timing.after(time - timedelta(seconds=1)), None)) != time:
        raise ProjectError(
            f"the schedule has no run at {text}", hint=f"the next is {nearest.isoformat()}" if nearest else None
        )
    if time > (progress.cursor or progress.first_deployed) or (timing.start and not progress.cursor):
        raise ProjectError(f"the run at {text} is still to come")
    return time
