"""The rows that have come into a Delta table and left it since its partitions had certain tokens."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from millpond.stores.row_changes import ChangedRows, RowChanges
from millpond.stores.rows.difference import minus
from millpond.stores.store import PastIsGoneError
from millpond.stores.tables.delta.changes import file_changes, require_files
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.statistics import DataFile
from millpond.stores.tables.delta.tokens import history
from millpond.stores.versions import Version, compare


def row_changes(table: DeltaReader, since: Version) -> RowChanges | None:
    """Gives None if the log no longer reaches back that far, or if the table has a change that is only staged."""
    if any(file.staged_at for file in table.files) or not table.log.is_plain:
        return None
    if {file.name for file in table.files} != {file.name for file in table.log.files}:
        return None
    changes = compare(table.version(), since)
    key_of = table.token_maker.spelling.key
    added = set(changes.added)
    came = [file for file in table.files if key_of(file.partition) in added]
    went: list[DataFile] = []
    versions = _versions_with(table, {key: since[key] for key in (*changes.changed, *changes.removed)})
    if versions is None:
        return None
    for version, keys in versions.items():
        try:
            new, old = file_changes(table.log, range(version + 1, table.log.version + 1))
        except PastIsGoneError:
            return None
        came += [file for file in new if key_of(file.partition) in keys]
        went += [file for file in old if key_of(file.partition) in keys]
    size = max(sum(file.size for file in files) for files in (came, went))
    return RowChanges(size, not went, partial(_rows, table, came, went))


def _versions_with(table: DeltaReader, tokens: Version) -> dict[int, set[str]] | None:
    """The partitions, by the last version in which each had its token. None if one of them is not found."""
    maker = table.token_maker
    sums = Counter(table.token_sums)
    sought = dict(tokens)
    found = defaultdict[int, set[str]](set)
    for commit in history(table.folder, table.log.version) if sought else ():
        touched = set()
        for file in commit.files:
            key = maker.spelling.key(file.partition)
            sums[key] -= maker.of_file(file.name, file.deletion_vector) * (1 if file.came else -1)
            touched.add(key)
        for key in touched & sought.keys():
            if maker.token(sums[key]) == sought[key]:
                found[commit.version - 1].add(key)
                del sought[key]
        if not sought:
            break
    return None if sought else found


def _rows(table: DeltaReader, came: Sequence[DataFile], went: Sequence[DataFile]) -> ChangedRows:
    engine = table.lake.engine
    current = {file.name: file for file in table.files}
    require_files(table.log, [file for file in (*came, *went) if file.name not in current])
    new = table.scan([current.get(file.name, file) for file in came]) if came else None
    old = table.scan([current.get(file.name, file) for file in went]) if went else None
    if not (new and old):
        return ChangedRows(new, old)
    # A file that was written again holds many rows that did not change.
    added = engine.materialize(minus(engine, new, old))
    removed = engine.materialize(minus(engine, old, new))
    return ChangedRows(added if engine.count(added) else None, removed if engine.count(removed) else None)
