"""Runs a job on a local Flink or on a cluster, going on from its last checkpoint."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from millpond.diagnostics import ProjectError, RunError
from millpond.diagnostics.errors import refuse_newer
from millpond.engines.locks import try_lock
from millpond.flink.client import submit
from millpond.flink.jobs import CHECKPOINTS, FlinkJob
from millpond.stores.lasting import lasting_folder, make_lasting_folder

_FORMAT = 1
_ENDED = ("FINISHED", "FAILED", "CANCELED")
_LOCAL = {
    "execution.target": "local",
    "parallelism.default": "1",
    "rest.bind-address": "127.0.0.1",
    # With checkpoints Flink would try for ever, and never say that a record is bad.
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": "2",
}


@dataclass
class JobRecord:
    """What is remembered of a job."""

    fingerprint: str
    generation: int = 1
    """Names the folder of its checkpoints. A full refresh starts the next."""
    job_id: str = ""
    has_finished: bool = False
    version: int = _FORMAT


@dataclass(frozen=True)
class FlinkOptions:
    """What a user can ask of a run on Flink."""

    remote: str | None = None
    """The REST address of a cluster. Without one, Flink runs on this machine."""
    full_refresh: bool = False
    accept_changes: bool = False
    dry_run: bool = False
    """Flink plans the job and does not start it."""


def run_job(job: FlinkJob, base: Path, options: FlinkOptions, tell: Callable[[str], None]) -> None:
    """Waits for the job's end, unless it is a stream on a cluster. `base` is where relative data paths start."""
    settings = {**_LOCAL, **job.settings} if options.remote is None else _for_cluster(job, options.remote)
    if options.dry_run:
        for _ in submit(job, {"settings": settings}):
            tell(f"Flink accepts {job.name}")
        return
    folder = lasting_folder(base, f"flink/{job.name}")
    make_lasting_folder(folder)
    with (folder / "lock").open("w") as lock:
        states = _states_on_cluster(job, options.remote) if options.remote else {}
        if not try_lock(lock) or any(state not in _ENDED for state in states.values()):
            raise RunError(f"the Flink job {job.name} is running already", hint="stop it first")
        file = folder / "job.json"
        record = _next_record(job, file, options, states)
        checkpoints = None
        if job.is_streaming:
            root = f"{settings[CHECKPOINTS].rstrip('/')}/{job.name}" if CHECKPOINTS in settings else f"file://{folder}"
            checkpoints = settings[CHECKPOINTS] = f"{root}/checkpoints-{record.generation}"
        waits = job.is_bounded or options.remote is None
        request = {"settings": settings, "checkpoints": checkpoints, "statementSet": job.statement_set, "waits": waits}
        for event in submit(job, request):
            match event["event"]:
                case "resumed":
                    tell(f"Resuming {job.name} from {event['checkpoint']}")
                case "started":
                    record.job_id = event["id"]
                    _save(record, file)
                    tell(f"Started {job.name} as the Flink job {event['id']}")
                case "finished":
                    record.has_finished = True
                    _save(record, file)
                    tell(f"Finished {job.name}")


def _next_record(job: FlinkJob, file: Path, options: FlinkOptions, states: dict[str, str]) -> JobRecord:
    """Refuses a start that would send rows twice, or mix the state of one query with another's."""
    if not file.exists():
        return JobRecord(job.fingerprint)
    stored = json.loads(file.read_text())
    refuse_newer(stored["version"], _FORMAT, file)
    last = JobRecord(**stored)
    last.has_finished |= states.get(last.job_id) == "FINISHED"  # Nobody may have waited for it.
    again = "--full-refresh reads all input again, and leaves in the sinks what they have"
    if options.full_refresh or (last.has_finished and not job.appends):
        return JobRecord(job.fingerprint, last.generation + 1)
    if last.has_finished:
        hint = f"write with INSERT OVERWRITE, or monitor the source; {again}"
        raise RunError(f"the Flink job {job.name} has finished before, and would add its rows again", hint=hint)
    if job.is_streaming and last.fingerprint != job.fingerprint and not options.accept_changes:
        hint = f"--accept-changes resumes from its checkpoint, if Flink finds that it fits; {again}"
        raise RunError(f"the Flink job {job.name} has changed since it last ran", hint=hint)
    return JobRecord(job.fingerprint, last.generation)


def _save(record: JobRecord, file: Path) -> None:
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps(asdict(record)))
    draft.replace(file)


def _for_cluster(job: FlinkJob, remote: str) -> dict[str, str]:
    try:
        address = urlsplit(remote)
        port = address.port or 8081
    except ValueError:
        address = urlsplit("")
    if address.scheme != "http" or not address.hostname:
        raise ProjectError("--remote needs the address of Flink's REST API", hint="write http://HOST:8081")
    if job.is_streaming and CHECKPOINTS not in job.settings:
        hint = f'set engines.flink.config."{CHECKPOINTS}" in the package to a folder that it and this machine can reach'
        raise ProjectError("a cluster needs a place for its checkpoints", hint=hint)
    settings = {"execution.target": "remote", "rest.address": address.hostname, "rest.port": str(port)}
    if job.jars:
        settings["pipeline.jars"] = ";".join(jar.absolute().as_uri() for jar in job.jars)
    return {**job.settings, **settings}


def _states_on_cluster(job: FlinkJob, remote: str) -> dict[str, str]:
    """Of the jobs with this one's name, by their ids."""
    import httpx

    address = urlsplit(remote)
    url = f"{remote.rstrip('/')}{'' if address.port else ':8081'}/jobs/overview"
    try:
        jobs = httpx.get(url, timeout=30, trust_env=False).raise_for_status().json()["jobs"]
    except (httpx.HTTPError, ValueError, KeyError) as error:
        raise RunError(f"no Flink answers at {remote}: {error}") from None
    return {other["jid"]: other["state"] for other in jobs if other["name"] == job.settings["pipeline.name"]}
