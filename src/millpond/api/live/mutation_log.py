"""Stores the rows of mutations in their Delta tables, and on the disk itself before it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from millpond.api.execution.mutations import Record, frame_of
from millpond.diagnostics import MillpondError, RunError
from millpond.engines import trees
from millpond.engines.locks import locked
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sqrl.script import Mutation
from millpond.stores.evolution import conform
from millpond.stores.lake import Lake
from millpond.stores.store import Change, Staged


class MutationLog:
    """The Delta tables that store the rows of a project's mutations."""

    def __init__(self, lake: Lake, mutations: Iterable[Mutation]) -> None:
        self._lake = lake
        self.logs = [mutation.log for mutation in mutations]
        self._synced: dict[str, set[str]] = {}

    def acquire(self, state: Path, closing: ExitStack) -> None:
        """Makes this server the only one that writes the tables, until `closing` ends."""
        if self.logs:
            (lock := state / "serve").mkdir(parents=True, exist_ok=True)
            try:
                closing.enter_context(locked(lock, wait=False))
            except BlockingIOError:
                raise RunError("another server is taking this project's mutations", hint="stop it first") from None
        self._synced = {id_: self._files(id_) for id_ in self.logs}

    def last_arrival(self) -> int:
        lake = self._lake
        last = trees.call("max", trees.column(ARRIVAL))
        frames = filter(None, (lake.open(id_).read() for id_ in self.logs))
        return max((lake.engine.rows(lake.engine.select(frame, last))[0][0] or 0 for frame in frames), default=0)

    def stage(self, mutation: Mutation, rows: list[Record]) -> Staged:
        engine = self._lake.engine
        contents = self._lake.open(mutation.log)
        given = conform(engine, frame_of(engine, mutation, rows), contents.accept(mutation.stored, replacing=False))
        return contents.stage(Change(given))

    def commit(self, mutation: Mutation, staged: Staged) -> None:
        staged.publish(None)
        with suppress(MillpondError, OSError):  # The rows are stored, and the next write tidies again.
            staged.maintain()
        self._sync(mutation.log)

    def _folder(self, id_: str) -> Path:
        return Path(str(self._lake.store(id_).location(self._lake)))

    def _files(self, id_: str) -> set[str]:
        return {f"{folder}/{name}" for folder, _, names in os.walk(self._folder(id_)) for name in names}

    def _sync(self, id_: str) -> None:
        files = self._files(id_)
        folder = self._folder(id_)
        above = () if self._synced[id_] else folder.parents[:2]
        for path in (*map(Path, files - self._synced[id_]), folder / "_delta_log", folder, *above):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        self._synced[id_] = files
