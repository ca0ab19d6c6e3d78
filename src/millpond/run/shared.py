"""What all actions of one run share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from millpond.actions.context import RunContext
from millpond.diagnostics import Diagnostic
from millpond.run.plan.planner import Planner
from millpond.run.plan.verdicts import Verdicts
from millpond.run.recording import Recorder
from millpond.run.results import ActionResult
from millpond.run.signals import StopSignal
from millpond.stores.store import Lake


@dataclass(frozen=True)
class Run:
    """One attempt of a run, while it is going on."""

    lake: Lake
    state: Path
    context: RunContext
    selected: Collection[str]
    results: Mapping[str, ActionResult]
    """Of the actions that have ended."""
    planner: Planner
    stop: StopSignal
    recorder: Recorder | None
    """None in a preview."""
    profile: str = "default"
    verdicts: Verdicts | None = None
    """None where the run asks for more than to bring the stored tables up to date."""
    broken: Mapping[str, Sequence[Diagnostic]] = field(default_factory=dict)
    """The actions that a source's new columns keep from running, each with its errors."""
    put_off: dict[str, str] = field(default_factory=dict)
    """The outputs whose housekeeping waits for their readers, each with the name of its writer's mark."""

    def is_start(self, id_: str) -> bool:
        """Whether no action of this run writes a data object."""
        return not any(writer in self.selected for writer in self.lake.pipeline.writers.get(id_, ()))
