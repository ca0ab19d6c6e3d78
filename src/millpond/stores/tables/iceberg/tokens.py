"""The version of an Iceberg table, from its manifests: for each partition, a digest of the files that hold it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
from pyiceberg.table import FileScanTask
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import TimeType, UUIDType
from xxhash import xxh3_64_hexdigest

from millpond.engines import trees
from millpond.engines.arrow import arrow_type
from millpond.stores.partitions import as_text
from millpond.stores.tables.iceberg.reader import IcebergReader, identity
from millpond.stores.tables.iceberg.snapshots import SnapshotPlace
from millpond.stores.tracking.versions import WHOLE, Changes, Version, compare, key_of

_Files = frozenset[tuple[str, ...]]
_NUMBER = "_mp_number"


class SnapshotVersion:
    """Makes tokens and compares them. One that is remembered also names its snapshot, after an `@`."""

    def __init__(self, table: IcebergReader) -> None:
        self._table = table
        self._partitions = cache(self._partitions_at)
        self._current = table.table.current_snapshot() if table.table else None

    def version(self) -> Version | None:
        """None if its files are not split by the declared partitions, so that only their rows could tell."""
        if not self._table.exists:
            return {}
        partitions = self._partitions(self._current.snapshot_id if self._current else None)
        if partitions is None:
            return None
        return {key: xxh3_64_hexdigest(repr(sorted(files)).encode()) for key, files in partitions.items()}

    def tokens(self, keys: Collection[str]) -> Version:
        version = self.version() or {}
        suffix = f"@{SnapshotPlace.of(self._current)}" if self._current else ""
        return {key: version[key] + suffix for key in keys}

    def changes(self, since: Version) -> Changes:
        digests = {key: token.partition("@")[0] for key, token in since.items()}
        places = {key: SnapshotPlace.parse(token.partition("@")[2]) for key, token in since.items()}
        changes = compare(self.version() or {}, digests)
        steps = {key: self._steps(key, places[key]) for key in changes.changed}
        changed = {key: found for key, found in steps.items() if not found or any(old != new for old, new in found)}
        earlier = filter(None, (places[key] for key in (*changed, *changes.removed)))
        return changes._replace(
            changed=list(changed),
            only_grew=all(found and all(old <= new for old, new in found) for found in changed.values()),
            restored=any(self._table.exists and self._table.ancestry.was_undone(place) for place in earlier),
        )

    def changed_files(self, since: Version) -> tuple[list[FileScanTask], list[FileScanTask]] | None:
        """The files that have come and those that have gone. None if an earlier snapshot has expired."""
        table = self._table
        earlier: dict[tuple[str, ...], FileScanTask] = {}
        keys_by_place = defaultdict[str, list[str]](list)
        for key, token in since.items():
            keys_by_place[token.partition("@")[2]].append(key)
        version = self.version() or {}
        now = self._partitions(self._current.snapshot_id if self._current else None) or {}
        unchanged = {key for key, token in since.items() if token.partition("@")[0] == version.get(key)}
        for text, keys in keys_by_place.items():
            if unchanged.issuperset(keys):
                continue
            place = SnapshotPlace.parse(text)
            if not place or not (snapshots := table.ancestry.since(place)):
                return None
            if (partitions := self._partitions(snapshots[0].snapshot_id)) is None:
                return None
            wanted = {file for key in keys if key not in unchanged for file in partitions.get(key, ())}
            files = table.files(snapshot=snapshots[0].snapshot_id)
            earlier |= {identity(file): file for file in files if identity(file) in wanted}
        staying = {file for key in unchanged for file in now[key]}
        current = {identity(file): file for file in table.files() if identity(file) not in staying}
        came = [file for name, file in current.items() if name not in earlier]
        return came, [file for name, file in earlier.items() if name not in current]

    def _steps(self, key: str, place: SnapshotPlace | None) -> list[tuple[_Files, _Files]] | None:
        """A partition's files before and after each stretch of commits between compactions, which change no row."""
        if not place or not (snapshots := self._table.ancestry.since(place)):
            return None
        stretches = [[snapshots[0].snapshot_id] * 2]
        for snapshot in snapshots[1:]:
            if snapshot.summary and snapshot.summary.operation == Operation.REPLACE:
                stretches.append([snapshot.snapshot_id] * 2)
            else:
                stretches[-1][1] = snapshot.snapshot_id
        steps = []
        for first, last in stretches:
            before = self._partitions(first)
            after = self._partitions(last)
            if before is None or after is None:
                return None
            steps.append((before.get(key, frozenset()), after.get(key, frozenset())))
        return steps

    def _partitions_at(self, snapshot: int | None) -> Mapping[str, _Files] | None:
        table = self._table
        files = [] if snapshot is None else table.files(snapshot=snapshot)
        if not (names := table.store.partitions):
            return {WHOLE: frozenset(map(identity, files))}
        positions = {spec: table.partition_positions(spec) for spec in {file.file.spec_id for file in files}}
        groups: dict[tuple[Any, ...], list[FileScanTask]] = defaultdict(list)
        for file in files:
            if (found := positions[file.file.spec_id]) is None:
                return None
            groups[tuple(file.file.partition[position] for position in found)].append(file)
        if (keys := self._keys(names, list(groups))) is None:
            return None
        return {key: frozenset(map(identity, group)) for key, group in zip(keys, groups.values(), strict=True)}

    def _keys(self, names: Sequence[str], partitions: Sequence[tuple[Any, ...]]) -> list[str] | None:
        """Spells the values in manifests as the engine spells those in rows."""
        table = self._table
        assert table.table and table.schema
        if not partitions:
            return []
        columns = {_NUMBER: pa.array(range(len(partitions)))}
        for name, values in zip(names, zip(*partitions, strict=True), strict=True):
            stored = table.table.schema().find_field(name, case_sensitive=False)
            if isinstance(stored.field_type, TimeType | UUIDType) or not (field := table.schema.find(name)):
                return None
            columns[name] = pa.array(values, arrow_type(field.type))
        engine = table.lake.embedded
        typed = engine.from_arrow(pa.table(columns))
        texts = (trees.named(as_text(typed.schema, name), name) for name in names)
        rows = sorted(engine.rows(engine.select(typed, trees.column(_NUMBER), *texts)))
        return [key_of(dict(zip(names, row[1:], strict=True))) for row in rows]
