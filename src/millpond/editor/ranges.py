"""Widens the place of a diagnostic, which is one character, to the name or the value that it is about."""

from __future__ import annotations

import re

from millpond.diagnostics import Origin

_QUOTED = r'''"""[\s\S]*?"{3,}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`\n]*`|[$%~]\{[^}\n]*\}|\{\{[^}\n]*\}\}'''
_SQL_TOKEN = re.compile(rf"{_QUOTED}|\w+(?:\.\w+)*|\S")
_HOCON_TOKEN = re.compile(rf"{_QUOTED}|[\w-]+|\S")
_HOCON_VALUE = re.compile(r"[\w./-]+")
_NAME_IN_MESSAGE = re.compile(r"'([^'\n]+)'")


def span_of(origin: Origin, message: str = "") -> tuple[int, int]:
    """The offsets of the first character, and of the one after the last."""
    text = origin.source.text
    start = origin.offset
    is_sql = origin.file.lower().endswith((".sql", ".sqrl"))
    value = None if is_sql else _HOCON_VALUE.match(text, start)
    if value and value[0] in message:  # A path, or a qualified name.
        return value.span()
    token = (_SQL_TOKEN if is_sql else _HOCON_TOKEN).match(text, start)
    if token is None:
        return start, start
    for name in _NAME_IN_MESSAGE.findall(message):
        # In SQL inside HOCON, `price-1` is no id.
        if re.match(rf"{re.escape(name)}(?!\w)", token[0], re.IGNORECASE):
            return start, start + len(name)
    return token.span()
