"""Copies rows from one data object to another."""

from __future__ import annotations

from collections.abc import Iterator

from millpond.actions.modes.base import ExecutionMode
from millpond.actions.rows.base import OneToOneAction
from millpond.actions.rows.save_modes import SaveModeMergeOptions, SaveModeOptions
from millpond.diagnostics import Diagnostic
from millpond.model import Unavailable
from millpond.stores.change import SaveMode
from millpond.stores.store import Store


class CopyAction(OneToOneAction):
    """Reads one data object, applies the transformers, and writes another under its save mode."""

    ignored_settings = "save_mode_options delete_data_after_read agent_id"

    save_mode_options: SaveModeOptions | None = None
    """Takes the place of the output's `saveMode`, and holds the options of a merge."""
    delete_data_after_read: bool = False
    """Delete the files that were read, once their rows are published."""
    agent_id: str | None = None
    """SDLB's remote execution, which Millpond lacks."""

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        if self.agent_id:
            yield self.problem(
                "agent_id", "Millpond has no agents", "remove this, and run where the data can be reached"
            )

    @property
    def mode(self) -> ExecutionMode | None:
        if not self.delete_data_after_read:
            return self.execution_mode
        from millpond.actions.modes.file_move import DeleteAfterRead

        return DeleteAfterRead.model_construct(written=self.written, inner=self.execution_mode)

    def save_mode(self, store: Store) -> SaveMode:
        options = self.save_mode_options
        if options and not isinstance(options, Unavailable) and store.id == self.output_id:
            return options.mode
        return store.mode

    def merge_options(self, store: Store) -> SaveModeMergeOptions | None:
        options = self.save_mode_options
        return options if isinstance(options, SaveModeMergeOptions) and store.id == self.output_id else None
