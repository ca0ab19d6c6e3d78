"""Between text in a file and typed values. A value arrives unchanged or the query fails, saying which one."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from sqlglot import exp

from millpond.diagnostics import DataError, MillpondError, Origin
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.sql import types as t
from millpond.sql.trees import Node, call, literal
from millpond.stores.files.formats.format_inference import (
    BLANK,
    NUMBER_SHAPES,
    POINT_OR_GROUP,
    Declared,
    Style,
    ValueFormats,
    is_number,
)
from millpond.stores.files.formats.misfit_hints import misfit_hint

_DATE = r"^\s*\d{4}-\d\d?-\d\d?"
_ONLY_A_DATE = _DATE + r"([ T]00:00(:00(\.0+)?)?Z?)?\s*\z"
_TIME = r"([ T]\d\d?:\d\d?(:\d\d?(\.\d{1,6}0*)?)?"
_SHAPES: dict[t.DataType, str] = {
    t.DATE: _ONLY_A_DATE,
    # West of Greenwich, the last hours of 9999 lie in the year 10000 of UTC.
    t.TIMESTAMP: r"^\s*(\d{4}-\d\d?-\d\d?|\+?10000-01-01)" + _TIME + r"\s*([A-Z+-].*)?)?\s*\z",
    t.TIMESTAMP_NTZ: _DATE + _TIME + r")?\s*\z",
}
_YEARS_AHEAD = 5
"""Programs agree that `24` is 2024. Whether `45` is a birth in 1945 or a due date in 2045 has to be declared."""
_EXACT_DIGITS = 15
"""A double holds every number of this many digits."""
_EXACT_FLOAT_DIGITS = 7


Locate = Callable[[str, str], str | None]
"""Given a column and a value, the `file:line` that holds it."""
Leaf = Callable[[Node, t.DataType, t.DataType, str], Node]
"""Given a value, its type, the type that it is to have and its path, such as `a.b[]`."""


def at_leaves(value: Node, given: t.DataType, type_: t.DataType, path: str, leaf: Leaf) -> Node:
    """Changes the innermost values of a type to those of another that has the same shape."""
    if given == type_:
        return value
    if isinstance(given, t.StructType) and isinstance(type_, t.StructType):
        fields = {
            b.name: at_leaves(trees.member(value, a.name), a.type, b.type, f"{path}.{b.name}", leaf)
            for a, b in zip(given, type_, strict=True)
        }
        return trees.when(trees.not_(trees.is_null(value)), trees.struct(fields))
    item = trees.column(f"item{len(path)}")
    if isinstance(given, t.ArrayType) and isinstance(type_, t.ArrayType):
        return trees.each(value, item.name, at_leaves(item, given.element, type_.element, f"{path}[]", leaf))
    if isinstance(given, t.MapType) and isinstance(type_, t.MapType):
        entry = {
            side: at_leaves(trees.member(item, side), getattr(given, side), getattr(type_, side), f"{path}[]", leaf)
            for side in ("key", "value")
        }
        return call("map_from_entries", trees.each(call("map_entries", value), item.name, trees.struct(entry)))
    return leaf(value, given, type_, path)


def with_leaves(type_: t.DataType, leaf: Callable[[t.DataType], t.DataType]) -> t.DataType:
    if isinstance(type_, t.StructType):
        return fields_with_leaves(type_, leaf)
    if isinstance(type_, t.ArrayType):
        return t.ArrayType(with_leaves(type_.element, leaf))
    if isinstance(type_, t.MapType):
        return t.MapType(t.STRING, with_leaves(type_.value, leaf))
    return leaf(type_)


def fields_with_leaves(schema: t.Schema, leaf: Callable[[t.DataType], t.DataType] = lambda _: t.STRING) -> t.Schema:
    """The same shape with other innermost types, and text for the keys of maps."""
    return t.Schema(tuple(t.Field(name, with_leaves(type_, leaf)) for name, type_ in schema))


def convert(
    engine: Engine, raw: Frame, schema: t.Schema, formats: ValueFormats, locate: Locate, origin: Origin | None
) -> Frame:
    """A numbered frame, whose leaves are text, in the types of `schema`."""
    leaves: list[tuple[str, t.DataType]] = []

    def typed(value: Node, given: t.DataType, type_: t.DataType, path: str) -> Node:
        leaves.append((path, type_))
        text = trees.cast(value, t.STRING)
        report = call("concat", literal(f"{raw.name}#{len(leaves) - 1}<"), text.copy(), literal(f">{raw.name}"))
        failure = trees.when(is_filled(text), trees.cast(call("raise_error", report), type_))
        return call("coalesce", parse(text, type_, formats, path, engine.session.time_zone), failure)

    def explain(message: str) -> MillpondError | None:
        if not (match := re.search(rf"{raw.name}#(\d+)<(.*?)>{raw.name}", message, re.DOTALL)):
            return None
        (path, type_) = leaves[int(match[1])]
        value = match[2]
        place = engine.run_task(partial(locate, path, value))
        problem = f"{f'{place}: ' if place else ''}column '{path}': '{value[:200]}' does not fit the type {type_}"
        return DataError(problem, origin, misfit_hint(type_, value, engine.session.time_zone))

    columns = []
    for name, type_ in schema:
        found = raw.schema.find(name)
        value = trees.column(found.name) if found else trees.cast(literal(None), type_)
        columns.append(trees.named(at_leaves(value, found.type if found else type_, type_, name, typed), name))
    frame = engine.select(raw, *columns, trees.column(FILE_NUMBER))
    frame.explain = explain
    return frame


def is_filled(text: Node) -> Node:
    """Null for null. Most text shows it by its first character, and need not be trimmed."""
    return trees.any_of([text >= literal("!"), call("trim", text.copy()).neq(literal(""))])


def leaf_name(path: str) -> str:
    return path.replace("[]", "").rpartition(".")[2]


def style_at(formats: ValueFormats, path: str) -> Style:
    """How a column, or a field inside one, spells its dates and numbers."""
    return formats.style(path if path.lower() in dict(formats.found) else leaf_name(path))


def parse(text: Node, type_: t.DataType, formats: ValueFormats, path: str, zone: str = "UTC") -> Node:
    """Null where the text is no exact value of the type. `zone` is the session's."""
    style = style_at(formats, path)
    if type_ in _SHAPES:
        declared = formats.declared.pattern(type_)
        if formats.declared.truncates and not declared:
            text = _replaced(text, r"(:\d\d\.\d{6})\d+", "$1")
        value = _datetime(text, type_, style, declared)
        if type_ != t.TIMESTAMP or zone == "UTC" or re.search("[XxZzVO]", re.sub("'.*?'", "", declared or "")):
            return value
        # An engine moves a time that the zone skips by an hour. With an offset, there is no such local time.
        local = _datetime(text, t.TIMESTAMP_NTZ, style, declared)
        is_kept = call("coalesce", local.eq(trees.cast(value.copy(), t.TIMESTAMP_NTZ)), literal(True))
        return trees.when(is_kept, value)
    if is_number(type_):
        return _number(plain_number(text, style), type_, is_materialized=style.separator in (".", ","))
    if type_ == t.BINARY:
        return call("try_to_binary", text.copy(), literal("base64"))
    return trees.try_cast(text.copy(), type_)


