"""Data objects that are written in Python."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from millpond.engines import Frame, trees
from millpond.model.user_blocks import JvmCode, NamesPython, OwnType
from millpond.model.user_code import Code, call_with, find_user_file
from millpond.sql.types import DecimalType
from millpond.stores.change import Change, LooseFile, SaveMode
from millpond.stores.python.arrow_exchange import Context, from_python, to_python
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Ability, Contents, Lake, Staged, Store
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.sending import Recipient, SendLog


class PythonDataObject(OwnType, Recipient):
    """A type of the project's own: a function that reads, or a class with `read`, `read_increment` and `write`."""

    signature: ClassVar[str] = "def {}(context) -> pyarrow.Table"
    can_be_replaced: ClassVar[bool] = False

    def can(self, ability: Ability) -> bool:
        method = {"read rows": "read", "write rows": "write", "read increments": "read_increment"}.get(ability)
        if method == "read" and self._methods and "read_increment" in self._methods:
            return True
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

    @property
    def mode(self) -> SaveMode:
        """Any other `saveMode` is just an option, for the user's code to judge."""
        return "Append" if (self.own_settings or {}).get("saveMode") == "Append" else "Overwrite"

    def address(self, lake: Lake) -> str:
        return f"python:{self.python_name}"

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

    def address(self, lake: Lake) -> str:
        return f"python:{self.creator.python_name}"

    def open(self, lake: Lake) -> Contents:
        return _Python(self, lake, self.creator, self.creator.options)


class CustomFileDataObject(CustomDfDataObject):
    """One file, whose bytes or text a Python function returns."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files"})


class _Python(Contents):
    def __init__(self, store: Store, lake: Lake, code: NamesPython, options: Mapping[str, Any]) -> None:
        super().__init__(store, lake)
        self.running: Callable[[], AbstractContextManager[None]] = code.running
        self._code = code
        self._options = options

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
            read = self.method("read")
            if callable(read) or not hasattr(read, "read_increment"):
                rows = from_python(self.lake, call_with(read, self.context(selection)))
            elif everything := call_with(read.read_increment, None, self.context(selection)):
                rows = from_python(self.lake, everything[0])
            else:
                return None
        return self.lake.engine.select(rows, where=selection.condition())

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        import json

        with self.running():
            if (found := call_with(self.method("read_increment"), cursor, self.context(selection))) is None:
                return None
            rows, cursor = found
            return Increment(from_python(self.lake, rows), json.loads(json.dumps(cursor)))

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        path = self.lake.scratch.folder() / "custom"
        with self.running():
            content = call_with(self.method("read"), self.context(selection))
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [LooseFile(path, path.name)]

    def stage(self, change: Change) -> Staged:
        return _StagedCall(self, self.lake.engine.materialize(change.rows))


class _StagedCall(Staged):
    """Rows that wait to be passed to the user's `write` method."""

    def __init__(self, contents: _Python, rows: Frame) -> None:
        self._contents = contents
        self._rows = rows

    def written(self) -> Frame:
        return self._rows

    def after(self) -> Contents:
        return self._contents

    def publish(self, mark: Mark | None) -> None:
        contents = self._contents
        log = SendLog.of(contents.lake, contents.store, mark)
        context = replace(contents.context(), _idempotency_key=lambda: log.key(self._digest))
        with log.sending("its rows", "rows", mark):
            try:
                with contents.running():
                    write = contents.method("write")
                    call_with(write, to_python(contents.lake, self._rows, write), context)
            except Exception:
                log.settle(has_arrived=False)
                raise

    @cached_property
    def _digest(self) -> str:
        """Of the rows, in any order."""
        engine = self._contents.lake.engine
        row = trees.call("to_json", trees.struct({name: trees.column(name) for name in self._rows.schema.names}))
        digits = trees.call("left", trees.call("md5", row), trees.literal(15))
        number = trees.call("conv", digits, trees.literal(16), trees.literal(10))
        total = trees.call("sum", trees.cast(number, DecimalType(28, 0)))
        return str(engine.rows(engine.select(self._rows, total)))
