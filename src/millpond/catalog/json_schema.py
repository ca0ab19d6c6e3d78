"""The JSON Schema of the configuration. Editors offer today's spellings from it, and it takes all the others."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from millpond.catalog.options import Option, OptionGroup, ValueShape, describe
from millpond.model.older_keys import fold

Schema = dict[str, Any]

_NUMBER = r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$"
_ID = "^[a-zA-Z0-9_-]+$"
_NULL = {"type": "null"}
_SCALAR = {"type": ["string", "number", "boolean", "null"]}


def json_schema(subject: str = "config") -> Schema:
    """`subject` is `config`, `test` for a file under `tests/`, or `deploy` for `.deploy.conf`."""
    options = describe()
    roots = {title: _value(shape) for title, shape in options.roots.items()}
    definitions = {name: _block(block) for name, block in options.blocks.items()}
    definitions |= {_name(kind): _family(kind, blocks) for kind, blocks in options.families.items()}
    sections = {"connections": "Connections", "dataObjects": "Data objects", "actions": "Actions"}
    properties = {
        key: {"type": "object", "propertyNames": {"pattern": _ID}, "additionalProperties": roots[title]}
        for key, title in {**sections, "schedules": "Schedules"}.items()
    }
    is_ours = {"type": "object", "anyOf": [{"required": ["tables"]}, {"required": ["jwt"]}]}
    properties |= {"global": roots["Global"], "api": {"if": is_ours, "then": roots["API"]}}
    tops: dict[str, Schema] = {
        "config": {"properties": properties},
        "deploy": {"properties": {"deploy": roots["Deploy"]}},
    }
    top = tops.get(subject) or {"allOf": [roots["Tests"]]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # The newest that editors support in full.
        "title": f"Millpond {subject}",
        "type": "object",
        **top,
        "definitions": _used(top, definitions),
    }


def _used(top: Schema, definitions: Schema) -> Schema:
    names: list[str] = []
    for schema in (pending := [top]):
        for name in dict.fromkeys(re.findall(r"#/definitions/([\w-]+)", str(schema))):
            if name not in names:
                names.append(name)
                pending.append(definitions[name])
    return {name: definitions[name] for name in sorted(names)}


def _name(name: str) -> str:
    return name.replace(" ", "-")


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{_name(name)}"}


def _family(kind: str, blocks: list[OptionGroup]) -> Schema:
    """Any other name may be the user's own type, which loads with any keys, unless it is one slip from ours."""
    known = [name for block in blocks for name in (block.name, *block.older_names)]
    slips = (rf"{block.name[:at]}\w{{0,2}}{block.name[at + 1 :]}" for block in blocks for at in range(len(block.name)))
    names = [{"enum": [block.name for block in blocks]}, _type(known), {"not": _type(slips)}]
    choices = [
        {
            "if": {"properties": {"type": _type([block.name, *block.older_names])}, "required": ["type"]},
            "then": _reference(block.name),
        }
        for block in blocks
    ]
    type_ = {"description": f"The type of {kind}.", "type": "string", "anyOf": names}
    return {"type": "object", "required": ["type"], "properties": {"type": type_}, "allOf": choices}


def _type(names: Iterable[str]) -> Schema:
    return {"pattern": rf"^(io\.smartdatalake\.(\w+\.)*)?({'|'.join(names)})$"}


def _block(block: OptionGroup) -> Schema:
    properties: Schema = {"type": {"type": "string"}} if block.kind else {}
    patterns: Schema = {"^id$": _SCALAR} if block.kind in ("connection", "data object", "action") else {}
    needed = []
    for option in block.options:
        properties[option.key] = _option(option)
        pattern = _spellings([option.key, *option.other_keys])
        patterns[pattern] = {"$ref": f"#/definitions/{block.name}/properties/{option.key}"}
        if option.is_required:
            is_there = {"not": {"propertyNames": {"not": {"pattern": pattern}}}}
            needed.append({"if": is_there, "else": {"required": [option.key]}})
    if block.needs_one_of:
        needed.append({"not": {"propertyNames": {"not": {"pattern": _spellings(block.needs_one_of)}}}})
    return {
        "description": block.doc,
        "type": "object",
        "properties": properties,
        "patternProperties": patterns,
        "additionalProperties": False,
        **({"allOf": needed} if needed else {}),
    }


def _option(option: Option) -> Schema:
    value = _value(option.shape)
    if option.shape.form in ("block", "family"):
        value = {"if": _NULL, "else": value}
    return {"description": option.doc + (f" Default: {option.default}." if option.default else ""), **value}


def _value(shape: ValueShape) -> Schema:
    """Null leaves a setting at its default, and every scalar may be written as text."""
    match shape:
        case ValueShape("block" | "family"):
            return _reference(shape.name)
        case ValueShape("list", ValueShape() as item):
            return {"type": ["array", "null"], "items": _value(item)}
        case ValueShape("map", ValueShape("text" | "secret")):  # A key with dots may be written as nested blocks.
            return {"type": ["object", "null"], "additionalProperties": {"not": {"type": "array"}}}
        case ValueShape("map", ValueShape() as item):
            return {"type": ["object", "null"], "additionalProperties": {"if": _NULL, "else": _value(item)}}
        case ValueShape("choice"):
            values = [*shape.choices, *(word == "true" for word in shape.choices if word in ("true", "false")), None]
            return {"anyOf": [{"enum": values}, {"type": "string", "pattern": _any_case(shape.choices)}]}
        case ValueShape("boolean"):
            words = _any_case(["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1"])
            return {"type": ["boolean", "string", "integer", "null"], "pattern": words, "minimum": 0, "maximum": 1}
        case ValueShape("integer" | "number"):
            return {"type": [shape.form, "string", "null"], "pattern": _NUMBER, **shape.limits}
    return {} if shape.form == "any" else _SCALAR


def _letters(word: str) -> list[str]:
    """JSON Schema has no flag for letter case, and allows no needless escapes."""
    return [_letter(character) for character in word]


def _letter(character: str) -> str:
    if character.isalpha():
        return f"[{character.lower()}{character.upper()}]"
    return character if character.isalnum() else f"\\u{ord(character):04x}"


def _any_case(words: Iterable[str]) -> str:
    return f"^({'|'.join(''.join(_letters(word)) for word in words)})$"


def _spellings(keys: Iterable[str]) -> str:
    return f"^({'|'.join('[-_]?'.join(_letters(fold(key))) for key in keys)})$"
