"""The engine, clock, secrets and paths that one run or check gives to its data objects."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from datetime import datetime
from functools import cache, cached_property
from os.path import normpath
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import unquote, urlsplit

from millpond.diagnostics import Origin, ProjectError
from millpond.engines import Engine
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.model import Connection, DataObject, Pipeline, Secrets
from millpond.model.user_functions import JvmFunction, PythonFunction

C = TypeVar("C", bound=Connection)


class RunEnvironment:
    """The engine, clock, secrets and paths of one run or check. `Lake` adds the data objects to it."""

    def __init__(self, pipeline: Pipeline, engine: Engine, base: Path | None = None, state: Path | None = None) -> None:
        self.pipeline = pipeline
        self.engine = engine
        self.root = pipeline.root
        self.base = base or pipeline.root
        """What relative data paths start from."""
        self.state = state
        """The folder for caches. None where nothing may be left behind, as in a check."""
        self.project_state: Path | None = None
        """Where the project's own runs have left their caches, for a preview or a sandbox to read."""
        self.scratch = engine.scratch
        self.secrets = Secrets(pipeline.root, pipeline.options.secret_providers, self.base)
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

    def as_written(self) -> Self:
        """The same lake, but that it locates a relative path as the project gives it, wherever the project lies."""
        lake = copy(self)
        lake._resolve = lambda path: Path(normpath(path))
        return lake

    def show(self, location: Path | str) -> str:
        """A location as messages give it."""
        return str(location).removeprefix(f"{self.base}/")


def without_secrets(url: str) -> str:
    """A URL less its login, query and fragment."""
    scheme, authority, path, *_ = urlsplit(url)
    login, _, host = authority.rpartition("@")
    # Azure puts its container there, and on SFTP the user decides where the home folder is.
    names_place = ":" not in login and not scheme.startswith("http")
    return f"{scheme}://{authority if names_place else host}{path}"
