"""Reads types and schemas as Spark's DDL writes them: `id BIGINT NOT NULL, tags ARRAY<STRING>`."""

from __future__ import annotations

import re
from functools import lru_cache

from millpond.diagnostics import ProjectError, Text, suggest
from millpond.sql import types as t

MAX_PRECISION = 38
_MAX_DEPTH = 100
_TOKEN = re.compile(
    r"""(?:\s+|--[^\n]*|/\*.*?\*/)*(`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w+|.|\Z)""", re.DOTALL
)
_PRIMITIVES = {
    **{str(type_): type_ for type_ in (t.VOID, t.BOOLEAN, *t.INTEGERS, t.FLOAT, t.DOUBLE, t.STRING, t.BINARY)},
    **{str(type_): type_ for type_ in t.DATETIMES},
    "byte": t.TINYINT,
    "short": t.SMALLINT,
    "integer": t.INT,
    "long": t.BIGINT,
    "real": t.FLOAT,
    "timestamp_ltz": t.TIMESTAMP,
}
_SPARK_ONLY = ("variant", "time", "geometry", "geography")


def parse_schema(ddl: Text | str) -> t.Schema:
    return _whole_schema(TypeReader(ddl if isinstance(ddl, Text) else Text(ddl)))


def schema_comments(ddl: str) -> dict[str, str]:
    """The comments of a schema, by the dotted path of each column or field."""
    reader = TypeReader(Text(ddl))
    _whole_schema(reader)
    return reader.comments


def _whole_schema(reader: TypeReader) -> t.Schema:
    whole_struct = re.match(r"\s*struct\s*<", reader.text.value, re.IGNORECASE)
    schema = reader.type() if whole_struct else reader.fields(0)
    reader.expect("")
    assert isinstance(schema, t.StructType)
    return schema


@lru_cache(maxsize=1024)
def parse_type(ddl: Text | str) -> t.DataType:
    reader = TypeReader(ddl if isinstance(ddl, Text) else Text(ddl))
    type_ = reader.type()
    reader.expect("")
    return type_


@lru_cache(maxsize=1024)
def parse_query_type(ddl: str) -> t.DataType:
    """Like `parse_type`, with the types that exist only inside a query."""
    if ddl == "time":
        return t.TIME
    reader = TypeReader(Text(ddl), spark_only=True)
    type_ = reader.type()
    reader.expect("")
    return type_


