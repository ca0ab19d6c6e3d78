"""Makes variants, and takes them apart. Casts of their scalars are left to DuckDB."""

from __future__ import annotations

import json
import re
import struct
from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from functools import lru_cache
from math import isfinite
from typing import Any

from millpond.sql import types as t
from millpond.sql.ddl import MAX_PRECISION
from millpond.sql.spark.python.documents import json_string
from millpond.sql.spark.python.variant_encoding import Encoded, Tagged, decode, encode, encode_with, field_names
from millpond.sql.spark.translation.coercion import wider_type
from millpond.sql.spark.translation.number_formats import java_double
from millpond.sql.spark.translation.zones import find_zone

MISSING = object()
_STEP = re.compile(r"""\.([^.\[]+)|\['([^']*)'\]|\["([^"]*)"\]|\[(\d+)\]""")
_EXACT = Context(prec=80)
_NAMES = {bool: "boolean", int: "bigint", float: "double", str: "string", bytes: "binary", Decimal: "decimal"}
_READERS: dict[str, Callable[[str], Any]] = {
    "boolean": lambda text: text == "true",
    "bigint": int,
    "double": float,
    "string": str,
    "binary": bytes.fromhex,
    "decimal": Decimal,
}


def _number(text: str) -> Any:
    if "e" in text.lower():
        return float(text)
    if "." not in text and len(text) < 21 and -(2**63) <= int(text) < 2**63:
        return int(text)
    _, digits, exponent = Decimal(text).as_tuple()
    return Decimal(text) if max(len(digits), -int(exponent)) <= MAX_PRECISION else float(text)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a name is repeated")
    return members


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(
    parse_float=_number, parse_int=_number, parse_constant=_no_constant, object_pairs_hook=_members
)


def parse_json(text: str, fails: bool) -> Encoded | None:
    """Like Spark, it ignores what follows the first value."""
    try:
        text = text.lstrip(" \t\r\n")
        value, end = _DECODER.raw_decode(text)
        if not isinstance(value, dict | list | str) and text[end : end + 1].strip():
            raise ValueError("more follows its value")
        return encode(value)
    except (ValueError, RecursionError) as error:
        if fails:
            raise ValueError(f"parse_json cannot read '{text[:80]}': {error}") from None
        return None


@lru_cache(maxsize=256)
def path_steps(path: str) -> tuple[str | int, ...]:
    if not path.startswith("$") or _STEP.sub("", path[1:]):
        raise ValueError(f"'{path}' is not a path into a variant, such as $.items[0].name")
    return tuple(int(index) if index else "".join(names) for *names, index in _STEP.findall(path[1:]))


def follow(value: Any, steps: Sequence[str | int]) -> Any:
    for step in steps:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else MISSING
        else:
            value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
    return value


def variant_get(variant: Encoded, path: str) -> Encoded | None:
    found = follow(decode(variant), path_steps(path))
    return None if found is MISSING else encode(found)


def variant_scalar(variant: Encoded, zone: str) -> tuple[str, str] | None:
    """The name of its type, and a text from which DuckDB can make the value. That of an object or array is JSON."""
    value = decode(variant)
    if value is None:
        return None
    if isinstance(value, Tagged):
        return value.type, repr(value.number)
    if isinstance(value, str | bytes):
        return _NAMES[type(value)], value if isinstance(value, str) else value.hex()
    if isinstance(value, float):
        return "double", repr(value)
    return _NAMES.get(type(value), "array" if isinstance(value, list) else "object"), _json(value, zone)


def variant_entries(variant: Encoded) -> list[tuple[int, str | None, Encoded]]:
    """The position, name and value of each field of an object or element of an array."""
    value = decode(variant)
    if not isinstance(value, dict | list):
        return []
    names = {name: number for number, name in enumerate(field_names(variant[1]))}
    pairs = value.items() if isinstance(value, dict) else [(None, item) for item in value]
    return [(position, name, (encode_with(item, names), variant[1])) for position, (name, item) in enumerate(pairs)]


def variant_of(kind: str, text: str) -> Encoded:
    """The reverse of `variant_scalar`."""
    if kind in _READERS:
        return encode(_READERS[kind](text))
    return encode(Tagged(kind, float(text) if kind == "float" else int(text)))


def variant_array(items: Sequence[Encoded | None]) -> Encoded:
    return encode([item and decode(item) for item in items])


def variant_object(names: Sequence[str], items: Sequence[Encoded | None]) -> Encoded:
    return encode({name: item and decode(item) for name, item in zip(names, items, strict=True)})


def variant_json(variant: Encoded, zone: str) -> str:
    return _json(decode(variant), zone)


def _json(value: Any, zone: str) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_string(name)}:{_json(item, zone)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_json(item, zone) for item in value) + "]"
    if isinstance(value, Decimal):
        return f"{_stripped(value):f}"
    if isinstance(value, float):
        return java_double(value) if isfinite(value) else f'"{Decimal(value)}"'
    if isinstance(value, Tagged):
        return _json(_shortest(value.number), zone) if value.type == "float" else f'"{_time_text(value, zone)}"'
    if isinstance(value, bytes):
        return f'"{b64encode(value).decode()}"'
    return json_string(value) if isinstance(value, str) else json.dumps(value)


def _stripped(number: Decimal) -> Decimal:
    return _EXACT.normalize(number) if number else Decimal(0)


def _shortest(number: float) -> float:
    """The double with the fewest digits that stands for a float."""
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    fitting = (one for one in candidates if abs(one) < 3.4028235e38)
    return next((one for one in fitting if struct.pack("f", one) == struct.pack("f", number)), number)


def _time_text(value: Tagged, zone: str) -> str:
    if value.type == "date":
        return str(date(1970, 1, 1) + timedelta(value.number))
    time = datetime(1970, 1, 1) + timedelta(microseconds=value.number)
    if value.type == "timestamp":
        time = time.replace(tzinfo=UTC).astimezone(find_zone(zone))
    return re.sub(r"\.\d+", lambda fraction: fraction[0].rstrip("0"), time.isoformat(" "))


def variant_schema(variants: Sequence[Encoded]) -> str:
    """The type that holds all of them, as `schema_of_variant` spells it."""
    return _schema([decode(variant) for variant in variants])


def _schema(values: list[Any]) -> str:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {list}:
        return f"ARRAY<{_schema([item for value in values for item in value])}>"
    if kinds == {dict}:
        fields = []
        for name in sorted({name for value in values for name in value}):
            quoted = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else t.backticks(name)
            fields.append(f"{quoted}: {_schema([value.get(name) for value in values])}")
        return f"OBJECT<{', '.join(fields)}>"
    shared: t.DataType = t.VOID
    for type_ in dict.fromkeys(map(_scalar_type, values)):
        shared = wider_type(shared, type_, False, strings=False) or t.VARIANT
    return str(shared).upper()


def _scalar_type(value: Any) -> t.DataType:
    if isinstance(value, Decimal):
        whole, _, fraction = f"{_stripped(value).copy_abs():f}".partition(".")
        return t.DecimalType(max(len(whole.lstrip("0")) + len(fraction), 1), len(fraction))
    return t.Primitive(value.type if isinstance(value, Tagged) else _NAMES.get(type(value), "variant"))
