import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from run_projects import APPEND, copy, csv, declare, delta, parquet, states

ABOVE = "executionMode { type = DataFrameIncrementalMode, compareCol = ts %s }"
COLUMNS = pa.schema([("id", pa.int64()), ("ts", pa.int64()), ("v", pa.string())])
DATABASE = """
connections.shop { type = JdbcTableConnection, url = "jdbc:sqlite:shop.db" }
dataObjects.src { type = JdbcTableDataObject, connectionId = shop, table.name = src }
"""


class Source:
    """An input whose rows are all given anew each time."""

    def __init__(self, lake, kind):
        self.lake = lake
        self.kind = kind
        schema = "id bigint, ts bigint, v string"
        self.declaration = {"delta": delta("src", key=""), "database": DATABASE}.get(kind, csv("src", schema=schema))

    def holds(self, *rows):
        if self.kind == "delta":
            table = pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=True)) for row in rows], COLUMNS)
            write_deltalake(self.lake.root / "src", table, mode="overwrite")
        elif self.kind == "database":
            with closing(sqlite3.connect(self.lake.root / "shop.db")) as database, database:
                database.execute("create table if not exists src (id integer, ts integer, v text)")
                database.execute("delete from src")
                database.executemany("insert into src values (?, ?, ?)", rows)
        else:
            lines = (",".join("" if value is None else str(value) for value in row) + "\n" for row in rows)
            self.lake.write("src/export.csv", "id,ts,v\n" + "".join(lines))

    def load(self, *rows):
        self.holds(*rows)
        return self.lake.run()


@pytest.fixture(params=["files", "delta", "database"])
def source(request, lake):
    return Source(lake, request.param)


def loaded(lake, columns="id"):
    return lake.sql(f"select {columns} from out order by all")


@pytest.mark.parametrize(
    "sql",
    [
        None,
        "select id, ts, upper(v) v, current_timestamp() loaded from src where id != 9",
        "select id, ts + 1 as later from src where id != 9",
    ],
)
@pytest.mark.slow
def test_a_deletion_does_not_hide_a_late_row(lake, source, sql):
    declare(lake, source.declaration, delta("out", APPEND, ""), copy("src", "out", ABOVE % "", sql))
    source.load((1, 10, "a"), (2, 20, "a"))
    source.load((2, 20, "a"), (3, 15, "a"), (4, 30, "a"))
    assert loaded(lake) == [(1,), (2,), (3,), (4,)]
    assert states(lake.run()) == {"to-out": "skipped"}
    assert states(source.load((3, 15, "a"), (4, 30, "a"))) == {"to-out": "skipped"}


def test_a_row_that_may_be_an_update_needs_a_key(lake, source):
    declare(lake, source.declaration, delta("out", APPEND, ""), copy("src", "out", ABOVE % ""))
    source.load((1, 10, "a"), (2, 20, "a"))
    source.holds((3, 10, "a"), (2, 20, "b"))
    assert "without a primaryKey on 'out', they cannot be told from updates" in lake.failure()
    declare(lake, source.declaration, delta("out", APPEND), copy("src", "out", ABOVE % ""))
    assert "to keep rows as they were first loaded, set ignoreCorrections = true" in lake.failure()
    declare(lake, source.declaration, delta("out", APPEND), copy("src", "out", ABOVE % ", ignoreCorrections = true"))
    lake.run()
    assert loaded(lake, "id, v") == [(1, "a"), (2, "a"), (3, "a")]


@pytest.mark.slow
@pytest.mark.parametrize("way_out", ["merge", "rebuild"])
def test_a_correction_stops_an_append_and_the_hint_leads_on(lake, source, way_out):
    declare(lake, source.declaration, delta("out", APPEND), copy("src", "out", ABOVE % ""))
    source.load((1, 10, "a"), (2, 20, "a"))
    source.holds((1, 10, "fixed"), (2, 20, "a"), (3, 15, "late"))
    assert "an append cannot take 1 changed row of 'src'" in lake.failure()
    if way_out == "merge":
        declare(lake, source.declaration, delta("out", "saveMode = Merge"), copy("src", "out", ABOVE % ""))
    result = lake.cli("run", *(["--accept-changes"] if way_out == "merge" else ["--full-refresh", "--force"]))
    assert result.status == 0, result.err
    assert loaded(lake, "id, v") == [(1, "fixed"), (2, "a"), (3, "late")]


