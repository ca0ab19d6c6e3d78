"""The rows that have come into a Delta table and left it since its partitions had certain tokens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from millpond.stores.tables.delta.format.statistics import DataFile
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking.changes import changed_rows, changes_since
from millpond.stores.tables.delta.tracking.tokens import fates, history
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.tracking.row_changes import ChangedRows, RowChanges, net_rows
from millpond.stores.tracking.versions import Version, compare


def row_changes(table: DeltaReader, since: Version) -> RowChanges | None:
    """Gives None if the log no longer reaches back that far, or if the table has a change that is only staged."""
    if {file.key for file in table.files} != {file.key for file in table.log.files}:
        return None
    changes = compare(table.version(), since)
    key_of = table.token_maker.normalizer.key
    added = set(changes.added)
    came = [file for file in table.files if key_of(file.partition) in added]
    went: list[DataFile] = []
    versions = _versions_with(table, {key: since[key] for key in (*changes.changed, *changes.removed)})
    if versions is None:
        return None
    for version, keys in versions.items():
        try:
            new, old = changes_since(table, version)
        except PastIsGoneError:
            return None
        came += [file for file in new if key_of(file.partition) in keys]
        went += [file for file in old if key_of(file.partition) in keys]
    size = max(_size(came, went), _size(went, came))
    return RowChanges(size, not went, partial(_rows, table, came, went))


def _size(files: Sequence[DataFile], others: Sequence[DataFile]) -> int:
    """The bytes of the rows that these files have and the others lack, going by the sizes of deletion vectors."""
    deleted = {file.name: file.deleted_rows for file in others}
    total = 0
    for file in files:
        if file.name in deleted and file.stored_rows:
            total += file.size * max(deleted[file.name] - file.deleted_rows, 0) // file.stored_rows
        else:
            total += file.size
    return total


def _versions_with(table: DeltaReader, tokens: Version) -> dict[int, set[str]] | None:
    """The partitions, by the last version in which each had its token. None if one of them is not found."""
    found = defaultdict[int, set[str]](set)
    for key, fate in fates(table.token_maker, table.token_sums, tokens, history(table.log)).items():
        if fate.found_at is None:
            return None
        found[fate.found_at].add(key)
    return found


def _rows(table: DeltaReader, came: Sequence[DataFile], went: Sequence[DataFile]) -> ChangedRows:
    new, old = (table.scan(files) if files else None for files in changed_rows(table, came, went))
    return net_rows(table.lake.engine, new, old)
