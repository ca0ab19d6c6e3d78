"""Prints the rows of a query."""

from __future__ import annotations

import csv
import json
import math
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from millpond.cli.tables import format_table
from millpond.diagnostics import DataError
from millpond.diagnostics.wording import counted
from millpond.engines import Engine, Frame, trees
from millpond.quality.showing import as_text
from millpond.sql import types as t

TABLE_ROWS = 1000
_NUMBERS = (*t.INTEGERS, t.FLOAT, t.DOUBLE)


def print_rows(engine: Engine, frame: Frame, format_: str) -> None:
    if format_ == "json":
        _print_json(engine, frame)
    elif format_ == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(frame.schema.names)
        writer.writerows(_rows(engine, _as_text(engine, frame)))
    else:
        print(_table(engine, frame))


def _table(engine: Engine, frame: Frame) -> str:
    text = _as_text(engine, frame)
    rows = engine.rows(engine.derive(trees.select(text).limit(TABLE_ROWS + 1), text))
    cells = [["null" if value is None else value for value in row] for row in rows[:TABLE_ROWS]]
    right = [n for n, (_, type_) in enumerate(frame.schema) if type_ in _NUMBERS or isinstance(type_, t.DecimalType)]
    count = counted(len(cells), "row")
    end = f"the first {count}; --format csv or json gives all" if len(rows) > TABLE_ROWS else count
    return f"{format_table(frame.schema.names, cells, right=right)}\n({end})"


def _as_text(engine: Engine, frame: Frame) -> Frame:
    return _converted(engine, frame, as_text)


def _converted(engine: Engine, frame: Frame, convert: Callable[[trees.Node, t.DataType], trees.Node]) -> Frame:
    """Columns go by position, as a query may give two the same name."""
    names = [f"c{index}" for index in range(len(frame.schema.fields))]
    columns = [convert(trees.column(name), type_) for name, (_, type_) in zip(names, frame.schema, strict=True)]
    query = trees.select(frame, *map(trees.named, columns, names), alias="result")
    query.args["from_"].this.args["alias"].set("columns", [trees.column(name).this for name in names])
    return engine.derive(query, frame)


def _rows(engine: Engine, frame: Frame) -> Iterator[tuple[Any, ...]]:
    for batch in engine.to_arrow(frame):
        try:
            columns = [column.to_pylist() for column in batch.columns]
        except OverflowError as error:
            message = "the result has a time outside the years 1 to 9999 of UTC"
            raise DataError(message, hint="cast it to string, or use --format csv") from error
        yield from zip(*columns, strict=True)


def _print_json(engine: Engine, frame: Frame) -> None:
    separator = "[\n"
    has_intervals = t.holds(frame.schema, t.IntervalType, t.CALENDAR_INTERVAL)
    for row in _rows(engine, _converted(engine, frame, _intervals_to_text) if has_intervals else frame):
        record = {name: _plain(value, type_) for (name, type_), value in zip(frame.schema, row, strict=True)}
        sys.stdout.write(f"{separator}  {json.dumps(record, ensure_ascii=False)}")
        separator = ",\n"
    print("[]" if separator == "[\n" else "\n]")


def _intervals_to_text(value: trees.Node, type_: t.DataType) -> trees.Node:
    def printable(inner: t.DataType) -> t.DataType:
        match inner:
            case t.ArrayType(element):
                return t.ArrayType(printable(element))
            case t.MapType(key, item):
                return t.MapType(printable(key), printable(item))
            case t.StructType(fields):
                return t.StructType(tuple(t.Field(name, printable(member)) for name, member in fields))
        return t.STRING if isinstance(inner, t.IntervalType) or inner == t.CALENDAR_INTERVAL else inner

    return value if printable(type_) == type_ else trees.cast(value, printable(type_))


def _plain(value: Any, type_: t.DataType) -> Any:
    """What JSON cannot hold exactly, such as a decimal, becomes text."""
    if type_ == t.VARIANT and value is not None:
        return json.loads(value, parse_float=_exact_number)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(type_, t.ArrayType):
        return [_plain(item, type_.element) for item in value]
    if isinstance(type_, t.MapType):
        return {str(_plain(key, type_.key)): _plain(item, type_.value) for key, item in value}
    if isinstance(type_, t.StructType):
        return {name: _plain(value[name], inner) for name, inner in type_}
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(type_, t.DecimalType):
        return format(value, "f")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _exact_number(text: str) -> float | str:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else text
