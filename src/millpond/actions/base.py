"""The base class of all actions that can be run, and the result of staging one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from millpond.actions.conditions import Condition
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import ExecutionMode
from millpond.actions.step import Step as Step
from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores.columns.schemas import read_schema
from millpond.stores.store import Ability, Contents, Lake, Staged


@dataclass
class StagedOutputs:
    """An action's outputs, written and checked but not yet published, with its metrics."""

    staged: dict[str, Staged]
    """By output."""
    metrics: dict[str, int] = field(default_factory=dict)
    """Any of `read`, `inserted`, `updated`, `closed`, `deleted`, `quarantined` (rows) and `files`."""
    measures: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By output: its metrics under SDLB's names, such as `records_written`, and the value of each expectation."""
    warnings: list[Diagnostic] = field(default_factory=list)
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """Clean-up tasks, to call once everything is published."""
    input_columns: dict[str, Schema] = field(default_factory=dict)
    """By input, the columns that were read."""
    notes: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """By output, what its writer wants back in its next load, as `Step.notes`."""


class Runnable(LakeAction):
    """An action that Millpond can run. The checker calls `check` and `plan`; a run calls `prepare` and `stage`."""

    ignored_settings = "execution_mode execution_condition metrics_fail_condition on_change"
    stages_outputs: ClassVar[bool] = True
    """Whether Millpond writes its outputs. If not, its programs write for themselves."""
    remembers_rows: ClassVar[bool] = False
    """Whether it knows which rows it has written, and so appends none of them twice."""

    execution_mode: ExecutionMode | None = None
    """Chooses what to read, such as only the files that are new."""
    execution_condition: Condition | None = None
    """Runs the action only if this holds. It sees `inputSubFeeds`, such as `inputSubFeeds['stg-a'].isSkipped`."""
    on_change: Literal["stop", "forward"] = "stop"
    """After an edit, an action with a cursor stops. With `forward`, it goes on and keeps its stored rows."""
    metrics_fail_condition: str | None = None
    """Fails the action, before anything is published, if it holds for a metric's `dataObjectId`, `key` and `value`."""

    @property
    def mode(self) -> ExecutionMode | None:
        """The execution mode in effect, which includes what `deleteDataAfterRead` adds."""
        return self.execution_mode

    @property
    def optional_inputs(self) -> Sequence[str]:
        """The inputs that count as empty until they exist."""
        return ()

    @property
    def skips_without_files(self) -> bool:
        """Whether its outputs stay as they are while no input has anything to read."""
        return True

    def prepare(self, step: Step) -> None:
        """Does what has to happen in a real run before the inputs are opened, such as `preReadSql`."""

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        """Finds the mistakes that show without knowing any columns. All its data objects are known to exist."""
        for side, ability in (("input", self.needs_of_inputs), ("output", self.needs_of_outputs)):
            for id_, origin in self.references(f"{side}_id", f"{side}_ids"):
                if not (store := lake.store(id_)).can(ability):
                    message = f"'{id_}' is a {store.type}, which cannot be the {side} of a {self.type}"
                    yield Diagnostic(message, origin, _WORKAROUNDS[ability])

    @abstractmethod
    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        """Gives each output as it would be stored, from inputs with no rows, and raises the mistakes it finds."""

    def read_inputs(self, step: Step) -> dict[str, Frame] | None:
        """Reads this step's part of each input. Gives None if no input has anything to read."""
        sources = {id_: step.source(id_) for id_ in self.inputs}
        read = {id_: step.read(contents) for id_, contents in sources.items()}
        if sources and not any(read.values()):
            return None
        frames = {id_: frame or _no_rows(sources[id_]) for id_, frame in read.items()}
        return frames | {id_: _read_recursive_input(step.lake.open(id_)) for id_ in self.recursive_inputs}

    @abstractmethod
    def stage(self, step: Step) -> StagedOutputs | None:
        """Writes and checks the outputs without publishing them. Gives None if there is nothing to read."""


_WORKAROUNDS: dict[Ability, str] = {
    "read rows": "bring its files into a file data object with a FileTransferAction, and read that",
    "write rows": "write a file data object, and pass its files on with a FileTransferAction",
    "read files": "use a CopyAction",
    "write files": "transfer into a file data object, and load that with a CopyAction",
    "read increments": "use files, a Delta table, a database table or a Kafka topic",
    "change rows": "use a table, such as a DeltaLakeTableDataObject",
}


def _no_rows(contents: Contents) -> Frame:
    if not (schema := contents.columns()):
        store = contents.store
        raise RunError(f"'{store.id}' holds no files, so its columns are unknown", store.origin, "declare its 'schema'")
    return contents.lake.engine.empty(schema)


def _read_recursive_input(contents: Contents) -> Frame:
    if contents.exists and (frame := contents.read()):
        return frame
    store = contents.store
    lake = contents.lake
    if not (schema := read_schema(store, "schema_min", lake.pipeline) or contents.columns()):
        message = f"the recursive input '{store.id}' does not exist yet, so its columns are unknown"
        raise RunError(message, store.origin, "declare them in its 'schemaMin'")
    return lake.engine.empty(schema)
