"""Modes that read what a data object says is new since a cursor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, ExecutionMode, Position, as_asked, file_subset, in_whole_partitions
from millpond.actions.step import NOTHING, InputSubset, Step
from millpond.diagnostics import Diagnostic, RunError
from millpond.model import Local
from millpond.model.durations import parse_duration
from millpond.stores.store import Increment, PastIsGoneError


class DataObjectStateIncrementalMode(ExecutionMode):
    """Reads only what is new in each input: files, rows of a Delta or database table, or Kafka records."""

    finds_work: ClassVar[bool] = True

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return [id_ for id_ in action.filtered_inputs if step.lake.store(id_).has_increments]

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        if not any(step.lake.store(id_).has_increments for id_ in action.filtered_inputs):
            hint = "use files, a Delta table, a Kafka topic, or a database table with an incrementalOutputExpr"
            yield Diagnostic(f"no input of '{action.id}' can tell what is new", self.origin, hint)

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        step = as_asked(step, position)
        subsets: dict[str, InputSubset] = {}
        choice = Choice(None, dict(position.cursor))
        for id_ in (id_ for id_ in action.filtered_inputs if step.lake.store(id_).has_increments):
            subsets[id_] = self._subset(step, action, id_, choice)
        if any(subset is not NOTHING for subset in subsets.values()):
            choice.step = self._narrowed(replace(step, subsets=subsets, is_increment=True), action)
        return choice

    def _narrowed(self, step: Step, action: LakeAction) -> Step:
        return in_whole_partitions(step, action)

    def _subset(self, step: Step, action: LakeAction, id_: str, choice: Choice) -> InputSubset:
        assert choice.cursor is not None
        source = step.source(id_)
        key = f"state/{id_}"
        if not source.exists and id_ in step.lake.pipeline.writers:
            return NOTHING
        step.lake.require(source)
        appends = action.appends_any(step.lake)
        as_rows = action.needs_of_inputs == "read rows"
        if files := source.new_files(choice.cursor.get(key), step.selection(id_), as_rows=as_rows):
            if not files.new:
                return NOTHING
            choice.cursor[key] = files.cursor
            choice.confirm.append(files.confirm)
            return file_subset(
                files, step.selection(id_), only_added_rows=as_rows and (appends or action.keeps_history)
            )
        found = self._increment(step, id_, choice.cursor.get(key), may_repeat=not (appends or action.keeps_history))
        if not found:
            return NOTHING
        choice.cursor[key] = found.cursor
        return InputSubset(step.selection(id_), found.rows)

    def _increment(self, step: Step, id_: str, cursor: Any, *, may_repeat: bool) -> Increment | None:
        source = step.source(id_)
        selection = step.selection(id_)
        try:
            return source.increment(cursor, selection)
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

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return super().increments(step, action) if self.output_mode == "append" else []

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        yield from super().check(step, action)
        if self.output_mode != "append" and action.appends_any(step.lake):
            message = f"outputMode = {self.output_mode} gives the whole result each time, which would be appended again"
            yield self.problem("output_mode", message, "set the output's saveMode to Overwrite or Merge")

    def _narrowed(self, step: Step, action: LakeAction) -> Step:
        if self.output_mode == "append":
            return super()._narrowed(step, action)
        return replace(step, subsets={}, is_increment=False)
