"""Settings that name a user's code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

from millpond.diagnostics import Diagnostic, Origin, ProjectError
from millpond.model import user_code
from millpond.model.settings import Settings
from millpond.model.user_code import Code


class NamesPython(Settings):
    """A block that stands for a function or class in the project."""

    signature: ClassVar[str]
    """How to define it, with `{}` for its name."""

    @property
    def python_name(self) -> str:
        """A `className`, or for inline Scala the id of the element."""
        assert self.written
        return self._class_name or self.written.element.replace("-", "_")

    @property
    def _class_name(self) -> str | None:
        return self.optional_setting("class_name", str)

    @property
    def _root(self) -> Path:
        assert self.written
        return self.written.root

    @property
    def _place(self) -> Origin | None:
        return self.origin_of("class_name" if self._class_name else "type")

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        yield from user_code.syntax_errors(self._root, self.python_name)

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from user_code.missing_python(self._root, self.python_name, self.signature, self._place)

    def running(self) -> AbstractContextManager[None]:
        return user_code.user_errors(self._root, self.python_name, self._place)

    def python(self, options: Mapping[str, Any]) -> Any:
        """The function, or an object of the class."""
        return user_code.instance(user_code.load_user_object(self._root, self.python_name, self._place), options)


class OwnType(NamesPython):
    """Mixed into the class that stands for a `type` of the user's own. It keeps the keys that are not ours."""

    ignored_settings = "own_settings"

    own_settings: Any = None

    @property
    def python_name(self) -> str:
        return self.optional_setting("type", str) or ""


class JvmCode(NamesPython):
    """Scala or Java, for which the project supplies Python."""

    ignored_settings = "class_name scala_file scala_code"

    class_name: str | None = None
    """The name of the Python function or class."""
    scala_file: str | None = None
    """Not read; a Python function named after the element, with `_` for `-`, is called instead."""
    scala_code: str | None = None
    """Likewise."""
    options: Mapping[str, str] = {}
    """Passed to the Python."""


def code_of(settings: Settings, file_field: str, code_field: str) -> Code:
    """The Python that a block gives in a file or inline. The file wins."""
    assert settings.written
    root = settings.written.root
    file = getattr(settings, file_field)
    if file is None:
        if getattr(settings, code_field) is None:
            names = (type(settings).model_fields[field].alias for field in (code_field, file_field))
            raise ProjectError("this needs '{}' or '{}'".format(*names), settings.origin)
        return Code(settings.text_of(code_field), f"<{settings.origin_of(code_field)}>")
    if not (path := (root / file).resolve()).is_relative_to(root) or not path.is_file():
        raise ProjectError(f"the project has no file {file}", settings.origin_of(file_field))
    return Code.of_file(root, path)


def code_problems(settings: Settings, file_field: str, code_field: str) -> Iterator[Diagnostic]:
    try:
        code_of(settings, file_field, code_field).parse()
    except ProjectError as error:
        yield from error.diagnostics
