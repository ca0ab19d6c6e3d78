"""Flink's JSON functions, which work on text, and SQRL's JSONB functions. JSONB is held as compact JSON text."""

from __future__ import annotations

import re

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import cast, coerce
from millpond.sql.flink.rules.aggregates import collected
from millpond.sql.flink.rules.operators import EPOCH
from millpond.sql.flink.rules.registry import FlinkCall, function, rule
from millpond.sql.flink.terms import Refusal, Term, fill
from millpond.sql.trees import Node

_STEP = re.compile(r"\.([^.\[\]'*\s]+)|\.?\['([^'?]+)'\]|\[(\d+)\]")
_STRING = r'"((?:[^"\\]|\\.)*)"'
_UNWRAPPED = "nullif(left(substring({0}, 2), length({0}) - 2), '')"
_PARSED = _UNWRAPPED.format("get_json_object(concat('[', $0, ']'), '$')")


def _written(value: Term | Node) -> Node:
    """The JSON text of a value, also of null."""
    if isinstance(value, Term):
        if value.type.kind == "JSONB" or value.node.meta.get("json"):
            return fill("coalesce($0, 'null')", value)
        if value.type.kind == "NULL":
            return fill("'null'")
        if value.type.kind in f.TIMESTAMPS:
            value = _iso_8601(value)
        elif value.type.holds("ROW"):
            return fill(_UNWRAPPED.format("to_json(array($0), map('ignoreNullFields', 'false'))"), value)
    return fill(_UNWRAPPED.format("to_json(array($0))"), value)


def _iso_8601(time: Term) -> Node:
    """With no zeros at the end of the fraction. An instant is in UTC."""
    is_instant = time.type.kind == "TIMESTAMP_LTZ"
    clock = fill(f"{EPOCH} + INTERVAL '0.000001' SECOND * unix_micros($0)", time) if is_instant else time
    text = fill("date_format($0, $1)", clock, "yyyy-MM-dd'T'HH:mm:ss.SSSSSS")
    return fill("concat(regexp_replace($0, $1, ''), $2)", text, r"\.?0*\z", "Z" if is_instant else "")


def _result(call: FlinkCall, node: Node) -> Term:
    node.meta["json"] = True  # One constructor inside another nests, and is not quoted.
    return Term(node, (f.JSONB if call.name.startswith("jsonb") else f.STRING).or_null(False))


def _path(call: FlinkCall, path: Term, mark: str = "") -> str:
    written = re.sub(r"^(lax|strict) +", "", call.constant(path, "path").strip())
    if not written.startswith("$") or _STEP.sub("", written[1:]):
        raise Refusal(f"the JSON path '{written}' is not supported", "use names and positions, as in '$.a.b[0]'")
    steps = (f"[{index}]" if index else f"['{mark}{a or b}']" for a, b, index in _STEP.findall(written))
    return "$" + "".join(steps)


def _marked(document: Term | Node) -> Node:
    """Spark gives a string without its quotes, so `"1"` looks like `1`. In this copy each string starts with `~`."""
    return fill("regexp_replace($0, $1, $2)", document, _STRING, '"~$1"')


def _found(call: FlinkCall, document: Term, path: Term) -> tuple[Node, Node]:
    """The value at a path as text, and the first character of its marked form."""
    first = fill("left(get_json_object($0, $1), 1)", _marked(document), _path(call, path, "~"))
    return fill("get_json_object($0, $1)", document, _path(call, path)), first


rule("to_jsonb", "STRING -> JSONB?", _PARSED)
rule("to_jsonb", "ANY -> JSONB", lambda call, value: fill("nullif($0, 'null')", _written(value)))
rule("jsonb_to_string", "JSONB -> STRING", "$0")
rule("json_string", "ANY -> STRING", lambda call, value: fill("nullif($0, 'null')", _written(value)))
rule("json_quote", "STRING -> STRING", lambda call, value: fill("nullif($0, 'null')", _written(value)))
rule("json_unquote", "STRING -> STRING", "coalesce(if($0 LIKE '\"%\"', get_json_object($0, '$'), NULL), $0)")
rule("is json value", "STRING -> BOOLEAN!", f"{_PARSED} IS NOT NULL")
for _kind, _shape in {"object": "^[{]", "array": r"^\\[", "scalar": r"^[^{\\[]"}.items():
    rule(f"is json {_kind}", "STRING -> BOOLEAN!", f"coalesce({_PARSED} RLIKE '{_shape}', false)")


@function("jsonb_exists", "JSONB, STRING -> BOOLEAN")
@function("json_exists", "STRING, STRING -> BOOLEAN")
def _exists(call: FlinkCall, document: Term, path: Term) -> Node:
    return fill("CASE WHEN $0 IS NOT NULL THEN $1 IS NOT NULL END", document, _found(call, document, path)[0])


