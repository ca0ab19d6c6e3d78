"""Deletes the expired part of a Delta log, and the files of marks that only that part named."""

from __future__ import annotations

import re
import time

from millpond.stores.tables.delta import marks
from millpond.stores.tables.delta.commits import checkpoints, commit_actions
from millpond.stores.tables.delta.cursors import oldest_cursor
from millpond.stores.tables.delta.log import NO_VERSION, Log, at_version
from millpond.stores.tables.delta.pending import listing
from millpond.stores.tables.delta.retention import log_retention

_ENTRY = re.compile(r"(\d{20})\..*")
_NUMBERED = re.compile(r"(\d+)\.json")


def expire(log: Log) -> None:
    """Does both, unless the marks depend on a restore that only the log tells of."""
    if marks.in_force(log).is_restored:
        return
    if log.configuration.get("delta.enableExpiredLogCleanup", "true").lower() != "false":
        _expire_log(log)
    _forget_marks(log)


def _expire_log(log: Log) -> None:
    """Deletes the entries itself, as the library cannot be told to keep those that a reader needs."""
    entries = listing(log.folder, "_delta_log")
    cutoff = time.time_ns() - log_retention(log.configuration).total_seconds() * 10**9
    commits = ((int(match[1]), file) for file in entries if (match := _NUMBERED.fullmatch(file.name)))
    first_kept = min((version for version, file in commits if file.modified_ns > cutoff), default=log.version)
    starts = [version for version in checkpoints(log.folder) if version <= first_kept]
    if starts and (cursor := oldest_cursor(log)) is not None:
        starts = [version for version in starts if version <= cursor + 1]
    start = max(starts, default=NO_VERSION)
    expired = [file.name for file in entries if (match := _ENTRY.fullmatch(file.name)) and int(match[1]) < start]
    log.folder.remove([f"_delta_log/{name}" for name in expired])


def _forget_marks(log: Log) -> None:
    """Deletes the files of marks that no version in the log needs."""
    folder = log.folder
    entries = listing(folder, "_delta_log")
    commits = {int(match[1]): file for file in entries if (match := _NUMBERED.fullmatch(file.name))}
    if 0 in commits:
        return
    horizon = min(file.modified_ns for file in commits.values())  # A running writer's file is newer.
    files = (file for file in listing(folder, marks.FOLDER) if file.modified_ns < horizon)
    old = {int(match[1]) for file in files if (match := _NUMBERED.fullmatch(file.name))}
    if len(old) < max(len(commits) // 4, 2):  # Too few to be worth reading the whole log.
        return
    needed = {action["version"] for version in commits for _, action in commit_actions(folder, version, "txn")}
    # A patch applies to a file in the chain of the commit before, so the oldest chain has all earlier files in use.
    oldest = min(version for version in checkpoints(folder) if version >= min(commits) - 1)
    needed.update(marks.numbers_in_use(at_version(log, oldest)))
    folder.remove([marks.file_name(number) for number in old - needed])
