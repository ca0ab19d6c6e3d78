"""Between Spark's types and the JSON of a Delta log."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from millpond.diagnostics import RunError
from millpond.sql import types as t

NameOf = Callable[[Mapping[str, Any]], str]
_NAMES: dict[t.DataType, str] = {t.TINYINT: "byte", t.SMALLINT: "short", t.INT: "integer", t.BIGINT: "long"}
_PLAIN = (t.BOOLEAN, t.FLOAT, t.DOUBLE, t.STRING, t.BINARY, t.DATE, t.TIMESTAMP, t.TIMESTAMP_NTZ, t.VOID)
_TYPES = {**{str(type_): type_ for type_ in _PLAIN}, **{name: type_ for type_, name in _NAMES.items()}}


def to_delta(type_: t.DataType) -> Any:
    if isinstance(type_, t.StructType):
        fields = [{"name": name, "type": to_delta(inner), "nullable": True, "metadata": {}} for name, inner in type_]
        return {"type": "struct", "fields": fields}
    if isinstance(type_, t.ArrayType):
        return {"type": "array", "elementType": to_delta(type_.element), "containsNull": True}
    if isinstance(type_, t.MapType):
        key = to_delta(type_.key)
        value = to_delta(type_.value)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    return _NAMES.get(type_, str(type_))


def schema_from_delta(struct: Any, name_of: NameOf = itemgetter("name")) -> t.Schema:
    """`name_of` picks the name of each field, at any depth."""
    return t.Schema(tuple(t.Field(name_of(field), _from_delta(field["type"], name_of)) for field in struct["fields"]))


def _from_delta(type_: Any, name_of: NameOf) -> t.DataType:
    if isinstance(type_, dict):
        if type_["type"] == "array":
            return t.ArrayType(_from_delta(type_["elementType"], name_of))
        if type_["type"] == "map":
            return t.MapType(_from_delta(type_["keyType"], name_of), _from_delta(type_["valueType"], name_of))
        if type_["type"] == "struct":
            return schema_from_delta(type_, name_of)
        type_ = type_["type"]
    if type_.startswith("decimal("):
        return t.DecimalType(*map(int, type_[8:-1].split(",")))
    if type_ not in _TYPES:
        raise RunError(f"Delta's type {type_} is not supported")
    return _TYPES[type_]
