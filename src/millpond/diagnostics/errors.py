"""Everything that Millpond raises on purpose.

MillpondError
├── ProjectError            the project or the command line is wrong (exit status 2)
│   └── MissingExtraError
└── RunError                a run, test or deploy failed (exit status 1)
    ├── DataError           the data breaks a rule
    └── WriteConflictError  somebody else wrote first
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from millpond.diagnostics.diagnostic import Diagnostic, errors_in
from millpond.diagnostics.origin import Origin


class MillpondError(Exception):
    """The base of all errors that Millpond raises on purpose. It carries one diagnostic or several."""

    exit_status = 1

    def __init__(
        self, problem: str | Iterable[Diagnostic], origin: Origin | None = None, hint: str | None = None
    ) -> None:
        self.diagnostics = [Diagnostic(problem, origin, hint)] if isinstance(problem, str) else list(problem)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class ProjectError(MillpondError):
    """The project or the command line is wrong."""

    exit_status = 2


class MissingExtraError(ProjectError):
    """An optional library that the project needs is not installed."""


class RunError(MillpondError):
    """A run, a test or a deploy has failed."""


class DataError(RunError):
    """The data breaks a rule."""


class SharedKeyError(DataError):
    """Rows that are written by key have the same one."""


class WriteConflictError(RunError):
    """Another writer changed the data first."""


def refuse_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raises `ProjectError` if any of the diagnostics is an error."""
    if errors := errors_in(diagnostics):
        raise ProjectError(dict.fromkeys(errors))


def refuse_newer(version: int, known: int, what: object) -> None:
    """A release reads every earlier version of a stored format, and no later one."""
    if version > known:
        raise RunError(f"{what} was written by a newer Millpond", hint="upgrade Millpond")


def import_extra(module: str, *, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # Installed but broken: keep the real cause.
            raise
        raise MissingExtraError(f"{module} is not installed", hint=f"pip install 'millpond[{extra}]'") from error
