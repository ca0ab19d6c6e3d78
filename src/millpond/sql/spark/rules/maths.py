"""Numbers: rounding, elementary functions and bits."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import decimals, intervals
from millpond.sql.spark.translation.coercion import BITS, FLOATS, as_decimal, is_numeric
from millpond.sql.spark.translation.values import Unsupported, Value, literal, typed

for _name in ("sqrt", "cbrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh"):
    rule(_name, "double -> double", f"{_name}($0)")
for _name in ("ln", "log10", "log2"):
    rule(_name, "double -> double", f"CASE WHEN $0 > 0 THEN {_name}($0) END")
for _name, _template in {
    "log": "CASE WHEN $0 > 0 THEN ln($0) END",
    "acosh": "acosh($0)",
    "atanh": "CASE WHEN abs($0) > 1 THEN 'nan'::DOUBLE ELSE atanh($0) END",
    "degrees": "degrees($0)",
    "radians": "radians($0)",
    "cot": "1 / tan($0)",
    "sec": "1 / cos($0)",
    "csc": "1 / sin($0)",
    "rint": "round_even($0, 0)",
    "sign signum": "CASE WHEN isnan($0) OR $0 = 0 THEN $0 ELSE sign($0) END",
    # Both stay exact near zero, where exp(x) - 1 and ln(1 + x) lose their digits.
    "expm1": "CASE WHEN abs($0) < 1 THEN 2 * exp($0 / 2) * sinh($0 / 2) ELSE exp($0) - 1 END",
    "log1p": "CASE WHEN 1 + $0 = 1 OR $0 = 'inf' THEN $0 WHEN $0 > -1 THEN ln(1 + $0) * ($0 / (1 + $0 - 1)) END",
}.items():
    rule(_name, "double -> double", _template)
rule("sign signum", "months|duration! -> double", lambda call, interval: f"sign({intervals.amount(interval)})")
rule("log", "double, double -> double", "CASE WHEN $0 > 0 AND $1 > 0 THEN ln($1) / ln($0) END")
rule(
    "pow power",
    "double, double -> double",
    "CASE WHEN abs($0) = 1 AND NOT isfinite($1) THEN 'nan'::DOUBLE ELSE pow($0, $1) END",
)
rule("atan2", "double, double -> double", "atan2($0 + 0, $1 + 0)")
rule(
    "hypot",
    "double, double -> double",
    "invoke(lambda m: CASE WHEN isinf($0) OR isinf($1) THEN 'inf'::DOUBLE WHEN m = 0 THEN 0 "
    "ELSE m * sqrt(pow($0 / m, 2) + pow($1 / m, 2)) END, greatest(abs($0), abs($1)))",
    strict=True,
)
rule("pi", "-> double", "pi()")
rule("e", "-> double", "exp(1)")
rule("rand random", "-> double", "random()", volatile=True)
rule("randn", "-> double", "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())", volatile=True)
rule("uuid", "-> string", "uuid()", volatile=True)
rule("factorial", "int -> bigint", "CASE WHEN $0 BETWEEN 0 AND 20 THEN factorial($0) END")
rule("bin", "bigint -> string", "bin($0)")
rule("bit_count", "boolean! -> int", "$0")
rule("bit_count", "integral -> int", "bit_count(CAST($0 AS BIGINT))")
rule("bitmap_bucket_number", "bigint -> bigint", "CASE WHEN $0 > 0 THEN 1 + ($0 - 1) // 32768 ELSE $0 // 32768 END")
rule("bitmap_bit_position", "bigint -> bigint", "CASE WHEN $0 > 0 THEN ($0 - 1) % 32768 ELSE abs($0 % 32768) END")


@function("rand random randn uuid", "int|bigint|void!", volatile=True)
def _seeded(call: Call, seed: Value) -> Value:
    raise Unsupported(f"{call.name} with a seed")


@function("bit_get getbit", "integral, int -> tinyint")
def _bit(call: Call, value: Value, position: Value) -> str:
    template = (
        f"CASE WHEN $0 IS NULL THEN NULL WHEN $1 >= 0 AND $1 < {BITS[value.type]} THEN (CAST($0 AS BIGINT) >> $1) & 1 "
        f"ELSE error('{value.type} has no bit ' || $1) END"
    )
    return call.fill(template, value, position)


def _rounded_units(direction: str, units: str, step: int) -> str:
    """How many steps the units make, rounded."""
    size = f"CAST('{step}' AS HUGEINT)"
    adjustment = {
        "round": f"CASE WHEN abs(u % {size}) >= {size} // 2 THEN sign(u) ELSE 0 END",
        "bround": f"CASE WHEN abs(u % {size}) + abs(u // {size} % 2) > {size} // 2 THEN sign(u) ELSE 0 END",
        "ceil": f"CAST(u % {size} > 0 AS INT)",
        "floor": f"-CAST(u % {size} < 0 AS INT)",
    }[direction]
    return f"invoke(lambda u: u // {size} + {adjustment}, {units})"


def _round_decimal(direction: str, call: Call, value: Value, digits: int) -> Value:
    own = value.type
    assert isinstance(own, t.DecimalType)
    whole = own.precision - own.scale + 1
    scale = max(min(own.scale, digits), 0)
    result = decimals.bounded(max(whole, 1 - digits) if digits < 0 else whole + scale, scale)
    if digits >= own.scale or (direction == "round" and digits >= 0):
        return typed(value.sql, result)
    if own.scale - digits > 38:
        raise Unsupported(f"rounding to {digits} digits")
    steps = _rounded_units(direction, decimals.to_units(value.sql, own, own.scale), 10 ** (own.scale - digits))
    return Value(result, decimals.from_units(f"{steps} * CAST('{10 ** max(-digits, 0)}' AS HUGEINT)", result))


def _round_float(direction: str, call: Call, value: Value, digits: int) -> Value:
    """Spark rounds the number's shortest text. That differs from rounding its binary value only next to a tie."""
    if abs(digits) > 17:
        raise Unsupported(f"rounding a {value.type} to {digits} digits")
    scale = max(digits, 0) + 18
    as_text = typed("CAST($0 AS VARCHAR)", t.DecimalType(38, scale))
    exact = f"CAST(CAST({_round_decimal(direction, call, as_text, digits).sql} AS VARCHAR) AS DOUBLE)"
    scaled = f"abs($0) * 1e{digits}"
    template = (
        f"CASE WHEN NOT abs($0) < 1e{min(17 - digits, 37 - scale)} THEN $0 "
        f"WHEN {scaled} < 1e11 AND abs({scaled} % 1 - 0.5) > 0.001 THEN round($0, {digits}) + 0 ELSE {exact} END"
    )
    if digits < -1:
        template = template.replace("THEN $0 ", f"THEN round($0, {digits}) ", 1)
    return typed(call.fill(template, call.cast(value, t.DOUBLE)), value.type)


