"""The rows that break the primary key of their table."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond.diagnostics import ProjectError
from millpond.engines import Frame, trees
from millpond.model import Connection
from millpond.sql import types as t
from millpond.stores.reports.exporters import ReportStore
from millpond.stores.selection import EVERYTHING
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Lake
from millpond.stores.tables.base import TableStore

_VALUES = t.ArrayType(t.StructType((t.Field("column_name", t.STRING), t.Field("column_value", t.STRING))))
_COPIES = "_mp_copies"
_END_OF_VERSION = "dl_ts_delimited"


class PKViolatorsDataObject(ReportStore):
    """Every row whose key is repeated or holds null, from all tables that have a `primaryKey` and exist.

    In a history, versions of a key that end at different times are no repeats.
    """

    flatten_output: bool = False
    """Give `key` and `data` as text, for a format such as CSV."""

    def declared_schema(self, lake: Lake) -> t.Schema:
        texts = (t.Field(name, t.STRING) for name in ("data_object_id", "db", "table", "schema"))
        values = t.STRING if self.flatten_output else _VALUES
        return t.Schema((*texts, t.Field("key", values), t.Field("data", values)))

    def rows(self, lake: Lake) -> Frame:
        frames = [lake.engine.empty(self.declared_schema(lake))]
        for store in lake.pipeline.data_objects.values():
            if isinstance(store, TableStore) and store.primary_key and (rows := lake.open(store.id).read(EVERYTHING)):
                frames.append(self._violators(lake, store, rows))
        return lake.engine.union(frames)

    def _violators(self, lake: Lake, store: TableStore, rows: Frame) -> Frame:
        engine = lake.engine
        key = store.primary_key
        table = store.table
        if missing := list(missing_columns(table, "primary_key", key, rows.schema, "primary key column")):
            raise ProjectError(missing)
        unique = [*key, *[_END_OF_VERSION] * bool(rows.schema.find(_END_OF_VERSION))]
        copies = exp.Window(this=trees.count_all(), partition_by=[*map(trees.column, unique)])
        counted = engine.select(rows, exp.Star(), trees.named(copies, _COPIES))
        is_repeated = exp.GT(this=trees.column(_COPIES), expression=trees.literal(1))
        connection = lake.connection(store, Connection)
        texts = {
            "data_object_id": store.id,
            "db": table.db or getattr(connection, "db", None),
            "table": table.name,
            "schema": ", ".join(f"{name} {type_}" for name, type_ in rows.schema),
        }
        others = [name for name in rows.schema.names if name.lower() not in map(str.lower, key)]
        return engine.select(
            counted,
            *(trees.named(trees.cast(trees.literal(text), t.STRING), name) for name, text in texts.items()),
            trees.named(self._values(key), "key"),
            trees.named(self._values(others), "data"),
            where=trees.any_of([is_repeated, *(trees.is_null(trees.column(name)) for name in key)]),
        )

    def _values(self, names: Sequence[str]) -> trees.Node:
        pairs = (
            trees.struct({"column_name": trees.literal(name), "column_value": trees.cast(trees.column(name), t.STRING)})
            for name in names
        )
        values = trees.call("array", *pairs) if names else trees.literal(None)
        return trees.cast(values, t.STRING if self.flatten_output else _VALUES)
