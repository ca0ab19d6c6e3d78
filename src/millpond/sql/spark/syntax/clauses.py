"""Rewrites the clauses of Spark's that sqlglot does not read."""

from __future__ import annotations

from sqlglot.tokenizer_core import TokenType

from millpond.sql.spark.syntax.groups import (
    Item,
    kind_of,
    parenthesized,
    position_of,
    split,
    token_at,
    with_commas,
    word_of,
)

WRAPPER_CALL = "\0wrapper"
"""A call that stands for its one argument."""
LEVELS_MARK = "\0levels"
"""Between the name of a recursive query and its limit."""

TRIGGERS = {"TABLE", "PIVOT", "RECURSION", "VALUES", "TABLESAMPLE"}
"""A query with none of these words needs no rewrite."""

_T = TokenType
_BEFORE_QUERY = {_T.L_PAREN, _T.UNION, _T.INTERSECT, _T.EXCEPT, _T.ALL, _T.DISTINCT}


def with_plain_clauses(items: list[Item]) -> list[Item]:
    done: list[Item] = []
    skipped = 0
    for index, item in enumerate(items):
        word = word_of(item)
        following = items[index + 1 : index + 4]
        if skipped:
            skipped -= 1
        elif word == "TABLE" and _starts_query(done, following):
            done += [token_at(item, _T.SELECT), token_at(item, _T.STAR, "*"), token_at(item, _T.FROM)]
        elif word == "MAX" and done and [word_of(one) for one in following[:2]] == ["RECURSION", "LEVEL"]:
            _mark_levels(done, word_of(following[-1]))
            skipped = 3
        elif word == "VALUES" and not done and following and (rows := _with_rows_in_parentheses(items[1:])):
            return [item, *rows]
        elif isinstance(item, list) and done and word_of(done[-1]) == "PIVOT":
            done.append(_with_wrapped_aggregates(item))
        elif word == "TABLESAMPLE" and done and isinstance(done[-1], list):
            sample = _with_alias_first(items[index:])
            done += sample
            skipped = len(sample) - 1
        else:
            done.append(item)
    return done


def _with_alias_first(items: list[Item]) -> list[Item]:
    """The TABLESAMPLE at the start and the alias after it, which sqlglot takes only the other way round."""
    end = 4 if len(items) > 2 and word_of(items[2]) == "REPEATABLE" else 2
    name = end + (end < len(items) and kind_of(items[end]) is _T.ALIAS)
    if name >= len(items) or kind_of(items[name]) not in (_T.VAR, _T.IDENTIFIER):
        return items[:1]
    last = name + (name + 1 < len(items) and isinstance(items[name + 1], list))
    return [*items[end : last + 1], *items[:end]]


def _starts_query(before: list[Item], following: list[Item]) -> bool:
    """Whether this is the query `TABLE name`, and not a column called table."""
    if not following or kind_of(following[0]) in (_T.L_PAREN, _T.COMMA, _T.FROM, _T.ALIAS):
        return False
    if before and isinstance(before[-1], list):
        return kind_of(before[0]) is _T.WITH and position_of(before, _T.SELECT) == len(before)
    return not before or kind_of(before[-1]) in _BEFORE_QUERY


def _with_rows_in_parentheses(items: list[Item]) -> list[Item] | None:
    """In a whole query `VALUES 1, 2 t(a)`, sqlglot takes `t` for the name of the last value, and drops `(a)`."""
    *rows, last = split(items, _T.COMMA)
    if not all(rows) or len(last) < 3 or kind_of(last[0]) not in (_T.NUMBER, _T.STRING):
        return None
    value, *alias = last
    if [kind_of(item) for item in alias if kind_of(item) is not _T.ALIAS] != [_T.VAR, _T.L_PAREN]:
        return None
    return [*with_commas([[parenthesized(row)] for row in (*rows, [value])]), *alias]


def _mark_levels(done: list[Item], levels: str) -> None:
    index = -2 if isinstance(done[-1], list) and len(done) > 1 else -1
    name = done[index]
    if not isinstance(name, list) and levels.isdecimal():
        done[index] = token_at(name, _T.IDENTIFIER, f"{name.text.strip()}{LEVELS_MARK}{levels}")


def _with_wrapped_aggregates(group: list[Item]) -> list[Item]:
    """sqlglot takes only a plain call for an aggregate of PIVOT, and Spark any expression around one."""
    inside = group[1:-1]
    end = position_of(inside, _T.FOR)
    aggregates = split(inside[:end], _T.COMMA)
    if end == len(inside) or not all(aggregates):
        return group
    wrapped = []
    for aggregate in aggregates:
        size = position_of(aggregate, _T.ALIAS)
        if size == len(aggregate) > 1 and kind_of(aggregate[-2]) in (_T.L_PAREN, _T.NUMBER):
            size -= not isinstance(aggregate[-1], list)
        call = token_at(aggregate[0], _T.VAR, WRAPPER_CALL)
        wrapped.append([call, parenthesized(aggregate[: size or 1]), *aggregate[size or 1 :]])
    return [group[0], *with_commas(wrapped), *inside[end:], group[-1]]
