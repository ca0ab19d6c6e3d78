"""The connectors `kafka` and `upsert-kafka`, for records in JSON, in Avro with a registry, and from Debezium."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from millpond import sql
from millpond.model import ActionMetadata, Connection, DataObject, Element
from millpond.model.settings import SettingOrigins
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, MADE, RETRACTED, SortKey
from millpond.sql.flink.expressions import over
from millpond.sql.flink.streams import END_OF_TIME
from millpond.sql.flink.terms import fill
from millpond.sql.flink.versions import windowed
from millpond.sql.trees import Node, column, member, own
from millpond.sqrl.actions import Plan
from millpond.sqrl.connectors.connector import Connector, as_declared, select
from millpond.sqrl.declarations import Declaration, place_of
from millpond.sqrl.exports import GONE, ROWS, ExportAction
from millpond.sqrl.modules import ScriptFiles
from millpond.sqrl.units import delta_table
from millpond.stores.kafka.settings import BAD_RECORD

_KEY_CODINGS = {"json": "Json", "flexible-json": "Json", "avro-confluent": "AvroSchemaRegistry", "raw": "String"}
_VALUE_CODINGS = {
    "json": "Json",
    "flexible-json": "Json",
    "avro-confluent": "AvroSchemaRegistry",
    "debezium-json": "DebeziumJson",
}
_METADATA = ("timestamp", "topic", "partition", "offset")
_OWN_PROPERTIES = ("bootstrap.servers", "group.id", "auto.offset.reset", "isolation.level", "enable.auto.commit")
_MOST_PARTITIONS = 2**16


class Kafka(Connector):
    """Reads or writes a topic."""

    known = (
        *("topic", "format", "value.format", "key.format", "key.fields", "value.fields-include", "properties.*"),
        *("scan.startup.mode", "scan.topic-partition-discovery.interval", "scan.bounded.mode", "*json.*"),
        *("scan.deser-failure.handler", "scan.deser-failure.topic", "avro*", "value.avro*", "key.avro*"),
    )

    def __init__(self, declaration: Declaration, id_: str, files: ScriptFiles) -> None:
        super().__init__(declaration, id_, files)
        self.has_keys = self.name.startswith("upsert")
        self.delivery = "upsert log" if self.has_keys else "log"
        if self.has_keys and not declaration.key:
            raise self.table.at.error(f"the connector {self.name} needs a PRIMARY KEY")
        self._value_coding = _VALUE_CODINGS[self.choice(["value.format", "format"], list(_VALUE_CODINGS))]
        self._is_debezium = self._value_coding == "DebeziumJson"
        if self._is_debezium and (self.has_keys or not declaration.key):
            raise self.table.at.error("the format debezium-json needs the connector kafka and a PRIMARY KEY")
        listed = [name.strip() for name in (self.option("key.fields") or "").split(";") if name.strip()]
        names = declaration.key if self.has_keys else listed
        columns = {x.name: x for x in declaration.physical}
        if unknown := [name for name in names if name not in columns]:
            raise place_of(declaration, "key.fields").error(f"the key names an unknown column '{unknown[0]}'")
        self._key = [columns[name] for name in names]
        self._key_coding = _KEY_CODINGS[self.choice(["key.format"], list(_KEY_CODINGS), "json")] if names else "Binary"
        self._is_raw = self._key_coding == "String"
        if self._is_raw and [x.type.kind for x in self._key] != ["STRING"]:
            raise place_of(declaration, "key.format").error("a raw key is supported only for one STRING column")
        excludes_key = self.choice(["value.fields-include"], ["ALL", "EXCEPT_KEY"], "ALL") == "EXCEPT_KEY"
        self._value = [x for x in columns.values() if not (excludes_key and x in self._key)]

    def store(self, *, written: bool) -> DataObject:
        given = [name.removeprefix("properties.") for name in self.table.options if name.startswith("properties.")]
        options = {name: self.option(f"properties.{name}") for name in given if name not in _OWN_PROPERTIES}
        brokers = self.required("properties.bootstrap.servers")
        connection = {"type": "KafkaConnection", "brokers": brokers, "options": options}
        self.element(Connection, connection | self._registry())
        settings: dict[str, Any] = {
            "type": "KafkaTopicDataObject",
            "topicName": self.required("topic"),
            "connectionId": self.id,
            "valueType": self._value_coding,
            "valueSchema": sql.spark_ddl(f.schema(self._value)),
            "keyType": self._key_coding,
            "selectCols": ["key", "value", *_METADATA, *(["operation"] if self._is_debezium else [])],
            "skipBadRecords": self._skips_bad_records(),
        }
        if self._dead_letter_topic() and not written:
            settings |= {"skipBadRecords": False, "quarantineId": f"{self.id}-bad"}
        if self._key and not self._is_raw:
            settings["keySchema"] = sql.spark_ddl(f.schema(self._key))
        return self.element(DataObject, settings, "topic")

    def _dead_letter_topic(self) -> str | None:
        handler = self.choice(["scan.deser-failure.handler"], ["none", "log", "kafka"], "none")
        return self.required("scan.deser-failure.topic") if handler == "kafka" else None

    def for_bad_records(self, feed: str) -> list[Element]:
        if not (topic := self._dead_letter_topic()):
            return []
        origin = place_of(self.declaration, "scan.deser-failure.topic").origin
        settings = {"type": "KafkaTopicDataObject", "topicName": topic, "connectionId": self.id}
        sink = self.element(
            DataObject, {**settings, "keyType": "Binary", "valueType": "Binary"}, "scan.deser-failure.topic"
        )
        sink = sink.model_copy(update={"id": f"{self.id}-failures"})
        bad = delta_table(f"{self.id}-bad", origin)
        if self.is_unbounded:
            bad = bad.model_copy(update={"save_mode": "Append"})
        memory = delta_table(f"{sink.id}-sent", origin)
        values = {side: member(column(BAD_RECORD), side) for side in ("key", "value")}
        export = ExportAction(
            id=f"export-{sink.id}",
            type="ExportAction",
            written=SettingOrigins(origin),
            metadata=ActionMetadata.model_construct(feed=feed),
            input_ids=(bad.id,),
            output_ids=(sink.id, memory.id),
            query=Plan({"": select(bad.id.lower(), {**values, ARRIVAL: self.position()})}, definition=("bad records",)),
            delivery="log",
        )
        return [bad, sink, memory, export]

    def _registry(self) -> dict[str, Any]:
        """The settings of the connection that name a schema registry."""
        if "AvroSchemaRegistry" not in (self._key_coding, self._value_coding):
            return {}

        def spellings(*names: str) -> list[str]:
            return [f"{side}avro-confluent.{name}" for name in names for side in ("", "value.", "key.")]

        settings: dict[str, Any] = {"schemaRegistry": self.required(*spellings("url", "schema-registry.url"))}
        if login := self.option(*spellings("basic-auth.user-info")):
            user, _, password = login.partition(":")
            settings["schemaRegistryAuthMode"] = {"type": "BasicAuthMode", "user": user, "password": password}
        elif token := self.option(*spellings("bearer-auth.token")):
            settings["schemaRegistryAuthMode"] = {"type": "TokenAuthMode", "token": token}
        return settings

    def _skips_bad_records(self) -> bool:
        switches = (self.option(name) or "" for name in self.table.options if name.endswith(".ignore-parse-errors"))
        return "true" in map(str.lower, switches) or self.option("scan.deser-failure.handler") == "log"

    def rows(self) -> dict[str, exp.Query]:
        self.refuse_metadata(*_METADATA)
        self.choice(["scan.startup.mode"], ["earliest-offset", "group-offsets"], "earliest-offset")
        arrival = self.position()
        has_value = fill("$0 IS NOT NULL", column("value"))
        values = {x.name: as_declared(self._field(x), x.type) for x in self.declaration.stored}
        key: list[Node] = [column("key")]
        if self._is_debezium:
            has_value = fill("$0 <> 'd'", column("operation"))
            key = [member(column("value"), name) for name in self.declaration.key]
        elif not self.has_keys:
            return {"_read": select(self.id.lower(), {**values, ARRIVAL: arrival}, has_value)}
        # A delete, or a record with no value, removes its key, and so all that came before it.
        made = arrival
        if self.is_unbounded:  # These steps then read its log, which has the arrivals of records and of their batches.
            arrival = column(ARRIVAL)
            made = column(MADE)
        backwards = [SortKey("", descending=True).node(own(arrival))]
        next_delete = windowed(fill("min(if($0, $1, $2))", has_value, END_OF_TIME, made), over(key, backwards))
        records = select(self.id.lower(), {**values, ARRIVAL: arrival, MADE: made, RETRACTED: next_delete})
        kept = {name: column(name) for name in (*values, ARRIVAL)}
        if self.is_unbounded:  # Closed windows and joined rows still need the versions from before a delete.
            kept |= {MADE: column(MADE), RETRACTED: column(RETRACTED)}
            test = fill("$0 < $1", column(MADE), column(RETRACTED))
        else:
            test = fill("$0 = $1", column(RETRACTED), END_OF_TIME)
        return {"_records": records, "_read": select("_records", kept, test)}

    def position(self) -> Node:
        return fill("$0 * $1 + $2", column("offset"), _MOST_PARTITIONS, column("partition"))

    def _field(self, given: f.FlinkColumn) -> Node:
        if definition := self.declaration.metadata.get(given.name):
            return column(str(definition.metadata))
        if given in self._value:
            return member(column("value"), given.name)
        return column("key") if self._is_raw else member(column("key"), given.name)

    def encoding(self) -> exp.Query:
        def record(columns: Sequence[f.FlinkColumn]) -> Node:
            return fill("named_struct($*)", *(part for x in columns for part in (own(x.name), column(x.name))))

        sides = {"value": fill("CASE WHEN NOT $0 THEN $1 END", column(GONE), record(self._value))}
        if self._key:
            sides["key"] = column(self._key[0].name) if self._is_raw else record(self._key)
        return select(ROWS, sides)
