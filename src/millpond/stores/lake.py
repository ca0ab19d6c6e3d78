"""A pipeline's data objects, as one run or check sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from datetime import datetime
from functools import cache, cached_property
from os.path import normpath
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from millpond.diagnostics import Diagnostic, Origin, ProjectError, RunError, suggest
from millpond.engines import Engine, Frame
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.model import Connection, DataObject, Pipeline, Secrets
from millpond.model.user_functions import JvmFunction, PythonFunction
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Store

C = TypeVar("C", bound=Connection)


class Overlay(Protocol):
    """Has its own versions of some data objects, as a sandbox does."""

    def open(self, lake: Lake, store: Store) -> Contents:
        """Its own version of a data object, or else the stored one."""


class Lake:
    """Opens a pipeline's data objects by id, and gives them the engine, clock, secrets and paths of one run."""

    def __init__(self, pipeline: Pipeline, engine: Engine, base: Path | None = None, state: Path | None = None) -> None:
        self.pipeline = pipeline
        self.engine = engine
        self.root = pipeline.root
        self.base = base or pipeline.root
        """What relative data paths start from."""
        self.state = state
        """The folder for caches. None where nothing may be left behind, as in a check."""
        self.scratch = engine.scratch
        self.secrets = Secrets(pipeline.root, pipeline.options.secret_providers, self.base)
        self.stand_ins: dict[str, Contents] = {}
        """By id, contents to open in place of the stored ones, as in a preview."""
        self.overlay: Overlay | None = None
        self._register_functions(engine)
        self._resolve: Callable[[str], Path] = cache(lambda path: (self.base / path).resolve())

    def _register_functions(self, engine: Engine) -> None:
        options = self.pipeline.options
        sources: dict[str, PythonFunction | JvmFunction] = {**options.python_udfs, **options.spark_udfs}
        for name, source in sources.items():
            if self.pipeline.confined:
                engine.declare_function(name)
            elif function := source.load(name):
                engine.register_function(name, *function)

    @property
    def now(self) -> datetime:
        """The reference time of the run."""
        assert self.engine.session.now is not None
        return self.engine.session.now

    @cached_property
    def embedded(self) -> Engine:
        """An engine for small things, such as a condition, which are not worth a trip to a cluster."""
        if isinstance(self.engine, DuckDBEngine):
            return self.engine
        engine = DuckDBEngine(self.engine.session, self.scratch)
        self._register_functions(engine)
        return engine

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

    def connection(self, store: DataObject, kind: type[C]) -> C | None:
        """The connection that a data object names, if it does."""
        for id_, origin in store.references("connection_id"):
            if isinstance(connection := self.pipeline.connections.get(id_), kind):
                return connection
            raise ProjectError(f"'{store.id}' needs a {kind.__name__}, which '{id_}' is not", origin)
        return None

    def locate(self, path: str, prefix: str | None, origin: Origin | None) -> Path | str:
        """A local path or a URL, from a data object's `path` and its connection's `pathPrefix`."""
        if not path.strip():
            raise ProjectError("the path is empty", origin)
        if prefix and "://" not in path and not path.startswith("file:"):
            scheme, host, *_ = urlsplit(prefix)
            if not path.startswith("/"):
                path = f"{prefix.rstrip('/')}/{path}"
            elif host:
                path = f"{scheme}://{host}{path}"
        if path.startswith("file:"):
            path = unquote(urlsplit(path).path)
        return path if "://" in path else self._resolve(path)

    def as_written(self) -> Lake:
        """The same lake, but that it locates a relative path as the project gives it, wherever the project lies."""
        lake = copy(self)
        lake._resolve = lambda path: Path(normpath(path))
        return lake

    def show(self, location: Path | str) -> str:
        """A location as messages give it."""
        return str(location).removeprefix(f"{self.base}/")


def view_name(id_: str) -> str:
    """What SQL calls a data object."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in id_).lower()


class Views(Mapping[str, Frame]):
    """Data objects under their names in SQL. Each is opened when a query names it."""

    def __init__(self, lake: Lake, ids: Iterable[str]) -> None:
        self._lake = lake
        self._ids = {name: id_ for id_ in ids for name in sql_names(lake.pipeline.data_objects[id_])}
        self._frames: dict[str, Frame] = {}

    def id_of(self, name: str, origin: Origin | None) -> str:
        """The id of the data object that SQL calls by this name, in any letter case. Raises if there is none."""
        if name.lower() not in self._ids:
            names = {view_name(id_) for id_ in self._ids.values()}
            raise ProjectError(
                f"unknown table '{name}'", origin, suggest(name, sorted(names), listing="the tables are")
            )
        return self._ids[name.lower()]

    def __getitem__(self, name: str) -> Frame:
        id_ = self._ids[name]
        if id_ not in self._frames:
            store = self._lake.store(id_)
            if not store.can("read rows"):
                raise ProjectError(f"'{id_}' is a {store.type}, which gives no rows", store.origin)
            contents = self._lake.open(id_)
            frame = self._lake.read(contents) or self._lake.engine.empty(contents.columns())
            if frame.known_schema is None:
                raise RunError(f"'{id_}' holds no files", store.origin_of("path"))
            self._frames[id_] = frame
        return self._frames[id_]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


def sql_names(data_object: DataObject) -> list[str]:
    """The names by which SQL may call a data object: its id as a view, and for a table also `db.name`."""
    names = [view_name(data_object.id), data_object.id.lower()]
    if (table := getattr(data_object, "table", None)) and table.db:
        names.append(f"{table.db}.{table.name}".lower())
    return names
