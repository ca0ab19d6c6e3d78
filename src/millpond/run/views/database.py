"""Writes the DuckDB file, in which each view is a store's own scan of Parquet files, or reads a copy of its rows."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

from millpond.diagnostics import MillpondError, ProjectError, RunError, refuse_newer
from millpond.diagnostics.masking import mask_credentials
from millpond.engines import Frame
from millpond.engines.duckdb.connection import connect, first_sentence, identifier, string
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.engine import WriteOptions
from millpond.model.descriptions import DescriptionFiles, DescriptionText
from millpond.run.plan.definitions.data_objects import input_derivation
from millpond.run.plan.definitions.derivation import digest
from millpond.run.plan.definitions.python_code import ProjectPython
from millpond.run.plan.definitions.settings import Describer
from millpond.sql.types import TIMESTAMP
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.parquet import ParquetFileDataObject
from millpond.stores.store import Contents, Lake, Store
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject
from millpond.stores.views import view_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

VERSION = 1
_OWN = "_millpond"
"""The schema for the copies, and for the table `contents`, which says what each of them was made from."""
_STORAGE = "v1.0.0"
"""The drivers of BI tools are often older than our DuckDB."""


@dataclass(frozen=True)
class ViewsResult:
    """What a file of views holds."""

    path: Path
    views: dict[str, str] = field(default_factory=dict)
    """By the id of each data object that is read in place, the name of its view."""
    copies: dict[str, str] = field(default_factory=dict)
    """Likewise for those whose rows were copied into the file."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By id, why a table is not there."""
    failed: dict[str, str] = field(default_factory=dict)
    """By id, the error that has kept a table out."""


class _Table(NamedTuple):
    contents: Contents
    signature: str
    """Changes with its rows."""
    description: DescriptionText


