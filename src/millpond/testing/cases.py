"""What a test is, whatever it tests, and what comes of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from millpond.api.execution.values import converter, json_text
from millpond.diagnostics import Diagnostic, Origin
from millpond.sql.flink.types import from_spark
from millpond.sql.types import Schema


class Rows(list[Any]):
    """Rows of equal rank may come in any order."""

    def __init__(self, rows: Iterable[Any], ranks: Sequence[int]) -> None:
        super().__init__(rows)
        self.ranks = ranks


@dataclass(frozen=True)
class Snapshot:
    """A result that a test compares with a stored file."""

    name: str
    """Its file is `<name>.snapshot` in the folder of its case."""
    body: Any
    """JSON values, as `api.values` makes them."""
    page: int | None = None
    """The number of rows at which DataSQRL would have stopped recording this table."""
    optional: tuple[str, ...] = ()
    """Columns that DataSQRL would not have recorded."""

    @classmethod
    def of_rows(cls, name: str, schema: Schema, rows: Iterable[Mapping[str, Any]]) -> Snapshot:
        """Rows in no order, as Arrow's `to_pylist` gives them."""
        converters = {column: converter(found) if (found := from_spark(type_)) else str for column, type_ in schema}
        plain = [{column: convert(row[column]) for column, convert in converters.items()} for row in rows]
        plain.sort(key=lambda row: [_sortable(value) for value in row.values()])
        return cls(name, {"data": {name.rpartition("/")[2]: Rows(plain, [0] * len(plain))}})


def _sortable(value: Any) -> tuple[int, Any]:
    if value is None or isinstance(value, str):
        return (0, 0) if value is None else (2, value)
    return (3, json_text(value)) if isinstance(value, list | dict) else (1, value)


@dataclass(frozen=True)
class Case:
    """One test, and the function that runs it."""

    name: str
    origin: Origin | None
    folder: Path
    """Where its snapshots are. One in there that no case gives is an orphan."""
    run: Callable[[], Iterable[Snapshot]]
    """A `MillpondError` fails the case."""


@dataclass(frozen=True)
class CaseResult:
    """What became of one test."""

    name: str
    state: Literal["passed", "failed", "updated"]
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it failed, and notes."""
    seconds: float = 0
    origin: Origin | None = None


@dataclass(frozen=True)
class SuiteResult:
    """What became of all tests."""

    outcomes: list[CaseResult] = field(default_factory=list)

    @property
    def failures(self) -> list[CaseResult]:
        return [outcome for outcome in self.outcomes if outcome.state == "failed"]

    @property
    def has_failed(self) -> bool:
        return bool(self.failures)
