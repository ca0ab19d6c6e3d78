"""The statements of scripts, as they were written."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from millpond.diagnostics import Origin, ProjectError, Source, Text
from millpond.sql.flink.syntax.tokens import Token, doc_of, statements

_BEFORE_AN_ITEM = ("SELECT", "DISTINCT", ",")
_AFTER_AN_ITEM = ("FROM", ",", ";")


def is_in_script(origin: Origin | None) -> bool:
    """Whether what is defined at this place is defined by a statement."""
    return origin is not None and origin.file.lower().endswith((".sqrl", ".sql"))


class ScriptStatements:
    """Finds the statement at a place. Each script is split once."""

    def __init__(self) -> None:
        self._of_source: dict[Source, list[Sequence[Token]]] = {}

    def at(self, origin: Origin | None) -> Sequence[Token]:
        """Its tokens. There are none if the place is not in a script."""
        if not origin or not is_in_script(origin):
            return ()
        if origin.source not in self._of_source:
            try:
                self._of_source[origin.source] = list(statements(Text.of(origin.source)))
            except ProjectError:  # A template need not be SQL before it is filled in.
                self._of_source[origin.source] = []
        found = self._of_source[origin.source]
        number = bisect_right(found, origin.offset, key=lambda tokens: tokens[0].at.offset)
        return found[max(number - 1, 0)] if found else ()


def select_comments(tokens: Sequence[Token]) -> dict[str, str]:
    """The `/** comments */` before the items of a statement's select lists, by the name that each item ends in."""
    comments = {}
    for start in range(1, len(tokens)):
        if tokens[start - 1].text.upper() in _BEFORE_AN_ITEM and (text := doc_of(tokens[start])):
            comments[_last_of_item(tokens[start:]).value] = text
    return comments


def _last_of_item(tokens: Sequence[Token]) -> Token:
    last = tokens[0]
    depth = 0
    for token in tokens:
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
        ends_item = token.text.upper() in _AFTER_AN_ITEM and last.text.upper() != "DISTINCT"
        if depth < 0 or (depth == 0 and ends_item):
            break
        last = token
    return last
