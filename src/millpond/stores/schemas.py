"""The `provider#value` syntax of `schema` and `schemaMin`."""

from __future__ import annotations

import re

from millpond import hocon, sql
from millpond.diagnostics import ProjectError, Text, suggest
from millpond.model import Pipeline, Settings
from millpond.sql.types import Schema

_PROVIDER = re.compile(r"\s*(\w+)#")


def read_schema(settings: Settings, field: str, pipeline: Pipeline) -> Schema | None:
    if getattr(settings, field) is None:
        return None
    text = settings.text_of(field)
    if not (match := _PROVIDER.match(text.value)):
        return sql.parse_schema(text)
    value = text.value[match.end() :]
    if match[1].lower() == "ddl":
        return sql.parse_schema(Text(value, lambda index: text.locate(index + match.end())))
    if match[1].lower() == "ddlfile":
        return sql.parse_schema(Text.of(hocon.read_source(pipeline.file(value, text.locate(match.end())), value)))
    hint = suggest(match[1], ("ddl", "ddlFile"), listing="providers")
    raise ProjectError(f"unknown schema provider '{match[1]}'", text.locate(0), hint)
