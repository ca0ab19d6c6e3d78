"""The interface of every data object: a `Lake` opens a `Store` as `Contents`, which turn a change into `Staged`.

These classes share a file because each refers to the others.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import AfterValidator

from millpond.diagnostics import Diagnostic, ProjectError, RunError, suggest
from millpond.engines import Engine, Frame, trees
from millpond.model import DataObject, Pipeline, Typed
from millpond.model.durations import parse_duration
from millpond.model.elements import Reference
from millpond.quality.constraints import Constraint
from millpond.quality.expectation import Expectation
from millpond.sql.types import BINARY, DecimalType, Primitive, Schema
from millpond.stores.change import Change, LooseFile, Replaces, SaveMode
from millpond.stores.columns.evolution import fits, unstorable
from millpond.stores.columns.schemas import lacking_providers, read_schema
from millpond.stores.environment import RunEnvironment, without_secrets
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection, StoredFile, Typing
from millpond.stores.setting_checks import lacking_acl, length_of_time, missing_columns
from millpond.stores.tables.past import Past
from millpond.stores.tracking.increments import FileIncrement, FileUse, Increment
from millpond.stores.tracking.marks import ARCHIVING, COMPACTION, EXPIRY, Mark
from millpond.stores.tracking.restoring import Restoration, TableVersion, VersionSpan
from millpond.stores.tracking.row_changes import RowChanges
from millpond.stores.tracking.versions import Changes, Version, compare, key_of

Ability = Literal["read rows", "write rows", "read files", "write files", "change rows", "read increments", "compact"]


class Staged(ABC):
    """A change that is fully computed but not yet visible. It can be checked, and then published."""

    added: int | None = None
    """The number of rows that it adds, where known."""
    removed: int | None = None
    """The number of stored rows that it replaces, where known."""
    files: int | None = None
    """The number of files, for a change that moves files and not rows."""
    pre_write_sql: str | None = None
    """A statement that `publish` runs first in its transaction. Set only where the store `runs_sql`."""
    post_write_sql: str | None = None
    """A statement that `publish` runs last in its transaction, likewise."""

    @abstractmethod
    def written(self) -> Frame:
        """The rows of the change, as they will be stored."""

    def partitions(self) -> list[PartitionValues]:
        """The partitions that get rows or files from the change, spelled as `Contents.partitions` spells them."""
        return []

    def is_unchanged(self) -> bool:
        """Whether it is a transfer of files that would leave the same names and bytes, and so need not be published."""
        return False

    @abstractmethod
    def after(self) -> Contents:
        """The data object as it will be. It can be read and staged upon until the scratch folder is released."""

    @abstractmethod
    def publish(self, mark: Mark | None) -> None:
        """Makes the change and its mark visible, all or nothing.

        Raises `WriteConflictError` if the data object has changed since it was opened.
        """

    def maintain(self) -> None:  # noqa: B027
        """Does the upkeep that is due after `publish`, such as compaction. It changes no row."""


class Contents(ABC):
    """The data of a store as it was when it was opened. It is read, and changes are staged upon it."""

    def __init__(self, store: Store, lake: Lake) -> None:
        self.store = store
        self.lake = lake

    @property
    @abstractmethod
    def exists(self) -> bool:
        """Whether the table, folder or topic is there, even if it has no rows."""

    @cached_property
    def place(self) -> str:
        """Where it is stored, as the end of a message, such as ` at data/orders`."""
        location = self.store.location(self.lake)
        return f" at {self.lake.show(location)}" if location else ""

    @property
    def hint_if_missing(self) -> str | None:
        """What may be wrong with the settings of a source that does not exist."""
        return None

    def columns(self) -> Schema | None:
        """Its columns, as far as they can be told without reading rows. A type may be `UNKNOWN`."""
        return None

    def quick_columns(self, most_files: int) -> Schema | None:
        """Like `columns`, but gives None where it would have to look into more than so many files."""
        return self.columns()

    def row_count(self) -> int | None:
        """The number of rows, if metadata tells it."""
        return None

    def partition_sizes(self) -> Iterator[tuple[PartitionValues, int]]:
        """Each file's partition and its size, in a unit of the store's choice whose sum compaction leaves alone."""
        return iter(())

    def listing(self) -> Sequence[StoredFile] | None:
        """Its files, if it is a plain folder of files."""
        return None

    def version(self) -> Version | None:
        """What it holds, from metadata alone. None if the store cannot tell, so that it is taken to have changed.

        It is empty if the data object does not exist, or is a folder to which nothing has been delivered or written.
        """
        return None

    def partition_checksums(self) -> Version:
        """For a store with no version: a token for each partition that follows its rows, as far as it can tell."""
        return dict.fromkeys(map(key_of, self.partitions()), "0")  # As for the partitions that release 0.1.0 loaded.

    def tokens(self, keys: Collection[str], *, exact: bool) -> Version:
        """The part of `version` for these partitions, in the form to remember.

        With `exact`, `changes` will know the same content even in a file that was touched or copied, at any cost.
        """
        version = self.version() or {}
        return {key: version[key] for key in keys}

    def changes(self, since: Version) -> Changes:
        """How it differs from tokens that it gave, perhaps at different times. A token it never gave has changed."""
        return compare(self.version() or {}, since)

    def last_written(self) -> datetime | None:
        """When it last got data, if metadata tells it."""
        times = [file.modified_ns for file in self.listing() or () if file.modified_ns]
        return datetime.fromtimestamp(max(times) / 10**9, UTC) if times else None

    def row_changes(self, since: Version) -> RowChanges | None:
        """The rows that have come and gone since it gave these tokens. None if it cannot tell."""
        return None

    def byte_size(self) -> int:
        """The size of its files, or 0 if it does not know."""
        return sum(file.size for file in self.listing() or ())

    def is_empty(self) -> bool:
        """Whether it is known to hold no rows or files. It is told cheaply, or is false."""
        return False

    def table_version(self) -> TableVersion | None:
        """Which version this is, if the store keeps earlier ones that it can return to."""
        return None

    def reopened(self) -> Contents:
        """The same data object as it is now."""
        return self.store.open(self.lake)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        """The selected rows. None if there is nothing to read from, such as no file, which differs from no rows."""
        raise NotImplementedError

    def partitions(self) -> list[PartitionValues]:
        """The values of each partition that it holds."""
        return []

    def typing(self, schema: Schema | None = None) -> Typing:
        """A parser of partition values, by the types of these columns or of its own."""
        return Typing(schema or self.columns(), self.lake.engine.session.time_zone)

    def slices(self, column: str, selection: Selection) -> Sequence[Range | None]:
        """Ranges that cover all values of a column, and that can each be read cheaply on their own."""
        return [None]

    def marks(self) -> Mapping[str, Mark]:
        """All marks that were published here, by name. A data object that does not exist has none."""
        return {}

    def mark(self, action: str) -> Mark | None:
        """The mark that was last published here under this name, if any."""
        return self.marks().get(action)

    def publish_mark(self, mark: Mark) -> None:
        """Stores a mark and changes no row, so that `changes` finds nothing. It conflicts as any write does.

        A table that does not exist has no place for one, and stays as it is.
        """
        raise NotImplementedError

    def contradiction(self, mark: Mark) -> str | None:
        """What shows that the rows are no longer those that a mark was published with, such as "was restored"."""
        return None

    def expired(self) -> list[PartitionValues]:
        """The partitions that retention has deleted."""
        mark = self.mark(EXPIRY) if self.store.partition_columns else None
        return list(mark.cursor) if mark else []

    def rearrangement(self) -> str:
        """A text that changes whenever housekeeping has moved rows in a way that a reader cannot see through."""
        marks = self.marks() if self.store.partition_columns else {}
        archived = f"a{len(marks[ARCHIVING].cursor)}" if ARCHIVING in marks else ""
        return archived + (f"c{marks[COMPACTION].cursor}" if COMPACTION in marks else "")

    def archived(self) -> list[PartitionValues]:
        """The partitions whose rows housekeeping has moved into others."""
        mark = self.mark(ARCHIVING) if self.store.housekeeping_mode and self.exists else None
        return list(mark.cursor) if mark else []

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        """The rows that are new since a cursor that it gave earlier, or all rows without one. None if none are."""
        raise NotImplementedError

    def cursor_without(self, cursor: Any, values: Sequence[PartitionValues]) -> Any:
        """A cursor that it gave, as if these partitions had never been read. Only if `has_partition_cursors`."""
        raise NotImplementedError

    def cursor_at_end(self, cursor: Any) -> Any:
        """A cursor that it gave, moved past any deletion since. A value of a column, as in a database, stays."""
        return cursor

    @property
    def has_partition_cursors(self) -> bool:
        """Whether a cursor keeps a place in each partition, so that some can be read without the others."""
        return False

    def new_files(self, cursor: Any, selection: Selection, use: FileUse) -> FileIncrement | None:
        """The files that are new since a cursor, to be read as rows or as bytes. None unless it is a folder."""
        return None

    def clone_to(self, path: Path) -> None:
        """Copies its files and marks to a place on this machine. Only a folder of files and a Delta table can."""
        raise NotImplementedError

    def removed_by_others(self) -> Sequence[Frame]:
        """The rows that other tools have deleted or updated, as they were before, as far as its past reaches."""
        return ()

    def differing_rows(self, earlier: Contents) -> tuple[Frame | None, Frame | None]:
        """Its own rows and those of an earlier state of it, less any that both are known to share."""
        return self.read(), earlier.read()

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        """The columns in which rows of this schema would be stored. Raises if they do not fit.

        `replacing` means that no stored row stays.
        """
        return schema

    def respelled(self, rows: Frame) -> Frame:
        """The rows as the store would spell them, in the columns that later runs compare."""
        return rows

    def stage(self, change: Change) -> Staged:
        """Computes a change without making it visible."""
        raise NotImplementedError

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        """The selected files as local files, for a transfer of their bytes."""
        raise NotImplementedError

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        """Stages files as they are. `overwrite` lets a file replace a stored one of its name."""
        raise NotImplementedError

    def compact(self, partitions: Sequence[PartitionValues]) -> None:
        """Merges the small files of these partitions, so that no reader takes their rows for new ones."""
        raise NotImplementedError

    def remove(self, names: Collection[str]) -> None:
        """Deletes files that have been read."""
        raise NotImplementedError

    def move(self, targets: Mapping[str, str]) -> None:
        """Moves files that have been read, each to a name that is relative to its folder."""
        raise NotImplementedError

    def versions_written(self, action: str, run: str, before: int) -> VersionSpan | None:
        """The versions that an action made in a run, starting from `before`. None if it committed nothing."""
        raise NotImplementedError

    def restoration(self, spans: Sequence[VersionSpan]) -> Restoration:
        """Plans to undo these versions. Raises if that would discard later work, or if the past is gone."""
        raise NotImplementedError

    def past(self) -> Past[Contents] | None:
        """Its earlier versions, if it keeps them."""
        return None

    @property
    def can_purge(self) -> bool:
        """Whether the rows that anyone has deleted from it stay in its earlier versions, until `purge` is called."""
        return False

    def purge(self) -> None:
        """Removes all that is left of deleted rows. No earlier version can be read afterwards."""
        raise NotImplementedError

    def execute(self, statement: str) -> None:
        """Runs and commits SQL in the store's own dialect."""
        raise NotImplementedError


