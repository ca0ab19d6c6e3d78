"""Oozie's REST API, version 2, as far as coordinators need it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import httpx

from millpond.diagnostics import RunError, Source
from millpond.oozie.connection import HadoopHttpClient, NoAnswerError
from millpond.oozie.elements import parse, properties

APPLICATION_PATH = "oozie.coord.application.path"

_PAGE = 500
_FINAL = ("SUCCEEDED", "DONEWITHERROR", "KILLED", "FAILED", "IGNORED")


class Job(NamedTuple):
    """A job as Oozie lists it."""

    id: str
    name: str
    path: str
    user: str
    status: str

    @property
    def is_live(self) -> bool:
        return self.status not in _FINAL


class CoordinatorAction(NamedTuple):
    """The run of a coordinator for one of its times."""

    nominal_time: datetime
    status: str


class CoordinatorHistory(NamedTuple):
    """What Oozie tells of a coordinator's job and its runs."""

    properties: dict[str, str]
    actions: list[CoordinatorAction]
    """Oldest first."""
    next_time: datetime | None


class Oozie(HadoopHttpClient):
    """A client of Oozie's REST API."""

    service = "Oozie"
    setting = "sysoptions.oozie.uri"

    def coordinators(self, name: str) -> list[Job]:
        """Every user's jobs of that name, newest first."""
        # A filter cannot hold these characters, and a database may compare without case.
        narrowed = {} if {";", "="} & set(name) else {"filter": f"name={name}"}
        with self.reading_reply():
            listed = self._pages("jobs", {"jobtype": "coord", **narrowed}, "coordinatorjobs")["coordinatorjobs"]
            fields = ("coordJobId", "coordJobName", "coordJobPath", "user", "status")
            jobs = {job["coordJobId"]: Job(*(job[field] for field in fields)) for job in listed}
        return [job for job in jobs.values() if job.name == name]

    def history(self, job: Job) -> CoordinatorHistory:
        with self.reading_reply():
            reply = self._pages(f"job/{job.id}", {"show": "info", "timezone": "GMT"}, "actions")
            actions = {
                CoordinatorAction(parsedate_to_datetime(one["nominalTime"]), one["status"]) for one in reply["actions"]
            }
            entries = properties(parse(Source(job.id, reply["conf"]))) if reply.get("conf") else {}
            upcoming = reply.get("nextMaterializedTime")
            values = {name: entry.text_of("value") for name, entry in entries.items()}
            return CoordinatorHistory(values, sorted(actions), parsedate_to_datetime(upcoming) if upcoming else None)

    def change(self, job: Job, action: str) -> str:
        """Kills, suspends or resumes. Oozie answers 200 even if it did nothing, so this returns the new status."""
        self._call("PUT", f"job/{job.id}", {"action": action})
        with self.reading_reply():
            return str(self._call("GET", f"job/{job.id}", {"show": "status"}).json()["status"])

    def try_out(self, job_properties: Mapping[str, str]) -> None:
        """Has the server check a submission, storing nothing."""
        self._post("dryrun", job_properties)

    def submit(self, name: str, job_properties: Mapping[str, str]) -> str:
        """Starts a coordinator. Oozie would make a second job of a second request, so none is ever sent."""
        try:
            with self.reading_reply():
                return str(self._post(None, job_properties).json()["id"])
        except NoAnswerError as error:
            for job in self.coordinators(name):
                if job.is_live and job.path == job_properties[APPLICATION_PATH]:
                    return job.id
            message = f"{error.diagnostics[0].message}; the job is not listed, but may yet appear"
            raise RunError(message, hint="deploying again is safe: it looks for the job first") from error

    def _post(self, action: str | None, job_properties: Mapping[str, str]) -> httpx.Response:
        entries = "".join(
            f"<property><name>{escape(name)}</name><value>{escape(value)}</value></property>"
            for name, value in {**job_properties, "user.name": self.user}.items()
        )
        body = f"<configuration>{entries}</configuration>".encode()
        headers = {"Content-Type": "application/xml;charset=UTF-8"}
        return self._call("POST", "jobs", {"action": action} if action else {}, content=body, headers=headers)

    def _pages(self, resource: str, params: dict[str, Any], key: str) -> dict[str, Any]:
        """The last reply, with the items of all. Offsets count from 1, and `len` only echoes the request."""
        items: list[Any] = []
        while True:
            reply = self._call("GET", resource, {**params, "offset": len(items) + 1, "len": _PAGE}).json()
            items += reply[key] or []
            if not reply[key] or len(items) >= reply["total"]:
                return {**reply, key: items}

    def _call(self, method: str, resource: str, params: dict[str, Any], **options: Any) -> httpx.Response:
        response = self.send(method, f"{self.url}/v2/{resource}", params, **options)
        if response.is_success:
            return response
        if code := response.headers.get("oozie-error-code"):  # The body is only an HTML page.
            message = response.headers.get("oozie-error-message", "").removeprefix(f"{code}: ")
            raise RunError(f"Oozie refused: {code}: {message}")
        problem = f"Oozie answered {response.status_code} {response.reason_phrase}"
        if response.is_server_error:
            raise NoAnswerError(problem)
        raise RunError(problem, hint=f"{self.setting} is like http://host:11000/oozie")
