"""CSV and XML inside a column."""

from __future__ import annotations

import json
import re
from typing import Any

from millpond.diagnostics import import_extra
from millpond.sql import types as t
from millpond.sql.spark.rules.documents import (
    PATTERN_OPTIONS,
    PATTERNS,
    Options,
    converted_leaves,
    read_options,
    read_schema,
    time_from_text,
)
from millpond.sql.spark.rules.registry import Call, function
from millpond.sql.spark.translation.casts import make_struct
from millpond.sql.spark.translation.coercion import FLOATS, NESTED, is_interval, is_numeric
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, literal, string, typed

_CSV_OPTIONS = ("sep", "delimiter", "quote", "escape", "nullvalue")
_OPTIONS = "map<string,string>?"
_XPATH_NUMBERS = {"short": t.SMALLINT, "int": t.INT, "long": t.BIGINT, "float": t.FLOAT, "double": t.DOUBLE}
_XPATH_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\d+\.?\d*|\.\d+|\.\.|::|//|[!<>]=|[^\W\d][\w.-]*|\S""")


def _dialect(call: Call, options: Options) -> tuple[str, str, str]:
    """The separator, the quote and the escape."""
    separator = options.get("sep", options.get("delimiter", ",")).replace("\\t", "\t")
    quote = options.get("quote", '"')
    escape = options.get("escape", "\\")
    if not separator or "\\" in separator or len(quote) != 1 or len(escape) != 1:
        raise Unsupported(f"this separator, quote or escape of {call.name}")
    return separator, quote, escape


def _struct_schema(call: Call, ddl: Value) -> t.StructType:
    schema = read_schema(call, ddl)
    if not isinstance(schema, t.StructType):
        raise Mistake(f"the schema of {call.name} is a list of fields")
    if "_corrupt_record" in schema.names:
        raise Unsupported(f"the field _corrupt_record of {call.name}")
    return schema


def _from_text(call: Call, target: t.DataType, options: Options) -> str:
    """A template that reads the text `$0`, or gives null. Unlike a cast, it mostly takes no blanks."""
    text = Value(t.STRING, "$0")
    lenient = Call(call.name, call.mode.tried())
    if target in t.DATETIMES:
        return time_from_text(call, target, options)
    if target == t.BOOLEAN:
        return "CASE lower($0) WHEN 'true' THEN true WHEN 'false' THEN false END"
    if isinstance(target, t.DecimalType):
        text = Value(t.STRING, "replace($0, ',', '')")
    if target == t.STRING:
        return "$0"
    if target in FLOATS:
        is_misspelled = "regexp_matches($0, '(?i)inf|nan') AND NOT regexp_full_match($0, '-?Inf|[+-]?(?:Infinity|NaN)')"
        return f"CASE WHEN NOT ({is_misspelled}) THEN {lenient.cast(text, target).sql} END"
    if is_numeric(target):
        return f"CASE WHEN ascii($0) > 32 AND ascii($0[-1]) > 32 THEN {lenient.cast(text, target).sql} END"
    raise Unsupported(f"reading {target} with {call.name}")


@function("from_csv", f"string!void, string, {_OPTIONS}", slow="for a line with a quote")
def _from_csv(call: Call, line: Value, ddl: Value, given: Value | None = None) -> Value:
    schema = _struct_schema(call, ddl)
    options = read_options(call, given, *_CSV_OPTIONS)
    separator, quote, escape = map(string, _dialect(call, options))
    members = []
    for number, (name, type_) in enumerate(schema, 1):
        if isinstance(type_, NESTED):
            raise Mistake(f"CSV cannot hold {type_}")
        text = f"nullif(fields[{number}], {string(options.get('nullvalue', ''))})"
        members.append((name, typed(call.mode.fill(_from_text(call, type_, options), text), type_)))
    plain = f"string_split($0, {separator})"
    if options.get("nullvalue"):
        plain = f"list_transform({plain}, lambda x: nullif(x, ''))"
    fields = f"CASE WHEN contains($0, {quote}) THEN _mp_csv_fields($0, {separator}, {quote}, {escape}) ELSE {plain} END"
    template = f"CASE WHEN $0 IS NOT NULL THEN invoke(lambda fields: {make_struct(members).sql}, {fields}) END"
    return typed(call.mode.fill(template, line), schema)


