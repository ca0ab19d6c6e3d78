"""A typed piece of DuckDB SQL, and the templates that build one from others.

Until `finish` runs, the text holds control characters that no literal or name can hold. They make it safe to
substitute in the text, as GROUP BY does with its keys.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from millpond.sql import types as t

COLUMN_MARK = "\x01"
TABLE_MARK = "\x02"
UNTRANSLATED = "\x03"
_DOLLAR = "\x04"
QUOTED = r"'(?:[^']|'')*'|\"[^\"]*\""
"""A pattern for the strings and quoted names in DuckDB SQL, which hold users' text."""
SPARK_HINT = "run it on Spark, with `--engine spark`"

_PLACEHOLDER = re.compile(r"\$(\d+)")
_CONTROL = re.compile(r"([\x00-\x04])")
_PYTHON_CALL = re.compile(rf"{QUOTED}|\b_mp_(\w+)\(")
_FAILURE = re.compile(rf"{QUOTED}|(\berror\()")
_ATOM = r"\x01\d+_|_v\w+|-?[\d.]+|\(-\d+\)|'[^']*'|NULL|true|false"
_SIMPLE = re.compile(rf"{_ATOM}|CAST\((?:{_ATOM}) AS [A-Z]+(?:\(\d+,\d+\))?\)")
_REPEATABLE_LENGTH = 60


SourceColumn = tuple[str, str]
"""The key of a table, and the name of one of its columns."""


class Value(NamedTuple):
    """An expression after analysis: its Spark type, its DuckDB SQL, and what it depends on.

    A rule gives only the first three fields. `Scope.value`, `apply_rule` and `cast` fill in the others.
    """

    type: t.DataType
    sql: str
    """Needs no parentheses around it, and has the DuckDB type of `type`."""
    literal: Any = None
    sources: frozenset[SourceColumn] = frozenset()
    """The columns of tables that it is computed from, through any number of subqueries."""
    is_volatile: bool = False
    """Evaluating `sql` twice may give two results. A column that holds a random value is not volatile."""
    is_varying: bool = False
    """It needs a row or a lambda's variable, or it is not translated. Otherwise it is a constant, or volatile."""
    column: str = ""
    """The generated name of the column that it is, or that it is a field of."""
    operands: tuple[Value, ...] = ()
    """The varying values that it is directly computed from."""

    @property
    def is_column(self) -> bool:
        return self.sql == self.column

    @property
    def may_fail(self) -> bool:
        """Whether its SQL raises an error of ours for some rows. A string that reads like that does not count."""
        return any(_FAILURE.findall(self.sql))

    def computed_from(self, operands: Iterable[Value]) -> Value:
        """This value, with all that the operands depend on added. A literal depends on nothing."""
        if self.literal is not None:
            return self
        added = {id(one): one for one in operands if one is not self and (one.is_varying or one.is_volatile)}
        pending = list(self.operands)
        while pending and added:  # One that is already there, perhaps inside a cast, is not a direct operand.
            known = pending.pop()
            if added.pop(id(known), None) is None:
                pending += known.operands
        if not added:
            return self
        varying = [one for one in added.values() if one.is_varying]
        return Value(
            self.type,
            self.sql,
            sources=self.sources.union(*[one.sources for one in varying]),
            is_volatile=self.is_volatile or any(one.is_volatile for one in added.values()),
            is_varying=self.is_varying or bool(varying),
            column=self.column,
            operands=(*self.operands, *varying),
        )

    def parts(self, outside: Container[str] = ()) -> Iterator[Value]:
        """Itself and its operands at any depth, if they vary. It skips those whose SQL is in `outside`, with theirs."""
        pending = [self] if self.is_varying else []
        seen = set()
        while pending:
            part = pending.pop()
            if id(part) not in seen and part.sql not in outside:
                seen.add(id(part))
                yield part
                pending += reversed(part.operands)

    def columns(self, outside: Container[str] = ()) -> list[str]:
        """The generated names of the columns among its `parts`."""
        return list(dict.fromkeys(part.column for part in self.parts(outside) if part.column))


