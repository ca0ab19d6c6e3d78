"""What an action tells about its inputs and outputs. Execution modes need no more of it than this."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar

from millpond.model import Action
from millpond.stores.change import SaveMode
from millpond.stores.store import Ability, Lake, Store


class LakeAction(Action):
    """An action that knows how it uses its data objects: which are the main ones, and how it writes each output."""

    needs_of_inputs: ClassVar[Ability] = "read rows"
    needs_of_outputs: ClassVar[Ability] = "write rows"
    keeps_history: ClassVar[bool] = False
    """Its output holds a past that cannot be computed again."""

    @property
    def takes_whole_snapshots(self) -> bool:
        """Whether it takes whatever partitions it reads for a complete snapshot, and closes every other key."""
        return False

    @property
    def notes_last_seen(self) -> bool:
        """Whether it stores when it last saw each row, so that even the same input changes its output."""
        return False

    @property
    def time_between_loads(self) -> timedelta:
        """The least step of the reference time by which a second load in one run can follow the first."""
        return timedelta()

    @property
    def recursive_inputs(self) -> Sequence[str]:
        """The outputs that it also reads, as they were before it ran."""
        return ()

    @property
    def filtered_inputs(self) -> list[str]:
        """The inputs that partition values and the execution mode narrow."""
        return [id_ for id_ in self.inputs if id_ not in self.unfiltered_inputs]

    @property
    def declared_main_input(self) -> str | None:
        """The input that the project names as the main one, if it does."""
        return None

    @property
    def declared_main_output(self) -> str | None:
        """The output that the project names as the main one, if it does."""
        return None

    def main_input(self, lake: Lake) -> str:
        """The input whose partition values count: the declared one, or the one with the most partition columns."""
        return self.declared_main_input or _most_partitioned(lake, self.filtered_inputs or self.inputs)

    def main_output(self, lake: Lake) -> str:
        """The output that execution modes compare with, chosen like the main input."""
        return self.declared_main_output or _most_partitioned(lake, self.declared_outputs)

    def save_mode(self, store: Store) -> SaveMode:
        """The save mode in which it writes one of its outputs."""
        return store.mode

    def appends(self, store: Store) -> bool:
        """Whether it appends to this output."""
        return self.save_mode(store) == "Append"

    def appends_any(self, lake: Lake) -> bool:
        """Whether it appends to any of its declared outputs."""
        return any(self.appends(lake.store(id_)) for id_ in self.declared_outputs)

    def replaces(self, store: Store) -> bool:
        """Whether it overwrites this output, or partitions of it."""
        return self.save_mode(store).startswith("Overwrite")


def _most_partitioned(lake: Lake, ids: Sequence[str]) -> str:
    """The data object with the most partition columns, and the last of them on a tie."""
    return max(reversed(ids), key=lambda id_: len(lake.store(id_).partition_columns))
