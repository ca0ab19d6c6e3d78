"""Reads what is new in a table, by a value that grows.

The greatest value alone cannot say that: more rows may get the same value, a slow transaction may commit a smaller one,
and null is neither. So the cursor has a floor, and digests of each row that was seen at or above it or with null.
The rows below the floor are kept as checksums of ranges. A range whose checksum has changed is read again.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from millpond import sql
from millpond.diagnostics import ProjectError, RunError, refuse_newer
from millpond.engines import Frame, trees
from millpond.engines.arrow import arrow_type
from millpond.sql import types as t
from millpond.stores.change import Keys
from millpond.stores.rows.pending import matching
from millpond.stores.selection import Range, Selection
from millpond.stores.tables.jdbc.hashed import HashedRows
from millpond.stores.tables.jdbc.ranges import CONTENT, VALUE, Ranges
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.seen import digests_of, unseen
from millpond.stores.tracking.digest_blocks import DIGEST_LETTERS, next_blocks
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.passed import PassedRows, PassedRowsError

VERSION = 2
"""Version 1 has all digests in one text, and not in blocks, and has no checksums."""
LOOK_BACK_SECONDS = 300
LOOK_BACK_KEYS = 1000
_MANY_ROWS = 20
"""In a smaller table, it is nothing unusual that most rows change."""


def increment(table: DatabaseReader, cursor: Any, selection: Selection) -> Increment | None:
    """Raises `PassedRowsError` if more has happened than that rows were added."""
    return _Reading(table, cursor, selection).increment()


class _Findings(NamedTuple):
    """How some of the rows that are not above a cursor differ from what it has seen. See `PassedRows`."""

    new: Frame | None = None
    changed: Frame | None = None
    doubtful: Frame | None = None
    has_lost_rows: bool = False
    known: int = 0
    """Of how many rows the cursor knows the content. A range's witness stands for all of its rows."""
    left: int = 0
    """How many of those are still there."""
    gained: int | None = None
    scope: trees.Node | None = None
    updated: Frame | None = None


