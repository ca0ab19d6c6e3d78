"""Data objects that are written in Python, and the form in which all users' Python gets and gives rows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.model import Secret
from millpond.model.user_blocks import JvmCode, NamesPython, OwnType
from millpond.model.user_code import Code, call_with, find_user_file
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Ability, Change, Contents, Increment, LooseFile, Mark, Staged, Store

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
        frames = {name.lower(): take_in(self._lake, rows) for name, rows in tables.items()}
        return engine.to_arrow(engine.sql(query, frames)).read_all()


def hand_out(lake: Lake, frame: Frame, function: Callable[..., Any]) -> pa.Table | pa.RecordBatchReader:
    """A stream for a function whose first parameter is annotated with one, and otherwise a table."""
    from inspect import signature

    reader, first = lake.engine.to_arrow(frame), next(iter(signature(function).parameters.values()), None)
    return reader if first and "RecordBatchReader" in str(first.annotation) else reader.read_all()


def take_in(lake: Lake, rows: Any) -> Frame:
    """From anything with Arrow's stream interface, columns by name, rows as dicts, or a generator of tables."""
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


class PythonDataObject(OwnType, Store):
    """A type of the project's own: a function that reads, or a class with `read`, `read_increment` and `write`."""

    signature: ClassVar[str] = "def {}(context) -> pyarrow.Table"

    def can(self, ability: Ability) -> bool:
        method = {"read rows": "read", "write rows": "write", "read increments": "read_increment"}.get(ability)
        return method is not None and (self._methods is None or method in self._methods)

    @cached_property
    def _methods(self) -> set[str] | None:
        """From its text, as checking runs nothing. None if that does not tell."""
        path = find_user_file(self._root, self.python_name)
        for node in Code.of_file(self._root, path).parse().body if path and not any(self.problems()) else ():
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == self.python_name.rpartition(".")[2]:
                if isinstance(node, ast.FunctionDef):
                    return {"read"}
                return None if node.bases else {one.name for one in node.body if isinstance(one, ast.FunctionDef)}
        return None

    def open(self, lake: Lake) -> Contents:
        return _Python(self, lake, self, self.own_settings or {})


class Creator(JvmCode):
    """The code that makes a data object's contents."""

    signature: ClassVar[str] = "def {}(context)"


class CustomDfDataObject(Store):
    """Rows that a Python function returns."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})

    creator: Creator
    """The function, or a class with the method `read`."""

    def open(self, lake: Lake) -> Contents:
        return _Python(self, lake, self.creator, self.creator.options)


class CustomFileDataObject(CustomDfDataObject):
    """One file, whose bytes or text a Python function returns."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files"})


class _Python(Contents):
    def __init__(self, store: Store, lake: Lake, code: NamesPython, options: Mapping[str, Any]) -> None:
        super().__init__(store, lake)
        self.running: Callable[[], AbstractContextManager[None]] = code.running
        self._code, self._options = code, options

    @property
    def exists(self) -> bool:
        return True

    def context(self, selection: Selection = EVERYTHING) -> Context:
        return Context(self.store.id, self._options, selection.partitions, self.lake)

    def method(self, name: str) -> Any:
        found = self._code.python(self._options)
        return getattr(found, name, found) if name == "read" else getattr(found, name)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        with self.running():
            rows = take_in(self.lake, call_with(self.method("read"), self.context(selection)))
        return self.lake.engine.select(rows, where=selection.condition())

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        import json

        with self.running():
            if (found := call_with(self.method("read_increment"), cursor, self.context(selection))) is None:
                return None
            rows, cursor = found
            return Increment(take_in(self.lake, rows), json.loads(json.dumps(cursor)))

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        path = self.lake.scratch.folder() / "custom"
        with self.running():
            content = call_with(self.method("read"), self.context(selection))
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [LooseFile(path, path.name)]

    def stage(self, change: Change) -> Staged:
        return _Handover(self, self.lake.engine.settle(change.rows))


class _Handover(Staged):
    def __init__(self, contents: _Python, rows: Frame) -> None:
        self._contents, self._rows = contents, rows

    def written(self) -> Frame:
        return self._rows

    def after(self) -> Contents:
        return self._contents

    def publish(self, mark: Mark | None) -> None:
        contents = self._contents
        with contents.running():
            write = contents.method("write")
            call_with(write, hand_out(contents.lake, self._rows, write), contents.context())
