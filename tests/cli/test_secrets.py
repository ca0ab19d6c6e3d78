"""Secrets and the values of rows stay out of what Millpond prints and stores."""

import html
import re

import pytest

from millpond.run.records import recent_runs

# A library that refuses a setting quotes its value. Each of these does so before it connects to anything.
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


def stored(lake):
    """All that the state folder and the catalog hold."""
    assert lake.cli("catalog", "--out", lake.root / "site").status == 0
    return b"".join([*lake.files(".millpond/runs").values(), *lake.files("site").values()]).decode(errors="replace")


def recorded_error(lake):
    [run] = recent_runs(lake.root / ".millpond")
    return run.actions["load"].errors[0]


def test_a_value_is_hidden_by_where_it_stands(lake, web, monkeypatch):
    monkeypatch.setenv("PW", "quiet1")
    lake.configure(f"""
        pw = ${{PW}}
        dataObjects.src {{ type = WebserviceFileDataObject, additionalHeaders {{
          X-Own = quiet2, "X-B": "quiet3" }}, url = "{web.url}/"${{PW}}"/x?appid=quiet4&code=quiet5"
        }}
        dataObjects.out {{ type = RawFileDataObject, path = out }}
        actions.load {{ type = FileTransferAction, inputId = src, outputId = out }}
    """)
    assert re.findall(r"quiet[2-5]", lake.cli("run").err) == []
    assert re.findall(r"quiet\d", lake.cli("config").out + stored(lake)) == []
    assert "/${PW}/x?appid=***&code=*** failed: the server answered 404" in recorded_error(lake)


PYTHON = "type = CopyAction, transformers = [{{ type = ScalaClassDfTransformer, className = steps.{} }}]"
STEPS = """import os, millpond
def plain(table): raise ValueError(table["name"][0].as_py() + os.environ["TOK"])
def ours(table): raise millpond.MillpondError(table["name"][0].as_py())
"""
FAILURES = {
    "a file": (
        {"source": 'type = CsvFileDataObject, schema = "id int, name int"'},
        "src/a b.csv:2: column 'name': '***' does not fit the type int\n  hint: if it stands for no value",
    ),
    "a cast": ({"sql": "select cast(name as int) id from src"}, "a value cannot be cast to its new type"),
    "raise_error": ({"sql": "select id from src where raise_error(name) is null"}, "a value was refused"),
    "Python": ({"action": PYTHON.format("plain")}, "steps.py:2:1: steps.plain failed with ValueError"),
    "our error": ({"action": PYTHON.format("ours")}, "steps.py:3:1: steps.ours failed with MillpondError"),
}


@pytest.mark.parametrize(("settings", "kept"), FAILURES.values(), ids=list(FAILURES))
def test_a_record_keeps_place_and_cause_and_no_value(lake, monkeypatch, settings, kept):
    monkeypatch.setenv("TOK", "sk-live-4711")
    lake.one_action(**{"source": 'type = CsvFileDataObject, schema = "id int, name string"', **settings})
    lake.write("steps.py", STEPS)
    lake.write("src/a b.csv", "id,name\n1,Quirin' Quirin.x: Quirin\n")
    shown = lake.failure()
    assert "Quirin" in shown
    assert "sk-live" not in shown
    assert kept in recorded_error(lake)
    everything = stored(lake)
    assert kept.partition("\n")[0] in html.unescape(everything)
    assert not re.search("Quirin|sk-live", everything)
