"""Columns from `.schema.yml` and `.avsc` files."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from millpond.diagnostics import ProjectError, Text, suggest
from millpond.sql.flink import types as f
from millpond.stores.schema_files.avro import AvroTypes, UnknownAvroTypeError

_YAML_TYPES = {
    **dict.fromkeys(("BIGINT", "INTEGER", "INT"), f.BIGINT),
    **dict.fromkeys(("DOUBLE", "FLOAT"), f.DOUBLE),
    **dict.fromkeys(("TIMESTAMP", "DATETIME"), f.TIMESTAMP_LTZ),
    **dict.fromkeys(("STRING", "UUID"), f.STRING),
    "BOOLEAN": f.BOOLEAN,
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
        row = f.row(_yaml_row(column, text))
        cardinality = column.get("cardinality")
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
        row = _ScriptAvroTypes(text).convert(json.loads(plain))
    except json.JSONDecodeError as error:
        raise ProjectError(f"this is not JSON: {error.msg}", text.locate(error.pos)) from None
    except UnknownAvroTypeError as error:
        raise _mistake(text, str(error), f'"{error.name}"') from None
    except (KeyError, TypeError, AttributeError, ValueError):
        raise _mistake(text, "this is not an Avro schema") from None
    if not row.fields:
        raise _mistake(text, "the schema of a table must be a record with fields")
    return row.fields


class _ScriptAvroTypes(AvroTypes):
    """A script takes no union of several types, and narrows a decimal of more than 38 digits."""

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def union(self, members: Sequence[f.Type]) -> f.Type:
        if len(members) != 1:
            raise _mistake(self._text, "a union is supported only of null and one type")
        return members[0]

    def decimal(self, precision: int, scale: int) -> f.Type:
        return f.decimal(precision, scale)
