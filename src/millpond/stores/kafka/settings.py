"""The settings of a Kafka topic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from millpond.diagnostics import Diagnostic, suggest
from millpond.model import Local, Secret, Settings
from millpond.model.settings import SettingOrigins
from millpond.quality.constraints import Constraint
from millpond.sql import types as t
from millpond.stores.change import SaveMode
from millpond.stores.columns.evolution import differences
from millpond.stores.columns.schemas import read_schema
from millpond.stores.kafka.connection import KafkaConnection
from millpond.stores.store import Ability, Lake, Store
from millpond.stores.web.network import address_problems

Coding = Literal["String", "Binary", "Json", "Avro", "JsonSchemaRegistry", "AvroSchemaRegistry", "DebeziumJson"]

SIDES = ("key", "value")

FACTS = {
    "topic": t.STRING,
    "partition": t.INT,
    "offset": t.BIGINT,
    "timestamp": t.TIMESTAMP,
    "timestampType": t.INT,
    "operation": t.STRING,
}

BAD_RECORD = "badRecord"
_BAD_RECORD_FIELDS = {"reason": t.STRING, "partition": t.INT, "offset": t.BIGINT, "key": t.BINARY, "value": t.BINARY}
BAD_RECORD_TYPE = t.StructType(tuple(t.Field(*pair) for pair in _BAD_RECORD_FIELDS.items()))

_OWN_OPTIONS = ("failondataloss", "startingoffsets", "endingoffsets", "maxoffsetspertrigger", "minpartitions")


class DatePartitionColumn(Settings):
    """A partition column that follows from each record's timestamp."""

    ignored_settings = "time_unit"

    col_name: str
    """Its name."""
    time_format: str = "yyyyMMdd"
    """The pattern of its values."""
    time_unit: str = "days"
    """Accepted; the pattern says how long a partition is."""
    time_zone: str | None = None
    """The zone in which its periods begin; without it, that of SQL."""
    include_current_partition: bool = False
    """Count the period that has not ended among the partitions."""


