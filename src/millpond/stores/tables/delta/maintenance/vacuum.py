"""Deletes the data files and deletion vectors that a Delta table no longer needs."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection

from millpond.stores.files.folders import MAX_DEPTH
from millpond.stores.tables.delta.format.checkpoints import removals
from millpond.stores.tables.delta.format.commits import LogListing, checkpoint_actions, commit_actions
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log, at_version, is_absolute, names_of
from millpond.stores.tables.delta.maintenance.retention import Retention, removal_retention
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.tracking.cursors import files_needed_after, oldest_cursor
from millpond.stores.tables.delta.writes import pending

_VACUUMED = f"{marks.FOLDER}/vacuum.json"
_CHANGE_DATA = "_change_data"
_OF_A_TABLE = re.compile(r".*\.parquet|(.*/)?deletion_vector_[0-9a-f-]+\.bin")


def is_due(log: Log, retention: Retention) -> bool:
    try:
        last = float(json.loads(log.folder.read_text(_VACUUMED) or "")["time"])
    except ValueError:
        return True
    return time.time() - last >= retention.interval.total_seconds()


def vacuum(log: Log, retention: Retention) -> None:
    """Deletes what was replaced, or has been lying about, for longer than the retention period."""
    folder = log.folder
    if missing := retention.properties(log.configuration):
        log.commit(NextCommit(properties=missing))
        log = Log(log.id, folder)
    cutoff_ms = (time.time() - retention.hours * 3600) * 1000
    stored = {file.name: file for file in folder.files(MAX_DEPTH)}
    stored |= {f"{_CHANGE_DATA}/{file.name}": file for file in pending.listing(folder, _CHANGE_DATA)}
    old = {name for name, file in stored.items() if file.modified_ns <= cutoff_ms * 10**6}
    removed = removals(log)
    recent = [action for action in removed if (action.get("deletionTimestamp") or 0) > cutoff_ms]
    expired = (old | (names_of(removed) & stored.keys())) - names_of(recent) - names_of(log.state.adds.values())
    if expired and (cursor := oldest_cursor(log)) is not None:
        expired -= files_needed_after(log, cursor)
    if _delete(log, expired):
        folder.add_note(folder.staging(), _VACUUMED, json.dumps({"version": 1, "time": time.time()}))


def vacuum_before(log: Log, listing: LogListing, start: int) -> bool:
    """Deletes the files that only versions before a checkpoint need. False if the table has changed meanwhile.

    It goes by the log alone, so it never takes a file that was not the table's.
    """
    folder = log.folder
    expiring = [version for version in listing.commits if version < start]
    past = [action for version in expiring for _, action in commit_actions(folder, version, "remove", "cdc")]
    if older := [version for version in listing.checkpoints if version < start]:
        past += (action for _, action in checkpoint_actions(folder, listing.checkpoints[max(older)], "remove"))
    if not past:
        return True
    cutoff_ms = (time.time() - removal_retention(log.configuration).total_seconds()) * 1000
    needed = names_of(action for action in past if (action.get("deletionTimestamp") or 0) > cutoff_ms)
    needed |= names_of(at_version(log, start).state.adds.values())
    for version in listing.commits.keys() - expiring:
        needed |= names_of(action for _, action in commit_actions(folder, version, "add", "remove", "cdc"))
    return _delete(log, names_of(past) - needed)


def _delete(log: Log, names: Collection[str]) -> bool:
    """Deletes files, except those of a running writer. False, with nothing done, if one has committed."""
    folder = log.folder
    own = {name for name in names if _OF_A_TABLE.fullmatch(name) and not is_absolute(name)}
    own = {name for name in own if ".." not in name.split("/")}
    if not own:
        return True
    # In this order, so that a file is seen either before or after its commit.
    own -= {name for note in pending.notes(folder) for name in note.files}
    latest = Log(log.id, folder)
    if latest.version != log.version:
        return False
    # A whole path may lead into the table's own folder.
    in_use = {name.rpartition("/")[2] for name in names_of(latest.state.adds.values()) if is_absolute(name)}
    folder.remove([name for name in own if name.rpartition("/")[2] not in in_use])
    return True
