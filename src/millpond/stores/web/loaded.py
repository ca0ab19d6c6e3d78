"""The part of an API's cursor that knows every loaded record, so that the whole list can be compared with it."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from millpond.stores.tracking.digest_blocks import DIGEST_BYTES, DIGEST_LETTERS, as_array
from millpond.stores.web.paging import Paging
from millpond.stores.web.record_file import RecordFile

ENTRY_LETTERS = 2 * DIGEST_LETTERS
"""A record's entry is a digest of its key, and one of its fields."""
_MOST_LAYOUTS = 1000
"""Records mostly have the same keys, so how those are spelled is worked out once."""


class LoadedRecords(NamedTuple):
    """What the list held when it was last read whole, and what has been loaded since."""

    blocks: dict[str, str]
    """The entry of each record. Of those with one key, the one in the highest block is the newest."""
    key: Sequence[str]
    fields: Sequence[str]
    """What the entries cover, both in lower case."""
    listed: int
    """How many records the list has at most, unless some were missed."""
    compared_at: str
    paging: str
    """A digest of how the pages were followed, as another way may reach other records."""
    total_place: str | None
    """Where the API gives the number of all records, if a whole read has shown that it does."""
    checksum: str | None = None
    """Of the records that the last whole read listed, unless others have been loaded since."""

    @property
    def entries(self) -> str:
        return "".join(self.blocks[name] for name in sorted(self.blocks, key=int))

    def is_like(self, other: LoadedRecords) -> bool:
        """Whether two whole reads have found the same."""
        return self._replace(compared_at=other.compared_at) == other

    def is_due(self, now: datetime, interval: timedelta, paging: Paging) -> bool:
        """Whether the whole list has to be compared again."""
        return abs(now - datetime.fromisoformat(self.compared_at)) >= interval or self.paging != paging_digest(paging)


class PassedRecords(NamedTuple):
    """Records that the cursor has passed, and that may not have been loaded as they are."""

    late: RecordFile
    """Those whose key is new."""
    changed: RecordFile
    """The others that are not known."""
    tied: RecordFile
    """Where there are no keys, the known records that share a value with one of those."""
    unsure: RecordFile
    """Likewise, the other known records, if any may have been replaced meanwhile."""
    has_keys: bool
    has_lost_rows: bool = True
    is_first_check: bool = False
    may_be_new: bool = False
    """Whether records with new keys are among the `changed` ones."""


def entries_of(file: RecordFile, key: Sequence[str], fields: Sequence[str]) -> str:
    """The entry of each record in turn. A field that is null is as good as none."""

    @lru_cache(_MOST_LAYOUTS)
    def spelled(names: tuple[str, ...]) -> list[list[str]]:
        by_field = {name.lower(): name for name in names}
        return [[by_field.get(field, field) for field in part] for part in (key, fields)]

    digests = bytearray()
    for record in file.records():
        for names in spelled(tuple(record)):
            digests += _hash([*map(record.get, names)])
    return b64encode(digests).decode()


def checksum(entries: str) -> str:
    """It does not depend on their order."""
    import numpy as np

    return xxh3_64_hexdigest(np.sort(as_array(entries)[1::2]).tobytes())


def digest_of(values: list[object]) -> str:
    """One half of an entry."""
    return b64encode(_hash(values)).decode()


def _hash(values: list[object]) -> bytes:
    return xxh3_64_digest(repr(values).encode())[:DIGEST_BYTES]


def paging_digest(paging: Paging) -> str:
    settings = (paging.by, paging.parameter, paging.path, paging.header, paging.start, paging.has_more_path)
    return xxh3_64_hexdigest(repr(settings).encode())
