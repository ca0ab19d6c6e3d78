"""Everything that the planner knows of one output of one action."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from millpond.actions.base import Runnable
from millpond.actions.step import RUN_ID, Step, restricted, run_id_column
from millpond.diagnostics.wording import first_few
from millpond.run.plan.fingerprint import Edit, Fingerprint, fingerprint_of
from millpond.run.plan.inputs import InputState
from millpond.run.plan.locality import Locality, PartitionMapping, locality_of
from millpond.run.plan.provenance import KEPT, InputRecord, Provenance
from millpond.run.plan.work import PlanOptions
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents, Lake, Store
from millpond.stores.tracking.marks import Mark

_SHOWN = 3


@dataclass(frozen=True, eq=False)
class OutputState:
    """An output as it is stored, beside the action's definition and inputs as they are now."""

    step: Step
    action: Runnable
    contents: Contents
    mark_name: str
    mark: Mark | None
    """The action's own."""
    previous: Provenance | None
    inputs: Mapping[str, InputState]
    request: PlanOptions
    run: str
    """The run's token."""
    is_forced: bool = False
    """An `executionCondition` wants the action to run, whether or not anything has changed."""
    is_adopted: bool = False
    """The output holds rows from before it had a provenance, and `previous` is worked out from what is there."""
    queue: Sequence[PartitionValues] = ()
    """The partitions that its mode has chosen in this run, and that still wait for their turn."""

    @property
    def lake(self) -> Lake:
        return self.step.lake

    @property
    def store(self) -> Store:
        return self.contents.store

    @property
    def is_quarantine(self) -> bool:
        return self.store.id in self.action.quarantine_ids

    @property
    def leading_output(self) -> str:
        """The output whose declaration decides the work. A quarantine follows the main one."""
        return self.action.main_output(self.lake) if self.is_quarantine else self.store.id

    @property
    def appends(self) -> bool:
        return self.action.appends(self.store)

    @property
    def leading_appends(self) -> bool:
        return self.action.appends(self.lake.store(self.leading_output))

    @property
    def is_only_writer(self) -> bool:
        return len(self.lake.pipeline.writers[self.store.id]) == 1

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint_of(self.lake, self.action, self.leading_output)

    @cached_property
    def edit(self) -> Edit | None:
        """How the definition has changed since the last write."""
        return self.fingerprint.difference(self.previous.fingerprint) if self.previous else None

    @cached_property
    def locality(self) -> Locality:
        return locality_of(self.step, self.action, self.leading_output)

    @cached_property
    def mapping(self) -> PartitionMapping | None:
        """How the partitions of the inputs make those of the output, if the query is proven to keep them apart."""
        leading = self.lake.store(self.leading_output)
        mode = self.action.mode
        if not leading.partition_columns or (mode and (mode.reads_latest or mode.reads_all)):
            return None
        if not any(one.contents.store.partition_columns for one in self.inputs.values()):
            return None
        mapping = self.locality.partition_mapping(leading.partition_columns)
        if mapping is None or not all(self.inputs[id_].is_versioned for id_ in mapping.inputs):
            return None
        if self.is_dated_by_run and RUN_ID not in mapping.copied:
            return None
        for quarantine in map(self.lake.store, self.action.quarantine_ids):
            columns = {name.lower() for name in quarantine.partition_columns}
            if quarantine.mode != "Append" and not columns.issuperset(map(str.lower, mapping.columns)):
                return None
        return mapping

    @property
    def is_dated_by_run(self) -> bool:
        """Whether each run, or each day's, writes partitions of its own."""
        if run_id_column(self.lake.store(self.leading_output)):
            return True
        if any(read.kind == "clock" for read in self.fingerprint.unwatched):
            return bool(self.lake.store(self.leading_output).partition_columns)
        return self.fingerprint.may_use_clock and self.locality.is_dated_by_run

    @property
    def reason_for_every_run(self) -> str | None:
        """Why the result may differ although neither the definition nor an input has changed."""
        if self.is_forced:
            return "its executionCondition holds"
        if self.fingerprint.uses_python and (not self.inputs or any(one.is_source for one in self.inputs.values())):
            return "its Python reads a source"
        if unwatched := self.fingerprint.unwatched:
            return f"its Python {unwatched[0].what}"
        return self.locality.reason_for_every_run if self.fingerprint.may_use_clock else None

    @property
    def stamps(self) -> frozenset[str]:
        """The columns that only say when a row was computed."""
        return self.locality.stamps if self.fingerprint.may_use_clock else frozenset()

    @cached_property
    def damage(self) -> str | None:
        """What another tool has done to the output, such that its provenance no longer describes it."""
        if not (self.previous and self.mark) or self.is_adopted:
            return None
        if found := self.contents.contradiction(self.mark):
            return found
        store = self.store
        may_be_empty = self.is_quarantine or store.housekeeping_mode or store.is_drained
        is_shared = not self.is_only_writer and not self.appends
        has_rows = any(write != KEPT for write in self.previous.partitions.values())
        if has_rows and not (may_be_empty or is_shared) and self.contents.is_empty():
            return "has been emptied"
        return None

    @cached_property
    def cursor(self) -> dict[str, Any]:
        """The stored cursor, with each input under the id that it has now."""
        renamed = {one.record.id: one.id for one in self.inputs.values()}
        entries = (self.mark.cursor or {}).items() if self.mark else ()
        split = ((*key.partition("/")[::2], value) for key, value in entries)
        return {f"{kind}/{renamed[id_]}": value for kind, id_, value in split if id_ in renamed}

    @cached_property
    def asked(self) -> Sequence[PartitionValues]:
        """The user's partition values, in the main input's partition columns."""
        if not self.inputs or (self.action.mode and self.action.mode.reads_all):
            return ()
        main = self.lake.store(self.action.main_input(self.lake))
        return restricted(self.request.partition_values, main.partition_columns)

    def selected(self, state: InputState, values: Sequence[PartitionValues]) -> list[PartitionValues]:
        """What partition values select of one input. None of them stand for all of it."""
        if state.id not in self.action.filtered_inputs:
            return []
        return restricted(values, state.contents.store.partition_columns)

    @cached_property
    def narrowing(self) -> Sequence[PartitionValues]:
        """The partitions to which the action is held, whatever its query does with them."""
        mode = self.action.mode
        if mode and (values := mode.narrowing(replace(self.step, partition_values=self.asked), self.action)):
            return values
        narrows_source = any(one.is_source and self.selected(one, self.asked) for one in self.inputs.values())
        return self.asked if narrows_source or self.fingerprint.uses_partition_values else ()

    def after(self, records: Mapping[str, InputRecord], **changes: Any) -> Provenance:
        """The provenance once the inputs, by id, have been taken in that far under today's definition."""
        inputs = {one.address: records.get(id_) or replace(one.record, id=id_) for id_, one in self.inputs.items()}
        before = self.previous or Provenance(self.action.id, self.fingerprint)
        return replace(before, action=self.action.id, fingerprint=self.fingerprint, inputs=inputs, **changes)


def changed(inputs: Iterable[InputState]) -> str:
    """Names the inputs that call for work."""
    states = list(inputs)
    if known := [one.id for one in states if one.is_versioned or one.is_forecast]:
        return f"{first_few(known, _SHOWN, ', ')} changed"
    return f"{first_few([one.id for one in states], _SHOWN, ', ')} may have changed"
