"""Reads one version of a Delta table: its files, rows and marks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.files.folders import open_folder
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.format.columns import DeltaColumns
from millpond.stores.tables.delta.format.log import Log, identity
from millpond.stores.tables.delta.format.partition_values import PartitionNormalizer
from millpond.stores.tables.delta.format.statistics import DataFile, count_rows, key_slices
from millpond.stores.tables.delta.maintenance.retention import Retention
from millpond.stores.tables.delta.scanning import scan
from millpond.stores.tables.delta.tracking.marks import Record, StoredMarks, in_force
from millpond.stores.tables.delta.tracking.tokens import FileChange, LogEntry, TokenMaker, fates, history
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.restoring import TableVersion
from millpond.stores.tracking.versions import WHOLE, Changes, Version, compare, key_of

_LOOK_BACK = 100
"""Commits to search for the restore that removed a partition of a source, whose readers keep its token for good."""


class DeltaReader(Contents):
    """Reads one version of a Delta table."""

    store: TableStore

    def __init__(
        self,
        store: TableStore,
        lake: Lake,
        location: Path | str,
        properties: Mapping[str, str],
        retention: Retention | None = None,
        *,
        version: int | None = None,
    ) -> None:
        super().__init__(store, lake)
        self.folder = open_folder(lake, location)
        self.properties = properties
        self.retention = retention
        self.log = Log(store.id, self.folder, version)
        self.delta_columns = self.log.columns
        self.schema = self.log.schema
        self._staged_files: list[DataFile] | None = None

    def reopened(self) -> Self:
        """The table as it is now."""
        return type(self)(self.store, self.lake, self.folder.location, self.properties, self.retention)

    def with_staged(self, columns: DeltaColumns, files: list[DataFile]) -> Self:
        """The table as it will be with these columns and files, which are not yet in its log."""
        after = copy(self)
        after.delta_columns = columns
        after.schema = columns.schema
        after._staged_files = files
        for derived in ("token_maker", "token_sums", "_version"):
            vars(after).pop(derived, None)
        return after

    @property
    def files(self) -> list[DataFile]:
        """The data files of this version."""
        return self.log.files if self._staged_files is None else self._staged_files

    @property
    def exists(self) -> bool:
        return self.schema is not None

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.delta_columns.partition_columns

    def columns(self) -> Schema | None:
        return self.schema

    def row_count(self) -> int | None:
        return count_rows(self.files) if self.exists else None

    def partition_sizes(self) -> Iterator[tuple[PartitionValues, int]]:
        """In rows, as compaction changes the bytes."""
        return ((file.partition, file.rows or 0) for file in self.files)

    def table_version(self) -> TableVersion:
        return TableVersion(identity(self.log), self.log.version)

    def differing_rows(self, earlier: Contents) -> tuple[Frame | None, Frame | None]:
        if not (isinstance(earlier, DeltaReader) and self._shares_files_with(earlier)):
            return super().differing_rows(earlier)
        came, went = self.log.differences(self.files, earlier.files, earlier.log)
        return self.scan(came), earlier.scan(went)

    def _shares_files_with(self, other: DeltaReader) -> bool:
        """Whether a file of one name gives both the same rows, apart from columns that only one of them has."""
        ours = self.delta_columns.physical_names
        theirs = other.delta_columns.physical_names
        is_mapped = self.delta_columns.is_mapped or other.delta_columns.is_mapped
        return identity(self.log) == identity(other.log) and (ours == theirs or not is_mapped)

    def is_empty(self) -> bool:
        return all(file.rows == 0 for file in self.files)

    def partitions(self) -> list[PartitionValues]:
        return self.partitions_of(self.files)

    def partitions_of(self, files: Iterable[DataFile]) -> list[PartitionValues]:
        """The partitions that these files are in."""
        stored = parts.distinct(file.partition for file in files)
        return parts.distinct(map(self.token_maker.normalizer.values, stored))

    @cached_property
    def stored_marks(self) -> StoredMarks:
        """The marks that are in force, as they are stored."""
        return in_force(self.log)

    @cached_property
    def _record(self) -> Record:
        return self.stored_marks.record()

    def marks(self) -> Mapping[str, Mark]:
        return self._record.marks

    def contradiction(self, mark: Mark) -> str | None:
        return "was restored to an earlier version" if mark.action in self._record.contradicted else None

    @cached_property
    def token_maker(self) -> TokenMaker:
        """What makes the tokens of its partitions."""
        folded = {field.name.lower(): field for field in self.schema or ()}
        columns = [folded[name.lower()] for name in self.partition_columns]
        normalizer = PartitionNormalizer(columns, self.delta_columns.time_zone)
        described = ",".join(f"{name} {field.type}" for name, field in folded.items())
        return TokenMaker(normalizer, identity(self.log), described, is_mapped=self.delta_columns.is_mapped)

    @cached_property
    def token_sums(self) -> Counter[str]:
        """For each partition, the number from which its token is made."""
        return self.token_maker.sums(self.files)

    @cached_property
    def _version(self) -> Version:
        if not self.exists:
            return {}
        keys = self.token_sums if self.partition_columns else [WHOLE]
        return {key: self.token_maker.token(self.token_sums[key]) for key in keys}

    def version(self) -> Version:
        return self._version

    def changes(self, since: Version) -> Changes:
        plain = compare(self._version, since)
        if not (plain.changed or plain.removed):
            return plain
        compacted, expired = self._done_by_upkeep()
        differing = [key for key in plain.changed if not {since[key], self._version[key]} <= compacted.get(key, set())]
        removed = [key for key in plain.removed if key not in expired]
        optional = () if self.lake.pipeline.writers.get(self.store.id) else removed
        sought = {key: since[key] for key in (*differing, *removed)}
        found = fates(
            self.token_maker, self.token_sums, sought, self._history(), optional=optional, patience=_LOOK_BACK
        )
        changed = [key for key in differing if found[key].is_changed]
        only_grew = bool(changed) and not any(found[key].lost for key in changed)
        restored = any(fate.lost and fate.restored_to is not None for fate in found.values())
        return Changes(plain.added, changed, plain.removed, only_grew, restored)

    def _done_by_upkeep(self) -> tuple[dict[str, set[str]], set[str]]:
        """The tokens that our compaction has made equal, and the expired partitions. They need no search of the log."""
        with suppress(RunError):  # A reader can do without the marks of the table's writers.
            compacted = {key: set(tokens) for key, tokens in self._record.compacted.items()}
            return compacted, set(map(key_of, self.expired()))
        return {}, set()

    def _history(self) -> Iterator[LogEntry]:
        if self._staged_files is not None:
            before = {file.key: file for file in self.log.files}
            after = {file.key: file for file in self._staged_files}
            differing = (file for key, file in (before | after).items() if (key in before) != (key in after))
            changes = [FileChange(*file.key, file.partition, file.key in after, True) for file in differing]
            yield LogEntry(self.log.version + 1, changes)
        yield from history(self.log)

    def select(self, selection: Selection, files: Sequence[DataFile] | None = None) -> list[DataFile]:
        """The files that may hold rows of a selection, going by partition values and statistics."""
        wanted = parts.matcher(selection.partitions or [{}], self.typing())
        files = self.files if files is None else files
        return [file for file in files if wanted(file.partition) and all(map(file.may_hold, selection.ranges))]

    def slices(self, column: str, selection: Selection) -> Sequence[Range | None]:
        return key_slices(self.select(selection), column, self.lake.engine.slice_rows)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        if not self.schema:
            return None
        files = self.select(selection)
        # Without a filter the log tells the number of rows, as it does for the current versions of a history.
        needed = [range_ for range_ in selection.ranges if not all(file.lies_within(range_) for file in files)]
        return self.lake.engine.select(self.scan(files), where=EVERYTHING.narrowed(*needed).condition())

    def scan(self, files: Sequence[DataFile], *, numbered: bool = False) -> Frame:
        """The rows of these files. `numbered` adds a column with the index of each row's file."""
        return scan(self.log, self.delta_columns, files, "file" if numbered else "nothing")
