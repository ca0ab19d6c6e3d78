"""Java's regular expressions, where RE2 lacks their syntax or would match differently."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from millpond.sql.spark.translation.java_regex import replacement_parts, translate

_parts = lru_cache(maxsize=512)(replacement_parts)


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern).python, re.ASCII)


def _matches(text: str, pattern: str) -> Iterator[re.Match[str]]:
    """After a match of no length Java goes on one character later, and Python at the same place."""
    position = 0
    search = _compiled(pattern).search
    while position <= len(text) and (match := search(text, position)):
        yield match
        position = match.end() + (not match[0])


def regex_position(text: str, pattern: str) -> int:
    match = _compiled(pattern).search(text)
    return match.start() + 1 if match else 0


def regex_groups(text: str, pattern: str, group: int) -> list[str]:
    return [match[group] or "" for match in _matches(text, pattern)]


def regex_replace(text: str, pattern: str, replacement: str, start: int) -> str:
    if start < 1:
        raise ValueError(f"regexp_replace counts from 1, and its position is {start}")
    if start > max(len(text), 1):
        return text
    pieces = [text[: start - 1]]
    rest = text[start - 1 :]
    position = 0
    for match in _matches(rest, pattern):
        pieces.append(rest[position : match.start()])
        pieces += [
            part if isinstance(part, str) else match[part] or "" for part in _parts(replacement, match.re.groups)
        ]
        position = match.end()
    return "".join(pieces) + rest[position:]


def regex_split(text: str, pattern: str, limit: int) -> list[str]:
    if not pattern and text:
        return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)
    pieces: list[str] = []
    position = 0
    for match in _matches(text, pattern):
        if len(pieces) + 1 == limit:
            break
        if match.end():
            pieces.append(text[position : match.start()])
            position = match.end()
    return [*pieces, text[position:]]
