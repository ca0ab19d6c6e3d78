"""JSON. DuckDB reads the documents on which its parser agrees with Spark's, and Python the others."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from millpond.diagnostics import ProjectError
from millpond.sql import types as t
from millpond.sql.ddl import parse_schema, parse_type
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import json_shortcuts
from millpond.sql.spark.translation.casts import make_struct
from millpond.sql.spark.translation.coercion import FLOATS, NESTED, is_numeric
from millpond.sql.spark.translation.values import (
    Mistake,
    Unsupported,
    Value,
    identifier,
    literal,
    string,
    typed,
)

# DuckDB also takes a trailing comma, `nan` and `inf`.
_PLAIN = r"json_valid($0) AND NOT regexp_matches($0, '(?i),\s*[\]}]|(?:^|[:,\[])\s*-?(?:nan|inf)')"
# Of two members with one name, DuckDB takes the first and Spark the last.
_UNIQUE = "invoke(lambda k: list_unique(k) = len(k), json_keys($0))"
_UNIQUE_INSIDE = "len(list_filter(json_keys($0, '$..*'), lambda k: list_unique(k) < len(k))) = 0"
_SLOW = "for a document that is malformed, or has values of other types than those asked for"
PATTERN_OPTIONS: dict[t.DataType, str] = {
    t.DATE: "dateformat",
    t.TIMESTAMP: "timestampformat",
    t.TIMESTAMP_NTZ: "timestampntzformat",
}
PATTERNS = {
    t.DATE: "yyyy-MM-dd",
    t.TIMESTAMP: "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    t.TIMESTAMP_NTZ: "yyyy-MM-dd'T'HH:mm:ss.SSS",
}
Options = dict[str, str]

for _name, _result, _kind, _native, _slow in (
    ("json_array_length", "int", "ARRAY", "json_array_length", "_mp_json_length"),
    ("json_object_keys", "array<string>", "OBJECT", "json_keys", "_mp_json_keys"),
):
    _template = (
        f"CASE WHEN {_PLAIN} THEN CASE WHEN json_type($0) = '{_kind}' THEN {_native}($0) END ELSE {_slow}($0) END"
    )
    rule(_name, f"string!void -> {_result}", _template, slow="for a malformed document")


def _quickly(doubts: str, native: str, careful: str) -> str:
    """A template that trusts DuckDB with a document in which the expression `doubts` finds nothing."""
    return f"coalesce(CASE WHEN NOT regexp_matches($0, {string(doubts)}) THEN TRY({native}) END, {careful})"


def _scalar_at(call: Call, document: Value, pointer: str, slow: str, argument: Value) -> str:
    """Text, whole numbers and booleans are the same in both parsers."""
    fraction = call.cast(Value(t.DOUBLE, "CAST(j AS DOUBLE)"), t.STRING).sql
    # Where a name is repeated, Spark goes on to look in its later members.
    repeated = [
        f"invoke(lambda k: list_unique(k) < len(k), json_keys($0, {string(pointer[: step.start()])}))"
        for step in re.finditer(r'\."[^"]*"(?!\Z)', pointer)
    ]
    missing = f"CASE WHEN {' OR '.join(repeated)} THEN {slow}($0, $1) END" if repeated else "NULL"
    native = (
        f"invoke(lambda j: CASE WHEN j IS NULL THEN {missing} "
        "WHEN json_type(j) IN ('VARCHAR', 'BIGINT', 'UBIGINT', 'BOOLEAN') "
        "THEN j ->> '$' WHEN json_type(j) = 'DOUBLE' AND contains(j, '.') AND abs(CAST(j AS DOUBLE)) < 1e18 "
        f"THEN {fraction} "
        f"ELSE {slow}($0, $1) END, json_extract($0, {string(pointer)}))"
    )
    usual = f"CASE WHEN {_PLAIN} THEN {_UNIQUE} END" if call.name == "json_tuple" else _PLAIN
    return call.fill(f"CASE WHEN {usual} THEN {native} ELSE {slow}($0, $1) END", document, argument)


@function(
    "get_json_object",
    "string!void, string!void -> string",
    slow="for an object, an array, `[*]` or a malformed document",
)
def _get(call: Call, document: Value, path: Value) -> str:
    if path.literal and re.fullmatch(r"\$(?:\.[\w-]+|\[\d{1,9}\])+", path.literal):
        pointer = re.sub(r"\.([\w-]+)", r'."\1"', path.literal)
        careful = _scalar_at(call, Value(t.STRING, "$0"), pointer, "_mp_json_path", path)
        if path.literal.endswith("]"):
            return call.fill(careful, document)
        doubts = json_shortcuts.doubts_about_scalar(path.literal.rpartition(".")[2])
        return call.fill(_quickly(doubts, f"json_extract_string($0, {string(pointer)})", careful), document)
    return f"_mp_json_path({document.sql}, {path.sql})"


@function(
    "json_tuple",
    "string!, string!, string!...",
    kind="generator",
    slow="for an object, an array or a malformed document",
)
def _json_tuple(call: Call, document: Value, *keys: Value) -> Value:
    def cell(key: Value) -> str:
        if key.literal and re.fullmatch(r"[\w -]+", key.literal):
            return _scalar_at(call, document, f'$."{key.literal}"', "_mp_json_field", key)
        return f"_mp_json_field({document.sql}, {key.sql})"

    return call.apply("array", make_struct([(f"c{i}", Value(t.STRING, cell(key))) for i, key in enumerate(keys)]))


def read_options(call: Call, options: Value | None, *known: str) -> Options:
    if (written := call.constant(options, "options") if options else {}) is None:
        raise Mistake(f"the options of {call.name} cannot be NULL")
    given = {name.lower(): value for name, value in written.items()}
    for name, value in given.items():
        if name not in (*known, *PATTERN_OPTIONS.values()) and (name, str(value).upper()) != ("mode", "PERMISSIVE"):
            raise Unsupported(f"the option {name} of {call.name}")
    return given


@function("to_json", "struct|array|map|variant!, map<string,string>? -> string")
def _to_json(call: Call, value: Value, options: Value | None = None) -> str:
    return _json_text(call, value, read_options(call, options, "ignorenullfields", "sortkeys"))


def _json_text(call: Call, value: Value, options: Options) -> str:
    """Null for a null."""
    type_ = value.type
    if isinstance(type_, NESTED):
        return call.mode.fill(f"CASE WHEN $0 IS NOT NULL THEN {_nested_json(call, type_, options)} END", value)
    if type_ in t.DATETIMES:
        time = call.cast(value, t.TIMESTAMP) if type_ == t.DATE else value
        pattern = literal(options.get(PATTERN_OPTIONS[type_], PATTERNS[type_]))
        text = Call(call.name, call.mode._replace(zone="UTC") if type_ == t.TIMESTAMP_NTZ else call.mode)
        return f"CAST(to_json({text.apply('date_format', time, pattern).sql}) AS VARCHAR)"
    if type_ == t.VARIANT:
        return f"_mp_variant_json({value.sql}, {string(call.mode.zone)})"
    if type_ == t.BINARY:
        return f"('\"' || base64({value.sql}) || '\"')"
    written = Call(call.name, call.mode._replace(ansi=False)).cast(value, t.STRING)
    if type_ in FLOATS:
        return rf"""regexp_replace({written.sql}, 'NaN|-?Infinity', '"\0"')"""
    return written.sql if is_numeric(type_) or type_ == t.BOOLEAN else f"CAST(to_json({written.sql}) AS VARCHAR)"


def _nested_json(call: Call, type_: t.DataType, options: Options) -> str:
    def part(member: t.DataType, sql: str) -> str:
        return f"coalesce({_json_text(call, Value(member, sql), options)}, 'null')"

    def joined(items: str, each: str) -> str:
        return f"coalesce(list_aggregate(list_transform({items}, lambda x: {each}), 'string_agg', ','), '')"

    sorts = options.get("sortkeys", "").lower() == "true"
    if isinstance(type_, t.ArrayType):
        return f"'[' || {joined('$0', part(type_.element, 'x'))} || ']'"
    if isinstance(type_, t.MapType):
        if type_.key not in (t.STRING, t.BOOLEAN, t.VOID, *t.INTEGERS) or (sorts and type_.key != t.STRING):
            raise Unsupported(f"to_json of a map with keys of type {type_.key}")
        entry = f"to_json(CAST(x.key AS VARCHAR)) || ':' || {part(type_.value, 'x.value')}"
        return f"'{{' || {joined('list_sort(map_entries($0))' if sorts else 'map_entries($0)', entry)} || '}}'"
    assert isinstance(type_, t.StructType)
    members = ["NULL"]
    for name, member in sorted(type_, key=lambda field: field.name) if sorts else type_:
        field = f"($0).{identifier(name)}"
        keeps = options.get("ignorenullfields", "").lower() == "false"
        text = part(member, field) if keeps else _json_text(call, Value(member, field), options)
        members.append(f"{string(json.dumps(name, ensure_ascii=False) + ':')} || {text}")
    return f"'{{' || concat_ws(',', {', '.join(members)}) || '}}'"


def read_schema(call: Call, ddl: Value) -> t.DataType:
    text = call.constant(ddl, "schema") or ""
    if text.lstrip().startswith("{"):
        raise Unsupported("a schema that is written as JSON")
    if re.search(r"(?i)(?:^|[\w`]\s+|[:<]\s*|,\s*(?=variant\s*>))variant\s*(?:[,>]|\Z)", text):
        raise Unsupported(f"a variant in the schema of {call.name}, in place of parse_json,")
    try:
        return parse_schema(text)
    except ProjectError:
        if not re.match(r"(?i)\s*(array|map)\s*<", text):
            raise
    return parse_type(text)


@function("from_json", "string!void, string, map<string,string>?", slow=_SLOW)
def _from_json(call: Call, document: Value, schema: Value, options: Value | None = None) -> Value:
    target = read_schema(call, schema)
    if isinstance(target, t.StructType) and "_corrupt_record" in target.names:
        raise Unsupported("the field _corrupt_record of from_json")
    ddl = string(t.spark_ddl(target))
    shape = string(json.dumps(_shape(target)))
    unique = f"{_UNIQUE} AND {_UNIQUE_INSIDE}" if _has_inner_objects(target) else _UNIQUE
    fits = f"CASE WHEN {_PLAIN} THEN {unique} AND _mp_json_fits(CAST(json_structure($0) AS VARCHAR), {ddl}) END"
    template = f"from_json(CASE WHEN {fits} THEN $0 ELSE _mp_json_fitted($0, {ddl}) END, {shape})"
    if doubts := json_shortcuts.doubts_about_struct(target):
        template = _quickly(doubts, f"from_json($0, {shape})", template)
    read = call.fill(template, document)
    reader = partial(_from_text, call, read_options(call, options))
    return typed(read, target) if _as_read(target) == target else converted_leaves(call, read, target, reader)


def _has_inner_objects(type_: t.DataType) -> bool:
    match type_:
        case t.StructType(fields):
            return any(t.holds(member, t.StructType, t.MapType) for _, member in fields)
        case t.ArrayType(member) | t.MapType(_, member):
            return t.holds(member, t.StructType, t.MapType)
    return False


def _shape(type_: t.DataType) -> Any:
    """What DuckDB is asked to read. Dates, times and binaries come as text."""
    match type_:
        case t.StructType(fields):
            return {name: _shape(member) for name, member in fields}
        case t.ArrayType(element):
            return [_shape(element)]
        case t.MapType(key, _) if key != t.STRING:
            raise Mistake("the keys of a map in JSON are strings")
        case t.IntervalType():
            raise Unsupported("reading an interval from JSON")
    return t.duckdb_type(_as_read(type_))


def _as_read(type_: t.DataType) -> t.DataType:
    match type_:
        case t.StructType(fields):
            return t.StructType(tuple(t.Field(name, _as_read(member)) for name, member in fields))
        case t.ArrayType(element):
            return t.ArrayType(_as_read(element))
        case t.MapType(key, item):
            return t.MapType(key, _as_read(item))
    return t.STRING if type_ in (*t.DATETIMES, t.BINARY) else type_


def converted_leaves(call: Call, sql: str, target: t.DataType, reader: Callable[[t.DataType], str]) -> Value:
    """Gives the scalars inside a value their types. `reader` has the template for each type, or else `$0`."""
    match target:
        case t.StructType(fields):
            parts = [(name, converted_leaves(call, f"($0).{identifier(name)}", kind, reader)) for name, kind in fields]
            template = f"CASE WHEN $0 IS NOT NULL THEN {make_struct(parts).sql} END"
        case t.ArrayType(element):
            template = f"list_transform($0, lambda x: {converted_leaves(call, 'x', element, reader).sql})"
        case t.MapType(_, item):
            items = converted_leaves(call, "map_values($0)", t.ArrayType(item), reader)
            template = f"map(map_keys($0), {items.sql})"
        case _:
            template = reader(target)
    return typed(call.mode.fill(template, sql), target)


def time_from_text(call: Call, target: t.DataType, options: Options) -> str:
    """A template that reads `$0` by the pattern in the options, or else as a cast does. It gives null for a failure."""
    text = Value(t.STRING, "$0")
    lenient = Call(call.name, call.mode.tried())
    if pattern := options.get(PATTERN_OPTIONS[target]):
        return lenient.apply(f"to_{target}", text, literal(pattern)).sql
    return lenient.cast(text, target).sql


def _from_text(call: Call, options: Options, target: t.DataType) -> str:
    if target == t.BINARY:
        return "TRY(from_base64($0))"
    if target not in t.DATETIMES:
        return "$0"
    parsed = time_from_text(call, target, options)
    if target == t.DATE:
        days = "CASE WHEN regexp_full_match($0, '-?[0-9]+') THEN TRY(DATE '1970-01-01' + CAST($0 AS INT)) END"
        return f"coalesce({parsed}, {days})"
    if target == t.TIMESTAMP_NTZ:
        return parsed
    return f"CASE WHEN $0 LIKE '@%' THEN TRY(make_timestamptz(CAST($0[2:] AS BIGINT) * 1000000)) ELSE {parsed} END"


@function("schema_of_json", "string!void, map<string,string>?")
def _schema_of_json(call: Call, document: Value, options: Value | None = None) -> Value:
    read_options(call, options)
    try:
        sample = json.loads(call.constant(document, "document"), object_pairs_hook=_members)
    except (ValueError, TypeError, RecursionError):
        raise Unsupported("schema_of_json of anything but standard JSON") from None
    return literal(_inferred([sample]))


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise Unsupported("schema_of_json of an object with a repeated name")
    return members


def _inferred(samples: list[Any]) -> str:
    """The DDL of the type that holds all of them."""
    samples = [sample for sample in samples if sample is not None and sample != ""]
    kinds = set(map(type, samples))
    if kinds == {list}:
        return f"ARRAY<{_inferred([item for sample in samples for item in sample])}>"
    if kinds == {dict}:
        names = sorted({name for sample in samples for name in sample})
        if not names:
            raise Unsupported("schema_of_json of an empty object")
        quoted = (name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else t.backticks(name) for name in names)
        types = (_inferred([sample.get(name) for sample in samples]) for name in names)
        return f"STRUCT<{', '.join(f'{name}: {type_}' for name, type_ in zip(quoted, types, strict=True))}>"
    if kinds == {int}:
        if not all(-(2**63) <= sample < 2**63 for sample in samples):
            raise Unsupported("schema_of_json of a number that is beyond bigint")
        return "BIGINT"
    if kinds == {bool}:
        return "BOOLEAN"
    return "DOUBLE" if kinds in ({float}, {int, float}) else "STRING"