class _Reading:
    """One look at a table, from a cursor."""

    def __init__(self, table: DatabaseReader, cursor: Any, selection: Selection) -> None:
        self._table = table
        self._cursor = cursor
        self._engine = table.lake.engine
        self._written = table.store.text_of("incremental_output_expr")
        self._expression = expression = sql.parse_expression(self._written)
        empty = table.read()
        assert empty
        self._schema = empty.schema
        self._type = type_ = self._engine.select(empty, expression.copy()).schema.fields[0].type
        if type_ not in (*t.INTEGERS, *t.DATETIMES, t.STRING, t.DOUBLE) and not isinstance(type_, t.DecimalType):
            message = f"incrementalOutputExpr is {type_}"
            raise ProjectError(message, self._written.locate(0), "use a number, a time or text")
        self._floor = _floor(table, cursor, type_)
        self._high = _parse(cursor and cursor["high"], type_)
        self._peak = _parse(cursor and cursor.get("peak"), type_)
        # Before any row is read, so that what happens in between shows in the next run.
        with table.session("read") as session:
            is_query = bool(table.store.table.query)
            self._storage = None if is_query else session.storage_id(table.name)
            self._present = min(filter(None, [table.lake.now, session.oldest_transaction()]))
            key = table.store.primary_key or ([] if is_query else session.primary_key(table.name))
        fields = [field for field in map(empty.schema.find, key) if field]
        self._key = [field.name for field in fields] if len(fields) == len(key) else []
        self._source = HashedRows(table, selection, expression, self._key)
        self._is_verified = table.store.verify_passed_rows
        stored = cursor and cursor.get("ranges")
        self._ranges = Ranges.from_json(stored, partial(_parse, type_=type_)) if stored else Ranges()
        self._is_first_check = self._is_verified and not stored

    def increment(self) -> Increment | None:
        engine = self._engine
        condition = None if self._is_first_check else self._source.from_floor(self._floor)
        rows = self._source.fetch(condition)
        if self._cursor is None:
            return Increment(self._plain(rows), self._moved(rows, None, Ranges(), ())) if engine.count(rows) else None
        greatest = self._greatest(rows)
        is_below_floor = self._floor is not None and (greatest is None or greatest < self._floor)
        if is_below_floor and condition:
            condition = None
            rows = self._source.fetch(None)
        recent = self._recent(rows, self._floor)
        above = engine.select(recent, where=_is_above(self._high))
        near = self._near(engine.select(recent, where=trees.not_(_is_above(self._high))))
        differing, reread = self._reread(self._below(rows, self._floor), condition)
        far = self._far(differing, reread)
        has_news = engine.count(above) or near.new or near.changed or near.has_lost_rows or differing
        if not has_news and not self._is_first_check:
            return None
        if is_below_floor or self._is_first_check:  # All rows are at hand, so the floor can come down.
            moved = self._moved(rows, None, Ranges(), ())
        else:
            moved = self._moved(engine.union([recent, reread]), self._floor, self._ranges, differing)
        has_fallen = self._high is not None and (greatest is None or greatest < self._high)
        return self._outcome(recent, near, far, moved, has_fallen=has_fallen)

    def _outcome(self, recent: Frame, near: _Findings, far: _Findings, moved: Any, *, has_fallen: bool) -> Increment:
        engine = self._engine
        above = engine.select(recent, where=_is_above(self._high))
        reused = None
        if self._peak is not None:
            reused = self._any(engine.select(above, where=trees.not_(_is_above(self._peak))))
            above = engine.select(above, where=_is_above(self._peak))
        changed = self._any(near.changed, far.changed)
        late, tied = self._split(near.new)
        rest = Increment(self._any(above, tied) or engine.empty(self._schema), moved)
        has_lost_rows = near.has_lost_rows or far.has_lost_rows
        if not (late or changed or reused or has_lost_rows) and engine.count(rest.rows):
            return rest
        has_restarted = bool(changed) and self._has_restarted(near, far, has_fallen=has_fallen)
        found = PassedRows(
            rest=rest,
            late=late,
            neighbours=self._plain(recent),
            changed=changed,
            updated=self._any(near.updated, far.updated),
            doubtful=self._any(near.doubtful, far.doubtful),
            gained=None if near.doubtful else far.gained,
            scope=far.scope,
            reused=reused,
            has_lost_rows=has_lost_rows,
            has_restarted=has_restarted,
            is_first_check=self._is_first_check,
            value=self._expression,
            key=self._key,
        )
        store = self._table.store
        raise PassedRowsError(
            f"the incrementalOutputExpr of '{store.id}'", store.origin_of("incremental_output_expr"), found
        )

    def _split(self, rows: Frame | None) -> tuple[Frame | None, Frame | None]:
        """Those that are below the cursor, and the others."""
        if not rows or self._high is None:
            return None, rows
        is_below = trees.is_true(exp.LT(this=exp.paren(self._expression), expression=trees.literal(self._high)))
        select = partial(self._engine.select, rows)
        return self._any(select(where=is_below.copy())), select(where=trees.not_(is_below))

    def _near(self, rows: Frame) -> _Findings:
        """Compares the rows from the floor up to the cursor, and those with null, with their digests."""
        engine = self._engine
        cursor = self._cursor
        count = engine.count(rows)
        seen = "".join(cursor["seen"].values()) if cursor["version"] > 1 else cursor["seen"]
        others = unseen(engine, rows, seen, cursor["columns"])
        added = engine.count(others)
        known = len(seen) // DIGEST_LETTERS
        has_lost_rows = count - added < known
        if not self._key or cursor["columns"] != self._source.identity:
            if not (has_lost_rows and added):
                return _Findings(self._any(others), None, None, has_lost_rows, known, count - added)
            # With no key, a row that has come may be the update of one that has gone.
            tied = matching(engine, rows, Keys(engine.select(others, trees.column(VALUE))))
            return _Findings(None, others, tied, has_lost_rows, known, count - added)
        if not self._is_verified:
            return _Findings(self._any(others), has_lost_rows=has_lost_rows)
        contents = "".join(cursor.get("contents", {}).values())
        names = cursor.get("names", self._schema.names)
        differing = unseen(engine, rows, contents, names)
        left = count - engine.count(differing)
        updated = None
        if left < count - added:
            new_keys = Keys(engine.select(others, *map(trees.column, self._source.identity)))
            updated = matching(engine, differing, new_keys, keep=False)
        is_comparable = contents and all(map(self._schema.find, names))
        findings = _Findings(self._any(others), updated, None, left < known, known if is_comparable else 0, left)
        return findings._replace(updated=updated) if is_comparable else findings

    def _reread(self, below: Frame, condition: str | None) -> tuple[list[int], Frame]:
        """The ranges whose checksums differ, and their rows. `below` are those that the condition has let through."""
        engine = self._engine
        ranges = self._ranges
        if not self._is_verified or self._floor is None:
            return [], engine.empty(below.schema)
        now = ranges.measure(engine, below, self._source.sums_outside(condition, ranges) if condition else ())
        differing = [number for number, old in enumerate(ranges.checksums) if not old.has_same_rows(now[number])]
        if condition and differing:
            return differing, self._below(self._source.fetch_ranges(ranges, differing), self._floor)
        return differing, ranges.inside(engine, below, differing)

    def _far(self, differing: list[int], rows: Frame) -> _Findings:
        """Compares the rows that were read again with the checksums of their ranges."""
        engine = self._engine
        old = self._ranges.checksums
        is_comparable = self._cursor.get("names") == self._schema.names
        known = sum(one.rows for one in old) if is_comparable else 0
        if not differing:
            return _Findings(known=known, left=known)
        now = self._ranges.measure(engine, rows)
        only_updated = {number for number in differing if old[number].has_same_keys(now[number])}
        others = [number for number in differing if number not in only_updated]
        doubtful = self._ranges.inside(engine, rows, set(range(len(old))) - only_updated)
        gained = None if self._is_first_check else sum(now[number].rows - old[number].rows for number in others)
        scope = None
        if others and isinstance(self._expression, exp.Column):
            column = self._expression.name
            is_below = exp.LT(this=trees.column(column), expression=trees.literal(self._floor))
            scope = trees.all_of([is_below, self._ranges.holds(column, others)])
        witnesses = [old[number].witness for number in differing if old[number].rows]
        left = known
        if known and witnesses:
            is_witness = exp.In(this=trees.column(CONTENT), expressions=[*map(trees.literal, witnesses)])
            found = {one for (one,) in engine.rows(engine.select(rows, trees.column(CONTENT), where=is_witness))}
            left -= sum(old[number].rows for number in differing if old[number].witness not in found)
        updated = self._ranges.inside(engine, rows, only_updated) if is_comparable else None
        return _Findings(None, rows, doubtful, bool(witnesses), known, left, gained, scope, updated)

    def _has_restarted(self, near: _Findings, far: _Findings, *, has_fallen: bool) -> bool:
        """A table that was filled anew with the same ids looks like one in which every row was updated."""
        if self._type in t.DATETIMES and not self._any(far.doubtful):  # Rows that keep their times were updated.
            return False
        has_sign = has_fallen or self._cursor.get("storage", self._storage) != self._storage
        known = near.known + far.known
        left = near.left + far.left
        if has_sign or known >= _MANY_ROWS:
            return 2 * left <= known
        return bool(known) and not left

    def _moved(self, rows: Frame, old_floor: Any, ranges: Ranges, replaced: Collection[int]) -> dict[str, Any]:
        """The cursor that comes after these rows, which are all from the old floor on and in the replaced ranges."""
        engine = self._engine
        store = self._table.store
        identity = self._source.identity
        high = reached = self._greatest(rows)
        if (now := self._now()) is not None and high is not None and high > now:
            # A mistyped year must not take the floor with it.
            reached = self._greatest(rows, now) or old_floor or now
        is_key = bool(self._key) and len(identity) == 1
        floor = _highest(old_floor, _looking_back(reached, self._type, store.incremental_look_back, is_key=is_key))
        recent = self._recent(rows, floor)
        earlier = self._cursor if self._cursor and self._cursor["version"] > 1 else {}
        moved = {
            "version": VERSION,
            "expression": self._written.value,
            "floor": _text(floor, self._type),
            "high": _text(high, self._type),
            "columns": identity,
            "seen": next_blocks(earlier.get("seen", {}), digests_of(engine, recent, identity, VALUE)),
            "names": self._schema.names,
            "storage": self._storage,
        }
        if self._key and self._is_verified:
            digests = digests_of(engine, recent, self._schema.names, VALUE)
            moved["contents"] = next_blocks(earlier.get("contents", {}), digests)
        peak = _highest(self._peak, self._high if now is None or self._high is None else min(self._high, now))
        if peak is not None and (high is None or high < peak):
            moved["peak"] = _text(peak, self._type)
        if self._is_verified:
            ranges = ranges.with_rows(engine, self._below(rows, floor), replaced, old_floor)
            moved["ranges"] = ranges.to_json(partial(_text, type_=self._type))
        return moved

    def _plain(self, rows: Frame) -> Frame:
        return self._engine.select(rows, *map(trees.column, self._schema.names))

    def _any(self, *frames: Frame | None) -> Frame | None:
        """The rows of all these frames, in the table's own columns. None if there are none."""
        filled = [self._plain(frame) for frame in frames if frame and self._engine.count(frame)]
        return self._engine.union(filled) if filled else None

    def _below(self, rows: Frame, floor: Any) -> Frame:
        is_below = exp.false() if floor is None else exp.LT(this=trees.column(VALUE), expression=trees.literal(floor))
        return self._engine.select(rows, where=is_below)

    def _recent(self, rows: Frame, floor: Any) -> Frame:
        return self._engine.select(rows, where=Range(VALUE, floor, with_nulls=True).condition())

    def _greatest(self, rows: Frame, limit: Any = None) -> Any:
        inside = None if limit is None else exp.LTE(this=trees.column(VALUE), expression=trees.literal(limit))
        rows = self._engine.select(rows, where=inside)
        return self._engine.rows(self._engine.select(rows, trees.call("max", trees.column(VALUE))))[0][0]

    def _now(self) -> Any:
        """The time up to which rows have been committed, in the type of the values. None if they are not times."""
        present = self._present
        if self._type == t.DATE:
            return present.date()
        if self._type == t.TIMESTAMP_NTZ:
            return present.replace(tzinfo=None)
        return present if self._type == t.TIMESTAMP else None


def _highest(*values: Any) -> Any:
    return max((value for value in values if value is not None), default=None)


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


def _is_above(high: Any) -> trees.Node:
    """Never null."""
    value = trees.column(VALUE)
    if high is None:
        return trees.not_(trees.is_null(value))
    return trees.same(exp.Paren(this=exp.GT(this=value, expression=trees.literal(high))), trees.literal(True))
