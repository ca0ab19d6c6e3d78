"""Keyed writes give the same rows in every kind of table."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from scratch_project import END, day

TABLE = "table { name = out, primaryKey = [id] }, allowSchemaEvolution = true, allowMissingColumns = [n]"
DATABASE = "type = JdbcTableDataObject, connectionId = db"
TABLES = pytest.mark.parametrize(
    "table", [DATABASE, "type = IcebergTableDataObject, path = out"], ids=["sqlite", "iceberg"]
)


def configure(lake, table, action):
    lake.configure(f"""
        connections.db {{ type = JdbcTableConnection, url = "jdbc:sqlite:{lake.root}/lake.db" }}
        dataObjects.src {{ type = ParquetFileDataObject, path = src }}
        dataObjects.out {{ {table}, {TABLE} }}
        actions.load {{ inputId = src, outputId = out, {action} }}
    """)


@TABLES
def test_merge(lake, table):
    options = """type = SaveModeMergeOptions, deleteCondition = "new.v = 'gone'" """
    expectations = 'expectations = [{ type = CountExpectation, scope = All, expectation = "= 3" }]'
    configure(lake, table, f"type = CopyAction, saveModeOptions {{ {options} }}, {expectations}")
    for rows in (
        {"id": [1, 2, None], "v": ["a", "b", "c"]},
        {"id": [1, None, 4], "v": ["gone", "x", "d"], "n": [1, 2, 3]},
    ):
        lake.deliver(rows)
        lake.run()
    lake.deliver({"id": [5], "v": ["e"]})
    assert "is 4, but should be = 3" in lake.failure()
    assert lake.sql("select * from out") == [(None, "x", 2), (2, "b", None), (4, "d", 3)]


@TABLES
@pytest.mark.duckdb_only("the same plan for another table", but="iceberg")
def test_a_dated_history_that_loses_a_column(lake, table):
    configure(lake, table, "type = HistorizeAction, sourceTimestampColumn = at, ignoreOldDeletedColumns = true")
    lake.deliver({"id": [1, 1, 2], "v": ["a", "b", "x"], "tel": [5, 5, 5], "at": [day(0), day(1), day(0)]})
    lake.run(5)
    lake.deliver({"id": [1], "v": ["c"], "at": [day(2)]})
    if table == DATABASE:
        assert "cannot remove a column" in lake.failure(6)
        with closing(sqlite3.connect(lake.root / "lake.db")) as connection:
            connection.execute("alter table out drop column tel")
    lake.run(6)
    ends = [day(number) - timedelta(milliseconds=1) for number in (1, 2, 6)]
    assert lake.sql("select * from out") == [
        (1, "a", day(0), ends[0]),
        (1, "b", day(1), ends[1]),
        (1, "c", day(2), END),
        (2, "x", day(0), ends[2]),
    ]


@pytest.mark.slow
@pytest.mark.duckdb_only("the same plan for another table")
def test_a_late_change_shortens_a_closed_version_in_iceberg(lake):
    action = "type = HistorizeAction, sourceTimestampColumn = at, closeMissing = false"
    configure(lake, "type = IcebergTableDataObject, path = out", action)
    for rows in ({"v": ["a", "c", "c"], "at": [day(0), day(2), day(4)]}, {"v": ["b", "d"], "at": [day(1), day(3)]}):
        lake.deliver({"id": [1] * len(rows["v"]), **rows})
        lake.run(9)
    ends = [*(day(number) - timedelta(milliseconds=1) for number in range(1, 5)), END]
    expected = [(day(number), end, value) for number, (end, value) in enumerate(zip(ends, "abcdc", strict=True))]
    assert lake.sql("select dl_ts_captured, dl_ts_delimited, v from out") == expected


def test_statements_run_with_the_write_and_only_then(lake):
    with closing(sqlite3.connect(lake.root / "lake.db")) as connection:
        connection.execute("create table log (entry text)")
    statements = ", ".join(
        f"""{when}WriteSql = "insert into log values ('{when} %{{year(runStartTime)}}')" """ for when in ("pre", "post")
    )
    configure(
        lake, f'{DATABASE}, {statements}, constraints = [{{ name = c, expression = "id > 0" }}]', "type = CopyAction"
    )
    lake.deliver({"id": [0]})
    assert "breaks the constraint" in lake.failure(0)
    lake.deliver({"id": [1]})
    lake.run(0, preview=True)
    lake.run(0)
    with closing(sqlite3.connect(lake.root / "lake.db")) as connection:
        assert connection.execute("select * from log").fetchall() == [("pre 2024",), ("post 2024",)]
