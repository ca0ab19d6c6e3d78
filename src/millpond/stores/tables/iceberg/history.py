"""The history of an Iceberg table, and its rows as they were. The number of a version is a snapshot's id."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime

from pyiceberg.table.snapshots import ancestors_of

from millpond.stores.tables.iceberg.reader import IcebergReader
from millpond.stores.tables.past import PastVersion


class IcebergPast:
    """The snapshots that have led to the current one, as far as they have not expired."""

    def __init__(self, reader: IcebergReader) -> None:
        assert reader.table
        self._reader = reader
        self._table = reader.table

    def versions(self) -> Iterator[PastVersion]:
        """The newest first."""
        for snapshot in ancestors_of(self._table.current_snapshot(), self._table.metadata):
            operation = snapshot.summary.operation.value.upper() if snapshot.summary else None
            yield PastVersion(
                snapshot.snapshot_id, datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC), operation
            )

    def at(self, number: int) -> IcebergReader:
        """The rows of a snapshot, in the columns that the table has now."""
        earlier = copy(self._reader)
        earlier.table = copy(self._table)
        earlier.table.metadata = self._table.metadata.model_copy(update={"current_snapshot_id": number})
        return earlier
