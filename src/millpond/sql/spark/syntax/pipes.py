"""Rewrites `query |> operator` as nested SELECTs. sqlglot's own rewrite loses table names and merges steps."""

from __future__ import annotations

from sqlglot.tokenizer_core import TokenType

from millpond.diagnostics import ProjectError, Text
from millpond.sql.spark.syntax.groups import (
    Item,
    first_token,
    kind_of,
    parenthesized,
    position_of,
    split,
    token_at,
    with_commas,
    word_of,
)

PIPED_ALIAS = "\0piped"
"""The alias of a step after which the names of tables stay visible."""
SET_CALL = "\0set"
"""Around the value in a `* REPLACE`, which Spark has only as `|> SET`."""
POSITION_MARK = "\0position"
"""With a number after it, the name of the input's column at that position."""

_T = TokenType
_JOINS = {"JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "NATURAL"}
_CLAUSES = {"WHERE", "ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "LIMIT", "OFFSET"}
_SET_OPERATIONS = {"UNION", "INTERSECT", "EXCEPT", "MINUS"}
_OTHERS = {"SELECT", "EXTEND", "SET", "DROP", "AS", "AGGREGATE", "PIVOT", "UNPIVOT", "TABLESAMPLE"}
_OPERATORS = _JOINS | _CLAUSES | _SET_OPERATIONS | _OTHERS


def without_pipes(items: list[Item], text: Text) -> list[Item]:
    items = [_as_pipe(item, items[index + 1 : index + 3]) for index, item in enumerate(items)]
    first, *operators = split(items, _T.PIPE_GT)
    if not operators:
        return items
    if not first or not all(operators):
        place = first_token(items[position_of(items, _T.PIPE_GT)])
        raise ProjectError("syntax error: |> stands between a query and an operator", text.locate(place.start))
    start = _end_of_ctes(first)
    pipe = _Pipe(first[start:], text)
    for operator in operators:
        pipe.add(operator)
    return [*first[:start], *pipe.query()]


def _as_pipe(item: Item, following: list[Item]) -> Item:
    """A lone `|` is a pipe too, before an operator that cannot be a column or a call."""
    if kind_of(item) is not _T.PIPE or len(following) < 2 or word_of(following[0]) not in _OPERATORS:
        return item
    is_keyword = word_of(following[0]) in {"SELECT", "WHERE", "JOIN", *_SET_OPERATIONS} or " " in word_of(following[0])
    if is_keyword or kind_of(following[1]) in (_T.VAR, _T.IDENTIFIER, _T.NUMBER, _T.JOIN):
        return token_at(item, _T.PIPE_GT)
    return item


def _end_of_ctes(items: list[Item]) -> int:
    if kind_of(items[0]) is not _T.WITH:
        return 0
    for index, item in enumerate(items[:-1]):
        following = items[index + 1]
        has_ended = kind_of(following) not in (_T.COMMA, _T.ALIAS)
        is_body = isinstance(item, list) and (kind_of(items[index - 1]) is _T.ALIAS or not isinstance(following, list))
        if is_body and has_ended:
            return index + 1
    return 0


class _Pipe:
    """The operators so far, as what can follow FROM or else as a whole query."""

    def __init__(self, first: list[Item], text: Text) -> None:
        self.text = text
        self.items = first
        self.is_query = True
        self.keeps_names = False
        start = position_of(first, _T.FROM)
        is_bare = start == 0 or [kind_of(item) for item in first[:start]] == [_T.SELECT, _T.STAR]
        has_more = any(word_of(item) in {"SELECT", "GROUP BY", *_CLAUSES, *_SET_OPERATIONS} for item in first[start:])
        if is_bare and start < len(first) - 1 and not has_more:
            self.items = first[start + 1 :]
            self.is_query = False
        elif kind_of(first[0]) is _T.VALUES and not any(word_of(item) in _SET_OPERATIONS for item in first):
            self.is_query = False

    def query(self) -> list[Item]:
        return self.items if self.is_query else self._select([self._star()])

    def add(self, operator: list[Item]) -> None:
        head, *rest = operator
        word = word_of(head)
        if word not in _OPERATORS or not rest:
            raise self._error(head, "expected a pipe operator, such as SELECT, WHERE, EXTEND or AGGREGATE")
        if word == "ORDER BY" and (end := position_of(rest, _T.ORDER_BY)) < len(rest):  # That of the whole query.
            self.add([head, *rest[:end]])
            self.add(rest[end:])
        elif word in _JOINS:
            self._join(operator)
        elif word == "AS":
            if len(rest) > 1:
                raise self._error(rest[1], "AS takes one name")
            self.items = [parenthesized(self.query()), *operator]
            self.is_query = False
        elif word in _SET_OPERATIONS:
            self._become([parenthesized(self.query()), *operator])
        elif word == "SELECT":
            end = position_of(rest, _T.GROUP_BY, _T.WINDOW)
            self._become([*self._select(rest[:end]), *rest[end:]])
        elif word == "AGGREGATE":
            self._aggregate(rest)
        elif word == "SET":
            for assignment in split(rest, _T.COMMA):
                self._set(assignment or operator)
        elif word in _OTHERS - {"EXTEND", "DROP"}:
            self._become([*self._select([self._star()], [parenthesized(self.query())]), *operator])
        else:
            self._keep_rows_or_columns(word, operator)

    def _keep_rows_or_columns(self, word: str, operator: list[Item]) -> None:
        head, *rest = operator
        if word == "EXTEND":
            if kind_of(rest[0]) in (_T.STAR, _T.DISTINCT):
                raise self._error(rest[0], "EXTEND takes expressions")
            end = position_of(rest, _T.WINDOW)
            query = [*self._select(with_commas([[self._star()], rest[:end] or rest])), *rest[end:]]
        elif word == "DROP":
            if any(len(name) != 1 for name in split(rest, _T.COMMA)):
                raise self._error(rest[0], "DROP takes the names of columns")
            query = self._select([self._star(), token_at(head, _T.EXCEPT), parenthesized(rest)])
        else:
            query = [*self._select([self._star()]), *operator]
        self._become(query, keeps_names=True)

    def _join(self, operator: list[Item]) -> None:
        if self.is_query or position_of(self.items, _T.COMMA, _T.LATERAL) < len(self.items):
            self._become(self.query(), keeps_names=self.keeps_names or not self.is_query)
        self.items = [*self._source(), *operator]
        self.is_query = False

    def _set(self, assignment: list[Item]) -> None:
        if len(assignment) < 3 or kind_of(assignment[1]) is not _T.EQ:
            raise self._error(assignment[0], "SET takes column = expression")
        name, _, *value = assignment
        replacement = parenthesized(
            [token_at(name, _T.VAR, SET_CALL), parenthesized(value), token_at(name, _T.ALIAS), name]
        )
        self._become(self._select([self._star(), token_at(name, _T.REPLACE), replacement]), keeps_names=True)

    def _aggregate(self, items: list[Item]) -> None:
        """The keys come first in the result, and may have aliases."""
        end = position_of(items, _T.GROUP_BY)
        keys = split(items[end + 1 :], _T.COMMA) if end < len(items) else []
        if not all(keys) or any(word_of(key[0]) in ("ALL", "ROLLUP", "CUBE", "GROUPING SETS") for key in keys):
            raise self._error(items[end], "AGGREGATE groups by a list of expressions")
        for key in keys:
            if kind_of(key[0]) is _T.NUMBER and word_of(key[0]).isdecimal() and len(key) == 1:
                key[0] = token_at(key[0], _T.IDENTIFIER, POSITION_MARK + word_of(key[0]))
        query = self._select(with_commas([*keys, items[:end]] if end else keys))
        if keys:
            positions = [[token_at(key[0], _T.NUMBER, str(number))] for number, key in enumerate(keys, 1)]
            query += [items[end], *with_commas(positions)]
        self._become(query)

    def _become(self, query: list[Item], *, keeps_names: bool = False) -> None:
        self.items = query
        self.is_query = True
        self.keeps_names = keeps_names

    def _source(self) -> list[Item]:
        if not self.is_query:
            return self.items
        alias = [token_at(self.items[0], _T.IDENTIFIER, PIPED_ALIAS)] if self.keeps_names else []
        return [parenthesized(self.items), *alias]

    def _select(self, columns: list[Item], source: list[Item] | None = None) -> list[Item]:
        place = self.items[0]
        return [token_at(place, _T.SELECT), *columns, token_at(place, _T.FROM), *(source or self._source())]

    def _star(self) -> Item:
        return token_at(self.items[0], _T.STAR, "*")

    def _error(self, place: Item, message: str) -> ProjectError:
        return ProjectError(f"syntax error: {message}", self.text.locate(first_token(place).start))
