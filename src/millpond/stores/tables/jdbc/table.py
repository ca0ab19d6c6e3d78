"""The data object for a database table."""

from __future__ import annotations

from millpond.stores.store import Contents, Lake
from millpond.stores.tables.jdbc.contents import DatabaseTable
from millpond.stores.tables.jdbc.settings import JdbcTableSettings


class JdbcTableDataObject(JdbcTableSettings):
    """A table, view or query in a database. Each write is one transaction."""

    def open(self, lake: Lake) -> Contents:
        return DatabaseTable(self, lake)
