"""Modes that work by partition values."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar

from pydantic import Field as Setting

from millpond.actions.base import followers
from millpond.actions.conditions import Condition, is_true
from millpond.actions.context import PARTITION_LIST, constants, partition_list, plan
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Comparing, ExecutionMode, Position
from millpond.actions.step import InputSubset, Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.diagnostics.wording import first_few
from millpond.engines import trees
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Contents

Values = list[PartitionValues]
_LISTS = ("inputPartitionValues", "outputPartitionValues", "selectedInputPartitionValues")
_SHOWN = 5


class ProcessAllMode(ExecutionMode):
    """Reads whole inputs, whatever partition values were given or written before."""

    reads_all: ClassVar[bool] = True

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        return Choice(replace(step, partition_values=()))


class FailIfNoPartitionValuesMode(ExecutionMode):
    """Fails unless partition values narrow the main input."""

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        if not step.selection(id_ := action.main_input(step.lake)).partitions:
            hint = "give them with --partition-values COLUMN=VALUE"
            raise RunError(f"'{action.id}' needs partition values for '{id_}'", self.origin, hint)
        return Choice(step)


class PartitionDiffMode(Comparing, ExecutionMode):
    """Processes the partitions of the main input that the main output lacks, or that have changed in size since."""

    finds_work: ClassVar[bool] = True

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

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        if unknown := self.unknown_alternative(step):
            yield unknown
            return
        self._columns(step, action)
        self._applies(step, Position())
        self._narrow(step, [], [], [])

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        id_ = action.main_input(step.lake)
        columns = self._columns(step, action)
        source = step.source(id_)
        key = f"partitions/{id_}"
        sizes = _sizes(source, columns)
        earlier = position.cursor.get(key, {})
        if not self._applies(step, position):
            given = map(_key, restricted(step.partition_values, columns))
            return Choice(step, {key: earlier | {one: sizes.get(one) for one in given}} if earlier else None)
        if id_ not in step.lake.pipeline.writers:
            step.lake.require(source)
        there = restricted(source.partitions(), columns) if source.exists else []
        stored = self._stored(step, action, position, [one for one in there if _key(one) in earlier], columns)
        target = step.lake.open(self.compared(step, action))
        is_stored = parts.matcher(stored, target.typing())
        done = [one for one in there if is_stored(one)]
        changed = [one for one in done if earlier.get(_key(one), sizes.get(_key(one))) != sizes.get(_key(one))]
        changed += [] if position.is_asked else list(filter(is_stored, restricted(step.partition_values, columns)))
        choice = Choice(None)
        is_archived = parts.matcher(restricted(target.archived(), columns), target.typing())
        if stuck := list(filter(is_archived, changed)) if _can_redo(step, action) else changed:
            choice.warnings.append(self._cannot_redo(id_, parts.distinct(stuck)))
            changed = [one for one in changed if one not in stuck]
        found = parts.distinct([*(one for one in there if not is_stored(one)), *changed])
        # One that gave no rows stays missing, and must not keep the others from their turn.
        found.sort(key=lambda one: (_key(one) in earlier and not is_stored(one), _order(one)))
        written, read = self._narrow(step, there, stored, found, limited=not position.rebuilds)
        if written:
            noted = {one: sizes.get(one) for one in map(_key, done)}
            noted |= {one: earlier[one] for one in map(_key, there) if one in earlier}
            choice.cursor = {key: noted | {one: sizes.get(one) for one in map(_key, written)}}
            subsets = {} if read == written else _wider(step, action, read)
            choice.step = replace(step, partition_values=written, subsets=subsets)
        return choice

    def _stored(
        self, step: Step, action: LakeAction, position: Position, noted: Values, columns: Sequence[str]
    ) -> Values:
        """An output that a crash has left ahead of the main one goes by its own cursor."""
        if position.rebuilds or action.main_output(step.lake) not in step.outputs:
            return noted
        target = step.lake.open(self.compared(step, action))
        return restricted([*target.partitions(), *target.archived()], columns) if target.exists else []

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
            return not (position.is_asked and step.partition_values)
        given = partition_list(step.partition_values)
        fields = {"givenPartitionValues": given, "isStartNode": trees.literal(position.is_start)}
        return is_true(step, self.text_of("apply_condition"), fields)

    def _narrow(
        self, step: Step, there: Values, stored: Values, found: Values, *, limited: bool = True
    ) -> tuple[Values, Values]:
        """The partitions to write, and those to read."""

        def fields(read: Values, written: Values) -> dict[str, trees.Node]:
            lists = dict(zip(_LISTS, (sorted(there, key=_order), sorted(stored, key=_order), read), strict=True))
            more = {"selectedOutputPartitionValues": written, "givenPartitionValues": step.partition_values}
            return {name: partition_list(values) for name, values in {**lists, **more}.items()}

        if self.select_expression:
            found = sorted(self._select(step, "select_expression", fields(found, found)), key=_order)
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

    def _cannot_redo(self, id_: str, changed: Values) -> Diagnostic:
        shown = first_few([*map(parts.describe, changed)], _SHOWN, "; ")
        message = f"{shown} of '{id_}' changed after it was loaded, and loading it again would append its rows twice"
        hint = "run with --full-refresh, overwrite in place of appending, or use a DataObjectStateIncrementalMode"
        return Diagnostic(message, self.origin, hint, "warning")


def _can_redo(step: Step, action: LakeAction) -> bool:
    return not any(one.appends_any(step.lake) for one in (action, *followers(step.lake, action)))


def _wider(step: Step, action: LakeAction, read: Values) -> dict[str, InputSubset]:
    stores = map(step.lake.store, action.filtered_inputs)
    return {store.id: InputSubset(Selection(restricted(read, store.partition_columns))) for store in stores}


def _sizes(source: Contents, columns: Sequence[str]) -> dict[str, Any]:
    """By partition: the bytes of files, or the rows of a Delta table, which compaction leaves as they are."""
    by_partition: dict[Any, int] = defaultdict(int)
    for partition, size in source.partition_sizes():
        by_partition[tuple(partition.items())] += size
    sizes: dict[str, int] = defaultdict(int)
    for partition, size in by_partition.items():
        for values in restricted([dict(partition)], columns):
            sizes[_key(values)] += size
    return dict(sizes)


def _key(values: PartitionValues) -> str:
    return json.dumps(list(values.values()))


def _order(values: PartitionValues) -> list[tuple[int, int, str]]:
    """Numbers by their value, so that 9 comes before 10."""
    texts = (value or "" for value in values.values())
    return [(0, len(text.lstrip("0")), text.lstrip("0")) if text.isdecimal() else (1, 0, text) for text in texts]