class TypeReader:
    """Reads from `offset` on. `end` is where the last token that it took ends."""

    def __init__(self, text: Text, offset: int = 0, *, spark_only: bool = False) -> None:
        self.text = text
        self._spark_only = spark_only
        """Whether the types that no store takes are read: `variant`, and the others as UNKNOWN."""
        self.comments: dict[str, str] = {}
        self._path: list[str] = []
        self._token = ""
        self._start = offset
        self._next = offset
        self.end = offset
        self._take()

    def type(self, depth: int = 0) -> t.DataType:
        start = self._start
        name = self._token.lower()
        if depth > _MAX_DEPTH:
            raise self._error(f"types are nested more than {_MAX_DEPTH} deep")
        if not name.isidentifier():
            raise self._unexpected("a type")
        self._take()
        if name in ("array", "map", "struct"):
            return self._nested(name, depth + 1)
        if name in ("decimal", "dec", "numeric"):
            return self._decimal(start)
        if name in ("varchar", "char", "character"):
            if not self._sizes():
                raise self._error(f"{name} needs a length", start, f"write string, or {name}(10)")
            return t.STRING
        if name == "interval":
            return self._interval()
        if name == "timestamp" and self._token.lower() in ("with", "without"):
            return self._zoned_timestamp()
        if name == "string" and self._spark_only and self._accept("collate"):
            return t.STRING if self._take().lower() == "utf8_binary" else t.UNKNOWN
        if name in _PRIMITIVES:
            return _PRIMITIVES[name]
        if name not in _SPARK_ONLY:
            names = [*_PRIMITIVES, "decimal", "varchar", "array", "map", "struct"]
            raise self._error(f"unknown type '{name}'", start, suggest(name, names, listing="the types are"))
        if not self._spark_only:
            raise self._error(f"the type {name} is not supported", start)
        if self._accept("("):
            self._take()
            self.expect(")")
        return t.VARIANT if name == "variant" else t.UNKNOWN

    def _zoned_timestamp(self) -> t.DataType:
        has_zone = self._take().lower() == "with"
        for word in ("local", "time", "zone") if has_zone else ("time", "zone"):
            self.expect(word)
        return t.TIMESTAMP if has_zone else t.TIMESTAMP_NTZ

    def fields(self, depth: int) -> t.StructType:
        fields: dict[str, t.Field] = {}
        while True:
            if not re.fullmatch(r"\w+|`.+`", self._token, re.DOTALL):
                raise self._unexpected("a column name")
            name = self._token[1:-1].replace("``", "`") if self._token[0] == "`" else self._token
            if name.lower() in fields:
                raise self._error(f"the column '{name}' is declared twice")
            self._take()
            self._accept(":")
            self._path.append(name)
            fields[name.lower()] = t.Field(name, self.type(depth))
            if self._accept("not"):
                self.expect("null")
            if self._accept("comment"):
                if self._token[:1] not in ("'", '"'):
                    raise self._unexpected("a comment in quotes")
                self.comments[".".join(self._path)] = re.sub(r"\\(['\"\\])", r"\1", self._take()[1:-1])
            self._path.pop()
            if not self._accept(","):
                return t.StructType(tuple(fields.values()))

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(f"'{token}'" if token else "a comma or the end")

    def _nested(self, name: str, depth: int) -> t.DataType:
        self.expect("<")
        result: t.DataType
        if name == "struct":
            result = t.StructType(()) if self._token == ">" else self.fields(depth)
        elif name == "array":
            result = t.ArrayType(self.type(depth))
        else:
            key = self.type(depth)
            self.expect(",")
            result = t.MapType(key, self.type(depth))
        self.expect(">")
        return result

    def _decimal(self, start: int) -> t.DecimalType:
        precision, scale, *more = [*(self._sizes() or [10]), 0]
        if len(more) > 1 or not max(scale, 1) <= precision <= MAX_PRECISION:
            raise self._error(f"a decimal has 1 to {MAX_PRECISION} digits, and no more of them after the point", start)
        return t.DecimalType(precision, scale)

    def _interval(self) -> t.DataType:
        if self._token.lower() not in t.INTERVAL_UNITS:
            return t.CALENDAR_INTERVAL
        start = self._take().lower()
        if not self._accept("to"):
            return t.IntervalType(start, start)
        later = t.INTERVAL_UNITS[t.INTERVAL_UNITS.index(start) + 1 : 2 if start in ("year", "month") else None]
        if self._token.lower() not in later:
            raise self._unexpected(f"a unit that can follow {start}")
        return t.IntervalType(start, self._take().lower())

    def _sizes(self) -> list[int]:
        sizes: list[int] = []
        while self._accept("," if sizes else "("):
            if not self._token.isdecimal():
                raise self._unexpected("a number")
            sizes.append(int(self._take()[:20]))
        if sizes:
            self.expect(")")
        return sizes

    def _take(self) -> str:
        match = _TOKEN.match(self.text.value, self._next)
        assert match
        taken = self._token
        self.end = self._next
        self._token = match[1]
        self._start = match.start(1)
        self._next = match.end()
        return taken

    def _accept(self, token: str) -> bool:
        if found := self._token.lower() == token:
            self._take()
        return found

    def _unexpected(self, wanted: str) -> ProjectError:
        return self._error(f"expected {wanted}, found {repr(self._token) if self._token else 'the end'}")

    def _error(self, message: str, offset: int | None = None, hint: str | None = None) -> ProjectError:
        return ProjectError(message, self.text.locate(self._start if offset is None else offset), hint)
