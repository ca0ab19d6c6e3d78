"""What all execution modes share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from millpond.actions.lake_action import LakeAction
from millpond.actions.step import InputSubset, Step, restricted, run_id_column
from millpond.diagnostics import Diagnostic, suggest
from millpond.engines import trees
from millpond.model import Settings, Typed
from millpond.sql.types import Schema
from millpond.stores.partitions import as_text, distinct
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.tracking.increments import FileIncrement, FileUse


@dataclass(frozen=True)
class Position:
    """How far some outputs of an action have read their inputs, and what this run asks of them."""

    cursor: Mapping[str, Any] = field(default_factory=dict)
    """By input: what the mode gave when they were last published."""
    is_start: bool = True
    """Whether no action of this run writes the main input."""
    pending: Sequence[PartitionValues] = ()
    """For a mode that takes whole partitions: those of the main input that are new or corrected."""
    deleted: Sequence[PartitionValues] = ()
    """Likewise, those that a rollback or a delete has removed."""
    repeats: Sequence[PartitionValues] = ()
    """Likewise, those taken before that come again after an earlier one, so that their rows stay the newest."""
    queue: Sequence[PartitionValues] = ()
    """Likewise, those that it has chosen in this run and not taken yet."""
    one_at_a_time: bool = False
    """Whether partitions give other rows when they are read together."""
    rebuilds: bool = False
    """Whether the outputs are to be made from nothing, as under `--full-refresh`."""


@dataclass
class Choice:
    """What an execution mode has chosen to read, and the cursor to store with the result."""

    step: Step | None
    """None if there is nothing to read."""
    cursor: dict[str, Any] | None = None
    """JSON by input, to be published with the data."""
    warnings: list[Diagnostic] = field(default_factory=list)
    confirm: list[Callable[[], None]] = field(default_factory=list)
    """Called between staging and publishing. Raises if what was read is not what the cursor says."""
    afterwards: list[Callable[[], Sequence[str]]] = field(default_factory=list)
    """Called once every output has what was read. Gives the names of the files that it has taken away."""
    queue: Sequence[PartitionValues] = ()
    """The partitions that follow in this run, once those of the step are published."""


class ExecutionMode(Typed):
    """Chooses what an action reads."""

    kind: ClassVar[str] = "execution mode"
    finds_work: ClassVar[bool] = False
    """Whether it tells by itself what is left to do, whatever the actions before it have done."""
    consumes: ClassVar[bool] = False
    """Whether it takes away what it has read, which then cannot be read again."""
    reads_all: ClassVar[bool] = False
    """Whether it asks for whole inputs, whatever the partition values."""
    reads_latest: ClassVar[bool] = False
    """Whether it reads one partition, which is a whole snapshot."""
    redoes_partitions: ClassVar[bool] = False
    """Whether it takes whole partitions, and replaces the rows of one that has been corrected."""
    tracks_files: ClassVar[bool] = False
    """Whether its cursor knows every file that was loaded, so that `lost_partitions` can answer for folders."""
    starts_from_output: ClassVar[bool] = False
    """Whether, with no cursor, it can tell from the output's rows how far they reach."""

    @property
    def cursor_kind(self) -> str:
        """What the keys of its cursor start with, before `/` and the input's id. Modes of one kind share cursors."""
        return "state"

    @property
    def end_of_chain(self) -> str | None:
        """The data object further on by which it tells what is new, so that its own output is only a stage."""
        return None

    @property
    def recomputes(self) -> bool:
        """Whether it reads the whole input whenever something is new, so that no earlier row stays."""
        return False

    @property
    def goes_by_versions(self) -> bool:
        """Whether it is sure to find nothing as long as its inputs keep their versions."""
        return not self.consumes and self.end_of_chain is None

    @property
    def interval(self) -> float | None:
        """The seconds that it wants between two batches of `--streaming`."""
        return None

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        """The inputs that it narrows by other means than partition values."""
        return []

    def compares_first_load(self, step: Step, action: LakeAction) -> bool:
        """Whether it leaves out, by itself, the rows that another tool has put into an output with no marks."""
        return False

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        """Finds mistakes in its settings, or raises them as a `ProjectError`. `step.sources` is empty."""
        return iter(())

    def check_columns(self, id_: str, schema: Schema) -> None:
        """Raises what is wrong with the columns of the main input."""

    def narrowing(self, step: Step, action: LakeAction) -> Sequence[PartitionValues]:
        """The partitions to which a mode with no cursor holds the action. The step has those that the user gave."""
        return ()

    def lost_partitions(
        self, step: Step, action: LakeAction, cursor: Mapping[str, Any]
    ) -> list[PartitionValues] | None:
        """The input partitions from which loaded rows are gone: `{}` for an input without partitions.

        None if the cursor does not tell.
        """
        return None

    def cursor_without(
        self, step: Step, action: LakeAction, cursor: Mapping[str, Any], values: Sequence[PartitionValues]
    ) -> dict[str, Any]:
        """The cursor as if these partitions, or with none all, had never been read."""
        return {}

    @abstractmethod
    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        """Decides what the action reads in this run, given how far its outputs have come."""


