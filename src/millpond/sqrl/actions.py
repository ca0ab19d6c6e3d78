"""The actions that scripts become."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import InstanceOf
from sqlglot import exp

from millpond.actions.base import Step
from millpond.actions.rows.base import FrameAction, attempt
from millpond.diagnostics import Diagnostic, Origin, ProjectError
from millpond.engines import Engine, Frame
from millpond.sql.flink.catalog import WindowClosing
from millpond.sql.spark.analysis.calls import CLOCKS
from millpond.sql.types import Schema
from millpond.stores.columns.evolution import conform

PYTHON_PREFIX = "python_"
"""Before the name of a function that a script has imported, it gives the name that the engine knows."""


@dataclass(frozen=True)
class Plan:
    """Spark SQL over data objects, which it names by their ids in lower case."""

    steps: Mapping[str, exp.Query]
    """Each may read the earlier ones by their names. The last is the result."""
    columns: Mapping[str, Schema] = field(default_factory=dict)
    """Those of the inputs, as they were when the script was compiled."""
    lacking: tuple[Diagnostic, ...] = ()
    definition: tuple[object, ...] = field(kw_only=True)
    """For its fingerprint, all that the steps were made from: views, syntax trees, columns and plain values."""
    closings: tuple[WindowClosing, ...] = field(default=(), kw_only=True)
    """One for each of its windows over an unbounded source."""
    reads_connector: bool = field(default=False, kw_only=True)
    """Its rows come from outside the project's tables."""

    @property
    def python_functions(self) -> list[str]:
        """The names of the project's functions that it calls."""
        return sorted(name for name in self._calls() if name.startswith(PYTHON_PREFIX))

    def _calls(self) -> set[str]:
        return {call.name.lower() for tree in self.steps.values() for call in tree.find_all(exp.Anonymous)}

    @property
    def reads_clock(self) -> bool:
        """Whether a query over the project's tables asks for the time."""
        return not self.reads_connector and not self._calls().isdisjoint(CLOCKS)

    def rewritten(self, rewrite: Callable[[exp.Query], exp.Query]) -> Plan:
        """The plan with each of its steps changed in this way."""
        return replace(self, steps={name: rewrite(tree) for name, tree in self.steps.items()})

    def frame(self, engine: Engine, inputs: Mapping[str, Frame], origin: Origin | None) -> Frame:
        views = {id_.lower(): self._as_compiled(engine, id_, frame) for id_, frame in inputs.items()}
        for name, tree in self.steps.items():
            try:
                views[name] = frame = engine.sql(tree, views)
            except ProjectError as error:
                raise ProjectError(map(in_flinks_words, error.diagnostics)) from None
            frame.origin = origin
        return frame

    def _as_compiled(self, engine: Engine, id_: str, frame: Frame) -> Frame:
        if not (schema := self.columns.get(id_)):
            return frame
        if frame.known_schema is None:  # What went wrong before has been reported.
            return replace(frame, known_schema=schema)
        if missing := [name for name in schema.names if not frame.schema.find(name)]:
            raise ProjectError(
                f"'{id_}' has no column '{missing[0]}'", hint="if its definition has changed, run it again"
            )
        return frame


def in_flinks_words(found: Diagnostic) -> Diagnostic:
    return replace(found, hint=found.hint and found.hint.replace("first(...)", "MAX(...)"))


class ScriptAction(FrameAction):
    """Computes one table of a script."""

    ignored_settings = "input_ids output_id query logs"

    input_ids: tuple[str, ...] = ()
    output_id: str
    query: InstanceOf[Plan]
    logs: tuple[str, ...] = ()
    """The inputs that count as empty until they exist."""

    def lacks(self) -> Iterator[Diagnostic]:
        return iter(self.query.lacking)

    @property
    def optional_inputs(self) -> Sequence[str]:
        return self.logs

    @property
    def skips_without_files(self) -> bool:
        return False

    def read_inputs(self, step: Step) -> dict[str, Frame] | None:
        frames = {}
        for id_ in self.inputs:
            contents = step.source(id_)
            frame = None if id_ in self.logs and not contents.exists else step.read(contents)
            schema = self.query.columns.get(id_) or contents.columns()
            if frame and schema and id_ in self.logs:  # Earlier rows lack the columns that have been added since.
                frame = conform(step.engine, frame, schema)
            frames[id_] = frame or step.engine.empty(schema)
        return frames

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        frame = attempt(lambda: self.query.frame(step.engine, inputs, self.origin), mistakes)
        return {self.output_id: frame or step.engine.empty(None)}
