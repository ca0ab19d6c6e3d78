"""Takes an action from its input rows to staged outputs, with the quality checks on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial

from millpond.actions.base import Runnable, StagedOutputs
from millpond.actions.rows import saving
from millpond.actions.rows.quality import QualityChecks, attempt
from millpond.actions.rows.saving import Metrics, SkippedWrite, WriteResult
from millpond.actions.rows.statements import statement
from millpond.actions.rows.writer import Writer
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import Frame
from millpond.quality.expectation import Expectation, Subject
from millpond.sql.types import Schema
from millpond.stores.columns.seen_columns import remember_columns
from millpond.stores.store import Contents, Store
from millpond.stores.tables.base import TableStore

Transform = Callable[[Step, Mapping[str, Frame], list[Diagnostic]], dict[str, Frame]]

_SDLB_NAMES = {
    "inserted": "rows_inserted",
    "updated": "rows_updated",
    "closed": "rows_updated",
    "deleted": "rows_deleted",
}


class Evaluation:
    """One execution of an action on rows, in three phases: `plan`, `check_inputs` and `stage`.

    `millpond check` stops after the first. The tables that a server or a script's test computes stop after the second.
    """

    def __init__(
        self,
        action: Runnable,
        step: Step,
        transform: Transform,
        writer_for: Callable[[Store], Writer],
        expectations: tuple[Expectation, ...],
    ) -> None:
        self._action = action
        self._step = step
        self._transform = transform
        self._writer_for = writer_for
        self._expectations = expectations
        self._mistakes: list[Diagnostic] = []
        self._checks = QualityChecks(step, self._mistakes)
        self._read: dict[str, Frame] = {}
        """By input, all rows that were read."""
        self._inputs: dict[str, Frame] = {}
        """By input, the rows that did not go to a quarantine."""
        self._transformed: dict[str, Frame] = {}
        """By output, the rows for its writer."""
        self.outputs: dict[str, Frame] = {}
        """By output, the rows in the columns that are stored. `plan` fills it."""

    @property
    def warnings(self) -> list[Diagnostic]:
        """What the checks so far have found that does not fail the action."""
        return self._checks.findings

    def plan(self, inputs: Mapping[str, Frame]) -> None:
        """Builds the query of each output, and raises all the mistakes that it finds at once."""
        action = self._action
        self._read = dict(inputs)
        self._inputs = dict(inputs)
        pipeline = self._step.lake.pipeline
        for id_, frame in inputs.items():
            if all(pipeline.actions[one].type == "FileTransferAction" for one in pipeline.writers.get(id_, ())):
                self._remember_columns(id_, frame.known_schema)
        for store in self._checked_inputs:
            self._plan_input(store)
        self._transformed = self._transform(self._step, self._inputs, self._mistakes)
        for id_ in (*self._transformed, *action.quarantine_ids):
            self._plan_output(id_)
        for id_, store in self._stores.items():
            side = "read" if id_ in action.inputs else "write"
            for field in (f"pre_{side}_sql", f"post_{side}_sql"):
                attempt(partial(statement, self._step, store, field), self._mistakes)
        if self._mistakes:
            raise ProjectError(dict.fromkeys(self._mistakes))

    def check_inputs(self) -> None:
        """Evaluates the constraints and expectations of the inputs, and raises those that fail."""
        for store in self._checked_inputs:
            rows = self._inputs[store.id] if store.quarantines() else self._checked_rows(store.id)
            self._checks.evaluate(store, rows, self._subject(store, rows, partial(self._whole_input, store.id)))
        self._checks.raise_failures()

    def stage(self) -> StagedOutputs:
        """Stages each output, checks what was staged, and gathers the metrics. Nothing is published yet."""
        action = self._action
        step = self._step
        result = StagedOutputs({}, measures=self._checks.measures)
        totals = Counter[str]()
        # Quarantines come first, so that no cursor moves past a bad row before that row is stored.
        for id_ in (*action.quarantine_ids, *action.declared_outputs):
            if id_ in step.outputs:
                metrics = self._stage_output(step.lake.open(id_), result)
                totals.update({"quarantined": _row_count(metrics)} if id_ in action.quarantine_ids else metrics)
        self._checks.raise_failures()
        counts = self._input_counts(result, totals)
        for id_ in result.staged:
            result.measures[id_] |= {f"count#{source}": count for source, count in counts.items()}
            if self._main_input:
                result.measures[id_]["count#mainInput"] = counts[self._main_input]
        result.metrics = {"read": 0, **totals} | {"read": sum(counts.values())}
        result.warnings += self.warnings
        result.input_columns = {id_: frame.schema for id_, frame in self._read.items()}
        for id_ in action.inputs:
            if text := statement(step, self._stores[id_], "post_read_sql"):
                result.afterwards.insert(0, partial(step.source(id_).execute, text))
        return result

    @cached_property
    def _stores(self) -> dict[str, Store]:
        """The action's inputs and outputs. Some may be missing if the project has mistakes."""
        data_objects = self._step.lake.pipeline.data_objects
        found = (data_objects.get(id_) for id_ in (*self._action.inputs, *self._action.outputs))
        return {store.id: store for store in found if isinstance(store, Store)}

    @cached_property
    def _checked_inputs(self) -> list[Store]:
        """The inputs whose constraints and expectations apply on reading, as no action has checked them on writing."""
        checked = self._step.lake.pipeline.checked_by(self._action)
        stores = (self._stores.get(item.id) for item in checked if item.id in self._action.inputs)
        return [store for store in stores if store and (store.constraints or store.expectations)]

    @property
    def _has_all_stores(self) -> bool:
        return all(id_ in self._stores for id_ in (*self._action.inputs, *self._action.outputs))

    @cached_property
    def _main_input(self) -> str | None:
        if self._action.inputs and self._has_all_stores:
            return self._action.main_input(self._step.lake)
        return None

    def _action_expectations(self, id_: str) -> tuple[Expectation, ...]:
        """The action's own expectations, which apply to its main output only."""
        is_main = self._has_all_stores and id_ == self._action.main_output(self._step.lake)
        return self._expectations if is_main else ()

    def _plan_input(self, store: Store) -> None:
        if self._step.context.phase == "Exec":
            self._read[store.id] = self._step.engine.materialize(self._read[store.id])
        rows = self._checks.quarantine(store, self._read[store.id])
        self._inputs[store.id] = rows
        self._checks.plan(store, self._subject(store, rows, lambda: rows))

    def _plan_output(self, id_: str) -> None:
        step = self._step
        unknown = step.engine.empty(None)
        frame = self._transformed.setdefault(id_, self._checks.quarantine_rows.get(id_, unknown))
        if not (store := self._stores.get(id_)):
            self.outputs[id_] = frame
            return
        self._check_save_mode(store)
        if isinstance(store, TableStore):
            frame = attempt(partial(store.with_stored_names, step.engine, frame), self._mistakes) or unknown
            self._transformed[id_] = frame
        writer = self._writer_for(store)
        rows = attempt(lambda: writer.output_rows(step, frame), self._mistakes) or unknown
        self.outputs[id_] = rows
        if rows.known_schema is None:
            return
        self._mistakes.extend(store.write_problems(step.lake, rows.known_schema))
        if store.quarantines() and id_ not in self._action.quarantine_ids:
            self._transformed[id_] = self._checks.quarantine(store, frame, writer.delete_condition(frame))
        if store.constraints or store.expectations or self._expectations:
            read = self._inputs[self._main_input] if self._main_input else unknown
            subject = self._subject(store, rows, lambda: rows, read, lambda: read)
            self._checks.plan(store, subject, self._action_expectations(id_))

    def _check_save_mode(self, store: Store) -> None:
        step = self._step
        attempt(lambda: saving.check_output(step, store, self._action.save_mode(store)), self._mistakes)
        is_quarantine = store.id in self._action.quarantine_ids
        if is_quarantine and step.partition_values and saving.replaces_everything(step, store, store.mode):
            message = f"each run of some partitions would overwrite the rows that earlier ones have put in '{store.id}'"
            self._mistakes.append(store.problem("save_mode", message, "give it those partitions, or saveMode = Append"))

    def _stage_output(self, contents: Contents, result: StagedOutputs) -> Metrics:
        step = self._step
        store = contents.store
        if saving.is_ignored(step, contents, self._action.save_mode(store)):
            written = WriteResult(SkippedWrite(contents), {"inserted": 0})
        else:
            writer = self._writer_for(store)
            result.warnings += self._plan_columns(writer, contents)
            rows = self._transformed[store.id]
            # Quarantined and late rows are compared in their own spelling, so then the store refuses another.
            if not self._action.quarantine_ids and not (self._action.mode and self._action.appends(store)):
                rows = contents.respelled(rows)
            written = writer.write(step, contents, rows, self._checks.quarantined)
            written.staged.pre_write_sql = statement(step, store, "pre_write_sql")
            written.staged.post_write_sql = statement(step, store, "post_write_sql")
            self._check_output(store, written)
        metrics = written.metrics
        result.staged[store.id] = written.staged
        result.warnings += written.warnings
        if written.notes is not None:
            result.notes[store.id] = written.notes
        result.measures[store.id] = {
            "records_written": metrics["inserted"] + metrics.get("updated", 0),
            "count": _row_count(metrics),
            **({} if _row_count(metrics) else {"no_data": True}),
            **{_SDLB_NAMES[name]: value for name, value in metrics.items() if name in _SDLB_NAMES},
            **result.measures.get(store.id, {}),
        }
        return metrics

    def _plan_columns(self, writer: Writer, contents: Contents) -> list[Diagnostic]:
        """Raises if the rows do not fit an output's columns, and otherwise tells how they change them."""
        store = contents.store
        schema = self.outputs[store.id].schema
        notes: list[Diagnostic] = []
        if isinstance(store, TableStore) and store.allow_schema_evolution and (before := contents.columns()):
            schema = writer.table_schema(self._step, contents, schema)
            notes += store.column_changes(before, schema)
        self._remember_columns(store.id, schema)
        return notes

    def _remember_columns(self, id_: str, schema: Schema | None) -> None:
        lake = self._step.lake
        if schema and lake.state and id_ in self._stores and not self._step.preview:
            remember_columns(lake.state, lake.pipeline, id_, schema)

    def _check_output(self, store: Store, written: WriteResult) -> None:
        expectations = self._action_expectations(store.id)
        has_failing_constraints = any(not constraint.quarantine_id for constraint in store.constraints)
        if not (expectations or store.expectations or has_failing_constraints):
            return
        rows = written.new or written.staged.written()
        if self._step.patches_output:
            rows = _all_rows(written.staged.after(), rows)
        main = self._main_input
        subject = self._subject(
            store,
            written.incoming or rows,
            lambda: _all_rows(written.staged.after(), rows),
            self._checked_rows(main) if main else None,
            partial(self._whole_input, main) if main else None,
        )
        self._checks.evaluate(store, rows, subject, expectations)

    def _input_counts(self, result: StagedOutputs, totals: Metrics) -> dict[str, int]:
        is_one_write = [not isinstance(staged, SkippedWrite) for staged in result.staged.values()] == [True]
        is_plain_copy = len(self._read) == 1 and list(self._transformed.values()) == list(self._read.values())
        if is_one_write and is_plain_copy and not self._step.patches_output:  # The write has counted these very rows.
            return dict.fromkeys(self._read, _row_count(totals))
        return {id_: self._step.engine.count(frame) for id_, frame in self._read.items()}

    def _subject(
        self,
        store: Store,
        job: Frame,
        everything: Callable[[], Frame],
        read: Frame | None = None,
        readable: Callable[[], Frame] | None = None,
    ) -> Subject:
        """Gathers the rows that an expectation on this data object may measure."""
        key = store.primary_key
        partitions = store.partition_columns
        count = len(self._step.selection(store.id).partitions)
        return Subject(self._step.engine, store.id, job, cache(everything), key, partitions, count, read, readable)

    def _checked_rows(self, id_: str) -> Frame:
        """The rows of an input that checks see. An increment leaves them what a full build would."""
        return self._whole_input(id_) if self._step.patches_output else self._inputs[id_]

    def _whole_input(self, id_: str) -> Frame:
        return _all_rows(self._step.source(id_), self._inputs[id_])


def _all_rows(contents: Contents, like: Frame) -> Frame:
    return contents.read() or contents.lake.engine.empty(like.schema)


def _row_count(metrics: Metrics) -> int:
    """The number of rows that a write was given."""
    return metrics.get("read", metrics["inserted"])
