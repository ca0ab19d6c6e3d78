"""The words of HOCON: strings, numbers and paths, each with its place."""

from __future__ import annotations

import re
from functools import partial
from math import isfinite

from millpond.diagnostics import Origin, ProjectError, Source
from millpond.hocon.syntax import KeyPath
from millpond.hocon.values import Scalar

_PLAIN = r"""[^\s\ufeff$"{}\[\]:=,+#`^?!@*&\\/]"""
UNQUOTED = re.compile(rf"(?:-?[0-9][0-9.]*+[eE]\+(?=[0-9]))?(?:{_PLAIN}++|/(?!/))++")
BLANKS = re.compile(r"(?:[^\S\n]++|\ufeff)*+")
_GAP = re.compile(r"(?:[\s\ufeff]++|(?:#|//)[^\n]*+)*+")
_NUMBER = re.compile(r"-?[0-9]++(\.[0-9]*+)?([eE][+-]?[0-9]++)?|-(\.)[0-9]++")
_QUOTED = re.compile(r'"((?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+)("?)')
_TRIPLE_END = re.compile(r'"{3,}+')
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[0-9a-fA-F]{4}|\\.?", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_KEYWORDS = {"true": True, "false": False, "null": None}
_LONGEST_NUMBER = 600  # Python can be set to refuse longer integers.


class Scanner:
    """A position in HOCON text, from which its smallest pieces are read."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.at = 0

    def error(self, message: str, hint: str | None = None, at: int | None = None) -> ProjectError:
        at = self.at if at is None else at
        return ProjectError(message, self.source.origin(min(at, len(self.text.rstrip()))), hint)

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        if not match:
            return ""
        self.at = match.end()
        return match[0]

    def skip_gap(self) -> str:
        """Passes blanks, line ends and comments, and returns them."""
        return self.take(_GAP)

    def word(self) -> Scalar | None:
        start = self.at
        text = self.take(UNQUOTED)
        return Scalar(_typed(text), text, self.source.origin(start), self.locator(start)) if text else None

    def locator(self, start: int) -> partial[Origin]:
        return partial(_verbatim_origin, self.source, start)

    def string(self) -> Scalar:
        start = self.at
        if self.text.startswith('"""', start):
            end = _TRIPLE_END.search(self.text, start + 3)
            if not end:
                raise self.error('this """ is never closed')
            self.at = end.end()
            text = self.text[start + 3 : self.at - 3]
            return Scalar(text, text, self.source.origin(start), self.locator(start + 3))
        match = _QUOTED.match(self.text, start)
        assert match
        self.at = match.end()
        if not match[2]:
            raise self._broken_string(start)
        if "\\" not in match[1]:
            return Scalar(match[1], match[1], self.source.origin(start), self.locator(start + 1))
        return escaped_string(self.source, start + 1, match[1], self.source.origin(start))

    def _broken_string(self, start: int) -> ProjectError:
        found = self.peek()
        if found == "\\":
            hint = 'write a backslash as \\\\, or put the text in """triple quotes""", which have no escapes'
            return self.error("this backslash starts no valid escape", hint)
        if found in ("", "\n", "\r"):
            return self.error("this string is not closed on its line", 'text of several lines goes in """', start)
        escape = "\\t" if found == "\t" else f"\\u{ord(found):04x}"
        return self.error("a quoted string cannot hold a tab or other control character", f"write it as {escape}")

    def path(self) -> tuple[KeyPath, list[Origin]]:
        """Reads `a."b.c".d`. The result is empty if no path starts here."""
        keys: list[str] = []
        origins = [self.source.origin(self.at)]
        pieces: list[str] = []
        blanks = ""
        while True:
            start = self.at
            if word := self.take(UNQUOTED):
                first, *others = word.split(".")
                if blanks or first:
                    pieces.append(blanks + first)
                start += len(first)
                for other in others:
                    keys.append(self._key(pieces, start))
                    origins.append(self.source.origin(start + 1))
                    pieces = [other] if other else []
                    start += len(other) + 1
            elif self.peek() == '"':
                pieces.append(blanks + self.string().text)
            else:
                return ((*keys, self._key(pieces, self.at - len(blanks) - 1)), origins) if keys or pieces else ((), [])
            blanks = self.take(BLANKS)

    def _key(self, pieces: list[str], at: int) -> str:
        if not pieces:
            raise self.error("a dot in a path needs a name on both sides", "put a key that holds dots in quotes", at)
        return "".join(pieces)


def escaped_string(source: Source, start: int, raw: str, origin: Origin) -> Scalar:
    """The string that `raw`, found at `start`, spells with backslash escapes."""
    try:
        text = _ESCAPE.sub(_unescape, raw)
    except ValueError:
        hint = "write a backslash as \\\\"
        raise ProjectError("a \\u escape in this text is not a whole character", origin, hint) from None
    return Scalar(text, text, origin, partial(_escaped_origin, source, start, raw))


def _unescape(match: re.Match[str]) -> str:
    escape = match[0][1:]
    if escape.startswith("u"):
        if escape == "u":
            raise ValueError(escape)
        return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be")
    return _ESCAPED.get(escape, escape)


def _verbatim_origin(source: Source, start: int, index: int) -> Origin:
    return source.origin(start + index)


def _escaped_origin(source: Source, start: int, raw: str, index: int) -> Origin:
    for escape in _ESCAPE.finditer(raw):
        if escape.start() >= index:
            break
        index += len(escape[0]) - 1
    return source.origin(start + index)


def _typed(text: str) -> str | int | float | bool | None:
    number = _NUMBER.fullmatch(text)
    if not number or len(text) > _LONGEST_NUMBER:
        return _KEYWORDS.get(text, text)
    if not number.lastindex:
        return int(text)
    return value if isfinite(value := float(text)) else text
