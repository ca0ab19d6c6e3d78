"""Between Spark's types and the JSON of a Delta log."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from millpond.diagnostics import RunError
from millpond.engines import trees
from millpond.sql import types as t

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


def schema_from_delta(struct: Any) -> t.Schema:
    return t.Schema(tuple(t.Field(field["name"], _from_delta(field["type"])) for field in struct["fields"]))


def _from_delta(type_: Any) -> t.DataType:
    if isinstance(type_, dict):
        if type_["type"] == "array":
            return t.ArrayType(_from_delta(type_["elementType"]))
        if type_["type"] == "map":
            return t.MapType(_from_delta(type_["keyType"]), _from_delta(type_["valueType"]))
        return schema_from_delta(type_)
    if type_.startswith("decimal("):
        return t.DecimalType(*map(int, type_[8:-1].split(",")))
    if type_ not in _TYPES:
        raise RunError(f"Delta's type {type_} is not supported")
    return _TYPES[type_]


def forbidden_nulls(struct: Any, schema: t.Schema) -> dict[str, trees.Node]:
    """For each place, at any depth, where a table takes no null: whether a row of `schema` has one there."""
    return {
        path: broken
        for field in struct["fields"]
        if (found := schema.find(field["name"]))
        for path, broken in _nulls(found.name, trees.column(found.name), found.type, field["type"], field["nullable"])
    }


def _nulls(
    path: str, value: trees.Node, type_: t.DataType, stored: Any, nullable: bool
) -> Iterator[tuple[str, trees.Node]]:
    if not nullable:
        yield path, trees.is_null(value.copy())
    kind = stored["type"] if isinstance(stored, dict) else stored
    lists = []
    if kind == "struct" and isinstance(type_, t.StructType):
        for field in stored["fields"]:
            if found := type_.find(field["name"]):
                inner = f"{path}.{found.name}", trees.member(value.copy(), found.name), found.type
                for place, broken in _nulls(*inner, field["type"], field["nullable"]):
                    yield place, trees.all_of([trees.not_(trees.is_null(value.copy())), broken])
    elif kind == "array" and isinstance(type_, t.ArrayType):
        lists = [("element", value, type_.element, stored["containsNull"])]
    elif kind == "map" and isinstance(type_, t.MapType):
        lists = [
            ("key", trees.call("map_keys", value.copy()), type_.key, True),
            ("value", trees.call("map_values", value.copy()), type_.value, stored["valueContainsNull"]),
        ]
    item = f"item{path.count('.')}"
    for part, items, item_type, may_be_null in lists:
        for place, broken in _nulls(
            f"{path}.{part}", trees.column(item), item_type, stored[f"{part}Type"], may_be_null
        ):
            yield place, trees.call("array_contains", trees.each(items.copy(), item, broken), trees.literal(True))
