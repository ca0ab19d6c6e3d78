"""The version of a data object, partition by partition, and the changes between two versions."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from millpond.stores.selection import PartitionValues

Version = Mapping[str, str]
"""By the key of each partition, a token that only the store understands, and that changes with the partition's rows."""

WHOLE = "{}"
"""The key of the only partition of a data object that has no partition columns."""


class Changes(NamedTuple):
    """The partitions in which a data object differs from an earlier version, by their keys."""

    added: Sequence[str] = ()
    changed: Sequence[str] = ()
    removed: Sequence[str] = ()
    only_grew: bool = False
    """It is known that the changed partitions still have all their earlier rows."""
    restored: bool = False
    """A rollback or another tool has returned the table to a version before the earlier one."""


def key_of(values: PartitionValues) -> str:
    """A partition's values as a key for JSON. The columns keep their order, in lower case."""
    return json.dumps({name.lower(): value for name, value in values.items()}, separators=(",", ":"))


def values_of(key: str) -> PartitionValues:
    """Reads what `key_of` gave."""
    values: PartitionValues = json.loads(key)
    return values


def compare(now: Version, since: Version) -> Changes:
    """The changes, for a store whose tokens are equal just when the rows are."""
    return Changes(
        added=[key for key in now if key not in since],
        changed=[key for key, token in now.items() if since.get(key, token) != token],
        removed=[key for key in since if key not in now],
    )
