"""Keeps every version of each row, with the period in which it was valid."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import ClassVar

from pydantic import Field as Setting

from millpond.actions.base import Step
from millpond.actions.keyed.base import KeyedAction
from millpond.actions.keyed.dated_changes import LateChanges
from millpond.actions.keyed.events import CHANGE_TYPE, COMMIT_TIME, Events
from millpond.actions.keyed.history import HistoryLoad, HistoryRules
from millpond.actions.keyed.keys import without
from millpond.actions.keyed.stamps import stamps_of
from millpond.actions.modes.base import ExecutionMode
from millpond.actions.rows.saving import WriteResult
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import Frame, trees
from millpond.model.durations import parse_duration
from millpond.quality import terms
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues, Typing
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Contents, Store

SDLB_COLUMNS = ("dl_hash", "dl_dummy")
"""Columns that SDLB adds to a history for its own use."""
_TICK = timedelta(milliseconds=1)


class HistorizeAction(KeyedAction):
    """Compares its input with a table's current rows, closes those that changed or went, and adds versions.

    A version is valid from `dl_ts_captured` to `dl_ts_delimited`, both inclusive. A current one ends on 9999-12-31.
    """

    ignored_settings = "allow_empty_snapshot allow_shrinking_snapshot check_input_unique late_changes"
    sql_settings = "filter_clause"
    keeps_history: ClassVar[bool] = True

    historize_whitelist: tuple[str, ...] | None = None
    """Only a change in these columns starts a version."""
    historize_blacklist: tuple[str, ...] = ()
    """A change in these columns alone starts no version."""
    close_missing: bool = True
    """The input is a complete snapshot, so a key that it lacks is closed. Set it to false for increments."""
    allow_empty_snapshot: bool = False
    """Let an input with no rows close every current version."""
    allow_shrinking_snapshot: bool = False
    """Let an input that has rows close more than half of 1,000 or more keys. `allowEmptySnapshot` allows that too."""
    close_outside_partitions: bool = False
    """The partitions that a run reads are a complete snapshot, such as one day's. Otherwise only their rows close."""
    filter_clause: str | None = None
    """A Spark SQL condition: of the keys that the input lacks, only stored rows that meet it are closed."""
    time_axis_unit: str = "1ms"
    """The gap between a version's end and the next one's start, such as `1s`. With `0`, the end is exclusive."""
    check_input_unique: bool = False
    """Fail also on identical rows of one key, which otherwise collapse."""
    late_changes: LateChanges = "Verify"
    """`Verify` puts a late change in its place, or fails if unsure. `Place` never fails; `LeaveOut` drops it."""
    merge_mode_cdc_column: str | None = Setting(default=None, alias="mergeModeCDCColumn")
    """The input holds changes, and this column says what each one is. It is not stored."""
    merge_mode_cdc_deleted_value: str | None = Setting(default=None, alias="mergeModeCDCDeletedValue")
    """The value of that column that means a deletion."""
    merge_mode_cdc_auto_detect: bool = Setting(default=True, alias="mergeModeCDCAutoDetect")
    """Take an input with a column `_change_type` for a change feed."""
    merge_mode_cdc_timestamp_auto_detect: bool = Setting(default=True, alias="mergeModeCDCTimestampAutoDetect")
    """Start the versions of a change feed at its `_commit_timestamp`, if it has one."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.historize_whitelist is not None and self.historize_blacklist:
            yield self.problem("historize_blacklist", "historizeWhitelist and historizeBlacklist exclude each other")
        if (self.merge_mode_cdc_column is None) != (self.merge_mode_cdc_deleted_value is None):
            field = "merge_mode_cdc_column" if self.merge_mode_cdc_column else "merge_mode_cdc_deleted_value"
            yield self.problem(field, "mergeModeCDCColumn and mergeModeCDCDeletedValue go together", "set both")
        if self._gap() is None:
            hint = "write whole microseconds up to a year, such as 1ms, 1s or 1d, or 0"
            yield self.problem("time_axis_unit", f"'{self.time_axis_unit}' is not a time unit", hint)

    def _gap(self) -> timedelta | None:
        if set(self.time_axis_unit.strip()) == {"0"}:
            return timedelta()
        gap = parse_duration(self.time_axis_unit)
        return gap.length if gap and timedelta() <= gap.length <= timedelta(days=366) else None

    @property
    def gap(self) -> timedelta:
        return self._gap() or timedelta()

    @property
    def time_between_loads(self) -> timedelta:
        # A coarse unit would date versions far ahead of the clock.
        return _TICK if self.gap > timedelta(minutes=1) else max(self.gap, _TICK)

    @property
    def takes_whole_snapshots(self) -> bool:
        return self._ignores_partitions and self.close_missing and not self.merge_mode_cdc_column

    @property
    def _ignores_partitions(self) -> bool:
        """Whether the partitions that it reads set no limit to closing."""
        return self.close_outside_partitions or (isinstance(self.mode, ExecutionMode) and self.mode.reads_latest)

    def events(self, schema: Schema) -> Events | None:
        """Describes the change feed that rows with these columns are, or gives None if they are not one."""
        if self.merge_mode_cdc_column:
            return Events(self.merge_mode_cdc_column, self.merge_mode_cdc_deleted_value)
        return Events(CHANGE_TYPE) if self.merge_mode_cdc_auto_detect and schema.find(CHANGE_TYPE) else None

    def time_column(self, schema: Schema) -> str | None:
        """The column that says when each version starts. Without one, they start at the reference time."""
        is_dated = self.merge_mode_cdc_timestamp_auto_detect and self.events(schema) and schema.find(COMMIT_TIME)
        return self.source_timestamp_column or (COMMIT_TIME if is_dated else None)

    def takes_snapshot(self, schema: Schema) -> bool:
        """Whether rows with these columns are a complete snapshot, so that missing keys are closed."""
        return self.close_missing and not self.events(schema)

    def read_partitions(self, step: Step) -> Sequence[PartitionValues]:
        """The partitions to which closing is limited, if the run reads only some."""
        is_known = isinstance(step.lake.pipeline.data_objects.get(self.input_id), Store)
        return step.selection(self.input_id).partitions if is_known and not self._ignores_partitions else ()

    def closable(self, step: Step, schema: Schema) -> trees.Node | None:
        """The condition for stored rows that a snapshot may close. None means all of them."""
        conditions = [trees.is_true(terms.expression(self.text_of("filter_clause")))] if self.filter_clause else []
        if partitions := self.read_partitions(step):
            if lacking := sorted({name for values in partitions for name in values if not schema.find(name)}):
                message = (
                    f"the input is narrowed by '{lacking[0]}', which the history lacks, so it is unclear what to close"
                )
                hint = (
                    "keep it, or set closeMissing = false, or closeOutsidePartitions = true for full snapshots, "
                    "or read all partitions with a ProcessAllMode"
                )
                raise ProjectError(message, self.origin_of("input_id"), hint)
            conditions.append(parts.condition(partitions, Typing(schema, step.engine.session.time_zone)))
        return trees.all_of(conditions) if conditions else None

    def delete_condition(self, frame: Frame) -> trees.Node | None:
        return events.brings_no_row() if (events := self.events(frame.schema)) else None

    def output_rows(self, step: Step, frame: Frame) -> Frame:
        self._refuse_increments(step, frame.known_schema)
        schema = frame.schema
        stamps = stamps_of(step.lake.pipeline)
        events = self.events(schema)
        time = self.time_column(schema)
        self._refuse_unknown_columns(schema)
        start = self.source_time(frame, time) if time else trees.literal(step.context.reference_time)
        dropped = [time] if time else []
        if events:
            dropped += [events.column, *events.order(schema)]
            frame = step.engine.select(frame, where=trees.not_(events.brings_no_row()))
        period = {stamps.captured: start, stamps.delimited: trees.literal(stamps.end)}
        rows = self.stamped(step, frame, period, dropped)
        if self.takes_snapshot(schema):
            step.engine.select(rows, where=self.closable(step, rows.schema))  # Planning it raises its mistakes.
        elif self.filter_clause:
            message = "filterClause limits the closing of missing keys, and this action closes none"
            raise ProjectError(message, self.origin_of("filter_clause"), "to filter the input, use a FilterTransformer")
        return rows

    def _refuse_unknown_columns(self, schema: Schema) -> None:
        events = self.events(schema)
        settings = {
            "historize_whitelist": self.historize_whitelist or (),
            "historize_blacklist": self.historize_blacklist,
            "merge_mode_cdc_column": (events.column,) if events else (),
        }
        unknown: list[Diagnostic] = []
        for field, names in settings.items():
            unknown += missing_columns(self, field, names, schema, "column")
        if unknown:
            raise ProjectError(unknown)

    def _refuse_increments(self, step: Step, schema: Schema | None) -> None:
        if schema is None and self.merge_mode_cdc_auto_detect:
            return  # The run will tell.
        if step.is_increment and self.takes_snapshot(schema or Schema(())):
            message = f"'{self.id}' would take an increment for a complete snapshot, and close every other key"
            hint = "set closeMissing = false, or historize a change feed with mergeModeCDCColumn"
            raise ProjectError(message, self.origin_of("execution_mode"), hint)

    def table_schema(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        """Refuses a table that is not a history, and keeps the columns that SDLB has left in one."""
        stored = contents.columns()
        stamps = stamps_of(step.lake.pipeline)
        if stored and not (stored.find(stamps.captured) and stored.find(stamps.delimited)):
            message = (
                f"the table of '{self.output_id}' is not a history: it lacks {stamps.captured} or {stamps.delimited}"
            )
            raise ProjectError(message, self.origin, "give it a new path")
        leftovers = (stored.find(name) for name in SDLB_COLUMNS if stored and not schema.find(name))
        return super().table_schema(step, contents, Schema((*schema, *filter(None, leftovers))))

    def write(self, step: Step, contents: Contents, frame: Frame, quarantined: Mapping[str, Frame]) -> WriteResult:
        """Works out what the settings mean for these rows, and has a `HistoryLoad` stage the new versions."""
        frame = step.engine.materialize(frame)
        stamps = stamps_of(step.lake.pipeline)
        is_snapshot = self.takes_snapshot(frame.schema)
        incoming = self.output_rows(step, frame)
        schema = self.table_schema(step, contents, incoming.schema)
        leftovers = (name for name in SDLB_COLUMNS if not frame.schema.find(name))
        values = without(schema, [stamps.captured, stamps.delimited, *leftovers])
        rules = HistoryRules(
            stamps=stamps,
            gap=self.gap,
            time_axis_unit=self.time_axis_unit,
            events=self.events(frame.schema),
            time_column=self.time_column(frame.schema),
            is_snapshot=is_snapshot,
            closable=self.closable(step, schema) if is_snapshot else trees.literal(False),
            schema=schema,
            values=values,
            compared=self._compared_columns(step, values, is_snapshot=is_snapshot),
            allow_empty_snapshot=self.allow_empty_snapshot,
            allow_shrinking_snapshot=self.allow_shrinking_snapshot or self.allow_empty_snapshot,
            check_input_unique=self.check_input_unique,
            late_changes=self.late_changes,
        )
        return HistoryLoad(self, rules, step, contents, frame, incoming, quarantined).stage()

    def _compared_columns(self, step: Step, values: Schema, *, is_snapshot: bool) -> Schema:
        """The columns in which a change starts a new version."""
        ignored: Sequence[str] = self.historize_blacklist
        if self.historize_whitelist is not None:
            ignored = without(values, self.historize_whitelist).names
        if is_snapshot:
            # A key that moves to another partition is closed by that one from now on.
            partition_columns = {name.lower() for partition in self.read_partitions(step) for name in partition}
            ignored = [name for name in ignored if name.lower() not in partition_columns]
        return without(values, [*step.lake.store(self.output_id).primary_key, *ignored])
