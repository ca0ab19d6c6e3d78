"""From the shape of JSON records, as `json_structure` gives it, to their type."""

from __future__ import annotations

from functools import reduce
from typing import Any

from millpond.sql import types as t

MOST_KEYS = 500
"""An object inside a record that has had more keys than this holds data in them, such as ids, and is a map."""
_MOST_LEAVES_OF_ALIKE_KEYS = 1000
_FEW_KEYS = 50
_LEAVES = {
    "NULL": t.VOID,
    "JSON": t.UNKNOWN,  # Mixed values, or only empty objects.
    "BIGINT": t.BIGINT,
    "UBIGINT": t.BIGINT,
    "HUGEINT": t.BIGINT,  # DuckDB's name for whole numbers of both signs.
    "DOUBLE": t.DOUBLE,
    "BOOLEAN": t.BOOLEAN,
}
_WIDENING = ("UBIGINT", "BIGINT", "HUGEINT", "DOUBLE")


def is_deeper(structure: Any, depth: int) -> bool:
    if not isinstance(structure, dict | list):
        return depth < 0
    inner = structure.values() if isinstance(structure, dict) else structure
    return depth < 0 or any(is_deeper(item, depth - 1) for item in inner)


def has_empty_key(structure: Any) -> bool:
    if isinstance(structure, dict):
        return "" in structure or any(map(has_empty_key, structure.values()))
    return isinstance(structure, list) and any(map(has_empty_key, structure))


def record_type(structure: dict[str, Any]) -> t.Schema:
    """Spark's rules: keys in the order of their names, with `UNKNOWN` for what is mixed, and `VOID` for no value."""
    fields = _folded(structure)
    return t.Schema(tuple(t.Field(name, _type_of(fields[name])) for name in sorted(fields)))


def leaf_count(type_: t.DataType) -> int:
    """The number of innermost fields, each of which costs an engine about as much as a column."""
    if isinstance(type_, t.StructType):
        return sum(leaf_count(inner) for _, inner in type_)
    if isinstance(type_, t.ArrayType):
        return leaf_count(type_.element)
    return leaf_count(type_.value) if isinstance(type_, t.MapType) else 1


def _type_of(structure: Any) -> t.DataType:
    if isinstance(structure, list):
        return t.ArrayType(_type_of(structure[0]))
    if not isinstance(structure, dict):
        return _LEAVES.get(structure, t.STRING)
    if not structure:
        return t.VOID
    if len(structure) <= MOST_KEYS:
        record = record_type(structure)
        are_alike = len(structure) > _FEW_KEYS and len({type_ for _, type_ in record}) == 1
        if not are_alike or leaf_count(record) <= _MOST_LEAVES_OF_ALIKE_KEYS:
            return record
    return t.MapType(t.STRING, _type_of(_all_united(list(structure.values()))))


def _all_united(structures: list[Any]) -> Any:
    objects = [one for one in structures if isinstance(one, dict)]
    others = [one for one in structures if not isinstance(one, dict)]
    return reduce(_united, others, _folded(*objects) if objects else "NULL")


def _folded(*structures: dict[str, Any]) -> dict[str, Any]:
    """Keys that differ only in case are one, spelled as the first is."""
    names: dict[str, str] = {}
    fields: dict[str, Any] = {}
    for key, inner in (entry for structure in structures for entry in structure.items()):
        name = names.setdefault(key.lower(), key)
        fields[name] = _united(fields.get(name, "NULL"), inner)
    return fields


def _united(one: Any, other: Any) -> Any:
    if one == other or "NULL" in (one, other):
        return other if one == "NULL" else one
    if isinstance(one, dict) and isinstance(other, dict):
        return _folded(one, other)
    if isinstance(one, list) and isinstance(other, list):
        return [_united(one[0], other[0])]
    return max(one, other, key=_WIDENING.index) if one in _WIDENING and other in _WIDENING else "JSON"
