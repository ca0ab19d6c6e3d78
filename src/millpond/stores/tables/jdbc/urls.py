"""The parts of a `jdbc:` URL. A parameter is honoured, or is known to tune only the Java driver, or is an error."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from millpond.diagnostics import suggest

T = TypeVar("T")
_FLAGS = {"": True, "true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UrlError(Exception):
    """A `jdbc:` URL that cannot be used."""

    def __init__(self, message: str, hint: str | None = None, *, is_lacking: bool = False) -> None:
        self.message = message
        self.hint = hint
        self.is_lacking = is_lacking
        """The URL is right, but asks for something that only Java has."""


@dataclass(frozen=True)
class DatabaseUrl:
    """A parsed `jdbc:` URL."""

    options: dict[str, Any] = field(default_factory=dict)
    """In the native driver's words."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    place: str = ""
    """The server and the database, without anything that only says how to connect."""


class Parameters:
    """Each is taken out as it is used, so that none can be overlooked."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._left = {name.lower(): (name, value) for name, value in pairs}
        self._known: list[str] = []

    @classmethod
    def of_query(cls, query: str) -> Parameters:
        return cls(parse_qsl(query, keep_blank_values=True))

    def take(self, *names: str) -> str | None:
        self._known += names
        values = [self._left.pop(name.lower())[1] for name in names if name.lower() in self._left]
        return values[0] if values else None

    def renamed(self, names: Mapping[str, str]) -> dict[str, str]:
        return {new: value for old, new in names.items() if (value := self.take(old)) is not None}

    def choice(self, name: str, meanings: Mapping[str, T]) -> T | None:
        if (value := self.take(name)) is None:
            return None
        if value.lower() not in (folded := {key.lower(): meaning for key, meaning in meanings.items()}):
            hint = suggest(value, filter(None, meanings), listing="it can be")
            raise UrlError(f"the URL's parameter '{name}' cannot be '{value}'", hint)
        return folded[value.lower()]

    def flag(self, name: str) -> bool | None:
        return self.choice(name, _FLAGS)

    def number(self, name: str) -> int | None:
        return None if (value := self.take(name)) is None else whole_number(value, f"parameter '{name}'")

    def finish(self, tuning: str, java_only: str = "", instead: str | None = None) -> None:
        """Both lists are names with spaces between them."""
        self.take(*tuning.split())
        for name in java_only.split():
            if self.take(name) is not None:
                raise UrlError(f"the URL's parameter '{name}' works only in Java", instead, is_lacking=True)
        for name, _ in self._left.values():
            hint = suggest(name, self._known) or "leave it out, or set it in connectionInitSql"
            raise UrlError(f"Millpond cannot honour the URL's parameter '{name}'", hint, is_lacking=True)


def whole_number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise UrlError(f"the URL's {what} is not a number")
    return int(text)


def host_and_port(text: str, default: int) -> tuple[str, int]:
    if "@" in text:
        raise UrlError("a JDBC URL has no user before its host", "use authMode, or the parameters user and password")
    host, colon, port = text.rpartition(":")
    if not colon or "]" in port:
        host = text
        port = str(default)
    return host.strip("[]") or "localhost", whole_number(port, "port")