@function("to_csv", f"struct!, {_OPTIONS} -> string")
def _to_csv(call: Call, record: Value, given: Value | None = None) -> str:
    assert isinstance(record.type, t.StructType)
    options = read_options(call, given, *_CSV_OPTIONS)
    separator, quote, escape = _dialect(call, options)
    escaped = f"replace($0, {string(quote)}, {string(escape + quote)})"
    if escape != quote:
        escaped = escaped.replace("$0", f"replace($0, {string(escape)}, {string(escape * 2)})")
    special = " OR ".join(f"contains($0, {string(part)})" for part in (separator, quote, "\n", "\r"))
    cells = []
    for index, (name, type_) in enumerate(record.type):
        text = _as_text(call, Value(type_, f"struct_extract($0, {string(name)})"), options)
        starts_comment = "" if index else " OR starts_with($0, '#')"
        quoted = f"{string(quote)} || {escaped} || {string(quote)}"
        cell = f"CASE WHEN $0 = '' OR {special}{starts_comment} THEN {quoted} ELSE $0 END"
        trimmed = rf"regexp_replace({text}, '^[\x00-\x20]+|[\x00-\x20]+\z', '', 'g')" if type_ == t.STRING else text
        cells.append(f"coalesce({call.mode.fill(cell, trimmed)}, {string(options.get('nullvalue', ''))})")
    line = f"nullif(concat_ws({string(separator)}, {', '.join(cells)}), '')"
    return call.mode.fill(f"invoke(lambda line: CASE WHEN $0 IS NOT NULL THEN line END, {line})", record)


def _as_text(call: Call, value: Value, options: Options) -> str:
    type_ = value.type
    if isinstance(type_, NESTED) or type_ in (t.BINARY, t.VARIANT) or is_interval(type_):
        raise Unsupported(f"to_csv of {type_}")
    if type_ not in t.DATETIMES:
        return Call(call.name, call.mode._replace(ansi=False)).cast(value, t.STRING).sql
    writer = Call(call.name, call.mode if type_ == t.TIMESTAMP else call.mode._replace(zone="UTC"))
    return writer.apply("date_format", value, literal(options.get(PATTERN_OPTIONS[type_], PATTERNS[type_]))).sql


@function("schema_of_csv", f"string!, {_OPTIONS}")
def _schema_of_csv(call: Call, line: Value, given: Value | None = None) -> Value:
    options = read_options(call, given, "sep", "delimiter")
    separator, quote, _ = _dialect(call, options)
    if not (text := call.constant(line, "line")) or quote in text or options.keys() & PATTERN_OPTIONS.values():
        raise Unsupported("schema_of_csv with no text, with quotes or with patterns")
    fields = (f"_c{index}: {_inferred(field)}" for index, field in enumerate(text.split(separator)))
    return literal(f"STRUCT<{', '.join(fields)}>")


def _inferred(text: str) -> str:
    if re.fullmatch(r"[+-]?[0-9]{1,38}", text):
        bits = (int(text) if int(text) >= 0 else ~int(text)).bit_length()
        if bits < 64:
            return "INT" if bits < 32 else "BIGINT"
        return f"DECIMAL({len(str(abs(int(text))))},0)"
    patterns = {
        "DOUBLE": r"[+-]?(?:[0-9]+\.[0-9]+|[0-9]\.?[0-9]*e[1-9][0-9]?)",
        "BOOLEAN": "true|false",
        "DATE": r"[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])",
        "STRING": r"(?!\s*[+-]?(?:nan|inf))[^0-9]*|[a-su-z].*[a-z]",
    }
    if found := next((name for name, pattern in patterns.items() if re.fullmatch(pattern, text, re.IGNORECASE)), None):
        return found
    raise Unsupported(f"schema_of_csv of the field '{text}'")


