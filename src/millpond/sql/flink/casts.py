"""Flink's casts, explicit and implicit."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.trees import Node, member, own

_SAME_AS_SPARK = (
    (f.NUMBERS, (*f.NUMBERS, "STRING")),
    (f.INTEGERS, ("BOOLEAN",)),
    (("BOOLEAN",), f.NUMBERS),
    (("STRING",), (*f.NUMBERS, "BOOLEAN", "BYTES", "STRING", *f.DATETIMES)),
    (f.DATETIMES, f.DATETIMES),
    (("DATE", "TIME", "BYTES"), ("STRING",)),
)
_TIME = r"^\s*(([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?)\s*\z"


def cast(value: Term, target: f.Type, *, trying: bool = False) -> Term:
    """CAST or TRY_CAST."""
    node = _converted(value, target, trying, 0)
    if target.kind == "STRING" and target.precision:
        node = fill("rpad($0, $1, ' ')" if target.scale else "substring($0, 1, $1)", node, target.precision)
    elif target.kind in f.TIMESTAMPS and target.precision < (
        value.type.precision if value.type.kind in f.TIMESTAMPS else 6
    ):
        node = _truncated(node, target) if value.type.kind not in ("DATE", "NULL") else node
    return Term(node, target.or_null(value.type.nullable or trying))


def coerce(value: Term, target: f.Type) -> Term:
    """To a type that holds all of its values."""
    if value.type.spark == target.spark and value.type.kind == target.kind:
        return value
    return Term(_converted(value, target, False, 0), target.or_null(value.type.nullable), value.constant)


def unify(values: Sequence[Term]) -> tuple[list[Term], f.Type]:
    """All in their common type. Text among dates and times is read as those."""
    types = [value.type for value in values]
    others = [type_ for type_ in types if type_.kind != "STRING"]
    if any(type_.kind in (*f.DATETIMES, "TIME") for type_ in others):
        types = [f.NULL.or_null(type_.nullable) if type_.kind == "STRING" else type_ for type_ in types]
    if not (target := f.common(types)):
        listed = " and ".join(dict.fromkeys(str(type_) for type_ in types if type_.kind != "NULL"))
        raise Refusal(f"{listed} have no common type", "CAST one of them")
    return [coerce(value, target) for value in values], target


def _converted(value: Term, target: f.Type, trying: bool, depth: int) -> Node:
    given = value.type.kind
    wanted = target.kind
    if given == wanted and value.type.spark == target.spark:
        return value.node
    if given == "NULL" or any(given in sources and wanted in targets for sources, targets in _SAME_AS_SPARK):
        if given == "STRING" and wanted in f.INTEGERS:  # Flink drops a fraction, where Spark refuses it.
            value = value._replace(node=fill("regexp_replace($0, $1, $2)", value, r"(\d)\.\d*\s*\z", "$1"))
        return spark_cast(value, target, trying=trying)
    if wanted == "STRING" and given == "BOOLEAN":
        return fill("upper(CAST($0 AS string))", value)
    if wanted == "STRING" and given in f.TIMESTAMPS:
        fraction = "S" * value.type.precision
        return fill("date_format($0, $1)", value, f"yyyy-MM-dd HH:mm:ss.{fraction}".rstrip("."))
    if wanted == "STRING" and given in ("ARRAY", "MAP", "ROW"):
        return _nested_text(value, depth)
    if wanted == "TIME" and given in f.TIMESTAMPS:
        return fill("date_format($0, 'HH:mm:ss')", value)
    if wanted == "TIME" and given == "STRING":
        wrong = "NULL" if trying else "CASE WHEN $0 IS NOT NULL THEN raise_error(concat($0, ' is not a TIME')) END"
        return fill(f"CASE WHEN $0 RLIKE $1 THEN left(concat(trim($0), ':00'), 8) ELSE {wrong} END", value, _TIME)
    if given == wanted and len(value.type.fields) == len(target.fields):
        return _nested(value, target, trying, depth)
    hint = "use TO_TIMESTAMP_LTZ or UNIX_TIMESTAMP" if {given, wanted} & set(f.TIMESTAMPS) else None
    raise Refusal(f"a cast from {value.type} to {target} is not supported", hint)


def _nested(value: Term, target: f.Type, trying: bool, depth: int) -> Node:
    def inner(node: Node, given: f.Type, wanted: f.Type) -> Node:
        return _converted(Term(node, given), wanted, trying, depth + 1)

    if target.kind == "ROW":
        pairs = zip(value.type.fields, target.fields, strict=True)
        parts = [x for a, b in pairs for x in (own(b.name), inner(member(value, a.name), a.type, b.type))]
        return fill("CASE WHEN $0 IS NOT NULL THEN named_struct($*) END", value, *parts)
    if target.kind == "ARRAY":
        return each(value.node, depth, lambda item: inner(item, value.type.items[0], target.items[0]))
    if target.kind != "MAP":
        return spark_cast(value, target, trying=trying)

    def entry(pair: Node) -> Node:
        sides = zip(("key", "value"), value.type.items, target.items, strict=True)
        converted = [inner(member(pair, side), given, wanted) for side, given, wanted in sides]
        return fill("named_struct('key', $0, 'value', $1)", *converted)

    return fill("map_from_entries($0)", each(fill("map_entries($0)", value), depth, entry))


def _nested_text(value: Term, depth: int) -> Node:
    """An array as `[1, NULL]`, a map as `{a=1}` and a row as `(1, a)`."""

    def text(node: Node, type_: f.Type) -> Node:
        return fill("coalesce($0, 'NULL')", _converted(Term(node, type_), f.STRING, False, depth + 1))

    def entry(pair: Node) -> Node:
        key, item = value.type.items
        return fill("concat($0, '=', $1)", text(member(pair, "key"), key), text(member(pair, "value"), item))

    if value.type.kind == "ROW":
        fields = [text(member(value, field.name), field.type) for field in value.type.fields]
        return fill("CASE WHEN $0 IS NOT NULL THEN concat('(', concat_ws(', ', $*), ')') END", value, *fields)
    if value.type.kind == "MAP":
        return fill("concat('{', array_join($0, ', '), '}')", each(fill("map_entries($0)", value), depth, entry))
    items = each(value.node, depth, lambda item: text(item, value.type.items[0]))
    return fill("concat('[', array_join($0, ', '), ']')", items)


def each(array: Node, depth: int, convert: Callable[[Node], Node]) -> Node:
    """The array with each element converted. `depth` keeps the variables of nested arrays apart."""
    item = exp.to_identifier(f"element{depth}")
    return fill("transform($0, $1)", array, exp.Lambda(this=own(convert(exp.column(item))), expressions=[item.copy()]))


def _truncated(node: Node, target: f.Type) -> Node:
    excess = "pmod(CAST(date_part('second', $0) * 1000000 AS bigint), $1)"
    return fill(f"$0 - INTERVAL '0.000001' SECOND * {excess}", node, 10 ** (6 - target.precision))
