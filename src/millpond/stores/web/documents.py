"""A JSON answer, parsed once. Its records also stay as text, so that every digit reaches the engine as it was sent."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

MISSING: Any = object()
"""What a path leads to in a document that lacks it."""

_DECODER = json.JSONDecoder(parse_float=str)
_KEY = re.compile(r'\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_SEPARATOR = re.compile(r"\s*([,}])")
_INDEX = re.compile(r"-?\d+")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class JsonAnswer(NamedTuple):
    """The body of an answer."""

    content: Any
    """All of it. A number with a fraction is text."""
    records: Any
    """The value at the path of the records, or `MISSING`."""
    records_text: str
    """That value as it was written."""


def parse_answer(text: str, path: str) -> JsonAnswer:
    """Raises `ValueError` if the text is no JSON."""
    text = text.strip()
    found: list[tuple[Any, str]] = []
    content, end = _value(text, 0, plain_path(path), found)
    if end < len(text):
        raise ValueError("more text follows the document")
    return JsonAnswer(content, *(found[-1] if found else (MISSING, "")))


def _value(text: str, start: int, path: str, found: list[tuple[Any, str]]) -> tuple[Any, int]:
    """The value that starts here, and its end. What lies at the path within it is added to `found`."""
    if not path or not text.startswith("{", start) or not _KEY.match(text, start + 1):
        value, end = _DECODER.raw_decode(text, start)
        if not path or value is None:
            found.append((value, text[start:end]))
        return value, end
    members: dict[str, Any] = {}
    end = start + 1
    while key := _KEY.match(text, end):
        name = json.loads(key[1])
        if path == name or path.startswith(f"{name}."):
            members[name], end = _value(text, key.end(), path[len(name) + 1 :], found)
        else:
            members[name], end = _DECODER.raw_decode(text, key.end())
        if not (separator := _SEPARATOR.match(text, end)):
            break
        end = separator.end()
        if separator[1] == "}":
            return members, end
    raise json.JSONDecodeError("Expecting a key or the end of the object", text, end)


def item_texts(items: str) -> Iterator[str]:
    """The text of each of several values that have commas between them."""
    end = 0
    while (start := next(_BETWEEN_ITEMS.finditer(items, end)).end()) < len(items):
        _, end = _DECODER.raw_decode(items, start)
        yield items[start:end]


def parse_items(items: str) -> list[Any]:
    """Several values that have commas between them."""
    values: list[Any] = _DECODER.decode(f"[{items}]")
    return values


def plain_path(path: str) -> str:
    """Without the `$` with which JSONPath starts."""
    return "" if path == "$" else path.removeprefix("$.")


def value_at(value: Any, path: str) -> Any:
    """The value at a path such as `meta.next` or `data.-1.id`, or `MISSING`. A key may hold dots itself."""
    if not path or value is None:
        return value
    if isinstance(value, dict):
        if path in value:
            return value[path]
        for dot in re.finditer(r"\.", path):
            if path[: dot.start()] in value:
                return value_at(value[path[: dot.start()]], path[dot.end() :])
    step, _, rest = path.partition(".")
    if isinstance(value, list) and _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
        return value_at(value[int(step)], rest)
    return MISSING


def paths_in(content: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each path through the objects of a document, with its value."""
    for key, value in content.items() if isinstance(content, dict) else ():
        yield f"{prefix}{key}", value
        yield from paths_in(value, f"{prefix}{key}.")
