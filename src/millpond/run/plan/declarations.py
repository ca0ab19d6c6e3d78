"""A digest of all that the project says about an action. Unlike a fingerprint it parses nothing, so any edit counts."""

from __future__ import annotations

import hashlib
from datetime import timedelta
from pathlib import Path

from millpond.actions.base import Runnable
from millpond.model import Settings
from millpond.run.plan.kinds import is_source, kind_of
from millpond.stores.store import Lake, Store

DELTA_TABLE = "DeltaLakeTableDataObject"
_ACTIONS = ("CopyAction", "CustomDataFrameAction")
_TRANSFORMERS = ("SQLDfTransformer", "SQLDfsTransformer")
_SOURCES = ("ParquetFileDataObject", "CsvFileDataObject", "JsonFileDataObject")
_DEPEND_ON_THE_RUN = frozenset(
    {"execution_mode", "execution_condition", "metrics_fail_condition", "runtime_options", "delete_data_after_read"}
    | {"pre_read_sql", "post_read_sql", "pre_write_sql", "post_write_sql", "quarantine_id", "housekeeping_mode"}
)
_SCHEMAS = ("schema_", "schema_min")


class _NotSelfContainedError(Exception):
    """A setting stands for something that its text does not show, such as a secret or a fact of the run."""


def exact_digest(*parts: object) -> str:
    """A digest of values whose `repr` tells all about them."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


class Declarations:
    """Digests the actions that derive local Delta tables in plain SQL, from such tables or from local files."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._stores: dict[str, str | None] = {}
        options = lake.pipeline.options
        self._has_functions = bool(options.python_udfs or options.spark_udfs)
        settings = (options.time_zone, options.ansi, dict(options.environment))
        self._project = exact_digest(lake.root, lake.base, lake.engine.session.engine, settings)

    def digest(self, action: Runnable) -> str | None:
        """None for an action whose check or plan may depend on more than its declaration and its data objects."""
        if self._has_functions or action.type not in _ACTIONS or action.recursive_inputs or not action.inputs:
            return None
        if any(one.type not in _TRANSFORMERS for one in action.optional_setting("transformers", tuple) or ()):
            return None
        lake = self._lake
        stores = [self._store(id_) for id_ in (*action.inputs, *action.outputs)]
        if None in stores:
            return None
        for id_ in action.outputs:
            if len(lake.pipeline.writers[id_]) > 1 or kind_of(lake, action, id_) != "derived":
                return None
        try:
            return exact_digest(self._project, _plain(action), stores)
        except _NotSelfContainedError:
            return None

    def _store(self, id_: str) -> str | None:
        if id_ not in self._stores:
            try:
                self._stores[id_] = self._describe(self._lake.store(id_))
            except _NotSelfContainedError:
                self._stores[id_] = None
        return self._stores[id_]

    def _describe(self, store: Store) -> str | None:
        lake = self._lake
        is_written = store.id in lake.pipeline.writers
        if store.type != DELTA_TABLE and (is_written or store.type not in _SOURCES):
            return None
        location = store.location(lake)
        if not isinstance(location, Path):
            return None
        schemas = []
        for field in store.model_fields_set.intersection(_SCHEMAS):
            from millpond.stores.columns.schemas import read_schema

            schemas.append((field, repr(read_schema(store, field, lake.pipeline))))  # It may be in a file.
        reference = store.connection_reference
        connection = lake.pipeline.connections[reference.id] if reference else None
        role = (is_written, is_source(lake, store.id))
        return exact_digest(_plain(store), _plain(connection), str(location), sorted(schemas), role)


def _plain(value: object) -> object:
    """A setting's value in built-in types."""
    if value is None or isinstance(value, str | int | float | timedelta):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if not isinstance(value, Settings):
        raise _NotSelfContainedError
    settings = vars(value)
    names = value.model_fields_set - {"written"}
    if any(settings[name] for name in names & _DEPEND_ON_THE_RUN):
        raise _NotSelfContainedError
    return type(value).__name__, {name: _plain(settings[name]) for name in sorted(names)}