@function("json_value", "STRING, STRING -> STRING?")
def _value(call: FlinkCall, document: Term, path: Term) -> Node:
    return fill("CASE WHEN $1 NOT IN ('{', '[') THEN $0 END", *_found(call, document, path))


@function("json_query", "STRING, STRING -> STRING?")
def _query(call: FlinkCall, document: Term, path: Term) -> Node:
    return fill("CASE WHEN $1 IN ('{', '[') THEN $0 END", *_found(call, document, path))


@function("jsonb_query", "JSONB, STRING -> STRING?")
def _jsonb_query(call: FlinkCall, document: Term, path: Term) -> Node:
    value, first = _found(call, document, path)
    return fill("if($1 = '~', $2, $0)", value, first, _written(value))


@function("jsonb_extract", "JSONB, STRING, ANY... -> ANY")
def _extract(call: FlinkCall, document: Term, path: Term, *default: Term) -> Term:
    text = Term(_found(call, document, path)[0], f.STRING)
    if not default or default[0].type.kind == "NULL":
        return text
    type_ = f.DOUBLE if default[0].type.kind == "DECIMAL" else default[0].type
    return Term(fill("coalesce($0, $1)", cast(text, type_, trying=True), coerce(default[0], type_)), type_.or_null())


def _unless_absent(call: FlinkCall, value: Term, text: Node) -> Node:
    return fill("CASE WHEN $0 IS NOT NULL THEN $1 END", value, text) if call.ignore_nulls else text


@function("json_array, jsonb_array", "ANY... -> ANY")
def _array(call: FlinkCall, *values: Term) -> Term:
    items = [_unless_absent(call, value, _written(value)) for value in values]
    return _result(call, fill("concat('[', concat_ws(',', $*), ']')", *items or [fill("NULL")]))


def _entry(call: FlinkCall, key: Term, value: Term) -> Node:
    if key.type.kind != "STRING":
        raise Refusal(f"a key of {call.name.upper()} must be a STRING, not {key.type}")
    return _unless_absent(call, value, fill("concat($0, ':', $1)", _written(key), _written(value)))


@function("json_object, jsonb_object", "ANY... -> ANY")
def _object(call: FlinkCall, *parts: Term) -> Term:
    if len(parts) % 2:
        raise Refusal(f"{call.name.upper()} takes keys and values in turn")
    entries = [_entry(call, key, value) for key, value in zip(parts[::2], parts[1::2], strict=True)]
    joined = "sort_array(array($*))" if call.name == "json_object" else "$*"  # Flink sorts the keys.
    return _result(call, fill(f"concat('{{', concat_ws(',', {joined}), '}}')", *entries or [fill("''")]))


@function("json_arrayagg, jsonb_array_agg", "ANY -> ANY", "aggregate")
def _array_agg(call: FlinkCall, value: Term) -> Term:
    items = collected(call, _unless_absent(call, value, _written(value)), nulls=False)
    return _result(call, fill("concat('[', array_join($0, ','), ']')", items))


@function("json_objectagg, jsonb_object_agg", "STRING, ANY -> ANY", "aggregate")
def _object_agg(call: FlinkCall, key: Term, value: Term) -> Term:
    entries = collected(call, _entry(call, key, value), nulls=False)
    return _result(call, _without_repeats(entries, sort=call.name == "json_objectagg"))


def _without_repeats(entries: Node, *, sort: bool = False) -> Node:
    """An object of `"key":value` texts, in which the last of each key counts."""
    keys = "transform(reverse($0), entry -> regexp_extract(entry, $1, 1))"
    last = f"filter($0, (entry, i) -> array_position({keys}, regexp_extract(entry, $1, 1)) = size($0) - i)"
    if sort:
        last = f"sort_array({last})"
    return fill(f"concat('{{', array_join({last}, ','), '}}')", entries, f"^{_STRING}")


@function("jsonb_concat", "JSONB, JSONB -> JSONB?")
def _concat(call: FlinkCall, first: Term, second: Term) -> Node:
    def entries(document: Term) -> Node:
        members = "from_json({}, 'map<string,string>')"
        is_text = f"startswith(try_element_at({members.format('$1')}, concat('~', pair.key)), '~')"
        key, text = (_UNWRAPPED.format(f"to_json(array(pair.{side}))") for side in ("key", "value"))
        entry = f"concat({key}, ':', if({is_text}, {text}, coalesce(pair.value, 'null')))"
        return fill(f"transform(map_entries({members.format('$0')}), pair -> {entry})", document, _marked(document))

    return _without_repeats(fill("concat($0, $1)", entries(first), entries(second)))
