"""The facts of a run that users' expressions can read, and the evaluation of those expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Text
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import STRING, ArrayType, DataType, MapType
from millpond.stores.selection import PartitionValues

PARTITION_LIST = ArrayType(MapType(STRING, STRING))


@dataclass(frozen=True)
class RunContext:
    """The facts of a run that users' expressions can read, such as its id and its reference time."""

    reference_time: datetime
    feed: str = ""
    application: str = ""
    run_id: int = 1
    attempt_id: int = 1
    phase: Literal["Init", "Exec"] = "Exec"
    run_start: datetime | None = None
    """The reference time of the first attempt, where that differs."""

    def fields(self, partition_values: Sequence[PartitionValues]) -> dict[str, trees.Node]:
        plain = {
            "feed": self.feed,
            "application": self.application,
            "runId": self.run_id,
            "attemptId": self.attempt_id,
            "executionPhase": self.phase,
            "runStartTime": self.run_start or self.reference_time,
            **dict.fromkeys(("referenceTimestamp", "attemptStartTime"), self.reference_time),
        }
        return {
            **{name: trees.literal(value) for name, value in plain.items()},
            "partitionValues": partition_list(partition_values),
        }


def string_map(values: Mapping[str, str | None]) -> trees.Node:
    entries = (trees.cast(trees.literal(text), STRING) for entry in values.items() for text in entry)
    return trees.cast(trees.call("map", *entries), MapType(STRING, STRING))


def partition_list(values: Sequence[PartitionValues]) -> trees.Node:
    return trees.cast(trees.call("array", *map(string_map, values)), PARTITION_LIST)


def plan(engine: Engine, expression: Text, rows: Frame, type_: DataType | None = None) -> Frame:
    """A user's expression for each row. Planning alone raises its mistakes."""
    value = sql.parse_expression(expression)
    frame = engine.select(rows, trees.cast(value, type_) if type_ else value)
    frame.origin = expression.locate(0)
    return frame


def constants(engine: Engine, fields: Mapping[str, trees.Node]) -> Frame:
    return engine.derive(exp.Select(expressions=[trees.named(value.copy(), name) for name, value in fields.items()]))


def evaluate(engine: Engine, expression: Text, fields: Mapping[str, trees.Node], type_: DataType | None = None) -> Any:
    """The value of a user's expression over named constants."""
    return engine.rows(plan(engine, expression, constants(engine, fields), type_))[0][0]
