"""An action's way from its inputs to staged and inspected outputs. `check` goes the first half of it, on no rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

from millpond.actions.base import StagedOutputs, Step
from millpond.actions.rows import saving
from millpond.actions.rows.quality import Inspection, attempt
from millpond.actions.rows.saving import Metrics, Saved, Untouched
from millpond.actions.rows.statements import statement
from millpond.diagnostics import ProjectError
from millpond.engines import Frame
from millpond.quality.expectation import Expectation, Subject
from millpond.stores.store import Contents, Store

if TYPE_CHECKING:
    from millpond.actions.rows.base import FrameAction

_SDLB_NAMES = {
    "inserted": "rows_inserted",
    "updated": "rows_updated",
    "closed": "rows_updated",
    "deleted": "rows_deleted",
}


class Evaluation:
    def __init__(self, action: FrameAction, step: Step, given: Mapping[str, Frame]) -> None:
        """Plans, and raises every mistake that it finds."""
        self._action, self._step, self._inspection = action, step, Inspection(step, [])
        pipeline, mistakes = step.lake.pipeline, self._inspection.mistakes
        found = (pipeline.data_objects.get(id_) for id_ in (*action.inputs, *action.outputs))
        self._stores = {store.id: store for store in found if isinstance(store, Store)}
        """All that it names, unless the project has mistakes."""
        checked = (self._stores.get(item.id) for item in pipeline.checked_by(action) if item.id in action.inputs)
        self._sources = [store for store in checked if store and (store.constraints or store.expectations)]
        """Those that are checked on reading."""
        self._given, self._inputs = dict(given), dict(given)
        for store in self._sources:
            self._plan_source(store)
        self._frames = action.transform(step, self._inputs, mistakes)
        self.shaped: dict[str, Frame] = {}
        """By output, the rows in the columns that are stored."""
        for id_ in (*self._frames, *action.quarantine_ids):
            self._plan_output(id_)
        for id_, store in self._stores.items():
            side = "read" if id_ in action.inputs else "write"
            for field in (f"pre_{side}_sql", f"post_{side}_sql"):
                attempt(partial(statement, step, store, field), mistakes)
        if mistakes:
            raise ProjectError(dict.fromkeys(mistakes))

    def _plan_source(self, store: Store) -> None:
        if self._step.context.phase == "Exec":
            self._given[store.id] = self._step.engine.settle(self._given[store.id])
        rows = self._inputs[store.id] = self._inspection.sift(store, self._given[store.id])
        self._inspection.rehearse(store, self._subject(store, rows, lambda: rows))

    def _plan_output(self, id_: str) -> None:
        action, step, inspection, unknown = self._action, self._step, self._inspection, self._step.engine.empty(None)
        frame = self.shaped[id_] = self._frames.setdefault(id_, inspection.set_aside.get(id_, unknown))
        if not (store := self._stores.get(id_)):
            return
        attempt(lambda: saving.check_output(step, store, action.save_mode(store)), inspection.mistakes)
        if (
            id_ in action.quarantine_ids
            and step.partition_values
            and saving.replaces_everything(step, store, store.mode)
        ):
            message = f"each run of some partitions would overwrite the rows that earlier ones have put in '{id_}'"
            inspection.mistakes.append(
                store.problem("save_mode", message, "give it those partitions, or saveMode = Append")
            )
        shaped = self.shaped[id_] = attempt(lambda: action.shape(step, store, frame), inspection.mistakes) or unknown
        if shaped.known_schema is None:
            return
        inspection.mistakes.extend(store.unfit_to_write(step.lake, shaped.known_schema))
        if store.quarantines() and id_ not in action.quarantine_ids:
            self._frames[id_] = inspection.sift(store, frame, action.deletions(step, store, frame))
        if store.constraints or store.expectations or action.expectations:
            read = self._inputs[main] if (main := self._main_input) else unknown
            subject = self._subject(store, shaped, lambda: shaped, read, lambda: read)
            inspection.rehearse(store, subject, self._own_expectations(id_))

    @property
    def _is_sound(self) -> bool:
        return all(id_ in self._stores for id_ in (*self._action.inputs, *self._action.outputs))

    @property
    def _main_input(self) -> str | None:
        return self._action.main_input(self._step.lake) if self._action.inputs and self._is_sound else None

    def _own_expectations(self, id_: str) -> tuple[Expectation, ...]:
        action = self._action
        return action.expectations if self._is_sound and id_ == action.main_output(self._step.lake) else ()

    def _subject(
        self,
        store: Store,
        job: Frame,
        everything: Callable[[], Frame],
        read: Frame | None = None,
        readable: Callable[[], Frame] | None = None,
    ) -> Subject:
        step, key, partitions = self._step, store.primary_key, store.partition_columns
        count = len(step.selection(store.id).partitions)
        return Subject(step.engine, store.id, job, cache(everything), key, partitions, count, read, readable)

    def stage(self) -> StagedOutputs:
        action, step, inspection = self._action, self._step, self._inspection
        for store in self._sources:
            rows = self._inputs[store.id]
            inspection.judge(store, rows, self._subject(store, rows, partial(self._whole_input, store.id)))
        inspection.conclude()
        outcome, totals = StagedOutputs({}, measures=inspection.measures), Counter[str]()
        for id_ in (*action.quarantine_ids, *action.declared_outputs):  # No row is passed over before it is set aside.
            if id_ in step.outputs:
                metrics = self._stage_output(step.lake.open(id_), outcome)
                totals.update({"quarantined": _delivered(metrics)} if id_ in action.quarantine_ids else metrics)
        inspection.conclude()
        counts = self._input_counts(outcome, totals)
        for id_ in outcome.staged:
            outcome.measures[id_] |= {f"count#{source}": count for source, count in counts.items()}
            outcome.measures[id_] |= {"count#mainInput": counts[main]} if (main := self._main_input) else {}
        outcome.metrics = {"read": 0, **totals} | {"read": sum(counts.values())}
        outcome.warnings += inspection.findings
        for id_ in action.inputs:
            if text := statement(step, self._stores[id_], "post_read_sql"):
                outcome.afterwards.insert(0, partial(step.source(id_).execute, text))
        return outcome

    def _input_counts(self, outcome: StagedOutputs, totals: Metrics) -> dict[str, int]:
        is_written = [not isinstance(staged, Untouched) for staged in outcome.staged.values()] == [True]
        if is_written and list(self._frames.values()) == list(self._given.values()) and len(self._given) == 1:
            return dict.fromkeys(self._given, _delivered(totals))  # Not transformed, so it has been counted.
        return {id_: self._step.engine.count(frame) for id_, frame in self._given.items()}

    def _stage_output(self, contents: Contents, outcome: StagedOutputs) -> Metrics:
        action, step, store = self._action, self._step, contents.store
        if saving.is_ignored(step, contents, action.save_mode(store)):
            saved = Saved(Untouched(contents), {"inserted": 0})
        else:
            saved = action.write(step, contents, self._frames[store.id], self._inspection.held)
            saved.staged.pre_write_sql = statement(step, store, "pre_write_sql")
            saved.staged.post_write_sql = statement(step, store, "post_write_sql")
            outcome.afterwards += saving.upkeep(step, store.id, saved.staged)
            self._judge(store, saved)
        outcome.staged[store.id], metrics = saved.staged, saved.metrics
        outcome.warnings += saved.warnings
        outcome.measures[store.id] = {
            "records_written": metrics["inserted"] + metrics.get("updated", 0),
            "count": _delivered(metrics),
            **({} if _delivered(metrics) else {"no_data": True}),
            **{_SDLB_NAMES[name]: value for name, value in metrics.items() if name in _SDLB_NAMES},
            **outcome.measures.get(store.id, {}),
        }
        return metrics

    def _judge(self, store: Store, saved: Saved) -> None:
        own = self._own_expectations(store.id)
        if own or store.expectations or any(not constraint.quarantine_id for constraint in store.constraints):
            rows, main = saved.new or saved.staged.written(), self._main_input
            read, readable = (self._inputs[main], partial(self._whole_input, main)) if main else (None, None)
            subject = self._subject(
                store, saved.delivered or rows, lambda: _whole(saved.staged.after(), rows), read, readable
            )
            self._inspection.judge(store, rows, subject, own)

    def _whole_input(self, id_: str) -> Frame:
        return _whole(self._step.source(id_), self._inputs[id_])


def _whole(contents: Contents, like: Frame) -> Frame:
    return contents.read() or contents.lake.engine.empty(like.schema)


def _delivered(metrics: Metrics) -> int:
    return metrics.get("read", metrics["inserted"])
