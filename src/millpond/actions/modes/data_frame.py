"""Reads the rows beyond the highest value of a column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar

from sqlglot import exp

from millpond.actions.conditions import Condition, is_true
from millpond.actions.context import partition_list
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Comparing, ExecutionMode, Position, in_whole_partitions
from millpond.actions.step import InputSubset, Step
from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import minus, unmatched
from millpond.stores.selection import EVERYTHING, Range

_SORTABLE = (*t.INTEGERS, t.FLOAT, t.DOUBLE, t.STRING, *t.DATETIMES, t.UNKNOWN)
_PARSERS: Mapping[str, Any] = {
    **{"datetime": datetime.fromisoformat, "date": date.fromisoformat, "Decimal": Decimal},
    **{"int": int, "float": float, "str": str},
}


class DataFrameIncrementalMode(Comparing, ExecutionMode):
    """Reads the rows of the main input whose `compareCol` is above the highest so far, and rows that came late."""

    finds_work: ClassVar[bool] = True
    starts_from_output: ClassVar[bool] = True

    compare_col: str
    """A column that grows, such as an id or the time of the last change."""
    apply_condition: Condition | None = None
    """Read everything unless this holds. It sees the run, `givenPartitionValues` and `isStartNode`."""

    @property
    def cursor_kind(self) -> str:
        return self.compare_col.lower()

    @property
    def goes_by_versions(self) -> bool:
        return self.apply_condition is None and self.end_of_chain is None

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return [action.main_input(step.lake)]

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        yield from filter(None, [self.unknown_alternative(step)])
        if action.needs_of_inputs != "read rows":
            yield Diagnostic(f"a {action.type} reads no rows", self.origin, "use a DataObjectStateIncrementalMode")
        self._applies(step, Position())

    def check_columns(self, id_: str, schema: t.Schema) -> None:
        self._column(id_, schema)

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        if not self._applies(step, position):
            return Choice(step)
        step, id_, engine = replace(step, partition_values=()), action.main_input(step.lake), step.engine
        source = step.source(id_)
        key = f"{self.cursor_kind}/{id_}"
        cursor = None if self.alternative_output_id else position.cursor.get(key)
        high = _PARSERS[cursor["type"]](cursor["high"]) if cursor else self._highest_stored(step, action, position)
        # A database is asked only for the rows from the last value on, so there only ties are seen to be late.
        is_whole = source.store.location(step.lake) is not None
        since = Range(self.compare_col, high) if high is not None and not is_whole else None
        if not source.exists and id_ in step.lake.pipeline.writers:
            return Choice(None)
        if not (rows := step.lake.read(source, EVERYTHING.narrowed(since))):
            return Choice(None)
        column = trees.column(self._column(id_, rows.schema).name)
        above = exp.true() if high is None else trees.same(self._above(high), exp.true())
        counts = trees.call("max", column), trees.count_all(), trees.call("count_if", above.copy())
        [(top, total, fresh)] = engine.rows(engine.select(rows, *counts))
        choice = Choice(None)
        pieces = [engine.select(rows, where=above.copy())] if fresh else []
        if cursor and (late := total - (fresh or 0) - cursor["rows"]) > 0:
            pieces += self._late(step, action, engine.select(rows, where=trees.not_(above)), late, choice)
        if pieces:
            top = top if fresh else high
            if top is not None and not self.alternative_output_id:
                seen = total if is_whole else engine.count(engine.select(rows, where=column.eq(trees.literal(top))))
                choice.cursor = {key: {"type": _kind(top), "high": str(top), "rows": seen}}
            step = replace(step, subsets={id_: InputSubset(rows=engine.union(pieces))}, is_increment=True)
            choice.step = step if self.alternative_output_id else in_whole_partitions(step, action)
        return choice

    def _applies(self, step: Step, position: Position) -> bool:
        fields = {
            "givenPartitionValues": partition_list(step.partition_values),
            "isStartNode": trees.literal(position.is_start),
        }
        return not self.apply_condition or is_true(step, self.apply_condition.text_of("expression"), fields)

    def _above(self, high: Any) -> trees.Node:
        return exp.Paren(this=exp.GT(this=trees.column(self.compare_col), expression=trees.literal(high)))

    def _column(self, id_: str, schema: t.Schema) -> t.Field:
        origin = self.origin_of("compare_col")
        if not (field := schema.find(self.compare_col)):
            hint = suggest(self.compare_col, schema.names, listing="the columns are")
            raise ProjectError(f"'{id_}' has no column '{self.compare_col}'", origin, hint)
        if field.type not in _SORTABLE and not isinstance(field.type, t.DecimalType):
            raise ProjectError(f"column '{field.name}' is {field.type}, which has no useful order", origin)
        return field

    def _highest_stored(self, step: Step, action: LakeAction, position: Position) -> Any:
        """Where there is no cursor: the output was filled by other means, or stands in for the end of a chain."""
        id_ = self.compared(step, action)
        input_ = action.main_input(step.lake)
        if position.rebuilds or not (self.alternative_output_id or id_ in step.outputs):
            return None
        contents = step.lake.open(id_)
        if not contents.exists or not (rows := contents.read()):
            return None
        stored = self._column(id_, rows.schema)
        schema = step.source(input_).columns()
        given = self._column(input_, schema).type if schema else t.UNKNOWN
        if given != t.UNKNOWN and (given == t.STRING) != (stored.type == t.STRING):
            message = f"column '{stored.name}' is {given} in '{input_}', but {stored.type} in '{id_}'"
            raise ProjectError(message, self.origin_of("compare_col"), "declare the same type in both schemas")
        return step.engine.rows(step.engine.select(rows, trees.call("max", trees.column(stored.name))))[0][0]

    def _late(self, step: Step, action: LakeAction, old: Frame, late: int, choice: Choice) -> list[Frame]:
        """The input has gained rows that are not above the cursor. They are those that the output lacks."""
        engine = step.engine
        main = action.main_output(step.lake)
        contents = step.lake.open(main if main in step.outputs else step.outputs[0])
        stored = contents.read() if contents.exists else None
        missing = _lacking(engine, old, stored, contents.store.primary_key) if stored else None
        for quarantine in map(step.lake.open, action.quarantine_ids):
            if missing and quarantine.exists and (held := quarantine.read()):
                missing = _lacking(engine, missing, held, ()) or missing
        # More than came late means that the transformers drop or change rows, and then some would be loaded twice.
        found = count if missing and (count := engine.count(missing)) <= late else 0
        if found < late:
            message = f"{late - found:,} rows came with a '{self.compare_col}' that had been passed, and are not loaded"
            hint = "load them with --full-refresh; a DataObjectStateIncrementalMode misses no row"
            choice.warnings.append(Diagnostic(message, self.origin, hint, "warning"))
        return [missing] if missing and found else []


def _lacking(engine: Engine, rows: Frame, stored: Frame, key: Sequence[str]) -> Frame | None:
    shared = [name for name, type_ in rows.schema if (other := stored.schema.find(name)) and other.type == type_]
    if key and {name.lower() for name in key} <= {name.lower() for name in shared}:
        return engine.materialize(unmatched(engine, rows, stored, key))
    return engine.materialize(minus(engine, rows, stored, shared)) if shared else None


def _kind(value: Any) -> str:
    return next(kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _PARSERS)
