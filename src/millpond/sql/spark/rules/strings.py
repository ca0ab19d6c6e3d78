"""Text and binary values."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation.casts import unify
from millpond.sql.spark.translation.values import Mistake, Value, literal

# Java maps some letters to several, such as ß to SS, and a final sigma to ς. DuckDB maps one to one.
_CANDIDATES = "ßŉǰΐΰև" + "".join(map(chr, [*range(0x1E96, 0x1E9B), *range(0x1F50, 0x2000), *range(0xFB00, 0xFB18)]))
_EXPANDING = "".join(letter for letter in _CANDIDATES if len(letter.upper()) > 1)
_EXPANDED = f"nullif(split_part('{' '.join(_EXPANDING).upper()}', ' ', strpos('{_EXPANDING}', c)), '')"
rule(
    "upper ucase",
    "string -> string",
    "CASE WHEN strlen($0) = length($0) OR NOT regexp_matches($0, '[ßŉǰΐΰևẖ-ẚὐ-ῼﬀ-ﬗ]') THEN upper($0) "
    f"ELSE list_aggregate(list_transform(string_split($0, ''), lambda c: coalesce({_EXPANDED}, upper(c))), "
    "'string_agg', '') END",
)
_IGNORED = r"\pM.:''’·"
_FINAL_SIGMA = (
    rf"regexp_replace(replace($0, 'İ', 'i̇'), "
    rf"'(\pL[{_IGNORED}]*)Σ([{_IGNORED}]*(?:[^\pL{_IGNORED}]|\z))', '\1ς\2', 'g')"
)
_LOWER = f"lower(CASE WHEN strlen($0) = length($0) THEN $0 ELSE {_FINAL_SIGMA} END)"
rule("lower lcase", "string -> string", _LOWER)
rule("length len char_length character_length", "binary! -> int", "octet_length($0)")
rule("length len char_length character_length", "string -> int", "length($0)")
rule("octet_length", "binary! -> int", "octet_length($0)")
rule("octet_length", "string -> int", "strlen($0)")
rule("bit_length", "binary! -> int", "octet_length($0) * 8")
rule("bit_length", "string -> int", "strlen($0) * 8")
for _name in ("trim", "ltrim", "rtrim"):
    rule(_name, "string -> string", f"{_name}($0, ' ')")
    rule(_name, "string, string -> string", f"{_name}($1, $0)")
rule("btrim", "string, string=' ' -> string", "trim($0, $1)")
rule("replace", "string, string, string='' -> string", "replace($0, $1, $2)")
rule("repeat", "string, int -> string", "repeat($0, $1)")
rule("space", "int -> string", "repeat(' ', $0)")
rule("ascii", "string -> int", "greatest(unicode($0), 0)", strict=True)
rule("chr char", "bigint -> string", "CASE WHEN $0 < 0 THEN '' ELSE chr(CAST($0 % 256 AS INT)) END")
rule("left", "binary!, int", lambda call, data, size: call.apply("substring", data, literal(1), size))
rule("left", "string, int -> string", "left($0, greatest($1, 0))", strict=True)
rule("right", "string, int -> string", "right($0, greatest($1, 0))", strict=True)
for _name, _own in {"contains": "contains", "startswith": "starts_with", "endswith": "ends_with"}.items():
    _spaced = "regexp_replace(hex(${}), '..', '<\\0', 'g')"
    rule(_name, "binary!, binary! -> boolean", f"{_own}({_spaced.format(0)}, {_spaced.format(1)})")
    rule(_name, "string, string -> boolean", f"{_own}($0, $1)")


@function("substring substr", "string|binary, int, int=2147483647 -> $0")
def _substring(call: Call, text: Value, start: Value, length: Value) -> str:
    if text.type == t.STRING and (start.literal or 0) > 0 and length.literal is not None and length.literal >= 0:
        return f"substring({text.sql}, {start.sql}, {length.sql})"
    size = "length($0)" if text.type == t.STRING else "octet_length($0)"
    first = f"CASE WHEN $1 > 0 THEN $1 - 1 WHEN $1 < 0 THEN {size} + $1 WHEN $1 = 0 THEN 0 END"
    piece = "array_slice($0, greatest(i, 0) + 1, greatest(CAST(i AS BIGINT) + $2, 0))"
    return call.fill(
        f"invoke(lambda i: CASE WHEN i + CAST($2 AS BIGINT) IS NOT NULL THEN {piece} END, {first})", text, start, length
    )


@function("concat", "any...")
def _concat(call: Call, *values: Value) -> Value:
    if any(isinstance(value.type, t.ArrayType) for value in values):
        if any(value.type == t.VOID for value in values):
            raise Mistake("concat cannot join an array and a NULL of no type", "cast the NULL")
        arrays = unify(values, call.mode)
        places = [f"${index}" for index in range(len(arrays))]
        present = " AND ".join(f"{place} IS NOT NULL" for place in places)
        return Value(
            arrays[0].type, call.fill(f"(CASE WHEN {present} THEN list_concat({', '.join(places)}) END)", *arrays)
        )
    if any(isinstance(value.type, t.MapType | t.StructType) for value in values):
        raise Mistake("concat takes strings, binaries or arrays")
    target = t.BINARY if values and all(value.type == t.BINARY for value in values) else t.STRING
    parts = [call.cast(value, target).sql for value in values or [literal("")]]
    return Value(target, f"CAST({' || '.join(parts)} AS {t.duckdb_type(target)})")


@function("concat_ws", "string, string|array<string>... -> string")
def _concat_ws(call: Call, separator: Value, *values: Value) -> str:
    def joined(array: Value) -> str:
        if separator.literal is not None:
            return f"list_aggregate({array.sql}, 'string_agg', {separator.sql})"
        template = "list_reduce(nullif(list_filter($1, lambda x: x IS NOT NULL), []), lambda a, b: a || $0 || b)"
        return call.fill(template, separator, array)

    parts = [value.sql if value.type == t.STRING else joined(value) for value in values]
    return f"concat_ws({separator.sql}, {', '.join(parts) or 'NULL'})"


def _pad(name: str, call: Call, text: Value, length: Value, padding: Value | None = None) -> str:
    template = f"CASE WHEN $2 = '' THEN left($0, greatest($1, 0)) ELSE {name}($0, greatest($1, 0), $2) END"
    template = f"CASE WHEN $1 IS NOT NULL THEN {template} END"
    if text.type == t.STRING:
        return call.fill(template, text, length, padding or literal(" "))
    digits = f"hex({padding.sql})" if padding else "'00'"
    return f"unhex({call.fill(template, f'hex({text.sql})', f'({length.sql} * 2)', digits)})"


for _name in ("lpad", "rpad"):
    rule(_name, "binary!, int, binary!? -> binary", partial(_pad, _name))
    rule(_name, "string, int, string? -> string", partial(_pad, _name))
