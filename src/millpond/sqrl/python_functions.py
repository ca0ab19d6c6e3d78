"""The Python functions that scripts import. Their signatures are read without running any code."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import InstanceOf

from millpond.diagnostics import Origin, ProjectError, Text
from millpond.model.settings import SettingOrigins
from millpond.model.user_code import Code, user_errors
from millpond.model.user_functions import Function, PythonFunction
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import UserFunction
from millpond.sql.flink.syntax.data_types import data_type
from millpond.sql.flink.syntax.tokens import Cursor, statements
from millpond.sqrl.actions import PYTHON_PREFIX

_METHODS = ("eval", "__call__")
_TYPES = {
    "str": f.STRING,
    "int": f.BIGINT,
    "float": f.DOUBLE,
    "bool": f.BOOLEAN,
    "bytes": f.Type("BYTES"),
    "date": f.Type("DATE"),
    "datetime": f.TIMESTAMP_LTZ,
    "Decimal": f.decimal(38, 18),
}
_HINT = 'annotate its result, as in -> int, -> list[str] or -> "DECIMAL(10, 2)"'


class ScriptFunction(PythonFunction):
    """A function that a script has imported: a plain one, or a class with a method `eval` as in Flink."""

    defined_as: str
    returns: InstanceOf[f.Type]

    def load(self, name: str) -> Function:
        assert self.written and self.python_file
        root = self.written.root
        with user_errors(root, f"the function {self.defined_as}", self.origin, kind=ProjectError):
            found: Any = getattr(Code.of_file(root, root / self.python_file).execute(root), self.defined_as)
            if inspect.isclass(found):
                found = getattr(instance := found(), "eval", instance)
        # An engine's function needs an argument, so each call has one more at its start.
        return lambda _, *values: found(*values), self.returns.spark


class PythonFile:
    """The functions that one of the project's files defines."""

    def __init__(self, root: Path, path: Path) -> None:
        self._root = root
        self._path = path
        self._code = Code.of_file(root, path)
        self.definitions = dict(_definitions(self._code.parse()))
        """By name. For a class, its method."""

    def find(self, name: str) -> str | None:
        """A function's own spelling. Java's `AddOne` may be Python's `add_one`."""
        alike = (own for own in self.definitions if own.replace("_", "").lower() == name.replace("_", "").lower())
        return name if name in self.definitions else next(alike, None)

    def register(self, name: str, functions: dict[str, PythonFunction], origin: Origin | None) -> UserFunction:
        """Adds a function to those of the pipeline, and gives what a query needs to call it."""
        definition, is_method = self.definitions[name]
        place = self._code.origin_of_line(definition.lineno)
        if not definition.returns or not (returns := _type_of(definition.returns)):
            raise ProjectError(f"the type that {name} returns is not known", place, _HINT)
        key = PYTHON_PREFIX + name.lower()
        while key in functions:
            key += "_"
        functions[key] = ScriptFunction.model_construct(
            written=SettingOrigins(origin, root=self._root),
            python_file=str(self._path),
            defined_as=name,
            returns=returns,
        )
        arguments = definition.args
        count = len(arguments.posonlyargs) + len(arguments.args) - is_method
        return UserFunction(key, returns, count - len(arguments.defaults), None if arguments.vararg else count)


def _definitions(module: ast.Module) -> Iterator[tuple[str, tuple[ast.FunctionDef, bool]]]:
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, (node, False)
        elif isinstance(node, ast.ClassDef):
            methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
            if method := next(filter(None, map(methods.get, _METHODS)), None):
                yield node.name, (method, not method.decorator_list)


def _type_of(annotation: ast.expr) -> f.Type | None:
    match annotation:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return _TYPES.get(name)
        case ast.Constant(value=str(text)):
            try:
                return _TYPES.get(text) or data_type(Cursor(next(statements(Text(text))))).or_null()
            except (ProjectError, StopIteration):
                return None
        case ast.BinOp(left=inner, right=ast.Constant(value=None)) | ast.Subscript(ast.Name("Optional"), inner):
            return _type_of(inner)
        case ast.Subscript(ast.Name("list" | "List"), inner):
            item = _type_of(inner)
            return item and f.array(item)
        case ast.Subscript(ast.Name("dict" | "Dict"), ast.Tuple([first, second])):
            key = _type_of(first)
            value = _type_of(second)
            return f.Type("MAP", items=(key, value)) if key and value else None
    return None
