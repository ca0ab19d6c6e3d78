"""Checks a pipeline by letting columns flow through its graph. No row is read, and nothing leaves the machine."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError
from typing import TYPE_CHECKING

from millpond.actions.base import Runnable, Step
from millpond.actions.conditions import SubFeed, check_metrics, may_run, unknown_inputs
from millpond.actions.context import RunContext
from millpond.actions.rows.base import FrameAction
from millpond.diagnostics import Diagnostic, MillpondError, ProjectError, errors_in
from millpond.engines import Frame
from millpond.model import Action, Unavailable
from millpond.run.check import safety
from millpond.run.check.increments import is_stage, may_read_in_part, partial_results
from millpond.run.check.locations import mistyped_path, overlapping_locations
from millpond.run.check.memory import CheckMemory
from millpond.run.derived_columns import let_columns_follow
from millpond.run.partition_values import expected
from millpond.run.repair.refresh import Emptied
from millpond.sql.types import Schema
from millpond.stores.columns.schemas import read_schema
from millpond.stores.files.settings import FileSettings
from millpond.stores.store import Lake, Store

if TYPE_CHECKING:
    from millpond.run.plan.verdicts import Verdicts

_MOST_FILES_TO_PEEK_AT = 200
"""A run that reads only new files must not first open all the old ones."""


@dataclass
class Findings:
    """What a check has found: diagnostics, and the columns of each data object."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    columns: dict[str, Schema | None] = field(default_factory=dict)
    """By data object, as they will be after a run. None where that cannot be known yet."""
    plans: dict[str, dict[str, Frame]] = field(default_factory=dict)
    """By action and output: how the rows follow from frames that stand for the inputs."""
    assumptions: dict[str, set[str]] = field(default_factory=dict)
    """By the text of a diagnostic, the data objects on whose assumed columns it rests."""
    of_action: dict[str, list[Diagnostic]] = field(default_factory=dict)
    """By action, those of `diagnostics` that checking it has found."""


def check_pipeline(
    lake: Lake,
    *,
    to_run: Collection[str] | None = None,
    context: RunContext | None = None,
    stored: bool = True,
    rebuilding: bool = False,
    assumed: Mapping[str, Schema] | None = None,
    memory: CheckMemory | None = None,
    verdicts: Verdicts | None = None,
) -> Findings:
    """Checks all actions, or those about to be run. Without `stored`, not even a header is looked at.

    `assumed` has columns that stand in, by data object, where the real ones cannot be known. An action that
    an editor's `memory` or a run's `verdicts` know to be sound is not checked again, and gets no plan.
    """
    checker = _Checker(lake, context or RunContext(lake.now), is_run=to_run is not None, stored=stored)
    checker.rebuilding = rebuilding
    checker.assumed = assumed or {}
    checker.verdicts = verdicts
    pipeline = lake.pipeline
    ids = lake.pipeline.actions if to_run is None else to_run
    try:
        actions = pipeline.in_order(ids)
    except CycleError:  # The pipeline reports it.
        actions = [pipeline.actions[id_] for id_ in ids]
    elements = (
        [item for action in actions for item in pipeline.needs(action)] if checker.is_run else pipeline.elements()
    )
    for element in (pipeline.options, *{id(element): element for element in elements}.values()):
        lacking = (diagnostic for block in element.blocks() for diagnostic in block.lacks())
        checker.report(replace(found, severity="error" if checker.is_run else "warning") for found in lacking)
        if isinstance(element, Store):
            checker.check_store(element)
    checker.report(overlapping_locations(lake, checker.usable))
    for action in actions:
        if memory:
            checker.check_unless_known(action, memory)
        else:
            checker.check_action(action)
    if memory:
        memory.columns = checker.findings.columns
    return checker.findings


