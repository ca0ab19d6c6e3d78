"""Works out the paths and names that Python spells out, such as `context.project / "rates.json"`. Nothing runs."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path

_MOST_STEPS = 20
_MOST_TEXTS = 100
_JOINS = ("Path", "PurePath", "str", "fspath", "abspath", "realpath", "join")
_SAME_PATH = ("resolve", "absolute", "as_posix")
_STREAMS = ("open", "StringIO", "BytesIO", "TextIOWrapper", "BufferReader", "py_buffer")


class NotSpelledOutError(Exception):
    """Only running the code would tell the value."""


class Texts:
    """Gives the texts that the expressions of one file can stand for. An open file or a buffer stands for none."""

    def __init__(self, tree: ast.Module, file: Path | None, root: Path, options: Mapping[str, object]) -> None:
        self._file = file
        self._root = root
        self._options = options
        self._values = _values_by_name(tree)

    def of(self, node: ast.expr | None, steps: int = 0) -> list[str]:
        """Raises `NotSpelledOutError` if the code computes it."""

        def combined(function: Callable[..., str], *parts: ast.expr) -> list[str]:
            return [function(*texts) for texts in product(*(self.of(part, steps + 1) for part in parts))]

        found = self._from_names(node, steps) if steps < _MOST_STEPS else None
        match node:
            case _ if found is not None or steps >= _MOST_STEPS:
                pass
            case ast.Constant(value=str(text)):
                found = [text]
            case ast.JoinedStr(values=parts):
                found = combined(lambda *texts: "".join(texts), *parts)
            case ast.FormattedValue(value=value, conversion=-1, format_spec=None):
                found = combined(str, value)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                found = combined(_joined, left, right)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                found = combined(str.__add__, left, right)
            case ast.Attribute(value=path, attr="parent"):
                found = combined(os.path.dirname, path)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _STREAMS:
                found = []
            case ast.Call(func=ast.Attribute(value=ast.Constant())):  # As in `"_".join(parts)`.
                pass
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[_, *_] as parts) if name in _JOINS:
                found = combined(_joined, *parts)
            case ast.Call(func=ast.Name(id="dirname") | ast.Attribute(attr="dirname"), args=[path]):
                found = combined(os.path.dirname, path)
            case ast.Call(func=ast.Attribute(value=path, attr="joinpath"), args=parts):
                found = combined(_joined, path, *parts)
            case ast.Call(func=ast.Attribute(value=path, attr="with_name"), args=[last]):
                found = combined(lambda old, new: str(Path(old).parent / new), path, last)
            case ast.Call(func=ast.Attribute(value=path, attr=name)) if name in _SAME_PATH:
                found = combined(str, path)
        if found is None or len(found) > _MOST_TEXTS:
            raise NotSpelledOutError
        return found

    def _from_names(self, node: ast.expr | None, steps: int) -> list[str] | None:
        """The value of a variable, of an option, or of the project's folder."""
        match node:
            case ast.Name(id="__file__") if self._file:
                return [str(self._file)]
            case ast.Name(id=name) if name in self._values:
                return [text for value in self._values[name] for text in self.of(value, steps + 1)]
            case ast.Attribute(value=ast.Name(), attr="project"):
                return [str(self._root)]
            case (
                ast.Subscript(
                    value=ast.Name(id="options") | ast.Attribute(attr="options"), slice=ast.Constant(str(key))
                )
                | ast.Call(
                    func=ast.Attribute(value=ast.Name(id="options") | ast.Attribute(attr="options"), attr="get"),
                    args=[ast.Constant(str(key)), *_],
                )
            ) if key in self._options:
                return [str(self._options[key])]
        return None


def _joined(*parts: str) -> str:
    return os.path.join(*parts)  # noqa: PTH118 - a path object would lose the `//` of a URL.


def _values_by_name(tree: ast.Module) -> dict[str, list[ast.expr | None]]:
    """All that each name is given anywhere in a file. None is a value that is not plainly assigned."""
    assigned: dict[ast.AST, ast.expr] = {}
    values = defaultdict(list)
    for node in ast.walk(tree):  # A statement comes before its parts.
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                assigned[target] = value
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                values[name].append(assigned.get(node))
    return values
