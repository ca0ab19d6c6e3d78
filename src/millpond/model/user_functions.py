"""Users' own SQL functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

from millpond import sql
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.model.settings import Settings
from millpond.model.user_blocks import NamesPython, code_of, code_problems
from millpond.model.user_code import user_errors
from millpond.sql import types as t

Function = tuple[Callable[..., Any], t.DataType]

_TYPES: dict[Any, t.DataType] = {
    str: t.STRING,
    int: t.BIGINT,
    float: t.DOUBLE,
    bool: t.BOOLEAN,
    bytes: t.BINARY,
    date: t.DATE,
    datetime: t.TIMESTAMP,
    Decimal: t.DecimalType(38, 18),
}


class PythonFunction(Settings):
    """Python that defines a function named as its key is. The function's annotation gives the type of its result."""

    python_file: str | None = None
    """A file in the project."""
    python_code: str | None = None
    """The code itself."""
    options: Mapping[str, str] = {}
    """The code sees them as `options`."""

    def problems(self) -> Iterator[Diagnostic]:
        return code_problems(self, "python_file", "python_code")

    def load(self, name: str) -> Function | None:
        assert self.written
        if any(self.problems()):
            return None
        root = self.written.root
        code = code_of(self, "python_file", "python_code")
        with user_errors(root, f"the function {name}", self.origin, code, ProjectError):
            if not (function := getattr(code.execute(root, {"options": dict(self.options)}), name, None)):
                raise ProjectError(f"this code defines no function '{name}'")
            return _typed(function)


class JvmFunction(NamesPython):
    """A Scala function, for which the project supplies Python."""

    signature: ClassVar[str] = "def {}(value) -> str"

    class_name: str
    """The name of the Python function, or of a class whose objects can be called."""
    options: Mapping[str, str] = {}
    """Passed to the class when it is created."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        yield from (replace(found, severity="warning") for found in super().lacks())

    def lacks(self) -> Iterator[Diagnostic]:
        return iter(())  # It stops only the queries that call it.

    def load(self, name: str) -> Function | None:
        if any(self.problems()):
            return None
        with self.running():
            return _typed(self.python(self.options))


def _typed(function: Any) -> Function:
    if hasattr(function, "returnType"):  # PySpark's @udf
        return function.func, sql.parse_type(function.returnType.simpleString())
    annotated = function if hasattr(function, "__annotations__") else type(function).__call__
    annotation = annotated.__annotations__.get("return")
    if annotation is None:
        return lambda *values: None if (result := function(*values)) is None else str(result), t.STRING
    try:
        return function, _type(get_type_hints(annotated)["return"])
    except (NameError, SyntaxError, TypeError):  # Spark's own spelling, such as "decimal(10,2)".
        return function, sql.parse_type(annotation.strip("'\""))


def _type(annotation: Any) -> t.DataType:
    origin = get_origin(annotation)
    arguments = [one for one in get_args(annotation) if one is not NoneType]
    if origin in (Union, UnionType) and len(arguments) == 1:
        return _type(arguments[0])
    if origin is list:
        return t.ArrayType(_type(arguments[0]))
    if origin is dict:
        return t.MapType(*map(_type, arguments))
    if annotation not in _TYPES:
        raise ProjectError(
            f"SQL has no type for {annotation}", hint='annotate the result as int, list[str] or "smallint"'
        )
    return _TYPES[annotation]
