"""Between Avro's schemas and ours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from millpond.sql import types as t
from millpond.sql.flink import types as f

_PLAIN = {
    **{name: f.Type(name.upper()) for name in ("boolean", "int", "float", "double", "string", "bytes")},
    "long": f.BIGINT,
    "fixed": f.Type("BYTES"),
    "enum": f.STRING,
}
_LOGICAL = {
    "date": f.DATE,
    "uuid": f.STRING,
    "time-millis": f.Type("TIME"),
    "time-micros": f.Type("TIME"),
    "timestamp-millis": f.TIMESTAMP_LTZ,
    "timestamp-micros": f.Type("TIMESTAMP_LTZ", precision=6),
    "local-timestamp-millis": f.TIMESTAMP,
    "local-timestamp-micros": f.Type("TIMESTAMP", precision=6),
}
_UNIONS: dict[frozenset[t.DataType], f.Type] = {
    frozenset(): f.STRING,
    frozenset({t.INT, t.BIGINT}): f.BIGINT,
    frozenset({t.FLOAT, t.DOUBLE}): f.DOUBLE,
}
_WRITTEN: dict[t.DataType, Any] = {
    **{t.TINYINT: "int", t.SMALLINT: "int", t.BIGINT: "long", t.BINARY: "bytes"},
    t.DATE: {"type": "int", "logicalType": "date"},
    t.TIMESTAMP: {"type": "long", "logicalType": "timestamp-micros"},
    t.TIMESTAMP_NTZ: {"type": "long", "logicalType": "local-timestamp-micros"},
}


class UnknownAvroTypeError(ValueError):
    """A schema names a type that it has not defined before."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the Avro type '{name}' is unknown, or contains itself")
        self.name = name


class AvroTypes:
    """Turns the parts of one Avro schema into Flink types, which keep its nullability, precision and docs."""

    def __init__(self) -> None:
        self._named: dict[str, f.Type] = {}

    def convert(self, node: Any) -> f.Type:
        """The type of a schema, given as parsed JSON."""
        if node == "null":
            node = ["null"]
        if isinstance(node, list):
            return self.union([self.convert(member) for member in node if member != "null"]).or_null("null" in node)
        if isinstance(node, str):
            return self._by_name(node).or_null(False)
        type_ = self._defined(node)
        if name := node.get("name"):
            self._named[name] = self._named[name.rpartition(".")[2]] = type_
        return type_

    def union(self, members: Sequence[f.Type]) -> f.Type:
        """The one type that holds all members of a union, leaving null aside."""
        types = frozenset(member.spark for member in members)
        if len(types) == 1:
            return members[0]
        if types not in _UNIONS:
            raise ValueError(f"no column can hold a union of {' and '.join(sorted(map(str, types)))}")
        return _UNIONS[types]

    def decimal(self, precision: int, scale: int) -> f.Type:
        """The type of a decimal with so many digits."""
        if precision > f.MAX_DIGITS:
            raise ValueError(f"a decimal has at most {f.MAX_DIGITS} digits, not {precision}")
        return f.decimal(precision, scale)

    def _by_name(self, name: str) -> f.Type:
        short_name = name.rpartition(".")[2]
        found = _PLAIN.get(name) or self._named.get(name) or self._named.get(short_name) or _LOGICAL.get(name)
        if not found:
            raise UnknownAvroTypeError(name)
        return found

    def _defined(self, node: Any) -> f.Type:
        kind = node["type"]
        logical = node.get("logicalType")
        if logical == "decimal":
            type_ = self.decimal(int(node["precision"]), int(node.get("scale", 0)))
        elif kind == "record":
            fields = node["fields"]
            type_ = f.row(f.FlinkColumn(one["name"], self.convert(one["type"]), one.get("doc")) for one in fields)
        elif kind == "array":
            type_ = f.array(self.convert(node["items"]))
        elif kind == "map":
            type_ = f.Type("MAP", items=(f.STRING.or_null(False), self.convert(node["values"])))
        elif logical in _LOGICAL:
            type_ = _LOGICAL[logical]
        else:
            return self.convert(kind)
        return type_.or_null(isinstance(kind, list) and "null" in kind)


def from_avro(schema: Any) -> t.DataType:
    """The Spark type of an Avro schema, given as parsed JSON."""
    return AvroTypes().convert(schema).spark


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
