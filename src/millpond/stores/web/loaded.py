"""The part of an API's cursor that knows every loaded record, so that the whole list can be compared with it."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from millpond.stores.tracking.digest_blocks import DIGEST_BYTES, DIGEST_LETTERS
from millpond.stores.web.paging import Paging
from millpond.stores.web.record_file import RecordFile

_MOST_LAYOUTS = 1000
"""Records mostly have the same keys, so how those are spelled is worked out once."""


class LoadedRecords(NamedTuple):
    """What the list held when it was last read whole, and what has been loaded since."""

    blocks: dict[str, str]
    """A digest of each record. One that has come again with a change is there twice."""
    fields: list[str]
    """The keys that the digests cover, in lower case. A record does not change by gaining another."""
    compared_at: str
    paging: str
    """A digest of how the pages were followed, as another way may reach other records."""
    total_place: str | None
    """Where the API gives the number of all records, if a whole read has shown that it does."""

    @property
    def size(self) -> int:
        return sum(map(len, self.blocks.values())) // DIGEST_LETTERS

    def is_due(self, now: datetime, interval: timedelta, paging: Paging) -> bool:
        """Whether the whole list has to be compared again."""
        return abs(now - datetime.fromisoformat(self.compared_at)) >= interval or self.paging != paging_digest(paging)


def digests_of(file: RecordFile, fields: Sequence[str]) -> str:
    """A digest of each record in turn. A key that is null is as good as none."""

    @lru_cache(_MOST_LAYOUTS)
    def spelled(keys: tuple[str, ...]) -> list[str]:
        by_field = {key.lower(): key for key in keys}
        return [by_field.get(field, field) for field in fields]

    digests = bytearray()
    for record in file.records():
        digests += xxh3_64_digest(repr([*map(record.get, spelled(tuple(record)))]).encode())[:DIGEST_BYTES]
    return b64encode(digests).decode()


def paging_digest(paging: Paging) -> str:
    settings = (paging.by, paging.parameter, paging.path, paging.header, paging.start, paging.has_more_path)
    return xxh3_64_hexdigest(repr(settings).encode())
