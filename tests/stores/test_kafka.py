"""On librdkafka's mock cluster, which has no TLS, no SASL and no controller."""

from decimal import Decimal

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
