"""Lets a database spell the values that later runs compare, such as a UUID in a key, before they are compared."""

from __future__ import annotations

import re
from collections.abc import Sequence

from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.pending import distinct
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.session import DatabaseSession

_HISTORY_COLUMN = "dl_ts_delimited"


def compared_names(table: DatabaseReader, columns: Sequence[DatabaseColumn]) -> set[str]:
    """In lower case. A history compares every column with what it has stored."""
    names = {column.name.lower() for column in columns}
    if _HISTORY_COLUMN in names:
        return names
    return {name.lower() for name in (*table.store.primary_key, *table.store.partition_columns)}


def columns_to_respell(
    table: DatabaseReader, columns: Sequence[DatabaseColumn], schema: t.Schema
) -> list[DatabaseColumn]:
    """The compared columns that are given text, and whose type may spell it in another way."""
    if (faithful := table.dialect.faithful) is None:
        return []
    compared = compared_names(table, columns)
    texts = {(name.lower(), type_) for name, type_ in schema if type_ in (t.STRING, t.ArrayType(t.STRING))}
    given = (column for column in columns if (column.name.lower(), column.type) in texts)
    return [column for column in given if column.name.lower() in compared and not re.fullmatch(faithful, column.native)]


def respelled(table: DatabaseReader, session: DatabaseSession, columns: Sequence[DatabaseColumn], rows: Frame) -> Frame:
    """Raises if the database would change more than the spelling of a value."""
    import pyarrow as pa

    from millpond.stores.tables.jdbc.round_trip import RoundTrip
    from millpond.stores.tables.jdbc.values import for_database

    engine = table.lake.engine
    round_trip = RoundTrip(table, session, ())
    for column in columns_to_respell(table, columns, rows.schema):
        batches = engine.to_arrow(distinct(engine, rows, trees.column(column.name)))
        arrays = (for_database(batch.column(0), column, table.dialect, table.store) for batch in batches)
        if not (pieces := [piece for values in arrays if (piece := round_trip.check(values, column))]):
            continue
        spellings = engine.from_arrow(pa.concat_tables(pieces))
        own = trees.column(column.name, "rows")
        kept = trees.call("coalesce", trees.column("kept", "spellings"), own.copy())
        values = [
            trees.named(kept, name) if name.lower() == column.name.lower() else trees.column(name, "rows")
            for name in rows.schema.names
        ]
        on = trees.same(own, trees.column("sent", "spellings"))
        query = trees.join(trees.select(rows, *values, alias="rows"), "LEFT OUTER", spellings, "spellings", on)
        rows = engine.materialize(engine.derive(query, rows, spellings))
    return rows
