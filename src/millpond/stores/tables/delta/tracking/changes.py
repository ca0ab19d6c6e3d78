"""What has come into a Delta table since a version, told from its log. It needs no change feed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.stores import partitions as parts
from millpond.stores.rows.difference import minus
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.tables.delta.format.commits import NO_VERSION, commit_actions
from millpond.stores.tables.delta.format.log import Log, identity, names_of
from millpond.stores.tables.delta.format.statistics import DataFile
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError

_Key = tuple[str, str]


def file_changes(log: Log, versions: Iterable[int]) -> tuple[list[DataFile], list[DataFile]]:
    """The files whose rows came, and those whose rows went. One that got another deletion vector is among both.

    Compaction does neither. But where it has merged only files that came, its result takes their place, as they may
    have been vacuumed.
    """
    balance = Counter[_Key]()
    files = dict[_Key, DataFile]()
    for version in versions:
        merges = defaultdict[tuple[object, ...], dict[_Key, int]](dict)
        for kind, action in commit_actions(log.folder, version, "add", "remove"):
            file = log.data_file(action)
            if kind == "add" or file.key not in files:  # Only an addition is sure to have statistics.
                files[file.key] = file
            sign = 1 if kind == "add" else -1
            if action.get("dataChange", True):
                balance[file.key] += sign
            else:
                merge = merges[tuple(file.partition.values())]
                merge[file.key] = merge.get(file.key, 0) + sign
        if merges and all({1, -1} <= set(merge.values()) for merge in merges.values()):
            # A file that only got another deletion vector tells its few changed rows by itself.
            stayed = {name for name, _ in -balance}
            for merge in merges.values():
                if all(balance[key] > 0 and key[0] not in stayed for key, sign in merge.items() if sign < 0):
                    balance.update(merge)
    return [files[key] for key in (+balance).elements()], [files[key] for key in (-balance).elements()]


def changes_since(table: DeltaReader, version: int) -> tuple[list[DataFile], list[DataFile]]:
    """What `file_changes` gives up to this table, which in a preview also has a change that is not in its log."""
    log = table.log
    came, went = file_changes(log, range(version + 1, log.version + 1))
    current = {file.key: file for file in table.files}
    committed = {file.key: file for file in log.files}
    balance = Counter(file.key for file in came)
    balance.subtract(file.key for file in went)
    balance.update(current.keys() - committed.keys())
    balance.subtract(committed.keys() - current.keys())
    files = {file.key: file for file in (*went, *came)} | committed | current
    return [files[key] for key in sorted((+balance).elements())], [files[key] for key in sorted((-balance).elements())]


def changed_rows(
    table: DeltaReader, came: Sequence[DataFile], went: Sequence[DataFile]
) -> tuple[list[DataFile], list[DataFile]]:
    """Narrows files that came and went to the rows that did. Raises if one of them has been vacuumed."""
    current = {file.key for file in table.files}
    require_files(table.log, [file for file in (*came, *went) if file.key not in current])
    return table.log.differences(came, went)


def require_files(log: Log, files: Sequence[DataFile]) -> None:
    """For files that are no longer part of the table."""
    try:
        paths = log.local(list(names_of(file.action for file in files)))
    except RunError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
        paths = None
    if paths is None or not all(Path(path).exists() for path in paths):
        raise PastIsGoneError(f"earlier files of '{log.id}' have been vacuumed")


def increment(table: DeltaReader, cursor: Any, selection: Selection) -> Increment | None:
    """Rows that were inserted, or updated to what they are now. A partition that was read alone keeps its own place."""
    log = table.log
    now = table.log.version
    if cursor and (cursor["table"] != identity(log) or max(version for _, version in cursor["read"]) > now):
        raise PastIsGoneError(f"'{log.id}' is not the table that was read before")
    read: list[tuple[PartitionValues, int]] = cursor["read"] if cursor else []
    if not read:
        rows = table.read(selection) if table.select(selection) else None
    else:
        rows = _from_files(table, read, selection)
    asked = [dict(values) for values in selection.partitions or [{}]]
    earlier = [[values, version] for values, version in read if selection.partitions and values not in asked]
    reached = {"table": identity(log), "read": [*earlier, *([one, now] for one in asked)]}
    return Increment(rows, reached) if rows else None


def _from_files(table: DeltaReader, read: Sequence[tuple[PartitionValues, int]], selection: Selection) -> Frame | None:
    typing = table.typing()
    places = [(parts.matcher([values], typing), version) for values, version in reversed(read)]
    wanted = parts.matcher(selection.partitions or [{}], typing)
    known = dict[object, int]()

    def place(file: DataFile) -> int | None:
        if not wanted(file.partition):
            return None
        if (key := tuple(file.partition.items())) not in known:
            known[key] = next((version for matches, version in places if matches(file.partition)), NO_VERSION)
        return known[key]

    came = [file for file in table.files if place(file) == NO_VERSION]
    went = list[DataFile]()
    for version in {found for file in table.files if (found := place(file)) is not None} - {NO_VERSION}:
        added, removed = changes_since(table, version)
        came += [file for file in added if place(file) == version]
        went += [file for file in removed if place(file) == version]
    if not came:
        return None
    came, went = changed_rows(table, came, went)
    if not came:
        return None
    engine = table.lake.engine
    return engine.materialize(minus(engine, table.scan(came), table.scan(went))) if went else table.scan(came)
