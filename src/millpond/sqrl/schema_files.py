"""Columns from `.schema.yml` and `.avsc` files."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from millpond.diagnostics import ProjectError, Text, suggest
from millpond.sql.flink import types as f

_YAML_TYPES = {
    **dict.fromkeys(("BIGINT", "INTEGER", "INT"), f.BIGINT),
    **dict.fromkeys(("DOUBLE", "FLOAT"), f.DOUBLE),
    **dict.fromkeys(("TIMESTAMP", "DATETIME"), f.TIMESTAMP_LTZ),
    **dict.fromkeys(("STRING", "UUID"), f.STRING),
    "BOOLEAN": f.BOOLEAN,
}
_AVRO_TYPES = {
    **{name: f.Type(name.upper()) for name in ("boolean", "int", "float", "double", "string", "bytes", "date")},
    **dict.fromkeys(("enum", "uuid"), f.STRING),
    **dict.fromkeys(("time-millis", "time-micros"), f.Type("TIME")),
    "long": f.BIGINT,
    "fixed": f.Type("BYTES"),
    "timestamp-millis": f.TIMESTAMP_LTZ,
    "timestamp-micros": f.Type("TIMESTAMP_LTZ", precision=6),
    "local-timestamp-millis": f.TIMESTAMP,
    "local-timestamp-micros": f.Type("TIMESTAMP", precision=6),
}
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def _mistake(text: Text, message: str, word: object = "", hint: str | None = None) -> ProjectError:
    return ProjectError(message, text.locate(max(text.value.find(str(word)), 0)), hint)


def yaml_columns(text: Text) -> tuple[f.FlinkColumn, ...]:
    import yaml

    try:
        document = yaml.load(text.value, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        message = f"this is not YAML: {getattr(error, 'problem', error)}"
        raise ProjectError(message, text.locate(mark.index if mark else 0)) from None
    return _yaml_row(document, text)


def _yaml_row(block: Any, text: Text) -> tuple[f.FlinkColumn, ...]:
    columns = block.get("columns") if isinstance(block, dict) else None
    if not columns or not isinstance(columns, list) or not all(isinstance(c, dict) and "name" in c for c in columns):
        raise _mistake(text, "a schema needs a list 'columns', each with a 'name'")
    return tuple(f.FlinkColumn(str(c["name"]), _yaml_type(c, text), c.get("description")) for c in columns)


def _yaml_type(column: Mapping[str, Any], text: Text) -> f.Type:
    nullable = "not_null" not in column.get("tests", ())
    if "columns" in column:
        row, cardinality = f.row(_yaml_row(column, text)), column.get("cardinality")
        is_one = isinstance(cardinality, dict) and cardinality.get("max") == "1"
        return (row if is_one else f.array(row.or_null(False))).or_null(nullable)
    written = str(column.get("type", ""))
    if not (type_ := _YAML_TYPES.get(written.strip("[]").upper())):
        hint = suggest(written, _YAML_TYPES, listing="the types are")
        raise _mistake(text, f"the column '{column['name']}' has the unknown type '{written}'", written, hint)
    for _ in range(written.count("[")):
        type_ = f.array(type_.or_null(False))
    return type_.or_null(nullable)


def avro_columns(text: Text) -> tuple[f.FlinkColumn, ...]:
    plain = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " * len(match[0]), text.value)
    try:
        row = _avro_type(json.loads(plain), {}, text)
    except json.JSONDecodeError as error:
        raise ProjectError(f"this is not JSON: {error.msg}", text.locate(error.pos)) from None
    except (KeyError, TypeError, AttributeError, ValueError):
        raise _mistake(text, "this is not an Avro schema") from None
    if not row.fields:
        raise _mistake(text, "the schema of a table must be a record with fields")
    return row.fields


def _avro_type(schema: Any, named: dict[str, f.Type], text: Text) -> f.Type:
    if isinstance(schema, list):
        if len(others := [branch for branch in schema if branch != "null"]) != 1:
            raise _mistake(text, "a union is supported only of null and one type")
        return _avro_type(others[0], named, text).or_null("null" in schema)
    if isinstance(schema, str):
        if not (known := _AVRO_TYPES.get(schema) or named.get(schema.rpartition(".")[2])):
            raise _mistake(text, f"the Avro type '{schema}' is unknown, or holds itself", f'"{schema}"')
        return known.or_null(False)
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal":
        type_ = f.decimal(int(schema["precision"]), int(schema.get("scale", 0)))
    elif kind == "record":
        type_ = f.row(
            f.FlinkColumn(x["name"], _avro_type(x["type"], named, text), x.get("doc")) for x in schema["fields"]
        )
    elif kind == "array":
        type_ = f.array(_avro_type(schema["items"], named, text))
    elif kind == "map":
        type_ = f.Type("MAP", items=(f.STRING.or_null(False), _avro_type(schema["values"], named, text)))
    elif isinstance(kind, list):
        return _avro_type(kind, named, text)
    else:
        type_ = _AVRO_TYPES.get(logical) or _avro_type(kind, named, text)
    named[schema.get("name", "").rpartition(".")[2]] = type_
    return type_.or_null(False)
