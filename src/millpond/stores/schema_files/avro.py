"""Between Avro's schemas and ours."""

from __future__ import annotations

import re
from itertools import count
from typing import Any

from millpond.sql import types as t

_PLAIN = {
    **{name: t.Primitive(name) for name in ("boolean", "int", "float", "double", "string")},
    **{"long": t.BIGINT, "bytes": t.BINARY, "fixed": t.BINARY, "enum": t.STRING, "null": t.STRING},
}
_LOGICAL = {
    "date": t.DATE,
    **dict.fromkeys(("timestamp-micros", "timestamp-millis"), t.TIMESTAMP),
    **dict.fromkeys(("local-timestamp-micros", "local-timestamp-millis"), t.TIMESTAMP_NTZ),
    **dict.fromkeys(("uuid", "time-micros", "time-millis"), t.STRING),
}
_UNIONS: dict[frozenset[t.DataType], t.DataType] = {
    frozenset({t.INT, t.BIGINT}): t.BIGINT,
    frozenset({t.FLOAT, t.DOUBLE}): t.DOUBLE,
}
_WRITTEN: dict[t.DataType, Any] = {
    **{t.TINYINT: "int", t.SMALLINT: "int", t.BIGINT: "long", t.BINARY: "bytes"},
    t.DATE: {"type": "int", "logicalType": "date"},
    t.TIMESTAMP: {"type": "long", "logicalType": "timestamp-micros"},
    t.TIMESTAMP_NTZ: {"type": "long", "logicalType": "local-timestamp-micros"},
}


def from_avro(schema: Any) -> t.DataType:
    named: dict[str, t.DataType | None] = {}

    def convert(node: Any) -> t.DataType:
        if isinstance(node, list):
            types = frozenset(convert(member) for member in node if member != "null") or frozenset({t.STRING})
            if len(types) > 1 and types not in _UNIONS:
                raise ValueError(f"no column can hold a union of {' and '.join(sorted(map(str, types)))}")
            return _UNIONS.get(types) or next(iter(types))
        if isinstance(node, str):
            if not (found := _PLAIN.get(node) or named.get(node) or named.get(node.rpartition(".")[2])):
                raise ValueError(f"the type '{node}' is unknown, or contains itself")
            return found
        type_ = structure(node)
        if "name" in node:
            named[node["name"]] = named[node["name"].rpartition(".")[2]] = type_
        return type_

    def structure(node: Any) -> t.DataType:
        if (logical := node.get("logicalType")) == "decimal":
            if node["precision"] > 38:
                raise ValueError(f"a decimal has at most 38 digits, not {node['precision']}")
            return t.DecimalType(node["precision"], node.get("scale", 0))
        if node["type"] == "record":
            return t.StructType(tuple(t.Field(field["name"], convert(field["type"])) for field in node["fields"]))
        if node["type"] == "array":
            return t.ArrayType(convert(node["items"]))
        if node["type"] == "map":
            return t.MapType(t.STRING, convert(node["values"]))
        return _LOGICAL.get(logical) or convert(node["type"])

    return convert(schema)


def to_avro(schema: t.Schema, name: str = "topLevelRecord") -> Any:
    numbers = count(1)

    def record(struct: t.StructType, name: str) -> Any:
        if bad := [key for key in struct.names if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)]:
            raise ValueError(f"Avro does not allow the name '{bad[0]}'")
        fields = [{"name": key, "type": nullable(type_), "default": None} for key, type_ in struct]
        return {"type": "record", "name": name, "fields": fields}

    def nullable(type_: t.DataType) -> Any:
        if isinstance(type_, t.StructType):
            return ["null", record(type_, f"struct{next(numbers)}")]
        if isinstance(type_, t.ArrayType):
            return ["null", {"type": "array", "items": nullable(type_.element)}]
        if isinstance(type_, t.MapType):
            if type_.key != t.STRING:
                raise ValueError(f"the keys of an Avro map are strings, not {type_.key}")
            return ["null", {"type": "map", "values": nullable(type_.value)}]
        if isinstance(type_, t.DecimalType):
            return [
                "null",
                {"type": "bytes", "logicalType": "decimal", "precision": type_.precision, "scale": type_.scale},
            ]
        return ["null", _WRITTEN.get(type_, str(type_))]

    return record(schema, name)
