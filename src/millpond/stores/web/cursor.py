"""The cursor of an API: the highest values that have been loaded, and digests of their records.

A record can come late, with a value that the cursor has reached or passed. So a load asks from further back wherever
there is room for one, and knows what it has loaded by its content. A cursor of times also stays behind the server's
clock, so that a record which is dated in the future hides no others.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from millpond.diagnostics import DataError, refuse_newer
from millpond.stores.store import Store
from millpond.stores.web.documents import MISSING, item_texts, value_at
from millpond.stores.web.http import server_time
from millpond.stores.web.recent import LookBack, RecentRecords, order
from millpond.stores.web.seams import ApiPage

VERSION = 4
"""Versions before 4 have no digests of all loaded records, and no identity in any."""
_IDENTITY_LETTERS = 12
_CONTENT_LETTERS = 16
_LAG = timedelta(minutes=1)
_NEAR_FUTURE = timedelta(days=1)
_WESTERNMOST_ZONE = timedelta(hours=12)


class Since(NamedTuple):
    """Where a load starts."""

    value: str | None = None
    is_floor: bool = False
    """The records that have this very value are not needed."""
    repeats: int = 0
    """How many of the needed ones have been loaded before."""
    ignores_limit: bool = False
    """All records are needed, also beyond the most that one load may take."""


class _Group(NamedTuple):
    """The records of one read that have one identity."""

    value: Any
    has_key: bool
    texts: dict[str, str]
    """By digest."""


def opened(cursor: Any, store: Store) -> dict[str, Any]:
    """A stored cursor, or the lack of one, in today's format."""
    empty: dict[str, Any] = {"floor": None, "recent": {}, "ahead": [], "has_room": False, "sends_ties": None}
    if not cursor:
        return empty
    refuse_newer(cursor["version"], VERSION, f"the cursor in '{store.id}'")
    if cursor["version"] > 1:
        return dict(cursor)
    recent = {} if cursor["value"] is None else {cursor["value"]: cursor["seen"]}
    return {**empty, "floor": cursor["value"], "recent": recent, "ahead": cursor["seen"]}


