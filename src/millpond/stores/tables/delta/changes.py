"""What has come into a Delta table since a version, told from its log. It needs no change feed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.stores import partitions as parts
from millpond.stores.evolution import conform
from millpond.stores.rows.difference import minus
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Increment, PastIsGoneError
from millpond.stores.tables.delta.commits import commit_actions
from millpond.stores.tables.delta.log import NO_VERSION, Log, identity
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.statistics import DataFile


def file_changes(log: Log, versions: Iterable[int]) -> tuple[list[DataFile], list[DataFile]]:
    """The files whose rows came, and those whose rows went.

    Compaction does neither. But where it has merged only files that came, its result takes their place, as they may
    have been vacuumed.
    """
    balance = Counter[str]()
    files = dict[str, DataFile]()
    for version in versions:
        merges = defaultdict[frozenset[object], dict[str, int]](dict)
        for kind, action in commit_actions(log.folder, version, "add", "remove"):
            name = unquote(action["path"])
            partition = action.get("partitionValues") or parts.partition_of(name)
            values = {column: value or None for column, value in partition.items()}
            files[name] = DataFile(name, action.get("size") or 0, None, values)
            sign = 1 if kind == "add" else -1
            if action.get("dataChange", True):
                balance[name] += sign
            else:
                merge = merges[frozenset(values.items())]
                merge[name] = merge.get(name, 0) + sign
        if all({1, -1} <= set(merge.values()) for merge in merges.values()):  # Else partitions are spelled in two ways.
            for merge in merges.values():
                if all(balance[name] > 0 for name, sign in merge.items() if sign < 0):
                    balance.update(merge)
    return [files[name] for name in (+balance).elements()], [files[name] for name in (-balance).elements()]


def require_files(log: Log, files: Sequence[DataFile]) -> None:
    """For files that are no longer part of the table."""
    try:
        are_there = all(Path(path).exists() for path in log.folder.local([file.name for file in files]))
    except FileNotFoundError:
        are_there = False
    if not are_there:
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
    elif log.is_plain:
        rows = _from_files(table, read, selection)
    else:
        rows = _from_scans(table, read, selection)
    asked = [dict(values) for values in selection.partitions or [{}]]
    earlier = [[values, version] for values, version in read if selection.partitions and values not in asked]
    reached = {"table": identity(log), "read": [*earlier, *([one, now] for one in asked)]}
    return Increment(rows, reached) if rows else None


def _from_files(table: DeltaReader, read: Sequence[tuple[PartitionValues, int]], selection: Selection) -> Frame | None:
    log = table.log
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
        added, removed = _since(table, version)
        came += [file for file in added if place(file) == version]
        went += [file for file in removed if place(file) == version]
    if not came:
        return None
    current = {file.name: file for file in table.files}
    require_files(log, [file for file in (*came, *went) if file.name not in current])
    new, old = (table.scan([current.get(file.name, file) for file in files]) for files in (came, went))
    return table.lake.engine.materialize(minus(table.lake.engine, new, old)) if went else new


def _since(table: DeltaReader, version: int) -> tuple[list[DataFile], list[DataFile]]:
    """In a preview, the table also has a change that is not in its log."""
    came, went = file_changes(table.log, range(version + 1, table.log.version + 1))
    staying = {file.name for file in table.files}
    staged = [file for file in table.files if file.staged_at]
    return [*came, *staged], [*went, *(file for file in table.log.files if file.name not in staying)]


def _from_scans(table: DeltaReader, read: Sequence[tuple[PartitionValues, int]], selection: Selection) -> Frame | None:
    """With deletion vectors or column mapping, files do not tell the rows, so two whole versions are compared."""
    log = table.log
    engine = table.lake.engine
    if selection.partitions or read[-1][0]:
        raise RunError(f"increments of '{log.id}' cannot be narrowed by partition values: it needs a special reader")
    version = read[-1][1]
    rows = table.read()
    commits = range(version + 1, log.version + 1)
    actions = (pair for number in commits for pair in commit_actions(log.folder, number, "add"))
    if not (rows and any(action["dataChange"] for _, action in actions)):
        return None
    return engine.materialize(minus(engine, rows, conform(engine, log.scan(version), rows.schema)))
