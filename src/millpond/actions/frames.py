"""What all actions on rows share: read, transform, and stage a change for each output."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

from millpond.actions.action import Outcome, Runnable, Step
from millpond.actions.saving import Metrics, save
from millpond.actions.transformers.transformer import Transformer
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import ColumnsUnknownError, Frame
from millpond.model import Unavailable
from millpond.stores.store import Contents, Staged, Store

T = TypeVar("T")


class FrameAction(Runnable):
    break_data_frame_lineage: bool = False
    """Accepted; an action always reads what is stored."""
    persist: bool = False
    """Accepted; it only tunes Spark's cache."""
    cache_output: bool = False
    """Accepted; it only tunes Spark's cache."""

    @abstractmethod
    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        """The rows for each output. A transformer that is wrong adds to `mistakes`, and gives unknown columns."""

    def shape(self, step: Step, output: str, frame: Frame) -> Frame:
        """The transformed rows with the columns that the action adds. Raises what is wrong with them."""
        return frame

    def write(self, step: Step, contents: Contents, frame: Frame) -> tuple[Staged, Metrics]:
        """Stages the transformed rows."""
        return save(step, contents, frame)

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        return self._shaped(step, inputs)[1]

    def _shaped(self, step: Step, inputs: Mapping[str, Frame]) -> tuple[dict[str, Frame], dict[str, Frame]]:
        mistakes: list[Diagnostic] = []
        frames, shaped = self.transform(step, inputs, mistakes), {}
        for id_, frame in frames.items():
            shaped[id_] = attempt(lambda: self.shape(step, id_, frame), mistakes) or step.engine.empty(None)  # noqa: B023
            if (schema := shaped[id_].known_schema) and isinstance(
                store := step.lake.pipeline.data_objects.get(id_), Store
            ):
                mistakes.extend(store.unfit_to_write(step.lake, schema))
        if mistakes:
            raise ProjectError(mistakes)
        return frames, shaped

    def stage(self, step: Step) -> Outcome | None:
        lake, engine = step.lake, step.engine
        if (inputs := self.read_inputs(step)) is None:
            return None
        outcome, totals = Outcome({}), Counter[str]()
        frames = self._shaped(step, inputs)[0]
        for id_, frame in frames.items():
            outcome.staged[id_], metrics = self.write(step, lake.open(id_), frame)
            totals.update(metrics)
        if list(frames.values()) == list(inputs.values()):  # Not transformed, so what was written has been counted.
            totals.setdefault("read", totals["inserted"])
        else:
            totals["read"] = sum(map(engine.count, inputs.values()))
        outcome.metrics = dict(totals)
        return outcome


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


def attempt(work: Callable[[], T], mistakes: list[Diagnostic]) -> T | None:
    """None if the work needs columns that are not known, or has mistakes, which are noted so that checking goes on."""
    try:
        return work()
    except ColumnsUnknownError:
        return None
    except ProjectError as error:
        mistakes.extend(error.diagnostics)
        return None
