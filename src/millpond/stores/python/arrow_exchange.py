"""The form in which users' Python gets and gives rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.model import Secret
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Lake

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Context:
    """The last argument of a user's function, if it takes one."""

    id: str
    """The action's or the data object's."""
    options: Mapping[str, Any]
    partition_values: Sequence[PartitionValues]
    _lake: Lake = field(repr=False)
    _idempotency_key: Callable[[], str] | None = field(default=None, repr=False)

    @property
    def idempotency_key(self) -> str | None:
        """In `write`: a UUID that is the same when a failed write is repeated with the same rows."""
        return self._idempotency_key() if self._idempotency_key else None

    @property
    def reference_time(self) -> datetime:
        return self._lake.now

    @property
    def project(self) -> Path:
        return self._lake.root

    def secret(self, reference: str) -> str:
        """The value of `###PROVIDER#name###`."""
        return self._lake.secrets.reveal(Secret(reference))

    def sql(self, query: str, **tables: Any) -> pa.Table:
        """Spark SQL over tables, by the names that they are passed under."""
        engine = self._lake.engine
        frames = {name.lower(): from_python(self._lake, rows) for name, rows in tables.items()}
        return engine.to_arrow(engine.sql(query, frames)).read_all()


def to_python(lake: Lake, frame: Frame, function: Callable[..., Any]) -> pa.Table | pa.RecordBatchReader:
    """A frame as Arrow, for a user's function: a stream if its first parameter is annotated with one, else a table."""
    from inspect import signature

    reader = lake.engine.to_arrow(frame)
    first = next(iter(signature(function).parameters.values()), None)
    return reader if first and "RecordBatchReader" in str(first.annotation) else reader.read_all()


def from_python(lake: Lake, rows: Any) -> Frame:
    """A frame from what a user's function gave: Arrow, columns by name, rows as dicts, or a generator of tables."""
    import pyarrow as pa

    if rows is None:
        raise RunError("the Python returned nothing", hint="return a pyarrow.Table")
    if isinstance(rows, Iterator) and not isinstance(rows, pa.RecordBatchReader):
        pieces = map(_table, rows)
        if (first := next(pieces, None)) is None:
            raise RunError("the Python yielded nothing, so its columns are unknown", hint="yield a table with no rows")
        batches = (batch for piece in chain([first], pieces) for batch in piece.cast(first.schema).to_batches())
        rows = pa.RecordBatchReader.from_batches(first.schema, batches)
    return lake.engine.from_arrow(rows if isinstance(rows, pa.RecordBatchReader) else _table(rows))


def _table(rows: Any) -> pa.Table:
    import pyarrow as pa

    # `from_pylist` would drop the keys that the first row lacks.
    table = pa.Table.from_struct_array(pa.array(rows)) if isinstance(rows, list) and rows else pa.table(rows)
    if not table.num_columns:
        raise RunError("the Python returned no columns", hint="for no rows, return a table that has only a schema")
    return table
