"""Which type Spark chooses when values of different types meet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from millpond.sql import types as t
from millpond.sql.ddl import MAX_PRECISION
from millpond.sql.spark.translation.values import Mistake, Value

FLOATS = (t.FLOAT, t.DOUBLE)
NESTED = (t.ArrayType, t.MapType, t.StructType)
UNORDERED = (t.MapType, t.VARIANT)
"""What cannot be compared."""
BITS: dict[t.DataType, int] = dict(zip(t.INTEGERS, (8, 16, 32, 64), strict=True))

_AS_DECIMAL: dict[t.DataType, t.DecimalType] = {
    **{type_: t.DecimalType(digits, 0) for type_, digits in zip(t.INTEGERS, (3, 5, 10, 20), strict=True)},
    t.FLOAT: t.DecimalType(14, 7),
    t.DOUBLE: t.DecimalType(30, 15),
}
_WIDTHS = (*t.INTEGERS, *FLOATS)


def is_numeric(type_: t.DataType) -> bool:
    return isinstance(type_, t.DecimalType) or type_ in _WIDTHS


def is_interval(type_: t.DataType) -> bool:
    return isinstance(type_, t.IntervalType) or type_ == t.CALENDAR_INTERVAL


def as_decimal(type_: t.DataType) -> t.DecimalType:
    return type_ if isinstance(type_, t.DecimalType) else _AS_DECIMAL[type_]


def operand_decimal(value: Value) -> t.DecimalType:
    """Beside a decimal, an integer literal has only the digits that it needs."""
    if type(value.literal) is int and value.type != t.TINYINT:
        return t.DecimalType(len(str(abs(value.literal))), 0)
    return as_decimal(value.type)


def wider_type(left: t.DataType, right: t.DataType, ansi: bool, *, strings: bool = True) -> t.DataType | None:
    """The type of a CASE, UNION or array that has both. `strings` says whether a string may meet another type."""
    if left == right or right == t.VOID:
        return left
    if left == t.VOID:
        return right
    if t.UNKNOWN in (left, right):
        return t.UNKNOWN
    if is_numeric(left) and is_numeric(right):
        return _wider_number(left, right, ansi)
    if left in t.DATETIMES and right in t.DATETIMES:
        return max(left, right, key=t.DATETIMES.index)
    if t.STRING in (left, right):
        return _with_string(right if left == t.STRING else left, ansi) if strings else None
    if isinstance(left, t.IntervalType) and isinstance(right, t.IntervalType) and left.in_months == right.in_months:
        rank = t.INTERVAL_UNITS.index
        return t.IntervalType(min(left.start, right.start, key=rank), max(left.end, right.end, key=rank))
    return _wider_nested(left, right, ansi, strings)


def common_type(types: Iterable[t.DataType], ansi: bool, *, strings: bool = True) -> t.DataType:
    result: t.DataType = t.VOID
    # Outside ANSI mode one string makes all of them strings, even those that could not meet each other.
    for type_ in types if ansi else sorted(types, key=lambda type_: type_ != t.STRING):
        wider = wider_type(result, type_, ansi, strings=strings)
        if wider is None:
            raise Mistake(f"{result} and {type_} have no common type", "cast one of them")
        result = wider
    return result


def comparison_type(left: Value, right: Value, ansi: bool) -> t.DataType:
    types = left.type, right.type
    if not ansi and t.STRING in types:
        other = types[types[0] == t.STRING]
        if not isinstance(other, NESTED) and other != t.VOID:
            return t.DOUBLE if isinstance(other, t.DecimalType) else other
    alike = _named_like(right.type, left.type) == left.type
    result = left.type if alike else wider_type(*types, ansi, strings=t.STRING in types)
    if result is None or t.holds(result, *UNORDERED, t.CALENDAR_INTERVAL):
        raise Mistake(f"cannot compare {left.type} with {right.type}", None if result else "cast one of them")
    return result


def casts_implicitly(source: t.DataType, target: t.DataType, ansi: bool) -> bool:
    """Whether a function that takes `target` accepts `source`."""
    if source in (target, t.VOID):
        return True
    if isinstance(source, t.ArrayType) and isinstance(target, t.ArrayType):
        return casts_implicitly(source.element, target.element, ansi)
    if isinstance(source, t.MapType) and isinstance(target, t.MapType):
        return casts_implicitly(source.key, target.key, ansi) and casts_implicitly(source.value, target.value, ansi)
    if ansi and isinstance(source, t.StructType) and isinstance(target, t.StructType):
        pairs = zip(source, target, strict=False)
        return len(source.fields) == len(target.fields) and all(
            casts_implicitly(a.type, b.type, ansi) for a, b in pairs
        )
    if isinstance(source, NESTED) or isinstance(target, NESTED) or t.VARIANT in (source, target):
        return False
    if t.STRING in (source, target):
        return not is_interval(target) and (ansi or target != t.BOOLEAN)
    if isinstance(source, t.IntervalType) and isinstance(target, t.IntervalType):
        return source.in_months == target.in_months
    return (is_numeric(source) and is_numeric(target)) or (source in t.DATETIMES and target in t.DATETIMES)


def _wider_number(left: t.DataType, right: t.DataType, ansi: bool) -> t.DataType:
    if left in _WIDTHS and right in _WIDTHS:
        wider = max(left, right, key=_WIDTHS.index)
        return t.DOUBLE if ansi and wider == t.FLOAT else wider
    if left in FLOATS or right in FLOATS:
        return t.DOUBLE
    first = as_decimal(left)
    second = as_decimal(right)
    whole = max(first.precision - first.scale, second.precision - second.scale)
    scale = min(max(first.scale, second.scale), MAX_PRECISION - whole)
    return t.DecimalType(whole + scale, scale)


def _with_string(other: t.DataType, ansi: bool) -> t.DataType | None:
    if isinstance(other, NESTED):
        return None
    if not ansi:
        return None if other in (t.BOOLEAN, t.BINARY) else t.STRING
    if is_numeric(other):
        return t.BIGINT if other in t.INTEGERS else t.DOUBLE
    return None if is_interval(other) else other


def _wider_nested(left: t.DataType, right: t.DataType, ansi: bool, strings: bool) -> t.DataType | None:
    def each(first: Sequence[t.DataType], second: Sequence[t.DataType]) -> list[t.DataType]:
        found = [wider_type(a, b, ansi, strings=strings) for a, b in zip(first, second, strict=True)]
        return [type_ for type_ in found if type_] if all(found) else []

    if isinstance(left, t.ArrayType) and isinstance(right, t.ArrayType):
        parts = each([left.element], [right.element])
        return t.ArrayType(*parts) if parts else None
    if isinstance(left, t.MapType) and isinstance(right, t.MapType):
        parts = each([left.key, left.value], [right.key, right.value])
        return t.MapType(*parts) if parts else None
    if not isinstance(left, t.StructType) or not isinstance(right, t.StructType):
        return None
    if [name.lower() for name in left.names] != [name.lower() for name in right.names]:
        return None
    parts = each([field.type for field in left], [field.type for field in right])
    return t.StructType(tuple(map(t.Field, left.names, parts))) if parts else None


def _named_like(type_: t.DataType, model: t.DataType) -> t.DataType:
    """Structs whose fields have the same types are compared whatever the fields are called."""
    if isinstance(type_, t.StructType) and isinstance(model, t.StructType) and len(type_.fields) == len(model.fields):
        pairs = zip(type_, model, strict=True)
        return t.StructType(tuple(t.Field(other.name, _named_like(own.type, other.type)) for own, other in pairs))
    return type_
