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
    """What became of one action in a run."""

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

    def to_json(self) -> dict[str, object]:
        entry: dict[str, object] = {
            "state": self.state,
            "work": self.work,
            "reason": self.reason,
            "seconds": round(self.seconds, 6),
            "metrics": dict(self.metrics),
            "diagnostics": [one.to_json() for one in (*self.diagnostics, *self.warnings)],
        }
        if self.preview:
            entry["preview"] = {id_: {one.kind: one.total for one in found} for id_, found in self.preview.items()}
        return entry


@dataclass(frozen=True)
class RunResult:
    """What became of a run, and of each of its actions."""

    reference_time: datetime
    actions: dict[str, ActionResult] = field(default_factory=dict)
    """By id, in the order in which they ended."""
    run_id: int | None = None
    """None where nothing is recorded: a test, a preview, or a batch of `--streaming` that found nothing."""
    attempt: int = 1

    @property
    def has_failed(self) -> bool:
        return any(action.state == "failed" for action in self.actions.values())

    def to_json(self) -> dict[str, object]:
        is_cut_short = any(action.state == "cancelled" for action in self.actions.values())
        unless_failed = "interrupted" if is_cut_short else "succeeded"
        return {
            "run_id": self.run_id,
            "attempt": self.attempt,
            "state": "failed" if self.has_failed else unless_failed,
            "reference_time": self.reference_time.isoformat(),
            "actions": {id_: action.to_json() for id_, action in self.actions.items()},
        }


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
