"""A template as a tree whose every part knows its offset.

combustache reads the tags. Its own tree drops the offsets of text, which errors in rendered files need.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from millpond.diagnostics import ProjectError, Source

MAX_NESTING = 100
LITERAL_HINT = "for literal braces, list the file under 'verbatim' in the root .conf, or switch delimiters: {{=<% %>=}}"

_TAKE_THEIR_LINE = ("#", "^", "/", "!", ">", "=")
_LINE_REST = re.compile(r"[ \t]*+(?:\r?\n|\Z)")


class Literal(NamedTuple):
    """A stretch of a template that is copied as it is."""

    start: int
    end: int


class Tag(NamedTuple):
    """A Mustache tag, with its place in the template."""

    kind: str
    """Its sign: `#`, `^`, `>`, `&` or `{`. Empty for a plain variable."""
    name: str
    start: int
    end: int
    indent: str
    children: list[Literal | Tag]
    closing: list[Literal]


def parse_template(source: Source) -> list[Literal | Tag]:
    root: list[Literal | Tag] = []
    sections: list[Tag] = []
    at = 0
    for kind, name, start, end in _tags(source):
        nodes = sections[-1].children if sections else root
        line = _own_line(source.text, start, end) if kind in _TAKE_THEIR_LINE else None
        # An empty literal marks the start of a line, where a partial's indentation goes.
        if not line or at < line.start:
            nodes.append(Literal(at, line.start if line else start))
        if not line and at < start and source.text[start - 1] == "\n":
            nodes.append(Literal(start, start))
        at = line.end if line else end
        if kind == "/":
            if not sections or sections[-1].name != name:
                hint = f"the open section is '{sections[-1].name}'" if sections else None
                raise ProjectError(f"there is no section '{name}' to close here", source.origin(start), hint)
            sections.pop().closing.append(Literal(start, end))
        elif kind not in ("!", "="):
            tag = Tag(kind, name, start, end, source.text[line.start : start] if line else "", [], [])
            nodes.append(tag)
            if kind in ("#", "^"):
                sections.append(tag)
        if len(sections) > MAX_NESTING:
            raise ProjectError(f"sections are nested more than {MAX_NESTING} deep", source.origin(start))
    if sections:
        name = sections[-1].name
        origin = source.origin(sections[-1].start)
        raise ProjectError(f"the section '{name}' is never closed", origin, f"end it with {{{{/{name}}}}}")
    return [*root, Literal(at, len(source.text))] if at < len(source.text) else root


def _tags(source: Source) -> Iterator[tuple[str, str, int, int]]:
    from combustache.main import find_node  # type: ignore[import-untyped]

    text = source.text
    at = 0
    delimiters = ["{{", "}}"]
    while found := find_node(text, at, len(text), *delimiters):
        node, name, start, at = found
        if node.left == "=":
            delimiters = name.split()
            if len(delimiters) != 2:
                raise ProjectError("this tag must give two delimiters", source.origin(start), "write {{=<% %>=}}")
        elif node.left in ("$", "<"):
            raise ProjectError(
                "Mustache inheritance is not supported", source.origin(start), "use a partial: {{>file}}"
            )
        elif node.left != "!" and (not name or "\n" in name or delimiters[0] in name):
            raise ProjectError("this tag holds no name, or is not closed", source.origin(start), LITERAL_HINT)
        yield node.left, name, start, at
    if (start := text.find(delimiters[0], at)) >= 0:
        raise ProjectError("this tag is never closed", source.origin(start), LITERAL_HINT)


def _own_line(text: str, start: int, end: int) -> Literal | None:
    """The whole line, if the tag has it to itself."""
    while start and text[start - 1] in " \t":
        start -= 1
    rest = _LINE_REST.match(text, end)
    return Literal(start, rest.end()) if rest and (not start or text[start - 1] == "\n") else None
