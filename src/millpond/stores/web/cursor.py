"""The cursor of an API: the highest value that has been loaded, and digests of the records that may come again.

APIs differ in whether "since" includes the value itself, so a record at the cursor is known by its content. A cursor
of times stays behind the server's clock. That way neither a record dated in the future, nor one that changes while
the pages are being read, makes the next load pass over others.
"""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from xxhash import xxh3_64_hexdigest

from millpond.diagnostics import DataError, refuse_newer
from millpond.stores.store import Store
from millpond.stores.web.documents import MISSING, item_texts, plain_path, value_at
from millpond.stores.web.http import server_time
from millpond.stores.web.pages import ApiPage

VERSION = 1
_LAG = timedelta(minutes=1)
_WESTERNMOST_ZONE = timedelta(hours=12)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ID = re.compile(r"[0-9A-Za-z]+")


class CursorTracker:
    """Tells the new records of each page from those that were loaded before, and moves the cursor past them."""

    def __init__(self, store: Store, path: str, cursor: Any) -> None:
        if cursor:
            refuse_newer(cursor["version"], VERSION, f"the cursor in '{store.id}'")
        self._store = store
        self._path = plain_path(path)
        self.since: str | None = cursor["value"] if cursor else None
        self.loaded = frozenset(cursor["seen"] if cursor else ())
        self._floor = None if self.since is None else _order(self.since)
        self._value = self.since
        self._highest = self._floor
        self._at_highest = set(self.loaded)
        self._ahead: set[str] = set()
        self._began: datetime | None = None
        self._kind = None if self._floor is None else _kind(self._floor)

    def cursor(self) -> dict[str, Any]:
        """JSON that says how far the pages so far reach."""
        return {"version": VERSION, "value": self._value, "seen": sorted(self._at_highest | self._ahead)}

    def new_records(self, page: ApiPage) -> str:
        """The text of those records of a page that no earlier load has taken."""
        self._began = self._began or server_time(page.response)
        values = [value_at(record, self._path) for record in page.records]
        keys = [self._key(value, page) for value in values]
        if not keys:
            return ""
        self._advance(page.records, values, keys)
        floor = self._floor
        if not self.loaded and (floor is None or min(keys) >= floor):
            return page.text
        is_new = [
            (floor is None or key >= floor) and _digest(record) not in self.loaded
            for record, key in zip(page.records, keys, strict=True)
        ]
        if all(is_new):
            return page.text
        return ",".join(text for text, is_kept in zip(item_texts(page.text), is_new, strict=True) if is_kept)

    def _advance(self, records: list[Any], values: list[Any], keys: list[Any]) -> None:
        ceiling = self._ceiling(keys[0])
        top = max((key for key in keys if ceiling is None or key <= ceiling), default=None)
        if top is not None and (self._highest is None or top > self._highest):
            self._highest = top
            self._value = str(values[keys.index(top)])
            self._at_highest = set()
        for record, key in zip(records, keys, strict=True):
            if key == self._highest:
                self._at_highest.add(_digest(record))
            elif ceiling is not None and key > ceiling:
                self._ahead.add(_digest(record))

    def _ceiling(self, key: Any) -> datetime | None:
        """The latest time that had surely passed when the first page was made."""
        if not isinstance(key, datetime) or not self._began:
            return None
        passed = self._began - _LAG
        return passed if key.tzinfo else (passed - _WESTERNMOST_ZONE).astimezone(UTC).replace(tzinfo=None)

    def _key(self, value: Any, page: ApiPage) -> Any:
        if value is MISSING or value is None:
            problem = "a record has no value there"
        elif (key := _order(value)) is None:
            problem = "a value is no number, ISO date or time, or id"
        else:
            self._kind = self._kind or _kind(key)
            if _kind(key) == self._kind:
                return key
            problem = f"its values cannot be put in order, as one is {self._kind} and another {_kind(key)}"
        message = f"{self._store.id}, page {page.number}: column '{self._path}': {problem}"
        raise DataError(message, self._store.origin_of("incremental"), "choose a field that rises with every change")


def _order(value: Any) -> Any:
    """A value in the form in which it is compared. None if it has no order."""
    if not isinstance(value, str):
        return value if type(value) is int else None
    if _NUMBER.fullmatch(value):
        return Decimal(value)
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        return value if _ID.fullmatch(value) else None


def _kind(key: Any) -> str:
    if isinstance(key, datetime):
        return "a time with a zone" if key.tzinfo else "a time without a zone"
    return f"a text of {len(key)} characters" if isinstance(key, str) else "a number"


def _digest(record: Any) -> str:
    return xxh3_64_hexdigest(json.dumps(record, sort_keys=True).encode())
