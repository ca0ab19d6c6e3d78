"""From text in a file to typed values. A value arrives unchanged or the query fails, saying which one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from millpond.diagnostics import DataError, MillpondError, Origin
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.engines.trees import Node, call, literal
from millpond.sql import types as t

_DATE = r"^\s*\d{4}-\d\d?-\d\d?"
_ONLY_A_DATE = _DATE + r"([ T]00:00(:00(\.0+)?)?Z?)?\s*\z"
_TIME = r"([ T]\d\d?:\d\d?(:\d\d?(\.\d{1,6}0*)?)?"
_SHAPES: dict[t.DataType, str] = {
    t.DATE: _ONLY_A_DATE,
    t.TIMESTAMP: _DATE + _TIME + r"\s*([A-Z+-].*)?)?\s*\z",
    t.TIMESTAMP_NTZ: _DATE + _TIME + r")?\s*\z",
}
_EXACT_DIGITS = 15
"""A double holds every number of this many digits."""


class Patterns(NamedTuple):
    date: str | None = None
    timestamp: str | None = None


Locate = Callable[[str, str], str | None]
"""Given a column and a value, the `file:line` that holds it."""


def convert(
    engine: Engine, raw: Frame, schema: t.Schema, patterns: Patterns, locate: Locate, origin: Origin | None
) -> Frame:
    """A numbered frame, whose leaves are text, in the types of `schema`."""
    leaves: list[tuple[str, t.DataType]] = []

    def typed(value: Node, given: t.DataType, type_: t.DataType, path: str) -> Node:
        if given == type_:
            return value
        if isinstance(given, t.StructType) and isinstance(type_, t.StructType):
            pairs = zip(given, type_, strict=True)
            fields = {b.name: typed(trees.member(value, a.name), a.type, b.type, f"{path}.{b.name}") for a, b in pairs}
            return trees.when(trees.not_(trees.is_null(value)), trees.struct(fields))
        item = trees.column(f"item{len(path)}")
        if isinstance(given, t.ArrayType) and isinstance(type_, t.ArrayType):
            return trees.each(value, item.name, typed(item, given.element, type_.element, f"{path}[]"))
        if isinstance(given, t.MapType) and isinstance(type_, t.MapType):
            entry = {side: trees.member(item, side) for side in ("key", "value")}
            entry = {
                side: typed(node, getattr(given, side), getattr(type_, side), f"{path}[]")
                for side, node in entry.items()
            }
            return call("map_from_entries", trees.each(call("map_entries", value), item.name, trees.struct(entry)))
        leaves.append((path, type_))
        text = trees.cast(value, t.STRING)
        report = call("concat", literal(f"{raw.name}#{len(leaves) - 1}<"), text.copy(), literal(f">{raw.name}"))
        blank = trees.any_of(
            [trees.is_null(text.copy()), exp.EQ(this=call("trim", text.copy()), expression=literal(""))]
        )
        failure = trees.when(trees.not_(blank), trees.cast(call("raise_error", report), type_))
        return call("coalesce", parse(text, type_, patterns), failure)

    def explain(message: str) -> MillpondError | None:
        if not (match := re.search(rf"{raw.name}#(\d+)<(.*?)>{raw.name}", message, re.DOTALL)):
            return None
        (path, type_), value = leaves[int(match[1])], match[2]
        place = locate(path, value)
        problem = f"{f'{place}: ' if place else ''}column '{path}': '{value[:200]}' does not fit the type {type_}"
        return DataError(problem, origin, _hint(type_))

    columns = []
    for name, type_ in schema:
        found = raw.schema.find(name)
        value = typed(trees.column(found.name), found.type, type_, name) if found else trees.cast(literal(None), type_)
        columns.append(trees.named(value, name))
    frame = engine.select(raw, *columns, trees.column(FILE_NUMBER))
    frame.explain = explain
    return frame


def parse(text: Node, type_: t.DataType, patterns: Patterns) -> Node:
    """Null where the text is no exact value of the type."""
    pattern = patterns.date if type_ == t.DATE else patterns.timestamp if type_ in _SHAPES else None
    if pattern:
        return trees.cast(call("try_to_timestamp", text, literal(pattern)), type_)
    plain = trees.try_cast(text.copy(), type_)
    if type_ in _SHAPES:
        return trees.when(matches(text, _SHAPES[type_]), plain)
    if type_ in t.INTEGERS:
        return call(
            "coalesce", plain, trees.try_cast(call("regexp_replace", text, literal(r"\.0+\z"), literal("")), type_)
        )
    if isinstance(type_, t.DecimalType):
        no_digit_lost = trees.not_(matches(text, rf"\.\d{{{type_.scale}}}\d*[1-9]|[eE]"))
        unchanged = exp.EQ(this=trees.cast(plain.copy(), t.DOUBLE), expression=trees.try_cast(text.copy(), t.DOUBLE))
        return trees.when(trees.any_of([no_digit_lost, trees.all_of([matches(text, "[eE]"), unchanged])]), plain)
    if type_ == t.DOUBLE:
        is_short = exp.LTE(this=call("length", text.copy()), expression=literal(_EXACT_DIGITS))
        is_whole = matches(text, r"^\s*[+-]?\d+\s*\z")
        whole = trees.try_cast(text.copy(), t.DecimalType(38, 0))
        unchanged = exp.EQ(this=trees.try_cast(plain.copy(), t.DecimalType(38, 0)), expression=whole)
        return trees.when(trees.any_of([is_short, trees.not_(is_whole), unchanged]), plain)
    return plain


def matches(text: Node, pattern: str) -> Node:
    return call("regexp_like", text.copy(), literal(pattern))


def _hint(type_: t.DataType) -> str:
    if type_ in _SHAPES:
        option = "dateFormat" if type_ == t.DATE else "timestampFormat"
        return f"set the option {option} to the file's pattern, such as dd/MM/yyyy or MM/dd/yyyy"
    return "correct the value, or give the column a type that holds it in 'schema'"


_NUMBER = r"^-?(0|[1-9]\d*)"  # A leading zero marks a code, not a number.
_GUESSES: Sequence[tuple[t.DataType, str]] = (
    (t.INT, _NUMBER + r"\z"),
    (t.BIGINT, _NUMBER + r"\z"),
    (t.DecimalType(38, 0), _NUMBER + r"\z"),
    (t.DOUBLE, _NUMBER + r"(\.\d+)?([eE][+-]?\d+)?\z"),
    (t.BOOLEAN, r"^(true|false|True|False|TRUE|FALSE)\z"),
    (t.DATE, ""),
    (t.TIMESTAMP, ""),
)


def infer(engine: Engine, text: Frame, patterns: Patterns) -> t.Schema:
    """For each column of text, the first type that holds every one of its values."""
    names = [name for name in text.schema.names if name != FILE_NUMBER]
    counts = []
    for value in map(trees.column, names):
        counts.append(call("count", value.copy()))
        for type_, shape in _GUESSES:
            parsed = parse(value.copy(), type_, patterns)
            counts.append(call("count", trees.when(matches(value, shape), parsed) if shape else parsed))
    answers = iter(engine.rows(engine.select(text, *counts))[0])
    fields = []
    for name in names:
        total = next(answers)
        fitting = [type_ for type_, _ in _GUESSES if next(answers) == total]
        fields.append(t.Field(name, fitting[0] if fitting and total else t.STRING))
    return t.Schema(tuple(fields))
