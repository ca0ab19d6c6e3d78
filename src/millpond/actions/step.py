"""The context of one execution of an action, and the part of each input that it reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from millpond.actions.context import RunContext
from millpond.diagnostics import RunError
from millpond.engines import Engine, Frame
from millpond.model import Action
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Replaces
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Lake, Store

RUN_ID = "run_id"
"""An output that is partitioned by this column gets a partition for each run."""


class InputSubset(NamedTuple):
    """The part of an input that an execution mode has chosen to read."""

    selection: Selection = EVERYTHING
    rows: Frame | None = None
    """The rows themselves, where no selection can describe them."""


NOTHING = InputSubset(Selection(files=()))


class Replacement(NamedTuple):
    """What the planner has decided for an output that is overwritten."""

    replaces: Replaces | None
    """What the new rows take the place of. None leaves that to the save mode and the partition values."""
    compared_rows: int | None = 0
    """Up to so many new rows, or any number for None, are not written where they equal the stored ones."""
    stamps: frozenset[str] = frozenset()
    """The columns, in lower case, that this comparison passes over."""
    keeps_larger: bool = False
    """A stored partition that has more rows than it would get stays as it is."""
    spared: Sequence[PartitionValues] = ()
    """The new rows of these partitions are left out, so that the stored ones stay."""
    change: Callable[[Frame], Change] | None = None
    """Set where only some of the input is read: what the rows that it gives do to the stored ones."""


@dataclass(frozen=True)
class Step:
    """One execution of an action, in a run or in a check: the lake, the facts of the run, and what to read."""

    lake: Lake
    action: Action
    context: RunContext
    partition_values: Sequence[PartitionValues] = ()
    is_increment: bool = False
    """The input holds only what is new, chosen by other means than partition values."""
    preview: bool = False
    """Nothing will be published, so nothing else may be changed either."""
    accepts_changes: bool = False
    """It goes on where it would stop and ask, as under `--accept-changes`."""
    only: Sequence[str] | None = None
    """The outputs to be published, if not all: after a crash between two of them, they catch up separately."""
    sources: Mapping[str, Contents] = field(default_factory=dict)
    """Inputs that are open already."""
    subsets: Mapping[str, InputSubset] = field(default_factory=dict)
    """By input, what the planner or the execution mode has chosen."""
    replacements: Mapping[str, Replacement] = field(default_factory=dict)
    """By output."""
    notes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By output, what its writer has noted in its last load."""

    @property
    def engine(self) -> Engine:
        return self.lake.engine

    @property
    def outputs(self) -> Sequence[str]:
        """The outputs that this step writes."""
        return self.action.outputs if self.only is None else self.only

    @property
    def patches_output(self) -> bool:
        """Whether it computes only the changes of a derived output. Its checks still mean all rows."""
        return any(replacement.change for replacement in self.replacements.values())

    def source(self, id_: str) -> Contents:
        """Opens an input, unless it is open already."""
        return self.sources.get(id_) or self.lake.open(id_)

    def selection(self, id_: str) -> Selection:
        """The part of a data object that this step is about."""
        if id_ in self.subsets:
            return self.subsets[id_].selection
        store = self.lake.store(id_)
        is_output = id_ in self.action.outputs
        if not is_output and id_ in self.action.unfiltered_inputs:
            return EVERYTHING
        values = self.partition_values
        if is_output and (column := run_id_column(store)):
            own = {column: str(self.context.run_id)}
            values = [one if RUN_ID in map(str.lower, one) else {**one, **own} for one in values or [{}]]
        return Selection(restricted(values, store.partition_columns))

    def read(self, contents: Contents) -> Frame | None:
        """Reads this step's part of an input. Gives None if there is nothing to read."""
        store = contents.store
        if self.subsets.get(store.id) is NOTHING:
            return None
        if not (rows := self.subsets.get(store.id, InputSubset()).rows):
            return self.lake.read(contents, self.selection(store.id))
        if problems := list(store.read_problems(self.lake, rows.schema)):
            raise RunError(problems)
        return rows


def run_id_column(store: Store) -> str | None:
    return next((name for name in store.partition_columns if name.lower() == RUN_ID), None)


def restricted(values: Sequence[PartitionValues], columns: Sequence[str]) -> list[PartitionValues]:
    """Keeps only these columns of the partition values.

    If one of the values has none of them, the result is empty, which stands for all partitions.
    """
    folded = [{name.lower(): value for name, value in one.items()} for one in values]
    kept = [{name: one[name.lower()] for name in columns if name.lower() in one} for one in folded]
    return parts.distinct(kept) if all(kept) else []
