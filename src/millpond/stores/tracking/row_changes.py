"""The rows by which a data object differs from an earlier version of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from millpond.engines import Engine, Frame
from millpond.stores.rows.difference import minus


class ChangedRows(NamedTuple):
    """The rows that came and those that went, or None where there are none. An updated row is in both."""

    added: Frame | None = None
    removed: Frame | None = None


def net_rows(engine: Engine, new: Frame | None, old: Frame | None) -> ChangedRows:
    """The changed rows, from those of the files that came and went. A file that was written again has many in both."""
    if not (new and old):
        return ChangedRows(new, old)
    added = engine.materialize(minus(engine, new, old))
    removed = engine.materialize(minus(engine, old, new))
    return ChangedRows(added if engine.count(added) else None, removed if engine.count(removed) else None)


class RowChanges(NamedTuple):
    """What metadata tells of the changed rows, and the way to read them."""

    size: int
    """About how many bytes of the data object were written anew, or taken away."""
    only_added: bool
    """It is known that no row went."""
    read: Callable[[], ChangedRows]
    """Raises `PastIsGoneError` if the rows that went can no longer be read."""