def column_value(
    type_: t.DataType, column: str, sources: frozenset[SourceColumn] = frozenset(), *, field: str | None = None
) -> Value:
    """The column with this generated name, or one field of it."""
    sql = column if field is None else f"struct_extract({column}, {string(field)})"
    return Value(type_, sql, sources=sources, is_varying=True, column=column)


def sources_of(values: Iterable[Value]) -> frozenset[SourceColumn]:
    return frozenset[SourceColumn]().union(*[value.sources for value in values])


class Computed(int):
    """A constant that was not written as a literal, and so has the full precision of its type beside a decimal."""


class Mistake(Exception):
    """Something wrong in the node that is being analysed, or in `node`."""

    def __init__(self, message: str, hint: str | None = None, node: Any = None) -> None:
        self.message = message
        self.hint = hint
        self.node = node


class Unsupported(Mistake):
    """Spark may well run it, but we have no translation that is known to give the same result."""

    def __init__(self, what: str, node: Any = None) -> None:
        super().__init__(f"{what} is not supported on DuckDB", SPARK_HINT, node)


class Mode(NamedTuple):
    """What becomes of bad input, and the session's time zone and clock."""

    ansi: bool
    zone: str
    now: datetime
    trying: bool = False
    """Inside a `try_` function: ANSI's rules, with null for each error."""
    has_volatile: bool = False
    """An operand is volatile, so `fill` repeats no text that a rule may have built from it."""
    casts: list[Value] | None = None
    """Collects the casts that one rule makes, since each may be a key of GROUP BY."""

    @property
    def lenient(self) -> bool:
        return self.trying or not self.ansi

    def tried(self) -> Mode:
        return self._replace(ansi=True, trying=True)

    def over(self, operands: Iterable[Value]) -> Mode:
        """The mode in which to translate an operation on these operands."""
        if any(operand.is_volatile for operand in operands):
            return self._replace(has_volatile=True)
        return self

    def fill(self, template: str, *arguments: Value | str) -> str:
        """`fill`, in which `FAIL(message)` and an error inside `CHECKED(...)` give null if the mode is lenient."""
        return fill(_with_failures(template, self.lenient), *arguments, may_repeat=not self.has_volatile)


NULL = Value(t.VOID, "NULL")


def unknown(*operands: Value, type_: t.DataType = t.UNKNOWN) -> Value:
    """What cannot be translated, or not yet. The operands' text stays, so that two keys of GROUP BY still differ."""
    sql = f"({UNTRANSLATED}{' '.join(operand.sql for operand in operands)})"
    return Value(type_, sql, is_varying=True).computed_from(operands)


def string(text: str) -> str:
    parts = _CONTROL.split(text)
    quoted = [
        f"chr({ord(part)})" if index % 2 else "'{}'".format(part.replace("'", "''").replace("$", _DOLLAR))
        for index, part in enumerate(parts)
    ]
    return quoted[0] if len(quoted) == 1 else f"({' || '.join(quoted)})"


def identifier(name: str) -> str:
    if not name or _CONTROL.search(name):
        raise Unsupported(f"the name {name!r}")
    return '"{}"'.format(name.replace('"', '""').replace("$", _DOLLAR))


def type_sql(type_: t.DataType) -> str:
    return t.duckdb_type(type_).replace("$", _DOLLAR)


def typed(sql: str, type_: t.DataType) -> Value:
    """For SQL whose value is right, but whose DuckDB type may be wider or narrower."""
    return Value(type_, f"CAST({sql} AS {type_sql(type_)})")


