"""The options of a script's Kafka tables that choose a format, on librdkafka's mock cluster."""

import json


def table(kafka, name, columns, options):
    kafka[1].list_topics(name.lower(), timeout=30)
    place = f"'topic' = '{name.lower()}', 'properties.bootstrap.servers' = '{kafka[0]}'"
    return f"CREATE TABLE {name} ({columns}) WITH ('connector' = 'kafka', {place}, {options});"


def test_changes_from_debezium_with_bad_records_skipped(scripts, kafka):
    options = "'format' = 'debezium-json', 'debezium-json.ignore-parse-errors' = 'true'"
    stock = table(kafka, "Stock", "k STRING, n INT, PRIMARY KEY (k) NOT ENFORCED", options)
    scripts.write(f"{stock}\nNow := SELECT k, n FROM Stock ORDER BY k;")
    events = [
        {"op": "r", "after": {"k": "a", "n": 1}},
        {"op": "c", "after": {"k": "b", "n": 2}},
        "no event",
        {"op": "u", "before": {"k": "a", "n": 1}, "after": {"k": "a", "n": 3}},
        {"op": "d", "before": {"k": "b"}},
    ]
    for event in events:
        kafka[1].produce("stock", json.dumps(event), partition=0)
    kafka[1].flush()
    assert scripts.run().rows("Now") == [("a", 3)]


def test_avro_with_a_registry(scripts, kafka, web):
    schema = {"type": "record", "name": "record", "fields": [{"name": "n", "type": "int"}]}
    web.answers["/schemas/ids/1"] = json.dumps({"schema": json.dumps(schema)})
    registry = f"'avro-confluent.url' = '{web.url}', 'avro-confluent.basic-auth.user-info' = 'ann:hunter2'"
    scripts.write(table(kafka, "Counts", "n BIGINT", f"'format' = 'avro-confluent', {registry}"))
    kafka[1].produce("counts", b"\0\0\0\0\1\x0e", partition=0)
    kafka[1].flush()
    assert scripts.run().rows("Counts") == [(7,)]
    assert web.requests[0].headers["Authorization"] == "Basic YW5uOmh1bnRlcjI="
