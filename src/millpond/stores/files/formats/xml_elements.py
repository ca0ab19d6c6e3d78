"""Streams the row elements of an XML file, and finds their shape."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NoReturn
from xml.parsers import expat

from millpond.diagnostics import DataError, suggest
from millpond.sql import types as t
from millpond.stores.files.formats.packing import open_bytes, open_text
from millpond.stores.files.source_files import SourceFile

MAX_DEPTH = 32
MAX_ROW_BYTES = 64 * 2**20
_CHUNK = 2**16
_LEAF_SHAPES: dict[t.DataType, re.Pattern[str]] = {
    t.BIGINT: re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII),
    t.DOUBLE: re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d+)?", re.ASCII),
    t.BOOLEAN: re.compile(r"true|false"),
    t.DATE: re.compile(r"\d{4}-\d\d-\d\d"),
    t.TIMESTAMP: re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?"),
}


@dataclass(slots=True)
class XmlElement:
    """One element, with its line and its children."""

    name: str
    line: int
    text: str | None = None
    children: list[XmlElement] = field(default_factory=list)
    """Its attributes too, under their prefixed names."""


class RowReader:
    """Reads one file."""

    def __init__(
        self,
        file: SourceFile,
        row_tag: str,
        prefix: str | None,
        *,
        trims: bool,
        drops_namespaces: bool,
        null: str | None,
    ) -> None:
        """With no `prefix`, attributes are left out."""
        self._file = file
        self._tag = row_tag
        self._prefix = prefix
        self._trims = trims
        self._drops_namespaces = drops_namespaces
        self._null = null
        self._open: list[tuple[XmlElement, list[str] | None]] = []
        self._rows: list[XmlElement] = []
        self._outside: Counter[str] = Counter()
        self._has_outside_text = False
        self._row_start = 0
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = self._refuse_entity

    def rows(self, encoding: str | None) -> Iterator[XmlElement]:
        """Without an `encoding`, the file's own declaration holds."""
        has_rows = False
        is_blank = True
        source: Any = open_text(self._file, encoding) if encoding else open_bytes(self._file)
        with source as stream:
            while chunk := stream.read(_CHUNK):
                self._parse(partial(self._parser.Parse, chunk))
                is_blank = is_blank and chunk.isspace()
                has_rows = has_rows or bool(self._rows)
                if self._open and self._parser.CurrentByteIndex - self._row_start > MAX_ROW_BYTES:
                    self._fail(f"the row is larger than {MAX_ROW_BYTES // 2**20} MiB")
                yield from self._rows
                self._rows.clear()
            if not is_blank:
                self._parse(partial(self._parser.Parse, b"", True))
            yield from self._rows
        if not (has_rows or self._rows) and (self._outside.total() > 1 or self._has_outside_text):
            hint = suggest(
                self._tag, [name for name, _ in self._outside.most_common(8)], listing="set rowTag to one of"
            )
            raise DataError(f"{self._file.shown} has no element <{self._tag}>", hint=hint)

    def _parse(self, step: partial[int]) -> None:
        hint = "if it was saved in another encoding than it declares, set the option encoding"
        try:
            step()
        except expat.ExpatError as error:
            message = f"{self._file.shown}:{error.lineno}: malformed XML: {expat.ErrorString(error.code)}"
            raise DataError(message, hint=hint if "token" in message or "encoding" in message else None) from error
        except (ValueError, LookupError) as error:
            raise DataError(f"{self._file.shown}: {error}", hint="set the option encoding") from error

    def _fail(self, problem: str) -> NoReturn:
        raise DataError(f"{self._file.shown}:{self._parser.CurrentLineNumber}: {problem}")

    def _refuse_entity(self, *_: Any) -> NoReturn:
        self._fail("an entity that is defined outside the file is not read")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if not self._open:
            if self._tag.lower() not in (name.lower(), name.rpartition(":")[2].lower()):
                self._outside[name] += 1
                return
            self._row_start = self._parser.CurrentByteIndex
        elif len(self._open) == MAX_DEPTH:
            self._fail(f"elements are nested more than {MAX_DEPTH} deep")
        element = XmlElement(self._local(name), self._parser.CurrentLineNumber)
        is_nil = False
        for key, value in attributes.items():
            if key.endswith(":nil"):
                is_nil = value in ("true", "1")
            elif self._prefix is not None and key.partition(":")[0] != "xmlns":
                element.children.append(XmlElement(self._prefix + self._local(key), element.line, value))
        self._open.append((element, None if is_nil else []))

    def _local(self, name: str) -> str:
        return name.rpartition(":")[2] if self._drops_namespaces else name

    def _text(self, text: str) -> None:
        if self._open and (parts := self._open[-1][1]) is not None:
            parts.append(text)
        elif not self._open and not text.isspace():
            self._has_outside_text = True

    def _end(self, _: str) -> None:
        if not self._open:
            return
        element, parts = self._open.pop()
        if parts is not None:
            text = "".join(parts)
            if self._file.is_written and not element.children:
                element.text = text
            elif text.strip() not in ("", self._null):
                element.text = text.strip() if self._trims and not self._file.is_written else text
        (self._open[-1][0].children if self._open else self._rows).append(element)


class ElementShape:
    """What the elements of one name have looked like."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._children: dict[str, ElementShape] = {}
        self._types = list(_LEAF_SHAPES)
        self._has_text = self._repeats = False

    def see(self, element: XmlElement) -> None:
        if text := element.text:
            self._has_text = True
            self._types = [type_ for type_ in self._types if _is_value(text, type_)]
        seen = set()
        for child in element.children:
            if (key := child.name.lower()) not in self._children:
                self._children[key] = ElementShape(child.name)
            self._children[key].see(child)
            self._children[key]._repeats |= key in seen
            seen.add(key)

    def join(self, later: ElementShape) -> ElementShape:
        """Takes in what another has seen."""
        self._types = [type_ for type_ in self._types if type_ in later._types]
        self._has_text |= later._has_text
        self._repeats |= later._repeats
        for key, child in later._children.items():
            self._children[key] = self._children[key].join(child) if key in self._children else child
        return self

    def struct(self, value_tag: str) -> t.StructType:
        fields = [t.Field(shape.name, shape._type(value_tag)) for shape in self._children.values()]
        if self._has_text:
            fields.append(t.Field(value_tag, self._leaf()))
        return t.StructType(tuple(sorted(fields, key=lambda field: field.name)))

    def _leaf(self) -> t.DataType:
        if not self._has_text:
            return t.VOID
        return self._types[0] if self._types else t.STRING

    def _type(self, value_tag: str) -> t.DataType:
        one = self.struct(value_tag) if self._children else self._leaf()
        return t.ArrayType(one) if self._repeats else one


def _is_value(text: str, type_: t.DataType) -> bool:
    try:
        return bool(_LEAF_SHAPES[type_].fullmatch(text) and (type_ not in t.DATETIMES or datetime.fromisoformat(text)))
    except ValueError:
        return False
