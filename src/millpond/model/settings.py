"""The base of every block of configuration. One class is a block's validator, JSON Schema and reference page."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, InstanceOf
from pydantic import Field as Setting
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, Severity, Text

LOCAL_SUBSTITUTION = "~{...}"
Local = Annotated[str, LOCAL_SUBSTITUTION]
"""Text in which `~{id}` and other paths of the same element are replaced."""


class SettingOrigins:
    """Where a block's settings were written, by field name, and in which project and element."""

    __slots__ = ("element", "origin", "root", "values")

    def __init__(
        self,
        origin: Origin | None,
        values: dict[str, hocon.Value] | None = None,
        root: Path = Path(),
        element: str = "",
    ) -> None:
        self.origin = origin
        self.values = values or {}
        self.root = root
        self.element = element


class Settings(BaseModel):
    """A block of configuration."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, populate_by_name=True, defer_build=True
    )

    written: SkipJsonSchema[InstanceOf[SettingOrigins] | None] = Setting(default=None, exclude=True, repr=False)

    @property
    def origin(self) -> Origin | None:
        return self.written.origin if self.written else None

    def origin_of(self, field: str, *path: str | int) -> Origin | None:
        """Where a setting's value, or an item or entry inside it, stands; failing that, where this block does."""
        value = self._value(field, path)
        return value.origin if value is not None else self.origin

    def text_of(self, field: str, *path: str | int) -> Text:
        """A setting's text, with the place of each of its characters."""
        text = getattr(self, field)
        for step in path:
            text = text[step]
        value = self._value(field, path)
        if isinstance(value, hocon.Scalar) and value.text == text:
            return value.located()
        return Text(text, lambda _: self.origin_of(field, *path))

    def problem(self, field: str, message: str, hint: str | None = None, severity: Severity = "error") -> Diagnostic:
        return Diagnostic(message, self.origin_of(field), hint, severity)

    def problems(self) -> Iterator[Diagnostic]:
        """Mistakes that show within this block alone, such as two settings that exclude each other."""
        return iter(())

    def lacks(self) -> Iterator[Diagnostic]:
        """What this block asks for that Millpond cannot do. It loads, `check` names it, and no run starts with it."""
        return iter(())

    def blocks(self) -> Iterator[Settings]:
        """This block and all those inside it."""
        yield self
        for value in self.__dict__.values():
            if value and isinstance(value, Settings | tuple | dict):
                items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else (value,)
                for item in items:
                    if isinstance(item, Settings):
                        yield from item.blocks()

    def _value(self, field: str, path: tuple[str | int, ...]) -> hocon.Value | None:
        value = self.written.values.get(field) if self.written else None
        for step in path:
            if isinstance(value, hocon.Array) and isinstance(step, int) and step < len(value.items):
                value = value.items[step]
            elif isinstance(value, hocon.Object) and step in value.fields:
                value = value.fields[str(step)]
        return value


class Typed(Settings):
    """A block whose `type` picks its class from the registry."""

    kind: ClassVar[str]
    """The registry's table for this family of types, in the words that messages use."""

    type: str = ""


class Unavailable(Settings):
    """Mixed into a kind's base class to hold the place of a block that cannot be used, so that the rest is checked."""

    reason: SkipJsonSchema[InstanceOf[Diagnostic] | None] = None
    """None when the block has mistakes, which are reported on their own."""

    def lacks(self) -> Iterator[Diagnostic]:
        if self.reason:
            yield self.reason