def none_awaited(partition: PartitionValues) -> bool:
    """Says of any partition that no reader is waiting for it."""
    return False


class HousekeepingMode(Typed):
    """Tidies the partitions of a data object after each write. `facts` are those of the run, by name."""

    kind: ClassVar[str] = "housekeeping mode"
    moves_rows: ClassVar[bool] = False
    """Whether it keeps the rows, but puts them where a reader would take them for new ones."""

    description: str | None = None
    """What it does."""

    @abstractmethod
    def check(self, lake: Lake, store: Store, facts: Mapping[str, trees.Node]) -> None:
        """Raises the mistakes in its settings, for this data object."""

    @abstractmethod
    def apply(
        self,
        contents: Contents,
        facts: Mapping[str, trees.Node],
        *,
        is_awaited: Callable[[PartitionValues], bool] = none_awaited,
    ) -> bool:
        """Deletes, archives or compacts the partitions that are due.

        It spares those that a reader awaits. Returns whether it has spared any.
        """


class Store(DataObject):
    """A data object that Millpond can open."""

    ignored_settings = (
        "schema_min constraints expectations expected_partitions_condition housekeeping_mode keep_partitions acl"
        " max_age age_column"
    )
    abilities: ClassVar[frozenset[Ability]] = frozenset()
    keeps_marks: ClassVar[bool] = False
    """Whether a mark is stored with its data. If not, the state folder has to remember what was sent."""
    can_be_replaced: ClassVar[bool] = True
    """Whether a write can take stored rows away, as it cannot from a topic."""

    schema_min: str | None = None
    """Columns that the data must have, as DDL such as `id int, name string`."""
    constraints: tuple[Constraint, ...] = ()
    """Conditions on each row, checked before a write is published; if no action writes rows here, on reading."""
    expectations: tuple[Expectation, ...] = ()
    """Measures of many rows, checked likewise."""
    expected_partitions_condition: str | None = None
    """A condition over the map `elements`. A requested partition for which it is false may be missing."""
    housekeeping_mode: HousekeepingMode | None = None
    """Deletes, archives or compacts partitions after each write."""
    keep_partitions: bool = True
    """Keep a partition when the input that it was made from has expired, or has been replaced by a new delivery."""
    max_age: Annotated[str | None, AfterValidator(length_of_time)] = None
    """How long it may go without new data, such as `26 hours`, before `status` and the scheduler report it."""
    age_column: str | None = None
    """A column of times whose newest value gives its age, in place of the time of its last write."""
    acl: Any = None
    """HDFS permissions, which Millpond cannot set."""

    @property
    def longest_age(self) -> timedelta | None:
        """`maxAge` as a length of time."""
        duration = parse_duration(self.max_age or "")
        return duration.length if duration else None

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_min")
        yield from lacking_acl(self, self.acl)

    def quarantines(self) -> list[Reference]:
        """The data objects to which its constraints send failing rows."""
        named = (one for one in self.constraints if one.quarantine_id)
        return [Reference(one.quarantine_id or "", one.origin_of("quarantine_id")) for one in named]

    @abstractmethod
    def open(self, lake: Lake) -> Contents:
        """Looks at the data as it is now."""

    def can(self, ability: Ability) -> bool:
        """Whether actions may use it in this way."""
        return ability in self.abilities

    @property
    def has_increments(self) -> bool:
        """Whether its contents can tell what is new since a cursor, as rows or as files."""
        return self.can("read increments")

    @property
    def has_range_checksums(self) -> bool:
        """Whether its cursor notices changes to older rows by checksums, which cannot tell which rows those are."""
        return False

    def location(self, lake: Lake) -> Path | str | None:
        """Where its files are: a local path or a URL."""
        return None

    def address(self, lake: Lake) -> str:
        """Says where its data is, in words that outlast a new id or a move of the project, and hold no secret."""
        location = self.location(lake.as_written())
        if isinstance(location, Path):
            return lake.show(location.resolve()) if location.is_absolute() else location.as_posix()
        return without_secrets(location).rstrip("/") if location else f"{self.type}:{self.id}"

    @property
    def is_drained(self) -> bool:
        """Whether something else is meant to take away what is written here, so that it may well be empty."""
        return False

    def is_local(self, lake: Lake) -> bool:
        """Whether it is on this machine, so that `check` may open it."""
        return isinstance(self.location(lake), Path)

    @property
    def partition_columns(self) -> Sequence[str]:
        """The names of the columns that it is partitioned by."""
        return ()

    @property
    def primary_key(self) -> Sequence[str]:
        """The names of the columns that identify a row, if it has a key."""
        return ()

    @property
    def mode(self) -> SaveMode:
        """What a write does to the stored rows, unless the action says otherwise."""
        return "Overwrite"

    def declared_schema(self, lake: Lake) -> Schema | None:
        """All of its columns, where the project states them."""
        return None

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        """Finds the mistakes that show only beside the rest of the project, or raises them as a `ProjectError`."""
        self.declared_schema(lake)
        read_schema(self, "schema_min", lake.pipeline)
        return iter(())

    def read_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        """Finds why rows with these columns are not what its settings promise, such as `schemaMin`."""
        for name, type_ in read_schema(self, "schema_min", lake.pipeline) or ():
            if not (found := schema.find(name)):
                hint = suggest(name, schema.names, listing="its columns are")
                yield self.problem("schema_min", f"'{self.id}' lacks the column '{name}'", hint)
            elif not fits(found.type, type_):
                message = f"column '{name}' of '{self.id}' is {found.type}, but schemaMin asks for {type_}"
                yield self.problem("schema_min", message, "cast it, or declare the source's schema")

    def write_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        """Finds why rows with these columns cannot be written here, whatever is stored."""
        yield from self.read_problems(lake, schema)
        for message, hint in unstorable(schema):
            yield Diagnostic(f"cannot write '{self.id}': {message}", None, hint)
        yield from missing_columns(self, "partitions", self.partition_columns, schema, "partition column")
        for name, type_ in filter(None, map(schema.find, self.partition_columns)):
            if type_ == BINARY or not isinstance(type_, Primitive | DecimalType):
                yield self.problem(
                    "partitions", f"partition column '{name}' is {type_}", "use text, a number or a date"
                )
        if self.partition_columns and len(self.partition_columns) >= len(schema.fields):
            yield self.problem("partitions", f"every column of '{self.id}' is a partition column", "keep one out")


