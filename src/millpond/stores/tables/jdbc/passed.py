"""What a database table reports when it has rows that its cursor has passed, and may never have delivered."""

from __future__ import annotations

from dataclasses import dataclass

from millpond.diagnostics import Origin
from millpond.engines import Frame
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError


@dataclass(frozen=True)
class PassedRows:
    """One reading of a whole table, split at its cursor."""

    rows: Frame
    """The rows that the cursor has passed. Only the output can tell which of them have been loaded."""
    gained: int
    """At most so many of them are new."""
    has_restarted: bool
    """The values have begun again, so a new row may have the key of an old one."""
    column: str | None
    """The column that grows, unless that is an expression."""
    rest: Increment
    """The rows that are certainly new, and the cursor that comes after the whole table."""


class PassedRowsError(PastIsGoneError):
    """A table has gained rows below its cursor, or its values have begun again."""

    def __init__(self, id_: str, origin: Origin | None, passed: PassedRows) -> None:
        what = "has begun again" if passed.has_restarted else "has already passed some new rows"
        super().__init__(f"the incrementalOutputExpr of '{id_}' {what}", origin)
        self.passed = passed
