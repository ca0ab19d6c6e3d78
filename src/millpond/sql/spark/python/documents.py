"""JSON as Spark's parser reads it, for the documents on which DuckDB's would differ."""

from __future__ import annotations

import json
import re
from collections import Counter
from decimal import Decimal
from math import isfinite
from typing import Any

from millpond.sql import types as t
from millpond.sql.ddl import parse_type
from millpond.sql.spark.translation.coercion import BITS, FLOATS
from millpond.sql.spark.translation.number_formats import java_double

_STRINGS = re.compile(r"""("(?:[^"\\]|\\.)*")|'((?:[^'\\]|\\.)*)'""", re.DOTALL)
_STEP = re.compile(r"\.([^.\[]+)|\['([^'?]+)'\]|\[(\d+|\*)\]")
_SPECIAL = {"NaN": "nan", "+INF": "inf", "+Infinity": "inf", "Infinity": "inf", "-INF": "-inf", "-Infinity": "-inf"}
_INVALID = object()


class _Fraction(str):
    """A number with a point or an exponent, as it was written."""


class _Object(list[tuple[str, Any]]):
    """Its members in order, repeated names included."""


_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_constant=_Fraction, object_pairs_hook=_Object, strict=False)


def read(document: str) -> Any:
    """The first value. Spark allows single quotes, and ignores what follows."""

    def double_quoted(match: re.Match[str]) -> str:
        return match[1] or '"{}"'.format(
            re.sub(r"""\\.|\"""", lambda m: {'"': '\\"', "\\'": "'"}.get(m[0], m[0]), match[2])
        )

    try:
        text = _STRINGS.sub(double_quoted, document) if "'" in document else document
        return _DECODER.raw_decode(text.lstrip(" \t\r\n"))[0]
    except (ValueError, RecursionError):
        return _INVALID


def _written(value: Any) -> str:
    if isinstance(value, _Object):
        return "{" + ",".join(f"{_written(name)}:{_written(item)}" for name, item in value) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, _Fraction):
        return java_double(number) if isfinite(number := float(value)) else f'"{Decimal(number)}"'
    return json_string(value) if isinstance(value, str) else json.dumps(value)


def json_string(text: str) -> str:
    """Spark writes the digits of an escape in upper case."""
    return re.sub(r"\\u00[01].|\\\\", lambda m: m[0][:2] + m[0][2:].upper(), json.dumps(text, ensure_ascii=False))


def _as_text(value: Any) -> str:
    return value if type(value) is str else _written(value)


def path_steps(path: str) -> list[str | int | None] | None:
    """Names, indexes, and None for `[*]`."""
    if not path.startswith("$") or _STEP.sub("", path[1:]):
        return None
    steps = _STEP.findall(path[1:])
    return [name or quoted or (None if index == "*" else int(index)) for name, quoted, index in steps]


def json_path(document: str, path: str) -> str | None:
    steps = path_steps(path)
    value = read(document)
    if steps is None or value is _INVALID:
        return None
    found = _follow(value, steps, "raw")
    return _as_text(found[0]) if found else None


def _follow(value: Any, steps: list[str | int | None], style: str) -> list[Any]:
    """The matches. `style` says whether a wildcard above is collecting them, and whether it flattens arrays."""
    is_array = type(value) is list
    if not steps:
        return (
            [item for each in value for item in _follow(each, [], style)] if is_array and style == "flat" else [value]
        )
    step = steps[0]
    rest = steps[1:]
    if isinstance(step, str):
        members = (item for name, item in value if name == step and item is not None) if type(value) is _Object else ()
        return next((found for item in members if (found := _follow(item, rest, style))), [])
    if not is_array:
        return []
    if step is not None:
        return _follow(value[step], rest, "quoted" if rest[:1] == [None] else style) if step < len(value) else []
    twice = rest[:1] == [None]
    inner = "flat" if twice or style == "flat" else "quoted"
    found = [match for item in value for match in _follow(item, rest[twice:], inner)]
    if len(found) == 1 and not twice and style != "quoted":
        return [_written(found[0])] if style == "raw" else found
    return [found] if found else []


