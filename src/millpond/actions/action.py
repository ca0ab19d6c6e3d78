"""What the checker and the runner ask of an action."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from millpond.actions.context import RunContext
from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Engine, Frame
from millpond.model import Action
from millpond.sql.types import Schema
from millpond.stores.lake import Lake
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Ability, Contents, Staged


@dataclass(frozen=True)
class Step:
    """One action's turn, in a run or in a check."""

    lake: Lake
    action: Action
    context: RunContext
    partition_values: Sequence[PartitionValues] = ()

    @property
    def engine(self) -> Engine:
        return self.lake.engine

    def selection(self, id_: str) -> Selection:
        """The part of a data object that this step is about."""
        columns = {name.lower() for name in self.lake.store(id_).partition_columns}
        values = [{k: v for k, v in values.items() if k.lower() in columns} for values in self.partition_values]
        return Selection(values if all(values) else ())


@dataclass
class Outcome:
    """All of an action's work, ready to be published."""

    staged: dict[str, Staged]
    """By output."""
    metrics: dict[str, int] = field(default_factory=dict)
    """Any of `read`, `inserted`, `updated`, `closed`, `deleted`, `quarantined` (rows) and `files`."""
    measures: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By output: its metrics under SDLB's names, such as `records_written`, and the value of each expectation."""
    warnings: list[Diagnostic] = field(default_factory=list)
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    """Tidying that follows once everything is published."""


class Runnable(Action):
    """An action that Millpond can run."""

    needs_of_inputs: ClassVar[Ability] = "read rows"
    needs_of_outputs: ClassVar[Ability] = "write rows"

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        """Mistakes that need no columns to show. Its data objects exist and can be used."""
        for side, ability in (("input", self.needs_of_inputs), ("output", self.needs_of_outputs)):
            for id_, origin in self.references(f"{side}_id", f"{side}_ids"):
                if not (store := lake.store(id_)).can(ability):
                    message = f"'{id_}' is a {store.type}, which cannot be the {side} of a {self.type}"
                    yield Diagnostic(message, origin, _WAYS_ROUND[ability])

    @abstractmethod
    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        """Each output as it would be stored, from frames with no rows. Raises the mistakes that it finds."""

    def read_inputs(self, step: Step) -> dict[str, Frame] | None:
        """None when no input has anything to read from."""
        sources = {id_: step.lake.open(id_) for id_ in self.inputs}
        read = {id_: step.lake.read(contents, step.selection(id_)) for id_, contents in sources.items()}
        if sources and not any(read.values()):
            return None
        return {id_: frame or _no_rows(sources[id_]) for id_, frame in read.items()}

    def offered(self, contents: Contents, schema: Schema) -> Schema:
        """The columns that it asks an output to accept, given those of its plan."""
        return schema

    @abstractmethod
    def stage(self, step: Step) -> Outcome | None:
        """Does all the work that nobody can see. None when there is nothing to work on."""


_WAYS_ROUND: dict[Ability, str] = {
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
