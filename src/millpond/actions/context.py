"""The facts of a run that users' expressions can read, and the evaluation of those expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Text
from millpond.engines import Engine, trees
from millpond.sql.types import STRING, ArrayType, DataType, MapType
from millpond.stores.selection import PartitionValues


@dataclass(frozen=True)
class RunContext:
    reference_time: datetime
    feed: str = ""
    application: str = ""
    run_id: int = 1
    attempt_id: int = 1
    phase: Literal["Init", "Exec"] = "Exec"

    def fields(self, partition_values: Sequence[PartitionValues]) -> dict[str, trees.Node]:
        plain = {
            "feed": self.feed,
            "application": self.application,
            "runId": self.run_id,
            "attemptId": self.attempt_id,
            "executionPhase": self.phase,
            **dict.fromkeys(("referenceTimestamp", "runStartTime", "attemptStartTime"), self.reference_time),
        }
        return {
            **{name: trees.literal(value) for name, value in plain.items()},
            "partitionValues": partition_list(partition_values),
        }


def string_map(values: Mapping[str, str | None]) -> trees.Node:
    entries = (trees.cast(trees.literal(text), STRING) for entry in values.items() for text in entry)
    return trees.cast(trees.call("map", *entries), MapType(STRING, STRING))


def partition_list(values: Sequence[PartitionValues]) -> trees.Node:
    return trees.cast(trees.call("array", *map(string_map, values)), ArrayType(MapType(STRING, STRING)))


def evaluate(engine: Engine, expression: Text, fields: Mapping[str, trees.Node], type_: DataType | None = None) -> Any:
    """The value of a user's expression over named constants."""
    row = engine.derive(exp.Select(expressions=[trees.named(value.copy(), name) for name, value in fields.items()]))
    value = sql.parse_expression(expression)
    frame = engine.select(row, trees.cast(value, type_) if type_ else value)
    frame.origin = expression.locate(0)
    return engine.rows(frame)[0][0]
