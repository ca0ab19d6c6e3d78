"""The rows by which a data object differs from an earlier version of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from millpond.engines import Frame


class ChangedRows(NamedTuple):
    """The rows that came and those that went, or None where there are none. An updated row is in both."""

    added: Frame | None = None
    removed: Frame | None = None


class RowChanges(NamedTuple):
    """What metadata tells of the changed rows, and the way to read them."""

    size: int
    """About how many bytes of the data object were written anew, or taken away."""
    only_added: bool
    """It is known that no row went."""
    read: Callable[[], ChangedRows]
    """Raises `PastIsGoneError` if the rows that went can no longer be read."""
