"""Checks a pipeline by letting columns flow through its graph. No row is read, and nothing leaves the machine."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from graphlib import CycleError

from millpond.actions.action import Runnable, Step
from millpond.actions.context import RunContext
from millpond.diagnostics import Diagnostic, MillpondError, ProjectError
from millpond.engines import Frame
from millpond.model import Action, Unavailable
from millpond.run.locations import overlapping_locations
from millpond.sql.types import Schema
from millpond.stores.lake import Lake
from millpond.stores.store import Store


@dataclass
class Findings:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    columns: dict[str, Schema | None] = field(default_factory=dict)
    """By data object, as they will be after a run. None where that cannot be known yet."""
    plans: dict[str, dict[str, Frame]] = field(default_factory=dict)
    """By action and output: how the rows follow from frames that stand for the inputs."""


def check_pipeline(
    lake: Lake, *, to_run: Collection[str] | None = None, context: RunContext | None = None, stored: bool = True
) -> Findings:
    """Checks all actions, or those about to be run. Without `stored`, not even a header is looked at."""
    checker = _Checker(lake, context or RunContext(lake.now), is_run=to_run is not None, stored=stored)
    pipeline, ids = lake.pipeline, lake.pipeline.actions if to_run is None else to_run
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
        checker.check_action(action)
    return checker.findings


class _Checker:
    def __init__(self, lake: Lake, context: RunContext, *, is_run: bool, stored: bool) -> None:
        self.lake = lake
        self.context = replace(context, phase="Init")
        self.is_run = is_run
        self.stored = stored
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

    def check_action(self, action: Action) -> None:
        before = len(self.findings.diagnostics)
        inputs = {id_: self._input(id_) for id_ in action.inputs}
        outputs: dict[str, Frame] = {}
        if isinstance(action, Runnable):
            try:
                if all(id_ in self.usable for id_ in (*action.inputs, *action.outputs)):
                    self.report(action.check(self.lake))
                outputs = self.findings.plans[action.id] = action.plan(Step(self.lake, action, self.context), inputs)
            except MillpondError as error:
                self.report(replace(found, origin=found.origin or action.origin) for found in error.diagnostics)
        is_wrong = any(found.severity == "error" for found in self.findings.diagnostics[before:])
        source = next((source for id_ in inputs if (source := self._unknown_sources.get(id_))), None)
        if source and isinstance(action, Runnable) and action.needs_of_inputs == "read rows":
            message = f"could not check the columns in '{action.id}': those of '{source}' are not known yet"
            self.report([Diagnostic(message, action.origin, "declare its schema to check them now", "note")])
        for id_ in action.outputs:
            schema = outputs[id_].known_schema if id_ in outputs else None
            self.findings.columns[id_] = self._output(action, id_, schema)
            if self.findings.columns[id_] is None:
                is_blameless = is_wrong or any(self._unknown_sources.get(input_, "") is None for input_ in inputs)
                moves_files = isinstance(action, Runnable) and action.needs_of_inputs == "read files"
                self._unknown_sources[id_] = None if is_blameless else id_ if moves_files else source or id_

    def _input(self, id_: str) -> Frame:
        columns, store = self.findings.columns, self.usable.get(id_)
        if id_ not in columns:
            columns[id_] = (store.declared_schema(self.lake) or self._stored_columns(store)) if store else None
            if columns[id_] is None:
                self._unknown_sources[id_] = id_ if store else None
        if store and (schema := columns[id_]):
            self.report(store.unfit_to_read(self.lake, schema))
        frame = self.lake.engine.empty(columns[id_])
        frame.data_object = id_
        return frame

    def _output(self, action: Action, id_: str, schema: Schema | None) -> Schema | None:
        if not (store := self.usable.get(id_)):
            return None
        declared = store.declared_schema(self.lake)
        moves_files = isinstance(action, Runnable) and action.needs_of_outputs == "write files"
        if schema is None:
            # The last download is a fair guess for `check`, but must not keep the next one from running.
            return declared or (self._stored_columns(store) if moves_files and not self.is_run else None)
        if self.stored and not moves_files and store.is_local(self.lake):
            is_keyed = isinstance(action, Runnable) and action.needs_of_outputs == "change rows"
            replacing = store.mode == "Overwrite" and not store.partition_columns and not is_keyed
            try:
                contents = self.lake.open(id_)
                given = action.offered(contents, schema) if isinstance(action, Runnable) else schema
                return contents.accept(given, replacing=replacing)
            except ProjectError as error:
                self.report(error.diagnostics)
            except (MillpondError, OSError):  # What is wrong with the data is for the run to report.
                pass
        return declared or schema

    def _stored_columns(self, store: Store) -> Schema | None:
        if not self.stored or not store.is_local(self.lake) or not store.can("read rows"):
            return None
        try:
            return self.lake.open(store.id).columns()
        except (MillpondError, OSError) as error:
            if not self.is_run:
                self.report(_as_warnings(error, store))
            return None


def _as_warnings(error: Exception, store: Store) -> Iterator[Diagnostic]:
    for found in error.diagnostics if isinstance(error, MillpondError) else [Diagnostic(str(error))]:
        yield replace(found, origin=found.origin or store.origin, severity="warning")
