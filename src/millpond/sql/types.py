"""Spark's types, which every engine and store maps to its own. `str()` gives Spark's spelling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


@dataclass(frozen=True)
class DataType:
    """The base class of Spark SQL's types, in which every schema is given."""

    def __str__(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Primitive(DataType):
    """A type with no parameters, such as `int` or `string`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class DecimalType(DataType):
    """An exact number of `precision` digits, of which `scale` follow the point."""

    precision: int
    scale: int

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})"


@dataclass(frozen=True)
class ArrayType(DataType):
    """A list of values of one type."""

    element: DataType

    def __str__(self) -> str:
        return f"array<{self.element}>"


@dataclass(frozen=True)
class MapType(DataType):
    """A map from keys of one type to values of one type."""

    key: DataType
    value: DataType

    def __str__(self) -> str:
        return f"map<{self.key},{self.value}>"


class Field(NamedTuple):
    """A column of a schema, or a field of a struct."""

    name: str
    type: DataType


@dataclass(frozen=True)
class StructType(DataType):
    """Named fields in order. A table's schema is one too."""

    fields: tuple[Field, ...]

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def find(self, name: str) -> Field | None:
        """The field of that name, in any letter case."""
        return self._by_name.get(name.lower())

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {field.name.lower(): field for field in reversed(self.fields)}

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def __str__(self) -> str:
        return f"struct<{','.join(f'{name}:{type_}' for name, type_ in self.fields)}>"


Schema = StructType

VOID = Primitive("void")
BOOLEAN = Primitive("boolean")
TINYINT = Primitive("tinyint")
SMALLINT = Primitive("smallint")
INT = Primitive("int")
BIGINT = Primitive("bigint")
FLOAT = Primitive("float")
DOUBLE = Primitive("double")
STRING = Primitive("string")
BINARY = Primitive("binary")
DATE = Primitive("date")
TIMESTAMP = Primitive("timestamp")
TIMESTAMP_NTZ = Primitive("timestamp_ntz")
VARIANT = Primitive("variant")
"""A value of any shape, in Spark's binary encoding. Queries can use it, and no store takes it."""
TIME = Primitive("time(6)")
"""A time of day, which Spark has only as a literal inside an expression."""
UNKNOWN = Primitive("unknown")
"""The type of what only Spark itself can analyse, or of a column whose type only the data can tell."""

INTEGERS = (TINYINT, SMALLINT, INT, BIGINT)
DATETIMES = (DATE, TIMESTAMP_NTZ, TIMESTAMP)

CALENDAR_INTERVAL = Primitive("interval")
INTERVAL_UNITS = ("year", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True)
class IntervalType(DataType):
    """A number of months (`year` to `month`) or of microseconds (`day` to `second`)."""

    start: str
    end: str

    @property
    def in_months(self) -> bool:
        return self.start in ("year", "month")

    def __str__(self) -> str:
        return f"interval {self.start}" if self.start == self.end else f"interval {self.start} to {self.end}"


YEAR_TO_MONTH = IntervalType("year", "month")
DAY_TO_SECOND = IntervalType("day", "second")

_DUCKDB_NAMES = {
    "void": '"NULL"',
    "int": "INTEGER",
    "string": "VARCHAR",
    "binary": "BLOB",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
    "time(6)": "TIME",
    "variant": 'STRUCT("value" BLOB, "metadata" BLOB)',
}


def duckdb_type(type_: DataType) -> str:
    """DuckDB's spelling of the type that holds the same values."""
    match type_:
        case Primitive(name):
            return _DUCKDB_NAMES.get(name) or name.upper()
        case ArrayType(element):
            return f"{duckdb_type(element)}[]"
        case MapType(key, value):
            return f"MAP({duckdb_type(key)}, {duckdb_type(value)})"
        case StructType(fields):
            members = ('"{}" {}'.format(name.replace('"', '""'), duckdb_type(member)) for name, member in fields)
            return f"STRUCT({', '.join(members)})"
        case IntervalType():
            return "INTERVAL"
    return str(type_).upper()


def backticks(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def spark_ddl(type_: DataType) -> str:
    """Like `str()`, but with field names quoted, so that any of them can be read back."""
    match type_:
        case ArrayType(element):
            return f"array<{spark_ddl(element)}>"
        case MapType(key, value):
            return f"map<{spark_ddl(key)},{spark_ddl(value)}>"
        case StructType(fields):
            members = (f"{backticks(name)}:{spark_ddl(member)}" for name, member in fields)
            return f"struct<{','.join(members)}>"
    return str(type_)


def holds(type_: DataType, *kinds: DataType | type[DataType]) -> bool:
    """Whether the type is, or has anywhere inside it, one of these types or classes of types."""
    if type_ in kinds or type(type_) in kinds:
        return True
    match type_:
        case ArrayType(element):
            return holds(element, *kinds)
        case MapType(key, value):
            return holds(key, *kinds) or holds(value, *kinds)
        case StructType(fields):
            return any(holds(field.type, *kinds) for field in fields)
    return False
