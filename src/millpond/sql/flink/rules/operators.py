"""Logic, comparisons, arithmetic and conditionals."""

from __future__ import annotations

import re
from functools import partial

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce, unify
from millpond.sql.flink.rules.registry import FlinkCall, apply, function, rule
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast, text_term
from millpond.sql.trees import Node, connected, member, own

EPOCH = "CAST('1970-01-01' AS timestamp_ntz)"
MILLISECOND = "INTERVAL '0.001' SECOND"

rule("and", "BOOLEAN... -> BOOLEAN", lambda call, *tests: connected(exp.And, [test.node for test in tests]))
rule("or", "BOOLEAN... -> BOOLEAN", lambda call, *tests: connected(exp.Or, [test.node for test in tests]))
rule("not", "BOOLEAN -> BOOLEAN", "NOT $0")
rule("is null, is unknown", "ANY -> BOOLEAN!", "$0 IS NULL")
rule("is true", "BOOLEAN -> BOOLEAN!", "$0 <=> true")
rule("is false", "BOOLEAN -> BOOLEAN!", "$0 <=> false")
rule("noop", "ANY... -> BOOLEAN!", "true")


def _compared(template: str, call: FlinkCall, *values: Term) -> Node:
    if any(value.type.kind in f.NUMBERS for value in values):
        values = tuple(coerce(value, f.DOUBLE) if isinstance(value.constant, str) else value for value in values)
    exact = all(value.type.kind in (*f.INTEGERS, "DECIMAL") for value in values)
    return fill(template, *(values if exact else unify(values)[0]))


for _operator in ("=", "<>", "<", "<=", ">", ">="):
    rule(_operator, "ANY, ANY -> BOOLEAN", partial(_compared, f"$0 {_operator} $1"))
rule("is distinct from", "ANY, ANY -> BOOLEAN!", partial(_compared, "NOT ($0 <=> $1)"))
rule("in", "ANY, ANY, ANY... -> BOOLEAN", partial(_compared, "$0 IN ($1, $*)"))
rule("between", "ANY, ANY, ANY -> BOOLEAN", partial(_compared, "$0 >= $1 AND $0 <= $2"))
rule("between symmetric", "T, T, T -> BOOLEAN", "$0 BETWEEN $1 AND $2 OR $0 BETWEEN $2 AND $1")


@function("like, ilike", "STRING, STRING, STRING='' -> BOOLEAN")
def _like(call: FlinkCall, text: Term, pattern: Term, escape: Term) -> Node:
    if call.constant(escape, "escape"):
        return exp.Escape(this=fill(f"$0 {call.name} $1", text, pattern), expression=own(escape))
    # Flink has no escape character of its own, and Spark has the backslash.
    plain = (
        pattern.constant.replace("\\", "\\\\")
        if pattern.constant
        else fill("replace($0, $1, $2)", pattern, "\\", "\\\\")
    )
    return fill(f"$0 {call.name} $1", text, plain)


@function("similar to", "STRING, STRING -> BOOLEAN")
def _similar(call: FlinkCall, text: Term, pattern: Term) -> Node:
    marks = {"%": ".*", "_": ".", ".": r"\.", "\\": r"\\", "$": r"\$", "^": r"\^"}
    written = call.constant(pattern, "pattern")
    if "[:" in written:
        raise Refusal("named character classes are not supported in SIMILAR TO", "use REGEXP")
    regex = re.sub(r"\[[^\]]*\]|.", lambda match: marks.get(match[0], match[0]), written)
    return fill("$0 RLIKE $1", text, rf"(?s)^(?:{regex})\z")


def _arithmetic(call: FlinkCall, left: Term, right: Term) -> Term:
    operator = "%" if call.name == "mod" else call.name
    operands, type_ = unify([left, right])
    template = f"$0 {operator} $1"
    if type_.kind == "DECIMAL":
        sizes = [f.as_decimal(value.type) for value in (left, right)]
        operands = [coerce(value, size) for value, size in zip((left, right), sizes, strict=True)]
        type_ = _decimal_result(operator, *sizes).or_null(type_.nullable)
    elif operator == "/" and type_.kind in f.INTEGERS:
        template = "$0 div $1"
    elif operator == "%" and type_.kind in f.INTEGERS:  # A remainder always fits the divisor's type.
        type_ = right.type.or_null(type_.nullable)
    elif operator in "/%" and type_.kind in f.FLOATS and not right.constant:
        undefined = "Infinity" if operator == "/" else "NaN"
        template = f"CASE WHEN $1 = 0 THEN $0 * CAST('{undefined}' AS double) ELSE {template} END"
    return Term(spark_cast(fill(template, *operands), type_), type_)


def _decimal_result(operator: str, left: f.Type, right: f.Type) -> f.Type:
    wholes = (left.precision - left.scale, right.precision - right.scale)
    scale = max(left.scale, right.scale)
    if operator == "*":
        return f.decimal(left.precision + right.precision + 1, left.scale + right.scale)
    if operator == "/":
        scale = max(6, left.scale + right.precision + 1)
        return f.decimal(wholes[0] + right.scale + scale, scale)
    return f.decimal((min(wholes) if operator == "%" else max(wholes) + 1) + scale, scale)


