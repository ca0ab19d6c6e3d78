"""Hex, Base64, character sets, URLs, digests and Spark's own hashes."""

from __future__ import annotations

import re
from functools import partial

from millpond.diagnostics import suggest
from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.rules.text_search import choose
from millpond.sql.spark.translation import decimals, intervals
from millpond.sql.spark.translation.values import Mistake, Value, identifier, literal, string

CHARSETS = ("us-ascii", "iso-8859-1", "utf-8", "utf-16be", "utf-16le", "utf-16", "utf-32")
_UNHEX = "CASE WHEN regexp_full_match($0, '[0-9a-fA-F]*') THEN unhex($0) END"
_UNBASE64 = (
    "invoke(lambda s: from_base64(s || repeat('=', -length(s) & 3)), regexp_replace($0, '[^A-Za-z0-9+/]', '', 'g'))"
)
_BASE64 = r"\s*(?:(?:[A-Za-z0-9+/]\s*){4})*(?:(?:[A-Za-z0-9+/]\s*){2}(?:=\s*=\s*)?|(?:[A-Za-z0-9+/]\s*){3}(?:=\s*)?)?"
_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_URL_START = rf"[a-z]+://(?:{_LABEL}\.)*[a-zA-Z](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?(?::\d{{1,5}})?"
_URL_CHARACTER = r"[\w.~!*(),;:@=+/-]|%[0-9a-fA-F]{2}"
_PLAIN_URL = f"{_URL_START}(?:[/?](?:{_URL_CHARACTER}|[&?])*)?(?:#(?:{_URL_CHARACTER}|[&?])*)?"
# In it, each `?` and `&` starts a pair of the query.
_URL_WITH_PAIRS = rf"{_URL_START}(?:/(?:{_URL_CHARACTER})*)?(?:\?(?:{_URL_CHARACTER}|&)*)?(?:#(?:{_URL_CHARACTER})*)?"
# The parts of a URL that fits `_PLAIN_URL`.
_URL_PARTS = {
    "PROTOCOL": "split_part($0, ':', 1)",
    "AUTHORITY": "regexp_extract($0, '^[a-z]+://([^/?#]*)', 1)",
    "HOST": "regexp_extract($0, '^[a-z]+://([^/?#:]*)', 1)",
    "PATH": "regexp_extract($0, '^[a-z]+://[^/?#]*([^?#]*)', 1)",
    "FILE": "regexp_extract($0, '^[a-z]+://[^/?#]*([^#]*)', 1)",
    "QUERY": r"substr(nullif(regexp_extract(split_part($0, '#', 1), '\?.*'), ''), 2)",
    "REF": "CASE WHEN contains($0, '#') THEN split_part($0, '#', 2) END",
}
_BINARY_FORMATS = {
    "hex": _UNHEX,
    "base64": f"CASE WHEN regexp_full_match($0, '{_BASE64}') THEN {_UNBASE64} END",
    "utf-8": "encode($0)",
    "utf8": "encode($0)",
}

rule("hex", "bigint|binary|string -> string", "hex($0)")
rule("unhex", "string -> binary", _UNHEX)
rule(
    "base64",
    "binary -> string",
    r"rtrim(regexp_replace(base64($0), '.{76}', '\0' || chr(13) || chr(10), 'g'), chr(13) || chr(10))",
)
rule("unbase64", "string -> binary", _UNBASE64)
rule("to_base32", "binary -> string", "_mp_to_base32($0)", slow="always")
rule("from_base32", "string -> binary", "_mp_from_base32($0)", slow="always")
rule(
    "conv",
    "string, int, int -> string",
    lambda call, *values: call.fill(f"_mp_conv($0, $1, $2, {call.mode.ansi})", *values),
    slow="always",
)
rule("url_encode", "string -> string", "replace(replace(replace(url_encode($0), '%20', '+'), '~', '%7E'), '%2A', '*')")


@function("?url_decode", "string -> string", slow="for text with a `%`")
def _url_decode(call: Call, text: Value) -> str:
    failure = "NULL" if call.mode.trying else "error('''' || $0 || ''' is not URL-encoded')"
    return call.fill(
        f"CASE WHEN contains($0, '%') THEN coalesce(_mp_url_decode($0), {failure}) ELSE replace($0, '+', ' ') END", text
    )


@function(
    "?parse_url",
    "string!void, string!void, string!void? -> string",
    slow="for a URL with a user, an IP address or unusual characters",
)
def _parse_url(call: Call, url: Value, part: Value, key: Value | None = None) -> str:
    slow = f"_mp_parse_url($0, $1, {not call.mode.lenient})"
    quick = _URL_PARTS.get(part.literal)
    if key is not None:
        value = "(_mp_regex_groups(query, '(&|^)' || $2 || '=([^&]*)', 2))[1]"
        slow = f"invoke(lambda query: CASE WHEN $1 = 'QUERY' THEN {value} END, {slow})"
        is_plain_key = part.literal == "QUERY" and re.fullmatch(r"[\w-]+", key.literal or "")
        pair = f"regexp_extract($0, '[?&]{key.literal}=[^&#]*')"
        quick = f"substr(nullif({pair}, ''), {len(key.literal) + 3})" if is_plain_key else None
    usual = _PLAIN_URL if key is None else _URL_WITH_PAIRS
    template = f"CASE WHEN regexp_full_match($0, '{usual}') THEN {quick} ELSE {slow} END" if quick else slow
    return call.fill(template, url, part, *filter(None, [key]))