def _round(direction: str, call: Call, value: Value, places: Value) -> Value:
    digits = call.constant(places, "number of digits")
    if digits is None:
        return literal(None, _round(direction, call, value, literal(0)).type)
    if isinstance(value.type, t.DecimalType):
        return _round_decimal(direction, call, value, digits)
    if value.type in FLOATS:
        return _round_float(direction, call, value, digits)
    if digits >= 0:
        return value
    return call.cast(_round_decimal(direction, call, typed(value.sql, t.DecimalType(20, 0)), digits), value.type)


def _to_whole(direction: str, call: Call, value: Value) -> Value:
    if isinstance(value.type, t.DecimalType):
        whole = value.type.precision - value.type.scale + bool(value.type.scale)
        return typed(f"{direction}({value.sql})", decimals.bounded(whole, 0))
    if value.type in t.INTEGERS:
        return call.cast(value, t.BIGINT)
    rounded = Value(t.DOUBLE, f"{direction}({call.cast(value, t.DOUBLE).sql})")
    return call.cast(Value(t.DOUBLE, call.fill("CASE WHEN isnan($0) THEN 0 ELSE $0 END", rounded)), t.BIGINT)


def _to_scale(direction: str, call: Call, value: Value, places: Value) -> Value:
    exact = as_decimal(value.type) if is_numeric(value.type) else t.DecimalType(38, 18)
    return _round(direction, call, call.cast(value, exact), places)


for _name in ("round", "bround"):
    rule(_name, "numeric, int=0", partial(_round, _name))
for _name, _direction in {"ceil ceiling": "ceil", "floor": "floor"}.items():
    rule(_name, "numeric", partial(_to_whole, _direction))
    rule(_name, "numeric|string|void!, int!", partial(_to_scale, _direction))

_BUCKET = (
    "CASE WHEN $3 <= 0 OR $3 = 9223372036854775807 OR isnan($0) OR $1 = $2 OR NOT isfinite($1) OR NOT isfinite($2) "
    "THEN NULL WHEN CASE WHEN $1 < $2 THEN $0 < $1 ELSE $0 > $1 END THEN 0 "
    "WHEN CASE WHEN $1 < $2 THEN $0 >= $2 ELSE $0 <= $2 END THEN $3 + 1 "
    "ELSE CAST(trunc($3 * abs($0 - $1) / abs($2 - $1)) AS BIGINT) + 1 END"
)
rule("width_bucket", "double, double, double, bigint -> bigint", _BUCKET, strict=True)


@function("width_bucket", "months!, months!, months!, bigint")
@function("width_bucket", "duration!, duration!, duration!, bigint")
def _interval_bucket(call: Call, value: Value, low: Value, high: Value, count: Value) -> Value:
    amounts = [Value(t.BIGINT, intervals.amount(interval)) for interval in (value, low, high)]
    return call.apply("width_bucket", *amounts, count)
