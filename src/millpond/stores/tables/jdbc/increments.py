"""Reads what is new in a table, by a value that grows.

The greatest value alone cannot say that: more rows may get the same value, a slow transaction may commit a smaller one,
and null is neither. So the cursor has a floor, and a digest of each row that was seen at or above it or with null.
It also counts the rows below the floor and keeps a sample of the others, to notice when the floor has misled it.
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
from millpond.stores.selection import EVERYTHING, Range, Selection
from millpond.stores.tables.jdbc.passed import PassedRows, PassedRowsError
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.seen import DIGEST_LETTERS, next_blocks
from millpond.stores.tracking.increments import Increment

VERSION = 2
"""Version 1 has all digests in one text, and not in blocks."""
LOOK_BACK_SECONDS = 300
LOOK_BACK_KEYS = 1000
_VALUE = "_mp_value"
_DIGEST = "_mp_digest"
_COPY = "_mp_copy"
_DIGEST_BYTES = 6
_SAMPLE_ROWS = 32


def increment(table: DatabaseReader, cursor: Any, selection: Selection) -> Increment | None:
    """Raises `PassedRowsError` if rows below the floor may be new."""
    return _Reading(table, cursor, selection).increment()


class _Reading:
    """One look at a table, from a cursor."""

    def __init__(self, table: DatabaseReader, cursor: Any, selection: Selection) -> None:
        self._table = table
        self._cursor = cursor
        self._selection = selection
        self._engine = table.lake.engine
        self._written = table.store.text_of("incremental_output_expr")
        self._expression = expression = sql.parse_expression(self._written)
        empty = table.read()
        assert empty
        self._names = empty.schema.names
        self._type = type_ = self._engine.select(empty, expression.copy()).schema.fields[0].type
        if type_ not in (*t.INTEGERS, *t.DATETIMES, t.STRING, t.DOUBLE) and not isinstance(type_, t.DecimalType):
            message = f"incrementalOutputExpr is {type_}"
            raise ProjectError(message, self._written.locate(0), "use a number, a time or text")
        self._floor = _floor(table, cursor, type_)
        self._column = expression.name if isinstance(expression, exp.Column) and not expression.table else None
        # Before any row is read, so that what happens in between shows in the next run.
        with table.session("read") as session:
            self._storage = None if table.store.table.query else session.storage_id(table.name)
            self._present = min(filter(None, [table.lake.now, session.oldest_transaction()]))

    def increment(self) -> Increment | None:
        engine = self._engine
        cursor = self._cursor
        left_behind, rows = self._fetch(self._floor)
        if cursor is None:
            return self._moved(rows, rows, None, 0) if engine.count(rows) else None
        has_restarted = self._has_restarted(rows)
        if has_restarted or self._gained(left_behind + engine.count(self._below(rows, self._floor))) > 0:
            raise self._passed_rows(self._fetch(None)[1] if left_behind else rows, has_restarted=has_restarted)
        new = self._new(rows)
        return self._moved(new, rows, self._floor, left_behind) if engine.count(new) else None

    def _fetch(self, floor: Any) -> tuple[int, Frame]:
        """Gives the number of rows that stayed in the database, and the others, each with its value."""
        wanted = Range(self._column, floor, with_nulls=True) if self._column and floor is not None else None
        left_behind, rows = self._table.read_at_least(self._selection, wanted)
        value = trees.named(self._expression.copy(), _VALUE)
        return left_behind, self._engine.materialize(self._engine.select(rows, *map(trees.column, self._names), value))

    def _below(self, rows: Frame, floor: Any) -> Frame:
        is_below = exp.false() if floor is None else exp.LT(this=trees.column(_VALUE), expression=trees.literal(floor))
        return self._engine.select(rows, where=is_below)

    def _recent(self, rows: Frame, floor: Any) -> Frame:
        return self._engine.select(rows, where=Range(_VALUE, floor, with_nulls=True).condition())

    def _new(self, rows: Frame) -> Frame:
        high = _parse(self._cursor["high"], self._type)
        return _unseen(self._engine, self._recent(rows, self._floor), self._cursor, high)

    def _greatest(self, rows: Frame, limit: Any = None) -> Any:
        inside = None if limit is None else exp.LTE(this=trees.column(_VALUE), expression=trees.literal(limit))
        rows = self._engine.select(rows, where=inside)
        return self._engine.rows(self._engine.select(rows, trees.call("max", trees.column(_VALUE))))[0][0]

    def _now(self) -> Any:
        """The time up to which rows have been committed, in the type of the values. None if they are not times."""
        present = self._present
        if self._type == t.DATE:
            return present.date()
        if self._type == t.TIMESTAMP_NTZ:
            return present.replace(tzinfo=None)
        return present if self._type == t.TIMESTAMP else None

    def _gained(self, passed: int) -> int:
        """How many more rows are below the floor than when it was set."""
        if self._selection != EVERYTHING:
            return 0
        if (counted := self._cursor.get("passed")) is not None:
            return passed - int(counted)
        now = self._now()
        is_in_future = now is not None and self._floor is not None and self._floor > now
        return passed if is_in_future else 0

    def _has_restarted(self, rows: Frame) -> bool:
        """Whether the values have fallen or the table was replaced, and no row of the last sample is left."""
        cursor = self._cursor
        if not cursor.get("sample") or self._selection != EVERYTHING:
            return False
        high = _parse(cursor["high"], self._type)
        greatest = self._greatest(rows)
        has_fallen = high is not None and (greatest is None or greatest < high)
        if not has_fallen and cursor["storage"] == self._storage:
            return False
        digest = _digest(rows.schema, cursor["sampled"])
        is_sampled = exp.In(this=digest, expressions=[*map(trees.literal, cursor["sample"])])
        return not self._engine.count(self._engine.select(rows, where=is_sampled))

    def _passed_rows(self, rows: Frame, *, has_restarted: bool) -> PassedRowsError:
        engine = self._engine
        if has_restarted:
            is_above = _is_above(_parse(self._cursor["high"], self._type))
            new = engine.select(rows, where=is_above.copy())
            passed = engine.select(rows, where=trees.not_(is_above))
            gained = engine.count(passed)
        else:
            new = self._new(rows)
            passed = self._below(rows, self._floor)
            gained = self._gained(engine.count(passed))
        passed = engine.select(passed, *map(trees.column, self._names))
        found = PassedRows(passed, gained, has_restarted, self._column, self._moved(new, rows, None, 0))
        store = self._table.store
        return PassedRowsError(store.id, store.origin_of("incremental_output_expr"), found)

    def _moved(self, new: Frame, rows: Frame, floor: Any, left_behind: int) -> Increment:
        """The new rows, with the cursor that comes after all of `rows`."""
        engine = self._engine
        store = self._table.store
        key = [name.lower() for name in store.primary_key]
        is_key = self._column is not None and key == [self._column.lower()]
        high = reached = self._greatest(rows)
        if (now := self._now()) is not None and high is not None and high > now:
            # A mistyped year must not take the floor with it.
            reached = self._greatest(rows, now) or floor or now
        lowered = _looking_back(reached, self._type, store.incremental_look_back, is_key=is_key)
        floor = max((bound for bound in (floor, lowered) if bound is not None), default=None)
        columns = [self._expression.name] if is_key else self._names
        recent = self._recent(rows, floor)
        # In the order of their values, so that a rising floor takes whole blocks away and leaves the others alone.
        query = trees.select(recent, _digest(rows.schema, columns)).order_by(trees.column(_VALUE), copy=False)
        batches = engine.to_arrow(engine.derive(query, recent))
        digests = "".join("".join(batch.column(0).to_pylist()) for batch in batches)
        whole = engine.select(recent, trees.named(_digest(rows.schema, self._names), _DIGEST))
        sample = engine.derive(trees.select(whole).order_by(trees.column(_DIGEST)).limit(_SAMPLE_ROWS), whole)
        blocks = self._cursor["seen"] if self._cursor and self._cursor["version"] > 1 else {}
        passed = left_behind + engine.count(self._below(rows, floor))
        moved = {
            "version": VERSION,
            "expression": self._written.value,
            "floor": _text(floor, self._type),
            "high": _text(high, self._type),
            "columns": columns,
            "seen": next_blocks(blocks, digests),
            "passed": passed if self._selection == EVERYTHING else None,
            "storage": self._storage,
            "sampled": self._names,
            "sample": sorted(digest for (digest,) in engine.rows(sample)),
        }
        return Increment(engine.select(new, *map(trees.column, self._names)), moved)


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


def _is_above(high: Any) -> trees.Node:
    """Never null."""
    value = trees.column(_VALUE)
    if high is None:
        return trees.not_(trees.is_null(value))
    return trees.same(exp.Paren(this=exp.GT(this=value, expression=trees.literal(high))), trees.literal(True))


def _unseen(engine: Engine, rows: Frame, cursor: Any, high: Any) -> Frame:
    """Rows may be identical, so the nth copy of one is new unless n copies were seen."""
    names = [*map(trees.column, rows.schema.names)]
    is_above = _is_above(high)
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
