"""What a database table or an API reports when rows that its cursor has passed are no longer as they were."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from millpond.diagnostics import Origin
from millpond.engines import Frame, trees
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError


@dataclass(frozen=True)
class PassedRows:
    """One reading of a source, split by what its cursor can tell. The rest only the output can. None means no rows."""

    rest: Increment
    """The rows that are certainly new, and the cursor that comes after the whole reading."""
    value: trees.Node | None = None
    """What grows, if the rows have it."""
    key: Sequence[str] = ()
    """The source's primary key, as declared or as the source has it."""
    late: Frame | None = None
    """Further rows that are certainly new, but may be older than loaded ones."""
    neighbours: Frame | None = None
    """Holds every row that is newer than one of those. None means the whole source."""
    changed: Frame | None = None
    """Holds every other row that is new or has been updated, and may hold unchanged ones."""
    updated: Frame | None = None
    """Those of them that have certainly changed under their key and value, or share a checksum with such a row."""
    unchanged: Frame | None = None
    """Those of them that were given before just as they are, and are there only to be compared."""
    doubtful: Frame | None = None
    """Holds every other row whose key and value are new and, with no key, all rows that share a value with one."""
    gained: int | None = None
    """How many more rows are doubtful than had their values before, where that is known."""
    scope: trees.Node | None = None
    """The condition for having such a value, where a column holds it."""
    reused: Frame | None = None
    """New rows with values that the source had before, and lost. They are in none of the above."""
    has_lost_rows: bool = False
    """Rows may have been deleted or updated."""
    has_restarted: bool = False
    """So few rows are left as they were that a new row may have the key of an old one."""
    is_first_check: bool = False
    """The cursor had no checksums, so nothing says that any row has changed."""


class PassedRowsError(PastIsGoneError):
    """Rows behind a cursor may have come, gone or changed, or its values have begun again."""

    def __init__(self, cursor: str, origin: Origin | None, passed: PassedRows) -> None:
        """`cursor` names it, as the start of a sentence."""
        what = "has begun again" if passed.has_restarted else "has passed rows that are new or have changed"
        super().__init__(f"{cursor} {what}", origin)
        self.passed = passed
