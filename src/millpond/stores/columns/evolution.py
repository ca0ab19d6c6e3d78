"""Which columns and types go together, and how rows are brought to wider ones with no value changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t

_DIGITS: dict[t.DataType, int] = {t.TINYINT: 3, t.SMALLINT: 5, t.INT: 10, t.BIGINT: 19}
_EXACT = 2**53
_STORABLE = {*t.INTEGERS, t.BOOLEAN, t.FLOAT, t.DOUBLE, t.STRING, t.BINARY, t.DATE, t.TIMESTAMP, t.TIMESTAMP_NTZ}


def wider(one: t.DataType, other: t.DataType, *, stored: bool = False, is_rewritten: bool = False) -> t.DataType | None:
    """The narrowest type that holds every value of both exactly. `one` gives names and order.

    A `stored` double also takes whole numbers, as a JSON batch without a fraction has. `conform` checks each.
    So whole numbers may become doubles too, if `one` `is_rewritten` by way of `conform`.
    """
    widen = partial(wider, stored=stored, is_rewritten=is_rewritten)
    if is_rewritten and one in _DIGITS and other == t.DOUBLE:
        return other
    if stored and one == t.DOUBLE and other in _DIGITS:
        return one
    if one == other or other in (t.VOID, t.UNKNOWN):
        return one
    if one in (t.VOID, t.UNKNOWN):
        return other
    if one in _DIGITS and other in _DIGITS:
        return max(one, other, key=_DIGITS.__getitem__)
    if {one, other} <= {t.FLOAT, t.DOUBLE}:
        return t.DOUBLE
    if (a := _as_decimal(one)) and (b := _as_decimal(other)):
        scale = max(a.scale, b.scale)
        precision = max(a.precision - a.scale, b.precision - b.scale) + scale
        return t.DecimalType(precision, scale) if precision <= 38 else None
    if isinstance(one, t.ArrayType) and isinstance(other, t.ArrayType):
        return t.ArrayType(element) if (element := widen(one.element, other.element)) else None
    if isinstance(one, t.MapType) and isinstance(other, t.MapType):
        key = wider(one.key, other.key)
        value = widen(one.value, other.value)
        return t.MapType(key, value) if key and value else None
    if isinstance(one, t.StructType) and isinstance(other, t.StructType):
        fields = []
        for name, type_ in one:
            if not (both := widen(type_, found.type) if (found := other.find(name)) else type_):
                return None
            fields.append(t.Field(name, both))
        return t.StructType((*fields, *(field for field in other if not one.find(field.name))))
    return None


def fits(given: t.DataType, target: t.DataType) -> bool:
    return wider(target, given) == target


def trimmed(target: t.DataType, given: t.DataType) -> t.DataType:
    """`target` without the nested fields that `given` lacks."""
    if isinstance(target, t.ArrayType) and isinstance(given, t.ArrayType):
        return t.ArrayType(trimmed(target.element, given.element))
    if isinstance(target, t.MapType) and isinstance(given, t.MapType):
        return t.MapType(target.key, trimmed(target.value, given.value))
    if isinstance(target, t.StructType) and isinstance(given, t.StructType):
        pairs = ((field, given.find(field.name)) for field in target)
        return t.StructType(tuple(t.Field(old.name, trimmed(old.type, new.type)) for old, new in pairs if new))
    return target


def _as_decimal(type_: t.DataType) -> t.DecimalType | None:
    if type_ in _DIGITS:
        return t.DecimalType(_DIGITS[type_], 0)
    return type_ if isinstance(type_, t.DecimalType) else None


def differences(given: t.Schema, target: t.Schema) -> list[str]:
    """What keeps rows with the given columns from being stored as `target`."""
    found = []
    for name, type_ in given:
        if not (field := target.find(name)):
            found.append(f"column '{name}' is new")
        elif wider(field.type, type_, stored=True) != field.type or trimmed(field.type, type_) != field.type:
            found.append(f"column '{name}' is {type_}, not {field.type}")
    return found + [f"column '{name}' is missing" for name in target.names if not given.find(name)]


def unstorable(schema: t.Schema) -> Iterator[tuple[str, str]]:
    """Messages and hints for columns that no store can hold."""
    for name, times in Counter(name.lower() for name in schema.names).items():
        if times > 1:
            yield f"{times} columns are named '{name}'", "give each its own name with AS"
    for name, type_ in schema:
        if not _is_storable(type_):
            yield f"column '{name}' has the type {type_}", "cast it to a type such as string"


def _is_storable(type_: t.DataType) -> bool:
    if isinstance(type_, t.ArrayType):
        return _is_storable(type_.element)
    if isinstance(type_, t.MapType):
        return _is_storable(type_.key) and _is_storable(type_.value)
    if isinstance(type_, t.StructType):
        return bool(type_.fields) and all(_is_storable(inner) for _, inner in type_)
    return type_ in _STORABLE or type_ == t.UNKNOWN or isinstance(type_, t.DecimalType)


def conform(engine: Engine, frame: Frame, schema: t.Schema) -> Frame:
    """The frame in exactly these columns, found by name at any depth. What it lacks is null."""
    if frame.schema == schema:
        return frame
    columns = []
    for name, type_ in schema:
        found = frame.schema.find(name)
        value = _convert(trees.column(found.name), found.type, type_, 0) if found else _null(type_)
        columns.append(trees.named(value, name))
    return engine.select(frame, *columns)


def _null(type_: t.DataType) -> trees.Node:
    return trees.cast(trees.literal(None), type_)


def _convert(value: trees.Node, given: t.DataType, target: t.DataType, depth: int) -> trees.Node:
    if given == target or t.UNKNOWN in (given, target):
        return value
    item = trees.column(f"item{depth}")
    if isinstance(given, t.StructType) and isinstance(target, t.StructType):  # A cast would go by position.
        fields = {
            name: _convert(trees.member(value, name), found.type, type_, depth)
            if (found := given.find(name))
            else _null(type_)
            for name, type_ in target
        }
        return trees.when(trees.not_(trees.is_null(value)), trees.struct(fields))
    if isinstance(given, t.ArrayType) and isinstance(target, t.ArrayType):
        return trees.each(value, item.name, _convert(item, given.element, target.element, depth + 1))
    if isinstance(given, t.MapType) and isinstance(target, t.MapType):
        entries = [
            t.ArrayType(t.StructType((t.Field("key", m.key), t.Field("value", m.value)))) for m in (given, target)
        ]
        return trees.call("map_from_entries", _convert(trees.call("map_entries", value), entries[0], entries[1], depth))
    if (given, target) == (t.BIGINT, t.DOUBLE):
        is_exact = exp.Between(this=value.copy(), low=trees.literal(-_EXACT), high=trees.literal(_EXACT))
        words = trees.literal("a column of doubles cannot hold exactly the value ")
        refusal = trees.call("raise_error", trees.call("concat", words, trees.cast(value.copy(), t.STRING)))
        return trees.when(trees.not_(is_exact), refusal, trees.cast(value, target))
    return trees.cast(value, target)
