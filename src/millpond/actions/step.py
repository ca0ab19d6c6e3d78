"""One action's turn, and what it is to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from millpond.actions.context import RunContext
from millpond.diagnostics import RunError
from millpond.engines import Engine, Frame
from millpond.model import Action
from millpond.stores import partitions as parts
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Store

RUN_ID = "run_id"
"""An output that is partitioned by this column gets a partition for each run."""


class Portion(NamedTuple):
    """What an execution mode has chosen of an input."""

    selection: Selection = EVERYTHING
    rows: Frame | None = None
    """Given where no selection can describe them."""


NOTHING = Portion(Selection(files=()))


@dataclass(frozen=True)
class Step:
    """One action's turn, in a run or in a check."""

    lake: Lake
    action: Action
    context: RunContext
    partition_values: Sequence[PartitionValues] = ()
    is_increment: bool = False
    """The input holds only what is new, chosen by other means than partition values."""
    preview: bool = False
    """Nothing will be published, so nothing else may be changed either."""
    only: Sequence[str] | None = None
    """The outputs to be published, if not all: after a crash between two of them, they catch up separately."""
    sources: Mapping[str, Contents] = field(default_factory=dict)
    """Inputs that are open already."""
    portions: Mapping[str, Portion] = field(default_factory=dict)
    """By input."""

    @property
    def engine(self) -> Engine:
        return self.lake.engine

    @property
    def outputs(self) -> Sequence[str]:
        return self.action.outputs if self.only is None else self.only

    def source(self, id_: str) -> Contents:
        return self.sources.get(id_) or self.lake.open(id_)

    def selection(self, id_: str) -> Selection:
        """The part of a data object that this step is about."""
        if id_ in self.portions:
            return self.portions[id_].selection
        store, is_output = self.lake.store(id_), id_ in self.action.outputs
        if not is_output and id_ in self.action.__dict__.get("input_ids_to_ignore_filter", ()):
            return EVERYTHING
        values = self.partition_values
        if is_output and (column := run_id_column(store)):
            own = {column: str(self.context.run_id)}
            values = [one if RUN_ID in map(str.lower, one) else {**one, **own} for one in values or [{}]]
        return Selection(restricted(values, store.partition_columns))

    def read(self, contents: Contents) -> Frame | None:
        """This step's part of an input."""
        store = contents.store
        if self.portions.get(store.id) is NOTHING:
            return None
        if not (rows := self.portions.get(store.id, Portion()).rows):
            return self.lake.read(contents, self.selection(store.id))
        if problems := list(store.unfit_to_read(self.lake, rows.schema)):
            raise RunError(problems)
        return rows


def run_id_column(store: Store) -> str | None:
    return next((name for name in store.partition_columns if name.lower() == RUN_ID), None)


def restricted(values: Sequence[PartitionValues], columns: Sequence[str]) -> list[PartitionValues]:
    """Partition values in these columns alone. One that names none of them stands for everything, as no values do."""
    folded = [{name.lower(): value for name, value in one.items()} for one in values]
    kept = [{name: one[name.lower()] for name in columns if name.lower() in one} for one in folded]
    return parts.distinct(kept) if all(kept) else []
