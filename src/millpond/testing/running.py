"""Runs all tests of a project."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from millpond.diagnostics import ProjectError
from millpond.run.options import reference_time as parse_time
from millpond.run.workspace import Workspace
from millpond.testing.cases import Case, CaseResult, SuiteResult
from millpond.testing.suite import run_cases

if TYPE_CHECKING:
    from millpond.sqrl.compiled import Script

SCRIPT_TIME = datetime(2030, 1, 1, tzinfo=UTC)
"""What `NOW()` gives in the tests of a script. Mutations arrive then, so it has to be later than any test data."""


def run_tests(
    workspace: Workspace,
    scripts: Sequence[Script],
    *,
    more_cases: Sequence[Case] = (),
    tests: str | None = None,
    snapshots: str | None = None,
    select: Sequence[str] | str = (),
    update: bool = False,
    reference_time: datetime | str | None = None,
    ended: Callable[[CaseResult], None] = lambda outcome: None,
) -> SuiteResult:
    """`tests` and `snapshots` are folders of the project, which take the place of those that a package names."""
    root = workspace.pipeline.root
    now = parse_time(reference_time or SCRIPT_TIME)
    if tests and not (root / tests).is_dir():
        raise ProjectError(f"there is no folder {tests}")
    with ExitStack() as closing:
        cases: list[Case] = []
        for script in scripts:
            from millpond.testing.scripts import ScriptTests

            folders = [(root / name).resolve() if name else None for name in (tests, snapshots)]
            cases += ScriptTests(workspace, script, now, closing, *folders).cases()
        names = [select] if isinstance(select, str) else select
        return run_cases([*cases, *more_cases], root, select=names, update=update, ended=ended)
