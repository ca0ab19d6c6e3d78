"""When a Delta table last got rows."""

from __future__ import annotations

from datetime import UTC, datetime

from millpond.stores.tables.delta.format.commits import NO_VERSION, Action, commit_actions, restored_version
from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tracking.restoring import PastIsGoneError


def last_written(log: Log) -> datetime | None:
    """The time of the newest file that brought rows. Compaction does not count, nor a write that was undone."""
    try:
        files = _last_delivery(log)
    except PastIsGoneError:
        files = list(log.state.adds.values())
    if not files:
        return None
    return datetime.fromtimestamp(max(file["modificationTime"] for file in files) / 1000, UTC)


def _last_delivery(log: Log) -> list[Action]:
    version = log.version
    while version > NO_VERSION:
        actions = commit_actions(log.folder, version, "add", "commitInfo")
        info = next((action for kind, action in actions if kind == "commitInfo"), {})
        if (restored := restored_version(log.folder, version, info)) is not None:
            version = min(restored, version - 1)
        elif files := [action for kind, action in actions if kind == "add" and _brings_rows(action)]:
            return files
        else:
            version -= 1
    return []


def _brings_rows(add: Action) -> bool:
    """A file that is added with a deletion vector was in the table before."""
    return bool(add.get("dataChange", True)) and not add.get("deletionVector")