@function("?to_binary", "string, string='hex' -> binary")
def _to_binary(call: Call, text: Value, format_: Value) -> str:
    name = (call.constant(format_, "format") or "").lower()
    if name not in _BINARY_FORMATS:
        if call.mode.trying or not name:
            return "NULL"
        raise Mistake(f"unknown format '{name}'", suggest(name, _BINARY_FORMATS, listing="the formats are"))
    failure = "NULL" if call.mode.trying else f"error('''' || $0 || ''' is not {name}')"
    return call.fill(f"coalesce({_BINARY_FORMATS[name]}, {failure})", text)


def _charset(call: Call, charset: Value) -> str:
    name = str(call.constant(charset, "character set")).lower()
    if name not in CHARSETS:
        raise Mistake(f"unknown character set '{name}'", suggest(name, CHARSETS, listing="the character sets are"))
    return name


@function("encode", "string, string -> binary", slow="unless it is UTF-8")
def _encode(call: Call, text: Value, charset: Value) -> str:
    name = _charset(call, charset)
    return f"encode({text.sql})" if name == "utf-8" else f"_mp_encode({text.sql}, {string(name)})"


@function("decode", "binary, string -> string", slow="with a character set other than UTF-8")
def _decode(call: Call, data: Value, charset: Value) -> str:
    name = _charset(call, charset)
    return f"decode({data.sql})" if name == "utf-8" else f"_mp_decode({data.sql}, {string(name)})"


rule("decode", "any, any, any, any...", choose)
for _name, (_of_binary, _of_string) in {
    "is_valid_utf8": ("TRY(decode($0)) IS NOT NULL", "true"),
    "validate_utf8": ("decode($0)", "$0"),
    "try_validate_utf8": ("TRY(decode($0))", "$0"),
    "make_valid_utf8": ("coalesce(TRY(decode($0)), _mp_mend_utf8($0))", "$0"),
}.items():
    _result = "boolean" if _name.startswith("is") else "string"
    rule(_name, f"binary! -> {_result}", _of_binary, strict=True)
    rule(_name, f"string -> {_result}", _of_string, strict=True)

rule("md5", "binary -> string", "md5($0)")
rule("sha sha1", "binary -> string", "sha1($0)")
rule("crc32", "binary -> bigint", "_mp_crc32($0)", slow="always")
rule("hmac", "binary, binary, string='SHA-256' -> binary", "_mp_hmac($0, $1, $2)", slow="always")


@function("sha2", "binary, int -> string", slow="unless it has 256 bits")
def _sha2(call: Call, data: Value, bits: Value) -> str:
    return f"sha256({data.sql})" if bits.literal in (0, 256) else f"_mp_sha2({data.sql}, {bits.sql})"


def _hashed(call: Call, algorithm: str, value: Value, seed: str) -> str:
    """Each value's hash is the seed of the next, and a null leaves the seed as it is."""
    match value.type:
        case t.StructType(fields):
            template = "$1"
            for name, type_ in fields:
                template = _hashed(call, algorithm, Value(type_, f"($0).{identifier(name)}"), template)
            return call.mode.fill(template, value, seed)
        case t.ArrayType(element):
            step = _hashed(call, algorithm, Value(element, "b.item"), "a.seed")
            blank = literal(None, element).sql
            items = "list_transform($0, lambda x: {'seed': CAST(0 AS BIGINT), 'item': x})"
            folded = (
                f"list_reduce({items}, lambda a, b: "
                f"{{'seed': {step}, 'item': {blank}}}, {{'seed': $1, 'item': {blank}}})"
            )
            return call.mode.fill(f"coalesce(({folded}).seed, $1)", value, seed)
        case t.MapType():
            raise Mistake("Spark does not hash maps", "hash sort_array(map_entries(...))")
    kind, sql = _hashable(value)
    return f"_mp_{algorithm}_{kind}({sql}, {seed})"


def _hashable(value: Value) -> tuple[str, str]:
    type_ = value.type
    sql = value.sql
    if isinstance(type_, t.DecimalType):
        units = decimals.to_units(sql, type_, type_.scale)
        return (
            ("long", f"CAST({units} AS BIGINT)")
            if type_.precision <= 18
            else ("bytes", f"_mp_twos_complement(CAST({units} AS VARCHAR))")
        )
    if isinstance(type_, t.IntervalType):
        return (
            ("int", f"CAST({intervals.amount(value)} AS INT)") if type_.in_months else ("long", intervals.amount(value))
        )
    forms: dict[t.DataType, tuple[str, str]] = {
        t.STRING: ("bytes", f"encode({sql})"),
        t.BINARY: ("bytes", sql),
        t.BIGINT: ("long", sql),
        t.FLOAT: ("float", sql),
        t.DOUBLE: ("double", sql),
        t.DATE: ("int", f"CAST({sql} - DATE '1970-01-01' AS INT)"),
        t.TIMESTAMP: ("long", f"epoch_us({sql})"),
        t.TIMESTAMP_NTZ: ("long", f"epoch_us({sql})"),
    }
    return forms.get(type_, ("int", f"CAST({sql} AS INT)"))


def _hash(algorithm: str, call: Call, *values: Value) -> str:
    seed = "CAST(42 AS BIGINT)"
    for value in values:
        seed = _hashed(call, algorithm, value, seed)
    return seed


rule("hash", "any, any... -> int", partial(_hash, "murmur"), slow="always, with NumPy")
rule("xxhash64", "any, any... -> bigint", partial(_hash, "xx"), slow="always, with NumPy")
