"""The commands of `.deploy.conf`, for one coordinator's jobs on Oozie."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from millpond.deploy.targets.cluster import Cluster, plain_path
from millpond.deploy.targets.continuing import resume_time, start_for, with_start
from millpond.diagnostics import RunError
from millpond.oozie import Coordinator
from millpond.oozie.rest import APPLICATION_PATH, Job, Oozie
from millpond.oozie.times import read_date
from millpond.oozie.webhdfs import WebHdfs
from millpond.project.deployment.deploy_file import STARTS

_START = "millpond.start"
_FREQUENCY = "millpond.frequency"
_DONE: dict[str, tuple[str, Callable[[Job], bool]]] = {
    "kill": ("killed", lambda job: not job.is_live),
    "suspend": ("suspended", lambda job: "SUSPENDED" in job.status),
    "resume": ("resumed", lambda job: job.is_live and "SUSPENDED" not in job.status),
}


@dataclass
class ClusterDeployment:
    """One release on its way to one cluster."""

    cluster: Cluster
    oozie: Oozie
    hdfs: WebHdfs
    folder: str
    commit: str
    job_properties: Mapping[str, str]
    going_back: bool
    report: Callable[[str], None]

    def is_ours(self, job: Job) -> bool:
        """A job is this project's and profile's if it runs from one of their releases."""
        releases = re.escape(plain_path(self.folder)).replace(self.commit, "[0-9a-f]{40,64}")
        return bool(re.match(f"{releases}/", plain_path(job.path)))


@dataclass
class Jobs:
    """Carries out the commands for one coordinator on its jobs in Oozie."""

    session: ClusterDeployment
    name: str
    commands: list[str]
    coordinator: Coordinator | None
    text: str
    _jobs: list[Job] = field(default_factory=list)
    _submissions: dict[str, dict[str, str] | None] = field(default_factory=dict)

    def prepare(self) -> None:
        """Finds what can be found before any job is touched."""
        session = self.session
        listed = session.oozie.coordinators(self.name)
        self._jobs = [job for job in listed if session.is_ours(job)]
        for job in listed:
            if job.is_live and job not in self._jobs:
                session.report(f"{self.name}: left {job.id} alone: it runs from {job.path}")
            elif job.is_live and job.user != session.cluster.user:
                hint = "set sysoptions.oozie.user.name, so that every deploy acts as one user"
                raise RunError(f"{job.id} belongs to the user '{job.user}'", hint=hint)
        for command in STARTS.intersection(self.commands):
            submission = self._submissions[command] = self._submission(replay=command == "replay")
            if submission and self._live and "kill" in self.commands:  # A working job must not make way for none.
                session.oozie.try_out(submission)

    def obey(self) -> None:
        """A command that fails stops those after it."""
        for command in self.commands:
            if command in STARTS:
                self._start(self._submissions[command])
            else:
                self._change(command)

    @property
    def _live(self) -> list[Job]:
        return [job for job in self._jobs if job.is_live]

    def _change(self, command: str) -> None:
        if not self._live and command != "kill":
            raise RunError(f"there is no live job to {command}")
        if not self._live:
            self.session.report(f"{self.name}: no job to kill")
        past, is_done = _DONE[command]
        for job in self._live:
            changed = self._jobs[self._jobs.index(job)] = job._replace(status=self.session.oozie.change(job, command))
            if not is_done(changed):
                raise RunError(f"{job.id} was not {past}: it is {changed.status}")
            self.session.report(f"{self.name}: {past} {job.id}")

    def _start(self, submission: dict[str, str] | None) -> None:
        session = self.session
        for job in self._live:
            if not plain_path(job.path).startswith(f"{plain_path(session.folder)}/"):
                raise RunError(f"{job.id} is running from another release", hint='to replace it, write "kill,start"')
        if self._live:
            session.report(f"{self.name}: already running as {self._live[0].id}")
        elif not submission:
            session.report(f"{self.name}: not started: it has run up to its end")
        else:
            id_ = session.oozie.submit(self.name, submission)
            self._jobs.append(Job(id_, self.name, submission[APPLICATION_PATH], session.cluster.user, "PREP"))
            since = re.search(r"\.from-(\w+)\.xml$", submission[APPLICATION_PATH])
            session.report(f"{self.name}: started {id_}" + (f", going on from {since[1]}" if since else ""))

    def _submission(self, *, replay: bool) -> dict[str, str] | None:
        """The job's properties, or None if it has nothing left to run."""
        session = self.session
        coordinator = self.coordinator
        assert coordinator
        path = f"{plain_path(session.folder)}/{coordinator.file}"
        # Oozie would try to replace ${...} in a property.
        frequency = f"{coordinator.frequency} {coordinator.timezone}".replace("$", "")
        marks = {_START: coordinator.start.replace("$", ""), _FREQUENCY: frequency}
        if start := None if replay else self._resume_at(coordinator, marks):
            end = read_date(coordinator.end)
            time = read_date(start)
            if end and time and end <= time:
                return None
            path = f"{path.removesuffix('.xml')}.from-{re.sub('[-:]', '', start)}.xml"
            text = re.sub(r"\A<\?xml.*?\?>", "", with_start(self.text, start))  # Whatever it declared, this is UTF-8.
            session.hdfs.write(path, text.encode())
        return {**session.job_properties, **marks, APPLICATION_PATH: session.cluster.file_system + path}

    def _resume_at(self, coordinator: Coordinator, marks: dict[str, str]) -> str | None:
        """A new start or frequency asks for a new series of times, which Oozie begins as written."""
        compared = [_FREQUENCY] if self.session.going_back else [_FREQUENCY, _START]
        for job in self._jobs:
            history = self.session.oozie.history(job)
            if any(history.properties.get(key) != marks[key] for key in compared):
                return None
            if time := resume_time(job, history, coordinator.start, coordinator.frequency):
                first = read_date(coordinator.start)
                return None if first and time <= first else start_for(time, coordinator.frequency)
        return None
