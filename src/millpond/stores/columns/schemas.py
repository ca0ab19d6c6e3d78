"""The `provider#value` syntax of `schema` and `schemaMin`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from millpond import hocon, sql
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Text, suggest
from millpond.model import Pipeline, Settings
from millpond.sql.ddl import schema_comments
from millpond.sql.types import ArrayType, DataType, Field, Schema, StructType

_PROVIDER = re.compile(r"\s*(\w+)#")
_ARGUMENTS = {"ddlFile": 1, "avroSchemaFile": 2, "jsonSchemaFile": 4, "xsdFile": 4}
_JVM_PROVIDERS = ("caseclass", "javabean")


def read_schema(settings: Settings, field: str, pipeline: Pipeline) -> Schema | None:
    """None also for a schema that only the JVM can give, which `lacking_providers` reports."""
    if getattr(settings, field) is None:
        return None
    text = settings.text_of(field)
    if not (match := _PROVIDER.match(text.value)):
        return sql.parse_schema(text)
    value = text.value[match.end() :]
    origin = text.locate(match.end())
    if match[1].lower() == "ddl":
        return sql.parse_schema(Text(value, lambda index: text.locate(index + match.end())))
    if match[1].lower() in _JVM_PROVIDERS:
        return None
    if not (provider := next((name for name in _ARGUMENTS if name.lower() == match[1].lower()), None)):
        hint = suggest(match[1], ("ddl", *_ARGUMENTS), listing="providers")
        raise ProjectError(f"unknown schema provider '{match[1]}'", text.locate(0), hint)
    name, *arguments = (part.strip() for part in value.split(";"))
    if len(arguments) >= _ARGUMENTS[provider]:
        raise ProjectError(f"{provider} takes at most {_ARGUMENTS[provider] - 1} values after the file", origin)
    file = _file(pipeline, name, origin)
    if provider == "ddlFile":
        return sql.parse_schema(Text.of(hocon.read_source(file, name)))
    row_tags, first, second, *_ = (*arguments, "", "", "")
    try:
        return _at(_from_file(provider, file, first, second, pipeline), row_tags)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is not built as its standard says"
        raise ProjectError(f"cannot take a schema from {name}: {cause}", origin) from error


def read_comments(settings: Settings, field: str, pipeline: Pipeline) -> dict[str, str]:
    """The comments of a schema in DDL, by the dotted path of each column or field."""
    text = getattr(settings, field, None) or ""
    provider = match[1].lower() if (match := _PROVIDER.match(text)) else "ddl"
    text = text[match.end() :] if match else text
    if provider == "ddlfile":
        return schema_comments(hocon.read_source(_file(pipeline, text.strip(), None), text.strip()).text)
    return schema_comments(text) if text and provider == "ddl" else {}


def lacking_providers(settings: Settings, field: str) -> Iterator[Diagnostic]:
    match = _PROVIDER.match(getattr(settings, field) or "")
    if match and match[1].lower() in _JVM_PROVIDERS:
        hint = 'write the columns as DDL, such as "id int, name string"'
        yield settings.problem(field, f"the schema provider {match[1]} needs a JVM class", hint)


def _file(pipeline: Pipeline, name: str, origin: Origin | None) -> Path:
    if name.startswith("cp:"):  # On the JVM's class path.
        name = name.removeprefix("cp:").lstrip("/")
        name = name if (pipeline.root / name).exists() else f"src/main/resources/{name}"
    return pipeline.file(name, origin)


def _from_file(provider: str, file: Path, first: str, second: str, pipeline: Pipeline) -> DataType:
    from millpond.stores.schema_files import avro, json_schema, xsd

    if provider == "xsdFile":
        is_plural = second.lower() == "true"
        return xsd.Xsd(
            file, lambda other: pipeline.file(str(other), None), int(first or 10), plural_arrays=is_plural
        ).schema()
    content = json.loads(file.read_bytes())
    if provider == "avroSchemaFile":
        return avro.from_avro(content)
    return json_schema.from_json_schema(content, strict=first.lower() == "true")


def _at(whole: DataType, row_tags: str) -> Schema:
    """The records at these paths, united."""
    fields: dict[str, Field] = {}
    for path in row_tags.split(","):
        type_ = _item(whole)
        for step in filter(None, path.strip().split("/")):
            inner = type_.fields if isinstance(type_, StructType) else ()
            if not (found := next((field for field in inner if field.name in (step, f"{step}s")), None)):
                raise ValueError(f"it has no '{step}' at {path}; there are [{', '.join(f.name for f in inner)}]")
            type_ = _item(found.type)
        if not isinstance(type_, StructType) or not type_.fields:
            raise ValueError(f"{path or 'it'} is no record with fields")
        fields |= {field.name: field for field in type_ if field.name not in fields}
    return Schema(tuple(fields.values()))


def _item(type_: DataType) -> DataType:
    return _item(type_.element) if isinstance(type_, ArrayType) else type_