def file_use(step: Step, action: LakeAction, *, consumes: bool = False) -> FileUse:
    """What the action does with the files that it loads."""
    stores = [step.lake.store(id_) for id_ in action.outputs]
    appends = action.appends_any(step.lake)
    kept = [store for store in stores if not action.replaces(store) or store.id in action.recursive_inputs]
    is_by_key = not (appends or action.keeps_history) and all(store.primary_key for store in kept)
    key = sorted({name for store in kept for name in store.primary_key}) if is_by_key else []
    return FileUse(action.needs_of_inputs == "read rows", appends, consumes, bool(kept), key)


def file_subset(files: FileIncrement, selection: Selection, *, only_added_rows: bool) -> InputSubset:
    """The new files as an action's input. With `only_added_rows`, a file that has grown gives just its new rows."""
    rows = files.added_rows() if only_added_rows else None
    return InputSubset(Selection(selection.partitions, files=files.new), rows)


def overwritten_partitions(step: Step, action: LakeAction) -> Sequence[str]:
    """The columns by which the action replaces partitions of its outputs that earlier runs have filled."""
    # An output that the action reads takes just the new rows, which it adds to its own.
    outputs = (step.lake.store(id_) for id_ in action.outputs)
    stores = [store for store in outputs if action.replaces(store) and store.id not in action.recursive_inputs]
    return list({name: None for store in stores if not run_id_column(store) for name in store.partition_columns})


def in_whole_partitions(step: Step, action: LakeAction) -> Step:
    """Widens increments to the partitions that they touch, where the output's partitions are replaced."""
    if not (columns := overwritten_partitions(step, action)):
        return step
    engine = step.engine
    touched: list[PartitionValues] = []
    for subset in step.subsets.values():
        if subset.rows:
            texts = (trees.named(as_text(subset.rows.schema, name), name) for name in columns)
            found = engine.rows(engine.derive(trees.select(subset.rows, *texts).distinct(copy=False), subset.rows))
            touched += [dict(zip(columns, row, strict=True)) for row in found]
        else:
            touched += restricted([file.partition for file in subset.selection.files or ()], columns)
    return replace(step, partition_values=distinct(touched), subsets={}, is_increment=False) if touched else step


class Comparing(Settings):
    """The settings of a mode that finds its work by comparing the input with an output."""

    alternative_output_id: str | None = None
    """Compare with this data object in place of the main output, typically the end of a chain."""

    @property
    def end_of_chain(self) -> str | None:
        return self.alternative_output_id

    def compared(self, step: Step, action: LakeAction) -> str:
        """The id of the data object that shows what has been loaded already."""
        return self.alternative_output_id or action.main_output(step.lake)

    def unknown_alternative(self, step: Step) -> Diagnostic | None:
        """The mistake, if `alternativeOutputId` names no data object."""
        id_ = self.alternative_output_id
        known = step.lake.pipeline.data_objects
        if id_ is None or id_ in known:
            return None
        return self.problem("alternative_output_id", f"unknown data object '{id_}'", suggest(id_, known))
