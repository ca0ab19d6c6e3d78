"""Spark's types, which every engine and store maps to its own. `str()` gives Spark's spelling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


@dataclass(frozen=True)
class DataType:
    def __str__(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Primitive(DataType):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class DecimalType(DataType):
    precision: int
    scale: int

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})"


@dataclass(frozen=True)
class ArrayType(DataType):
    element: DataType

    def __str__(self) -> str:
        return f"array<{self.element}>"


@dataclass(frozen=True)
class MapType(DataType):
    key: DataType
    value: DataType

    def __str__(self) -> str:
        return f"map<{self.key},{self.value}>"


class Field(NamedTuple):
    name: str
    type: DataType


@dataclass(frozen=True)
class StructType(DataType):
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
UNKNOWN = Primitive("unknown")
"""The type of what only Spark itself can analyse, or of a column whose type only the data can tell."""

INTEGERS = (TINYINT, SMALLINT, INT, BIGINT)