class _Checker:
    def __init__(self, lake: Lake, context: RunContext, *, is_run: bool, stored: bool) -> None:
        self.lake = lake
        self.context = replace(context, phase="Init")
        self.is_run = is_run
        self.stored = stored
        self.rebuilding = False
        self.assumed: Mapping[str, Schema] = {}
        self.verdicts: Verdicts | None = None
        self._rests_on: dict[str, set[str]] = {}
        """By data object, those from whose assumed columns its own follow."""
        self._stages: set[str] = set()
        """Data objects that hold just the last increment."""
        self.findings = Findings()
        self.usable: dict[str, Store] = {}
        self._unknown_sources: dict[str, str | None] = {}
        """For a data object with unknown columns, the one to blame; None if a mistake is."""

    def report(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.findings.diagnostics.extend(diagnostics)

    def check_store(self, store: Store) -> None:
        if any(id_ not in self.lake.pipeline.connections for id_, _ in store.references("connection_id")):
            return
        try:
            self.report(store.check(self.lake))
            store.location(self.lake)
            self.usable[store.id] = store
        except ProjectError as error:
            connections = (self.lake.pipeline.connections[id_] for id_, _ in store.references("connection_id"))
            if not any(isinstance(connection, Unavailable) for connection in connections):
                self.report(error.diagnostics)

    def check_unless_known(self, action: Action, memory: CheckMemory) -> None:
        inputs = {id_: self._input(id_, in_part=False) for id_ in action.inputs}
        is_plain = self._stages.isdisjoint(inputs) and all(id_ in self.usable for id_ in (*inputs, *action.outputs))
        is_plain = is_plain and all(frame.known_schema for frame in inputs.values())
        key = memory.key(self.lake.pipeline, action, inputs) if is_plain else None
        if key in memory.sound:
            self.findings.columns |= memory.sound[key]
            return
        before = len(self.findings.diagnostics)
        self.check_action(action)
        columns = {id_: self.findings.columns[id_] for id_ in action.outputs}
        is_sound = len(self.findings.diagnostics) == before and all(columns.values())
        if key and is_sound and self._stages.isdisjoint(columns):
            memory.sound[key] = columns

    def check_action(self, action: Action) -> None:
        before = len(self.findings.diagnostics)
        finds_work = isinstance(action, Runnable) and bool(action.mode and action.mode.finds_work)
        inputs = {id_: self._input(id_, in_part=finds_work) for id_ in action.inputs}
        step = Step(self.lake, action, self.context)
        outputs = dict[str, Frame]()
        if isinstance(action, Runnable):
            inputs |= {id_: self._recursive_input(id_) for id_ in action.recursive_inputs}
            is_usable = all(id_ in self.usable for id_ in (*inputs, *action.outputs))
            if is_usable:
                step = self._check_running(step, action, inputs)
                if len(self.findings.diagnostics) == before and self._recall(step, action, inputs):
                    return
            with self._reporting(action):
                outputs = self.findings.plans[action.id] = action.plan(step, inputs)
            if is_usable:
                self.report(partial_results(step, action, {id_: one.known_schema for id_, one in inputs.items()}))
        is_wrong = bool(errors_in(self.findings.diagnostics[before:]))
        source = next((source for id_ in inputs if (source := self._unknown_sources.get(id_))), None)
        is_checked = bool(outputs) and all(one.known_schema for last in outputs.values() for one in last.ancestry())
        if source and not is_checked and isinstance(action, Runnable) and action.needs_of_inputs == "read rows":
            message = f"could not check the columns in '{action.id}': those of '{source}' are not known yet"
            has_schema = "schema_" in type(self.lake.pipeline.data_objects[source]).model_fields
            hint = "declare its schema to check them now" if has_schema else "they are checked once it has been written"
            self.report([Diagnostic(message, action.origin, hint, "note")])
        rests_on = {source for id_ in inputs for source in self._rests_on.get(id_, ())}
        for id_ in action.outputs:
            self._rests_on[id_] = rests_on
            schema = outputs[id_].known_schema if id_ in outputs else None
            self.findings.columns[id_] = self._output(step, id_, schema) or (None if is_wrong else self._assume(id_))
            if self.findings.columns[id_] is None:
                is_blameless = is_wrong or any(self._unknown_sources.get(input_, "") is None for input_ in inputs)
                moves_files = isinstance(action, Runnable) and action.needs_of_inputs == "read files"
                blamed = source if source and not moves_files else id_
                self._unknown_sources[id_] = None if is_blameless else blamed
        self.findings.of_action[action.id] = self.findings.diagnostics[before:]
        if rests_on:
            self.findings.assumptions |= {str(found): rests_on for found in self.findings.diagnostics[before:]}
        if len(self.findings.diagnostics) == before:
            self._note_sound(action)

    def _recall(self, step: Step, action: Runnable, inputs: Mapping[str, Frame]) -> bool:
        """Takes the columns of the outputs from an earlier run, if nothing that they follow from has changed."""
        if not self.verdicts or step.is_increment or may_read_in_part(step, action):
            return False
        schemas = {id_: frame.known_schema for id_, frame in inputs.items()}
        columns = self.verdicts.checked_columns(self.lake, action, schemas)
        if columns:
            self.findings.columns.update(columns)
            self._note_sound(action)
        return bool(columns)

    def _note_sound(self, action: Action) -> None:
        if self.verdicts:
            self.verdicts.note_sound(action.id, {id_: self.findings.columns[id_] for id_ in action.outputs})

    def _assume(self, id_: str) -> Schema | None:
        if id_ in self.assumed:
            self._rests_on[id_] = {id_}
        return self.assumed.get(id_)

    @contextmanager
    def _reporting(self, action: Action) -> Iterator[None]:
        try:
            yield
        except MillpondError as error:
            self.report(replace(found, origin=found.origin or action.origin) for found in error.diagnostics)

    def _check_running(self, step: Step, action: Runnable, inputs: Mapping[str, Frame]) -> Step:
        """Its mode and its conditions. Gives the step as the mode will narrow it."""
        mode = action.mode
        before = len(self.findings.diagnostics)
        with self._reporting(action):
            self.report(action.check(self.lake))
        if mode and action.inputs:
            with self._reporting(action):
                self.report(mode.check(step, action))
                if schema := inputs[main := action.main_input(self.lake)].known_schema:
                    mode.check_columns(main, schema)
        elif mode:
            self.report([Diagnostic(f"'{action.id}' has no input for an execution mode to choose from", mode.origin)])
        is_sound = not errors_in(self.findings.diagnostics[before:])
        if is_sound and not isinstance(action.execution_mode, Unavailable):
            self.report(safety.unsafe_writes(step, action))
        if condition := action.execution_condition:
            self.report(unknown_inputs(condition, action.inputs))
            with self._reporting(action):
                may_run(step, condition, dict.fromkeys(action.inputs, SubFeed()))
        if action.metrics_fail_condition:
            with self._reporting(action):
                check_metrics(step, action.text_of("metrics_fail_condition"), {}, skipped=False)
        for id_ in action.inputs:
            with self._reporting(action):
                expected(step, id_, [{}])
        if is_increment := bool(is_sound and mode and mode.increments(step, action)):
            stores = map(self.lake.store, action.outputs)
            self._stages |= {one.id for one in stores if is_stage(action, one.id) and action.replaces(one)}
        return replace(step, is_increment=is_increment or not self._stages.isdisjoint(action.inputs))

    def _recursive_input(self, id_: str) -> Frame:
        schema = None
        if store := self.usable.get(id_):
            schema = self._stored_columns(store) or read_schema(store, "schema_min", self.lake.pipeline)
            if not schema and self.stored and store.is_local(self.lake) and store.can("change rows"):
                message = f"the recursive input '{id_}' does not exist yet, so its columns are unknown"
                self.report([Diagnostic(message, store.origin, "declare them in its 'schemaMin'")])
        frame = self.lake.engine.empty(schema)
        frame.data_object = id_
        return frame

    def _input(self, id_: str, *, in_part: bool) -> Frame:
        columns = self.findings.columns
        store = self.usable.get(id_)
        if id_ not in columns:
            columns[id_] = (store.declared_schema(self.lake) or self._stored_columns(store, in_part)) if store else None
            if columns[id_] is None and id_ in self.assumed:
                columns[id_] = self._assume(id_)
            elif columns[id_] is None:
                self._unknown_sources[id_] = id_ if store else None
            elif store and self.stored and not self.is_run and id_ not in self.lake.pipeline.writers:
                self.report(mistyped_path(self.lake, store))
        if store and (schema := columns[id_]):
            self.report(store.read_problems(self.lake, schema))
        frame = self.lake.engine.empty(columns[id_])
        frame.data_object = id_
        if store and not isinstance(store, FileSettings):
            frame.with_files = lambda: None
        return frame

    def _output(self, step: Step, id_: str, schema: Schema | None) -> Schema | None:
        if not (store := self.usable.get(id_)):
            return None
        action = step.action
        declared = store.declared_schema(self.lake)
        moves_files = isinstance(action, Runnable) and action.needs_of_outputs == "write files"
        if schema is None:
            # The last download is a fair guess for `check`, but must not keep the next one from running.
            return declared or (self._stored_columns(store) if moves_files and not self.is_run else None)
        if self.stored and isinstance(action, FrameAction) and store.is_local(self.lake):
            try:
                return self._columns_after_write(step, action, store, schema)
            except ProjectError as error:
                self.report(error.diagnostics)
                if store.can("change rows") and (kept := self._stored_columns(store)):
                    # Its readers are not at fault for a column that these rows lack.
                    schema = Schema((*schema, *(field for field in kept if not schema.find(field.name))))
            except (MillpondError, OSError):  # What is wrong with the data is for the run to report.
                pass
        return declared or schema

    def _columns_after_write(self, step: Step, action: FrameAction, store: Store, schema: Schema) -> Schema:
        contents = self.lake.open(store.id)
        writer = action.writer(store)
        is_rebuilt = self.rebuilding and not action.keeps_history
        try:
            return writer.table_schema(step, Emptied(contents) if is_rebuilt else contents, schema)
        except ProjectError:
            if not let_columns_follow(action, contents):
                raise
        # Only the run knows whether partitions are kept, which the new columns would have to fit.
        return writer.table_schema(step, Emptied(contents), schema)

    def _stored_columns(self, store: Store, in_part: bool = False) -> Schema | None:
        if not self.stored or not store.is_local(self.lake) or not store.can("read rows"):
            return None
        try:
            contents = self.lake.open(store.id)
            if in_part and self.is_run:
                return contents.quick_columns(_MOST_FILES_TO_PEEK_AT)
            return contents.columns()
        except (MillpondError, OSError) as error:
            if not self.is_run:
                self.report(_as_warnings(error, store))
            return None


def _as_warnings(error: Exception, store: Store) -> Iterator[Diagnostic]:
    for found in error.diagnostics if isinstance(error, MillpondError) else [Diagnostic(str(error))]:
        yield replace(found, origin=found.origin or store.origin, severity="warning")
