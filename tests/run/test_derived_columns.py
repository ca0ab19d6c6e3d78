"""A derived table takes the columns of its edited query, and a changed source holds up only what it feeds."""

import sqlite3
from contextlib import closing

import pytest
from current import projects
from run_projects import APPEND, BY_DAY, arrive, copy, csv, declare, delta, ids, parquet, states

import millpond


def chain(lake, columns, settings=""):
    declare(
        lake,
        *(csv("src"), delta("a", settings), delta("b")),
        copy("src", "a", sql=f"select {columns} from src"),
        copy("a", "b", sql="select * from a"),
    )


def test_an_edit_adds_retypes_and_removes_columns_all_the_way_down(lake):
    arrive(lake, "src/1.csv", 1)
    chain(lake, "id, v")
    lake.run()
    chain(lake, "id, v, id * 2 as twice")
    assert lake.errors() == []
    lake.run(sandbox="try")
    assert lake.project().diff("try")["b"].columns == [("twice", None, "int")]
    assert "added 'twice'" in lake.cli("run").err
    assert lake.delta("b") == [(1, "a", 2)]
    chain(lake, "id, string(id * 2) as twice")
    lake.run()
    assert lake.delta("b") == [(1, "2")]


@pytest.mark.parametrize("settings", ["allowSchemaEvolution = false", APPEND])
def test_a_table_that_is_not_free_to_change_refuses_the_column(lake, settings):
    arrive(lake, "src/1.csv", 1)
    chain(lake, "id, v", settings)
    lake.run()
    chain(lake, "id, v, 1 as one", settings)
    assert "column 'one' is new" in lake.failure()
    assert lake.delta("a") == [(1, "a")]


def test_a_new_header_alone_changes_no_table(lake):
    declare(lake, csv("src", schema=None), delta("a"), copy("src", "a", sql="select * from src"))
    arrive(lake, "src/1.csv", 1)
    lake.run()
    lake.write("src/1.csv", "id,other\n1,b\n")
    assert "column 'v' is missing" in lake.failure()
    assert lake.delta("a") == [("1", "a")]


def by_day(lake, columns, kind=delta):
    query = f"select {columns}, d from src"
    declare(lake, csv("src", BY_DAY), kind("a", BY_DAY), copy("src", "a", sql=query))


@pytest.mark.parametrize("kind", [delta, parquet])
def test_partitions_are_all_rebuilt_in_the_new_columns(lake, kind):
    arrive(lake, "src/d=1/1.csv", 1)
    arrive(lake, "src/d=2/1.csv", 2)
    by_day(lake, "id, v", kind)
    lake.run()
    by_day(lake, "id, id + 1 as v, 0 as zero", kind)
    lake.run()
    assert lake.sql("select id, v, zero from a") == [(1, 2, 0), (2, 3, 0)]


def test_a_kept_partition_loses_no_value(lake):
    first = arrive(lake, "src/d=1/1.csv", 1)
    arrive(lake, "src/d=2/1.csv", 2)
    by_day(lake, "id, v")
    lake.run()
    first.unlink()
    by_day(lake, "id")
    assert "lack its column 'v'" in lake.failure()
    by_day(lake, "id, id as v")
    assert "is string, and cannot also hold int" in lake.failure()
    by_day(lake, "id, v, 0 as zero")
    assert "kept 1 partition" in lake.run().actions["to-a"].reason
    assert lake.sql("select id, v, zero from a") == [(1, "a", None), (2, "a", 0)]


def in_database(lake, script):
    with closing(sqlite3.connect(lake.root / "shop.db")) as database:
        database.executescript(script)


def two_sources(lake, columns="id, city"):
    declare(
        lake,
        'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:shop.db" }\n',
        "dataObjects.people { type = JdbcTableDataObject, connectionId = db, table.name = people }\n",
        *(csv("src"), delta("a"), delta("b"), delta("other")),
        copy("people", "a", sql=f"select {columns} from people"),
        *(copy("a", "b"), copy("src", "other")),
    )


def test_a_table_that_has_missed_a_load_from_a_database_is_behind(lake):
    in_database(lake, "create table people (id integer, city text); insert into people values (1, 'Bern')")
    arrive(lake, "src/1.csv", 1)
    two_sources(lake)
    lake.run()
    lake.run()
    assert lake.project().status().data_objects["b"].state == "unknown"
    in_database(lake, "insert into people values (2, 'Lyon')")
    lake.run(feed="ids:to-a")
    assert lake.project().status().data_objects["b"].state == "behind"


def test_a_renamed_source_column_holds_up_only_what_it_feeds(lake):
    in_database(lake, "create table people (id integer, city text); insert into people values (1, 'Bern')")
    arrive(lake, "src/1.csv", 1)
    two_sources(lake)
    lake.run()
    in_database(lake, "alter table people rename city to town")
    for number in (2, 3):
        arrive(lake, f"src/{number}.csv", number)
        with pytest.raises(millpond.MillpondError, match="unknown column 'city'") as caught:
            lake.run()
        assert states(caught.value.result) == {"to-a": "failed", "to-b": "cancelled", "to-other": "succeeded"}
    assert ids(lake, "other") == [1, 2, 3]
    found = lake.project().status().data_objects
    assert [found[id_].state for id_ in ("a", "b", "other")] == ["stopped", "stopped", "current"]
    assert lake.cli("run", "--test", "dry-run").status == 2

    arrive(lake, "src/4.csv", 4)
    two_sources(lake, "id, twon as city")  # A mistake in the project still keeps everything from running.
    assert lake.cli("run").status == 2
    assert ids(lake, "other") == [1, 2, 3]
    two_sources(lake, "id, town as city")
    lake.run()
    assert lake.delta("b") == [(1, "Bern")]


@pytest.mark.slow
def test_an_iceberg_table_follows_its_query(lake):
    arrive(lake, "src/1.csv", 1)
    for columns, row in [("id, v", (1, "a")), ("id, v, 2 as w", (1, "a", 2)), ("id, 'x' as w", (1, "x"))]:
        action = copy("src", "a", sql=f"select {columns} from src")
        projects.declare(lake, csv("src"), projects.table("a", store="iceberg"), action)
        lake.run()
        assert lake.sql("select * from a") == [row]
