"""The three ways in which a derived table takes in the changed rows of its inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from millpond.sql.logical.folding import Fold
from millpond.sql.logical.grouping import GroupKeys
from millpond.stores.tracking.row_changes import RowChanges


@dataclass(frozen=True)
class IncrementPlan:
    """With neither a fold nor a grouping, what the query gives for the added rows is appended."""

    changes: Mapping[str, RowChanges]
    """By changed input. In a forecast, it lacks those that are yet to be written."""
    appended: frozenset[str] = frozenset()
    """The inputs of which the added rows are enough to read, outside the groups that are replaced."""
    fold: Fold | None = None
    grouping: GroupKeys | None = None

    @property
    def only_appends(self) -> bool:
        return self.fold is None and self.grouping is None

    @property
    def description(self) -> str:
        """What a run's line calls it."""
        if self.fold:
            return "new rows folded in"
        if self.grouping:
            return f"changed groups of {', '.join(self.grouping.columns)}"
        return "new rows appended"
