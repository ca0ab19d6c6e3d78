"""Modes that work by partition values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import ClassVar

from pydantic import Field as Setting

from millpond.actions.conditions import Condition, is_true
from millpond.actions.context import PARTITION_LIST, constants, partition_list, plan
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Comparing, ExecutionMode, Position
from millpond.actions.step import InputSubset, Replacement, Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import trees
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions
from millpond.stores.selection import PartitionValues, Selection

Values = list[PartitionValues]
_LISTS = ("inputPartitionValues", "outputPartitionValues", "selectedInputPartitionValues")


class ProcessAllMode(ExecutionMode):
    """Reads whole inputs, whatever partition values were given or written before."""

    reads_all: ClassVar[bool] = True

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        return Choice(replace(step, partition_values=()))


class FailIfNoPartitionValuesMode(ExecutionMode):
    """Fails unless the main input is narrowed, by partition values or to the partitions that have changed."""

    def narrowing(self, step: Step, action: LakeAction) -> Sequence[PartitionValues]:
        if action.main_input(step.lake) not in step.lake.pipeline.writers:
            self._require_values(step, action)
        return step.partition_values

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        self._require_values(step, action)
        return Choice(step)

    def _require_values(self, step: Step, action: LakeAction) -> None:
        id_ = action.main_input(step.lake)
        if not step.selection(id_).partitions and id_ not in step.subsets:
            hint = "give them with --partition-values COLUMN=VALUE"
            raise RunError(f"'{action.id}' needs partition values for '{id_}'", self.origin, hint)


class LatestPartitionMode(ExecutionMode):
    """Reads the newest partition of the main input, each of which is a whole snapshot, or the one that is given."""

    reads_latest: ClassVar[bool] = True

    partition_col_nb: int | None = Setting(default=None, ge=1)
    """How many leading partition columns name a snapshot; without it, the first and any units of time after it."""

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        source = step.lake.store(action.main_input(step.lake))
        if len(source.partition_columns) < (self.partition_col_nb or 1):
            message = f"'{source.id}' has {counted(len(source.partition_columns), 'partition column')}"
            yield Diagnostic(f"{message}, so it has no newest partition", self.origin, "give it 'partitions'")

    def narrowing(self, step: Step, action: LakeAction) -> Sequence[PartitionValues]:
        source = step.source(action.main_input(step.lake))
        every = source.store.partition_columns
        columns = every[: self.partition_col_nb] if self.partition_col_nb else parts.delivery_columns(every)
        is_given = parts.matcher(step.partition_values or [{}], source.typing())
        candidates = restricted([one for one in source.partitions() if is_given(one)], columns)
        return [max(candidates, key=parts.order)] if candidates else step.partition_values

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        return Choice(step)


class PartitionDiffMode(Comparing, ExecutionMode):
    """Processes the partitions of the main input that are new, that were corrected, or that the main output lacks."""

    finds_work: ClassVar[bool] = True
    redoes_partitions: ClassVar[bool] = True

    partition_col_nb: int | None = Setting(default=None, ge=1)
    """Compare this many leading partition columns; without it, all that input and output share."""
    nb_of_partition_values_per_run: int | None = Setting(default=None, ge=1)
    """Process at most this many in a run, the lowest first."""
    apply_condition: str | None = None
    """When it applies; without it, unless partition values were given. Sees `givenPartitionValues`, `isStartNode`."""
    fail_condition: str | None = None
    """Fails the action if it holds. Sees `inputPartitionValues`, `outputPartitionValues`, `selectedInput...` too."""
    fail_conditions: tuple[Condition, ...] = ()
    """More such conditions."""
    select_expression: str | None = None
    """An array of maps to take the place of the partitions that were found. Sees what `failCondition` does."""
    select_additional_input_expression: str | None = None
    """An array of maps: the partitions to read, where they are more than those to write."""
    apply_partition_values_transform: bool = False
    """Accepted; no transformer changes partition values."""

    @property
    def goes_by_versions(self) -> bool:
        conditions = (self.apply_condition, self.fail_condition, self.fail_conditions, self.select_expression)
        return self.end_of_chain is None and not any(conditions)

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        if unknown := self.unknown_alternative(step):
            yield unknown
            return
        self._columns(step, action)
        self._applies(step, Position())
        self._narrow(step, [], [], [])

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        source = step.source(action.main_input(step.lake))
        columns = self._columns(step, action)
        due = [*position.pending, *position.deleted]
        if position.queue:
            return _in_order(step, action, position, position.queue, columns)
        if not self._applies(step, position):
            given = [one for one in step.partition_values if any(map(parts.matcher([one], source.typing()), due))]
            if step.partition_values and not given and not position.rebuilds:
                return Choice(None)
            return _in_order(step, action, position, step.partition_values if position.rebuilds else given, columns)
        there = restricted(source.partitions(), columns)
        target = step.lake.open(self.compared(step, action))
        stored = restricted([*target.partitions(), *target.archived()], columns) if target.exists else []
        found = restricted(due, columns)
        if self.end_of_chain:
            is_stored = parts.matcher(stored, target.typing())
            found = parts.distinct(
                [*(one for one in there if not is_stored(one)), *restricted(position.pending, columns)]
            )
        found.sort(key=parts.order)
        written, read = self._narrow(step, there, stored, found, limited=not position.rebuilds)
        if not written:
            return Choice(None)
        if read == written:
            return _in_order(step, action, position, written, columns)
        wider = replace(step, partition_values=written, subsets=_wider(step, action, read))
        return Choice(_replacing(wider, action, columns))

    def _columns(self, step: Step, action: LakeAction) -> list[str]:
        source = step.lake.store(action.main_input(step.lake))
        target = step.lake.store(self.compared(step, action))
        pairs = zip(source.partition_columns, target.partition_columns, strict=False)
        shared = [name for name, _ in takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs)]
        if len(shared) < (self.partition_col_nb or 1):
            needed = f"{self.partition_col_nb} partition columns" if self.partition_col_nb else "partition column"
            message = f"'{source.id}' and '{target.id}' do not begin with the same {needed}"
            raise ProjectError(message, self.origin, "partition both alike, or use a DataObjectStateIncrementalMode")
        return shared[: self.partition_col_nb]

    def _applies(self, step: Step, position: Position) -> bool:
        if self.apply_condition is None:
            return not step.partition_values
        given = partition_list(step.partition_values)
        fields = {"givenPartitionValues": given, "isStartNode": trees.literal(position.is_start)}
        return is_true(step, self.text_of("apply_condition"), fields)

    def _narrow(
        self, step: Step, there: Values, stored: Values, found: Values, *, limited: bool = True
    ) -> tuple[Values, Values]:
        """The partitions to write, and those to read."""

        def fields(read: Values, written: Values) -> dict[str, trees.Node]:
            lists = dict(
                zip(_LISTS, (sorted(there, key=parts.order), sorted(stored, key=parts.order), read), strict=True)
            )
            more = {"selectedOutputPartitionValues": written, "givenPartitionValues": step.partition_values}
            return {name: partition_list(values) for name, values in {**lists, **more}.items()}

        if self.select_expression:
            found = sorted(self._select(step, "select_expression", fields(found, found)), key=parts.order)
        written = read = found[: self.nb_of_partition_values_per_run if limited else None]
        if self.select_additional_input_expression:
            read = self._select(step, "select_additional_input_expression", fields(read, written))
        conditions = [(one.text_of("expression"), one.description) for one in self.fail_conditions]
        conditions += [(self.text_of("fail_condition"), None)] if self.fail_condition else []
        for text, description in conditions:
            if is_true(step, text, fields(read, written)):
                raise RunError(f"a fail condition holds: {description or text.value}", text.locate(0))
        return written, read

    def _select(self, step: Step, setting: str, fields: Mapping[str, trees.Node]) -> Values:
        engine = step.lake.embedded
        row = constants(engine, {**step.context.fields(step.partition_values), **fields})
        frame = plan(engine, self.text_of(setting), row, PARTITION_LIST)
        selected = [] if step.context.phase == "Init" else engine.rows(frame)[0][0]
        return parts.distinct(dict(one) for one in selected or () if one)


def _in_order(
    step: Step, action: LakeAction, position: Position, chosen: Sequence[PartitionValues], columns: Sequence[str]
) -> Choice:
    """Takes the chosen partitions and those that have to be repeated after them: all at once, or just the first."""
    values = list(chosen)
    if values and (position.repeats or position.one_at_a_time):
        is_chosen = parts.matcher(chosen, step.source(action.main_input(step.lake)).typing())
        repeats = restricted([one for one in position.repeats if not is_chosen(one)], list(values[0]))
        first = min(map(parts.order, values))
        values = sorted([*values, *(one for one in repeats if parts.order(one) > first)], key=parts.order)
    count = 1 if position.one_at_a_time else len(values)
    return Choice(_replacing(replace(step, partition_values=values[:count]), action, columns), queue=values[count:])


def _replacing(step: Step, action: LakeAction, columns: Sequence[str]) -> Step:
    """An appended output that has these partitions and no other writer gets a corrected one anew."""
    replacements = dict(step.replacements)
    for store in map(step.lake.store, step.outputs):
        has_columns = set(map(str.lower, columns)) <= set(map(str.lower, store.partition_columns))
        is_own = len(step.lake.pipeline.writers[store.id]) == 1 and store.can_be_replaced
        if action.appends(store) and has_columns and is_own and store.id not in replacements:
            values = restricted(step.partition_values, store.partition_columns)
            if all(
                name.lower() in map(str.lower, store.partition_columns) for one in step.partition_values for name in one
            ):
                replacements[store.id] = Replacement(Partitions(None, also=values))
    return replace(step, replacements=replacements)


def _wider(step: Step, action: LakeAction, read: Values) -> dict[str, InputSubset]:
    stores = map(step.lake.store, action.filtered_inputs)
    return {store.id: InputSubset(Selection(restricted(read, store.partition_columns))) for store in stores}
