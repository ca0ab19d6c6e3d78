"""The tables and columns that may stand at a place in SQL. The text is half typed, so it is read word by word."""

from __future__ import annotations

import re
from collections.abc import Sequence

from millpond.editor.outline import Outline, OutlinedTable, Symbol

_SKIPPED = re.compile(r"--[^\n]*|/\*.*?\*/|'(?:[^'\\\n]|\\.)*'|\\[nt]", re.DOTALL)
_NAME_AND_ALIAS = re.compile(r"(?<![\w.])(\w+)(?=`?(?:\s+(?:as\s+)?(\w+))?)", re.IGNORECASE)
_EXPECTS_TABLE = re.compile(r"\b(?:from|join|export)\s+`?\w*\Z", re.IGNORECASE)
_QUALIFIER = re.compile(r"(\w+)`?\.`?\w*\Z")
_LOOK_BACK = 500


def symbols_in_sql(outline: Outline, text: str, offset: int, given: Sequence[OutlinedTable] = ()) -> list[Symbol]:
    """`given` are the tables that the query reads if it names none, as with `%{inputViewName}`."""
    text = _SKIPPED.sub(lambda match: " " * len(match[0]), text)
    start = text.rfind(";", 0, offset) + 1
    statement = text[start:offset] + text[offset:].partition(";")[0]
    before = text[max(start, offset - _LOOK_BACK) : offset]
    if _EXPECTS_TABLE.search(before):
        return [table.symbol(table.sql_name) for table in outline.tables.values()]
    named: dict[str, OutlinedTable] = {}
    aliases: dict[str, OutlinedTable] = {}
    for name, alias in _NAME_AND_ALIAS.findall(statement):
        if table := outline.table(name):
            named[name.lower()] = table
            aliases[alias.lower()] = table
    if qualifier := _QUALIFIER.search(before):
        name = qualifier[1].lower()
        if table := aliases.get(name) or named.get(name):
            return table.column_symbols()
        return _columns([*named.values()] or given)
    return [*_columns([*named.values()] or given), *(table.symbol(table.sql_name) for table in named.values())]


def _columns(tables: Sequence[OutlinedTable]) -> list[Symbol]:
    """Of several columns with one name, the first."""
    columns: dict[str, Symbol] = {}
    for table in tables:
        for column in table.column_symbols():
            columns.setdefault(column.name.lower(), column)
    return list(columns.values())
