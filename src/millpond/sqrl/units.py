"""What each table of a script will be in the pipeline. Only the units that something needs are built."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from millpond.diagnostics import Diagnostic, Origin
from millpond.model import ActionMetadata, Element, Metadata
from millpond.model.graph import reachable
from millpond.model.settings import SettingOrigins
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import Stored, Translated
from millpond.sql.types import Schema
from millpond.sqrl.actions import Plan, ScriptAction
from millpond.sqrl.script import ScriptTable
from millpond.stores.tables.base import Table as TableSettings
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject
from millpond.stores.views import view_name

WAREHOUSE = "warehouse"
"""The folder of the tables that scripts define."""


@dataclass(eq=False)
class Unit:
    """What makes one data object."""

    reads: Sequence[str]
    build: Callable[[], Iterable[Element]]
    table: ScriptTable | None = None
    lacking: Sequence[Diagnostic] = ()
    is_wanted: bool = False
    """It has a visible name, so it is built even if nothing reads it."""
    is_folder: bool = False
    """It is the table of a folder that is not monitored, and so holds what the folder's files hold now."""


@dataclass
class Units:
    taken: set[str]
    """The names in SQL of all data objects and actions."""
    feed: str
    read_outside: Container[str] = ()
    """The data objects that actions other than this script's read."""
    by_id: dict[str, Unit] = field(default_factory=dict)

    def new_id(self, name: str) -> str:
        """Ids have to differ in more than letter case, and names in scripts need not."""
        plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name.replace(".", "-"))
        id_ = plain
        number = 1
        while view_name(id_) in self.taken:
            number += 1
            id_ = f"{plain}-{number}"
        self.taken.add(view_name(id_))
        return id_

    def table(
        self,
        table: ScriptTable,
        plan: Plan,
        inputs: Sequence[str],
        logs: Sequence[str] = (),
        kind: type[ScriptAction] = ScriptAction,
    ) -> list[Element]:
        id_ = table.data_object
        action = kind(
            id=id_,
            type="ScriptAction",
            written=SettingOrigins(table.origin),
            metadata=ActionMetadata.model_construct(feed=self.feed, description=table.doc),
            input_ids=tuple(inputs),
            output_id=id_,
            query=plan,
            logs=tuple(logs),
        )
        return [delta_table(id_, table.origin, table.doc), action]

    def add_plain_copy(self, id_: str, table: ScriptTable) -> None:
        """Without the columns that keep the order, which would end up in an action's output, or count as changes."""
        source = table.data_object
        columns = (exp.column(column.name, quoted=True) for column in table.columns)
        query = exp.select(*columns).from_(exp.table_(source.lower(), quoted=True))
        plan = Plan({"": query}, {source: table.stored}, definition=(table.columns,))
        self.by_id[source] = Unit([], list)  # Holds its place in the order of definition, ahead of the copy.
        self.by_id[id_] = Unit([source], partial(self.table, replace(table, data_object=id_), plan, [source]))

    def needed(self, roots: Iterable[str]) -> list[str]:
        """The ids of these units and of all that they read, in the order of their definition."""
        found = set(reachable(roots, self._reads))
        return [id_ for id_ in self.by_id if id_ in found]

    def folders_behind(self, ids: Iterable[str]) -> list[str]:
        """The tables of folders that these tables come from, and whose rows go when their files are cleared away."""
        found = reachable(ids, lambda id_: self.by_id[id_].reads if id_ in self.by_id else ())
        return sorted(id_ for id_ in found if id_ in self.by_id and self.by_id[id_].is_folder)

    def _reads(self, id_: str) -> list[str]:
        unit = self.by_id.get(id_)
        if not unit:
            return []
        relationships = unit.table.relationships.values() if unit.table else ()
        return [*unit.reads, *(read for function in relationships for read in function.reads)]


def delta_table(id_: str, origin: Origin | None, doc: str | None = None, folder: str = "") -> DeltaLakeTableDataObject:
    return DeltaLakeTableDataObject.model_construct(**delta_settings(id_, origin, doc, folder))  # type: ignore[arg-type]


def delta_settings(id_: str, origin: Origin | None, doc: str | None = None, folder: str = "") -> dict[str, object]:
    return {
        "id": id_,
        "type": "DeltaLakeTableDataObject",
        "written": SettingOrigins(origin),
        "metadata": Metadata.model_construct(description=doc),
        "path": f"{WAREHOUSE}/{folder or id_}",
        "table": TableSettings.model_construct(name=id_),
        "allow_schema_evolution": True,
        "allow_missing_columns": ("*",),
    }


def stored_schema(stored: Stored) -> Schema:
    return f.schema((*stored.shape.columns, *stored.shape.extra))


def schemas_read(translated: Translated) -> Mapping[str, Schema]:
    return {id_: stored_schema(stored) for id_, stored in translated.reads.items()}
