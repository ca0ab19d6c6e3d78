"""The settings of a Kafka topic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal

from millpond.diagnostics import Diagnostic, suggest
from millpond.model import Local, Secret, Settings
from millpond.sql import types as t
from millpond.stores.evolution import differences
from millpond.stores.kafka.connection import KafkaConnection
from millpond.stores.lake import Lake
from millpond.stores.schemas import read_schema
from millpond.stores.store import Ability, SaveMode, Store

Coding = Literal["String", "Binary", "Json", "Avro", "JsonSchemaRegistry", "AvroSchemaRegistry"]

SIDES = ("key", "value")

FACTS = {"topic": t.STRING, "partition": t.INT, "offset": t.BIGINT, "timestamp": t.TIMESTAMP, "timestampType": t.INT}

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
        "batch_read_max_offsets_per_task"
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
    """String, Binary or Json."""
    value_type: Coding = "String"
    """String, Binary or Json."""
    key_schema: str | None = None
    """The fields of a Json key, as DDL."""
    value_schema: str | None = None
    """The fields of a Json value, as DDL."""
    select_cols: tuple[str, ...] = SIDES
    """The columns to read, of key, value, topic, partition, offset, timestamp and timestampType."""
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
        """Json without a schema is read as its text."""
        schema = read_schema(self, f"{side}_schema", lake.pipeline) if self.coding(side) == "Json" else None
        return schema or (t.BINARY if self.coding(side) == "Binary" else t.STRING)

    def declared_schema(self, lake: Lake) -> t.Schema:
        types = {**{side: self.side_type(side, lake) for side in SIDES}, **FACTS}
        fields = (t.Field(name, types[name]) for name in self.select_cols if name in types)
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

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        for side in SIDES:
            if self.coding(side) not in ("String", "Binary", "Json"):
                hint = "read it as Binary, and decode it in a Python transformer"
                yield self.problem(f"{side}_type", f"Millpond lacks the type {self.coding(side)} for a {side}", hint)
        for name, only in (("startingOffsets", "earliest"), ("endingOffsets", "latest")):
            if (self.option(name) or only) != only:
                yield self.problem("options", f"{name} can only be {only}", "filter on offset or timestamp instead")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        self.connection(lake)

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
        if isinstance(given, t.StructType) and isinstance(wanted, t.StructType):
            found = [] if self.allow_schema_evolution else differences(given, wanted)
            return f"its {side} does not match {side}Schema: {'; '.join(found)}" if found else None
        is_nested = isinstance(given, t.StructType | t.ArrayType | t.MapType)
        fitting = {"Json": is_nested, "Binary": given == t.BINARY, "String": not is_nested and given != t.BINARY}
        is_fit = fitting.get(self.coding(side), True) or given in (t.VOID, t.UNKNOWN)
        return None if is_fit else f"its {side} is {given}, but {side}Type is {self.coding(side)}"
