"""What the planner decides: the work for one output, or a stop."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from millpond.actions.modes.base import Position
from millpond.actions.step import Replacement
from millpond.diagnostics import Diagnostic, Origin, RunError
from millpond.diagnostics.wording import first_few
from millpond.run.plan.increment import IncrementPlan
from millpond.run.plan.inputs import InputState
from millpond.run.plan.provenance import Loss, Provenance
from millpond.stores import partitions as parts
from millpond.stores.change import Replaces
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import values_of

Amount = Literal["none", "changes", "all"]
AMOUNTS: tuple[Amount, ...] = ("none", "changes", "all")
_SHOWN = 5


@dataclass(frozen=True)
class PlanOptions:
    """What the user asks of a run, as far as it bears on the plan."""

    partition_values: Sequence[PartitionValues] = ()
    full_refresh: bool = False
    force: bool = False
    """A full refresh may drop rows whose input is gone."""
    accept_changes: bool = False
    """An action that has stopped goes on, with its stored rows as they are."""


@dataclass(frozen=True)
class Rebuild:
    """An output that adds to its stored rows starts from nothing instead."""

    replaces: Replaces
    lost_input: Loss = "no"
    """Unless this is `no`, the staged rows must be seen to cover the stored ones."""


@dataclass(frozen=True, eq=False)
class Work:
    """The least that makes one output current, and why."""

    amount: Amount
    reason: str
    provenance: Provenance | None = None
    """What to publish with the rows, once their partitions are filled in. With no work, it is published alone."""
    partition_values: Sequence[PartitionValues] = ()
    """The partitions that the work is about. Without them, it is about all."""
    reads: Mapping[str, Sequence[PartitionValues] | None] = field(default_factory=dict)
    """By input, the partitions to read where `partition_values` does not say. None is the whole input."""
    replacement: Replacement | None = None
    """For an output that is overwritten: what the new rows take the place of."""
    rebuild: Rebuild | None = None
    position: Position | None = None
    """For an action with a cursor: where its execution mode goes on from."""
    skips_rows: bool = False
    """The cursor moves past what is there, and nothing is loaded."""
    has_more: bool = False
    """More work follows once this is published."""
    time: datetime | None = None
    """When a history's new versions start, if not at the run's reference time."""
    keeps_unwritten: bool = False
    """The writer's partitions that get no new rows become kept ones."""
    kept: Sequence[str] = ()
    """The writer's partitions that stay because their input is gone."""
    is_kept_unless_written: bool = False
    """Those of `kept` that get new rows are replaced after all."""
    main_input: InputState | None = None
    """For a mode that takes whole partitions: the input from which it chooses them."""
    increment: IncrementPlan | None = None
    """For a derived table: how it takes in just the changed rows."""
    fallback: Work | None = None
    """The rebuild that takes the place of `increment`, if that turns out not to apply."""
    obstacle: Diagnostic | None = None
    """Why a derived table is rebuilt although only some rows of its inputs may have changed."""


def nothing(reason: str = "up to date", provenance: Provenance | None = None) -> Work:
    return Work("none", reason, provenance)


class StoppedError(RunError):
    """An action cannot go on without losing, doubling or mixing rows. The hint names the choices."""

    def __init__(self, message: str, origin: Origin | None, hint: str, *, is_edit: bool = False) -> None:
        super().__init__(message, origin, hint)
        self.is_edit = is_edit
        """It is the project that has changed, and not the data."""


def named(keys: Iterable[str]) -> str:
    """Partitions as a message lists them."""
    return first_few([parts.describe(values_of(key)) for key in keys], _SHOWN, "; ")