def test_a_merge_gets_updates_and_late_rows_but_no_older_version(lake, source):
    declare(lake, source.declaration, delta("out", "saveMode = Merge"), copy("src", "out", ABOVE % ""))
    source.load((1, 10, "a"), (2, 20, "a"), (5, 5, "a"), (6, 6, "a"))
    result = source.load((1, 10, "fixed"), (2, 20, "a"), (2, 12, "older"), (3, 15, "late"), (6, 6, "a"))
    assert result.actions["to-out"].metrics["read"] == 2
    assert loaded(lake, "id, v") == [(1, "fixed"), (2, "a"), (3, "late"), (5, "a"), (6, "a")]


def test_rows_without_a_value_and_copies_of_a_row_are_loaded_once(lake, source):
    declare(lake, source.declaration, delta("out", APPEND, ""), copy("src", "out", ABOVE % ""))
    source.load((1, None, "a"))
    source.load((1, None, "a"), (2, 20, "a"), (3, 5, "a"))
    source.load((2, 20, "a"), (1, None, "a"), (2, 20, "a"))
    assert loaded(lake) == [(1,), (2,), (2,), (3,)]


def test_a_late_row_is_staged_until_the_end_of_the_chain_has_it(lake, source):
    first = copy("src", "stage", ABOVE % ", alternativeOutputId = out")
    declare(lake, source.declaration, parquet("stage"), delta("out", APPEND), first, copy("stage", "out"))
    source.load((1, 10, "a"), (2, 20, "a"))
    source.holds((2, 20, "a"), (3, 15, "a"))
    lake.run(feed="ids:to-stage")
    source.load((2, 20, "a"), (3, 15, "a"), (4, 30, "a"))
    lake.run()
    assert loaded(lake) == [(1,), (2,), (3,), (4,)]


def test_late_rows_that_transformers_hide_stop_the_run(lake):
    source = Source(lake, "database")
    hiding = "select id * 100 id, ts * 2 ts from src"
    declare(lake, source.declaration, delta("out", APPEND, ""), copy("src", "out", ABOVE % "", hiding))
    source.load((1, 10, "a"), (2, 20, "a"))
    source.holds((1, 10, "a"), (2, 20, "a"), (3, 15, "a"))
    assert "its transformers hide which input rows those are" in lake.failure()
    assert loaded(lake) == [(100,), (200,)]


@pytest.mark.both_engines
def test_a_cleared_file_does_not_hide_a_late_one(lake):
    source = csv("src", schema="id int, ts int, at timestamp")
    declare(lake, source, delta("out", APPEND, ""), copy("src", "out", ABOVE % "", "select id * 100 id from src"))
    first = lake.write("src/a.csv", "id,ts,at\n1,10,\n")
    lake.write("src/b.csv", "id,ts,at\n2,20,2024-01-01 10:00:00\n")
    lake.run()
    first.unlink()
    lake.write("src/c.csv", "id,ts,at\n3,15,\n4,30,\n")
    lake.run()
    assert loaded(lake) == [(100,), (200,), (300,), (400,)]


@pytest.mark.parametrize(
    "exports",
    [
        pytest.param(
            ['{"id": 1, "ts": 1, "x": [{"y": ["a, b"]}]}', '{"id": 1, "ts": 1, "x": [{"y": ["a", "b"]}]}'],
            marks=pytest.mark.both_engines,
        ),
        ['{"id": 1, "ts": 1, "x": {"a": null}}', '{"id": 1, "ts": 1, "x": {"a": "null"}}'],
        ['{"id": 0, "ts": 0, "x": "a"}', '{"id": 1, "ts": 1}', '{"id": 1, "ts": 1, "x": "a"}'],
    ],
    ids=["array", "struct", "absent for a day"],
)
@pytest.mark.slow
def test_a_correction_in_a_nested_or_optional_field_stops_an_append(lake, exports):
    output = delta("out", f"{APPEND}, allowSchemaEvolution = true, allowMissingColumns = [x]")
    declare(lake, "dataObjects.src { type = JsonFileDataObject, path = src }\n", output, copy("src", "out", ABOVE % ""))
    for export in exports[:-1]:
        lake.write("src/export.json", export + "\n")
        lake.run()
    lake.write("src/export.json", exports[-1] + "\n")
    assert "an append cannot take 1 changed row" in lake.failure()
