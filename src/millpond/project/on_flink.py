"""A project's scripts as Flink jobs."""

from __future__ import annotations

from collections.abc import Callable

from millpond.diagnostics import ProjectError, refuse_errors
from millpond.flink.jobs import FlinkJob, job_of
from millpond.flink.running import FlinkOptions, run_job
from millpond.project.project import Project


def flink_jobs(project: Project, *, filled: bool = False) -> list[FlinkJob]:
    """One for each script. A connector that the embedded engine lacks is no mistake here."""
    scripts = project.loaded.scripts
    embedded_only = {found for script in scripts for found in script.embedded_only}
    refuse_errors(found for found in project.loaded.diagnostics if found not in embedded_only)
    if not scripts:
        raise ProjectError("Flink runs scripts, and the project has none", hint="write a .sqrl file")
    return [job_of(script, project.base, filled=filled) for script in scripts]


def write_flink_sql(project: Project, folder: str) -> list[str]:
    """Gives the names of the files."""
    texts = {f"{folder}/{job.name}.flink.sql": job.text() for job in flink_jobs(project)}
    (project.root / folder).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (project.root / name).write_text(text, "utf-8")
    return list(texts)


def run_on_flink(project: Project, options: FlinkOptions, tell: Callable[[str], None]) -> None:
    job, *others = flink_jobs(project, filled=True)
    if others:
        names = ", ".join(each.name for each in (job, *others))
        raise ProjectError(f"a Flink job is one script, and there are several: {names}", hint="name one of them")
    run_job(job, project.base, options, tell)