def _datetime(text: Node, type_: t.DataType, style: Style, declared: str | None) -> Node:
    if declared:
        tried = [_by_pattern(text, type_, declared, is_declared=True)]
    else:
        short = _replaced(text, r"(:\d\d\.\d{6})0+(\D|\z)", "$1$2")
        tried = [
            _by_pattern(short if ":" in pattern else text, type_, pattern, is_declared=False)
            for pattern in style.patterns
        ]
    if not (declared or "").startswith("yyyy-d"):  # Otherwise ISO dates would be read in two ways.
        tried.append(_iso(text, type_))
    return call("coalesce", *tried) if len(tried) > 1 else tried[0]


def _replaced(text: Node, pattern: str, replacement: str) -> Node:
    return call("regexp_replace", text.copy(), literal(pattern), literal(replacement))


def _iso(text: Node, type_: t.DataType) -> Node:
    length, position, mark = (10, 8, "-") if type_ == t.DATE else (19, 17, ":")
    has_mark = call("substr", text.copy(), literal(position), literal(1)).eq(literal(mark))
    is_usual = trees.all_of([call("length", text.copy()).eq(literal(length)), has_mark])
    return trees.when(trees.any_of([is_usual, matches(text, _SHAPES[type_])]), trees.try_cast(text.copy(), type_))


def _by_pattern(text: Node, type_: t.DataType, pattern: str, *, is_declared: bool) -> Node:
    arguments = call("trim", text.copy()), literal(pattern)
    instant = call("try_to_timestamp", *arguments)
    if not is_declared and "yyyy" not in pattern:
        instant = trees.when(call("year", instant.copy()) <= datetime.now(UTC).year + _YEARS_AHEAD, instant)
    if type_ == t.TIMESTAMP:
        return instant
    # By way of an instant, a time that the session's zone skips would move by an hour.
    local = call("to_timestamp_ntz", *(argument.copy() for argument in arguments))
    checks = [trees.not_(trees.is_null(instant))]
    if "XXX" in pattern and not is_declared:
        checks.append(literal(False))
    elif type_ == t.DATE and ":" in pattern and not is_declared:
        checks.append(matches(text, r"(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)\s*\z"))
    return trees.when(trees.all_of(checks), trees.cast(local, type_))


