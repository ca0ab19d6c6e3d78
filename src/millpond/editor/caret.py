"""Tells what the caret stands on in HOCON. The text is half typed, so this goes on where the parser would stop."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

KeyPath = tuple[str | int, ...]
"""Keys, and positions in lists, from the top of a file."""

_MARK = "\0"
_TOKEN = re.compile(
    r'''(?P<comment>(?:\#|//)[^\n]*)
    |(?P<text>"""[\s\S]*?(?:"{3,}|\Z)|"(?:[^"\\\n]|\\.)*"?|\$\{[^}\n]*\}?|(?:(?!//|\+=)[^\s{}\[\]=:,"\#$])+)
    |[{}\[\]=:,\n]''',
    re.VERBOSE,
)


class Caret(NamedTuple):
    """The key or the value under the caret."""

    path: KeyPath
    """For a key, of the block that it is in. For a value, its own."""
    is_key: bool
    text: str
    """As written, with any quotes."""
    offset: int
    """Of the caret in `text`."""
    types: dict[KeyPath, str]
    """The `type` of each block in the file that has one."""


@dataclass
class _Bracket:
    """An open block or list, and the entry in it that is being read."""

    path: KeyPath
    index: int | None = None
    """The position in a list; None in a block."""
    keys: list[str] = field(default_factory=list)
    expects_value: bool = False
    has_value: bool = False

    @property
    def value_path(self) -> KeyPath:
        return (*self.path, *self.keys) if self.index is None else (*self.path, self.index)

    def next_entry(self) -> None:
        if self.index is not None and self.has_value:
            self.index += 1
        self.keys = []
        self.expects_value = self.index is not None
        self.has_value = False


def caret_in(text: str, offset: int) -> Caret | None:
    """None inside a comment."""
    brackets = [_Bracket(())]
    types: dict[KeyPath, str] = {}
    caret = None
    for match in _TOKEN.finditer(text[:offset] + _MARK + text[offset:]):
        token = match[0]
        bracket = brackets[-1]
        if match["text"]:
            caret = _take_text(token, bracket, types) or caret
        elif token in ("{", "["):
            bracket.has_value = True
            is_list = token == "["
            brackets.append(_Bracket(bracket.value_path, 0 if is_list else None, expects_value=is_list))
        elif token in ("}", "]") and len(brackets) > 1:
            brackets.pop()
        elif token in ("=", ":"):
            bracket.expects_value = True
        elif token in (",", "\n"):
            bracket.next_entry()
    return caret


def _take_text(token: str, bracket: _Bracket, types: dict[KeyPath, str]) -> Caret | None:
    caret = None
    if bracket.expects_value:
        bracket.has_value = True
        written = token.replace(_MARK, "")
        if bracket.keys[-1:] == ["type"]:
            types[bracket.value_path[:-1]] = written.strip('"')
        return Caret(bracket.value_path, False, written, token.find(_MARK), types) if _MARK in token else None
    for key in [token] if token.startswith('"') else filter(None, token.split(".")):
        if _MARK in key:
            caret = Caret(bracket.value_path, True, key.replace(_MARK, ""), key.find(_MARK), types)
        bracket.keys.append(key.replace(_MARK, "").strip('"'))
    return caret
