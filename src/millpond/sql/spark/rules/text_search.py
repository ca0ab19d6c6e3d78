"""Finding, cutting, comparing and masking text."""

from __future__ import annotations

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation.casts import unify
from millpond.sql.spark.translation.values import Mistake, Value, literal

_ASCII = "strlen($0) + strlen($1) = length($0) + length($1)"
_NO_BINARY = "string!numeric|boolean|date|timestamp|timestamp_ntz|months|duration|void"
_NOT_ASCII = "for text that is not ASCII"

rule("instr", "string, string -> int", "strpos($0, $1)")
rule("instr", "string, string, int, int=1 -> int", "_mp_instr($0, $1, $2, $3)", slow="with a start")
rule("locate position", "string, string -> int", "strpos($1, $0)")
rule(
    "locate position",
    "string, string, int -> int",
    "CASE WHEN $2 IS NULL THEN 0 WHEN $0 || $1 IS NULL THEN NULL WHEN $2 < 1 THEN 0 WHEN $0 = '' THEN 1 "
    "ELSE coalesce(nullif(strpos(substring($1, $2), $0), 0) + CAST($2 AS BIGINT) - 1, 0) END",
)
rule(
    "find_in_set",
    "string, string -> int",
    "coalesce(list_position(string_split($1, ','), $0), 0)",
    strict=True,
)
rule(
    "split_part",
    "string, string, int -> string",
    "CASE WHEN $2 = 0 THEN error('split_part counts from 1, not from 0') "
    "ELSE coalesce(list_extract(CASE WHEN $1 = '' THEN [$0] ELSE string_split($0, $1) END, $2), '') END",
    strict=True,
)
rule(
    "substring_index",
    "string, string, int -> string",
    "CASE WHEN $1 = '' OR $2 = 0 THEN '' WHEN length($1) > 1 THEN _mp_substring_index($0, $1, $2) "
    "ELSE invoke(lambda l: list_reduce(CASE WHEN $2 > 0 THEN l[:$2] ELSE l[greatest(len(l) + $2 + 1, 1):] END, "
    "lambda a, b: a || $1 || b), string_split($0, $1)) END",
    strict=True,
    slow="with a delimiter of several characters",
)
rule("translate", "string, string, string -> string", "translate($0, $1, $2)")
rule("quote", "string -> string", r"'''' || replace($0, '''', '\''') || ''''")
rule("soundex", "string!void -> string", "_mp_soundex($0)", slow="always")
_DISTANCE = f"CASE WHEN {_ASCII} THEN levenshtein($0, $1) ELSE _mp_levenshtein($0, $1) END"
rule("levenshtein", "string, string -> int", _DISTANCE, slow=_NOT_ASCII)
rule(
    "levenshtein",
    "string, string, int -> int",
    f"invoke(lambda d: CASE WHEN d <= $2 THEN d WHEN d > $2 THEN -1 END, {_DISTANCE})",
    slow=_NOT_ASCII,
)
rule("jaro_winkler_similarity", "string, string -> double", "_mp_jaro_winkler($0, $1)", slow="always")
rule(
    "luhn_check",
    "string -> boolean",
    r"CASE WHEN regexp_full_match($0, '\d+') THEN list_sum(list_transform(string_split(reverse($0), ''), lambda d, i: "
    "CASE WHEN i % 2 = 1 THEN d::INT ELSE d::INT * 2 % 10 + d::INT // 5 END)) % 10 = 0 WHEN $0 IS NOT NULL "
    "THEN false END",
)


@function("initcap", "string -> string")
def _initcap(call: Call, text: Value) -> str:
    first = Value(t.STRING, "w[1]")
    word = Value(t.STRING, "w")
    rest = f"substring({call.apply('lower', word).sql}, CASE WHEN w[1] = 'İ' THEN 3 ELSE 2 END)"
    titled = f"invoke(lambda u: u[1] || lower(u[2:]), {call.apply('upper', first).sql}) || {rest}"
    return f"list_aggregate(list_transform(string_split({text.sql}, ' '), lambda w: {titled}), 'string_agg', ' ')"


@function("overlay", f"{_NO_BINARY}, {_NO_BINARY}, int, int=-1 -> string")
@function("overlay", "binary!, binary!, int, int=-1 -> binary")
def _overlay(call: Call, *values: Value) -> str:
    text = Value(values[0].type, "$0")
    insert = Value(values[0].type, "$1")
    size = f"CASE WHEN $3 >= 0 THEN $3 WHEN $3 < 0 THEN {call.apply('length', insert).sql} END"
    head = call.apply("substring", text, literal(1), Value(t.INT, "($2 - 1)"))
    tail = call.apply("substring", text, Value(t.INT, f"($2 + {size})"))
    return call.fill(f"{head.sql} || $1 || {tail.sql}", *values)


@function("mask", "string!void, string!void='X', string!void='x', string!void='n', string!void=None -> string")
def _mask(call: Call, text: Value, *marks: Value) -> str:
    letters = [call.constant(mark, "masking character") for mark in marks]
    if any(letter is not None and len(letter) != 1 for letter in letters):
        raise Mistake("mask takes one character, or NULL, for each kind of character")
    upper, lower, digit, other = (literal(letter).sql if letter else "c" for letter in letters)
    masked = (
        rf"CASE WHEN regexp_matches(c, '\p{{Lu}}') THEN {upper} WHEN regexp_matches(c, '[\p{{Ll}}ªº]') THEN {lower} "
        rf"WHEN regexp_matches(c, '\p{{Nd}}') THEN {digit} ELSE {other} END"
    )
    return f"array_to_string(list_transform(string_split({text.sql}, ''), lambda c: {masked}), '')"


@function("elt", "int, string|binary, string|binary...")
def _elt(call: Call, index: Value, *choices: Value) -> Value:
    kind = t.BINARY if all(choice.type == t.BINARY for choice in choices) else t.STRING
    whens = " ".join(f"WHEN $0 = {number} THEN ${number}" for number in range(1, len(choices) + 1))
    template = f"(CASE {whens} ELSE FAIL('elt has {len(choices)} choice(s), and the index is ' || $0) END)"
    return Value(kind, call.fill(template, index, *(call.cast(choice, kind) for choice in choices)))


def choose(call: Call, value: Value, *pairs: Value) -> Value:
    """The form of `decode` that compares a value with each of several."""
    *results, default = unify([*pairs[1::2], pairs[-1] if len(pairs) % 2 else literal(None, t.STRING)], call.mode)
    tests = (call.apply("<=>", value, search).sql for search in pairs[::2])
    whens = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=False))
    return Value(default.type, f"(CASE {whens} ELSE {default.sql} END)")
