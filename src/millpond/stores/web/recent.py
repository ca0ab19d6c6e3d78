"""The highest values that an API's cursor has reached, among which a record may still come late."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

MOST_RECORDS = 1000
"""How many are kept below the highest value."""
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ID = re.compile(r"[0-9A-Za-z]+")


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
    def from_json(cls, floor: str | None, ties: dict[str, list[str]]) -> RecentRecords:
        return cls(floor, {order(value): Tie(value, set(digests)) for value, digests in ties.items()})

    def to_json(self) -> dict[str, list[str]]:
        return {tie.spelling: sorted(tie.digests) for tie in self.ties.values()}

    @property
    def highest(self) -> str | None:
        return self.ties[max(self.ties)].spelling if self.ties else None

    def add(self, key: Any, value: Any, digest: str) -> None:
        self.ties.setdefault(key, Tie(str(value), set())).digests.add(digest)

    def trim(self, settled: datetime | None) -> None:
        """Raises the floor past what no record can come before any more, and past what there is no room for."""
        keys = sorted(self.ties)[:-1]
        count = sum(len(self.ties[key].digests) for key in keys)
        for key in keys:
            size = len(self.ties[key].digests)
            may_grow = size > 1 and not isinstance(key, datetime)
            if count <= MOST_RECORDS and (may_grow or self._has_room_before(key, settled)):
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
