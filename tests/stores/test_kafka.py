"""On librdkafka's mock cluster, which has no TLS, no SASL and no controller."""

import io
import json
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import fastavro
import pytest
from scratch_project import day

from millpond.model import Secrets

JSON = 'valueType = Json, valueSchema = "id int, price decimal(20,2)", selectCols = [value]'


def consume(lake, kafka, topic="", mode="KafkaStateIncrementalMode", target="saveMode = Append", connection=""):
    lake.configure(f"""
        connections.cluster {{ type = KafkaConnection, brokers = "{kafka[0]}"
          {connection}
        }}
        dataObjects.src {{ type = KafkaTopicDataObject, connectionId = cluster, topicName = orders
          {topic}
        }}
        dataObjects.out {{ type = DeltaLakeTableDataObject, path = out, table.name = out, {target} }}
        actions.load {{ type = CopyAction, inputId = src, outputId = out, executionMode.type = {mode} }}
    """)


def send(kafka, *values, **record):
    for value in values:
        kafka[1].produce("orders", value, **{"partition": 0, **record})
    kafka[1].flush()


def test_offsets_move_with_the_rows(lake, kafka):
    consume(lake, kafka, "selectCols = [key, value, partition, offset]")
    send(kafka, "a", "b", key="k")
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    send(kafka, None, key="k")
    send(kafka, "é", partition=2)
    lake.run()
    assert lake.delta() == [(None, "é", 2, 0), ("k", None, 0, 2), ("k", "a", 0, 0), ("k", "b", 0, 1)]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("{oops", "partition 0, offset 1: the value is not the declared JSON"),
        ("[1]", "value is not an object"),
        ('{"id": 1.5}', "column 'value.id': '1.5' does not fit the type int"),
    ],
)
def test_json_is_read_exactly_or_not_at_all(lake, kafka, value, words):
    consume(lake, kafka, JSON)
    send(kafka, '{"ID": 1, "price": 123456789012345678.91}')
    lake.run()
    send(kafka, value)
    assert words in lake.failure()
    assert lake.sql("select value.* from out") == [(1, Decimal("123456789012345678.91"))]


def test_json_that_is_read_as_text_keeps_its_digits(lake, kafka):
    consume(lake, kafka, 'valueType = Json, valueSchema = "rest string", selectCols = [value]')
    rest = '{"prices":[123456789012345678.91,1.10,1e400,7],"é":null}'
    send(kafka, f'{{"rest": {rest}}}')
    lake.run()
    assert lake.sql("select value.rest from out") == [(rest,)]


def test_records_that_expired_unread_are_an_error(lake, kafka):
    consume(lake, kafka)
    send(kafka, "first")
    lake.run()
    for _ in range(12):  # The mock keeps 5 MB of a partition.
        send(kafka, "x" * 900_000)
    assert "expired unread" in lake.failure()
    consume(lake, kafka, "options.failOnDataLoss = false")
    assert lake.run().actions["load"].metrics["read"] > 0


def test_only_days_that_have_ended_are_partitions(lake, kafka):
    column = 'selectCols = [value], datePartitionCol { colName = dt, timeZone = "America/New_York" }'
    consume(lake, kafka, column, "PartitionDiffMode", "partitions = [dt]")
    for number in (1, 2):
        send(kafka, f"day {number}", timestamp=int(day(number).timestamp() * 1000))
    lake.run(2)
    assert lake.sql("select value, dt from out") == [("day 1", "20240101")]


def test_rows_must_be_records(lake):
    lake.deliver({"id": [1]})
    lake.configure("""
        connections.cluster { type = KafkaConnection, brokers = "127.0.0.1:1" }
        dataObjects.src { type = ParquetFileDataObject, path = src }
        dataObjects.out { type = KafkaTopicDataObject, connectionId = cluster, topicName = t }
        actions.load { type = CopyAction, inputId = src, outputId = out }
    """)
    assert [found.message for found in lake.errors()] == ["cannot write 'out': a record has no place for 'id'"]


def test_auth_modes_use_tls_and_a_java_store_stops_the_run(lake):
    def settings(auth):
        consume(lake, ["127.0.0.1:1"], connection=f"authMode {{ {auth} }}")
        seen = type("Lake", (), {"base": lake.root, "secrets": Secrets(lake.root, {})})
        return lake.project().pipeline.connections["cluster"].settings(seen, {}).items()

    scram = "type = SASLSCRAMAuthMode, username = u, password = hunter2, sslMechanism = SCRAM-SHA-512"
    expected = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "sasl.password": "hunter2"}
    assert expected.items() <= settings(scram)
    certificates = "type = SSLCertsAuthMode, keystorePath = me.p12, keystoreType = PKCS12, truststorePath = ca"
    files = {"ssl.keystore.location": str(lake.root / "me.p12"), "ssl.ca.location": str(lake.root / "ca")}
    assert {"security.protocol": "SSL", **files}.items() <= settings(f"{certificates}, truststoreType = PEM")
    settings(certificates)
    assert "cannot read a JKS truststore" in lake.failure()


