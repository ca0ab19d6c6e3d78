"""What keeps a table fast and small however often it is written: compaction and checkpoints."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from millpond.stores.selection import Range
from millpond.stores.tables.delta.format.checkpoints import write_checkpoint
from millpond.stores.tables.delta.format.commits import COMPACTION
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tables.delta.format.statistics import DataFile, key_slices
from millpond.stores.tables.delta.maintenance import expiry
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.writes import pending, writing

FILES_TO_COMPACT = 24
DEAD_SHARE_TO_COMPACT = 0.3
"""A file is written again once deletion vectors have taken more than this share of its rows."""
CHECKPOINT_INTERVAL = 10
_TINY_BYTES = 16 * 2**10


def due(table: DeltaReader) -> list[list[DataFile]]:
    """The groups of files that are to be compacted after a write."""
    groups = list(_mostly_dead(table))
    taken = {file for group in groups for file in group}
    return [*groups, *crowded(table, [file for file in table.files if file not in taken])]


def _mostly_dead(table: DeltaReader) -> Iterator[list[DataFile]]:
    """The files of a partition that have many deleted rows, with the small files that hold the rows in their place."""
    groups = defaultdict(list)
    for file in table.files:
        if file.deleted_rows and file.deleted_rows > DEAD_SHARE_TO_COMPACT * (file.stored_rows or 0):
            groups[_place(file)].append(file)
    key = table.store.primary_key
    for place, dead in groups.items():
        spans = [Range(key[0], file.bounds(key[0]).minimum, high=file.bounds(key[0]).maximum) for file in dead if key]
        small = (file for file in table.files if _is_small(file) and _place(file) == place and file not in dead)
        yield [*_in_key_order(table, [*dead, *(file for file in small if any(map(file.may_hold, spans)))])]


def _place(file: DataFile) -> object:
    """Files are merged only if this is the same."""
    return tuple(file.partition.items()), file.is_retired


def _is_small(file: DataFile) -> bool:
    return file.size < writing.FILE_BYTES // 4


def crowded(table: DeltaReader, files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """Groups of small files that are due to be merged.

    Only files of a like size are, so that a row is rewritten a few times in all, not at every load. None are merged
    across a large file, which would spoil the order of the key.
    """
    groups = defaultdict(list)
    large = Counter[object]()
    for file in _in_key_order(table, files):
        place = _place(file)
        if _is_small(file):
            tier = int(math.log(max(file.size / _TINY_BYTES, 1), FILES_TO_COMPACT))
            groups[place, tier, large[place]].append(file)
        elif not file.is_retired and table.store.primary_key:
            large[place] += 1
    return (group for group in groups.values() if len(group) >= FILES_TO_COMPACT)


def scattered(table: DeltaReader, files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """All small files that can be merged."""
    groups = defaultdict(list)
    for file in _in_key_order(table, files):
        if _is_small(file):
            groups[_place(file)].append(file)
    return (group for group in groups.values() if len(group) > 1)


def _in_key_order(table: DeltaReader, files: Sequence[DataFile]) -> Sequence[DataFile]:
    if not (key := table.store.primary_key):
        return files
    return sorted(files, key=lambda file: (0,) if (least := file.bounds(key[0]).minimum) is None else (1, least))


def compact(table: DeltaReader, groups: Sequence[list[DataFile]]) -> None:
    if not groups or not table.schema:
        return
    staging = table.folder.staging()
    new = [file for group in groups for file in _merged(table, group, staging)]
    old = [file for group in groups for file in group]
    gone = set(old)
    after = table.with_staged(table.delta_columns, [*(file for file in table.files if file not in gone), *new])
    stored = table.stored_marks.followed_by(_with_compaction(table.stored_marks.record(), table, after))
    pending.deliver(table.log, staging, NextCommit(new, old, stored.transactions, note=COMPACTION), stored.files)


def _merged(table: DeltaReader, group: Sequence[DataFile], staging: Path) -> list[DataFile]:
    """Writes the rows of these files again. Those of a large table stay in the order of its key."""
    engine = table.lake.engine
    key = table.store.primary_key
    retired = group[0].is_retired
    ranges = list(filter(None, key_slices(group, key[0], engine.slice_rows))) if key and not retired else []
    slices = [
        engine.select(table.scan([file for file in group if file.may_hold(range_)]), where=range_.condition())
        for range_ in ranges
    ]
    return writing.write_slices(engine, slices or [table.scan(group)], staging, table.delta_columns, retired=retired)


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


def is_checkpoint_due(log: Log, version: int) -> bool:
    """Whether a table, which has gone from this log to a later version, has passed the time for a checkpoint."""
    given = log.configuration.get("delta.checkpointInterval", "")
    interval = max(int(given), 1) if given.isdecimal() else CHECKPOINT_INTERVAL
    return version - max(log.state.checkpoint, 0) >= interval


def checkpoint(log: Log) -> None:
    """Writes a checkpoint, and deletes what has expired."""
    write_checkpoint(log)
    expiry.expire(log)
