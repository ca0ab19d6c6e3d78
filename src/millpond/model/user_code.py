"""Finds, loads and calls the Python of a project, and reports its errors at the user's own line."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from textwrap import dedent
from types import ModuleType
from typing import Any

from millpond import hocon
from millpond.diagnostics import Diagnostic, MillpondError, Origin, ProjectError, RunError, Text
from millpond.diagnostics.masking import MASK, mask_environment

_OUR_CODE = str(Path(__file__).parents[1])
_MARGIN = re.compile(r"^[ \t]*\|", re.MULTILINE)
_LOADING = threading.RLock()


class Code:
    """Python from a file or from a configuration value."""

    def __init__(self, text: Text, name: str) -> None:
        self.written = text
        self.name = name
        self.source = dedent(_MARGIN.sub("", text.value.replace("\r\n", "\n"))) if name.startswith("<") else text.value

    @classmethod
    def of_file(cls, root: Path, path: Path) -> Code:
        shown = path.relative_to(root) if path.is_relative_to(root) else path
        return cls(Text.of(hocon.read_source(path, shown.as_posix())), str(path))

    def origin_of_line(self, number: int | None) -> Origin | None:
        lines = self.written.value.split("\n")[: number or 1]
        return self.written.locate(sum(len(line) + 1 for line in lines) - len(lines[-1].lstrip(" \t|")) - 1)

    def parse(self) -> ast.Module:
        try:
            return ast.parse(self.source, self.name)
        except SyntaxError as error:
            raise ProjectError(f"Python syntax error: {error.msg}", self.origin_of_line(error.lineno)) from None

    def execute(self, root: Path, names: Mapping[str, Any] = {}) -> ModuleType:
        """Runs it as a module that starts with these names, and that can import the project's other files."""
        module = ModuleType(f"millpond_user_{sha256(f'{self.name}{self.source}'.encode()).hexdigest()[:16]}")
        module.__dict__.update(names, __file__=self.name)
        sys.modules[module.__name__] = module
        if str(root) not in sys.path:
            sys.path.append(str(root))
        try:
            exec(compile(self.parse(), self.name, "exec", dont_inherit=True), module.__dict__)
        finally:  # Dataclasses look it up while it runs. Unlisted, its functions are sent to executors by value.
            sys.modules.pop(module.__name__, None)
        return module


def find_user_file(root: Path, class_name: str) -> Path | None:
    """Where `a.b.Name` is defined: in `a/b/Name.py`, `a/b.py`, or a file in the project's top folder. Nothing runs."""
    *packages, name = class_name.split(".")
    if not all(part.isidentifier() for part in (*packages, name.replace("-", "_"))):
        return None
    folder = root.joinpath(*packages)
    named = [folder / f"{name}.py", *([folder.with_suffix(".py"), folder / "__init__.py"] if packages else [])]
    defines = re.compile(
        rf"^(?:(?:def|class)\s+{name}\b|{name}\s*=|from .* import .*\b{name}\b)".encode(), re.MULTILINE
    )
    found = [
        path
        for path in dict.fromkeys([*named, *sorted(root.glob("*.py"))])
        if path.is_file() and path.resolve().is_relative_to(root) and defines.search(path.read_bytes())
    ]
    # A file that merely imports the name is the last choice.
    return min(found, key=lambda path: defines.findall(path.read_bytes())[-1].startswith(b"from"), default=None)


def is_installed(class_name: str) -> bool:
    """Whether its top package can be imported. Nothing runs."""
    from importlib.machinery import PathFinder

    package, dot, _ = class_name.partition(".")
    spec = PathFinder.find_spec(package) if dot and package.isidentifier() else None
    return spec is not None and spec.origin is not None


def missing_python(root: Path, class_name: str, signature: str, origin: Origin | None) -> Iterator[Diagnostic]:
    """Says how to supply what the project does not define."""
    if not find_user_file(root, class_name) and not is_installed(class_name):
        name = class_name.rpartition(".")[2]
        hint = f"write it in Python, as `{signature.format(name)}` in any .py file in the project's folder"
        yield Diagnostic(f"found no Python for '{class_name}'", origin, hint)


def syntax_errors(root: Path, class_name: str) -> Iterator[Diagnostic]:
    try:
        if path := find_user_file(root, class_name):
            Code.of_file(root, path).parse()
    except ProjectError as error:
        yield from error.diagnostics


def load_user_object(root: Path, class_name: str, origin: Origin | None) -> Any:
    """The class or function of that name, from the project or else from an installed package."""
    module_name, _, name = class_name.rpartition(".")
    with _LOADING:
        if path := find_user_file(root, class_name):
            return getattr(Code.of_file(root, path).execute(root), name)
    if missing := list(missing_python(root, class_name, "class {}", origin)):
        raise ProjectError(missing)
    return getattr(import_module(module_name), name)


def instance(found: Any, options: Mapping[str, Any]) -> Any:
    """An object of a user's class, made with the options if it takes an argument. A function stays as it is."""
    return call_with(found, dict(options)) if inspect.isclass(found) else found


def call_with(function: Callable[..., Any], *arguments: Any) -> Any:
    """Passes as many of the arguments as the function takes, so that users may leave out the last ones."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return function(*arguments)
    return function(*arguments[: sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)])


@contextmanager
def user_errors(
    root: Path, what: str, origin: Origin | None, inline: Code | None = None, kind: type[MillpondError] = RunError
) -> Iterator[None]:
    """Reports a failure at the user's own line. Its text may hold anything, so it is shown and never stored."""
    try:
        yield
    except MillpondError as error:
        if not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(_OUR_CODE):
            stored = f"{what} failed with {type(error).__name__}: {MASK}"
            error.diagnostics[:] = [replace(found, stored_message=stored) for found in error.diagnostics]
        at = _users_line(root, error, inline) or origin
        error.diagnostics[:] = [replace(found, origin=found.origin or at) for found in error.diagnostics]
        raise
    except (Exception, SystemExit) as error:
        at = _users_line(root, error, inline) or origin
        message = f"{what} failed: {type(error).__name__}: {mask_environment(str(error))}"
        stored = f"{what} failed with {type(error).__name__}: {MASK}"
        raise kind([Diagnostic(message, at, stored_message=stored)]) from error


def _users_line(root: Path, error: BaseException, inline: Code | None) -> Origin | None:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if inline and frame.filename == inline.name:
            return inline.origin_of_line(frame.lineno)
        if path.is_relative_to(root) and "site-packages" not in path.parts and not frame.filename.startswith(_OUR_CODE):
            return Code.of_file(root, path).origin_of_line(frame.lineno)
    return None
