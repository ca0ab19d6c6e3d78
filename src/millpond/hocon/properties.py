"""Java's `.properties` format: every value is a string, and dots in a key nest it."""

from __future__ import annotations

import re

from millpond.diagnostics import Origin, Source
from millpond.hocon import limits
from millpond.hocon.scanner import escaped_string
from millpond.hocon.syntax import Block, KeyPath
from millpond.hocon.values import Scalar

_CONTINUATION = r"\\\r?\n[ \t\f]*+"
_ENTRY = re.compile(
    r"[#!][^\n]*+|(?=[^\s\ufeff])"
    rf"(?P<key>(?:{_CONTINUATION}|\\.?|[^\s=:\\])*+)"
    rf"(?:[ \t\f]|{_CONTINUATION})*+[=:]?(?:[ \t\f]|{_CONTINUATION})*+"
    rf"(?P<value>(?:{_CONTINUATION}|\\.?|[^\r\n\\])*+)"
)
_LINE_PART = re.compile(rf"{_CONTINUATION}|((?:\\[^\r\n]|[^\\])++)")


def parse_properties(source: Source) -> Block:
    entries: dict[KeyPath, tuple[Origin, Scalar]] = {}
    for entry in _ENTRY.finditer(source.text):
        if entry["key"] is not None:
            key = _text(source, *entry.span("key"))
            path = tuple(key.text.split("."))
            if len(path) > limits.NESTING:
                raise limits.too_deep(key.origin)
            entries[path] = key.origin, _text(source, *entry.span("value"))
    parents = {path[:length] for path in entries for length in range(1, len(path))}
    root = Block(source.origin(0))
    for path, (origin, value) in entries.items():
        if path not in parents:  # Given both `a` and `a.b`, HOCON keeps the object.
            root.define(path, [origin] * len(path), value)
    return root


def _text(source: Source, start: int, end: int) -> Scalar:
    lines = [
        escaped_string(source, part.start(), part[1], source.origin(part.start()))
        for part in _LINE_PART.finditer(source.text, start, end)
        if part[1]
    ]
    return lines[0] if len(lines) == 1 else Scalar.joined(lines, source.origin(start))
