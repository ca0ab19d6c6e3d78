"""Runs frames on DuckDB. A frame's handle is the SQL that scans it."""

from __future__ import annotations

import json
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from millpond import sql
from millpond.diagnostics import DataError, RunError
from millpond.engines.duckdb.connection import MEMORY_LIMIT, connect, file_list, first_sentence, identifier, string
from millpond.engines.duckdb.exporting import with_durations_as_numbers
from millpond.engines.duckdb.writing import copy_options, written_files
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
from millpond.engines.masks import ROW_POSITION, RowMask
from millpond.engines.scratch import Scratch
from millpond.sql.types import BIGINT, INT, STRING, DataType, Field, Schema

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

MAX_CSV_LINE_BYTES = 16 * 2**20
MAX_JSON_OBJECT_BYTES = 64 * 2**20
MAX_JSON_LINE_BYTES = 16 * 2**20
_BATCH_ROWS = 122_880
_COLUMNS = "JSON::MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"


@dataclass
class _Worker:
    """One thread's way into the database."""

    connection: DuckDBPyConnection
    cached: list[str] = field(default_factory=list)


class DuckDBEngine(Engine):
    """The embedded engine. It has one DuckDB database, and a connection to it for each thread."""

    slice_rows: ClassVar[int | None] = 1_000_000

    def __init__(self, session: sql.Session, scratch: Scratch) -> None:
        super().__init__(session, scratch)
        self._database: DuckDBPyConnection | None = None
        self._workers: dict[int, _Worker] = {}
        self._functions: set[str] = set()
        self._lock = threading.RLock()

    @property
    def database(self) -> DuckDBPyConnection:
        """Opened on first use, which `check` mostly never reaches."""
        with self._lock:
            if self._database is None:
                self._database = connect()
                self._database.execute(f"SET GLOBAL TimeZone = {string(self.session.time_zone)}")
                self._database.execute(f"SET GLOBAL temp_directory = {string(str(self.scratch.root() / 'spill'))}")
            return self._database

    @property
    def _worker(self) -> _Worker:
        thread = threading.get_ident()
        if thread not in self._workers:
            connection = self.database.cursor()
            connection.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
            self._workers[thread] = _Worker(connection)
        return self._workers[thread]

    def read_parquet(self, files: Sequence[str], schema: Schema, *, numbered: bool = False) -> Frame:
        frame = _scan("read_parquet", files, schema, _parquet_columns(schema, schema.names), numbered)
        frame.is_materialized = True
        return frame

    def read_masked(self, files: Sequence[str], schema: Schema, masks: Sequence[RowMask | None]) -> Frame:
        # Under their own names, columns could hide DuckDB's `file_index` and `file_row_number`.
        aliases = [f"c{index}" for index in range(len(schema.fields))]
        source = f"read_parquet({file_list(files)}, {_parquet_columns(schema, aliases)}, hive_partitioning = false)"
        columns = [f"{alias} AS {identifier(name)}" for alias, name in zip(aliases, schema.names, strict=True)]
        columns += [f"file_index::INTEGER AS {FILE_NUMBER}", f"file_row_number AS {ROW_POSITION}"]
        handle = f"SELECT {', '.join(columns)} FROM {source}"
        if any(masks):
            handle += f" WHERE {self._passes(masks)}"
        located = Schema((*schema, Field(FILE_NUMBER, INT), Field(ROW_POSITION, BIGINT)))
        return Frame(located, handle=handle, is_materialized=True)

    def _passes(self, masks: Sequence[RowMask | None]) -> str:
        """The condition for a row to be read. Testing a bit costs less than a join, and keeps the rows in order."""
        texts = (b64encode(mask.bits if mask else b"\xff").decode() for mask in masks)
        all_bits = ", ".join(f"from_base64('{text}')::BIT" for text in texts)
        last_bits = [8 * len(mask.bits) - 1 if mask else 0 for mask in masks]
        position = f"least(file_row_number, {last_bits}[file_index::INTEGER + 1])::INTEGER"
        return f"get_bit([{all_bits}][file_index::INTEGER + 1], {position}) = 1"

    def read_csv(
        self, files: Sequence[str], names: Sequence[str], dialect: CsvDialect, *, numbered: bool = False
    ) -> Frame:
        schema = Schema(tuple(Field(name, STRING) for name in names))
        options = (
            f"{_columns(schema)}, auto_detect = false, strict_mode = true, max_line_size = {MAX_CSV_LINE_BYTES}, "
            f"delim = {string(dialect.delimiter)}, quote = {string(dialect.quote)}, escape = {string(dialect.escape)}, "
            f"header = {dialect.header}, nullstr = ['', {string(dialect.null)}], allow_quoted_nulls = false, "
            f"comment = {string(dialect.comment)}, buffer_size = {2 * MAX_CSV_LINE_BYTES}"
        )
        return _scan("read_csv", files, schema, options, numbered)

    def read_json(self, files: Sequence[str], schema: Schema, *, numbered: bool = False) -> Frame:
        options = (
            f"{_columns(schema)}, format = 'auto', records = true, case_insensitive_keys = true, "
            f"maximum_object_size = {json_object_bytes(files)}"
        )
        return _scan("read_json", files, schema, options, numbered)

    def cache(self, frame: Frame) -> Frame:
        cached = Frame(frame.schema, is_materialized=True)
        table = f"{cached.name}_rows"
        [(cached.row_count,)] = self._execute(frame, f"CREATE TABLE {table} AS ")
        self._worker.cached.append(table)
        cached.handle = f"SELECT * FROM {table}"
        return cached

    def gather(self, frames: Sequence[Frame]) -> Frame:
        if len(frames) == 1:
            return self.cache(frames[0])
        from concurrent.futures import ThreadPoolExecutor

        cached = self.cache(self.empty(frames[0].schema))

        def insert(frame: Frame) -> int:
            return int(self._execute(frame, f"INSERT INTO {cached.name}_rows ")[0][0])

        pool = ThreadPoolExecutor(2)  # A join has phases that only one core can do, which the other join fills.
        try:
            cached.row_count = sum(pool.map(insert, frames))
        finally:
            pool.shutdown(cancel_futures=True)
        return cached

    def rows(self, frame: Frame) -> list[tuple[Any, ...]]:
        return self._execute(frame)

    def to_arrow(self, frame: Frame) -> pa.RecordBatchReader:
        from millpond.engines.arrow import conformed

        connection = self.database.cursor()  # Its own, as another query would end the stream.
        with self._reporting(frame):
            query = with_durations_as_numbers(self.compile(frame), frame.schema)
            reader: Any = connection.sql(query).to_arrow_reader(_BATCH_ROWS)

        def batches() -> Iterator[pa.RecordBatch]:
            with connection, self._reporting(frame):
                yield from reader

        return conformed(batches(), reader.schema, frame.schema)

    def register_function(self, name: str, function: Callable[..., Any], returns: DataType) -> None:
        from duckdb.func import FunctionNullHandling, PythonUDFType

        from millpond.engines.functions import over_batches

        super().register_function(name, function, returns)
        with self._lock:
            if name in self._functions:
                self.database.remove_function(name)
            self.database.create_function(
                name,
                over_batches(name, function, returns),
                None,
                self.database.sqltype(sql.duckdb_type(returns)),
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
            )
            self._functions.add(name)

    def write(self, frame: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        reply = self._execute(frame, "COPY (", f") TO {copy_options(folder, output, len(frame.schema.fields))}")
        return written_files(reply, frame.schema, output)

    def release(self) -> None:
        if worker := self._workers.get(threading.get_ident()):
            while worker.cached:
                worker.connection.execute(f"DROP TABLE {worker.cached.pop()}")

    def progress(self) -> float | None:
        percent = max((worker.connection.query_progress() for worker in list(self._workers.values())), default=-1)
        return percent / 100 if percent > 0 else None

    def interrupt(self) -> None:
        for worker in list(self._workers.values()):
            worker.connection.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._workers.clear()
        if self._database is not None:
            self._database.close()
            self._database = None

    def _execute(self, frame: Frame, before: str = "", after: str = "") -> list[tuple[Any, ...]]:
        with self._reporting(frame):
            return self._worker.connection.execute(before + self.compile(frame) + after).fetchall()

    def compile(self, frame: Frame) -> str:
        """The SQL that gives the rows of a frame in this engine's database."""
        steps = []
        for step in frame.ancestry():
            if step.query:
                with self._lock:
                    sql.prepare_duckdb(self.database, step.query)
                text = step.query.duckdb({name: source.name for name, source in step.inputs.items()})
            else:
                nulls = (f"NULL::{sql.duckdb_type(type_)} AS {identifier(name)}" for name, type_ in step.schema)
                text = step.handle or f"SELECT {', '.join(nulls)} WHERE false"
            steps.append(text if step is frame else f"{step.name} AS NOT MATERIALIZED ({text})")
        return f"WITH {', '.join(steps[:-1])} {steps[-1]}" if frame.inputs else steps[-1]

    @contextmanager
    def _reporting(self, frame: Frame) -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.OutOfMemoryException as error:
            raise RunError(first_sentence(error), hint=f"raise {MEMORY_LIMIT}, or use --engine spark") from error
        except (duckdb.Error, OSError) as error:  # A failure while streaming Arrow arrives as OSError.
            if not isinstance(error, duckdb.IOException) and (cause := explain_failure(frame, str(error))):
                raise cause from error
            kind = RunError if isinstance(error, duckdb.IOException) else DataError
            raise kind(first_sentence(error), origin_of(frame)) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on a signal.
                raise KeyboardInterrupt from None
            raise


def json_object_bytes(files: Sequence[str]) -> int:
    """The limit for a record. The larger one costs a gigabyte and a core, so only a large document gets it."""
    for path in map(Path, files):
        if path.suffix.lower() in (".gz", ".zst"):
            return MAX_JSON_OBJECT_BYTES
        if path.stat().st_size > MAX_JSON_LINE_BYTES:
            with path.open("rb") as file:
                start = file.read(2**20)
            if b"\n{" not in start and not start.lstrip().startswith(b"["):
                return MAX_JSON_OBJECT_BYTES
    return MAX_JSON_LINE_BYTES


def _columns(schema: Schema) -> str:
    return f"columns = {{{', '.join(f'{string(name)}: {string(sql.duckdb_type(type_))}' for name, type_ in schema)}}}"


def _parquet_columns(schema: Schema, aliases: Sequence[str]) -> str:
    columns = {
        name: {"name": alias, "type": sql.duckdb_type(type_), "default_value": None}
        for alias, (name, type_) in zip(aliases, schema, strict=True)
    }
    # DuckDB binds one cast in half the time of a literal for each column.
    return f"schema = {string(json.dumps(columns))}::{_COLUMNS}"


def _scan(function: str, files: Sequence[str], schema: Schema, options: str, numbered: bool) -> Frame:
    source = f"{function}({file_list(files)}, {options}, hive_partitioning = false)"
    if not numbered:
        return Frame(schema, handle=f"SELECT * FROM {source}")
    handle = f"SELECT *, file_index::INTEGER AS {FILE_NUMBER} FROM {source}"
    if schema.find("file_index"):  # A column of that name hides DuckDB's own.
        paths = ", ".join(map(string, files))
        source = f"{source[:-1]}, filename = '{FILE_NUMBER}')"
        handle = f"SELECT * REPLACE (list_position([{paths}], {FILE_NUMBER}) - 1 AS {FILE_NUMBER}) FROM {source}"
    return Frame(Schema((*schema, Field(FILE_NUMBER, INT))), handle=handle)
