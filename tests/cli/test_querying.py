"""Looking back, describing, the prompt, and results in files."""

import io
import json
import os
import pty
import select
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import arrive, copy, csv, declare, delta
from scratch_project import day, tuples

import millpond
from millpond.cli.prompt import Completer, split_statements


@pytest.fixture
def three_days(lake):
    """`my-table` has 1a, then 1b and 2b, and then a new column."""
    table = delta("my-table", 'allowSchemaEvolution = true, metadata.description = "All of it"')
    declare(lake, csv("src"), table, copy("src", "my-table"))
    lake.write("description/dataObjects/my-table.md", "@column v The value.\n")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    arrive(lake, "src/a.csv", 1, 2, value="b")
    lake.run(1)
    declare(lake, csv("src"), table, copy("src", "my-table", sql="select *, 7 as n from src"))
    lake.run(2)
    return lake


def mistake(lake, query):
    with pytest.raises(millpond.MillpondError) as caught:
        lake.query(query)
    return str(caught.value)


@pytest.mark.both_engines
def test_earlier_versions(three_days):
    lake = three_days
    history = lake.query("describe history my_table").to_pylist()
    assert [one["version"] for one in history] == list(range(lake.version("my-table"), -1, -1))
    made = {(one["run"], one["action"], one["reference_time"]) for one in history}
    assert made == {(number + 1, "to-my-table", day(number)) for number in range(3)}
    assert "inserted=1" in history[-1]["metrics"]
    assert lake.query("DESC HISTORY `my-table` LIMIT 1;").to_pylist() == history[:1]

    def rows(query):
        return tuples(lake.query(query))

    assert rows("select * from my_table version as of 0") == [(1, "a")]
    assert rows(f"select count(*) from my_table timestamp as of '{history[-2]['timestamp']}'") == [(2,)]
    assert rows("select max(n) from my_table timestamp as of current_timestamp() + interval 1 day") == [(7,)]
    both = "select my_table.v, old.v, now.n from my_table version as of 1"
    both += " join my_table for version as of 0 old using (id) join my_table now using (id)"
    assert rows(both) == [("b", "a", 7)]


def test_what_cannot_be_looked_up(three_days):
    lake = three_days
    for query, expected in {
        "select * from my_table version as of 9": "query:1:38: error: 'my-table' has no version 9",
        "select * from my_table version as of -1": "a version is a whole number",
        "select * from my_table timestamp as of '2001-01-01'": "the earliest that it has is from 2",
        "select * from my_table timestamp as of 'soon'": "soon",
        "select * from my_table timestamp as of null": "this time is null",
        "select n from my_table version as of 0": "query:1:8: error:",
        "select * from src version as of 0": "keeps no earlier versions",
        "select * from my_tabel version as of 0": "did you mean 'my_table'",
        "with t as (select 1) select * from t version as of 0": "is defined in this query",
        "describe my_tabel": "did you mean 'my_table'",
        "show databases": "write SHOW TABLES",
    }.items():
        assert expected in mistake(lake, query)
    DeltaTable(lake.root / "my-table").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "version 0 of 'my-table' can no longer be read" in mistake(lake, "select * from my_table version as of 0")

    write_deltalake(lake.root / "my-table", pa.table(DeltaTable(lake.root / "my-table").scan()), mode="append")
    [newest] = lake.query("describe history my_table limit 1").to_pylist()
    assert (newest["operation"], newest["run"]) == ("WRITE", None)


@pytest.mark.slow
def test_earlier_snapshots_of_iceberg(lake):
    connection = 'connections.ice { type = IcebergTableConnection, catalog = c, db = d, pathPrefix = "ice" }\n'
    table = "dataObjects.t { type = IcebergTableDataObject, connectionId = ice, table.name = t }\n"
    declare(lake, connection, csv("src"), table, copy("src", "t"))
    for number in (1, 2):
        arrive(lake, "src/a.csv", number)
        lake.run(number)
    first = lake.query("describe history t").to_pylist()[-1]
    assert lake.sql(f"select id from t version as of {first['version']} union all select id from t") == [(1,), (2,)]
    assert lake.sql(f"select id from t timestamp as of '{first['timestamp']}'") == [(1,)]


def test_describing(three_days):
    lake = three_days
    assert tuples(lake.query("-- all\nSHOW TABLES")) == [
        ("my_table", "my-table", "DeltaLakeTableDataObject", "All of it"),
        ("src", "src", "CsvFileDataObject", None),
    ]
    assert lake.query("show tables like 'MY*'")["name"].to_pylist() == ["my_table"]
    assert lake.query("show tables like 'none'").num_rows == 0
    columns = [("id", "int", None), ("v", "string", "The value."), ("n", "int", None)]
    assert tuples(lake.query("describe table my_table")) == columns
    assert tuples(lake.query("describe select id / 2 as half from src;")) == [("half", "double", None)]


def test_results_in_files(three_days):
    lake = three_days
    query = "select id, nullif(id, 1) as n, 'a,\\n\"b' as v, array(id) as ids from my_table order by id desc"
    rows = [{"id": 2, "n": 2, "v": 'a,\n"b', "ids": [2]}, {"id": 1, "n": None, "v": 'a,\n"b', "ids": [1]}]
    for name in ("r.csv", "r.json", "r.jsonl", "out/r.PARQUET"):
        assert lake.cli("sql", query, "--out", name).status == 0
    assert (lake.root / "r.csv").read_text() == lake.cli("sql", query, "--format", "csv").out
    assert json.loads((lake.root / "r.json").read_text()) == rows
    assert list(map(json.loads, (lake.root / "r.jsonl").read_text().splitlines())) == rows
    assert pq.read_table(lake.root / "out/r.PARQUET").to_pylist() == rows

    assert lake.cli("sql", "select raise_error('no') as x", "--out", "r.json").status == 1
    assert json.loads((lake.root / "r.json").read_text()) == rows
    lake.project().export("select * from src where false", "r.json")
    assert json.loads((lake.root / "r.json").read_text()) == []
    assert "end it in .parquet" in lake.cli("sql", query, "--out", "r.doc").err
    assert "several columns named 'id'" in lake.cli("sql", "select id, id from src", "--out", "r.csv").err


def test_statements_from_a_pipe(three_days, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("select ';' a; -- one; two\nshow tables like 'src';\nselect 2 b"))
    result = three_days.cli("sql", "--format", "csv")
    assert result.out == "a\n;\nname,id,type,description\nsrc,src,CsvFileDataObject,\nb\n2\n"
    assert split_statements("select 1; select 'a;\n") == ([], "select 1; select 'a;\n")


def test_completion(three_days):
    completer = Completer(three_days.project())
    assert completer.suggestions("my", "select * from my") == ["my_table"]
    assert completer.suggestions("i", "select i") == ["inner", "intersect"]
    assert completer.suggestions("I", "select I from src") == ["INNER", "INTERSECT", "id"]


@pytest.mark.slow
def test_the_prompt_at_a_terminal(three_days):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "millpond", "-C", three_days.root, "sql", "--format", "csv"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:

        def typed(keys, expected):
            os.write(ours, keys.encode())
            shown = ""
            while expected not in shown or not shown.endswith("> "):
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096).decode()

        try:
            typed("", "millpond> ")
            typed("select nothing;\n", "error")
            typed("select sum(n) * 3 as total\n", "-> ")
            typed("from my_t\t;\n", "total\r\n42\r\n")
            os.write(ours, b"quit\n")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
