"""The interface through which an action's rows reach one output, and the writer for the plain save modes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

from millpond.actions.rows import saving
from millpond.actions.rows.saving import WriteResult
from millpond.actions.step import Step
from millpond.engines import Frame, trees
from millpond.sql.types import Schema
from millpond.stores.change import SaveMode
from millpond.stores.store import Contents
from millpond.stores.tables.base import refuse_missing_columns


class Writer(ABC):
    """Writes transformed rows to one output: by a save mode, as a merge, or as a history or an upsert."""

    def output_rows(self, step: Step, frame: Frame) -> Frame:
        """Gives the transformed rows the columns that are stored. It reads no data, and raises the mistakes it sees."""
        return frame

    def delete_condition(self, frame: Frame) -> trees.Node | None:
        """A condition that holds for the transformed rows that only announce a deletion, if there can be any."""
        return None

    @abstractmethod
    def table_schema(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        """The columns that the output will have after the write, given those of `output_rows`."""

    @abstractmethod
    def write(self, step: Step, contents: Contents, frame: Frame, quarantined: Mapping[str, Frame]) -> WriteResult:
        """Stages the transformed rows, without publishing. `quarantined` has the rows that constraints took out."""


class SaveModeWriter(Writer):
    """Appends or overwrites the rows as they are. It serves every save mode but Merge."""

    def __init__(self, mode: SaveMode) -> None:
        self._mode: SaveMode = mode

    def table_schema(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        if self._mode in ("Error", "Ignore") and contents.exists:
            return contents.columns() or schema
        replacing = saving.replaces_everything(step, contents.store, self._mode)
        written = contents.accept(schema, replacing=replacing)
        # Only a run knows whether an overwrite of partitions will replace them all.
        if not replacing and (self._mode == "Append" or step.context.phase == "Exec"):
            refuse_missing_columns(contents, schema, written)
        return written

    def write(self, step: Step, contents: Contents, frame: Frame, quarantined: Mapping[str, Frame]) -> WriteResult:
        return saving.save(step, contents, frame, self._mode)
