"""The base classes of the actions that transform rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.keyed.merging import Merge
from millpond.actions.rows.evaluation import Evaluation
from millpond.actions.rows.quality import attempt as attempt
from millpond.actions.rows.quality import quarantine_problems
from millpond.actions.rows.save_modes import SaveModeMergeOptions
from millpond.actions.rows.statements import statement
from millpond.actions.rows.writer import SaveModeWriter, Writer
from millpond.actions.transformers.base import Transformer
from millpond.diagnostics import Diagnostic
from millpond.engines import Frame
from millpond.model import Unavailable
from millpond.model.global_options import DEFAULT_ENGINE
from millpond.quality.expectation import Expectation
from millpond.stores.store import Lake, Store


class FrameAction(Runnable):
    """An action that reads rows, transforms them, and hands the result to a `Writer` for each output."""

    ignored_settings = "expectations break_data_frame_lineage persist cache_output engine_connection_id"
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
        """Builds the rows for each output. A wrong transformer adds to `mistakes`, and gives unknown columns."""

    def merge_options(self, store: Store) -> SaveModeMergeOptions | None:
        """The options for merging into this output, if the action has any."""
        return None

    def writer(self, store: Store) -> Writer:
        """Chooses how rows reach one of the outputs, which may be a quarantine."""
        mode = self.save_mode(store)
        if mode == "Merge":
            return Merge(store, self.merge_options(store), self.origin)
        return SaveModeWriter(mode)

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        yield from quarantine_problems(lake, self)

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        return self._planned(step, inputs).outputs

    def prepare(self, step: Step) -> None:
        super().prepare(step)
        for id_ in self.inputs:
            if text := statement(step, step.lake.store(id_), "pre_read_sql"):
                step.lake.open(id_).execute(text)

    def evaluate(self, step: Step) -> Evaluation | None:
        """Reads and checks the inputs, and builds the rows of the outputs. Gives None if there is nothing to read.

        `run`, `test` and `serve` all get an action's rows from here, so that they agree.
        """
        inputs = self.read_inputs(step)
        if inputs is None:
            return None
        evaluation = self._planned(step, inputs)
        evaluation.check_inputs()
        return evaluation

    def stage(self, step: Step) -> StagedOutputs | None:
        evaluation = self.evaluate(step)
        return evaluation.stage() if evaluation else None

    def _planned(self, step: Step, inputs: Mapping[str, Frame]) -> Evaluation:
        evaluation = Evaluation(self, step, self.transform, self.writer, self.expectations)
        evaluation.plan(inputs)
        return evaluation


class OneToOneAction(FrameAction):
    """An action with one input, a chain of transformers and one output."""

    ignored_settings = "input_id output_id transformers"

    input_id: str
    """The data object to read."""
    output_id: str
    """The data object to write."""
    transformers: tuple[Transformer, ...] = ()
    """Applied in order."""

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        frame = inputs[self.input_id]
        name = self.input_id
        for transformer in self.transformers:
            result = None
            if not isinstance(transformer, Unavailable):
                result = attempt(lambda: transformer.apply(step, frame, name), mistakes)  # noqa: B023
            frame = result or step.engine.empty(None)
            name = transformer.name or transformer.default_name
        return {self.output_id: frame}
