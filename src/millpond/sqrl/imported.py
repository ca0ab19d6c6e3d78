"""The columns of a data object that a script imports."""

from __future__ import annotations

from collections.abc import Mapping

from millpond.diagnostics import MillpondError
from millpond.sql import types as t
from millpond.stores.store import Lake


def imported_columns(lake: Lake, checked: Mapping[str, t.Schema | None], id_: str) -> t.Schema | None:
    """As checking has found them. Where only its rows tell them, those of a local data object are looked at."""
    try:
        store = lake.store(id_)
        schema = checked.get(id_) or store.declared_schema(lake)
        if (schema and not t.holds(schema, t.UNKNOWN)) or lake.pipeline.confined or not store.is_local(lake):
            return schema
        contents = lake.open(id_)
        rows = contents.read() if contents.exists and store.can("read rows") else None
    except (MillpondError, OSError):  # Checking reports what is wrong with the data object itself.
        return None
    return rows.schema if rows else schema
