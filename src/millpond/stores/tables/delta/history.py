"""The history of a Delta table, and its rows as they were."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import minus
from millpond.stores.tables.delta.format.commits import Action, commit_actions
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking.changes import require_files
from millpond.stores.tables.delta.tracking.marks import runs_of_commit
from millpond.stores.tables.delta.writes.pending import listing
from millpond.stores.tables.past import PastVersion
from millpond.stores.tracking.restoring import PastIsGoneError

_EDITS = ("DELETE", "UPDATE", "MERGE")
"""The operations by which other tools change rows. Millpond logs none of its own under these names."""


class DeltaPast:
    """The versions of a Delta table, as far back as its log reaches."""

    def __init__(self, table: DeltaReader) -> None:
        self._table = table

    def versions(self) -> Iterator[PastVersion]:
        """The newest first."""
        with suppress(PastIsGoneError):
            yield from map(self._version, range(self._table.log.version, -1, -1))

    def removed_by_others(self) -> Iterator[Frame]:
        """The rows that each edit by another tool has taken out, back to the first whose files are gone."""
        table = self._table
        engine = table.lake.engine
        with suppress(PastIsGoneError):
            for number in range(table.log.version, 0, -1):
                if table.schema and self._info(number).get("operation") in _EDITS:
                    came, went = self.at(number).differing_rows(self.at(number - 1))
                    if went:
                        went = conform(engine, went, table.schema)
                        yield minus(engine, went, conform(engine, came, table.schema)) if came else went

    def _info(self, number: int) -> Action:
        return next((action for _, action in commit_actions(self._table.folder, number, "commitInfo")), {})

    def _version(self, number: int) -> PastVersion:
        folder = self._table.folder
        info = self._info(number)
        milliseconds = info.get("inCommitTimestamp") or info.get("timestamp") or self._file_times[f"{number:020}.json"]
        run = None
        with suppress(RunError):  # Upkeep may have deleted the marks of an old version.
            run = next(filter(None, runs_of_commit(folder, number)), None)
        note = info.get("millpond")
        operation = note.upper() if isinstance(note, str) else info.get("operation")
        return PastVersion(number, datetime.fromtimestamp(milliseconds / 1000, UTC), operation, run)

    @cached_property
    def _file_times(self) -> dict[str, int]:
        """In milliseconds, for commits that do not state their time."""
        return {file.name: file.modified_ns // 10**6 for file in listing(self._table.folder, "_delta_log")}

    def at(self, number: int) -> DeltaReader:
        """The table as it was at a version, with the columns that it had then."""
        table = self._table
        earlier = DeltaReader(table.store, table.lake, table.folder.location, table.properties, version=number)
        current = {file.key for file in table.files}
        require_files(earlier.log, [file for file in earlier.files if file.key not in current])
        return earlier
