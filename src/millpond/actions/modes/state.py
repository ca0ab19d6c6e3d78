"""Modes that read what a data object says is new since a cursor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from millpond.actions.base import Runnable
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, ExecutionMode, Position, file_subset, file_use, overwritten_partitions
from millpond.actions.modes.corrections import check_ignoring
from millpond.actions.modes.first_load import FirstLoad
from millpond.actions.modes.known_rows import KnownRows
from millpond.actions.modes.passed_rows import CatchUp
from millpond.actions.modes.replaced_files import guard_corrections
from millpond.actions.modes.shrinking import every_partition, shrunk_partitions, with_shrunk_partitions
from millpond.actions.step import NOTHING, InputSubset, Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.model import Local
from millpond.model.durations import parse_duration
from millpond.stores.files.base import FileStore
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Store
from millpond.stores.tracking.increments import FileIncrement, Increment
from millpond.stores.tracking.passed import PassedRowsError
from millpond.stores.tracking.restoring import PastIsGoneError


class DataObjectStateIncrementalMode(ExecutionMode):
    """Reads only what is new in each input: files, rows of a Delta or database table, or Kafka records."""

    finds_work: ClassVar[bool] = True
    tracks_files: ClassVar[bool] = True

    ignored_settings = "ignore_corrections"

    ignore_corrections: bool = False
    """Let an append keep a row as it was loaded, and not stop, when a database or an API changes it in place."""

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return [] if self.recomputes else _followed(step, action)

    def compares_first_load(self, step: Step, action: LakeAction) -> bool:
        is_of_rows = action.needs_of_inputs == "read rows" and not action.recursive_inputs
        return is_of_rows and all(_keeps_types(step.lake.store(id_)) for id_ in action.declared_outputs)

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        if self.ignore_corrections:
            yield from check_ignoring(step.lake, action, self.origin_of("ignore_corrections"))
        if not _followed(step, action):
            hint = "use files, a Delta table, a Kafka topic, or a database table with an incrementalOutputExpr"
            yield Diagnostic(f"no input of '{action.id}' can tell what is new", self.origin, hint)

    def lost_partitions(
        self, step: Step, action: LakeAction, cursor: Mapping[str, Any]
    ) -> list[PartitionValues] | None:
        lost: list[PartitionValues] = []
        for id_ in _followed(step, action):
            files = step.source(id_).new_files(cursor.get(self._key(id_)), EVERYTHING, file_use(step, action))
            if not files:
                return None
            lost += files.lost()
        return lost

    def cursor_without(
        self, step: Step, action: LakeAction, cursor: Mapping[str, Any], values: Sequence[PartitionValues]
    ) -> dict[str, Any]:
        kept = dict(cursor) if values else {}
        for id_ in _followed(step, action):
            source = step.source(id_)
            place = kept.pop(self._key(id_), None)
            if not place or not (own := restricted(values, source.store.partition_columns)):
                continue
            if not source.has_partition_cursors:
                message = f"'{id_}' has one cursor for all of its partitions, so some cannot be read again alone"
                raise ProjectError(message, self.origin, "rebuild all, with --force and no partition values")
            kept[self._key(id_)] = source.cursor_without(place, own)
        return kept

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        choice = Choice(None, dict(position.cursor))
        assert isinstance(action, Runnable) and choice.cursor is not None
        follows_losses = self.recomputes or bool(overwritten_partitions(step, action))
        subsets = dict.fromkeys(_followed(step, action), NOTHING)
        folders: dict[str, FileIncrement] = {}
        shrunk: list[PartitionValues] = []
        for id_ in subsets:
            source = step.source(id_)
            if not source.exists and id_ in step.lake.pipeline.writers:
                continue
            step.lake.require(source)
            use = file_use(step, action)
            if files := source.new_files(choice.cursor.get(self._key(id_)), step.selection(id_), use):
                folders[id_] = files
                choice.warnings += files.warnings
                shrunk += files.lost() if self.recomputes else []
                if use.as_rows and not step.accepts_changes:
                    guard_corrections(step, action, id_, files, self.origin)
                if files.new:
                    choice.confirm.append(files.confirm)
                    only_added = use.as_rows and (use.appends or action.keeps_history)
                    subsets[id_] = file_subset(files, step.selection(id_), only_added_rows=only_added)
            else:
                subsets[id_], has_lost_rows = self._new_rows(step, action, id_, choice, rebuilds=position.rebuilds)
                shrunk += every_partition(step, action, id_) if follows_losses and has_lost_rows else []
                shrunk += shrunk_partitions(step, action, id_, choice) if follows_losses else []
            if not position.cursor and self.compares_first_load(step, action):
                subsets[id_] = FirstLoad(step, action, id_, position, choice, self.origin).without_stored(subsets[id_])

        redone: Sequence[PartitionValues] = []
        if shrunk or any(subset is not NOTHING for subset in subsets.values()):
            if self.recomputes:
                choice.step = step
            else:
                choice.step = with_shrunk_partitions(replace(step, subsets=subsets, is_increment=True), action, shrunk)
            if not choice.step.is_increment:
                redone = choice.step.partition_values or [{}]
        for id_, files in folders.items():
            choice.cursor[self._key(id_)] = files.cursor(redone=redone)
        return choice

    def _key(self, id_: str) -> str:
        return f"{self.cursor_kind}/{id_}"

    def _new_rows(
        self, step: Step, action: LakeAction, id_: str, choice: Choice, *, rebuilds: bool
    ) -> tuple[InputSubset, bool]:
        """Also tells whether rows behind the cursor may be gone."""
        assert isinstance(action, Runnable) and choice.cursor is not None
        source = step.source(id_)
        cursor = choice.cursor.get(self._key(id_))
        appends = action.appends_any(step.lake)
        notes_rows = appends and source.store.has_range_checksums
        known = KnownRows(step, id_, cursor if notes_rows else None)
        # Before the cursor is checked, so that the cache comes to know no change that the check has not seen.
        if notes_rows and cursor and known.is_outdated(source.columns()) and (whole := source.read()):
            known.learn_all(whole)
        # One cursor for all partitions would pass over the new rows of those that were not asked for.
        selection = step.selection(id_) if source.has_partition_cursors or rebuilds else EVERYTHING
        passed = None
        try:
            found = self._increment(step, id_, cursor, selection, may_repeat=not (appends or action.keeps_history))
        except PassedRowsError as error:
            passed = error.passed
            rows = CatchUp(step, action, id_, error, self.origin, self.ignore_corrections, known).rows(choice)
            found, selection = Increment(rows, passed.rest.cursor), EVERYTHING
        if not found:
            return NOTHING, False
        choice.cursor[self._key(id_)] = found.cursor
        if notes_rows:
            for rows in filter(None, [found.rows, passed.changed, passed.reused] if passed else [found.rows]):
                known.learn(rows)
            choice.cursor[self._key(id_)] = known.noted_in(found.cursor)
        is_empty = passed and not step.engine.count(found.rows)
        return NOTHING if is_empty else InputSubset(selection, found.rows), bool(passed and passed.has_lost_rows)

    def _increment(
        self, step: Step, id_: str, cursor: Any, selection: Selection, *, may_repeat: bool
    ) -> Increment | None:
        source = step.source(id_)
        try:
            return source.increment(cursor, selection)
        except PassedRowsError:
            raise
        except PastIsGoneError as error:
            if may_repeat:
                return source.increment(None, selection)
            message = f"cannot tell which rows are new: {error.diagnostics[0].message}"
            hint = "rebuild with --full-refresh, and keep the input's past for longer than the gap between two runs"
            raise RunError(message, self.origin, hint) from error


class KafkaStateIncrementalMode(DataObjectStateIncrementalMode):
    """Reads the records of a topic that are new. The offsets are kept with the output, not in a consumer group."""

    delayed_max_timestamp_expr: str | None = None
    """Not supported."""

    def lacks(self) -> Iterator[Diagnostic]:
        if self.delayed_max_timestamp_expr:
            yield self.problem("delayed_max_timestamp_expr", "Millpond cannot hold recent records back", "remove this")


class SparkStreamingMode(DataObjectStateIncrementalMode):
    """Reads what is new in each input: once in a run, and again and again under `--streaming`."""

    checkpoint_location: Local | None = None
    """Accepted; the cursor is kept with the output."""
    trigger_type: Literal["Once", "AvailableNow", "ProcessingTime", "Continuous"] = "Once"
    """With `ProcessingTime` or `Continuous`, `triggerTime` sets the pace of `--streaming`."""
    trigger_time: str | None = None
    """The time between two batches, such as `10 seconds`."""
    input_options: Mapping[str, str] = {}
    """Accepted; a batch takes all that is new."""
    output_options: Mapping[str, str] = {}
    """Accepted; they only tune Spark's writer."""
    output_mode: Literal["append", "complete", "update"] = "append"
    """`append` transforms what is new. The others transform the whole input whenever something is new."""

    @property
    def interval(self) -> float | None:
        pause = parse_duration(self.trigger_time or "")
        if not pause or pause.length.total_seconds() < 0 or self.trigger_type in ("Once", "AvailableNow"):
            return None
        return pause.length.total_seconds()

    def problems(self) -> Iterator[Diagnostic]:
        if self.trigger_type in ("ProcessingTime", "Continuous") and self.interval is None:
            yield self.problem("trigger_time", f"{self.trigger_type} needs a triggerTime", 'such as "10 seconds"')

    @property
    def recomputes(self) -> bool:
        return self.output_mode != "append"

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        yield from super().check(step, action)
        if self.output_mode != "append" and action.appends_any(step.lake):
            message = f"outputMode = {self.output_mode} gives the whole result each time, which would be appended again"
            yield self.problem("output_mode", message, "set the output's saveMode to Overwrite or Merge")


def _keeps_types(store: Store) -> bool:
    """In a text file, another tool may have spelled an equal value otherwise."""
    return store.can("read rows") and (not isinstance(store, FileStore) or ".parquet" in store.extensions)


def _followed(step: Step, action: LakeAction) -> list[str]:
    """The inputs in which a cursor keeps its place."""
    return [id_ for id_ in action.filtered_inputs if step.lake.store(id_).has_increments]
