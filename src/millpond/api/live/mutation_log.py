"""Stores the rows of mutations in their Delta tables, and on the disk itself before it returns."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from millpond.diagnostics import MillpondError, RunError
from millpond.engines import Frame
from millpond.engines.locks import locked
from millpond.sqrl.logs import last_arrival
from millpond.sqrl.script import Mutation
from millpond.stores.change import Change
from millpond.stores.columns.evolution import conform
from millpond.stores.files.disks.syncing import sync, sync_file_system
from millpond.stores.store import Lake
from millpond.stores.tables.delta.reader import DeltaReader


class MutationLog:
    """The Delta tables that store the rows of a project's mutations."""

    def __init__(self, lake: Lake, mutations: Iterable[Mutation]) -> None:
        self._lake = lake
        self.logs = [mutation.log for mutation in mutations]

    def acquire(self, state: Path, closing: ExitStack) -> None:
        """Makes this server the only one that writes the tables, until `closing` ends."""
        if self.logs:
            (lock := state / "serve").mkdir(parents=True, exist_ok=True)
            try:
                closing.enter_context(locked(lock, wait=False))
            except BlockingIOError:
                raise RunError("another server is taking this project's mutations", hint="stop it first") from None

    def last_arrival(self) -> int:
        return max((last_arrival(self._lake.open(id_)) for id_ in self.logs), default=0)

    def append(self, mutation: Mutation, rows: Frame) -> None:
        """The data files reach the disk before the commit that names them, so a power loss leaves no broken table."""
        contents = self._lake.open(mutation.log)
        version = contents.table_version()
        assert version
        given = conform(self._lake.engine, rows, contents.accept(mutation.stored, replacing=False))
        staged = contents.stage(Change(given))
        after = staged.after()
        assert isinstance(after, DeltaReader)
        sync([file.staged_at for file in after.files if file.staged_at])
        staged.publish(None)
        folder = Path(str(contents.store.location(self._lake)))
        if after.columns() == contents.columns():
            sync([folder, folder / "_delta_log" / f"{version.number + 1:020}.json", folder / "_delta_log"])
        else:  # New columns take more commits, and a new table has new folders above it.
            sync_file_system(folder)
        with suppress(MillpondError, OSError):  # The rows are stored, and the next write tidies again.
            staged.maintain()