def shifted(time: Term, amount: Term | Node, *, months: bool) -> Term:
    """Flink counts a day as 24 hours, where Spark would follow the calendar. A date moves by whole days only."""
    if months:
        template = "$0 + make_ym_interval(0, CAST($1 AS int))"
    elif time.type.kind == "DATE":
        template = "date_add($0, CAST($1 div 86400000 AS int))"
    elif time.type.kind == "TIMESTAMP":
        template = f"$0 + {MILLISECOND} * $1"
    else:
        template = "timestamp_micros(unix_micros($0) + $1 * 1000)"
    return Term(
        fill(template, time, amount),
        time.type.or_null(time.type.nullable or (isinstance(amount, Term) and amount.type.nullable)),
    )


def _plus_span(call: FlinkCall, time: Term, span: Term) -> Term:
    amount = apply("negative", span) if call.name == "-" else span
    return shifted(time, amount, months=span.type.kind == "INTERVAL_MONTHS")


def _around_the_clock(call: FlinkCall, time: Term, span: Term) -> Node:
    on_some_day = Term(spark_cast(fill("concat('2000-01-01 ', $0)", time), f.TIMESTAMP), f.TIMESTAMP)
    return fill("date_format($0, 'HH:mm:ss')", _plus_span(call, on_some_day, span))


rule("+, -, *, /, %, mod", "NUMBER, NUMBER -> NUMBER", _arithmetic)
rule("+, -, *, /, %, mod", "NUMBER, NULL -> $0?", "NULL")
rule("+, -, *, /, %, mod", "NULL, NUMBER -> ANY", lambda call, null, number: apply(call, number, null))
rule("+, -", "DATETIME, SPAN -> $0", _plus_span)
rule("+, -", "TIME, INTERVAL -> $0", _around_the_clock)
rule("+", "SPAN, DATETIME -> $0", lambda call, span, time: _plus_span(call, time, span))
for _operator in "+-":
    rule(_operator, "INTERVAL, INTERVAL -> $0", f"$0 {_operator} $1")
    rule(_operator, "INTERVAL_MONTHS, INTERVAL_MONTHS -> $0", f"$0 {_operator} $1")
rule("*", "SPAN, NUMBER -> $0", "$0 * $1")
rule("*", "NUMBER, SPAN -> $0", lambda call, factor, span: apply("*", span, factor))
rule("negative", "NUMBER -> $0", "negative($0)")
rule("negative", "SPAN -> $0", "negative($0)")


@function("case, if", "ANY, ANY, ANY, ANY... -> ANY")
def _case(call: FlinkCall, *parts: Term) -> Term:
    if call.name == "if" and len(parts) != 3:
        raise Refusal("IF takes a condition and two values")
    tests = [condition(test) for test in parts[:-1:2]]
    (*results, otherwise), type_ = unify([*parts[1::2], parts[-1]])
    branches = [exp.If(this=own(test), true=own(result)) for test, result in zip(tests, results, strict=True)]
    return Term(exp.Case(ifs=branches, default=own(otherwise)), type_)


def condition(test: Term) -> Term:
    if test.type.kind not in ("BOOLEAN", "NULL"):
        raise Refusal(f"a condition must be BOOLEAN, and this is {test.type}")
    return coerce(test, f.BOOLEAN)


@function("coalesce, ifnull", "ANY, ANY... -> ANY")
def _coalesce(call: FlinkCall, *choices: Term) -> Term:
    values, type_ = unify(choices)
    return Term(fill("coalesce($*)", *values), type_.or_null(all(value.type.nullable for value in choices)))


@function("nullif", "ANY, ANY -> $0?")
def _nullif(call: FlinkCall, value: Term, other: Term) -> Node:
    return fill("CASE WHEN $0 = $1 THEN NULL ELSE $0 END", value, unify([value, other])[0][1])


@function("greatest, least", "T, T, T... -> T")
def _extreme(call: FlinkCall, *values: Term) -> Node:
    slots = [f"${index}" for index in range(len(values))]
    known = " AND ".join(f"{slot} IS NOT NULL" for slot in slots)
    return fill(f"CASE WHEN {known} THEN {call.name}({', '.join(slots)}) END", *values)


@function(".", "ANY, STRING -> ANY")
def field(call: FlinkCall, value: Term, name: Term) -> Term:
    found = next((field for field in value.type.fields if field.name == name.constant), None)
    if not value.type.fields:
        raise Refusal(f"cannot take the field '{name.constant}' from {value.type}")
    if not found:
        names = [field.name for field in value.type.fields]
        raise Refusal(f"unknown field '{name.constant}'", suggest(name.constant, names, listing="the fields are"))
    return Term(member(value, found.name), found.type.or_null(found.type.nullable or value.type.nullable))


def field_of(value: Term, name: str) -> Term:
    return apply(".", value, text_term(name))
