import json
import shutil

import pytest
from scratch_project import REPOSITORY

PIPELINE = """
    connections.db { type = JdbcTableConnection, url = "jdbc:postgresql://127.0.0.1:1/none" }
    dataObjects {
      web { type = WebserviceFileDataObject, url = "http://127.0.0.1:1/none" }
      stg { type = CsvFileDataObject, path = "OUTSIDE/stg", schema = "id int, v string", csvOptions.delimiter = "#" }
      log { type = DeltaLakeTableDataObject, path = "OUTSIDE/log", table.name = log, saveMode = Append }
      history { type = JdbcTableDataObject, connectionId = db, table { name = h, primaryKey = [id] } }
    }
    actions {
      get { type = FileTransferAction, inputId = web, outputId = stg }
      add { type = CopyAction, inputId = stg, outputId = log, executionMode.type = DataObjectStateIncrementalMode }
      keep { type = HistorizeAction, inputId = stg, outputId = history }
    }
"""
TEST = """
    loads = [
      { time = 2024-03-01, inputs.web = one.csv }
      { inputs.web = twice.csv, fails = "share a key" }
      { inputs.web = two.csv }
    ]
"""


@pytest.fixture
def tested(lake):
    lake.configure(PIPELINE.replace("OUTSIDE", str(lake.root.parent / "outside")))
    lake.configure(TEST, "tests/days.conf")
    for name, text in {"one": "1#a", "twice": "2#a\n2#b", "two": "1#b"}.items():
        lake.write(f"tests/{name}.csv", f"id#v\n{text}\n")
    return lake


def snapshot(lake, name):
    return [
        tuple(row.values())
        for row in json.loads((lake.root / f"snapshots/days/{name}.snapshot").read_text())["data"][name]
    ]


def test_several_loads_touch_nothing_real(tested):
    assert tested.cli("test").status == 1
    assert tested.cli("test", "--update").status == tested.cli("test").status == 0
    assert snapshot(tested, "history") == [
        (1, "a", "2024-03-01T00:00:00.000Z", "2024-03-02T23:59:59.999Z"),
        (1, "b", "2024-03-03T00:00:00.000Z", "9999-12-31T00:00:00.000Z"),
    ]
    assert snapshot(tested, "log") == [(1, "a"), (1, "b"), (2, "a"), (2, "b")]
    assert sorted(path.name for path in tested.root.iterdir()) == ["lake.conf", "snapshots", "tests"]
    assert not (tested.root.parent / "outside").exists()
    tested.write("tests/two.csv", "id#v\n1#changed\n")
    result = tested.cli("test")
    assert result.status == 1
    assert "changed" in result.out + result.err


def test_rows_stand_in_for_another_format(tested):
    tested.configure(
        """outputs = [log], loads = [{ inputs.stg = "{\\"id\\": 7, \\"v\\": \\"x\\"}\\n" }]""", "tests/days.conf"
    )
    assert not tested.project().test(update=True).has_failed
    assert snapshot(tested, "log") == [(7, "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("load = []", "did you mean 'loads'?"),
        ("loads = [{ inputs.wbe = one.csv }]", "did you mean 'web'?"),
        ("loads = [{ inputs.web = none.csv }]", "there is no fixture none.csv"),
        ('feed = "ids:keep", loads = [{ inputs.web = one.csv }]', "'keep' reads 'stg', which has no fixture"),
    ],
)
def test_check_finds_mistakes_in_a_test(tested, text, message):
    tested.configure(text, "tests/days.conf")
    assert message in "\n".join(map(str, tested.errors()))


def test_a_load_that_was_to_fail(tested):
    tested.configure("loads = [{ inputs.web = one.csv, fails = anything }]", "tests/days.conf")
    [failure] = tested.project().test(update=True).failures
    assert "load 1 was to fail" in failure.diagnostics[0].message


@pytest.mark.parametrize("example", [*sorted(path.name for path in (REPOSITORY / "examples").iterdir()), None])
def test_examples_and_new_projects_pass_their_tests(lake, example):
    if example:
        shutil.copytree(REPOSITORY / "examples" / example, lake.root, dirs_exist_ok=True)
    else:
        lake.cli("init")
    report = lake.project(profile="test" if "test" in lake.project().profiles else None).test()
    assert {outcome.state for outcome in report.outcomes} == {"passed"}
