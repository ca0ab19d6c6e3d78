"""The highest values that an API's cursor has reached, among which a record may still come late."""

from __future__ import annotations

import json
import re
import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_SECONDS = 3600
_RECORDS = 1000
_UNIX_UNITS = (1, 10**3, 10**6, 10**9)
_MOST_PLAIN_VALUES = 20
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ID = re.compile(r"[0-9A-Za-z]+")


class LookBack(NamedTuple):
    """How far below the highest value a record may still come, as of one read."""

    declared: int | None = None
    """Seconds for times, and records for other values."""
    now: datetime | None = None
    """By the server's clock."""

    @property
    def span(self) -> timedelta:
        return timedelta(seconds=_SECONDS if self.declared is None else self.declared)

    @property
    def records(self) -> int:
        return _RECORDS if self.declared is None else self.declared

    def is_recent_unix_time(self, key: Any) -> bool:
        if not self.now or isinstance(key, str | datetime):
            return False
        start, end = (self.now - self.span).timestamp(), self.now.timestamp() + _SECONDS
        return any(start * unit < key <= end * unit for unit in _UNIX_UNITS)


class Tie(NamedTuple):
    """The records that have one value."""

    spelling: str
    digests: set[str]


@dataclass
class RecentRecords:
    """All loaded records whose value is above a floor."""

    floor: str | None = None
    """A value as the API spelled it. None while no record has been let go."""
    ties: dict[Any, Tie] = field(default_factory=dict)
    """By their value, in the form in which it is compared."""

    @classmethod
    def from_json(cls, floor: str | None, stored: dict[str, list[str]] | str) -> RecentRecords:
        ties = json.loads(zlib.decompress(b64decode(stored))) if isinstance(stored, str) else stored
        return cls(floor, {order(value): Tie(value, set(digests)) for value, digests in ties.items()})

    def to_json(self) -> dict[str, list[str]] | str:
        """Many values are packed, as each commit holds them."""
        ties = {self.ties[key].spelling: sorted(self.ties[key].digests) for key in sorted(self.ties)}
        if len(ties) <= _MOST_PLAIN_VALUES:
            return ties
        return b64encode(zlib.compress(json.dumps(ties, separators=(",", ":")).encode())).decode()

    def digests(self) -> set[str]:
        return {digest for tie in self.ties.values() for digest in tie.digests}

    @property
    def highest(self) -> str | None:
        return self.ties[max(self.ties)].spelling if self.ties else None

    def add(self, key: Any, value: Any, digest: str) -> None:
        self.ties.setdefault(key, Tie(str(value), set())).digests.add(digest)

    def trim(self, settled: datetime | None, look_back: LookBack) -> None:
        """Raises the floor past what no record can come before any more, and past what the look-back leaves."""
        keys = sorted(self.ties)[:-1]
        count = sum(len(self.ties[key].digests) for key in keys)
        for key in keys:
            size = len(self.ties[key].digests)
            is_time = isinstance(key, datetime)
            is_within = is_time or count <= look_back.records or look_back.is_recent_unix_time(key)
            if is_within and ((size > 1 and not is_time) or self._has_room_before(key, settled)):
                break
            self.floor = self.ties.pop(key).spelling
            count -= size

    def has_room(self, settled: datetime | None) -> bool:
        """Whether a record may still come between the floor and the highest value."""
        return len(self.ties) > 1 or any(self._has_room_before(key, settled) for key in self.ties)

    def _has_room_before(self, key: Any, settled: datetime | None) -> bool:
        if isinstance(key, datetime):
            return settled is None or key > settled
        return isinstance(key, str) or key != int(key) or key > order(self.floor or "0") + 1


def order(value: Any) -> Any:
    """A value in the form in which it is compared. None if it has no order."""
    if not isinstance(value, str):
        return value if type(value) is int else None
    if _NUMBER.fullmatch(value):
        return Decimal(value)
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        return value if _ID.fullmatch(value) else None