class KafkaTopicSettings(Store):
    """All of a KafkaTopicDataObject but opening it, so that the code which reads and writes it can depend on this."""

    ignored_settings = (
        "topic_name connection_id options allow_schema_evolution batch_read_consecutive_partitions_as_ranges "
        "batch_read_max_offsets_per_task skip_bad_records quarantine_id"
    )
    reading_settings = "select_cols date_partition_col"
    schema_settings = "key_schema value_schema"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "read increments"})
    keeps_marks: ClassVar[bool] = True
    can_be_replaced: ClassVar[bool] = False

    topic_name: Local
    """The topic, which must exist."""
    connection_id: str
    """A KafkaConnection."""
    key_type: Coding = "String"
    """String, Binary, Json, AvroSchemaRegistry or, only for reading, JsonSchemaRegistry."""
    value_type: Coding = "String"
    """As `keyType` or, only for reading, DebeziumJson, which gives the changed row."""
    key_schema: str | None = None
    """The fields of a key, as DDL. Without it, Json is read as text, and Avro by the registry's schema."""
    value_schema: str | None = None
    """The fields of a value, likewise. For DebeziumJson, the columns of the table."""
    select_cols: tuple[str, ...] = SIDES
    """The columns to read, of key, value, topic, partition, offset, timestamp, timestampType and operation."""
    skip_bad_records: bool = False
    """Leave out a record that cannot be decoded, or that has a value which its type cannot hold."""
    quarantine_id: str | None = None
    """A data object that takes such records instead, with their bytes and the reason in the column `badRecord`."""
    date_partition_col: DatePartitionColumn | None = None
    """Adds a partition column."""
    options: Mapping[str, Secret] = {}
    """As the connection's. With `failOnDataLoss = false`, records that expire unread are no error."""
    allow_schema_evolution: bool = False
    """Let a Json key or value be written with other fields than its schema has."""
    batch_read_consecutive_partitions_as_ranges: bool = False
    """Accepted; it only tunes Spark's tasks."""
    batch_read_max_offsets_per_task: int | None = None
    """Accepted; it only tunes Spark's tasks."""

    def model_post_init(self, context: Any) -> None:
        """A quarantine for bad records is that of a constraint, so that it is checked and written as any other."""
        if self.quarantine_id:
            value = self._value("quarantine_id", ())
            written = SettingOrigins(self.origin_of("quarantine_id"), {"quarantine_id": value} if value else None)
            readable = Constraint(
                written=written, name="readable", expression=f"{BAD_RECORD} is null", quarantine_id=self.quarantine_id
            )
            object.__setattr__(self, "constraints", (readable, *self.constraints))

    @property
    def tolerates_bad_records(self) -> bool:
        return self.skip_bad_records or bool(self.quarantine_id)

    @property
    def column_names(self) -> Sequence[str]:
        """Those of its rows, but for a partition column."""
        return (*self.select_cols, BAD_RECORD) if self.quarantine_id else self.select_cols

    @property
    def mode(self) -> SaveMode:
        return "Append"

    @property
    def partition_columns(self) -> Sequence[str]:
        return (self.date_partition_col.col_name,) if self.date_partition_col else ()

    @property
    def is_drained(self) -> bool:
        return True

    def address(self, lake: Lake) -> str:
        brokers = sorted(broker.strip().lower() for broker in self.connection(lake).brokers.split(","))
        return f"kafka://{','.join(brokers)}/{self.topic_name}"

    def coding(self, side: str) -> Coding:
        return self.key_type if side == "key" else self.value_type

    def option(self, name: str) -> str | None:
        return next((value.name for key, value in self.options.items() if key.lower() == name.lower()), None)

    def settings(self, lake: Lake) -> dict[str, str]:
        client_options = {name: value for name, value in self.options.items() if name.lower() not in _OWN_OPTIONS}
        return self.connection(lake).settings(lake, client_options)

    def connection(self, lake: Lake) -> KafkaConnection:
        connection = lake.connection(self, KafkaConnection)
        assert connection
        return connection

    def side_type(self, side: str, lake: Lake) -> t.DataType:
        """Json without a schema is read as its text. That of Avro is `UNKNOWN`, as only the registry has it."""
        coding = self.coding(side)
        if coding in ("String", "Binary"):
            return t.BINARY if coding == "Binary" else t.STRING
        schema = read_schema(self, f"{side}_schema", lake.pipeline)
        return schema or (t.UNKNOWN if coding == "AvroSchemaRegistry" else t.STRING)

    def declared_schema(self, lake: Lake) -> t.Schema | None:
        return self.columns_with({side: self.side_type(side, lake) for side in SIDES})

    def columns_with(self, sides: Mapping[str, t.DataType]) -> t.Schema | None:
        """Its columns, given the types of its key and value. None if one of them is not known."""
        types = {**sides, **FACTS, BAD_RECORD: BAD_RECORD_TYPE}
        fields = [t.Field(name, types[name]) for name in self.column_names if name in types]
        if any(field.type == t.UNKNOWN for field in fields):
            return None
        return t.Schema((*fields, *(t.Field(name, t.STRING) for name in self.partition_columns)))

    def problems(self) -> Iterator[Diagnostic]:
        if not self.select_cols:
            yield self.problem("select_cols", "selectCols names no column")
        for index, name in enumerate(self.select_cols):
            if name not in (known := (*SIDES, *FACTS)):
                hint = suggest(name, known, listing="there are")
                yield Diagnostic(f"a record has no '{name}'", self.origin_of("select_cols", index), hint)
        for side in SIDES:
            if getattr(self, f"{side}_schema") and self.coding(side) in ("String", "Binary"):
                yield self.problem(
                    f"{side}_schema", f"a {self.coding(side)} {side} has no schema", f"set {side}Type = Json"
                )
        if self.skip_bad_records and self.quarantine_id:
            yield self.problem("skip_bad_records", "skipBadRecords and quarantineId exclude each other", "keep one")
        yield from self._debezium_problems()

    def _debezium_problems(self) -> Iterator[Diagnostic]:
        has_operation = "operation" in self.select_cols
        if self.key_type == "DebeziumJson":
            yield self.problem("key_type", "a key is no change event", "set keyType = Json")
        if self.value_type != "DebeziumJson":
            if has_operation:
                yield self.problem(
                    "select_cols", "only a change event has an operation", "set valueType = DebeziumJson"
                )
        elif not self.value_schema:
            yield self.problem("value_type", "DebeziumJson needs a valueSchema", "declare the columns of the table")
        elif not has_operation:
            message = "without its operation, a deleted row would look like a new one"
            yield self.problem("select_cols", message, "set selectCols = [value, operation, offset]")

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        for side in SIDES:
            if self.coding(side) == "Avro":
                hint = "use AvroSchemaRegistry, or read it as Binary and decode it in a Python transformer"
                yield self.problem(f"{side}_type", f"Millpond lacks the type {self.coding(side)} for a {side}", hint)
        for name, only in (("startingOffsets", "earliest"), ("endingOffsets", "latest")):
            if (self.option(name) or only) != only:
                yield self.problem("options", f"{name} can only be {only}", "filter on offset or timestamp instead")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        connection = self.connection(lake)
        if side := next((side for side in SIDES if self.coding(side) == "AvroSchemaRegistry"), None):
            if connection.schema_registry:
                yield from address_problems(connection, "schema_registry", connection.schema_registry)
            else:
                yield self.problem(f"{side}_type", f"the connection '{connection.id}' names no schemaRegistry")
        if self.quarantine_id and self.id in lake.pipeline.writers:
            hint = "read the topic through a second data object, and set quarantineId there"
            yield self.problem("quarantine_id", f"'{self.id}' is written, and only reading finds bad records", hint)

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        hint = "select a key and a value, as in: select id as key, to_json(struct(*)) as value"
        if others := [name for name in schema.names if name.lower() not in SIDES]:
            yield Diagnostic(f"cannot write '{self.id}': a record has no place for '{others[0]}'", self.origin, hint)
        elif not schema.find("value"):
            yield Diagnostic(f"cannot write '{self.id}': the rows have no column 'value'", self.origin, hint)
        for side in SIDES:
            if (field := schema.find(side)) and (problem := self._side_problem(lake, side, field.type)):
                yield self.problem(f"{side}_type", f"cannot write '{self.id}': {problem}")

    def _side_problem(self, lake: Lake, side: str, given: t.DataType) -> str | None:
        wanted = self.side_type(side, lake)
        coding = self.coding(side)
        if coding in ("DebeziumJson", "JsonSchemaRegistry") and given != t.VOID:
            return f"{coding} can only be read"
        if coding == "AvroSchemaRegistry" and given not in (t.VOID, t.UNKNOWN) and (problem := _avro_problem(given)):
            return f"its {side} cannot be Avro: {problem}"
        if isinstance(given, t.StructType) and isinstance(wanted, t.StructType):
            found = [] if self.allow_schema_evolution else differences(given, wanted)
            return f"its {side} does not match {side}Schema: {'; '.join(found)}" if found else None
        is_nested = isinstance(given, t.StructType | t.ArrayType | t.MapType)
        fitting = {"Json": is_nested, "Binary": given == t.BINARY, "String": not is_nested and given != t.BINARY}
        is_fit = fitting.get(self.coding(side), True) or given in (t.VOID, t.UNKNOWN)
        return None if is_fit else f"its {side} is {given}, but {side}Type is {self.coding(side)}"


def _avro_problem(type_: t.DataType) -> str | None:
    from millpond.stores.schema_files.avro import to_avro

    if not isinstance(type_, t.StructType):
        return f"it is {type_}, and not a struct"
    try:
        to_avro(type_)
    except ValueError as error:
        return str(error)
    return None
