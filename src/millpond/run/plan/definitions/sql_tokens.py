"""Reduces SQL to tokens without layout, comments or the case of keywords. It does not depend on sqlglot's version."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

PASTED = "_mp_pasted_"
"""Starts the word that stands for text which only a run knows."""

_COMMENT = r"/\*(?:[^*/]|\*(?!/)|/(?!\*)|{})*+\*/"
_NESTED_COMMENT = _COMMENT.format(_COMMENT.format(_COMMENT.format("(?!)")))
_TOKEN = re.compile(
    rf"""--[^\n\r]*|{_NESTED_COMMENT}
    |([rR]'[^']*'|[rR]"[^"]*"|\d+\.\d*\w*|\w+|'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+"|`(?:[^`]|``)*+`|[^\s;])""",
    re.DOTALL | re.VERBOSE,
)
_UNLIKE_SPARK = re.compile(r"[\\$#\[]|/\*!|--\S|%\{|\bq'", re.IGNORECASE)
_BARE_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_CLOCK_TEXTS = {f"{quote}{day}{quote}" for day in ("now", "today", "yesterday", "tomorrow") for quote in "'\""}
_UNITS = ("year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond")
# Keywords that may end an item of a select list. Any other word there names a column, in the case that it is stored in.
_LAST_KEYWORDS = {"end", "null", "true", "false", "unknown", *_BARE_CLOCKS, *_UNITS, *(f"{unit}s" for unit in _UNITS)}
_AFTER_ITEM = {",", ")", "from", "union", ""}
_FUNCTIONS_WITH_FROM = {"extract", "trim", "substring", "substr", "overlay"}
_AFTER_TABLE = {
    *("", ",", ")", "where", "group", "having", "order", "sort", "cluster", "distribute", "limit", "offset", "window"),
    *("qualify", "union", "except", "minus", "intersect", "join", "inner", "left", "right", "full", "cross", "semi"),
    *("anti", "natural", "on", "using", "lateral", "pivot", "unpivot", "tablesample", "select", "|"),
}
_CLAUSES = {"select", "with", "where", "by", "having", "values"}


def _as_written(text: str) -> list[str]:
    return list(filter(None, _TOKEN.findall(text)))


def _folded(tokens: Sequence[str]) -> list[str]:
    return [token if token[-1] in "'\"`" else token.lower() for token in tokens]


def tokens_of(text: str) -> list[str]:
    """The tokens of an expression."""
    return scan_query(text, {}).tokens


def database_text(text: str) -> str:
    """SQL of a database's own dialect. It stays as written if that may quote or comment in ways that Spark does not."""
    return text.strip() if _UNLIKE_SPARK.search(text) else " ".join(_folded(_as_written(text)))


def reads_clock(tokens: Sequence[str]) -> bool:
    """Whether these tokens may read the current time."""
    text = " ".join(tokens).lower()
    words = set(text.split())
    if words & _BARE_CLOCKS or words & _CLOCK_TEXTS:
        return True
    return "now ( )" in text or "curdate ( )" in text or "unix_timestamp ( )" in text


class ScannedQuery(NamedTuple):
    """A query in which `$0`, `$1` and so on stand for the tables that it reads."""

    tokens: list[str]
    reads: list[str]
    may_read_any: bool
    """The name of one of its tables is known only in a run."""


def scan_query(text: str, tables: Mapping[str, str]) -> ScannedQuery:
    """`tables` gives the table that each name in lower case stands for."""
    return _Scanner(text, tables).scan()


@dataclass
class _Level:
    """What is known inside one pair of parentheses."""

    opened_by: str = ""
    clause: str = ""
    ctes: set[str] = field(default_factory=set)
    defining: str = ""
    """The name of the CTE that is being defined, which hides a table only afterwards."""


class _Scanner:
    def __init__(self, text: str, tables: Mapping[str, str]) -> None:
        self._written = _as_written(text)
        self._words = [*_folded(self._written), "", ""]
        self._tokens = self._words[:-2]
        self._tables = tables
        self._levels = [_Level()]
        self._reads: dict[str, str] = {}
        """By table, what stands for it."""
        self._qualifiers: dict[str, str] = {}
        """Likewise by name, for the tables that have no alias."""
        self._may_read_any = False

    def scan(self) -> ScannedQuery:
        words = self._words
        expects_table = False
        for index, word in enumerate(words[:-2]):
            expects_table = self._take(index, word, expects_table)
        if self._qualifiers and "." in words:
            for index, token in enumerate(self._tokens):
                if token and words[index + 1] == "." and words[index - 1] != ".":
                    self._replace_qualifier(index)
        return ScannedQuery(list(filter(None, self._tokens)), list(self._reads), self._may_read_any)

    def _take(self, index: int, word: str, expects_table: bool) -> bool:
        """Follows one token, and tells whether a table may come next."""
        level = self._levels[-1]
        before = self._words[index - 1]
        if word == "(":
            self._levels.append(_Level(before, "from" if expects_table else ""))
            return expects_table
        if word == ")":
            if len(self._levels) > 1:
                self._levels.pop()
        elif word == ",":
            level.ctes.add(level.defining)
            return level.clause == "from"
        elif before == ".":
            self._keep_case_of_name(index, level)
        elif word in _CLAUSES:
            level.ctes.add(level.defining)
            level.clause = word
        elif word == "join" or (word == "from" and before != "distinct"):
            if level.opened_by not in _FUNCTIONS_WITH_FROM:
                level.ctes.add(level.defining)
                level.clause = "from"
                return True
        elif word == "table":
            return True
        elif expects_table:
            self._replace_table(index)
        elif level.clause == "with" and before in ("with", "recursive", ","):
            level.defining = word.strip("`").lower()
        else:
            self._keep_case_of_name(index, level)
        return False

    def _keep_case_of_name(self, index: int, level: _Level) -> None:
        words = self._words
        if words[index + 1] in _AFTER_ITEM and (level.clause == "select" or level.opened_by == "struct"):
            is_keyword = words[index] in _LAST_KEYWORDS and words[index - 1] not in ("as", ".")
            if not is_keyword and words[index - 1] != ":" and not words[index][0].isdigit():
                self._tokens[index] = self._written[index]

    def _dotted_names(self, index: int) -> list[tuple[str, int]]:
        """The names of one or more parts that start here, the longest first, each with the index after it."""
        names = [(self._words[index].strip("`").lower(), index + 1)]
        while self._words[(end := names[0][1])] == "." and self._words[end + 1]:
            names.insert(0, (f"{names[0][0]}.{self._words[end + 1].strip('`').lower()}", end + 2))
        return names

    def _replace_table(self, index: int) -> None:
        name, end = self._dotted_names(index)[0]
        if name == "identifier" or PASTED in name:
            self._may_read_any = True
        if name not in self._tables or any(name in level.ctes for level in self._levels):
            return
        stand_in = self._reads.setdefault(self._tables[name], f"${len(self._reads)}")
        self._replace(index, end, stand_in)
        if self._words[end] in _AFTER_TABLE:
            self._qualifiers[name] = stand_in
            self._qualifiers[name.rpartition(".")[2]] = stand_in

    def _replace_qualifier(self, index: int) -> None:
        for name, end in self._dotted_names(index)[1:]:
            if name in self._qualifiers:
                self._replace(index, end, self._qualifiers[name])
                return

    def _replace(self, start: int, end: int, token: str) -> None:
        self._tokens[start:end] = [token, *[""] * (end - start - 1)]
