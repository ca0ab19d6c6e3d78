"""What a database table reports when rows that its cursor has passed are no longer as they were."""

from __future__ import annotations

from dataclasses import dataclass

from millpond.diagnostics import Origin
from millpond.engines import Frame, trees
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError


@dataclass(frozen=True)
class PassedRows:
    """One reading of a table, split by what its cursor can tell. The rest only the output can. None means no rows."""

    rest: Increment
    """The rows that are certainly new, and the cursor that comes after the whole reading."""
    changed: Frame | None
    """Holds every other row that is new or has been updated, and may hold unchanged ones."""
    top: Frame | None
    """Those of them whose ids the database may have used again, as no unchanged row is above them."""
    doubtful: Frame | None
    """Holds every other row whose key and value are new, and all rows that share a value with one."""
    gained: int | None
    """How many more rows are doubtful than had their values before, where that is known."""
    scope: trees.Node | None
    """The condition for having such a value, where a column holds it."""
    reused: Frame | None
    """New rows with values that the table had before, and lost. They are in none of the above."""
    has_lost_rows: bool
    """Rows may have been deleted or updated."""
    has_restarted: bool
    """So few rows are left as they were that a new row may have the key of an old one."""
    is_first_check: bool
    """The cursor had no checksums, so nothing says that any row has changed."""
    value: trees.Node
    """What grows."""
    key: list[str]
    """The table's primary key, as declared or as the database has it."""


class PassedRowsError(PastIsGoneError):
    """Rows below a table's cursor have come, gone or changed, or its values have begun again."""

    def __init__(self, id_: str, origin: Origin | None, passed: PassedRows) -> None:
        what = "has begun again" if passed.has_restarted else "has passed rows that are new or have changed"
        super().__init__(f"the incrementalOutputExpr of '{id_}' {what}", origin)
        self.passed = passed
