"""What may stand at a place in any of a project's files, and what does."""

from __future__ import annotations

import re
from typing import NamedTuple

from millpond.editor.caret import caret_in
from millpond.editor.hocon_symbols import symbols_in_hocon
from millpond.editor.outline import Outline, Symbol
from millpond.editor.sql_symbols import symbols_in_sql
from millpond.model.older_keys import fold

_LETTERS = {"column": r"\w", "file": r"[\w./-]"}
_LETTERS_OF_ID = r"[\w-]"


class Choices(NamedTuple):
    """The symbols that fit a place, and the word that is there."""

    symbols: list[Symbol]
    start: int
    word: str

    @property
    def written(self) -> Symbol | None:
        """The symbol that the word names."""
        same = (one for one in self.symbols if one.name == self.word)
        alike = (one for one in self.symbols if fold(one.name) == fold(self.word))
        return next(same, None) or next(alike, None)


def choices_at(outline: Outline, file: str, text: str, offset: int) -> Choices:
    """`file` is the path from the project's folder, and `offset` counts in its `text`."""
    symbols = []
    letter = r"\w"
    if file.lower().endswith((".sql", ".sqrl")):
        symbols = symbols_in_sql(outline, text, offset, outline.tables_of_file(file))
    elif (
        file.lower().endswith(".conf")
        and (caret := caret_in(text, offset))
        and (symbols := symbols_in_hocon(outline, file, caret))
    ):
        letter = _LETTERS.get(symbols[0].kind, _LETTERS_OF_ID)
    line_start = text.rfind("\n", 0, offset) + 1
    words = re.compile(f"{letter}+").finditer(text, line_start)
    word = next((one for one in words if one.end() >= offset), None)
    if word is None or word.start() > offset:
        return Choices(symbols, offset, "")
    return Choices(symbols, word.start(), word[0])
