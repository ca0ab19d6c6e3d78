"""Reads what is new in a table, by a value that grows.

The greatest value alone cannot say that: more rows may get the same value, a slow transaction may commit a smaller one,
and null is neither. So the cursor has a floor, and a digest of each row that was seen at or above it or with null.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from typing import Any

import pyarrow as pa
from sqlglot import exp

from millpond import sql
from millpond.diagnostics import ProjectError, RunError, refuse_newer
from millpond.engines import Engine, Frame, trees
from millpond.engines.arrow import arrow_type
from millpond.sql import types as t
from millpond.stores.selection import Range, Selection
from millpond.stores.store import Increment
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.seen import DIGEST_LETTERS, next_blocks

VERSION = 2
"""Version 1 has all digests in one text, and not in blocks."""
LOOK_BACK_SECONDS = 300
LOOK_BACK_KEYS = 1000
_VALUE = "_mp_value"
_DIGEST = "_mp_digest"
_COPY = "_mp_copy"
_DIGEST_BYTES = 6


def increment(table: DatabaseReader, cursor: Any, selection: Selection) -> Increment | None:
    store = table.store
    engine = table.lake.engine
    written = store.text_of("incremental_output_expr")
    expression = sql.parse_expression(written)
    empty = table.read()
    assert empty
    names = empty.schema.names
    type_ = engine.select(empty, expression.copy()).schema.fields[0].type
    if type_ not in (*t.INTEGERS, *t.DATETIMES, t.STRING, t.DOUBLE) and not isinstance(type_, t.DecimalType):
        raise ProjectError(f"incrementalOutputExpr is {type_}", written.locate(0), "use a number, a time or text")
    floor = _floor(table, cursor, type_)
    is_column = isinstance(expression, exp.Column) and not expression.table
    rows = table.read(selection.narrowed(Range(expression.name, floor, with_nulls=True) if is_column else None))
    assert rows
    rows = engine.select(rows, *map(trees.column, names), trees.named(expression, _VALUE))
    rows = engine.materialize(engine.select(rows, where=Range(_VALUE, floor, with_nulls=True).condition()))
    new = _unseen(engine, rows, cursor, _parse(cursor["high"], type_)) if cursor else rows
    if not engine.count(new):
        return None
    [(high,)] = engine.rows(engine.select(rows, trees.call("max", trees.column(_VALUE))))
    is_key = is_column and [expression.name.lower()] == [name.lower() for name in store.primary_key]
    lowered = _looking_back(high, type_, store.incremental_look_back, is_key=is_key)
    floor = max((bound for bound in (floor, lowered) if bound is not None), default=None)
    columns = [expression.name] if is_key else names
    recent = engine.select(rows, where=Range(_VALUE, floor, with_nulls=True).condition())
    # In the order of their values, so that a rising floor takes whole blocks away and leaves the others alone.
    query = trees.select(recent, _digest(rows.schema, columns)).order_by(trees.column(_VALUE), copy=False)
    digests = "".join("".join(batch.column(0).to_pylist()) for batch in engine.to_arrow(engine.derive(query, recent)))
    blocks = cursor["seen"] if cursor and cursor["version"] > 1 else {}
    moved = {
        "version": VERSION,
        "expression": written.value,
        "floor": _text(floor, type_),
        "high": _text(high, type_),
        "columns": columns,
        "seen": next_blocks(blocks, digests),
    }
    return Increment(engine.select(new, *map(trees.column, names)), moved)


def _floor(table: DatabaseReader, cursor: Any, type_: t.DataType) -> Any:
    store = table.store
    origin = table.store.origin_of("incremental_output_expr")
    if cursor is None:
        return None
    if isinstance(cursor, dict):
        refuse_newer(cursor.get("version", 0), VERSION, f"the cursor of '{store.id}'")
    if isinstance(cursor, dict) and cursor.get("expression") == store.incremental_output_expr:
        with suppress(pa.ArrowInvalid):
            return _parse(cursor["floor"], type_)
    message = f"'{store.id}' was last read by another incrementalOutputExpr, or by one of another type"
    raise RunError(message, origin, "change it back, or load a new output from the start")


def _text(value: Any, type_: t.DataType) -> str | None:
    return None if value is None else str(pa.scalar(value, arrow_type(type_)).cast(pa.string()))


def _parse(text: str | None, type_: t.DataType) -> Any:
    return pa.scalar(text, pa.string()).cast(arrow_type(type_)).as_py()


def _looking_back(high: Any, type_: t.DataType, distance: int | None, *, is_key: bool) -> Any:
    if high is None or type_ == t.STRING:
        return high
    try:
        if type_ in t.DATETIMES:
            by_default = 0 if type_ == t.DATE else LOOK_BACK_SECONDS
            return high - timedelta(seconds=by_default if distance is None else distance)
        lowered = high - (LOOK_BACK_KEYS * is_key if distance is None else distance)
        _text(lowered, type_)
    except (OverflowError, pa.ArrowInvalid):  # Below what the type holds.
        return None
    return lowered


def _digest(schema: t.Schema, names: list[str]) -> trees.Node:
    parts = []
    for name, type_ in filter(None, map(schema.find, names)):
        value: trees.Node = trees.column(name)
        if type_ == t.TIMESTAMP:  # Its text depends on the time zone.
            value = trees.call("unix_micros", value)
        hashed = trees.call("md5", value if type_ == t.BINARY else trees.cast(value, t.STRING))
        parts.append(trees.call("coalesce", hashed, trees.literal("-")))
    whole = trees.call("md5", trees.call("concat", trees.literal(""), *parts))
    start = trees.call("substring", whole, trees.literal(1), trees.literal(2 * _DIGEST_BYTES))
    return trees.call("base64", trees.call("unhex", start))


def _unseen(engine: Engine, rows: Frame, cursor: Any, high: Any) -> Frame:
    """Rows may be identical, so the nth copy of one is new unless n copies were seen."""
    value = trees.column(_VALUE)
    names = [*map(trees.column, rows.schema.names)]
    is_above = (
        trees.not_(trees.is_null(value))
        if high is None
        else trees.same(exp.Paren(this=exp.GT(this=value, expression=trees.literal(high))), trees.literal(True))
    )
    letters = ("".join(cursor["seen"].values()) if cursor["version"] > 1 else cursor["seen"]).encode()
    buffers = [None, pa.py_buffer(letters)]
    digests = pa.Array.from_buffers(pa.binary(DIGEST_LETTERS), len(letters) // DIGEST_LETTERS, buffers)
    seen = _numbered(engine, engine.from_arrow(pa.table({_DIGEST: digests.cast(pa.binary()).cast(pa.string())})))
    digest = trees.named(_digest(rows.schema, cursor["columns"]), _DIGEST)
    doubtful = _numbered(engine, engine.select(rows, exp.Star(), digest, where=trees.not_(is_above.copy())))
    on = trees.same_key([_DIGEST, _COPY], "rows", "seen")
    late = engine.derive(
        trees.join(trees.select(doubtful, alias="rows"), "LEFT ANTI", seen, "seen", on), doubtful, seen
    )
    return engine.union([engine.select(rows, where=is_above), engine.materialize(engine.select(late, *names))])


def _numbered(engine: Engine, frame: Frame) -> Frame:
    order = exp.Order(expressions=[exp.Ordered(this=trees.column(_DIGEST), nulls_first=True)])
    window = exp.Window(this=trees.call("row_number"), partition_by=[trees.column(_DIGEST)], order=order)
    return engine.select(frame, exp.Star(), trees.named(window, _COPY))
