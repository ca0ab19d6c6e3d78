"""Keys and values in Avro, whose schemas are in a registry."""

from __future__ import annotations

import io
from typing import Any

from millpond.diagnostics import RunError, import_extra
from millpond.sql import types as t
from millpond.stores.kafka.schema_registry import SchemaRegistry, frame_header, unframed
from millpond.stores.kafka.settings import KafkaTopicSettings
from millpond.stores.schema_files.avro import from_avro, to_avro
from millpond.stores.store import Lake


class AvroSide:
    """The keys or the values of a topic. Each record is read by the schema that it was written with."""

    def __init__(self, store: KafkaTopicSettings, side: str, lake: Lake) -> None:
        self._fastavro = import_extra("fastavro", extra="avro")
        self._registry = SchemaRegistry(store.connection(lake), lake.secrets)
        self._subject = f"{store.topic_name}-{side}"
        self._origin = store.origin_of(f"{side}_type")
        self._written_with: dict[int, Any] = {}
        self._read_as: Any = None
        self._header = b""
        self._write_as: Any = None

    def latest_type(self) -> t.DataType | None:
        """That of the subject's newest schema, to which older records are then resolved by Avro's rules."""
        if (schema := self._registry.latest(self._subject)) is None:
            return None
        try:
            type_ = from_avro(schema)
        except ValueError as error:
            raise RunError(f"cannot take columns from the subject {self._subject}: {error}", self._origin) from error
        self._read_as = self._fastavro.parse_schema(schema)
        return type_

    def decode(self, content: bytes) -> Any:
        """Raises `ValueError` for a bad record. A registry that cannot be reached is another error."""
        schema_id, payload = unframed(content)
        if schema_id not in self._written_with:
            schema = self._registry.by_id(schema_id)
            self._written_with[schema_id] = schema and self._fastavro.parse_schema(schema)
        if not (schema := self._written_with[schema_id]):
            raise ValueError(f"the registry has no schema {schema_id}")
        stream = io.BytesIO(payload)
        try:
            value = self._fastavro.schemaless_reader(stream, schema, self._read_as)
        except Exception as error:  # Damaged bytes surface as whatever the decoder trips over.
            raise ValueError(f"it cannot be read with schema {schema_id} ({type(error).__name__})") from None
        if stream.tell() < len(payload):
            raise ValueError(f"it is longer than schema {schema_id} says")
        return value

    def register(self, type_: t.StructType) -> None:
        """Prepares `encode` for values of this type."""
        schema = to_avro(type_, self._record_name())
        self._header = frame_header(self._registry.register(self._subject, schema))
        self._write_as = self._fastavro.parse_schema(schema)

    def _record_name(self) -> str:
        """The subject's own, as a schema of another name would not fit it."""
        latest = self._registry.latest(self._subject)
        if not isinstance(latest, dict) or "name" not in latest:
            return "record"
        namespace = "" if "." in latest["name"] else latest.get("namespace") or ""
        return f"{namespace}.{latest['name']}".lstrip(".")

    def encode(self, value: Any) -> bytes | None:
        if value is None:
            return None
        stream = io.BytesIO()
        stream.write(self._header)
        self._fastavro.schemaless_writer(stream, self._write_as, value)
        return stream.getvalue()
