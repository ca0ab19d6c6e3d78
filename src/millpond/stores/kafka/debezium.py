"""Debezium's change events in JSON, with or without the schema that Kafka Connect can wrap them in."""

from __future__ import annotations

from base64 import b64decode
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from millpond.sql import types as t

_ROW_OF = {"c": "after", "r": "after", "u": "after", "d": "before"}
_UNAVAILABLE = "__debezium_unavailable_value"
_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS = {
    "io.debezium.time.Timestamp": 10**6,
    "org.apache.kafka.connect.data.Timestamp": 10**6,
    "io.debezium.time.MicroTimestamp": 10**3,
    "io.debezium.time.NanoTimestamp": 1,
}


def change_of(event: Any, columns: t.StructType) -> tuple[str, dict[str, Any]]:
    """An event's operation, and the row after it or, for a delete, before it. Raises `ValueError` if it has none."""
    schema = None
    if isinstance(event, dict) and "payload" in event:
        schema = event.get("schema")
        event = event["payload"]
    if not isinstance(event, dict) or not isinstance(operation := event.get("op"), str):
        raise ValueError("it has no op")
    if operation not in _ROW_OF:
        raise ValueError("it empties the table" if operation == "t" else "its op is none of c, r, u and d")
    part = _ROW_OF[operation]
    if not isinstance(row := event.get(part), dict):
        raise ValueError(f"it has no row in {part}")
    try:
        described = _fields(_fields(schema).get(part))
        for name, value in row.items():
            if value is not None and (column := columns.find(name)):
                row[name] = _decoded(value, column, described.get(name, {}))
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("a value does not fit the schema that came with it") from None
    return operation, row


def _fields(schema: Any) -> dict[str, Any]:
    return {field["field"]: field for field in schema["fields"]} if schema else {}


def _decoded(value: Any, column: t.Field, described: dict[str, Any]) -> Any:
    """Debezium sends days and times as counts since 1970, and decimals as the bytes of their digits."""
    name = described.get("name")
    if value == _UNAVAILABLE:
        raise ValueError(f"the database left {column.name} out; give its table REPLICA IDENTITY FULL")
    if name == "org.apache.kafka.connect.data.Decimal" and isinstance(value, str):
        return _decimal(value, int(described["parameters"]["scale"]))
    if name == "io.debezium.data.VariableScaleDecimal":
        return _decimal(value["value"], value["scale"])
    if type(value) is not int or column.type not in t.DATETIMES:
        return value
    if name in _NANOSECONDS:
        microseconds, rest = divmod(value * _NANOSECONDS[name], 1000)
        if rest:
            raise ValueError(f"{column.name} has nanoseconds; declare it as bigint")
        return _EPOCH + timedelta(microseconds=microseconds)
    if column.type == t.DATE:
        return date(1970, 1, 1) + timedelta(days=value)
    raise ValueError(f"{column.name} is a number of unknown unit; declare it as bigint, or send the schema along")


def _decimal(encoded: str, scale: int) -> Decimal:
    return Decimal(f"{int.from_bytes(b64decode(encoded, validate=True), signed=True)}e{-scale}")