class Overlay(Protocol):
    """Has its own versions of some data objects, as a sandbox does."""

    def open(self, lake: Lake, store: Store) -> Contents:
        """Its own version of a data object, or else the stored one."""


class Lake(RunEnvironment):
    """Opens a pipeline's data objects by id, and gives them the engine, clock, secrets and paths of one run."""

    def __init__(self, pipeline: Pipeline, engine: Engine, base: Path | None = None, state: Path | None = None) -> None:
        super().__init__(pipeline, engine, base, state)
        self.stand_ins: dict[str, Contents] = {}
        """By id, contents to open in place of the stored ones, as in a preview."""
        self.overlay: Overlay | None = None

    def store(self, id_: str) -> Store:
        """The data object with this id. Raises if it is of a type that Millpond cannot open."""
        store = self.pipeline.data_objects[id_]
        if not isinstance(store, Store):
            raise ProjectError(list(store.lacks()) or [Diagnostic(f"'{id_}' cannot be used", store.origin)])
        return store

    def open(self, id_: str) -> Contents:
        """The contents of a data object as they are now, or those that stand in for them."""
        if stand_in := self.stand_ins.get(id_):
            return stand_in
        store = self.store(id_)
        return self.overlay.open(self, store) if self.overlay else store.open(self)

    def read(self, contents: Contents, selection: Selection = EVERYTHING) -> Frame | None:
        """Reads for an action or a query: what does not exist, or breaks its `schemaMin`, is an error."""
        self.require(contents)
        frame = contents.read(selection)
        if frame and (problems := list(contents.store.read_problems(self, frame.schema))):
            raise RunError(problems)
        return frame

    def require(self, contents: Contents) -> None:
        """Raises unless the data object exists."""
        if not contents.exists:
            store = contents.store
            writers = self.pipeline.writers.get(contents.store.id)
            hint = f"run the action '{writers[0]}' first" if writers else contents.hint_if_missing
            raise RunError(f"'{store.id}' does not exist{contents.place}", store.origin_of("path"), hint)
