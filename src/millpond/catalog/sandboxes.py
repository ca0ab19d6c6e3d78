"""How the tables of each sandbox differ from the stored ones. The site shows the counts, and no row."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from millpond.catalog.survey import local_ids
from millpond.diagnostics import MillpondError
from millpond.project import Project
from millpond.run.sandbox.diff import TableDiff
from millpond.run.sandbox.folders import Sandbox


@dataclass
class SandboxEntry:
    """One sandbox, as the catalog shows it."""

    name: str
    last_run: datetime | None = None
    diffs: dict[str, TableDiff] = field(default_factory=dict)
    elsewhere: list[str] = field(default_factory=list)
    """Its tables that are stored on a server, and so are not compared."""
    shortfall: str | None = None
    """Why its tables may not show the whole change."""
    failed: bool = False
    """Comparing it has failed. The error may quote a row."""


def sandbox_entries(project: Project) -> list[SandboxEntry]:
    """The sandbox that the project is seen from, or else all those of its profile."""
    sandboxes = [project.sandbox] if project.sandbox else project.sandboxes()
    with project.checking_lake(project.pipeline) as lake:
        local = local_ids(lake)
    return [entry for sandbox in sandboxes if (entry := _entry(project, sandbox, local))]


def _entry(project: Project, sandbox: Sandbox, local: set[str]) -> SandboxEntry | None:
    entry = SandboxEntry(sandbox.name)
    try:
        if sandbox.profile != project.profile:
            return None
        entry.last_run = sandbox.last_run
        entry.shortfall = sandbox.shortfall
        tables = [id_ for id_ in sandbox.tables if id_ in project.pipeline.data_objects]
        entry.elsewhere = [id_ for id_ in tables if id_ not in local]
        if ids := [id_ for id_ in tables if id_ in local]:
            entry.diffs = project.diff(sandbox.name, ids)
    except (MillpondError, OSError):
        entry.failed = True
    return entry
