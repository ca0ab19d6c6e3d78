"""Literals, names, operators and the other expressions that have syntax of their own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from math import isinf

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql import types as t
from millpond.sql.ddl import MAX_PRECISION
from millpond.sql.spark.analysis.naming import struct_field_name
from millpond.sql.spark.analysis.scope import Handler, Scope, describe
from millpond.sql.spark.rules.registry import Call, apply_rule
from millpond.sql.spark.syntax.operators import OPERATORS
from millpond.sql.spark.syntax.parsing import type_of_node
from millpond.sql.spark.translation.casts import as_computed, cast, make_struct, unify
from millpond.sql.spark.translation.coercion import BITS
from millpond.sql.spark.translation.intervals import parse_interval
from millpond.sql.spark.translation.values import (
    NULL,
    Mistake,
    Unsupported,
    Value,
    identifier,
    literal,
    unknown,
)

_NUMBER = re.compile(r"(-?[\d.]+(e[+-]?\d+)?)(bd|[lsydf])?", re.IGNORECASE)
CONSTANT_CLAUSES = ("VALUES", "LIMIT", "OFFSET")
_REPEATABLE_LENGTH = 20_000
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d+))?)?")
_GROUPING_ID = exp.Anonymous(this="grouping_id")
_SUFFIXES = {"y": t.TINYINT, "s": t.SMALLINT, "l": t.BIGINT, "d": t.DOUBLE, "f": t.FLOAT}


def apply(name: str, scope: Scope, *arguments: Value) -> Value:
    return apply_rule(Call(name, scope.mode, len(scope.variables)), arguments)


def condition(node: exp.Expr, scope: Scope) -> Value:
    value = scope.value(node)
    if value.type is t.BOOLEAN or value.type in (t.BOOLEAN, t.UNKNOWN):
        return value
    is_operand = value.type == t.STRING and scope.mode.ansi and isinstance(node.parent, exp.Connector | exp.Not)
    if value.type == t.VOID or is_operand or isinstance(node.parent, exp.Having):
        return cast(value, t.BOOLEAN, scope.mode)
    scope.analysis.report(Mistake(f"a condition must be boolean, and this is {value.type}"), node)
    return unknown()


def field_of(value: Value, name: str, scope: Scope, node: exp.Expr) -> Value:
    scope.analysis.values[id(node)] = value
    if value.type == t.UNKNOWN:
        return value
    if isinstance(value.type, t.MapType):
        return apply("[]", scope, value, literal(name))
    struct = value.type.element if isinstance(value.type, t.ArrayType) else value.type
    if not isinstance(struct, t.StructType):
        raise Mistake(f"cannot take the field '{name}' from {value.type}", node=node)
    if not (found := struct.find(name)):
        raise Mistake(f"unknown field '{name}'", suggest(name, struct.names, listing="the fields are"), node)
    if struct is value.type:
        field = Value(found.type, f"struct_extract({value.sql}, {literal(found.name).sql})")
    else:
        field = Value(t.ArrayType(found.type), f"list_transform({value.sql}, lambda x: x.{identifier(found.name)})")
    return field.computed_from([value])


def number(text: str) -> Value:
    if len(text) < 10 and text.isdecimal():
        return Value(t.INT, text, int(text))
    match = _NUMBER.fullmatch(text)
    if not match or text.count(".") > 1 or len(text) > 400:
        raise Mistake(f"'{text[:40]}' is not a number")
    digits = match[1]
    suffix = (match[3] or "").lower()
    type_ = _SUFFIXES.get(suffix, t.DOUBLE if match[2] and not suffix else None)
    if type_ in (t.DOUBLE, t.FLOAT):
        if isinf(float(digits)) or (type_ == t.FLOAT and abs(float(digits)) > 3.4028235e38):
            raise Mistake(f"{text} does not fit in {type_}")
        return literal(float(digits), type_)
    if suffix != "bd" and digits.lstrip("-").isdecimal():
        for candidate in [type_] if type_ else [t.INT, t.BIGINT]:
            if -(limit := 2 ** (BITS[candidate] - 1)) <= int(digits) < limit:
                return literal(int(digits), candidate)
    exact = Decimal(digits)
    scale = max(-int(exact.as_tuple().exponent), 0)
    precision = max(exact.adjusted() + 1 + scale, scale, 1)
    if type_ or precision > MAX_PRECISION:
        raise Mistake(f"{text} does not fit in {type_ or f'{MAX_PRECISION} digits'}")
    return literal(exact, t.DecimalType(precision, scale))


def _literal(node: exp.Literal, scope: Scope) -> Value:
    return literal(node.this) if node.args["is_string"] else number(str(node.this))


def _hex(node: exp.HexString, scope: Scope) -> Value:
    return literal(bytes.fromhex(node.this.zfill(len(node.this) + len(node.this) % 2)))


def _interval(node: exp.Interval, scope: Scope) -> Value:
    unit = node.args.get("unit")
    return parse_interval(f"{node.this.sql()} {unit.sql()}" if unit else node.this.name)


def _column(node: exp.Column | exp.Identifier, scope: Scope) -> Value:
    if not isinstance(node, exp.Identifier) and not isinstance(node.this, exp.Identifier):
        raise Mistake(f"{describe(node)} cannot be used here")
    parts = node.parts if isinstance(node, exp.Column) and node.args.get("table") else [node]
    if len(parts) == 1 and node.name.lower() == "grouping__id" and not scope.columns_named(node.name):
        return scope.value(_GROUPING_ID)
    if (position := node.meta.get("position")) is not None:
        return scope.column_at(position).value
    try:
        value, used = scope.resolve([part.name for part in parts], node)
    except Mistake:
        if "_metadata" not in [part.name.lower() for part in parts[:2]] or scope.columns_named("_metadata"):
            raise
        scope.analysis.file_references.append(node)
        return unknown()
    if used > 2 and value.type != t.UNKNOWN:
        scope.analysis.edits.databases += [part for part in parts[: used - 2] if isinstance(part, exp.Identifier)]
    for part in parts[used:]:
        value = field_of(value, part.name, scope, part)
    return value


def _dot(node: exp.Dot, scope: Scope) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise Unsupported(describe(node))
    return field_of(scope.value(node.this), node.expression.name, scope, node.expression)


def _bracket(node: exp.Bracket, scope: Scope) -> Value:
    if len(node.expressions) != 1:
        raise Mistake("brackets take one index or key", "write an array as array(1, 2)")
    value = scope.value(node.this)
    key = scope.value(node.expressions[0])
    holder = value.type.element if isinstance(value.type, t.ArrayType) else value.type
    if isinstance(key.literal, str) and isinstance(holder, t.StructType):
        return field_of(value, key.literal, scope, node.expressions[0])
    return apply("[]", scope, value, key)


def _operator(node: exp.Expr, scope: Scope) -> Value:
    # A long sum leans to the left, deeper than Python may recurse.
    chain = [node]
    while type(chain[-1].this) in OPERATORS:
        chain.append(chain[-1].this)
    value = scope.value(chain[-1].this)
    for link in reversed(chain):
        value = apply(OPERATORS[type(link)], scope, value, scope.value(link.expression))
        scope.analysis.values[id(link)] = value
    return value


def _connected(node: exp.Connector) -> Iterator[exp.Expr]:
    pending: list[exp.Expr] = [node]
    while pending:
        item = pending.pop()
        if type(item) is type(node):
            pending += [item.expression, item.this]
        else:
            yield item


def only_filters(node: exp.Expr) -> bool:
    """Whether it only decides which rows stay, so that null and false come to the same."""
    parent = node.parent
    while isinstance(parent, exp.Paren | exp.Connector):
        parent = parent.parent
    return isinstance(parent, exp.Where | exp.Join)


def _connector(node: exp.Connector, scope: Scope) -> Value:
    word, decided = ("AND", "false") if isinstance(node, exp.And) else ("OR", "true")
    conditions = [condition(part, scope) for part in _connected(node)]
    parts = [part.sql for part in conditions]
    # Outside a filter DuckDB evaluates both sides, so `b <> 0 AND a / b > 1` would fail where Spark does not.
    repeatable = not any(part.is_volatile or len(part.sql) > _REPEATABLE_LENGTH for part in conditions[:-1])
    if repeatable and any(part.may_fail for part in conditions[1:]) and not only_filters(node):
        early = " ".join(f"WHEN {part} = {decided} THEN {decided}" for part in parts[:-1])
        return Value(t.BOOLEAN, f"(CASE {early} ELSE {f' {word} '.join(parts)} END)")
    return Value(t.BOOLEAN, f"({f' {word} '.join(parts)})")


def negated(value: Value) -> Value:
    return Value(t.BOOLEAN, f"(NOT {value.sql})")


def _negation(node: exp.Neg, scope: Scope) -> Value:
    if isinstance(node.this, exp.Literal) and not node.this.is_string:
        return number(f"-{node.this.this}")
    return apply("negative", scope, scope.value(node.this))


def _is(node: exp.Is, scope: Scope) -> Value:
    if isinstance(node.expression, exp.Null):
        result = Value(t.BOOLEAN, f"({scope.value(node.this).sql} IS NULL)")
    elif isinstance(node.expression, exp.Boolean):
        result = apply("<=>", scope, condition(node.this, scope), literal(node.expression.this))
    else:
        raise Mistake("IS is followed by NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM")
    return negated(result) if node.args.get("negate") else result


def _distinct_from(node: exp.NullSafeNEQ, scope: Scope) -> Value:
    return negated(apply("<=>", scope, scope.value(node.this), scope.value(node.expression)))


def _between(node: exp.Between, scope: Scope) -> Value:
    scope.analysis.check_clauses(node, frozenset({"this", "low", "high"}))
    return apply("between", scope, *(scope.value(node.args[key]) for key in ("this", "low", "high")))


def _like(node: exp.Like | exp.ILike | exp.Escape, scope: Scope) -> Value:
    like, escape = (node.this, [scope.value(node.expression)]) if isinstance(node, exp.Escape) else (node, [])
    text = scope.value(like.this)
    patterns = [like.expression]
    word = "OR" if isinstance(like.expression, exp.Any) else "AND"
    if isinstance(like.expression, exp.Any | exp.All):
        listed = like.expression.this
        patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
    tests = [apply(like.key, scope, text, scope.value(pattern), *escape) for pattern in patterns]
    if like.args.get("negate"):
        tests = [negated(test) for test in tests]
    return Value(t.BOOLEAN, f"({f' {word} '.join(test.sql for test in tests)})")


def _case(node: exp.Case, scope: Scope) -> Value:
    branches = node.args["ifs"]
    otherwise = node.args.get("default")
    if node.this:
        subject = scope.value(node.this)
        tests = [apply("=", scope, subject, scope.value(branch.this)) for branch in branches]
    else:
        tests = [condition(branch.this, scope) for branch in branches]
    if not tests:
        raise Mistake("CASE needs at least one WHEN")
    results = [scope.value(branch.args["true"]) for branch in branches]
    *results, default = unify([*results, scope.value(otherwise) if otherwise else NULL], scope.mode)
    whens = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(default.type, f"(CASE {whens} ELSE {default.sql} END)").computed_from([*tests, *results, default])


def _cast(node: exp.Cast, scope: Scope) -> Value:
    value = scope.value(node.this)
    target = type_of_node(node.args["to"])
    if node.meta.get("literal") and node.args["to"].args.get("kind") == "TIME":
        return _time_of_day(node.this.name)
    if t.holds(target, t.UNKNOWN):
        raise Unsupported(f"the type {describe(node.args['to'])}")
    if node.meta.get("literal"):
        return cast(value, target, scope.mode._replace(ansi=True))
    return as_computed(cast(value, target, scope.mode.tried() if isinstance(node, exp.TryCast) else scope.mode))


def _time_of_day(text: str) -> Value:
    if not (match := _TIME_OF_DAY.fullmatch(text.strip())):
        raise Unsupported(f"the time '{text}'")
    hour, minute, second, fraction = match.groups("0")
    return Value(t.TIME, f"CAST('{hour:0>2}:{minute:0>2}:{second:0>2}.{fraction[:6]}' AS TIME)")


def _tuple(node: exp.Tuple, scope: Scope) -> Value:
    items = enumerate(node.expressions, 1)
    return make_struct([(struct_field_name(item, index), scope.value(item.unalias())) for index, item in items])


def _misplaced(node: exp.Expr, scope: Scope) -> Value:
    raise Mistake(f"{describe(node)} cannot be used here")


HANDLERS: dict[type, Handler] = {
    **dict.fromkeys(OPERATORS, _operator),
    **dict.fromkeys((exp.Column, exp.Identifier), _column),
    **dict.fromkeys((exp.And, exp.Or), _connector),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Star, exp.Lambda, exp.Alias, exp.Distinct, exp.Placeholder, exp.Parameter), _misplaced),
    exp.Literal: _literal,
    exp.Null: lambda node, scope: NULL,
    exp.Boolean: lambda node, scope: literal(bool(node.this)),
    exp.HexString: _hex,
    exp.Interval: _interval,
    exp.Paren: lambda node, scope: scope.value(node.this),
    exp.Not: lambda node, scope: negated(condition(node.this, scope)),
    exp.BitwiseNot: lambda node, scope: apply("~", scope, scope.value(node.this)),
    exp.Neg: _negation,
    exp.Dot: _dot,
    exp.Bracket: _bracket,
    exp.Is: _is,
    exp.NullSafeNEQ: _distinct_from,
    exp.Between: _between,
    exp.Case: _case,
    exp.Tuple: _tuple,
}
