"""Mathematics. FLOOR and CEIL are with the times, which they also round."""

from __future__ import annotations

from millpond.sql.flink import types as f
from millpond.sql.flink.rules.registry import FlinkCall, apply, function, rule
from millpond.sql.flink.terms import Term, fill, spark_cast

for _name in ("sqrt", "exp", "sin", "cos", "tan", "cot", "asin", "acos", "atan", "sinh", "cosh", "tanh"):
    rule(_name, "DOUBLE -> DOUBLE", f"{_name}($0)")
for _name in ("degrees", "radians"):
    rule(_name, "DOUBLE -> DOUBLE", f"{_name}($0)")

# Spark's logarithms are null where Java's are not.
_OUTSIDE = "CASE WHEN $0 = 0 THEN CAST('-Infinity' AS double) WHEN $0 < 0 THEN CAST('NaN' AS double) ELSE {}($0) END"
rule("ln, log", "DOUBLE -> DOUBLE", _OUTSIDE.format("ln"))
rule("log2", "DOUBLE -> DOUBLE", _OUTSIDE.format("log2"))
rule("log10", "DOUBLE -> DOUBLE", _OUTSIDE.format("log10"))
rule("log", "DOUBLE, DOUBLE -> DOUBLE", lambda call, base, value: apply("/", apply("ln", value), apply("ln", base)))
rule("power, pow", "DOUBLE, DOUBLE -> DOUBLE", "power($0, $1)")
rule("atan2", "DOUBLE, DOUBLE -> DOUBLE", "atan2($0, $1)")
rule("pi", " -> DOUBLE", "pi()")
rule("e", " -> DOUBLE", "e()")
rule("abs", "NUMBER -> $0", "abs($0)")
rule("sign", "NUMBER -> $0", "sign($0)")
rule("rand", "INT... -> DOUBLE", "rand()")
rule("rand_integer", "INT -> INT", "floor(rand() * $0)")
rule("rand_integer", "INT, INT -> INT", "floor(rand() * $1)")


@function("round, truncate", "NUMBER, INT=0 -> $0")
def _round(call: FlinkCall, value: Term, digits: Term) -> Term:
    places = int(call.constant(digits, "number of digits"))
    type_ = value.type
    if type_.kind == "DECIMAL" and places < type_.scale:
        scale = max(places, 0)
        type_ = f.decimal(min(type_.precision - type_.scale + scale + 1, f.MAX_DIGITS), scale).or_null(type_.nullable)
    template = "round($0, $1)" if call.name == "round" else "if($0 < 0, ceil($0, $1), floor($0, $1))"
    return Term(spark_cast(fill(template, value, places), type_), type_)