@function("from_xml", f"string!void, string, {_OPTIONS}", slow="always")
def _from_xml(call: Call, document: Value, ddl: Value, given: Value | None = None) -> Value:
    import_extra("lxml.etree", extra="xml")
    schema = _struct_schema(call, ddl)
    options = read_options(call, given)
    texts = f"_mp_xml_as_json({document.sql}, {string(t.spark_ddl(schema))})"
    read = f"from_json({texts}, {string(json.dumps(_text_shape(schema)))})"
    return converted_leaves(call, read, schema, lambda type_: _from_text(call, type_, options))


def _text_shape(type_: t.DataType) -> Any:
    match type_:
        case t.StructType(fields):
            return {name: _text_shape(member) for name, member in fields}
        case t.ArrayType(element) if not isinstance(element, t.ArrayType):
            return [_text_shape(element)]
        case t.MapType(t.STRING, item) if not isinstance(item, NESTED):
            return "MAP(VARCHAR, VARCHAR)"
        case t.MapType() | t.ArrayType():
            raise Unsupported(f"reading {type_} from XML")
    return "VARCHAR"


def _from_the_top(path: str) -> str:
    """Spark starts a relative path above the root element, and lxml at it. So each outermost path gets a `/`."""
    pieces = []
    depth = 0
    wants_operand = True
    previous = ""
    matches = list(_XPATH_TOKEN.finditer(path))
    for match, following in zip(matches, [*matches[1:], None], strict=True):
        token = match[0]
        is_name = token[0].isalpha() or token[0] == "_" or token == "*"
        is_call = following and following[0] == "(" and token not in ("text", "node", "comment")
        is_step = (is_name and wants_operand and not is_call) or token in (".", "..", "@")
        if is_step and not depth and previous not in ("/", "//", "::", "@", ":"):
            token = f"/{token}"
        depth += {"[": 1, "]": -1}.get(token, 0)
        if is_name:
            wants_operand = not wants_operand
        else:
            wants_operand = token not in (")", "]") and not re.match(r"""/?[\d.'"]""", token)
        pieces.append(token if ":" in (token, previous) else f" {token}")
        previous = match[0]
    return "".join(pieces)


def _path(call: Call, path: Value, conversion: str = "") -> str:
    etree = import_extra("lxml.etree", extra="xml")
    if not (written := call.constant(path, "path")):
        return "NULL"
    if re.search(r"(?<!:):(?!:)", re.sub(r"""'[^']*'|"[^"]*\"""", "", written)):
        raise Unsupported("an XPath with a namespace prefix")
    try:
        etree.XPath(written)
    except etree.XPathError:
        raise Mistake(f"'{written}' is not an XPath") from None
    return string(f"{conversion}({_from_the_top(written)})")


@function("xpath", "string!void, string!void -> array<string>", slow="always")
def _xpath(call: Call, document: Value, path: Value) -> str:
    return f"_mp_xpath_nodes({document.sql}, {_path(call, path)})"


@function("xpath_string", "string!void, string!void -> string", slow="always")
def _xpath_string(call: Call, document: Value, path: Value) -> str:
    return f"_mp_xpath_scalar({document.sql}, {_path(call, path, 'string')})"


@function("xpath_boolean", "string!void, string!void -> boolean", slow="always")
def _xpath_boolean(call: Call, document: Value, path: Value) -> str:
    return f"_mp_xpath_scalar({document.sql}, {_path(call, path, 'boolean')}) = 'True'"


@function(" ".join(f"xpath_{kind}" for kind in (*_XPATH_NUMBERS, "number")), "string!void, string!void", slow="always")
def _xpath_number(call: Call, document: Value, path: Value) -> Value:
    text = f"_mp_xpath_number({document.sql}, {_path(call, path)})"
    target = _XPATH_NUMBERS.get(call.name.removeprefix("xpath_"), t.DOUBLE)
    return Call(call.name, call.mode._replace(ansi=False)).cast(Value(t.DOUBLE, text), target)
