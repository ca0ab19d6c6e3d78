"""The connectors `print` and `blackhole`."""

from __future__ import annotations

import sys
from typing import ClassVar

from millpond.engines import Frame, trees
from millpond.model import DataObject
from millpond.model.settings import SettingOrigins
from millpond.sql.flink.terms import fill
from millpond.sqrl.connectors.connector import Connector, Delivery
from millpond.stores.change import Change, SaveMode
from millpond.stores.store import Ability, Contents, Lake, Staged, Store
from millpond.stores.tracking.marks import Mark


class PrintDataObject(Store):
    """Standard output. Each row is a line of JSON, after a label."""

    ignored_settings = "save_mode"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"write rows"})

    label: str | None = None
    save_mode: SaveMode = "Append"

    @property
    def mode(self) -> SaveMode:
        return self.save_mode

    def open(self, lake: Lake) -> Contents:
        return _Output(self, lake)


class _Output(Contents):
    store: PrintDataObject

    @property
    def exists(self) -> bool:
        return True

    def stage(self, change: Change) -> Staged:
        return _Lines(self, self.lake.engine.materialize(change.rows))


class _Lines(Staged):
    def __init__(self, output: _Output, rows: Frame) -> None:
        self._output = output
        self._rows = rows

    def written(self) -> Frame:
        return self._rows

    def after(self) -> Contents:
        return self._output

    def publish(self, mark: Mark | None) -> None:
        engine = self._output.lake.engine
        label = self._output.store.label
        columns = map(trees.column, self._rows.schema.names)
        line = fill("concat($0, to_json(struct($*)), '\\n')", f"{label}> " if label else "", *columns)
        for batch in engine.to_arrow(engine.select(self._rows, trees.named(line, "line"))):
            sys.stdout.writelines(batch.column(0).to_pylist())


class BlackHole(Connector):
    """A sink that keeps nothing."""

    delivery: Delivery = "log"

    def store(self, *, written: bool) -> DataObject | None:
        if not written:
            raise self.table.at.error(f"the connector {self.name} cannot be read from")
        return None


class Print(BlackHole):
    """A sink that prints its rows."""

    known = ("print-identifier",)

    def store(self, *, written: bool) -> DataObject:
        super().store(written=written)
        where = SettingOrigins(self.table.at.origin)
        return PrintDataObject(id=self.id, type="PrintDataObject", label=self.option("print-identifier"), written=where)
