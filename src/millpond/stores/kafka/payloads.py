"""From the bytes of one key or value to the shape of its type, with text for each innermost value."""

from __future__ import annotations

import json
from base64 import b64encode
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from millpond.sql import types as t
from millpond.stores.kafka.debezium import change_of
from millpond.stores.kafka.settings import KafkaTopicSettings
from millpond.stores.store import Lake

_FORMAT_NAMES = {"String": "UTF-8", "AvroSchemaRegistry": "Avro", "DebeziumJson": "a change event of Debezium"}


class SideReader:
    """Reads the keys or the values of a topic."""

    def __init__(self, store: KafkaTopicSettings, side: str, lake: Lake) -> None:
        self.side = side
        self.coding = store.coding(side)
        self.type = store.side_type(side, lake)
        """`UNKNOWN` if the registry is to give it, and has no schema yet."""
        self._avro = None
        if self.coding == "AvroSchemaRegistry":
            from millpond.stores.kafka.avro import AvroSide

            self._avro = AvroSide(store, side, lake)
            if self.type == t.UNKNOWN:
                self.type = self._avro.latest_type() or t.UNKNOWN

    def read(self, content: bytes | None) -> tuple[Any, str | None]:
        """The shaped value and, for a change event, its operation. Raises `ValueError` for a bad record."""
        if content is None or self.coding == "Binary":
            return content, None
        try:
            return self._read(content)
        except (ValueError, RecursionError) as error:
            cause = "it holds other bytes" if isinstance(error, UnicodeError) else error
            expected = _FORMAT_NAMES.get(self.coding, "the declared JSON")
            raise ValueError(f"the {self.side} is not {expected}; {cause}") from None

    def _read(self, content: bytes) -> tuple[Any, str | None]:
        operation = None
        if self._avro:
            value = self._avro.decode(content)
        else:
            if self.coding == "JsonSchemaRegistry":
                from millpond.stores.kafka.schema_registry import unframed

                _, content = unframed(content)
            if self.type == t.STRING:
                return content.decode(), None
            value = json.loads(content.decode(), parse_float=_Number)
        if isinstance(self.type, t.StructType):
            if self.coding == "DebeziumJson":
                operation, value = change_of(value, self.type)
            if isinstance(value, dict) and value and not any(map(self.type.find, value)):
                raise ValueError(f"it has none of the fields of {self.side}Schema")
        return _shaped(value, self.type, self.side), operation


class _Number(NamedTuple):
    """With its digits as they were written."""

    text: str


def _shaped(value: Any, type_: t.DataType, path: str) -> Any:
    if value is None:
        return None
    if isinstance(type_, t.StructType) and isinstance(value, dict):
        folded = {key.lower(): inner for key, inner in value.items()}
        return {name: _shaped(folded.get(name.lower()), inner, f"{path}.{name}") for name, inner in type_}
    if isinstance(type_, t.MapType) and isinstance(value, dict):
        return [(key.encode(), _shaped(inner, type_.value, f"{path}[]")) for key, inner in value.items()]
    if isinstance(type_, t.ArrayType) and isinstance(value, list):
        return [_shaped(inner, type_.element, f"{path}[]") for inner in value]
    if isinstance(type_, t.StructType | t.MapType | t.ArrayType):
        raise ValueError(f"{path} is not {'an array' if isinstance(type_, t.ArrayType) else 'an object'}")
    if isinstance(value, datetime) and type_ == t.TIMESTAMP_NTZ:
        value = value.replace(tzinfo=None)  # Flink writes its local times as Avro's instants, in UTC.
    # Encoded here, so that half of a surrogate pair is the fault of one record and not of its batch.
    return (_text(value) if isinstance(value, str | bytes | date | time | UUID) else _json(value)).encode()


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_json, value))}]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.text if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False, default=_text)
