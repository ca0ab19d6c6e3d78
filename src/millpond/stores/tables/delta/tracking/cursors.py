"""What the project's incremental readers still need of a Delta table, so that upkeep can wait for them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from millpond.diagnostics import MillpondError
from millpond.stores.store import Lake
from millpond.stores.tables.delta.format.commits import NO_VERSION, commit_actions
from millpond.stores.tables.delta.format.log import Log, identity, names_of
from millpond.stores.tracking.restoring import PastIsGoneError


def oldest_cursor(log: Log) -> int | None:
    """The earliest version from which a reader will go on, if any. One that cannot be asked may need them all."""
    table = identity(log)
    try:
        cursors = [one for one in _cursors(log.folder.lake, log.id) if one.get("table") == table]
    except MillpondError:
        return NO_VERSION
    # A partition that is to be read from its start needs nothing of the past.
    versions = {version for cursor in cursors for _, version in cursor["read"]} - {NO_VERSION}
    return min(versions, default=None)


def _cursors(lake: Lake, id_: str) -> Iterator[dict[str, Any]]:
    """Those of any input, as this one may have had another id when it was read."""
    from millpond.stores.tracking.receipts import Receipts

    pipeline = lake.pipeline
    store = lake.store(id_)
    alike = (one for one in pipeline.data_objects.values() if isinstance(one, type(store)))
    names = [one.id for one in alike if one.location(lake) == store.location(lake)]
    readers = (pipeline.actions[reader] for name in names for reader in pipeline.readers.get(name, ()))
    with_mode = (reader for reader in readers if getattr(reader, "execution_mode", None))
    for output in {output for reader in with_mode for output in reader.outputs}:
        target = lake.store(output)
        copies = [lake.open(output).marks()] if target.keeps_marks else Receipts(lake, target).read()
        for mark in (mark for marks in copies for mark in marks.values()):
            entries = mark.cursor.items() if isinstance(mark.cursor, dict) else ()
            yield from (cursor for key, cursor in entries if key.startswith("state/") and isinstance(cursor, dict))


def files_needed_after(log: Log, cursor: int) -> set[str]:
    """The files that an increment from this version, or from a later one, may read."""
    names = set()
    with suppress(PastIsGoneError):
        for version in range(log.version, cursor, -1):
            for kind, action in commit_actions(log.folder, version, "add", "remove"):
                if kind == "add" or action.get("dataChange", True):
                    names |= names_of([action])
    return names
