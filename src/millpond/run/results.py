"""What came of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from millpond.diagnostics import Diagnostic, RunError

State = Literal["succeeded", "skipped", "failed", "cancelled"]


@dataclass(frozen=True)
class ActionResult:
    id: str
    state: State
    seconds: float = 0
    metrics: Mapping[str, int] = field(default_factory=dict)
    """Any of `read`, `inserted`, `updated`, `closed` (rows) and `files`."""
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class RunResult:
    reference_time: datetime
    actions: dict[str, ActionResult] = field(default_factory=dict)
    """By id, in the order in which they ended."""


class RunFailedError(RunError):
    """At least one action failed. The others that could run did."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(found for action in result.actions.values() for found in action.diagnostics)
        self.result = result


class Observer:
    """Is told how a run is going."""

    def started(self, action: str, progress: Callable[[], float | None]) -> None:
        """`progress` may be asked from another thread."""

    def ended(self, result: ActionResult) -> None:
        pass

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Warnings and notes."""
