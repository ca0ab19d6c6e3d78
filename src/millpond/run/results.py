"""What came of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from millpond.diagnostics import Diagnostic, RunError

State = Literal["succeeded", "skipped", "failed", "cancelled"]


class Written(NamedTuple):
    """What an action has done to one of its outputs."""

    partition_values: Sequence[Mapping[str, str | None]] = ()
    """None of them, if the write was not narrowed."""
    measures: Mapping[str, Any] = {}
    """Metrics under SDLB's names, and the value of each expectation."""


class Difference(NamedTuple):
    """Rows or files that a preview has found would be `inserted`, `changed`, `closed` or `deleted`."""

    kind: str
    total: int
    columns: Sequence[str]
    sample: Sequence[Sequence[str | None]]
    """A few of them, as text. A changed value reads `old -> new`."""


@dataclass(frozen=True)
class ActionResult:
    id: str
    state: State
    seconds: float = 0
    metrics: Mapping[str, int] = field(default_factory=dict)
    """Any of `read`, `inserted`, `updated`, `closed`, `deleted`, `quarantined` (rows) and `files`."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it failed."""
    warnings: tuple[Diagnostic, ...] = ()
    reason: str | None = None
    """What was done and why, or why nothing was."""
    outputs: Mapping[str, Written] = field(default_factory=dict)
    preview: Mapping[str, Sequence[Difference]] = field(default_factory=dict)
    """By output, under `--preview`."""
    may_quote_rows: bool = False
    """Its diagnostics are not to be stored as they are."""
    work: Literal["none", "changes", "all"] = "none"
    """How much of its outputs it has computed."""


@dataclass(frozen=True)
class RunResult:
    reference_time: datetime
    actions: dict[str, ActionResult] = field(default_factory=dict)
    """By id, in the order in which they ended."""
    run_id: int | None = None
    """None where nothing is recorded: a test, a preview, or a batch of `--streaming` that found nothing."""
    attempt: int = 1

    @property
    def has_failed(self) -> bool:
        return any(action.state == "failed" for action in self.actions.values())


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

    def finished(self, result: RunResult) -> None:
        """A run, or one batch of `--streaming`, is over."""

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Warnings and notes."""
