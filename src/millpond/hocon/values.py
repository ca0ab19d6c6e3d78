"""Resolved values. A value that is substituted in several places is shared, so treat them all as read-only."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from millpond.diagnostics import Origin, Text
from millpond.diagnostics.masking import remember_variable


class Scalar:
    """A string, number, boolean or null. `text` is the value as written: `1.10`, `007`, `true`."""

    __slots__ = ("_locate", "from_environment", "origin", "parts", "text", "value", "variable")

    def __init__(
        self,
        value: str | int | float | bool | None,
        text: str,
        origin: Origin,
        locate: Callable[[int], Origin] | None = None,
    ) -> None:
        self.value = value
        self.text = text
        self.origin = origin
        self.parts: Sequence[Scalar] = ()
        self.variable: str | None = None
        self.from_environment = False
        self._locate = locate

    @classmethod
    def joined(cls, parts: Sequence[Scalar], origin: Origin) -> Scalar:
        text = "".join([part.text for part in parts])
        scalar = cls(text, text, origin)
        scalar.parts = parts
        scalar.from_environment = any(part.from_environment for part in parts)
        return scalar

    @classmethod
    def of_variable(cls, name: str, text: str, origin: Origin) -> Scalar:
        remember_variable(name, text)
        scalar = cls(text, text, origin)
        scalar.variable = name
        scalar.from_environment = True
        return scalar

    def located(self) -> Text:
        """The text, able to say where each of its characters was written."""
        return Text(self.text, self._origin_at)

    def _origin_at(self, index: int) -> Origin:
        scalar = self
        index = max(min(index, len(self.text)), 0)
        while scalar.parts:
            *leading, scalar = scalar.parts
            for part in leading:
                if index < len(part.text):
                    scalar = part
                    break
                index -= len(part.text)
        return scalar._locate(index) if scalar._locate else scalar.origin

    def __repr__(self) -> str:
        return f"<Scalar at {self.origin}>"  # Not the value: it may be a password.


class Array:
    """A HOCON array, with the place where it was written."""

    __slots__ = ("items", "origin")

    def __init__(self, items: list[Value], origin: Origin) -> None:
        self.items = items
        self.origin = origin


class Object:
    """A HOCON object, with the places where it and its keys were written."""

    __slots__ = ("fields", "key_origins", "origin")

    def __init__(self, fields: dict[str, Value], key_origins: dict[str, Origin], origin: Origin) -> None:
        self.fields = fields
        self.key_origins = key_origins
        self.origin = origin


Value: TypeAlias = Scalar | Array | Object


def value_at(value: Value | None, path: Iterable[str]) -> Value | None:
    for key in path:
        value = value.fields.get(key) if isinstance(value, Object) else None
    return value