def produce(lake, kafka, topic="", connection="", value="cast(id as string)"):
    """Two actions send the new files of their folders to the topic."""
    kafka[1].list_topics("orders", timeout=30)
    text = f"""
        connections.cluster {{ type = KafkaConnection, brokers = "{kafka[0]}", {connection} }}
        dataObjects.topic {{ type = KafkaTopicDataObject, connectionId = cluster, topicName = orders, {topic} }}
    """
    for name in "ab":
        lake.deliver({"id": [ord(name)]}, folder=name)
        text += f"""
            dataObjects.{name} {{ type = ParquetFileDataObject, path = {name} }}
            actions.send-{name} {{
              type = CopyAction, inputId = {name}, outputId = topic, executionMode.type = DataObjectStateIncrementalMode
              transformers = [{{ type = SQLDfTransformer, code = "select {value} as value from {name}" }}]
            }}
        """
    lake.configure(text)


def send_as_first_release(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("millpond.stores.kafka.reader.own_marks_topic", lambda _: "millpond_marks")
        lake.run()


def test_marks_move_from_the_shared_topic_to_the_topics_own(lake, kafka, monkeypatch):
    produce(lake, kafka)
    send_as_first_release(lake, monkeypatch)
    lake.write("a/more.parquet", (lake.root / "b/rows.parquet").read_bytes())
    lake.run()
    for module in ("staged", "reader"):  # From here on, nothing in the shared topic matters.
        target = f"millpond.stores.kafka.{module}.shared_marks"
        monkeypatch.setattr(target, lambda _: pytest.fail("the shared topic was read"))
    assert {one.state for one in lake.run().actions.values()} == {"skipped"}
    assert lake.sql("select value from topic") == [("97",), ("98",), ("98",)]


def test_marks_behind_an_open_transaction_are_not_taken_for_missing(lake, kafka, monkeypatch):
    from millpond.stores.kafka.client import Client

    produce(lake, kafka)
    send_as_first_release(lake, monkeypatch)
    spans = Client.spans

    def up_to_the_open_transaction(client, topic):  # The mock has no last stable offset.
        is_guarded = topic == "millpond_marks" and "isolation.level" not in client.settings
        return {0: (0, 0)} if is_guarded else spans(client, topic)

    monkeypatch.setattr(Client, "spans", up_to_the_open_transaction)
    assert "an open transaction in the topic millpond_marks hides" in lake.failure()
    assert lake.sql("select value from topic") == [("97",), ("98",)]


def test_reading_goes_on_when_the_group_is_refused(lake, kafka, monkeypatch):
    from confluent_kafka import Consumer, KafkaError

    class Refused(Consumer):
        def consume(self, *arguments, **options):
            refusal = SimpleNamespace(error=lambda: KafkaError(KafkaError.GROUP_AUTHORIZATION_FAILED))
            return [refusal, *super().consume(*arguments, **options)]

    monkeypatch.setattr("millpond.stores.kafka.client.Consumer", Refused)
    consume(lake, kafka, "selectCols = [value]")
    send(kafka, "a")
    lake.run()
    assert lake.delta() == [("a",)]


NESTED = 'valueType = Json, valueSchema = "id int, tags array<struct<n: int>>", selectCols = [value]'
BAD = ["{oops", b"\xff", '{"other": 1}', '{"id": "\\ud800"}', '{"id": 1.5}', '{"tags": [{"n": 1}, {"n": "x"}]}']


@pytest.mark.both_engines
def test_bad_records_are_skipped(lake, kafka):
    consume(lake, kafka, f"{NESTED}, skipBadRecords = true")
    send(kafka, '{"id": 1}', *BAD, '{"id": 2, "tags": [{"n": 3}]}')
    lake.run()
    assert lake.sql("select value.id, value.tags[0].n from out") == [(1, None), (2, 3)]


def test_bad_records_go_to_a_quarantine_once(lake, kafka):
    consume(lake, kafka, f"{NESTED}, quarantineId = bad")
    lake.configure(
        "dataObjects.bad { type = DeltaLakeTableDataObject, path = bad, table.name = bad, saveMode = Append }", "b.conf"
    )
    send(kafka, '{"id": 1}', *BAD)
    assert lake.run().actions["load"].metrics["quarantined"] == len(BAD)
    send(kafka, '{"id": 2}')
    lake.run()
    assert lake.sql("select value.id from out") == [(1,), (2,)]
    kept = lake.sql("select badRecord.offset, badRecord.value, badRecord.reason from bad")
    assert [value for _, value, _ in kept] == [one if isinstance(one, bytes) else one.encode() for one in BAD]
    assert kept[-1][2] == "value.tags[].n does not fit the type int"


def avro(schema_id, schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return b"\0" + schema_id.to_bytes(4) + stream.getvalue()


def test_avro_is_read_by_the_schema_that_wrote_it(lake, kafka, web):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
    at = {"type": "long", "logicalType": "timestamp-micros"}
    fields = [{"name": "price", "type": price}, {"name": "at", "type": at}, {"name": "raw", "type": "bytes"}]
    old = {"type": "record", "name": "order", "fields": fields}
    new = {**old, "fields": [{"name": "unit", "type": "string", "default": "kg"}, *fields]}
    for path, schema in {
        "schemas/ids/1": old,
        "schemas/ids/2": new,
        "subjects/orders-value/versions/latest": new,
    }.items():
        web.answers[f"/{path}"] = json.dumps({"schema": json.dumps(schema)})
    row = {"price": Decimal("123456789012345678.91"), "at": day(1).replace(microsecond=7), "raw": b"\xff"}
    topic = "valueType = AvroSchemaRegistry, selectCols = [value]"
    registry = f'schemaRegistry = "http://ann:hunter2@127.0.0.1:{web.port}/"'
    consume(lake, kafka, topic, connection=registry)
    send(kafka, avro(1, old, row), avro(2, new, {**row, "unit": "g"}))
    lake.run()
    assert lake.sql("select value.* from out") == [("g", *row.values()), ("kg", *row.values())]
    assert web.requests[0].headers["Authorization"] == "Basic YW5uOmh1bnRlcjI="

    send(kafka, avro(1, old, row)[:-1], avro(3, old, row))
    assert "offset 2: the value is not Avro" in lake.failure()
    consume(lake, kafka, f"{topic}, skipBadRecords = true", connection=registry)
    web.answers["/schemas/ids/3"] = (403, {}, "")
    assert "403 Forbidden" in lake.failure()
    web.answers["/schemas/ids/3"] = (404, {}, '{"error_code": 40403}')
    lake.run()
    assert lake.sql("select count(*) from out") == [(2,)]


def test_avro_is_written_with_a_registered_schema(lake, kafka, web):
    web.answers["/subjects/orders-value/versions/latest"] = (404, {}, '{"error_code": 40401}')
    web.answers["/subjects/orders-value/versions"] = '{"id": 7}'
    value = "named_struct('id', id, 'at', timestamp'2024-01-02 00:00:00.000007', 'm', map('k', 1.5))"
    produce(lake, kafka, "valueType = AvroSchemaRegistry", f'schemaRegistry = "{web.url}"', value)
    lake.run()
    registered = next(request.body for request in web.requests if request.method == "POST")
    web.answers["/schemas/ids/7"] = web.answers["/subjects/orders-value/versions/latest"] = registered
    at = day(1).replace(microsecond=7)
    rows = lake.sql("select value.id, value.at, value.m.k from topic")
    assert rows == [(97, at, Decimal("1.5")), (98, at, Decimal("1.5"))]


def test_debezium_events(lake, kafka):
    columns = "id int, price decimal(10,2), born date, seen timestamp_ntz"
    consume(
        lake, kafka, f'valueType = DebeziumJson, valueSchema = "{columns}", selectCols = [value, operation, offset]'
    )
    described = [
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "seen", "name": "io.debezium.time.MicroTimestamp"},
    ]
    created = {"op": "c", "after": {"id": 1, "price": "+y4=", "born": 1, "seen": 1_000_001}}
    events = [
        {"schema": {"fields": [{"field": "after", "fields": described}]}, "payload": created},
        {"op": "u", "before": {"id": 1}, "after": {"id": 1, "price": "2.50"}},
        {"op": "d", "before": {"id": 1}, "after": None},
    ]
    send(kafka, *map(json.dumps, events), None)
    lake.run()
    assert lake.sql("select offset, operation, value.* from out") == [
        (0, "c", 1, Decimal("-12.34"), date(1970, 1, 2), datetime(1970, 1, 1, 0, 0, 1, 1)),
        (1, "u", 1, Decimal("2.50"), None, None),
        (2, "d", 1, None, None, None),
    ]
    send(kafka, json.dumps(created))
    assert "seen is a number of unknown unit" in lake.failure()
