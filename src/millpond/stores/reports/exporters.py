"""The project's own data objects and actions, as rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from millpond.diagnostics import Diagnostic
from millpond.diagnostics.masking import mask_urls
from millpond.engines import Frame
from millpond.model import Pipeline, Settings
from millpond.sql.types import STRING, Field, Schema
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Ability, Contents, Lake, Store


class ReportStore(Store):
    """Rows about the project, which are worked out each time they are read."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})

    config: str | None = None
    """Not supported: it reports on the project that it is in."""

    @abstractmethod
    def declared_schema(self, lake: Lake) -> Schema: ...

    @abstractmethod
    def rows(self, lake: Lake) -> Frame: ...

    def address(self, lake: Lake) -> str:
        return f"report:{self.type}"

    def open(self, lake: Lake) -> Contents:
        return _Reported(self, lake)

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        if self.config is not None:
            message = f"a {self.type} can only report on its own project"
            yield self.problem("config", message, "remove this, and add the other files to the run with --config")


class _Reported(Contents):
    store: ReportStore

    @property
    def exists(self) -> bool:
        return True

    def columns(self) -> Schema:
        return self.store.declared_schema(self.lake)

    def read(self, selection: Selection = EVERYTHING) -> Frame:
        return self.lake.engine.select(self.store.rows(self.lake), where=selection.condition())


class Exporter(ReportStore):
    names: ClassVar[str]
    """Its columns, all of them text."""

    @abstractmethod
    def facts(self, pipeline: Pipeline) -> Iterator[tuple[Any, ...]]: ...

    def declared_schema(self, lake: Lake) -> Schema:
        return Schema(tuple(Field(name, STRING) for name in self.names.split()))

    def rows(self, lake: Lake) -> Frame:
        import pyarrow as pa

        names = self.names.split()
        rows = [dict(zip(names, map(_text, row), strict=True)) for row in self.facts(lake.pipeline)]
        return lake.engine.from_arrow(pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string()))))


class DataObjectsExporterDataObject(Exporter):
    """One row for each data object of the project."""

    names: ClassVar[str] = "id type name description layer subjectArea tags path partitions table creator connectionId"

    def facts(self, pipeline: Pipeline) -> Iterator[tuple[Any, ...]]:
        for item in pipeline.data_objects.values():
            about = item.metadata
            given = _settings_of(item).get
            table = given("table")
            yield (
                *(item.id, item.type, about.name, about.description, about.layer, about.subject_area, about.tags),
                given("path"),
                given("partitions") or given("virtual_partitions"),
                table and ".".join(filter(None, (table.catalog, table.db, table.name))),
                getattr(given("creator"), "class_name", None),
                given("connection_id"),
            )


class ActionsExporterDataObject(Exporter):
    """One row for each action of the project."""

    names: ClassVar[str] = (
        "id type name description feed tags inputId outputId transformer columnBlacklist columnWhitelist "
        "breakDataFrameLineage persist"
    )

    def facts(self, pipeline: Pipeline) -> Iterator[tuple[Any, ...]]:
        for action in pipeline.actions.values():
            about = action.metadata
            given = _settings_of(action).get
            transformers = given("transformers", ())
            yield (
                *(action.id, action.type, about.name, about.description, about.feed, about.tags),
                *(action.inputs, action.outputs, [transformer.type for transformer in transformers]),
                *([name for one in transformers for name in getattr(one, field, ())] for field in _COLUMN_LISTS),
                *(given("break_data_frame_lineage"), given("persist")),
            )


_COLUMN_LISTS = ("column_blacklist", "column_whitelist")


def _settings_of(element: Settings) -> dict[str, Any]:
    """By name, as the reports show settings that only some types have."""
    return dict(element)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return ",".join(value) or None
    return str(value).lower() if isinstance(value, bool) else value and mask_urls(value)
