"""How many of an API's records have been loaded. If its list has more behind the cursor, some were missed."""

from __future__ import annotations

from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from millpond.diagnostics.wording import counted
from millpond.stores.store import Store
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.web.paging import Paging


class Tally(NamedTuple):
    """A part of the cursor."""

    loaded: int
    """A record that has come again with a change counts twice, so the list may well have fewer."""
    total_place: str | None
    """Where the API gives the number of all records, if a whole read has shown that it does."""
    paging: str
    """A digest of how the pages were followed, as another way may reach other records."""

    def refuse_missed(self, store: Store, passed: int) -> None:
        """Raises if more records lie behind the cursor than were loaded. A write by key then takes the whole list."""
        if passed > self.loaded:
            message = (
                f"'{store.id}' has {counted(passed - self.loaded, 'more record')} behind its cursor than were loaded (a"
                " greater incrementalLookBack catches the next ones; verifyPassedRows = false goes on without them)"
            )
            raise PastIsGoneError(message, store.origin)


def paging_digest(paging: Paging) -> str:
    settings = (paging.by, paging.parameter, paging.path, paging.header, paging.start, paging.has_more_path)
    return xxh3_64_hexdigest(repr(settings).encode())