def plain_number(text: Node, style: Style) -> Node:
    """The text with a decimal point and its sign first, and without a currency or thousands separators."""
    if style.currency:
        currency = re.escape(style.currency)
        text = _replaced(text, rf"^\s*([(+−-]?){currency}{BLANK}*|{BLANK}*{currency}([)+-]?)\s*\z", "$1$2")
    if style.has_ledger_signs:
        text = _replaced(text, rf"^\s*([^\s+-].*?){BLANK}*([+-])\s*\z", "$2$1")
        text = _replaced(text, r"^\s*\((.*)\)\s*\z", "-$1")
    if style.doubts_point:
        text = trees.when(trees.not_(matches(text, rf"^\s*{POINT_OR_GROUP}\s*\z")), text.copy())
    if not (separator := style.separator):
        return text.copy()
    point = "," if separator == "," else "."
    digits = call("regexp_replace", text.copy(), literal(rf"[^0-9eE+−{point}-]"), literal(""))
    is_spelled_so = matches(text, rf"^\s*{NUMBER_SHAPES[separator]}\s*\z")
    otherwise = trees.when(trees.not_(matches(text, "[.,]")), text.copy()) if point == "," else text.copy()
    return trees.when(is_spelled_so, call("translate", digits, literal(f"{point}−"), literal(".-")), otherwise)


def _number(text: Node, type_: t.DataType, *, is_materialized: bool) -> Node:
    """`is_materialized` means that a point is known to be the decimal separator."""
    plain = trees.try_cast(text.copy(), type_)
    length = call("length", text.copy())
    if type_ in t.INTEGERS:
        whole = trees.try_cast(call("regexp_replace", text.copy(), literal(r"\.0+\z"), literal("")), type_)
        may_be_thousands = matches(text, r"^\s*[+-]?[1-9]\d{0,2}\.000\z")
        return call("coalesce", plain, whole if is_materialized else trees.when(trees.not_(may_be_thousands), whole))
    if isinstance(type_, t.DecimalType):
        point = call("instr", text.copy(), literal("."))
        is_short = trees.all_of([point.copy() > 0, length - point <= type_.scale]) if type_.scale < 3 else exp.false()
        no_digit_lost = trees.not_(matches(text, rf"\.\d{{{type_.scale}}}\d*[1-9]|[eE]"))
        unchanged = trees.cast(plain.copy(), t.DOUBLE).eq(trees.try_cast(text.copy(), t.DOUBLE))
        return trees.when(
            trees.any_of([is_short, no_digit_lost, trees.all_of([matches(text, "[eE]"), unchanged])]), plain
        )
    is_whole = matches(text, r"^\s*[+-]?\d+\s*\z")
    whole = trees.try_cast(text.copy(), t.DecimalType(38, 0))
    unchanged = trees.try_cast(trees.cast(plain.copy(), t.DOUBLE), t.DecimalType(38, 0)).eq(whole)
    is_short = length <= (_EXACT_DIGITS if type_ == t.DOUBLE else _EXACT_FLOAT_DIGITS)
    return trees.when(trees.any_of([is_short, trees.not_(is_whole), unchanged]), plain)


def matches(text: Node, pattern: str) -> Node:
    return call("regexp_like", text.copy(), literal(pattern))


def as_text(
    engine: Engine, rows: Frame, declared: Declared, types: Callable[[t.DataType], bool], *, iso: bool = False
) -> Frame:
    """Spells the innermost values of these types in a way that `parse` reads back. `iso` puts a T before times."""

    def spelled(value: Node, given: t.DataType, _: t.DataType, path: str) -> Node:
        if pattern := declared.pattern(given):
            text = call("date_format", value.copy(), literal(pattern))
            if given != t.TIMESTAMP_NTZ:
                return text
            # `date_format` moves a time that the session's zone skips.
            exists = trees.cast(trees.cast(value.copy(), t.TIMESTAMP), given).eq(value.copy())
            return trees.when(exists, text, trees.cast(value, t.STRING))
        if given == t.TIMESTAMP:  # In UTC, as a local time can occur twice and the project's zone can change.
            if engine.session.time_zone != "UTC":
                epoch = literal(datetime(1970, 1, 1))
                value = call("timestampadd", exp.var("MICROSECOND"), call("unix_micros", value), epoch)
            text = call("concat", trees.cast(value, t.STRING), literal("Z"))
            return call("replace", text, literal(" "), literal("T")) if iso else text
        if given == t.BINARY:
            return call("regexp_replace", call("base64", value), literal(r"\s"), literal(""))
        return trees.cast(value, t.STRING)

    target = fields_with_leaves(rows.schema, lambda type_: t.STRING if types(type_) else type_)
    columns = [
        trees.named(at_leaves(trees.column(name), given, type_, name, spelled), name)
        for (name, given), (_, type_) in zip(rows.schema, target, strict=True)
    ]
    return rows if target == rows.schema else engine.select(rows, *columns)
