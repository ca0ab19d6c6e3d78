"""Which rows of its inputs each part of an action's output depends on, as far as its queries prove it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from millpond.actions.base import Runnable, Step
from millpond.actions.step import run_id_column
from millpond.diagnostics import MillpondError
from millpond.run.plan.clock import ClockUse, clock_use, suspected_clock_use
from millpond.run.plan.mapping import PartitionMapping as PartitionMapping
from millpond.run.plan.mapping import proven_keys
from millpond.run.plan.tracing import (
    PARTITION_VALUES,
    UNTRACED,
    TracedOutput,
    facts_read_by,
    input_columns,
    runs_python,
    trace,
)
from millpond.sql import trees
from millpond.sql import types as t
from millpond.sql.logical.formulas import Attribute, Formula, InputColumn, tree_of
from millpond.sql.logical.keys import KeyFinder
from millpond.sql.logical.proof import Obstacle, column_keys, prove, prove_for_most
from millpond.stores.store import Store


def locality_of(step: Step, action: Runnable, output: str) -> Locality:
    """Plans the action on empty frames. It reads no rows, and a mistake only makes the result opaque."""
    if runs_python(action):
        return Locality(step, action, output, UNTRACED)
    columns = {id_: input_columns(step, action, id_) for id_ in (*action.inputs, *action.recursive_inputs)}
    traced = trace(_with_partition_values(step, action), action, columns)
    return Locality(step, action, output, traced.get(output, UNTRACED))


@dataclass(frozen=True)
class Locality:
    """What an action's queries prove about one output. For a keyed action, it is about the transformed rows."""

    step: Step
    action: Runnable
    output: str
    traced: TracedOutput

    @property
    def is_opaque(self) -> bool:
        """Whether nothing can be proven, as the action runs Python or some columns are not known."""
        return not self.traced.has_all_columns

    def partition_mapping(self, columns: Sequence[str]) -> PartitionMapping | None:
        """How as many as possible of these partition columns of the output follow from the inputs' partitions."""
        lake = self.step.lake
        found = self._trusted_keys(columns)
        if not found and not self.is_opaque:
            found = proven_keys(lake, self.traced.plan, self.action.filtered_inputs, columns)
        if not found:
            return None
        names, keys = found
        return PartitionMapping(lake, names, keys, t.Schema(tuple(t.Field(name, self._type(name)) for name in names)))

    def row_keys(self, input_id: str, columns: Sequence[str]) -> dict[str, trees.Node]:
        """Those of the output's columns that follow from one row of an input alone, as expressions over that row.

        Python is taken to pass on the columns that have the same name.
        """
        schema = input_columns(self.step, self.action, input_id)
        if schema is None:
            return {}
        if self.is_opaque:
            return {name: trees.column(name) for name in columns if schema.find(name)}
        plan = self.traced.plan
        if input_id not in plan.root.inputs:
            return {}
        finder = KeyFinder(plan, input_id, schema.names)
        keys = {name: finder.key_for(formula) for name in columns if (formula := plan.column(name))}
        return {name: tree_of(key) for name, key in keys.items() if key and key.sources}

    def kept_apart(self, input_ids: Sequence[str], columns: Sequence[str]) -> set[str]:
        """Those of the inputs that can be read one value of these columns at a time, with all others read whole."""
        if self.is_opaque:
            return set()
        plan = self.traced.plan
        proven = prove_for_most(plan, column_keys(plan, dict.fromkeys(input_ids, columns))).inputs
        unread = set(input_ids) - plan.root.inputs
        return unread | proven if proven else set()

    def obstacles(self, input_ids: Sequence[str], columns: Sequence[str] = ()) -> Sequence[Obstacle]:
        """The places in the SQL that do not keep the values of these columns apart; with no columns, single rows.

        An opaque action may have more.
        """
        plan = self.traced.plan
        keys = column_keys(plan, dict.fromkeys(input_ids, columns))
        if keys.keys() != plan.root.inputs.intersection(input_ids):
            keys = {id_: [] for id_ in input_ids}
        return prove(plan, keys).obstacles

    def joins(self, input_ids: Sequence[str]) -> bool:
        """Whether rows of two of these inputs meet, or may meet, as opposed to being put one after the other."""
        if not self.traced.has_all_operators:
            return len(set(input_ids)) > 1
        return self.traced.plan.meeting(frozenset(input_ids)) is not None

    @cached_property
    def driving_inputs(self) -> frozenset[str]:
        """The declared main input, or else the inputs behind the first table in FROM of each branch."""
        if main := self.action.declared_main_input:
            return frozenset({main})
        found = frozenset() if self.is_opaque else self.traced.plan.driving_inputs().intersection(self.action.inputs)
        return found or frozenset(self.action.filtered_inputs)

    def inputs_of(self, column: str) -> frozenset[str]:
        """The inputs from which the values of one of the output's columns come."""
        if self.is_opaque:
            return frozenset(self.action.inputs)
        formula = self.traced.plan.column(column)
        return frozenset(source.input_id for source in (formula.sources if formula else ()))

    @property
    def stamps(self) -> frozenset[str]:
        """The output's columns, in lower case, that hold just the clock or a fact of the run, and decide nothing."""
        return self._clock.stamps

    @property
    def reason_for_every_run(self) -> str | None:
        """How the clock or the run's id makes the rows differ from run to run, if it does."""
        return self._clock.reason_for_every_run

    @property
    def is_dated_by_run(self) -> bool:
        """Whether a partition column comes from the clock or the run, or is filtered by it."""
        return self._clock.is_dated_by_run or bool(run_id_column(self._store))

    @property
    def _store(self) -> Store:
        return self.step.lake.store(self.output)

    @cached_property
    def _clock(self) -> ClockUse:
        if self.is_opaque:
            return suspected_clock_use(self.action, self._store, self.traced.plan)
        return clock_use(self.traced.plan, self.action, self._store)

    def _type(self, column: str) -> t.DataType:
        declared = self._store.declared_schema(self.step.lake)
        if field := declared.find(column) if declared else None:
            return field.type
        formula = None if self.is_opaque else self.traced.plan.column(column)
        return (formula and formula.type) or t.UNKNOWN

    def _trusted_keys(self, columns: Sequence[str]) -> tuple[tuple[str, ...], dict[str, list[Formula]]] | None:
        """An action that reads `partitionValues` is written to be run for some partitions."""
        action = self.action
        lake = self.step.lake
        if not action.filtered_inputs or PARTITION_VALUES not in facts_read_by(action):
            return None
        own = {id_: set(map(str.lower, lake.store(id_).partition_columns)) for id_ in action.filtered_inputs}
        shared = tuple(name for name in columns if name.lower() in own.get(action.main_input(lake), ()))
        keys = {
            id_: [self._input_column(id_, name) for name in shared]
            for id_ in own
            if own[id_].issuperset(map(str.lower, shared))
        }
        return (shared, keys) if shared else None

    def _input_column(self, id_: str, name: str) -> Formula:
        schema = input_columns(self.step, self.action, id_)
        field = schema.find(name) if schema else None
        return Attribute(field.type if field else t.UNKNOWN, source=InputColumn(id_, name.lower()))


def _with_partition_values(step: Step, action: Runnable) -> Step:
    """An option that is made from `partitionValues` has no value without any, so one partition stands for all."""
    if step.partition_values or not action.inputs or PARTITION_VALUES not in facts_read_by(action):
        return step
    try:
        source = step.source(action.main_input(step.lake))
        return replace(step, partition_values=list(source.partitions())[:1] if source.exists else ())
    except (MillpondError, OSError):
        return step
