"""What keeps a table fast and small however often it is written: compaction, checkpoints and vacuum."""

from __future__ import annotations

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from millpond.stores.tables.delta import expiry, marks, pending, writing
from millpond.stores.tables.delta.cursors import files_needed_after, oldest_cursor
from millpond.stores.tables.delta.log import COMPACTION, Log
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.retention import Retention
from millpond.stores.tables.delta.statistics import DataFile

FILES_TO_COMPACT = 24
CHECKPOINT_INTERVAL = 10
EXPIRY_INTERVAL = 100
"""Commits between two looks for what has expired, each of which lists the whole log."""
_TINY_BYTES = 16 * 2**10
_VACUUMED = f"{marks.FOLDER}/vacuum.json"


def crowded(table: DeltaReader) -> Iterator[list[DataFile]]:
    """Groups of small files that are due to be merged.

    Only files of a like size are, so that a row is rewritten a few times in all, not at every load. None are merged
    across a large file, which would spoil the order of the key.
    """
    groups = defaultdict(list)
    large = Counter[object]()
    for file in _in_key_order(table, table.files):
        place = tuple(file.partition.items()), file.is_retired
        if file.size < writing.FILE_BYTES // 4:
            tier = int(math.log(max(file.size / _TINY_BYTES, 1), FILES_TO_COMPACT))
            groups[place, tier, large[place]].append(file)
        elif not file.is_retired and table.store.primary_key:
            large[place] += 1
    return (group for group in groups.values() if len(group) >= FILES_TO_COMPACT)


def scattered(table: DeltaReader, files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """All small files that can be merged."""
    groups = defaultdict(list)
    for file in _in_key_order(table, files):
        if file.size < writing.FILE_BYTES // 4:
            groups[tuple(file.partition.items()), file.is_retired].append(file)
    return (group for group in groups.values() if len(group) > 1)


def _in_key_order(table: DeltaReader, files: Sequence[DataFile]) -> Sequence[DataFile]:
    if not (key := table.store.primary_key):
        return files
    return sorted(files, key=lambda file: (0,) if (least := file.bounds(key[0]).minimum) is None else (1, least))


def compact(table: DeltaReader, groups: Sequence[list[DataFile]]) -> None:
    if not groups or not table.schema:
        return
    engine = table.lake.engine
    staging = table.folder.staging()
    partitions = table.partition_columns
    new: dict[DataFile, str] = {}
    for group in groups:
        new |= writing.write_files(engine, table.scan(group), staging, partitions, retired=group[0].is_retired)
    old = [file for group in groups for file in group]
    gone = set(old)
    after = table.with_staged(table.schema, [*(file for file in table.files if file not in gone), *new])
    stored = table.stored_marks.followed_by(_with_compaction(table.stored_marks.record(), table, after))
    with pending.delivering(table.log, staging, table.log.version + 1, stored.files):
        table.log.commit(table.schema, partitions, new, old, stored.transactions, {}, note=COMPACTION)


def _with_compaction(record: marks.Record, before: DeltaReader, after: DeltaReader) -> marks.Record:
    """Notes which tokens stand for the same rows. A reader may keep one for longer than the log keeps the commit."""
    compacted = {}
    for key, token in before.version().items():
        known = record.compacted.get(key, [])
        equal = known if token in known else [token]
        if (new := after.version()[key]) != token:
            equal = [*equal, new]
        if len(equal) > 1:
            compacted[key] = equal
    return record._replace(compacted=compacted)


def checkpoint_due(log: Log, version: int) -> int | None:
    """The version of the last checkpoint, if it is time for the next."""
    given = log.configuration.get("delta.checkpointInterval", "")
    interval = int(given) if given.isdigit() else CHECKPOINT_INTERVAL
    if version < interval:
        return None
    try:
        last = int(json.loads(log.folder.read_text("_delta_log/_last_checkpoint") or "")["version"])
    except ValueError:
        last = 0
    return last if version - last >= interval else None


def checkpoint(log: Log, last: int) -> None:
    assert log.table
    with log.reporting():
        log.table.create_checkpoint()
    if log.version // EXPIRY_INTERVAL > last // EXPIRY_INTERVAL:
        expiry.expire(log)


def vacuum_due(log: Log, retention: Retention) -> bool:
    try:
        last = float(json.loads(log.folder.read_text(_VACUUMED) or "")["time"])
    except ValueError:
        return True
    return time.time() - last >= retention.interval.total_seconds()


def vacuum(log: Log, retention: Retention) -> None:
    """Deletes the files itself: the library would commit twice, and take those of a running writer."""
    assert log.table
    folder = log.folder
    if missing := retention.properties(log.configuration):
        log.set_properties(missing)
    with log.reporting():
        expired = set(log.table.vacuum(retention.hours, dry_run=True, enforce_retention_duration=False, full=True))
    if expired and (cursor := oldest_cursor(log)) is not None:
        expired -= files_needed_after(log, cursor)
    if expired:  # In this order, so that a file is seen either before or after its commit.
        expired -= {name for note in pending.notes(folder) for name in note.files}
        latest = Log(log.id, folder)
        if latest.version != log.version:
            return
        expired -= {file.name for file in latest.files}
        folder.remove([name for name in expired if name.endswith(".parquet")])
    folder.add_note(folder.staging(), _VACUUMED, json.dumps({"version": 1, "time": time.time()}))