def json_field(document: str, name: str) -> str | None:
    value = read(document)
    found = [item for key, item in value if key == name and item is not None] if type(value) is _Object else []
    return _as_text(found[-1]) if found else None


def json_length(document: str) -> int | None:
    value = read(document)
    return len(value) if type(value) is list else None


def json_keys(document: str) -> list[str] | None:
    value = read(document)
    return [name for name, _ in value] if type(value) is _Object else None


def json_fits(structure: str, ddl: str) -> bool:
    """Whether DuckDB reads every document of this `json_structure` as Spark would, with no conversion."""
    return structure != '"NULL"' and _fits(json.loads(structure), parse_type(ddl))


def _fits(shape: Any, type_: t.DataType) -> bool:
    match shape, type_:
        case "NULL", _:
            return True
        case dict(), t.StructType(fields):
            return all(_fits(shape.get(name, "NULL"), member) for name, member in fields)
        case dict(), t.MapType(_, item):
            return all(_fits(member, item) for member in shape.values())
        case list(), t.ArrayType(element):
            return all(_fits(member, element) for member in shape)
        case "BIGINT" | "UBIGINT", _:
            return type_ in t.INTEGERS or type_ in FLOATS or isinstance(type_, t.DecimalType)
    return (shape, type_) in (("DOUBLE", t.DOUBLE), ("BOOLEAN", t.BOOLEAN), ("VARCHAR", t.STRING)) or (
        shape == "VARCHAR" and type_ in (*t.DATETIMES, t.BINARY)
    )


def json_fitted(document: str, ddl: str) -> str | None:
    """The document with only what Spark would take from it, each value in a form that DuckDB casts exactly."""
    if not document.strip():
        return None
    value = read(document)
    type_ = parse_type(ddl)
    if type(value) is _Object and isinstance(type_, t.ArrayType) and isinstance(type_.element, t.StructType):
        value = [value]
    fitted = _fitted(value, type_)
    if fitted is _INVALID or fitted is None:
        return "{}" if isinstance(type_, t.StructType) else None
    return json.dumps(fitted)


def _fitted(value: Any, type_: t.DataType) -> Any:
    if value is None or value is _INVALID:
        return value
    if type_ == t.STRING:
        return _as_text(value)
    if isinstance(type_, t.StructType) and type(value) is _Object:
        wanted = dict(type_.fields)
        members = ((name, _fitted(item, wanted[name])) for name, item in value if name in wanted)
        return {name: item for name, item in members if item is not _INVALID}
    if isinstance(type_, t.MapType) and type(value) is _Object:
        return _fitted_map(value, type_.value)
    if isinstance(type_, t.ArrayType) and type(value) is list:
        items = [_fitted(item, type_.element) for item in value]
        return _INVALID if _INVALID in items else items
    return _fitted_scalar(value, type_)


def _fitted_map(members: _Object, type_: t.DataType) -> Any:
    entries = [(name, _fitted(item, type_)) for name, item in members]
    if any(item is _INVALID for _, item in entries):
        return _INVALID
    if len(unique := dict(entries)) < len(entries):
        name = Counter(name for name, _ in entries).most_common(1)[0][0]
        raise ValueError(f"a JSON object has the name '{name}' twice, which a map can hold only with `--engine spark`")
    return unique


def _fitted_scalar(value: Any, type_: t.DataType) -> Any:
    kind = type(value)
    if kind is int and type_ in t.INTEGERS:
        return value if -(limit := 2 ** (BITS[type_] - 1)) <= value < limit else _INVALID
    if kind in (int, _Fraction) and (type_ in FLOATS or isinstance(type_, t.DecimalType)):
        return str(value)
    if kind is str and type_ in FLOATS:
        return _SPECIAL.get(value, _INVALID)
    if kind is str and isinstance(type_, t.DecimalType):
        return value.replace(",", "") if re.fullmatch(r"[+-]?[\d,.]+(?:[eE][+-]?\d+)?", value) else _INVALID
    if kind is int and type_ == t.TIMESTAMP:
        return f"@{value}"
    fits = (kind is bool and type_ == t.BOOLEAN) or (kind is str and type_ in (*t.DATETIMES, t.BINARY))
    return value if fits else _INVALID
