"""Brings the partition values of a Delta table to one form, whichever tool or engine wrote them."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from millpond.sql.types import BOOLEAN, DOUBLE, FLOAT, INTEGERS, TIMESTAMP, TIMESTAMP_NTZ, DataType, DecimalType, Field
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of

_SIX_PLACES = re.compile(r".*\.\d{6}")


class PartitionNormalizer:
    """Turns the partition values of files into those that `Contents.partitions` gives."""

    def __init__(self, columns: Sequence[Field], time_zone: str) -> None:
        self._columns = columns
        self._time_zone = time_zone
        self._keys: dict[tuple[tuple[str, str | None], ...], str] = {}

    def values(self, partition: PartitionValues) -> PartitionValues:
        """A file's values, in the order of the table's partition columns."""
        folded = {name.lower(): text for name, text in partition.items()}
        values = {}
        for column in self._columns:
            text = folded.get(column.name.lower())
            if text and column.type == TIMESTAMP:
                with suppress(ValueError):
                    text = _local_text(datetime.fromisoformat(text), ZoneInfo(self._time_zone))
            values[column.name] = text
        return values

    def key(self, partition: PartitionValues) -> str:
        """The key of a file's partition in a version."""
        given = tuple(partition.items())
        if given not in self._keys:
            self._keys[given] = key_of(self.values(partition))
        return self._keys[given]


def logged_partition_text(text: str, type_: DataType, time_zone: str) -> str | None:
    """A partition value of any writer, as we would log it. One from before its column got this type may not parse."""
    with suppress(ValueError, ArithmeticError):
        if type_ == TIMESTAMP:
            instant = datetime.fromisoformat(text)
            # With no offset it is in the writer's zone: the session's for Spark, UTC for delta-rs, which pads it.
            zone = UTC if _SIX_PLACES.fullmatch(text) else ZoneInfo(time_zone)
            return partition_text(instant.replace(tzinfo=instant.tzinfo or zone))
        if type_ == TIMESTAMP_NTZ:
            return partition_text(datetime.fromisoformat(text))
        if type_ == DOUBLE:
            return partition_text(float(text))
        if type_ == FLOAT:
            return partition_text(struct.unpack("f", struct.pack("f", float(text)))[0])
        if type_ in INTEGERS:
            return str(int(text))
        if isinstance(type_, DecimalType):
            return format(Decimal(text), f".{type_.scale}f")
    return text.lower() if type_ == BOOLEAN else text


def lacks_zone(text: str) -> bool:
    """Whether a logged timestamp depends on its writer's time zone."""
    with suppress(ValueError):
        return not (_SIX_PLACES.fullmatch(text) or datetime.fromisoformat(text).tzinfo)
    return False


def partition_text(value: Any) -> str | None:
    """A partition value as a Delta log writes it."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    return None if value is None else str(value)


def _local_text(instant: datetime, zone: ZoneInfo) -> str | None:
    """An instant as local time, with an offset only in the hour that comes twice."""
    time = instant.astimezone(zone)
    is_ambiguous = time.replace(fold=1 - time.fold).utcoffset() != time.utcoffset()
    return time.isoformat(" ") if is_ambiguous else partition_text(time.replace(tzinfo=None))
