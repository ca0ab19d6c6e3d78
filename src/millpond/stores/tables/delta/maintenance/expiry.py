"""Deletes the expired part of a Delta log, and the data files and files of marks that only that part needed."""

from __future__ import annotations

import re
import time

from millpond.stores.tables.delta.format.commits import LOG, commit_actions, list_log
from millpond.stores.tables.delta.format.log import Log, at_version
from millpond.stores.tables.delta.maintenance import vacuum
from millpond.stores.tables.delta.maintenance.retention import log_retention
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.tracking.cursors import oldest_cursor
from millpond.stores.tables.delta.writes.pending import listing

_ENTRY = re.compile(r"(\d{20})\..*")
_NUMBERED = re.compile(r"(\d+)\.json")


def expire(log: Log) -> None:
    """Does so, unless the marks depend on a restore that only the log tells of."""
    if marks.in_force(log).is_restored:
        return
    if log.configuration.get("delta.enableExpiredLogCleanup", "true").lower() != "false":
        _expire_log(log)
    _forget_marks(log)


def _expire_log(log: Log) -> None:
    """Deletes all before the last checkpoint that is old enough, and from which every reader can go on."""
    folder = log.folder
    files = list_log(folder)
    cutoff = time.time_ns() - log_retention(log.configuration).total_seconds() * 10**9
    recent = (version for version, file in files.commits.items() if file.modified_ns > cutoff)
    start = files.checkpoint_before(min(recent, default=log.version))
    if start > min(files.commits) and (cursor := oldest_cursor(log)) is not None:
        start = files.checkpoint_before(min(start, cursor + 1))
    # The data goes first, as only these entries tell which files it is in.
    if start > min(files.commits) and vacuum.vacuum_before(log, files, start):
        names = (entry.name for entry in folder.entries(LOG))
        expired = sorted(name for name in names if (match := _ENTRY.fullmatch(name)) and int(match[1]) < start)
        folder.remove([f"{LOG}/{name}" for name in expired])


def _forget_marks(log: Log) -> None:
    """Deletes the files of marks that no version in the log needs."""
    folder = log.folder
    commits, checkpoints = list_log(folder)
    if 0 in commits:
        return
    horizon = min(file.modified_ns for file in commits.values())  # A running writer's file is newer.
    files = (file for file in listing(folder, marks.FOLDER) if file.modified_ns < horizon)
    old = {int(match[1]) for file in files if (match := _NUMBERED.fullmatch(file.name))}
    if len(old) < max(len(commits) // 4, 2):  # Too few to be worth reading the whole log.
        return
    needed = {action["version"] for version in commits for _, action in commit_actions(folder, version, "txn")}
    # A patch applies to a file in the chain of the commit before, so the oldest chain has all earlier files in use.
    oldest = min(version for version in checkpoints if version >= min(commits) - 1)
    needed.update(marks.numbers_in_use(at_version(log, oldest)))
    folder.remove([marks.file_name(number) for number in old - needed])
