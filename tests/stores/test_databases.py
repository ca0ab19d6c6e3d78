"""What holds on SQLite, PostgreSQL and MariaDB alike."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from database_projects import add, into, out_of
from scratch_project import END, day, ordered

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"

pytestmark = pytest.mark.duckdb_only("all databases use the engine alike", but="^(?!.*(postgres|mariadb))")


def test_a_history_keeps_keys_apart_that_differ_only_in_case_space_or_null(lake, database):
    into(lake, database, "type = HistorizeAction")
    keys = ["a", "A", "a ", "ä", None]
    for number, values in enumerate([[1, 1, 1, 1, 1], [2, 1, 1, 1, 2], [3, 1, 1, 1, 2]]):
        lake.deliver({"id": keys, "v": values})
        lake.run(number)
    before = [day(number) - timedelta(milliseconds=1) for number in range(3)]
    assert lake.sql("select * from out") == [
        (None, 1, day(0), before[1]),
        (None, 2, day(1), END),
        ("A", 1, day(0), END),
        ("a", 1, day(0), before[1]),
        ("a", 2, day(1), before[2]),
        ("a", 3, day(2), END),
        ("a ", 1, day(0), END),
        ("ä", 1, day(0), END),
    ]


def blind_text(database):
    """A type under which `a` equals `A`."""
    if database.kind == "postgres":
        database.sql("create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    return (
        f"varchar(9) collate { ({'sqlite': 'nocase', 'postgres': 'blind'}.get(database.kind, 'utf8mb4_general_ci')) }"
    )


def test_a_collation_does_not_merge_different_keys(lake, database):
    database.sql(
        f"create table sales (id {blind_text(database)}, v int)", "insert into sales values ('a', 1), ('A', 2)"
    )
    into(lake, database, target="saveMode = Merge")
    lake.deliver({"id": ["a"], "v": [3]})
    lake.run()
    assert ordered(database.sql("select * from sales")) == [("A", 2), ("a", 3)]


def test_a_key_that_the_table_takes_for_another_is_an_error(lake, database):
    database.sql(
        f"create table sales (id {blind_text(database)} primary key, v int)", "insert into sales values ('a', 1)"
    )
    into(lake, database, target="saveMode = Merge")
    lake.deliver({"id": ["A"], "v": [3]})
    assert "cannot write 'out'" in lake.failure()
    assert database.sql("select * from sales") == [("a", 1)]


def test_a_merge_updates_in_place_so_that_referring_rows_and_filled_columns_stay(lake, database):
    database.url += "?foreign_keys=true" * (database.kind == "sqlite")
    database.sql(
        "create table sales (id int primary key, v int, note varchar(9) default 'new')",
        "create table items (sale int, foreign key (sale) references sales (id) on delete cascade)",
        "insert into sales values (1, 1, 'old'), (2, 2, 'old')",
        "insert into items values (1)",
    )
    into(lake, database, target="saveMode = Merge")
    lake.deliver({"id": [1, 3], "v": [10, 30]})
    lake.run()
    assert ordered(database.sql("select * from sales")) == [(1, 10, "old"), (2, 2, "old"), (3, 30, "new")]
    assert database.sql("select * from items") == [(1,)]


def test_deduplicating_by_a_key_with_nulls(lake, database):
    into(lake, database, "type = DeduplicateAction", key="id, part")
    lake.deliver({"id": [1, 1, 2], "part": ["x", None, None], "v": [1, 2, 3]})
    lake.run(0)
    lake.deliver({"id": [1, 1, 3], "part": ["x", None, None], "v": [4, 5, 6]})
    lake.run(1)
    expected = [(1, None, 5, day(1)), (1, "x", 4, day(1)), (2, None, 3, day(0)), (3, None, 6, day(1))]
    assert lake.sql("select * from out") == expected


def test_an_overwrite_replaces_only_its_virtual_partitions(lake, database):
    database.sql(
        f"create table sales (id int, region {blind_text(database)})",
        "insert into sales values (1, 'n'), (2, 'N'), (3, 's'), (4, null)",
    )
    into(lake, database, target="virtualPartitions = [region]")
    lake.deliver({"id": [5, 6], "region": ["n", None]})
    lake.run()
    assert ordered(database.sql("select * from sales")) == [(2, "N"), (3, "s"), (5, "n"), (6, None)]
    lake.deliver({"id": [7]}, folder="parts/region=s")
    parts = "dataObjects.src { path = parts, partitions = [region] }"
    into(lake, database, target="virtualPartitions = [region]", sql="select id, 'S' as region from src")
    add(lake, parts)
    assert "not among the partitions" in lake.failure(partition_values=[{"region": "s"}])
    into(lake, database, target="virtualPartitions = [region]", sql="select * from src where false")
    add(lake, parts)
    lake.run(partition_values=[{"region": "s"}])
    assert ordered(database.sql("select * from sales")) == [(2, "N"), (5, "n"), (6, None)]


def test_partitions_that_are_new_or_have_changed_are_read(lake, database):
    database.sql(f"create table sales (id int, region {blind_text(database)})", "insert into sales values (1, 'n')")
    out_of(lake, database, "virtualPartitions = [region]", "executionMode.type = PartitionDiffMode")
    add(lake, "dataObjects.out.partitions = [region]")
    lake.run()
    database.sql("insert into sales values (2, 'N'), (3, 'n')")
    lake.run()
    assert lake.sql("select * from out") == [(1, "n"), (2, "N"), (3, "n")]
    database.sql("update sales set id = 4 where id = 2")
    assert lake.run().actions["load"].metrics["read"] == 1
    assert lake.sql("select * from out") == [(1, "n"), (3, "n"), (4, "N")]
    assert lake.run().actions["load"].state == "skipped"


def test_statements_around_a_write_share_its_transaction(lake, database):
    database.sql("create table log (what varchar(20))")
    target = """
        createSql = "create table ~{table.name} (id int primary key, v varchar(3))"
        preWriteSql = "insert into log values ('before;'); insert into log values ('%{upper('x')}')"
        postWriteSql = "insert into log select count(*) from sales"
    """
    into(lake, database, target=target)
    lake.deliver({"id": [1, 1], "v": ["a", "b"]})
    assert "cannot write 'out'" in lake.failure()
    assert "does not exist" in lake.cli("sql", "select * from out").err
    lake.deliver({"id": [1, 2], "v": ["a", "b"]})
    lake.run()
    assert ordered(database.sql("select * from log")) == [("2",), ("X",), ("before;",)]
    add(lake, 'dataObjects.out.postWriteSql = "select 1; delete from nowhere"')
    lake.deliver({"id": [3], "v": ["c"]})
    assert "cannot run the postWriteSql of 'out'" in lake.failure()
    assert ordered(database.sql("select * from sales")) == [(1, "a"), (2, "b")]


def test_statements_around_a_read(lake, database):
    statements = 'preReadSql = "create table sales as select 7 as id", postReadSql = "delete from sales"'
    out_of(lake, database, statements, table='name = q, query = "select id from sales"')
    lake.run()
    assert (lake.delta(), database.sql("select * from sales")) == ([(7,)], [])


def test_checking_and_trying_touch_nothing(lake, database):
    database.sql("create table log (what int)")
    target = 'createSql = "create table sales (id int)", preWriteSql = "insert into log values (1)"'
    into(lake, database, target=target)
    lake.deliver({"id": [1]})
    for command in (["check"], ["run", "--test", "dry-run"], ["run", "--preview"]):
        result = lake.cli(*command)
        assert result.status == 0, result.err
    assert database.sql("select * from log") == []
    for table in ("sales", "millpond_marks"):
        with pytest.raises(Exception, match=table):
            database.sql(f"select * from {table}")


def test_schema_evolution_adds_widens_and_keeps_columns(lake, database):
    required = "" if database.kind == "sqlite" else "not null"
    database.sql(
        f"create table sales (id int, price decimal(4,1), old varchar(5) {required})",
        "insert into sales values (1, 1.5, 'x')",
    )
    lake.deliver({"id": [2**40], "price": [Decimal("1234.25")], "new": ["y"]})
    into(lake, database, target="saveMode = Append")
    assert "column 'new' is new" in lake.failure()
    into(lake, database, target="saveMode = Append, allowSchemaEvolution = true, allowMissingColumns = [old]")
    lake.run()
    expected = [(1, Decimal("1.5"), "x", None), (2**40, Decimal("1234.25"), None, "y")]
    assert lake.sql("select id, price, old, new from out") == expected


def test_an_increment_loses_no_tied_late_or_null_value_and_repeats_none(lake, database):
    def load(*rows):
        for id_, time in rows:
            database.sql(f"insert into sales values ({id_}, {f'''{time!r}''' if time else 'null'})")
        return lake.run().actions["load"].state

    database.sql(f"create table sales (id int, at {'datetime' if database.kind == 'mariadb' else 'timestamp'})")
    out_of(lake, database, "incrementalOutputExpr = at", INCREMENTAL)
    load((0, "2024-01-01 08:00:00"), (1, "2024-01-01 10:00:00"), (9, None))
    load((1, "2024-01-01 10:00:00"), (2, "2024-01-01 09:59:00"), (3, "2024-01-01T10:00:00"), (8, None))
    assert load() == "skipped"
    load((4, "2024-01-02 00:00:00"))
    assert load() == "skipped"
    assert lake.delta(columns=["id"]) == [(0,), (1,), (1,), (2,), (3,), (4,), (8,), (9,)]


def test_a_query_is_read_with_its_types(lake, database):
    database.sql("create table sales (id int, price decimal(6,2))", "insert into sales values (1, 2.5), (2, 0.1)")
    out_of(lake, database, table="name = q, query = \"select price, '5%' as t from sales where id = 1 -- first\"")
    rows = lake.project().sql("select * from src")
    assert (rows.to_pylist(), rows["price"].type) == ([{"price": Decimal("2.5"), "t": "5%"}], pa.decimal128(6, 2))
    out_of(lake, database, table='name = q, query = "select nope from sales"')
    assert "cannot read 'src'" in (message := lake.failure()) and "nope" in message


FILTERS = {
    "id > 1 and name = 'b'": [2],
    "id in (1, 3) or name = 'B'": [1, 3],
    "id between 1.5 and 2": [2],
    "name > 'B'": [1, 2],
    "name = 'it''s' or not (id = 1)": [2, 3],
    "day >= date '2024-01-02' and day < '2024-01-03'": [2],
    "at > '2024-01-02 00:00:00'": [3],
    "at = '2024-01-02'": [2],
    "id = '02'": [2],
}


def test_filters_give_what_the_engine_would(lake, database):
    time = "datetime" if database.kind == "mariadb" else "timestamp"
    database.sql(
        f"create table sales (id int, name {blind_text(database)}, day date, at {time})",
        "insert into sales values (1, 'a', '2024-01-01', '2024-01-01 00:00:00'), "
        "(2, 'b', '2024-01-02', '2024-01-02T00:00:00'), (3, 'B', '2024-01-03', '2024-01-02 00:00:01')",
    )
    out_of(lake, database)
    found = {where: [id_ for (id_,) in lake.sql(f"select id from src where {where}")] for where in FILTERS}
    assert found == FILTERS


def test_rows_and_columns_that_a_transformer_does_not_need_stay_in_the_database(lake, sqlite):
    sqlite.sql("create table sales (id int, a int, b int)", "insert into sales values (1, 'bad', 1), (2, 2, 'bad')")
    transformer = 'transformers = [{ type = SQLDfTransformer, code = "select a from src where id = 2" }]'
    out_of(lake, sqlite, action=transformer)
    lake.run()
    assert lake.delta() == [(2,)]
    assert "column 'a' of 'src' holds 'bad'" in lake.cli("sql", "select a from src").err


def test_an_increment_from_one_table_is_merged_into_another(lake, sqlite):
    sqlite.sql(
        "create table orders (id int, at timestamptz)", "insert into orders values (1, '2024-01-01T01:00+01:00')"
    )
    into(lake, sqlite, f"type = CopyAction, {INCREMENTAL}", "saveMode = Merge")
    source = "type = JdbcTableDataObject, connectionId = db, table.name = orders, incrementalOutputExpr = at"
    text = (lake.root / "lake.conf").read_text()
    lake.configure(text.replace("type = ParquetFileDataObject, path = src", source))
    lake.run()
    sqlite.sql("update orders set at = '2024-01-02 00:00:00'", "insert into orders values (2, '2024-01-01')")
    lake.run()
    assert lake.sql("select * from out") == [(1, datetime(2024, 1, 2, tzinfo=UTC)), (2, day(0))]
