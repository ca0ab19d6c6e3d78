"""Where a snapshot stands in the history of an Iceberg table, even after it has expired."""

from __future__ import annotations

from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot, ancestors_of


class SnapshotPlace(NamedTuple):
    """A snapshot's id, after what orders it. In Iceberg's version 1, all sequence numbers are 0."""

    sequence_number: int
    timestamp_ms: int
    id: int

    @classmethod
    def of(cls, snapshot: Snapshot) -> SnapshotPlace:
        return cls(snapshot.sequence_number or 0, snapshot.timestamp_ms, snapshot.snapshot_id)

    @classmethod
    def parse(cls, text: str) -> SnapshotPlace | None:
        """Reads what `str` gave. None for any other text."""
        try:
            return cls(*map(int, text.split(":")))
        except (ValueError, TypeError):
            return None

    def __str__(self) -> str:
        return ":".join(map(str, self))


class Ancestry:
    """The current snapshot of a table and those that it descends from, as far as they have not expired."""

    def __init__(self, metadata: TableMetadata) -> None:
        self._snapshots = list(ancestors_of(metadata.current_snapshot(), metadata))[::-1]
        self._numbers = {snapshot.snapshot_id: number for number, snapshot in enumerate(self._snapshots)}

    def since(self, place: SnapshotPlace) -> list[Snapshot] | None:
        """A snapshot and all after it, oldest first. None unless it is among the ancestors."""
        return self._snapshots[self._numbers[place.id] :] if place.id in self._numbers else None

    def was_undone(self, place: SnapshotPlace) -> bool:
        """Whether the ancestors reach back beyond a snapshot without passing through it."""
        if place.id in self._numbers:
            return False
        return not self._snapshots or SnapshotPlace.of(self._snapshots[0])[:2] < place[:2]
