"""What every engine offers. Actions and stores are written once, against this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar
from uuid import uuid4

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import MillpondError, Origin, Text
from millpond.engines.frame import FILE_METADATA, Frame
from millpond.engines.masks import RowMask
from millpond.engines.scratch import Scratch
from millpond.sql import trees
from millpond.sql.types import UNKNOWN, DataType, Schema

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

FILE_NUMBER = "_mp_file"
"""The last column of a frame that was read with `numbered`: the index of each row's file."""
FILE_COLUMN = "_mp_file_metadata"
"""The last column that `Engine.with_files` gives."""


class CsvDialect(NamedTuple):
    """How the fields, quotes and nulls of a CSV file are written."""

    delimiter: str = ","
    quote: str = '"'
    escape: str = '"'
    header: bool = True
    null: str = ""
    comment: str = ""


@dataclass(frozen=True)
class WriteOptions:
    """How to write a frame as files."""

    format: Literal["parquet", "csv", "json"] = "parquet"
    partitions: Sequence[str] = ()
    """String columns that become `name=value` folders, and are left out of the files."""
    compression: str | None = None
    file_bytes: int | None = None
    """Start another file at about this size."""
    dialect: CsvDialect = field(default_factory=CsvDialect)
    one_file: bool = False
    """Without `partitions`: exactly one file, in the order of the frame, even for no rows."""
    field_ids: Mapping[tuple[str, ...], int] = field(default_factory=dict)
    """Parquet's ids of fields, by their path. In a path, `element`, `key` and `value` lead into arrays and maps."""


class ColumnStatistics(NamedTuple):
    """True bounds, as values of the column's type, or None where there are none."""

    minimum: Any
    maximum: Any
    nulls: int | None


class WrittenFile(NamedTuple):
    """A file that an engine has written, with what it knows of the rows in it."""

    path: Path
    rows: int | None = None
    """Always known for Parquet, as `statistics` are."""
    statistics: Mapping[str, ColumnStatistics] = {}


