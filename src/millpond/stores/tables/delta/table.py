"""The settings of a Delta table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import ClassVar

from pydantic import Field as Setting
from pydantic import field_validator

from millpond.diagnostics import Diagnostic
from millpond.model import Local
from millpond.stores.connections import DeltaLakeTableConnection
from millpond.stores.files.folders import location_problems
from millpond.stores.store import Ability, Contents, Lake
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.maintenance.retention import Retention
from millpond.stores.tables.delta.properties import property_problem
from millpond.stores.tables.delta.snapshot import DeltaSnapshot

_WAREHOUSE = "spark.sql.warehouse.dir"
_EVOLUTION = ("mergeschema", "overwriteschema")
"""Spark's options for what `allowSchemaEvolution` decides."""


class DeltaLakeTableDataObject(TableStore):
    """A Delta Lake table. Each write is one commit."""

    ignored_settings = "path connection_id options retention_period min_vacuum_interval"
    writing_settings = "partitions"
    abilities: ClassVar[frozenset[Ability]] = TableStore.abilities | {"compact"}
    keeps_marks: ClassVar[bool] = True

    path: Local | None = None
    """Its folder. Without it, the table's name under the connection's `pathPrefix` or under `spark-warehouse`."""
    partitions: tuple[str, ...] = ()
    """Columns whose values split its files into folders."""
    connection_id: str | None = None
    """A DeltaLakeTableConnection."""
    options: Mapping[str, str] = {}
    """Properties for a new table, such as `delta.appendOnly`. Only `delta.enableDeletionVectors` can change later."""
    retention_period: int | None = Setting(default=None, ge=0, le=1_000_000)
    """Hours for which replaced files stay, for time travel and rollback. Without it, as long as the log needs them."""
    min_vacuum_interval: timedelta | None = None
    """Least time between two vacuums, such as `PT12H`; without it an hour, or `retentionPeriod` if that is less."""

    @field_validator("min_vacuum_interval", mode="wrap")
    @classmethod
    def _is_duration(cls, value: object, parse: Callable[[object], timedelta]) -> timedelta:
        with suppress(ValueError):
            if str(value).upper().startswith("P"):
                return parse(str(value).upper())
        raise ValueError("should be an ISO duration, such as PT12H or P1D")

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    @property
    def has_increments(self) -> bool:
        return True

    def location(self, lake: Lake) -> Path | str:
        connection = lake.connection(self, DeltaLakeTableConnection)
        path = self.path
        prefix = connection.path_prefix if connection else None
        if path is None:
            warehouse = lake.pipeline.options.spark_options.get(_WAREHOUSE)
            in_database = f"{self.table.db}.db/" if self.table.db not in (None, "default") and not prefix else ""
            path = in_database + self.table.name
            prefix = prefix or (warehouse.name if warehouse else "spark-warehouse")
        return lake.locate(path, prefix, self.origin_of("path"))

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        yield from location_problems(lake, self.location(lake), self.origin_of("path"), is_delta=True)

    def open(self, lake: Lake) -> Contents:
        properties = {name: value for name, value in self.options.items() if name.lower() not in _EVOLUTION}
        if self.retention_period is None:
            return DeltaSnapshot(self, lake, self.location(lake), properties)
        interval = (
            timedelta(hours=min(self.retention_period, 1))
            if self.min_vacuum_interval is None
            else self.min_vacuum_interval
        )
        retention = Retention(self.retention_period, interval)
        return DeltaSnapshot(
            self, lake, self.location(lake), {**properties, **retention.properties(properties)}, retention
        )

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.min_vacuum_interval is not None and self.retention_period is None:
            yield self.problem("min_vacuum_interval", "it has no effect without a retentionPeriod")
        if self.table.query:
            yield self.table.problem("query", "only a database table can be a query", "use an SQLDfTransformer")
        for name, value in self.options.items():
            origin = self.origin_of("options", name)
            if name.lower() in _EVOLUTION:
                if value.lower() == "true" and not self.allow_schema_evolution:
                    yield Diagnostic(f"'{name}' has no effect", origin, "set allowSchemaEvolution = true", "warning")
            elif problem := property_problem(name, value, origin):
                yield problem
