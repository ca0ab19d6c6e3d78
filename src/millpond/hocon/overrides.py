"""Configuration that comes from the command line or from Python instead of a file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from millpond.diagnostics import Origin, ProjectError, Source
from millpond.hocon import limits
from millpond.hocon.parser import parse_value
from millpond.hocon.scanner import BLANKS, UNQUOTED, Scanner
from millpond.hocon.syntax import Append, Block, Document, Items, Node
from millpond.hocon.values import Array, Object, Scalar


def parse_override(assignment: str) -> Document:
    """Parses `path=value` or `path+=value`. A value that does not start like HOCON is literal text, such as a URL."""
    source = Source("-o", assignment)
    scanner = Scanner(source)
    scanner.take(BLANKS)
    path, origins = scanner.path()
    appends = assignment.startswith("+=", scanner.at)
    if not path or not (appends or scanner.peek() == "="):
        raise scanner.error("an override has the form path=value", "for example: -o dataObjects.orders.path=/data/in")
    if len(path) > limits.NESTING:
        raise limits.too_deep(origins[0])
    scanner.at += 2 if appends else 1
    scanner.take(BLANKS)
    start = scanner.at
    text = assignment[scanner.at :]
    node: Node = Scalar(text, text, source.origin(start), scanner.locator(start))
    if text.startswith(('"', "[", "{", "${")) or UNQUOTED.fullmatch(text):
        node = parse_value(source, start)
    root = Block(origins[0])
    root.define(path, origins, Append(node, origins[0]) if appends else node)
    return Document(root)


def from_python(values: Mapping[str, Any], origin: Origin) -> Document:
    """Plain data as a document, placed at `origin`. Resolved values among it keep their own places."""
    return Document(_block(values, origin))


def _block(values: Mapping[str, Any], origin: Origin) -> Block:
    block = Block(origin)
    for key, value in values.items():
        block.define([str(key)], [origin], _node(value, origin))
    return block


def _node(value: Any, origin: Origin) -> Node:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Object):
        return _block(value.fields, value.origin)
    if isinstance(value, Array):
        return _node(value.items, value.origin)
    if isinstance(value, Mapping):
        return _block(value, origin)
    if isinstance(value, list | tuple):
        return Items([_node(item, origin) for item in value], origin)
    if value is None or isinstance(value, bool):
        return Scalar(value, "null" if value is None else str(value).lower(), origin)
    if isinstance(value, str | int | float):
        return Scalar(value, str(value), origin)
    raise ProjectError(f"a {type(value).__name__} cannot be a configuration value", origin)
