"""SQRL's own functions: vectors, text search, and the libraries that a script imports."""

from __future__ import annotations

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.rules.aggregates import collected
from millpond.sql.flink.rules.registry import FlinkCall, function, rule
from millpond.sql.flink.terms import Term, fill
from millpond.sql.trees import Node

LIBRARIES = ("math", "openai", "openai_async", "json", "vector", "text", "commons")
"""The functions of the last four need no import."""


def _total(items: str) -> str:
    return f"aggregate({items}, 0d, (total, x) -> total + x)"


_DOT = _total("zip_with({}, {}, (a, b) -> a * b)")
_COSINE = f"try_divide({_DOT.format('$0', '$1')}, sqrt({_DOT.format('$0', '$0')} * {_DOT.format('$1', '$1')}))"
rule("double_to_vector", "ARRAY -> VECTOR", lambda call, items: coerce(items, f.array(f.DOUBLE)).node)
rule("vector_to_double", "VECTOR -> ARRAY<DOUBLE>", "$0")
rule("cosine_similarity", "VECTOR, VECTOR -> DOUBLE?", _COSINE)
rule("cosine_distance", "VECTOR, VECTOR -> DOUBLE?", f"1 - {_COSINE}")
rule(
    "euclidean_distance", "VECTOR, VECTOR -> DOUBLE", f"sqrt({_total('zip_with($0, $1, (a, b) -> (a - b) * (a - b))')})"
)
rule("hash_columns", "ANY, ANY... -> STRING!", "md5(encode(to_json(struct($*)), 'UTF-8'))")


@function("center", "VECTOR -> VECTOR", "aggregate")
def _center(call: FlinkCall, vector: Term) -> Node:
    sums = "aggregate($0, transform(get($0, 0), x -> 0d), (sums, v) -> zip_with(sums, v, (a, b) -> a + b))"
    return fill(f"transform({sums}, x -> x / size($0))", collected(call, vector, nulls=False))


@function("text_search", "STRING, STRING, STRING... -> DOUBLE")
def _search(call: FlinkCall, query: Term, *texts: Term) -> Node:
    def words(text: Term | Node) -> Node:
        if not call.on_request:
            return fill("regexp_extract_all(lower($0), $1, 0)", text, r"\S+")
        found = fill("regexp_extract_all(lower($0), $1, 0)", text, r"[\p{L}\p{N}]+")
        return fill("transform($0, word -> regexp_replace(word, $1, $2))", found, r"^(.{2,}[^s])s\z", "$1")

    wanted = words(query)
    present = words(fill("concat_ws(' ', $*)", *texts))
    if call.on_request:  # Every word has to be there, and each time that all are counts a tenth.
        times = "array_min(transform($0, word -> size(filter($1, other -> other = word))))"
        return fill(f"coalesce({times}, 0) / 10d", wanted, present)
    return fill(
        "coalesce(try_divide(size(filter($0, word -> array_contains($1, word))), size($0)), 0d)", wanted, present
    )


def _math(name: str, signature: str, template: str) -> None:
    rule(name, f"{signature} -> DOUBLE?", template, library="math")


def _exponent(value: str) -> str:
    """The power of two at or below a size. The logarithm alone may round up to the next."""
    guess = f"power(2d, floor(log2({value})))"
    return f"if({guess} > {value}, {guess} / 2, {guess})"


def _series(count: str, first: str, step: str) -> str:
    """The sum of terms 0 to `count`, given the logarithm of the first, and of each one's ratio to the one before."""
    start = f"named_struct('log', {first}, 'sum', exp({first}))"
    following = f"named_struct('log', s.log + {step}, 'sum', s.sum + exp(s.log + {step}))"
    return f"aggregate(filter(sequence(0, {count}), k -> k > 0), {start}, (s, k) -> {following}, s -> least(s.sum, 1d))"


_ULP = f"greatest({_exponent('abs($0)')} * power(2d, -52), 4.9e-324)"
_INWARD = f"if(abs($0) = {_exponent('abs($0)')} AND ($1 > $0) <> ($0 > 0), 0.5d, 1d)"
_Z = "(($2 - $0) / $1)"
_ODD_POWERS = (
    f"aggregate(sequence(1, 200), named_struct('term', {_Z}, 'sum', {_Z}), (s, k) -> named_struct("
    f"'term', s.term * {_Z} * {_Z} / (2 * k + 1), 'sum', s.sum + s.term * {_Z} * {_Z} / (2 * k + 1)), s -> s.sum)"
)
for _name in ("cbrt", "expm1", "log1p"):
    _math(_name, "DOUBLE", f"{_name}($0)")
_math("hypot", "DOUBLE, DOUBLE", "hypot($0, $1)")
_math("copy_sign", "DOUBLE, DOUBLE", "CASE WHEN $1 < 0 THEN negative(abs($0)) WHEN $1 >= 0 THEN abs($0) END")
_math("scalb", "DOUBLE, INT", "$0 * power(2d, $1)")
_math("ulp", "DOUBLE", f"CASE WHEN $0 IS NOT NULL THEN {_ULP} END")
_math("next_after", "DOUBLE, DOUBLE", f"$0 + sign($1 - $0) * greatest({_ULP} * {_INWARD}, 4.9e-324)")
_math("exponential_distribution", "DOUBLE, DOUBLE", "if($1 <= 0, 0d, 1 - exp(negative($1) / $0))")
_math(
    "normal_distribution",
    "DOUBLE, DOUBLE, DOUBLE",
    f"if(abs({_Z}) > 8, if({_Z} > 0, 1d, 0d), 0.5d + {_ODD_POWERS} * exp({_Z} * {_Z} / -2) / sqrt(2 * pi()))",
)
_math("poisson_distribution", "DOUBLE, INT", f"if($1 < 0, 0d, {_series('$1', 'negative($0)', 'ln($0 / k)')})")
_math(
    "binomial_distribution",
    "INT, DOUBLE, INT",
    "CASE WHEN $2 < 0 THEN 0d WHEN $2 >= $0 OR $1 = 0 THEN 1d WHEN $1 = 1 THEN 0d "
    f"ELSE {_series('$2', '$0 * ln(1 - $1)', 'ln(($0 - k + 1) / k * $1 / (1 - $1))')} END",
)

# These call a remote model. A table that uses one is refused if anything needs it.
rule("vector_embed", "STRING, STRING -> VECTOR?", None, library="openai")
rule("completions", "STRING, STRING, ANY... -> STRING?", None, library="openai")
rule("extract_json", "STRING, STRING, ANY... -> STRING?", None, library="openai")