class Engine(ABC):
    """Evaluates queries over files or Arrow data, and writes files or returns rows.

    Most methods that return a frame only plan. `materialize`, `cache`, `gather` and `from_arrow` compute at once.
    Several threads may use one engine.
    """

    slice_rows: ClassVar[int | None] = None
    """An engine on one machine joins a large table fastest in key ranges of about this many rows."""

    def __init__(self, session: sql.Session, scratch: Scratch) -> None:
        self._session = session
        self.scratch = scratch

    @property
    def session(self) -> sql.Session:
        """The settings under which queries are analysed."""
        return self._session

    def set_clock(self, now: datetime) -> None:
        """Sets the time that `current_timestamp` and its like give in the queries that are planned from here on."""
        self._session = replace(self._session, now=now)

    def declare_function(self, name: str, returns: DataType = UNKNOWN) -> None:
        """Lets queries that call a function be checked, without loading its code. They cannot be run."""
        self._session = replace(self._session, functions={**self._session.functions, name: returns})

    def sql(self, text: Text | str | exp.Query, views: Mapping[str, Frame]) -> Frame:
        """Plans a Spark SQL query over frames, which it names by their lower-case keys."""
        tables = _Tables(self, views)
        query = sql.analyze(text, tables, self.session, tables.add_file_table)
        inputs = {name: tables.frame(name) for name in query.tables}
        if isinstance(text, Text):
            inputs = {name: frame.for_query(text) for name, frame in inputs.items()}
        is_materialized = query.is_row_wise and all(frame.is_materialized for frame in inputs.values())
        origin = text.locate(0) if isinstance(text, Text) else None
        return Frame(query.schema, query, inputs, is_materialized=is_materialized, origin=origin)

    def with_files(self, frame: Frame) -> Frame | None:
        """The same rows and their `FILE_COLUMN`. None unless each comes from one file's row."""
        if frame.with_files:
            return frame.with_files()
        if frame.query:
            tables = _Tables(self, frame.inputs)
            tree = sql.with_file_column(frame.query.tree, FILE_COLUMN, tables.add_file_table)
            if not isinstance(tree, exp.Query):
                return None
            extended = self.sql(tree, {**frame.inputs, **tables.added})
            extended.origin = frame.origin
            return extended
        if frame.row_count != 0:
            return None
        from millpond.sql.logical.resolving import stand_in

        # The planner traces queries over empty frames, and must not take this null for a constant.
        unknown = stand_in(trees.cast(trees.literal(None), FILE_METADATA))
        return self.select(frame, exp.Star(), trees.named(unknown, FILE_COLUMN))

    def derive(self, tree: exp.Query, *frames: Frame) -> Frame:
        """Plans a query that was built with `trees` over these frames."""
        return self.sql(tree, {frame.name: frame for frame in frames})

    def select(self, frame: Frame, *values: trees.Node, where: trees.Node | None = None) -> Frame:
        """Plans `SELECT values FROM frame WHERE where`; with no values, all of its columns."""
        if not values and where is None:
            return frame
        selected = self.derive(trees.select(frame, *values, where=where), frame)
        if where is None and selected.query and selected.query.is_row_wise:
            selected.row_count = frame.row_count
        return selected

    def union(self, frames: Sequence[Frame]) -> Frame:
        """The rows of frames that have the same columns."""
        if len(frames) == 1:
            return frames[0]
        united = self.derive(trees.union_all([trees.select(frame) for frame in frames]), *frames)
        united.is_materialized = all(frame.is_materialized for frame in frames)
        return united

    def count(self, frame: Frame) -> int:
        """The number of rows. It runs a query only if the frame does not know."""
        if (count := frame.known_count()) is None:
            count = int(self.rows(self.select(frame, trees.count_all()))[0][0])
            frame.row_count = count if frame.is_materialized else None
        return count

    def materialize(self, frame: Frame) -> Frame:
        """Writes the rows to scratch files, unless reading them again is already cheap and gives the same rows."""
        if frame.is_materialized:
            return frame
        written = self.write(frame, self.scratch.folder(), WriteOptions(compression="lz4"))
        if not (count := sum(file.rows or 0 for file in written)):
            return self.empty(frame.schema)
        materialized = self.read_parquet([str(file.path) for file in written], frame.schema)
        materialized.row_count = count
        materialized.with_files = partial(self.with_files, frame)
        return materialized

    def from_arrow(self, data: pa.Table | pa.RecordBatchReader) -> Frame:
        """Takes in a table or a stream of any length."""
        from millpond.engines.arrow import write_parquet

        path = self.scratch.folder() / f"{uuid4().hex}.parquet"
        return self.read_parquet([str(path)], write_parquet(data, path))

    def register_function(self, name: str, function: Callable[..., Any], returns: DataType) -> None:
        """Lets queries call a Python function of one row's values, of which there is at least one. Null is None."""
        self.declare_function(name, returns)

    def spread(self, work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
        """Does work on files on the machines that run queries, and gives a result for each run of items, in order.

        On a cluster, `work` and its results are pickled, so it holds no engine or lake. It may be run twice there,
        so it gives the files that it writes a `fresh_path`.
        """
        return [work(items)] if items else []

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Calls a function for each item on the machines that run queries, under the rules of `spread`."""
        return [result for batch in self.spread(lambda some: list(map(work, some)), items) for result in batch]

    def run_task(self, work: Callable[[], R]) -> R:
        """Calls one function on a machine that runs queries, under the rules of `spread`."""
        return self.each(lambda _: work(), [None])[0]

    def require_shared(self, places: Iterable[Path]) -> None:  # noqa: B027
        """Raises unless the machines that run queries see the scratch folder and these places as we do."""

    def empty(self, schema: Schema | None) -> Frame:
        """A frame with these columns and no rows."""
        return Frame(schema, is_materialized=True, row_count=0)

    @abstractmethod
    def read_parquet(self, files: Sequence[str], schema: Schema, *, numbered: bool = False) -> Frame:
        """Columns are found by name; one that a file lacks is null. The caller has made sure that the types fit."""

    @abstractmethod
    def read_masked(self, files: Sequence[str], schema: Schema, masks: Sequence[RowMask | None]) -> Frame:
        """Like `read_parquet`, but only the rows that each file's mask lets through.

        The frame ends in the columns `FILE_NUMBER` and `ROW_POSITION`.
        """

    @abstractmethod
    def read_csv(
        self, files: Sequence[str], names: Sequence[str], dialect: CsvDialect, *, numbered: bool = False
    ) -> Frame:
        """UTF-8 files, as text columns by position. A row with too few or too many fields fails the query."""

    @abstractmethod
    def read_json(self, files: Sequence[str], schema: Schema, *, numbered: bool = False) -> Frame:
        """Files that each hold objects one after another, or one array of them."""

    @abstractmethod
    def cache(self, frame: Frame) -> Frame:
        """Computes a frame that is expected to be small, and keeps it until `release`."""

    def gather(self, frames: Sequence[Frame]) -> Frame:
        """Caches the rows of frames that have the same columns. An engine on one machine computes two at a time."""
        return self.cache(self.union(frames))

    @abstractmethod
    def rows(self, frame: Frame) -> list[tuple[Any, ...]]:
        """The rows of a small frame. Timestamps are aware."""

    @abstractmethod
    def to_arrow(self, frame: Frame) -> pa.RecordBatchReader:
        """Streams the rows, with the types of `engines.arrow.arrow_schema`."""

    @abstractmethod
    def write(self, frame: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        """Writes files with fresh names into a folder that exists."""

    @abstractmethod
    def release(self) -> None:
        """Frees what this thread has cached."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stops the queries of all threads."""

    @abstractmethod
    def close(self) -> None:
        """Ends the engine's connections, and any server that it has started."""

    def progress(self) -> float | None:
        """How far the query that is running has come, from 0 to 1. Another thread may ask."""
        return None


def explain_failure(frame: Frame, message: str) -> MillpondError | None:
    """What is wrong with the files behind a frame whose query has failed."""
    for source in frame.ancestry():
        if source.explain and (error := source.explain(message)):
            return error
    return None


def origin_of(frame: Frame) -> Origin | None:
    """The user's query to blame for a failure, if the frame has only one."""
    origins = {step.origin for step in frame.ancestry() if step.origin}
    return origins.pop() if len(origins) == 1 else None


class _Tables(Mapping[str, Schema | None]):
    """The columns of what a query may read. Lazy, as looking up a view may open a data object."""

    def __init__(self, engine: Engine, views: Mapping[str, Frame]) -> None:
        self._engine = engine
        self._views = views
        self.added: dict[str, Frame] = {}

    def frame(self, name: str) -> Frame:
        return self.added.get(name) or self._views[name]

    def add_file_table(self, key: str, name: str) -> bool:
        """Adds the rows of a view with their files, under a name that both the table and its new column get."""
        try:
            frame = self.frame(key)
        except KeyError:
            return False
        if not (rows := self._engine.with_files(frame)):
            return False
        if rows.known_schema is not None:
            last = trees.column(FILE_COLUMN)
            rows = self._engine.select(rows, exp.Star(except_=[last.copy()]), trees.named(last, name))
        else:
            rows = self._engine.empty(None)
        again = trees.named(trees.column(name), FILE_COLUMN)
        rows.with_files = partial(self._engine.select, rows, exp.Star(), again)
        rows.file_column = name
        self.added[name] = rows
        return True

    def __getitem__(self, name: str) -> Schema | None:
        return self.frame(name).known_schema

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)
