"""Runs frames on Spark. Each scan becomes a temporary view, and a whole plan one query over those."""

from __future__ import annotations

import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakSet

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.connect import plan
from pyspark.sql.connect.dataframe import DataFrame as RemoteDataFrame
from pyspark.sql.pandas.functions import arrow_udf
from sqlglot import exp

from millpond import sql
from millpond.diagnostics import DataError, MillpondError, ProjectError, RunError, Text
from millpond.engines.arrow import arrow_type, conformed
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.engine import (
    FILE_NUMBER,
    CsvDialect,
    Engine,
    WriteOptions,
    WrittenFile,
    explain_failure,
    origin_of,
)
from millpond.engines.frame import Frame
from millpond.engines.functions import over_batches
from millpond.engines.masks import RowMask
from millpond.engines.scratch import Scratch
from millpond.engines.spark import connection, csv, json, masking, parquet, storage, writing
from millpond.engines.spark.options import session_options
from millpond.engines.spark.scans import MALFORMED, Reading, Scan, pattern, quoted, reader
from millpond.engines.spark.schemas import schema_of
from millpond.engines.spark.server import SparkServer
from millpond.engines.spark.tasks import Tasks
from millpond.sql import types as t

T = TypeVar("T")
R = TypeVar("R")


class SparkEngine(Engine):
    """The cluster engine. It sends queries to a server through Spark Connect."""

    def __init__(
        self, session: sql.Session, scratch: Scratch, options: Mapping[str, str], remote: str | None, master: str | None
    ) -> None:
        """Connects to `remote`, or else starts a Spark with that `master`."""
        super().__init__(session, scratch)
        self._server = None if remote else SparkServer(master, options)
        try:
            address = self._server.remote if self._server else remote or ""
            settings = session_options(options, session)
            self.spark, self._address = connection.connect(address, settings, is_ours=not remote)
            """The session, for PySpark scripts."""
        except BaseException:
            if self._server:
                self._server.stop()
            raise
        self._embedded = DuckDBEngine(session, scratch)
        self._tasks = Tasks(self.spark)
        self._view_prefix = f"_mp_view_{uuid4().hex}"
        """Other runs may be in the same session, if the address gives a `session_id`."""
        self._views: dict[int, dict[Frame, str]] = {}
        """By thread. Names are used again after `release`, which saves dropping each view."""
        self._built: WeakSet[Frame] = WeakSet()
        """Frames that were built from others with `trees`."""
        self._is_lost = False
        self._progress: float | None = None
        self.spark.registerProgressHandler(self._note_progress)  # type: ignore[arg-type]

    def require_shared(self, places: Iterable[Path]) -> None:
        if not (self._server and self._server.is_on_this_machine):
            with self.reporting():
                storage.require_shared(self.spark, self._address, self.scratch, places)

    def spread(self, work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
        with self.reporting():
            return self._tasks.spread(work, items) if items else []

    def sql(self, text: Text | str | exp.Query, views: Mapping[str, Frame]) -> Frame:
        frame = super().sql(text, views)
        ours = frame.known_schema
        if any(source.known_schema and t.holds(source.known_schema, t.UNKNOWN) for source in frame.inputs.values()):
            return frame  # A rehearsal with a column whose type only the store knows: Spark has no name for that.
        if ours is None or t.holds(ours, t.UNKNOWN) or not isinstance(text, exp.Query):
            # Spark has the last word on the types in a user's query. Inputs without rows are enough to ask it.
            steps = {source.name: _no_rows(source.schema) for source in frame.inputs.values()}
            with self.reporting(frame):
                query = _with({**steps, frame.name: _text(frame)}, frame.name)
                theirs = schema_of(RemoteDataFrame(query, self.spark).schema)
            names = ours.names if ours and len(ours.fields) == len(theirs.fields) else theirs.names
            frame.known_schema = t.Schema(tuple(t.Field(n, found.type) for n, found in zip(names, theirs, strict=True)))
        elif frame.inputs:
            self._built.add(frame)
        return frame

    def read_parquet(self, files: Sequence[str], schema: t.Schema, *, numbered: bool = False) -> Frame:
        scan = Scan(files, schema, parquet.read, lambda on, some: on.read_parquet(some, schema, numbered=True))
        frame = _scanning(scan, numbered, is_materialized=True)
        frame.row_count = sum(int(parquet.footer(path).num_rows) for path in files)  # It saves Spark a job.
        return frame

    def read_masked(self, files: Sequence[str], schema: t.Schema, masks: Sequence[RowMask | None]) -> Frame:
        return masking.read(self, files, schema, masks)

    def read_csv(
        self, files: Sequence[str], names: Sequence[str], dialect: CsvDialect, *, numbered: bool = False
    ) -> Frame:
        schema = t.Schema(tuple(t.Field(name, t.STRING) for name in names))
        on_spark = partial(csv.read, dialect)
        scan = Scan(files, schema, on_spark, lambda on, some: on.read_csv(some, names, dialect, numbered=True))
        return _scanning(scan, numbered)

    def read_json(self, files: Sequence[str], schema: t.Schema, *, numbered: bool = False) -> Frame:
        scan = Scan(files, schema, json.read, lambda on, some: on.read_json(some, schema, numbered=True))
        return _scanning(scan, numbered)

    def materialize(self, frame: Frame) -> Frame:
        if frame.is_materialized:
            return frame
        cached = self.cache(frame)
        cached.with_files = lambda: self.with_files(frame)
        return cached

    def cache(self, frame: Frame) -> Frame:
        """In files, which outlive an executor and whose footers count the rows."""
        files = self.write(frame, self.scratch.folder(), WriteOptions(compression="snappy"))
        if not (count := sum(file.rows or 0 for file in files)):
            return self.empty(frame.schema)
        cached = Frame(frame.schema, is_materialized=True, row_count=count)
        cached.handle = reader(self.spark, "parquet", frame.schema).load([pattern(file.path) for file in files])
        return cached

    def rows(self, frame: Frame) -> list[tuple[Any, ...]]:
        columns = self.to_arrow(frame).read_all().columns
        return list(zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in columns), strict=True))

    def to_arrow(self, frame: Frame) -> pa.RecordBatchReader:
        if self._needs_no_job(frame):
            return self._embedded.to_arrow(frame)

        def tables() -> Iterator[pa.Table]:
            with self.reporting(frame):
                client = self.spark.client
                for reply in client.to_table_as_iterator(self._plan(frame).to_proto(client), {}):
                    if isinstance(reply, pa.Table):
                        yield reply

        stream = tables()
        first = next(stream)  # Spark sends a batch even for no rows.
        batches = (batch for tables in ([first], stream) for table in tables for batch in table.to_batches())
        return conformed(batches, first.schema, frame.schema)

    def write(self, frame: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        if self._needs_no_job(frame):
            return self._embedded.write(frame, folder, output)
        with self.reporting(frame):
            return writing.write(self.to_dataframe(frame), frame.schema, folder, output)

    def _needs_no_job(self, frame: Frame) -> bool:
        """Whether it is our own logic over no rows at all, as in most steps of a load that changes nothing."""
        steps = frame.ancestry()
        if not all(step in self._built or (not step.query and step.handle is None) for step in steps):
            return False
        try:
            for query in filter(None, (step.query for step in steps)):
                query.duckdb({name: name for name in query.tables})
        except RunError:  # A user's expression in it needs Spark.
            return False
        return all(arrow_type(step.schema) is not None for step in steps)

    def register_function(self, name: str, function: Callable[..., Any], returns: t.DataType) -> None:
        super().register_function(name, function, returns)
        self._embedded.register_function(name, function, returns)
        module = sys.modules.get(getattr(function, "__module__", ""))
        libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
        if module and (file := getattr(module, "__file__", None)) and not file.startswith(libraries):
            # Executors do not have the project's files.
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
        with self.reporting():
            batched = over_batches(name, function, returns)
            self.spark.udf.register(name, arrow_udf(batched, sql.spark_ddl(returns)))  # type: ignore[call-overload]

    def to_dataframe(self, frame: Frame) -> DataFrame:
        """The frame for PySpark code, good until `release`."""
        return RemoteDataFrame(self._plan(frame), self.spark)

    def _plan(self, frame: Frame) -> plan.SQL:
        with self.reporting(frame):
            steps = {
                f"{step.name}({', '.join(map(quoted, step.schema.names))})": self._step(step)
                for step in frame.ancestry()
            }
        return _with(steps, frame.name)

    def from_dataframe(self, rows: DataFrame) -> Frame:
        """What PySpark code has made in `spark`."""
        with self.reporting():
            return Frame(schema_of(rows.schema), handle=rows)

    def _step(self, frame: Frame) -> str:
        if frame.query:
            return _text(frame)
        if frame.handle is None:
            return _no_rows(frame.schema)
        views = self._views.setdefault(threading.get_ident(), {})
        if frame not in views:
            rows = frame.handle
            name = f"{self._view_prefix}_{threading.get_ident()}_{len(views)}"
            if isinstance(rows, Scan):
                rows = Reading(self.spark, self, rows, frame).rows()
            rows.createOrReplaceTempView(name)
            views[frame] = name
        return f"SELECT * FROM {views[frame]}"

    def release(self) -> None:
        self._views.pop(threading.get_ident(), None)

    def progress(self) -> float | None:
        return self._progress

    def _note_progress(self, stages: Any, done: bool, **_: object) -> None:
        total = 0 if done else sum(stage.num_tasks for stage in stages or ())
        self._progress = sum(stage.num_completed_tasks for stage in stages) / total if total else None

    def interrupt(self) -> None:
        self._embedded.interrupt()
        if not self._is_lost:
            with suppress(PySparkException):
                self.spark.interruptAll()

    def close(self) -> None:
        try:
            self._embedded.close()
            connection.disconnect(self.spark, is_reachable=not (self._is_lost or self._server))
        finally:
            if self._server:
                self._server.stop()

    @contextmanager
    def reporting(self, frame: Frame | None = None) -> Iterator[None]:
        """Turns Spark's errors into ours."""
        lost = RunError(f"lost the connection to Spark at {self._address}", hint="run again once it is back")
        if self._is_lost:
            raise lost
        try:
            yield
        except PySparkException as error:
            if connection.is_lost(error):
                self._is_lost = True
                connection.stop_retrying(self.spark)
                raise lost from error
            if error.getCondition() == "OPERATION_CANCELED":
                raise KeyboardInterrupt from None
            raise self._explained(error, frame) from error

    def _explained(self, error: PySparkException, frame: Frame | None) -> MillpondError:
        message = connection.message_of(error)
        condition = error.getCondition() or ""
        if condition in ("PATH_NOT_FOUND", "FAILED_READ_FILE.FILE_NOT_EXIST"):
            return RunError(connection.first_sentence(error), hint=None if self._server else storage.HINT)
        if frame and (condition.startswith("FAILED_READ_FILE") or MALFORMED in message):
            self._read_on_duckdb(frame)
            return DataError(connection.first_sentence(error), hint="DuckDB can read it: run this action there")
        if frame and (cause := explain_failure(frame, message)):
            return cause
        if "OutOfMemoryError" in str(error):
            return RunError("Spark ran out of memory", hint="raise spark.executor.memory or spark.driver.memory")
        kind: type[ProjectError | DataError | RunError] = DataError if condition else RunError
        if isinstance(error, AnalysisException):
            kind = ProjectError
        return kind(connection.first_sentence(error), origin_of(frame) if frame else None)

    def _read_on_duckdb(self, frame: Frame) -> None:
        """Spark does not say where a file is malformed. This raises the error that does."""
        for step in frame.ancestry():
            if isinstance(scan := step.handle, Scan):
                Reading(self.spark, self, scan, step).require_well_formed()


def _scanning(scan: Scan, numbered: bool, *, is_materialized: bool = False) -> Frame:
    schema = t.Schema((*scan.schema, t.Field(FILE_NUMBER, t.INT))) if numbered else scan.schema
    return Frame(schema, handle=scan, is_materialized=is_materialized)


def _with(steps: Mapping[str, str], result: str) -> plan.SQL:
    """A plan rather than `spark.sql`, which would have the server analyse it all once more."""
    definitions = ", ".join(f"{name} AS ({step}\n)" for name, step in steps.items())  # The break ends a comment.
    return plan.SQL(f"WITH {definitions} SELECT * FROM {result}")


def _text(frame: Frame) -> str:
    assert frame.query
    return frame.query.spark({name: source.name for name, source in frame.inputs.items()})


def _no_rows(schema: t.Schema) -> str:
    nulls = (f"CAST(NULL AS {sql.spark_ddl(type_)}) AS {quoted(name)}" for name, type_ in schema)
    return f"SELECT {', '.join(nulls)} WHERE false"
