"""Starts a worker process for each schedule that is due. The workers keep the records, so this can die at any time."""

from __future__ import annotations

import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event

from millpond.deploy.records import pid_lock
from millpond.deploy.release.home import DeployHome
from millpond.deploy.schedule.progress import ScheduleProgress
from millpond.deploy.schedule.status import ScheduleStatus, current_release, status, timings
from millpond.diagnostics import RunError
from millpond.engines.locks import is_locked
from millpond.project.deployment.timing import Timing

_IDLE_SECONDS = 1.0
_BUSY_SECONDS = 0.1
_CRASHES_IN_ONE_PASS = 4


def log(text: str) -> None:
    with suppress(OSError):  # A closed terminal must not stop a run.
        print(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {text}", file=sys.stderr, flush=True)


class Scheduler:
    """Starts a worker process for each schedule that is due."""

    def __init__(self, deploy_home: DeployHome, workers: int | None = None) -> None:
        self.deploy_home = deploy_home
        self.stop = Event()
        """Set it to let the runs in progress end, and begin no more."""
        self._limit = workers or max(os.cpu_count() or 1, 2)
        self._workers: dict[str, subprocess.Popen[bytes]] = {}
        self._earliest_starts: dict[str, datetime] = {}
        self._until: str | None = None
        self._release: tuple[str, dict[str, Timing]] = "", {}
        self._crashes: Counter[str] = Counter()
        self._wake: dict[str, tuple[object, datetime | None]] = {}

    def run(self, *, once: bool = False) -> None:
        """With `once`, only for the times that are due now; then a failed run, or late data, is an error."""
        began = datetime.now(UTC)
        names = timings(self.deploy_home, None)
        self._until = began.isoformat() if once else None
        with pid_lock(self.deploy_home.folder / "scheduler.lock", wait=False) as alone:
            if not alone:
                raise RunError(f"a scheduler is already running for the profile '{self.deploy_home.profile}'")
            log(f"running the schedules of profile {self.deploy_home.profile}: {', '.join(names) or 'none yet'}")
            while not self.stop.is_set():
                self._collect()
                due = self._start_due(datetime.now(UTC))
                if once and not self._workers and all(self._crashes[name] >= _CRASHES_IN_ONE_PASS for name in due):
                    break
                self.stop.wait(_BUSY_SECONDS if self._workers else _IDLE_SECONDS)
            for worker in self._workers.values():
                worker.terminate()
            for worker in self._workers.values():
                worker.wait()
        if once:
            self._raise_outcome(began)

    def _raise_outcome(self, began: datetime) -> None:
        schedules = status(self.deploy_home)
        if failed := [one.name for one in schedules if self._failed_since(one, began)]:
            raise RunError(f"runs failed in: {', '.join(failed)}", hint="see millpond scheduler status")
        have_run = (one for one in schedules if one.runs and (one.runs[-1].finished or began) > began)
        if late := dict.fromkeys(id_ for one in have_run for id_ in one.late):
            raise RunError(f"data is late in: {', '.join(late)}", hint="see millpond status")

    def _failed_since(self, schedule: ScheduleStatus, time: datetime) -> bool:
        runs = [*schedule.runs, *filter(None, [schedule.current])]
        return bool(self._crashes[schedule.name]) or any(run.error and (run.started or time) >= time for run in runs)

    def _collect(self) -> None:
        for name, worker in list(self._workers.items()):
            if worker.poll() is None:
                continue
            del self._workers[name]
            self._crashes[name] = self._crashes[name] + 1 if worker.returncode else 0
            pause = timedelta(seconds=min(2 ** self._crashes[name] - 2, 300) if worker.returncode else 0)
            self._earliest_starts[name] = datetime.now(UTC) + pause
            if worker.returncode:
                log(f"{name}: its process ended with status {worker.returncode}")

    def _start_due(self, now: datetime) -> list[str]:
        if (commit := current_release(self.deploy_home).commit) != self._release[0]:
            released = self.deploy_home.manifest(commit).schedules
            self._release = commit, {name: timing.until(self._until) for name, timing in released.items()}
        schedules = self._release[1]
        due = [name for name in schedules if name not in self._workers and self._is_due(name, schedules[name], now)]
        for name in sorted(due, key=lambda name: (name in self._earliest_starts, self._earliest_starts.get(name, now))):
            may_start = self._earliest_starts.get(name, now) <= now and len(self._workers) < self._limit
            if may_start and not is_locked(self.deploy_home.run_lock(name)):
                # A session of its own keeps Ctrl-C from reaching a run. -P keeps the working directory off the path.
                command = [
                    sys.executable,
                    "-P",
                    "-m",
                    "millpond.deploy.schedule.worker",
                    str(self.deploy_home.folder),
                    name,
                ]
                command += [self._until] if self._until else []
                self._workers[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        return due

    def _is_due(self, name: str, timing: Timing, now: datetime) -> bool:
        file = self.deploy_home.progress_file(name)
        try:
            stamp = timing, (stat := file.stat()).st_ino, stat.st_mtime_ns, stat.st_size
        except OSError:
            stamp = timing, 0, 0, 0
        if name not in self._wake or self._wake[name][0] != stamp:
            try:
                self._wake[name] = stamp, ScheduleProgress.read(file).wake_time(timing, now)
            except RunError as error:  # The other schedules go on.
                log(f"{name}: {error}")
                self._wake[name] = (stamp, None)
                self._crashes[name] = 1
        wake = self._wake[name][1]
        return wake is not None and wake <= now
