"""Stored values as JSON gives them."""

from __future__ import annotations

import json
import math
import struct
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from millpond.sql.flink.types import TIMESTAMPS, Type

Convert = Callable[[Any], Any]


class Single(float):
    """A 32-bit float, by the fewest digits that tell it from its neighbours."""


def widened(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def converter(type_: Type) -> Convert:
    """From what DuckDB or Arrow gives for this type. A decimal stays a `Decimal`."""
    convert = _converter(type_)
    return (lambda value: None if value is None else convert(value)) if convert else (lambda value: value)


def _converter(type_: Type) -> Convert | None:
    items = [converter(item) for item in type_.items]
    if type_.kind == "ARRAY":
        return lambda values: [items[0](value) for value in values]
    if type_.kind == "MULTISET":
        return lambda counts: [items[0](value) for value, count in _pairs(counts) for _ in range(count)]
    if type_.kind == "MAP":
        return lambda pairs: {_key(items[0](key)): items[1](value) for key, value in _pairs(pairs)}
    if type_.kind == "ROW":
        fields = [(field.name, converter(field.type)) for field in type_.fields]
        return lambda row: {name: convert(row[name]) for name, convert in fields}
    return _SCALARS.get(type_.kind)


def _pairs(entries: Any) -> Any:
    return entries.items() if isinstance(entries, dict) else entries


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json_text(key)


def instant_text(time: datetime) -> str:
    """A timestamp without a zone reads as if it were in UTC."""
    plain = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return plain.isoformat(timespec="microseconds" if plain.microsecond % 1000 else "milliseconds") + "Z"


def _double(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _single(number: float) -> float | str:
    if not math.isfinite(number):
        return json.dumps(number)
    shorter = (float(f"{number:.{digits}g}") for digits in range(6, 10))
    return Single(next((one for one in shorter if abs(one) < 3.4028235e38 and widened(one) == number), number))


_SCALARS: dict[str, Convert] = {
    **dict.fromkeys(TIMESTAMPS, instant_text),
    "DATE": lambda day: day.isoformat(),
    "DOUBLE": _double,
    "FLOAT": _single,
    "JSONB": lambda text: json.loads(text, parse_float=Decimal, parse_constant=str),
    "BYTES": lambda data: b64encode(data).decode(),
    "INTERVAL": str,
    "INTERVAL_MONTHS": str,
}


def for_duckdb(value: Any, type_: Type) -> Any:
    """A value as JSON from which DuckDB reads it back exactly."""
    if value is None or isinstance(value, bool):
        return value
    if type_.kind in ("MAP", "MULTISET"):
        return {str(key): for_duckdb(item, type_.items[-1]) for key, item in dict(value).items()}
    if type_.kind == "ROW":
        return {field.name: for_duckdb(value[field.name], field.type) for field in type_.fields}
    if isinstance(value, list):
        return [for_duckdb(item, (*type_.items, type_)[0]) for item in value]
    return "".join(f"\\x{byte:02x}" for byte in value) if isinstance(value, bytes) else str(value)


def json_text(value: Any) -> str:
    """Compact JSON, in which a decimal keeps every digit."""
    try:
        return _ENCODER.encode(value)
    except OverflowError:
        if isinstance(value, dict):
            return "{" + ",".join(f"{json_text(key)}:{json_text(item)}" for key, item in value.items()) + "}"
        return "[" + ",".join(map(json_text, value)) + "]" if isinstance(value, list) else str(value)


def _as_double(number: Decimal) -> float:
    if Decimal(repr(double := float(number))) != number:
        raise OverflowError(number)
    return double


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_double)
