"""Places in users' files. Lines and columns are worked out only when somebody asks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple


class Source:
    """A file's text, under the name that messages give it."""

    def __init__(self, name: str, text: str, *, via: Origin | None = None) -> None:
        self.name = name
        self.text = text
        self.via = via
        """What brought this text in, such as the `.plug` file that used a template."""

    def origin(self, offset: int) -> Origin:
        """The place of `text[offset]`. Generated text overrides this to point at what the user wrote."""
        return Origin(self, offset)

    def origin_of_line(self, line: int, column: int = 1) -> Origin:
        starts = self.line_starts
        return self.origin(starts[max(min(line, len(starts)), 1) - 1] + max(column, 1) - 1)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]


class Origin(NamedTuple):
    """One character of a source."""

    source: Source
    offset: int

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.offset)

    @property
    def column(self) -> int:
        return self.offset - self.source.line_starts[self.line - 1] + 1

    @property
    def line_text(self) -> str:
        text = self.source.text
        start = self.source.line_starts[self.line - 1]
        end = text.find("\n", start)
        return text[start : end if end >= 0 else None].rstrip("\r")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Text(NamedTuple):
    """A string, such as SQL inside a configuration value, that can say where each of its characters was written."""

    value: str
    locate: Callable[[int], Origin | None] = lambda _: None

    @classmethod
    def of(cls, source: Source) -> Text:
        return cls(source.text, source.origin)