def literal(value: Any, type_: t.DataType | None = None) -> Value:
    if value is None:
        return typed("NULL", type_) if type_ else NULL
    if isinstance(value, str):
        return Value(t.STRING, string(value), value)
    if isinstance(value, bool):
        return Value(t.BOOLEAN, str(value).lower(), value)
    if isinstance(value, int) and type_ in (None, t.INT) and abs(value) < 2**31:
        return Value(t.INT, f"({value})" if value < 0 else str(value), value)
    if isinstance(value, bytes):
        return Value(t.BINARY, f"unhex('{value.hex()}')", value)
    assert type_
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    assert isinstance(value, int | float | Decimal | date | datetime)
    return Value(type_, f"CAST('{text}' AS {type_sql(type_)})", value)


def fill(template: str, *arguments: Value | str, may_repeat: bool = False) -> str:
    """Puts the arguments in for `$0`, `$1`, ..., so that each is evaluated once and the text grows linearly.

    With `may_repeat`, the caller knows that none is volatile, and a short one is written out each time.
    """
    pieces, repeated, encloses = _parse_template(template)
    texts = [argument if isinstance(argument, str) else argument.sql for argument in arguments]
    # TRY would hide an argument's own errors, a lambda might capture its variables, and neither takes a subquery.
    if encloses or any(not _can_repeat(arguments[index], texts[index], may_repeat) for index in repeated):
        bound = {f"p{index}": texts[index] for index in sorted(set(pieces[1::2])) if not _is_simple(arguments[index])}
        if bound:
            body = _join(pieces, [f"p{index}" if f"p{index}" in bound else text for index, text in enumerate(texts)])
            return f"invoke(lambda {', '.join(bound)}: {body}, {', '.join(bound.values())})"
    return _join(pieces, texts)


def finish(sql: str) -> str:
    return sql.replace(COLUMN_MARK, "_c").replace(_DOLLAR, "$")


def python_functions_in(sql: str) -> frozenset[str]:
    """The functions of `sql/spark/python` that DuckDB must have before it can run this SQL."""
    return frozenset(filter(None, _PYTHON_CALL.findall(sql)))


def closing_parenthesis(template: str, opening: int) -> int:
    depth = 0
    for match in re.compile(r"'[^']*'|\"[^\"]*\"|[()]").finditer(template, opening):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    raise ValueError(f"unbalanced template: {template}")


def _can_repeat(argument: Value | str, text: str, may_repeat: bool) -> bool:
    return len(text) <= _REPEATABLE_LENGTH and (may_repeat or _is_simple(argument))


def _is_simple(argument: Value | str) -> bool:
    if isinstance(argument, str):
        return bool(_SIMPLE.fullmatch(argument))
    return argument.literal is not None or bool(_SIMPLE.fullmatch(argument.sql))


def _join(pieces: tuple[Any, ...], texts: list[str]) -> str:
    return "".join([piece if isinstance(piece, str) else texts[piece] for piece in pieces])


@lru_cache(maxsize=4096)
def _parse_template(template: str) -> tuple[tuple[Any, ...], set[int], bool]:
    pieces = tuple(int(piece) if index % 2 else piece for index, piece in enumerate(_PLACEHOLDER.split(template)))
    seen: set[int] = set()
    repeated: set[int] = set()
    for index in map(int, pieces[1::2]):
        (repeated if index in seen else seen).add(index)
    return pieces, repeated, "lambda " in template or "TRY(" in template


@lru_cache(maxsize=4096)
def _with_failures(template: str, lenient: bool) -> str:
    pieces = []
    position = 0
    for match in re.finditer(r"'[^']*'|\"[^\"]*\"|\b(FAIL|CHECKED)\(", template):
        if not match[1] or match.start() < position:
            continue
        pieces.append(template[position : match.start()])
        position = match.end()
        if match[1] == "CHECKED":
            pieces.append("TRY(" if lenient else "(")
        elif lenient:
            pieces.append("NULL")
            position = closing_parenthesis(template, match.end() - 1) + 1
        else:
            pieces.append("error(")
    return "".join(pieces) + template[position:]