class CursorTracker:
    """Tells the new records of one read from those that were loaded before, and moves the cursor past them."""

    def __init__(
        self,
        store: Store,
        path: str,
        key: Sequence[str],
        cursor: dict[str, Any],
        look_back: int | None,
        *,
        from_floor: bool = False,
    ) -> None:
        """`key` is in lower case, and `cursor` is one that `opened` gave."""
        self.late: list[str] = []
        """After `late_ties`, the text of each new record that is older than a loaded one."""
        self.edited: list[str] = []
        """That of each record that may be a loaded one with a change."""
        self.tied: list[str] = []
        """That of each unchanged record which only its fields tell from one of those."""
        self.edits_have_keys = True
        self._key_fields = key
        self._store = store
        self._look_back = LookBack(look_back)
        self._size_to_trim = 0
        self._path = path
        self._fields = set(cursor.get("fields") or ())
        """The keys, in lower case, by which a record is known. It does not come again for a change in another."""
        self._seen_fields: set[str] = set()
        self._before = RecentRecords.from_json(cursor["floor"], cursor["recent"])
        self._recent = RecentRecords.from_json(cursor["floor"], cursor["recent"])
        self._highest = order(self._before.highest)
        self._floor = order(self._before.floor)
        self._peak = cursor.get("peak") or self._before.highest
        """The highest loaded value that is not far in the future, though it may be too fresh for the cursor."""
        self._late_below = order(self._peak)
        self._was_ahead = bool(cursor["ahead"])
        loaded = self._before.digests().union(cursor["ahead"])
        self._contents = {digest[-_CONTENT_LETTERS:] for digest in loaded}
        self._known: dict[str, set[str]] = {}
        """The digests of the loaded records, by identity."""
        for digest in loaded:
            self._known.setdefault(digest[:-_CONTENT_LETTERS], set()).add(digest)
        self._sends_ties: bool | None = cursor["sends_ties"]
        """Whether the API takes "since" as "from" and not as "after", once that has shown."""
        self._is_second_read = from_floor
        is_floor = (from_floor or cursor["has_room"] or self._sends_ties is False) and self._floor != self._highest
        self.since = Since(self._before.floor if is_floor else self._before.highest, is_floor, len(loaded))
        self._ahead: set[str] = set()
        self._sent_again: dict[str, _Group] = {}
        """By known identity."""
        self._settled: datetime | None = None
        self._kind = None if self._highest is None else _kind(self._highest)

    @property
    def may_lack_ties(self) -> bool:
        """Whether the API may have held back records that have the very value which it was asked for."""
        is_unique = self._path == "id"
        return not (self.since.is_floor or self._sends_ties or is_unique) and self._floor != self._highest

    def cursor(self) -> dict[str, Any]:
        """JSON that says how far the pages so far reach."""
        self._recent.trim(self._settled, self._look_back)
        return {
            "version": VERSION,
            "floor": self._recent.floor,
            "recent": self._recent.to_json(),
            "peak": self._peak,
            "ahead": sorted(self._ahead),
            "has_room": self._recent.has_room(self._settled),
            "sends_ties": self._sends_ties,
            "fields": sorted(self._fields or {*map(str.lower, self._seen_fields)}),
        }

    def new_records(self, page: ApiPage) -> str:
        """The text of those records of a page that no earlier load has taken."""
        self._look_back = self._look_back._replace(now=self._look_back.now or server_time(page.response))
        values = [value_at(record, self._path) for record in page.records]
        keys = [self._key(value, page) for value in values]
        if not keys:
            return ""
        self._advance(page.records, values, keys)
        self._raise_peak(values, keys)
        if not self._was_ahead and (self._highest is None or min(keys) > self._highest):
            return page.text
        if order(self.since.value) in keys:
            self._sends_ties = True
        elif self._is_second_read and self._highest in keys:
            self._sends_ties = False
        records = zip(item_texts(page.text), page.records, keys, strict=True)
        return ",".join(text for text, record, key in records if self._is_new(text, record, key))

    def late_ties(self) -> str:
        """After the last page: the text of the records that have joined known ones with the same key and value.

        An unknown record is new if all of those have come again. Otherwise it may be one of them, and is `edited`.
        """
        texts: list[str] = []
        for identity, (key, has_key, sent) in self._sent_again.items():
            unknown = [text for digest, text in sent.items() if digest not in self._known[identity]]
            if self._known[identity] <= sent.keys():
                (self.late if self._is_late(key) else texts).extend(unknown)
            elif unknown:
                self.edited += unknown
                self.tied += [text for digest, text in sent.items() if digest in self._known[identity]]
                self.edits_have_keys &= has_key
                if key in self._recent.ties:
                    self._recent.ties[key].digests.difference_update(self._known[identity] - sent.keys())
        return ",".join(texts)

    @property
    def sent_again(self) -> list[str]:
        """The text of each record that has come with the key and value of a loaded one, and is no new one."""
        groups = self._sent_again.items()
        return [
            *(text for id_, one in groups for digest, text in one.texts.items() if digest in self._known[id_]),
            *self.edited,
        ]

    def _is_late(self, key: Any) -> bool:
        return self._late_below is not None and bool(key < self._late_below)

    def _raise_peak(self, values: list[Any], keys: list[Any]) -> None:
        limit = self._time_before(-_NEAR_FUTURE, keys[0])
        peak = max((key for key in keys if not limit or key <= limit), default=None)
        if peak is not None and (self._peak is None or peak > order(self._peak)):
            self._peak = str(values[keys.index(peak)])

    def take_if_passed(self, record: Any) -> bool:
        """After the last page: counts a record from another read as loaded, unless the next load will be sent it."""
        value = value_at(record, self._path)
        if (key := order(value)) is None or _kind(key) != self._kind:
            return True
        if self._reached is None or key > self._reached:
            return False
        self._remember(key, value, record, order(self._recent.floor))
        return True

    @cached_property
    def _reached(self) -> Any:
        return order(self._recent.highest)

    def _remember(self, key: Any, value: Any, record: Any, floor: Any) -> None:
        if floor is None or key > floor or key in self._recent.ties:
            self._recent.add(key, value, self._digest(record))

    def _digest(self, record: dict[str, Any]) -> str:
        """One of its key and its value, which is its identity, and one of its fields."""
        identity = repr([value_at(record, self._path), self._key_of(record)])
        if self._fields:
            record = {key: value for key, value in record.items() if key.lower() in self._fields}
        else:
            self._seen_fields.update(record)
        content = json.dumps(record, sort_keys=True)
        return xxh3_64_hexdigest(identity.encode())[:_IDENTITY_LETTERS] + xxh3_64_hexdigest(content.encode())

    def _key_of(self, record: dict[str, Any]) -> list[Any]:
        return [value for field in self._key_fields for name, value in record.items() if name.lower() == field]

    def _is_new(self, text: str, record: Any, key: Any) -> bool:
        if key != self._highest and self._floor is not None and key <= self._floor:
            return False
        digest = self._digest(record)
        if (identity := digest[:-_CONTENT_LETTERS]) not in self._known:
            is_new = digest[-_CONTENT_LETTERS:] not in self._contents
            if is_new and self._is_late(key):
                self.late.append(text)
            return is_new and not self._is_late(key)
        self._sent_again.setdefault(identity, _Group(key, bool(self._key_of(record)), {})).texts[digest] = text
        return False

    def _advance(self, records: list[Any], values: list[Any], keys: list[Any]) -> None:
        ceiling = self._time_before(_LAG, keys[0])
        self._settled = self._time_before(self._look_back.span, keys[0])
        # Of the times that have settled, only two can matter: as the highest value, and as the floor.
        least = sorted({key for key in keys if self._settled and key <= self._settled})[-2:][:1]
        floor = order(self._recent.floor)
        for record, value, key in zip(records, values, keys, strict=True):
            if least and key < least[0]:
                continue
            if ceiling and key > ceiling:
                self._ahead.add(self._digest(record))
            else:
                self._remember(key, value, record, floor)
        if len(self._recent.ties) >= self._size_to_trim:  # To sort them for each page would take quadratic time.
            self._recent.trim(self._settled, self._look_back)
            self._size_to_trim = 2 * len(self._recent.ties)

    def _time_before(self, span: timedelta, key: Any) -> datetime | None:
        """The latest time that surely lay so far back when the first page was made. None if the key is no time."""
        if not isinstance(key, datetime) or not self._look_back.now:
            return None
        passed = self._look_back.now - span
        return passed if key.tzinfo else (passed - _WESTERNMOST_ZONE).astimezone(UTC).replace(tzinfo=None)

    def _key(self, value: Any, page: ApiPage) -> Any:
        if value is MISSING or value is None:
            problem = "a record has no value there"
        elif (key := order(value)) is None:
            problem = "a value is no number, ISO date or time, or id"
        else:
            self._kind = self._kind or _kind(key)
            if _kind(key) == self._kind:
                return key
            problem = f"its values cannot be put in order, as one is {self._kind} and another {_kind(key)}"
        message = f"{self._store.id}, page {page.number}: column '{self._path}': {problem}"
        raise DataError(message, self._store.origin_of("incremental"), "choose a field that rises with every change")


def _kind(key: Any) -> str:
    if isinstance(key, datetime):
        return "a time with a zone" if key.tzinfo else "a time without a zone"
    return f"a text of {len(key)} characters" if isinstance(key, str) else "a number"
