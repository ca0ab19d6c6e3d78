"""One spelling for a partition of a Delta table, whichever tool or engine wrote its values."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from millpond.sql.types import DOUBLE, FLOAT, TIMESTAMP, TIMESTAMP_NTZ, DecimalType, Field
from millpond.stores.selection import PartitionValues
from millpond.stores.tables.delta.log import partition_text
from millpond.stores.versions import key_of


class Spelling:
    """Spells the partition values of files as `Contents.partitions` gives them."""

    def __init__(self, columns: Sequence[Field], time_zone: str, physical_names: Mapping[str, str]) -> None:
        self._columns = columns
        self._time_zone = time_zone
        self._physical_names = physical_names
        self._keys: dict[tuple[tuple[str, str | None], ...], str] = {}

    def values(self, partition: PartitionValues) -> PartitionValues:
        """A file's values, in the order of the table's partition columns."""
        folded = {name.lower(): text for name, text in partition.items()}
        values = {}
        for column in self._columns:
            physical = self._physical_names.get(column.name, column.name)
            text = folded.get(physical.lower()) or folded.get(column.name.lower())
            values[column.name] = self._text(text, column) if text else None
        return values

    def key(self, partition: PartitionValues) -> str:
        """The key of a file's partition in a version."""
        given = tuple(partition.items())
        if given not in self._keys:
            self._keys[given] = key_of(self.values(partition))
        return self._keys[given]

    def _text(self, text: str, column: Field) -> str | None:
        if column.type == TIMESTAMP:
            return _local_text(datetime.fromisoformat(text), ZoneInfo(self._time_zone))
        if column.type == TIMESTAMP_NTZ:
            return partition_text(datetime.fromisoformat(text))
        if column.type == DOUBLE:
            return partition_text(float(text))
        if column.type == FLOAT:
            return partition_text(struct.unpack("f", struct.pack("f", float(text)))[0])
        if isinstance(column.type, DecimalType):
            return format(Decimal(text), f".{column.type.scale}f")
        return text


def _local_text(instant: datetime, zone: ZoneInfo) -> str | None:
    """An instant as local time, with an offset only in the hour that comes twice."""
    time = instant.replace(tzinfo=instant.tzinfo or UTC).astimezone(zone)
    is_ambiguous = time.replace(fold=1 - time.fold).utcoffset() != time.utcoffset()
    return time.isoformat(" ") if is_ambiguous else partition_text(time.replace(tzinfo=None))
