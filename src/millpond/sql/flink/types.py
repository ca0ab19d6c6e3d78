"""Flink's types, each with the Spark type that holds its values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from millpond.sql import types as t

INTEGERS = ("TINYINT", "SMALLINT", "INT", "BIGINT")
FLOATS = ("FLOAT", "DOUBLE")
NUMBERS = (*INTEGERS, "DECIMAL", *FLOATS)
TIMESTAMPS = ("TIMESTAMP", "TIMESTAMP_LTZ")
DATETIMES = ("DATE", *TIMESTAMPS)
INTERVALS = ("INTERVAL", "INTERVAL_MONTHS")
MAX_DIGITS = 38

_DIGITS = dict(zip(INTEGERS, (3, 5, 10, 19), strict=True))
_HELD_AS: dict[str, t.DataType] = {
    **{kind: t.Primitive(kind.lower()) for kind in (*INTEGERS, *FLOATS, "BOOLEAN", "STRING", "DATE")},
    "NULL": t.VOID,
    "BYTES": t.BINARY,
    "TIMESTAMP": t.TIMESTAMP_NTZ,
    "TIMESTAMP_LTZ": t.TIMESTAMP,
    "TIME": t.STRING,  # HH:mm:ss
    "JSONB": t.STRING,
    "VECTOR": t.ArrayType(t.DOUBLE),
    "INTERVAL": t.BIGINT,  # Milliseconds.
    "INTERVAL_MONTHS": t.INT,
}


class FlinkColumn(NamedTuple):
    """A column with its Flink type."""

    name: str
    type: Type
    doc: str | None = None

    @property
    def is_hidden(self) -> bool:
        return self.name.startswith("_")


@dataclass(frozen=True)
class Type:
    """A Flink SQL type."""

    kind: str
    """A key of `_HELD_AS`, or DECIMAL, ARRAY, MAP, MULTISET or ROW."""
    nullable: bool = True
    precision: int = 0
    """The digits of a decimal, the fraction digits of a timestamp, or the most characters of a string."""
    scale: int = 0
    """The fraction digits of a decimal, or the length to which a CHAR is padded."""
    items: tuple[Type, ...] = ()
    """The element of an ARRAY or MULTISET, or the key and value of a MAP."""
    fields: tuple[FlinkColumn, ...] = ()

    @cached_property
    def spark(self) -> t.DataType:
        match self.kind:
            case "DECIMAL":
                return t.DecimalType(self.precision, self.scale)
            case "ARRAY":
                return t.ArrayType(self.items[0].spark)
            case "MAP":
                return t.MapType(self.items[0].spark, self.items[1].spark)
            case "MULTISET":
                return t.MapType(self.items[0].spark, t.INT)
            case "ROW":
                return schema(self.fields)
        return _HELD_AS[self.kind]

    def or_null(self, nullable: bool = True) -> Type:
        return self if nullable == self.nullable else replace(self, nullable=nullable)

    def holds(self, *kinds: str) -> bool:
        inner = (*self.items, *(field.type for field in self.fields))
        return self.kind in kinds or any(type_.holds(*kinds) for type_ in inner)

    def __str__(self) -> str:
        return self.ddl(nulls=False)

    def ddl(self, *, nulls: bool = True) -> str:
        inner = [item.ddl(nulls=nulls) for item in self.items]
        inner += [f"{quoted(field.name)} {field.type.ddl(nulls=nulls)}" for field in self.fields]
        text = f"{self.kind}<{', '.join(inner)}>" if inner else self.kind
        if self.kind == "DECIMAL":
            text += f"({self.precision}, {self.scale})"
        elif self.kind in TIMESTAMPS:
            text += f"({self.precision})"
        return f"{text} NOT NULL" if nulls and not self.nullable else text


NULL, BOOLEAN, INT, BIGINT, DOUBLE, STRING, DATE, JSONB = map(
    Type, ("NULL", "BOOLEAN", "INT", "BIGINT", "DOUBLE", "STRING", "DATE", "JSONB")
)
TIMESTAMP, TIMESTAMP_LTZ = (Type(kind, precision=3) for kind in TIMESTAMPS)


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def array(element: Type) -> Type:
    return Type("ARRAY", items=(element,))


def row(fields: Iterable[FlinkColumn]) -> Type:
    return Type("ROW", fields=tuple(fields))


def schema(columns: Iterable[FlinkColumn]) -> t.Schema:
    return t.Schema(tuple(t.Field(column.name, column.type.spark) for column in columns))


def decimal(precision: int, scale: int) -> Type:
    """Past 38 digits the fraction gives way, down to six digits."""
    if precision > MAX_DIGITS:
        precision, scale = MAX_DIGITS, max(MAX_DIGITS - precision + scale, min(scale, 6))
    return Type("DECIMAL", precision=precision, scale=scale)


def as_decimal(type_: Type) -> Type:
    return type_ if type_.kind == "DECIMAL" else decimal(_DIGITS[type_.kind], 0)


def from_spark(type_: t.DataType) -> Type | None:
    """None for what a script cannot use."""
    if isinstance(type_, t.DecimalType):
        return decimal(type_.precision, type_.scale)
    if isinstance(type_, t.ArrayType):
        return array(element) if (element := from_spark(type_.element)) else None
    if isinstance(type_, t.MapType):
        key = from_spark(type_.key)
        value = from_spark(type_.value)
        return Type("MAP", items=(key, value)) if key and value else None
    if isinstance(type_, t.StructType):
        fields = [FlinkColumn(name, found) for name, inner in type_ if (found := from_spark(inner))]
        return row(fields) if len(fields) == len(type_.fields) else None
    kind = next((kind for kind, held in _HELD_AS.items() if held == type_), None)
    return Type(kind, precision=6 if kind in TIMESTAMPS else 0) if kind else None


def common(types: Sequence[Type]) -> Type | None:
    """The narrowest type that all of them fit in, if there is one."""
    known = [type_ for type_ in types if type_.kind != "NULL"]
    found = _common(known) if known else NULL
    return found and found.or_null(any(type_.nullable for type_ in types))


def _common(types: list[Type]) -> Type | None:
    kinds = {type_.kind for type_ in types}
    first = types[0]
    if kinds <= set(NUMBERS):
        return _common_number(types, kinds)
    if kinds <= set(DATETIMES):
        return Type(max(kinds, key=DATETIMES.index), precision=max(type_.precision for type_ in types))
    if len(kinds) > 1 or len({len(type_.fields) for type_ in types}) > 1:
        return None
    parts = [common(same) for same in zip(*((*x.items, *(f.type for f in x.fields)) for x in types), strict=True)]
    inner = tuple(part for part in parts if part)
    if len(inner) < len(parts):
        return None
    if first.fields:
        return row(FlinkColumn(field.name, type_) for field, type_ in zip(first.fields, inner, strict=True))
    return Type(first.kind, items=inner)


def _common_number(types: list[Type], kinds: set[str]) -> Type:
    widest = max(kinds, key=NUMBERS.index)
    if widest != "DECIMAL":
        return DOUBLE if "DECIMAL" in kinds else Type(widest)
    decimals = [as_decimal(type_) for type_ in types]
    whole = max(type_.precision - type_.scale for type_ in decimals)
    scale = min(max(type_.scale for type_ in decimals), MAX_DIGITS - whole)
    return decimal(whole + scale, scale)
