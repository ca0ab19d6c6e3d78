"""The base of every block of configuration. One class is a block's validator, JSON Schema and reference page."""

# Annotations are not postponed here: pydantic would evaluate their text again for every subclass, on each start.
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, InstanceOf
from pydantic import Field as Setting
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, Severity, Text

T = TypeVar("T")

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
    """A block of configuration, validated and frozen. Each field is a setting, and knows where it was written."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=cache(to_camel), populate_by_name=True, defer_build=True
    )

    # These tell a fingerprint what each setting is. Each holds names of fields, and adds to those of the base classes.
    # A setting that none of them names decides rows, and is compared as it is written.
    ignored_settings: ClassVar[str] = "written"
    """Those that decide no rows, or that count in another way, as a path does through the data object's address."""
    reading_settings: ClassVar[str] = ""
    """Those of a data object that count only for the actions that read it."""
    writing_settings: ClassVar[str] = ""
    """Those of a data object that count only for the actions that write it."""
    sql_settings: ClassVar[str] = ""
    """Those that hold Spark SQL expressions, whose layout does not count."""
    database_sql_settings: ClassVar[str] = ""
    """Those that hold SQL in a database's own dialect."""
    schema_settings: ClassVar[str] = ""
    """Those that hold a schema, which counts by its columns."""

    file_setting: ClassVar[tuple[str, str] | None] = None
    """A setting that names files, and the one that gets their text. A block needs one of the two."""

    written: SkipJsonSchema[InstanceOf[SettingOrigins] | None] = Setting(default=None, exclude=True, repr=False)

    @property
    def origin(self) -> Origin | None:
        """Where this block was written."""
        return self.written.origin if self.written else None

    def origin_of(self, field: str, *path: str | int) -> Origin | None:
        """Where a setting's value, or an item inside it, was written. For an unset one, where this block was."""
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
        """Makes a diagnostic that points at the value of a setting."""
        return Diagnostic(message, self.origin_of(field), hint, severity)

    def problems(self) -> Iterator[Diagnostic]:
        """Mistakes that show within this block alone, such as two settings that exclude each other."""
        return iter(())

    def lacks(self) -> Iterator[Diagnostic]:
        """What this block asks for that Millpond cannot do. It loads, `check` names it, and no run starts with it."""
        return iter(())

    def blocks(self) -> Iterator["Settings"]:
        """This block and all those inside it."""
        yield self
        for item in self.held_values():
            if not isinstance(item, str | int) and isinstance(item, Settings):  # The second test is slow.
                yield from item.blocks()

    def held_values(self) -> Iterator[object]:
        """The value of each setting, with lists and maps taken as their items. Unset ones are left out."""
        given = self.__pydantic_fields_set__
        for value in [value for name, value in vars(self).items() if name in given and value is not None]:
            if isinstance(value, dict):
                yield from value.values()
            elif isinstance(value, tuple):
                yield from value
            else:
                yield value

    def optional_setting(self, field: str, type_: type[T]) -> T | None:
        """The value of a setting that only some subclasses have. None if this one lacks it, or it has another type."""
        value = self.__dict__.get(field)
        return value if isinstance(value, type_) and field in self.__pydantic_fields__ else None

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

    ignored_settings = "type"
    kind: ClassVar[str]
    """The registry's table for this family of types, in the words that messages use."""

    type: str = ""


class Unavailable(Settings):
    """Mixed into a kind's base class to hold the place of a block that cannot be used, so that the rest is checked."""

    ignored_settings = "reason"

    reason: SkipJsonSchema[InstanceOf[Diagnostic] | None] = None
    """None when the block has mistakes, which are reported on their own."""

    def lacks(self) -> Iterator[Diagnostic]:
        if self.reason:
            yield self.reason
