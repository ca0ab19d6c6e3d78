"""Hashes of a table's rows, by which to notice changes. The database computes them where it can."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from sqlglot import exp

from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.partitions import as_text
from millpond.stores.selection import EVERYTHING, Range, Selection
from millpond.stores.tables.jdbc.ranges import CONTENT, IDENTITY, VALUE, Ranges
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.seen import row_md5
from millpond.stores.tracking.versions import Version, key_of

_COUNT = "_mp_count"
_HASH_DIGITS = 9


class HashedRows:
    """Fetches rows with the columns `VALUE`, `IDENTITY` and `CONTENT`, and sums up those that it does not fetch."""

    def __init__(self, table: DatabaseReader, selection: Selection, value: trees.Node, key: Sequence[str]) -> None:
        self._table = table
        self._selection = selection
        self._value = value
        columns = {column.name.lower(): column for column in table.typed}
        is_plain = isinstance(value, exp.Column) and not value.table
        self._column = columns.get(value.name.lower()) if is_plain else None
        self.names = [column.name for column in table.typed]
        own_name = self._column.name if self._column else VALUE
        self.identity = list(dict.fromkeys([*key, own_name])) if key else self.names
        """The columns that make a row the same row. With no key, that takes all."""
        self._is_verified = table.store.verify_passed_rows
        self._has_key = bool(key)
        self._content = table.dialect.hash_of(table.typed) if self._is_verified and self._column else None
        """The database's SQL for that hash. Without it, all rows must be fetched to be verified."""

    def from_floor(self, floor: Any) -> str | None:
        """The database's condition for at least the rows that are not below a floor. None if all must be fetched."""
        if floor is None or not self._column or (self._is_verified and not self._content):
            return None
        return self._table.filters.of_selection(EVERYTHING.narrowed(Range(self._column.name, floor, with_nulls=True)))

    def fetch(self, condition: str | None) -> Frame:
        """Rows and hashes come from one statement, so that a checksum stands for just the rows that were read."""
        engine = self._table.lake.engine
        rows = self._table.read_where(self._selection, condition, {CONTENT: self._content} if self._content else {})
        rows = engine.select(rows, exp.Star(), trees.named(self._value.copy(), VALUE))
        if self._is_verified:
            if not self._content:
                rows = engine.select(rows, exp.Star(), trees.named(_hash(rows, self.names), CONTENT))
            identity = _hash(rows, self.identity) if self._has_key else trees.column(CONTENT)
            rows = engine.select(rows, exp.Star(), trees.named(identity, IDENTITY))
        return engine.materialize(rows)

    def fetch_ranges(self, ranges: Ranges, numbers: Collection[int]) -> Frame:
        return self.fetch(f"{self._number(ranges)} IN ({', '.join(map(str, numbers))})")

    def sums_outside(self, condition: str, ranges: Ranges) -> list[tuple[Any, ...]]:
        """For the rows that a condition leaves in the database: each range's number, count and sum of contents."""
        values = f"{self._number(ranges)} AS n, {self._content} AS c"
        rows = f"SELECT {values} FROM {self._table.source} WHERE NOT {condition}"
        with self._table.session("read") as session:
            return session.rows(f"SELECT n, count(*), sum(c) FROM ({rows}) hashes GROUP BY n")

    def _number(self, ranges: Ranges) -> str:
        dialect = self._table.dialect
        assert self._column and self._column.compared
        compared = self._column.compared.format(dialect.quote(self._column.name))

        def branch(edge: Any, below: str, above: str) -> str:
            return f"CASE WHEN {compared} < {dialect.literal(edge)} THEN {below} ELSE {above} END"

        return str(ranges.number(branch, str))


def partition_checksums(table: DatabaseReader) -> Version:
    """For each partition, the number of its rows and the sum of their hashes."""
    engine = table.lake.engine
    if content := table.dialect.hash_of(table.typed):
        rows = table.read_partition_groups({_COUNT: "count(*)", CONTENT: f"sum({content})"})
    else:
        rows = table.read_where(EVERYTHING, None, {})
        hashed = trees.named(_hash(rows, rows.schema.names), CONTENT)
        rows = engine.select(rows, exp.Star(), trees.named(trees.literal(1), _COUNT), hashed)
    names = table.store.partition_columns
    texts = (trees.named(as_text(rows.schema, name), name) for name in names)
    rows = engine.select(rows, *texts, trees.column(_COUNT), trees.column(CONTENT))
    sums = (trees.call("sum", trees.column(name)) for name in (_COUNT, CONTENT))
    query = trees.select(rows, *map(trees.column, names), *sums).group_by(*map(trees.column, names), copy=False)
    found = engine.rows(engine.derive(query, rows))
    return {key_of(dict(zip(names, values, strict=True))): f"{count:x}:{total:x}" for *values, count, total in found}


def _hash(rows: Frame, names: Sequence[str]) -> trees.Node:
    start = trees.call("substring", row_md5(rows.schema, names), trees.literal(1), trees.literal(_HASH_DIGITS))
    # `conv` would be the obvious way to a number, but DuckDB runs it in Python.
    return trees.cast(trees.call("translate", start, trees.literal("abcdef"), trees.literal("012345")), t.BIGINT)
