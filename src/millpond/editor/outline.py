"""The names in a project that an editor can offer, describe and jump to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from millpond import hocon
from millpond.diagnostics import Origin, errors_in
from millpond.model import Element, Pipeline
from millpond.project import Project
from millpond.sql.types import Schema


class Symbol(NamedTuple):
    """A name, with what hovering over it shows and where it is defined."""

    name: str
    kind: Literal["key", "type", "choice", "table", "column", "connection", "file"]
    detail: str = ""
    """One line, such as a column's type."""
    text: str = ""
    """In Markdown."""
    origin: Origin | None = None


class OutlinedTable(NamedTuple):
    """A data object, or a table of a script."""

    id: str
    type: str
    description: str
    origin: Origin | None
    columns: Mapping[str, str]
    """Their types by name. Empty if they are not known."""

    @property
    def sql_name(self) -> str:
        return self.id.replace("-", "_")

    def symbol(self, name: str) -> Symbol:
        lines = [f"- `{column}` {type_}" for column, type_ in self.columns.items()]
        parts = (f"`{self.id}`: {self.type}", self.description, "\n".join(lines) or "Its columns are not known yet.")
        return Symbol(name, "table", self.type, "\n\n".join(filter(None, parts)), self.origin)

    def column_symbols(self) -> list[Symbol]:
        return [
            Symbol(name, "column", type_, f"`{name}` {type_}, in `{self.id}`", self.origin)
            for name, type_ in self.columns.items()
        ]


@dataclass(frozen=True)
class Outline:
    """A project as the last check saw it."""

    pipeline: Pipeline = field(default_factory=lambda: Pipeline(Path()))
    config: hocon.Object | None = None
    tables: Mapping[str, OutlinedTable] = field(default_factory=dict)
    """By their name in SQL, in lower case."""
    sql_files: tuple[str, ...] = ()

    def table(self, name: str) -> OutlinedTable | None:
        return self.tables.get(name.replace("-", "_").lower())

    def tables_around(self, section: str, id_: str) -> list[OutlinedTable]:
        """The tables whose columns an element's settings may name: a data object itself, or an action's inputs."""
        action = self.pipeline.actions.get(id_) if section == "actions" else None
        return list(filter(None, map(self.table, action.inputs if action else [id_])))

    def tables_of_file(self, name: str) -> list[OutlinedTable]:
        """The inputs of the actions that take their query from this file."""
        actions = (action for action in self.pipeline.actions.values() if _names_file(action, name))
        return [table for action in actions for table in self.tables_around("actions", action.id)]

    def updated(self, project: Project, columns: Mapping[str, Schema | None]) -> Outline:
        """The outline after a check. What a half-typed edit hides stays as it was. Raises `ProjectError`."""
        pipeline, scripts, diagnostics = project.loaded
        found = [
            OutlinedTable(id_, one.type, one.metadata.description or "", one.origin, _types(columns.get(id_)))
            for id_, one in pipeline.data_objects.items()
        ]
        for table in (table for script in scripts for table in script.tables.values()):
            types = {column.name: str(column.type) for column in table.columns}
            found.append(OutlinedTable(table.name, "table", table.doc or "", table.origin, types))
        tables = dict(self.tables) if errors_in(diagnostics) else {}
        for one in found:
            earlier = self.table(one.id)
            tables[one.sql_name.lower()] = one._replace(columns=earlier.columns) if earlier and not one.columns else one
        return Outline(pipeline, project.configuration.merged, tables, tuple(project.tree.find(".sql")))


def _types(schema: Schema | None) -> dict[str, str]:
    return {column.name: str(column.type) for column in schema or ()}


def _names_file(action: Element, name: str) -> bool:
    return any(block.optional_setting("file", str) == name for block in action.blocks())
