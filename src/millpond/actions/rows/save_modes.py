"""An action's own say in how its output is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from millpond.diagnostics import Diagnostic
from millpond.model import Typed
from millpond.stores.change import SaveMode


class SaveModeOptions(Typed):
    kind: ClassVar[str] = "save mode options"

    @property
    def mode(self) -> SaveMode:
        return "Merge"


class SaveModeGenericOptions(SaveModeOptions):
    """Takes the place of the output's `saveMode`."""

    save_mode: SaveMode
    """What this action's write does to the rows that are there."""

    @property
    def mode(self) -> SaveMode:
        return self.save_mode


class SaveModeMergeOptions(SaveModeOptions):
    """Merges by primary key. Conditions are Spark SQL over `new`, the row that comes, and `existing`."""

    sql_settings = (
        "delete_condition update_condition update_existing_condition insert_condition insert_values_override "
        "additional_merge_predicate"
    )

    delete_condition: str | None = None
    """Deletes a matched row. If it looks only at `new`, such a row is not inserted either."""
    update_condition: str | None = None
    """Updates a matched row that is not deleted; without it, every one."""
    update_columns: tuple[str, ...] = ()
    """The columns that an update sets; without them, all."""
    update_existing_condition: str | None = None
    """Sets all columns of a matched row to which neither of those applies."""
    insert_condition: str | None = None
    """Inserts a row that has no match; without it, every one."""
    insert_columns_to_ignore: tuple[str, ...] = ()
    """Columns that an insert leaves out. A table gets no such column, so it can serve the conditions alone."""
    insert_values_override: Mapping[str, str] = {}
    """Columns with the expression that an insert gives them."""
    additional_merge_predicate: str | None = None
    """Must hold for every match: a stored row that it excludes would get a second one of its key, which is an error."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.update_existing_condition and not self.update_condition:
            message = "updateExistingCondition never applies: with no updateCondition, every matched row is updated"
            yield self.problem("update_existing_condition", message, "add an updateCondition", "warning")
