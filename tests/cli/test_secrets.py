"""A library that refuses a setting quotes its value. Each of these does so before it connects to anything."""

import pytest

SOURCES = {
    "kafka": (
        'type = KafkaConnection, brokers = "127.0.0.1:1", options { "security.protocol" = "###ENV#SETTING###" }',
        "type = KafkaTopicDataObject, topicName = orders",
    ),
    "iceberg": (
        'type = IcebergTableConnection, catalogOptions { py-catalog-impl = "###ENV#SETTING###" }',
        "type = IcebergTableDataObject, table.name = orders",
    ),
}


@pytest.mark.parametrize(("connection", "source"), SOURCES.values(), ids=list(SOURCES))
def test_a_secret_among_free_options_is_masked(lake, monkeypatch, request, connection, source):
    secret = f"hush.{request.node.callspec.id}_4711"  # One that has been masked stays so for the process.
    monkeypatch.setenv("SETTING", secret)
    lake.configure(f"connections.far {{ {connection} }}, dataObjects.src {{ {source}, connectionId = far }}")
    result = lake.cli("sql", "select * from src")
    assert result.status != 0
    assert "***" in result.err
    assert secret not in result.err
