"""What all actions on rows share: the points at which each kind has its say."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.keyed.merging import Merge
from millpond.actions.rows import saving
from millpond.actions.rows.evaluation import Evaluation
from millpond.actions.rows.quality import attempt as attempt
from millpond.actions.rows.quality import quarantine_problems
from millpond.actions.rows.save_modes import SaveModeMergeOptions
from millpond.actions.rows.saving import Saved
from millpond.actions.rows.statements import statement
from millpond.actions.transformers.base import Transformer
from millpond.diagnostics import Diagnostic
from millpond.engines import Frame, trees
from millpond.model import Unavailable
from millpond.model.global_options import DEFAULT_ENGINE
from millpond.quality.expectation import Expectation
from millpond.sql.types import Schema
from millpond.stores.lake import Lake
from millpond.stores.store import Contents, Store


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
    engine_connection_id: str = DEFAULT_ENGINE
    """Accepted only as `default-engine`: a run has one engine."""

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        if self.engine_connection_id != DEFAULT_ENGINE:
            hint = "remove this, and choose the engine with --engine"
            yield self.problem("engine_connection_id", "all actions of a run use one engine", hint)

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
        return Evaluation(self, step, inputs).shaped

    def prepare(self, step: Step) -> None:
        super().prepare(step)
        for id_ in self.inputs:
            if text := statement(step, step.lake.store(id_), "pre_read_sql"):
                step.lake.open(id_).execute(text)

    def stage(self, step: Step) -> StagedOutputs | None:
        return None if (inputs := self.read_inputs(step)) is None else Evaluation(self, step, inputs).stage()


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
