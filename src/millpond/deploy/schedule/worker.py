"""Runs what is due of one schedule. It is a process of its own, so that no release's code outlives its runs."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import NamedTuple

from millpond.deploy.records import pid_lock
from millpond.deploy.release.current import release_project
from millpond.deploy.release.home import DeployHome, Release
from millpond.deploy.schedule import alerts
from millpond.deploy.schedule.progress import ScheduledRun, ScheduleProgress
from millpond.deploy.schedule.scheduler import log
from millpond.deploy.schedule.status import current_release
from millpond.diagnostics import MillpondError, ProjectError
from millpond.diagnostics.masking import mask_urls
from millpond.project import Project
from millpond.project.deployment.schedules import Schedule, read_schedules
from millpond.project.deployment.timing import Timing
from millpond.run.records import read_run
from millpond.run.results import RunFailedError
from millpond.run.status import late_data

_TIME_SLICE_SECONDS = 60
_INTERRUPTIONS = 3
_ERROR_LENGTH = 4000


class _Failure(NamedTuple):
    text: str
    without_rows: str | None = None
    """What the schedule's record keeps of a text that may quote rows, as no erasure reaches that record."""


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass
class ScheduleWorker:
    """Does the runs of one schedule that are due."""

    deploy_home: DeployHome
    name: str
    clock: Callable[[], datetime] = _now
    until: str | None = None
    stop: Event = field(default_factory=Event)
    _loaded_schedule: Schedule | None = field(default=None, init=False)
    """None until it has been read from the release."""

    def work(self) -> None:
        """Runs until nothing is due, the release changes, or its time is up and other schedules get a chance."""
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        with pid_lock(self.deploy_home.run_lock(self.name), wait=False) as alone:
            last = None
            while alone and not self.stop.is_set() and time.monotonic() < deadline:
                self._report_failure()
                if not (run := self._take_up()):
                    break
                self._finish(run, self._attempt(run))
                self._report_failure()
                last = run
            if last and self._loaded_schedule:
                self._report_late_data(last)

    @cached_property
    def _release(self) -> Release:
        return current_release(self.deploy_home)

    @cached_property
    def _timing(self) -> Timing | None:
        timing = self.deploy_home.manifest(self._release.commit).schedules.get(self.name)
        return timing and timing.until(self.until)

    @cached_property
    def _project(self) -> Project:
        return release_project(self.deploy_home, self._release.commit)

    @property
    def _schedule(self) -> Schedule:
        if self._loaded_schedule:
            return self._loaded_schedule
        schedules, mistakes = read_schedules(self._project.configuration.merged)
        if mistakes or self.name not in schedules:
            raise ProjectError(mistakes or f"the release has no schedule '{self.name}'")
        self._loaded_schedule = schedules[self.name]
        return self._loaded_schedule

    def _take_up(self) -> ScheduledRun | None:
        """The record is on disk before the run begins, so that a crash can neither drop nor repeat its time."""
        with (
            pid_lock(self.deploy_home.switch_lock),
            ScheduleProgress.editing(self.deploy_home.progress_file(self.name)) as progress,
        ):
            timing = self._timing
            now = self.clock()
            if not timing or current_release(self.deploy_home).commit != self._release.commit:
                return None
            if run := progress.take_up(timing, now):
                if run.started and not run.retry_at:
                    run.interruptions += 1
                else:
                    run.attempts += 1
                run.release = self._release.commit
                run.started = now
                run.retry_at = None
            return run

    def _attempt(self, run: ScheduledRun) -> _Failure | None:
        if run.interruptions >= _INTERRUPTIONS:
            return _Failure(f"error: the run's process died {run.interruptions} times; it may have run out of memory")
        log(f"{self.name} {_shown(run)}: running release {run.release[:12]}")
        try:
            self._run(run)
        except RunFailedError as error:
            record = read_run(self._project.state, error.result.run_id or 0)
            recorded = [text for action in record.actions.values() for text in action.errors] if record else []
            return _Failure(str(error), "\n".join(recorded) or "error: an action failed")
        except MillpondError as error:
            return _Failure(str(error))
        except Exception as error:  # Whatever it is, it must count as a failure and be reported.
            return _Failure(mask_urls(f"error: {type(error).__name__}: {error}"))
        return None

    def _run(self, run: ScheduledRun) -> None:
        schedule = self._schedule
        partition = schedule.partition(run.nominal_time)
        self._project.run(
            schedule.feed,
            name=self.name,
            key=run.key,
            partition_values=[partition] if partition else [],
            engine=schedule.engine,
            remote=self._project.pipeline.secrets.reveal(schedule.remote) if schedule.remote else None,
            master=schedule.master,
        )

    def _finish(self, run: ScheduledRun, failure: _Failure | None) -> None:
        now = self.clock()
        error = failure.text if failure else None
        run.error = (failure.without_rows or failure.text)[:_ERROR_LENGTH] if failure else None
        # A release that cannot be read has no retries to go by.
        schedule = self._loaded_schedule
        with ScheduleProgress.editing(self.deploy_home.progress_file(self.name)) as progress:
            if error and schedule and run.attempts <= schedule.retries:
                run.retry_at = now + schedule.pause()
                progress.current = run
            else:
                progress.close(run, now)
                if error:  # The whole text is kept only until the alert has gone out.
                    progress.unreported = run.model_copy(update={"error": error[:_ERROR_LENGTH]})
        outcome = "succeeded"
        if error:
            outcome = "failed, and will be tried again" if run.retry_at else "failed"
        log(f"{self.name} {_shown(run)}: {outcome}" + (f"\n{error}" if error else ""))

    def _report_failure(self) -> None:
        file = self.deploy_home.progress_file(self.name)
        if not (run := ScheduleProgress.read(file).unreported):
            return
        self._alert(run, "failure", f"failed for {_shown(run)}", run.error or "")
        with ScheduleProgress.editing(file) as progress:
            progress.unreported = None

    def _report_late_data(self, run: ScheduledRun) -> None:
        """Alerts once when a data object turns late, and again only after it has been on time."""
        file = self.deploy_home.progress_file(self.name)
        try:
            late = late_data(self._project.workspace, self._schedule.feed, self.clock())
        except ProjectError:  # The run has failed for the same reason.
            return
        reported = [id_ for id_ in ScheduleProgress.read(file).reported_late if id_ in late]
        if news := [id_ for id_ in late if id_ not in reported]:
            complaints = "\n".join(late[id_] for id_ in news)
            log(f"{self.name} has late data:\n{complaints}")
            if self._alert(run, "late", "has late data", complaints):
                reported += news
        with ScheduleProgress.editing(file) as progress:
            progress.late = late
            progress.reported_late = reported

    def _alert(self, run: ScheduledRun, event: str, headline: str, error: str) -> bool:
        """Tells whoever `onFailure` names, and says whether all were reached."""
        report = {
            "event": event,
            "schedule": self.name,
            "profile": self.deploy_home.profile,
            "release": run.release,
            "nominal_time": _shown(run),
            "attempts": str(run.attempts),
            "error": error,
            "text": f"{self.name} ({self.deploy_home.profile}) {headline}\n{error}",
        }
        is_delivered = True
        for send in (self._run_command, self._post):
            try:
                send(report)
            except MillpondError as failure:
                log(f"{self.name}: {failure}")
                is_delivered = False
        return is_delivered

    def _run_command(self, report: dict[str, str]) -> None:
        if (told := self._schedule.on_failure) and told.command:
            alerts.run_command(told.command, report, self._project.root)

    def _post(self, report: dict[str, str]) -> None:
        if (told := self._schedule.on_failure) and told.webhook:
            alerts.post(self._project.loaded.pipeline.secrets.reveal(told.webhook), report)


def _shown(run: ScheduledRun) -> str:
    return f"{run.nominal_time:%Y-%m-%dT%H:%M:%SZ}"


def main(folder: str, name: str, until: str | None = None) -> int:
    sys.dont_write_bytecode = True  # Not into the release.
    worker = ScheduleWorker(DeployHome(Path(folder)), name, until=until)
    signal.signal(signal.SIGTERM, lambda *_: worker.stop.set())
    try:
        worker.work()
    except MillpondError as error:
        log(f"{name}: {error}")
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
