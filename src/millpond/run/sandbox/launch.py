"""Starts a run in a sandbox."""

from __future__ import annotations

from dataclasses import replace

from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.run.launch import launch
from millpond.run.options import RunOptions, reference_time
from millpond.run.results import Observer, RunResult
from millpond.run.sandbox.tables import SandboxTables
from millpond.run.workspace import Workspace


def launch_in_sandbox(workspace: Workspace, profile: str | None, options: RunOptions, observer: Observer) -> RunResult:
    """Like `launch`, for the workspace of a sandbox. That is made if it is new."""
    sandbox = workspace.sandbox
    assert sandbox
    for flag in ("preview", "streaming", "resume", "test"):
        if getattr(options, flag):
            raise ProjectError(f"--sandbox and --{flag} exclude each other")
    with sandbox.running(profile):
        with workspace.lake(reference_time(None), EngineChoice(), for_checking=True) as lake:
            SandboxTables(sandbox).catch_up(lake)
        # A resumed run would skip actions whose tables have just been discarded.
        return launch(workspace, replace(options, resume_alike=False, key=None), observer)
