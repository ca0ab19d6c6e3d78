"""From JSON Schema."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from millpond.sql import types as t

_PLAIN = {"string": t.STRING, "integer": t.BIGINT, "number": t.DOUBLE, "boolean": t.BOOLEAN}
_FORMATS = {"date": t.DATE, "date-time": t.TIMESTAMP}


def from_json_schema(root: Any, *, strict: bool) -> t.DataType:
    """What has no single type is text or, if `strict`, an error."""

    def convert(node: Any, path: str, within: tuple[str, ...]) -> t.DataType:
        node = node if isinstance(node, dict) else {}
        if reference := node.get("$ref"):
            if reference in within:
                raise ValueError(f"{reference} contains itself")
            return convert(_resolve(root, reference), path, (*within, reference))
        members = [member for key in ("allOf", "anyOf", "oneOf") for member in node.get(key, ())]
        found = [convert(member, path, within) for member in members if _says_something(member)]
        given = node.get("type") or (["object"] if "properties" in node else [])
        for kind in [given] if isinstance(given, str) else given:
            if kind != "null" and (kind != "object" or "properties" in node or not found):
                found.insert(0, of_kind(node, kind, path, within))
        if found and all(isinstance(type_, t.StructType) for type_ in found):
            fields = {field.name: field for type_ in found if isinstance(type_, t.StructType) for field in type_}
            return t.StructType(tuple(fields.values()))
        if len(set(found)) == 1 or set(found) == {t.BIGINT, t.DOUBLE}:
            return t.DOUBLE if t.DOUBLE in found else found[0]
        if strict:
            raise ValueError(f"'{path}' has no single type")
        return t.STRING

    def of_kind(node: Any, kind: str, path: str, within: tuple[str, ...]) -> t.DataType:
        if kind == "array":
            return t.ArrayType(convert(node.get("items"), path, within))
        if kind == "object" and (properties := node.get("properties")):
            return t.StructType(tuple(t.Field(key, convert(inner, key, within)) for key, inner in properties.items()))
        if kind == "object":
            return t.MapType(t.STRING, convert(node.get("additionalProperties"), path, within))
        if kind not in _PLAIN:
            raise ValueError(f"'{path}' has the unknown type '{kind}'")
        return _FORMATS.get(node.get("format"), t.STRING) if kind == "string" else _PLAIN[kind]

    return convert(root, "the root", ())


def _says_something(node: Any) -> bool:
    keys = {"type", "properties", "$ref", "allOf", "anyOf", "oneOf"}
    return isinstance(node, dict) and node.get("type") != "null" and bool(keys & node.keys())


def _resolve(root: Any, reference: str) -> Any:
    if not reference.startswith("#"):
        raise ValueError(f"{reference} is in another file")
    node = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if not isinstance(node, dict) or key not in node:
            raise ValueError(f"there is no {reference}")
        node = node[key]
    return node
