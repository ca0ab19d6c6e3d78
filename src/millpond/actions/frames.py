"""What all actions on rows share: read, transform, stage a change for each output, and inspect it."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import ClassVar, NamedTuple

from millpond.actions import saving
from millpond.actions.action import Outcome, Runnable, Step
from millpond.actions.inspection import Inspection, quarantine_problems
from millpond.actions.inspection import attempt as attempt
from millpond.actions.merging import Merge
from millpond.actions.save_modes import SaveModeMergeOptions
from millpond.actions.saving import Saved, Untouched
from millpond.actions.statements import statement
from millpond.actions.transformers.transformer import Transformer
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import Frame, trees
from millpond.model import Unavailable
from millpond.quality.expectation import Expectation
from millpond.sql.types import Schema
from millpond.stores.lake import Lake
from millpond.stores.store import Contents, Store

_SDLB_METRICS = {
    "inserted": "rows_inserted",
    "updated": "rows_updated",
    "closed": "rows_updated",
    "deleted": "rows_deleted",
}


class _Plan(NamedTuple):
    inputs: dict[str, Frame]
    """As the transformers get them."""
    frames: dict[str, Frame]
    """By output, the transformed rows."""
    shaped: dict[str, Frame]
    """Those in the columns that are stored."""


class FrameAction(Runnable):
    checks_rows: ClassVar[bool] = True

    expectations: tuple[Expectation, ...] = ()
    """Checked on the main output, before anything is published."""
    break_data_frame_lineage: bool = False
    """Accepted; an action always reads what is stored."""
    persist: bool = False
    """Accepted; it only tunes Spark's cache."""
    cache_output: bool = False
    """Accepted; it only tunes Spark's cache."""

    @abstractmethod
    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        """The rows for each output. A transformer that is wrong adds to `mistakes`, and gives unknown columns."""

    def merge_options(self, store: Store) -> SaveModeMergeOptions | None:
        return None

    def _merge(self, lake: Lake, store: Store) -> Merge | None:
        is_merged = self.save_mode(store) == "Merge"
        return Merge(lake.engine, store, self.merge_options(store), self.origin) if is_merged else None

    def shape(self, step: Step, store: Store, frame: Frame) -> Frame:
        """The transformed rows with the columns that the action stores. Raises what is wrong with them."""
        return merge.shape(frame) if (merge := self._merge(step.lake, store)) else frame

    def deletions(self, step: Step, store: Store, frame: Frame) -> trees.Node | None:
        """Tells the transformed rows that only announce a deletion."""
        return merge.deletes() if (merge := self._merge(step.lake, store)) else None

    def accepted(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        """An output's columns after the write, given those of the plan."""
        store = contents.store
        if merge := self._merge(step.lake, store):
            return contents.accept(merge.offered(contents, schema), replacing=False)
        mode = self.save_mode(store)
        if mode in ("Error", "Ignore") and contents.exists:
            return contents.columns() or schema
        return contents.accept(schema, replacing=saving.replaces_everything(step, store, mode))

    def write(self, step: Step, contents: Contents, frame: Frame, held: Sequence[Frame]) -> Saved:
        """Stages the transformed rows. `held` has those that went to a quarantine."""
        if merge := self._merge(step.lake, contents.store):
            return merge.stage(contents, frame)
        return saving.save(step, contents, frame, self.save_mode(contents.store))

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        yield from quarantine_problems(lake, self)

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        return self._plan(step, inputs, Inspection(step, [])).shaped

    def _plan(self, step: Step, given: Mapping[str, Frame], inspection: Inspection) -> _Plan:
        objects, mistakes, inputs = step.lake.pipeline.data_objects, inspection.mistakes, dict(given)
        for store in self._checked_on_reading(step.lake):
            frame = inputs[store.id] = inspection.sift(store, inputs[store.id])
            inspection.rehearse(store, inspection.subject(store, frame, partial(step.engine.select, frame)))
        frames, shaped = self.transform(step, inputs, mistakes), {}
        for id_ in (*list(frames), *self.quarantine_ids):
            frame = frames[id_] if id_ in frames else inspection.set_aside.get(id_) or step.engine.empty(None)
            frames[id_] = shaped[id_] = frame
            if isinstance(target := objects.get(id_), Store):
                frames[id_], shaped[id_] = self._plan_output(step, target, frame, inputs, inspection)
        for ids, fields in (
            (self.inputs, ("pre_read_sql", "post_read_sql")),
            (self.outputs, ("pre_write_sql", "post_write_sql")),
        ):
            for source in (objects.get(id_) for id_ in ids):
                for field in fields if isinstance(source, Store) else ():
                    attempt(partial(statement, step, source, field), mistakes)
        if mistakes:
            raise ProjectError(dict.fromkeys(mistakes))
        return _Plan(inputs, frames, shaped)

    def _plan_output(
        self, step: Step, store: Store, frame: Frame, inputs: Mapping[str, Frame], inspection: Inspection
    ) -> tuple[Frame, Frame]:
        mistakes, unknown = inspection.mistakes, step.engine.empty(None)
        attempt(lambda: saving.check_output(step, store, self.save_mode(store)), mistakes)
        shaped = attempt(lambda: self.shape(step, store, frame), mistakes) or unknown
        if shaped.known_schema is not None:
            mistakes.extend(store.unfit_to_write(step.lake, shaped.known_schema))
        if store.quarantines() and store.id not in self.quarantine_ids:
            exempt = self.deletions(step, store, frame) if shaped.known_schema else None
            frame = inspection.sift(store, frame if shaped.known_schema else unknown, exempt)
        if store.constraints or store.expectations or self.expectations:
            read = inputs[self.main_input(step.lake)] if self._is_usable(step.lake) and self.inputs else None
            subject = inspection.subject(
                store, shaped, lambda: shaped, read=read or unknown, readable=lambda: read or unknown
            )
            inspection.rehearse(store, subject, self._expectations_of(step.lake, store))
        return frame, shaped

    def _is_usable(self, lake: Lake) -> bool:
        return all(isinstance(lake.pipeline.data_objects.get(id_), Store) for id_ in (*self.inputs, *self.outputs))

    def _expectations_of(self, lake: Lake, store: Store) -> tuple[Expectation, ...]:
        return (
            self.expectations
            if self.expectations and self._is_usable(lake) and store.id == self.main_output(lake)
            else ()
        )

    def _checked_on_reading(self, lake: Lake) -> list[Store]:
        stores = (item for item in lake.pipeline.checked_by(self) if item.id in self.inputs and isinstance(item, Store))
        return [store for store in stores if store.constraints or store.expectations]

    def prepare(self, step: Step) -> None:
        super().prepare(step)
        for id_ in self.inputs:
            if text := statement(step, step.lake.store(id_), "pre_read_sql"):
                step.lake.open(id_).execute(text)

    def stage(self, step: Step) -> Outcome | None:
        lake, engine, inspection = step.lake, step.engine, Inspection(step, [])
        if (given := self.read_inputs(step)) is None:
            return None
        checked = self._checked_on_reading(lake)
        given |= {store.id: engine.settle(given[store.id]) for store in checked}
        plan = self._plan(step, given, inspection)
        for store in checked:
            rows = plan.inputs[store.id]
            inspection.judge(
                store, rows, inspection.subject(store, rows, partial(_all_rows, step.source(store.id), rows))
            )
        inspection.conclude()
        outcome, totals = Outcome({}, measures=inspection.measures), Counter[str]()
        for id_ in (*self.quarantine_ids, *self.declared_outputs):  # No row is passed over before it is set aside.
            if id_ in step.outputs:
                metrics = self._stage_output(step, id_, plan, inspection, outcome)
                is_quarantine = id_ in self.quarantine_ids
                totals.update({"quarantined": metrics.get("read", metrics["inserted"])} if is_quarantine else metrics)
        inspection.conclude()
        is_as_read = list(plan.frames.values()) == list(given.values())
        if is_as_read and not any(isinstance(staged, Untouched) for staged in outcome.staged.values()):
            totals.setdefault("read", totals["inserted"])  # What was written has been counted.
        else:
            counts = {id_: engine.count(frame) for id_, frame in given.items()}
            totals["read"] = sum(counts.values())
            for id_ in outcome.staged:
                outcome.measures[id_] |= {f"count#{source}": count for source, count in counts.items()}
        self._count_inputs(step, outcome, totals["read"])
        outcome.metrics = dict(totals)
        outcome.warnings += inspection.findings
        for id_ in self.inputs:
            if text := statement(step, lake.store(id_), "post_read_sql"):
                outcome.afterwards.insert(0, partial(step.source(id_).execute, text))
        return outcome

    def _count_inputs(self, step: Step, outcome: Outcome, read: int) -> None:
        for measures in (outcome.measures[id_] for id_ in outcome.staged if self.inputs):
            measures["count#mainInput"] = measures.setdefault(f"count#{self.main_input(step.lake)}", read)

    def _stage_output(
        self, step: Step, id_: str, plan: _Plan, inspection: Inspection, outcome: Outcome
    ) -> saving.Metrics:
        contents = step.lake.open(id_)
        store, measures = contents.store, outcome.measures.setdefault(id_, {})
        if saving.is_ignored(step, contents, self.save_mode(store)):
            outcome.staged[id_] = Untouched(contents)
            measures |= {"records_written": 0, "count": 0, "no_data": True}
            return {"inserted": 0}
        saved = self.write(step, contents, plan.frames[id_], list(inspection.held.values()))
        staged = outcome.staged[id_] = saved.staged
        staged.pre_write_sql, staged.post_write_sql = (
            statement(step, store, f"{when}_write_sql") for when in ("pre", "post")
        )
        outcome.warnings += saved.warnings
        outcome.afterwards += saving.upkeep(step, id_, staged)
        written, count = saved.metrics["inserted"] + saved.metrics.get("updated", 0), saved.metrics.get("read")
        count = written if count is None else count
        measures |= {"records_written": written, "count": count, **({} if count else {"no_data": True})}
        measures |= {_SDLB_METRICS[name]: value for name, value in saved.metrics.items() if name in _SDLB_METRICS}
        expectations = self._expectations_of(step.lake, store)
        if expectations or store.expectations or any(not one.quarantine_id for one in store.constraints):
            rows = saved.new or staged.written()
            job, main = saved.delivered or rows, self.main_input(step.lake) if self.inputs else None
            others = (
                {"read": plan.inputs[main], "readable": partial(_all_rows, step.source(main), plan.inputs[main])}
                if main
                else {}
            )
            subject = inspection.subject(store, job, cache(lambda: _all_rows(staged.after(), job)), **others)
            inspection.judge(store, rows, subject, expectations)
        return saved.metrics


def _all_rows(contents: Contents, like: Frame) -> Frame:
    return contents.read() or contents.lake.engine.empty(like.schema)


class OneToOneAction(FrameAction):
    input_id: str
    """The data object to read."""
    output_id: str
    """The data object to write."""
    transformers: tuple[Transformer, ...] = ()
    """Applied in order."""

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        frame, name = inputs[self.input_id], self.input_id
        for transformer in self.transformers:
            result = None
            if not isinstance(transformer, Unavailable):
                result = attempt(lambda: transformer.apply(step, frame, name), mistakes)  # noqa: B023
            frame, name = result or step.engine.empty(None), transformer.name or transformer.default_name
        return {self.output_id: frame}