class ViewsWriter:
    """Looks at the tables of a lake as they are now, and writes a file of views over them."""

    def __init__(self, lake: Lake, path: Path, *, copies_all: bool) -> None:
        assert isinstance(lake.engine, DuckDBEngine)
        self._lake = lake
        self._engine = lake.engine
        self._copies_all = copies_all
        self._result = ViewsResult(path)
        self._tables: dict[str, _Table] = {}
        self._descriptions = DescriptionFiles(lake.root)
        self._python = ProjectPython(lake.root)
        for store in filter(self._is_table, lake.pipeline.data_objects.values()):
            assert isinstance(store, Store)
            with self._noting_failure(store.id):
                self._look_at(store)

    def _is_table(self, item: object) -> bool:
        """Deliveries in folders are no tables: they come and go between runs."""
        if not (isinstance(item, Store) and item.can("read rows")):
            return False
        return isinstance(item, TableStore) or (isinstance(item, FileStore) and item.id in self._lake.pipeline.writers)

    def _look_at(self, store: Store) -> None:
        lake = self._lake
        left_out = self._result.left_out
        if isinstance(store, TableStore) and store.runs_sql:
            left_out[store.id] = "it is in a database, which a BI tool can open itself"
        elif not (contents := lake.open(store.id)).exists:
            left_out[store.id] = "it does not exist yet"
        else:
            settings = input_derivation(lake, store, Describer(lake.pipeline, self._python, "reading")).exact
            version = contents.version()
            rows = uuid4().hex if version is None else sorted(version.items())
            place = str(store.location(lake))
            signature = digest(rows, place, settings, str(contents.columns()), lake.engine.session.time_zone)
            self._tables[store.id] = _Table(contents, signature, self._descriptions.of_data_object(store))

    @contextmanager
    def _noting_failure(self, id_: str) -> Iterator[None]:
        """One table that cannot be read must not keep the others out of date."""
        try:
            yield
        except MillpondError as error:
            self._result.failed[id_] = error.diagnostics[0].message

    @property
    def signature(self) -> str:
        """Changes with anything that the file would hold."""
        tables = [(id_, one.signature, *one.description[:2]) for id_, one in self._tables.items()]
        return digest(json.dumps(tables), self._copies_all, sorted(self._result.failed))

    def write(self) -> ViewsResult:
        """Replaces the file in one step. It is made anew, so that no deleted row lingers in it."""
        import duckdb

        path = self._result.path
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        _delete(draft)
        try:
            with closing(connect()) as database:
                database.execute(f"SET temp_directory = {string(str(self._lake.scratch.root() / 'views'))}")
                earlier = self._attach_earlier(database)
                database.execute(f"ATTACH {string(str(draft))} AS new (STORAGE_VERSION '{_STORAGE}'); USE new")
                self._fill(database, earlier)
                database.execute("CHECKPOINT new")
            Path(f"{path}.wal").unlink(missing_ok=True)  # A tool has left it, and it would not fit the new file.
            draft.replace(path)
        except duckdb.Error as error:
            raise RunError(f"cannot write {self._lake.show(path)}: {first_sentence(error)}") from error
        finally:
            _delete(draft)
        return self._result

    def _attach_earlier(self, database: DuckDBPyConnection) -> dict[str, str]:
        """Gives the signatures of the copies in the file that is there. Raises if that is not ours."""
        import duckdb

        path = self._result.path
        if not path.exists():
            return {}
        copy = shutil.copyfile(path, self._lake.scratch.root() / "earlier.duckdb")  # A BI tool may hold its lock.
        try:
            database.execute(f"ATTACH {string(str(copy))} AS earlier (TYPE duckdb, READ_ONLY)")
            [(version, copies)] = database.execute(f"SELECT version, copies FROM earlier.{_OWN}.contents").fetchall()
        except duckdb.Error:
            message = f"{self._lake.show(path)} is not a file of views that Millpond has written"
            raise ProjectError(message, hint="give another name, or delete it") from None
        refuse_newer(version, VERSION, path)
        return dict(json.loads(copies))

    def _fill(self, database: DuckDBPyConnection, earlier: Mapping[str, str]) -> None:
        database.execute(f"BEGIN; CREATE SCHEMA {_OWN}")
        for id_, table in self._tables.items():
            with self._noting_failure(id_):
                self._add(database, table, is_unchanged=earlier.get(id_) == table.signature)
            self._lake.scratch.release()
        copies = json.dumps({id_: self._tables[id_].signature for id_ in self._result.copies})
        database.execute(f"CREATE TABLE {_OWN}.contents AS SELECT {VERSION} AS version, {string(copies)} AS copies")
        database.execute("COMMIT")

    def _add(self, database: DuckDBPyConnection, table: _Table, *, is_unchanged: bool) -> None:
        contents = table.contents
        id_ = contents.store.id
        name = view_name(id_)
        copy = f"{_OWN}.{identifier(f'{name}_rows')}"
        is_copied = self._copies_all or not self._may_be_view(contents)
        if is_copied and is_unchanged:
            database.execute(f"CREATE TABLE {copy} AS SELECT * FROM earlier.{copy}")
        else:
            rows = contents.read() or self._engine.empty(contents.columns())
            if rows.known_schema is None:
                self._result.left_out[id_] = "it holds no files"
                return
            query = self._engine.compile(rows)
            is_copied = is_copied or self._needs_engine(rows)
            if is_copied:
                database.execute(f"CREATE TABLE {copy} AS {self._written_out(rows)}")
        view = f"main.{identifier(name)}"
        database.execute(f"CREATE VIEW {view} AS {f'SELECT * FROM {copy}' if is_copied else query}")
        _comment(database, view, table.description)
        (self._result.copies if is_copied else self._result.views)[id_] = name

    def _may_be_view(self, contents: Contents) -> bool:
        """Text formats, and times in the names of folders, would be parsed in the time zone of whoever reads them."""
        store = contents.store
        is_parquet = isinstance(store, DeltaLakeTableDataObject | ParquetFileDataObject)
        partitions = {name.lower() for name in store.partition_columns}
        has_times = any(type_ == TIMESTAMP and name.lower() in partitions for name, type_ in contents.columns() or ())
        return is_parquet and store.is_local(self._lake) and not has_times

    def _needs_engine(self, rows: Frame) -> bool:
        """Whether a scan uses what lasts only as long as the engine: scratch files, cached rows or Python."""
        scratch = string(str(self._lake.scratch.root()))[1:-1]
        for step in rows.ancestry():
            if step.query and step.query.python_functions:
                return True
            if step.handle and (scratch in step.handle or "read_parquet(" not in step.handle):
                return True
        return False

    def _written_out(self, rows: Frame) -> str:
        """A query that gives the rows in any connection."""
        engine = self._engine
        files = engine.write(rows, self._lake.scratch.folder(), WriteOptions(compression="lz4", one_file=True))
        return engine.compile(engine.read_parquet([str(file.path) for file in files], rows.schema))


def _delete(database: Path) -> None:
    database.unlink(missing_ok=True)
    Path(f"{database}.wal").unlink(missing_ok=True)


def _comment(database: DuckDBPyConnection, view: str, description: DescriptionText) -> None:
    if description.body:
        database.execute(f"COMMENT ON VIEW {view} IS {string(mask_credentials(description.body))}")
    for name, *_ in database.execute(f"DESCRIBE {view}").fetchall() if description.columns else ():
        if text := description.columns.get(name.lower()):
            database.execute(f"COMMENT ON COLUMN {view}.{identifier(name)} IS {string(mask_credentials(text))}")
