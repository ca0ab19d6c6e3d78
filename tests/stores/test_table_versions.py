"""What Iceberg tables, databases and other stores that are no folders tell the planner."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from database_projects import into, out_of
from opened_lakes import opened_lake
from pyiceberg.table.snapshots import Operation

from millpond.stores.change import Change, Partitions
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.passed import PassedRowsError
from millpond.stores.tracking.versions import WHOLE, key_of

pytestmark = pytest.mark.duckdb_only("marks and versions come from metadata")

DAY_1, DAY_2, DAY_3 = (key_of({"day": str(number)}) for number in (1, 2, 3))
MARK = Mark("load", "run", provenance={"inputs": 1})


@pytest.fixture
def iceberg(lake):
    """Opens an Iceberg table that is partitioned by `day`."""
    lake.configure("dataObjects.out { type = IcebergTableDataObject, path = out, table.name = t, partitions = [day] }")
    with opened_lake(lake) as opened:
        yield lambda: opened.open("out")


def stage(contents, days, replaces="nothing"):
    rows = contents.lake.engine.from_arrow(pa.table({"id": range(len(days)), "day": days}))
    return contents.stage(Change(rows, replaces))


def remembered(contents):
    return contents.tokens(contents.version(), exact=False)


@pytest.mark.parametrize(
    ("days", "replaces", "expected"),
    [
        ([2, 3], "nothing", ([DAY_3], [DAY_2], [], True, False)),
        ([2], Partitions(), ([], [DAY_2], [], False, False)),
        ([2, 3], Partitions(also=[{"day": "1"}]), ([DAY_3], [DAY_2], [DAY_1], False, False)),
        ([2], "everything", ([], [DAY_2], [DAY_1], False, False)),
    ],
)
def test_iceberg_tells_the_partitions_of_a_change_before_and_after_it(iceberg, days, replaces, expected):
    assert iceberg().version() == {}
    stage(iceberg(), [1, 2]).publish(MARK)
    since = remembered(iceberg())
    staged = stage(iceberg(), days, replaces)
    assert staged.after().changes(since) == expected
    staged.publish(MARK)
    assert iceberg().changes(since) == expected


@pytest.mark.parametrize(
    "value", ["a/b é", True, Decimal("1.50"), date(2024, 2, 29), datetime(2024, 3, 31, 1, 30, tzinfo=UTC)], ids=str
)
def test_iceberg_spells_a_partition_in_its_version_as_in_its_rows(iceberg, value):
    stage(iceberg(), [value, None]).publish(MARK)
    assert len(iceberg().version()) == 2
    assert set(iceberg().version()) == set(map(key_of, iceberg().partitions()))


def test_a_compaction_of_iceberg_files_changes_no_partition(iceberg):
    stage(iceberg(), [1, 2]).publish(MARK)
    since = remembered(iceberg())
    stage(iceberg(), [1, 2], "everything").publish(None)
    # pyiceberg cannot compact, so the rewrite is given the operation that Spark's compaction has.
    path = iceberg().lake.root / "out/metadata/v2.metadata.json"
    metadata = json.loads(path.read_text())
    metadata["snapshots"][-1]["summary"]["operation"] = Operation.REPLACE.value
    path.write_text(json.dumps(metadata))
    stage(iceberg(), [2]).publish(MARK)
    assert iceberg().changes(since) == ([], [DAY_2], [], True, False)


def test_an_iceberg_rollback_contradicts_a_later_mark_until_that_is_published_again(iceberg):
    stage(iceberg(), [1]).publish(earlier := Mark("other", "run", 1))
    first = iceberg().table.current_snapshot().snapshot_id
    stage(iceberg(), [1, 2]).publish(MARK)
    since = remembered(iceberg())
    iceberg().table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert iceberg().changes(since) == ([], [DAY_1], [DAY_2], False, True)
    stage(iceberg(), [3]).publish(None)
    assert iceberg().contradiction(earlier) is None
    assert iceberg().contradiction(MARK) == "was rolled back to an earlier snapshot"
    iceberg().publish_mark(MARK)
    assert iceberg().contradiction(MARK) is None


def test_an_expired_snapshot_is_no_rollback_and_a_delete_empties_an_iceberg_table(iceberg):
    stage(iceberg(), [1]).publish(MARK)
    since = remembered(iceberg())
    first = iceberg().table.current_snapshot().snapshot_id
    stage(iceberg(), [2]).publish(None)
    iceberg().table.maintenance.expire_snapshots().by_id(first).commit()
    assert iceberg().contradiction(MARK) is None
    assert iceberg().changes(since)[:3] == ([DAY_2], [], [])
    assert not iceberg().is_empty()
    iceberg().table.delete()
    assert iceberg().is_empty()


def test_a_topic_changes_by_records_and_not_by_marks(lake, kafka):
    kafka[1].list_topics("orders", timeout=30)
    lake.configure(f"""
        connections.c {{ type = KafkaConnection, brokers = "{kafka[0]}" }}
        dataObjects.out {{ type = KafkaTopicDataObject, connectionId = c, topicName = orders }}
    """)
    with opened_lake(lake) as opened:
        since = remembered(opened.open("out"))
        opened.open("out").publish_mark(MARK)
        assert opened.open("out").version() == since
        for _ in range(12):  # The mock keeps 5 MB of a partition.
            kafka[1].produce("orders", "x" * 900_000, partition=0)
            kafka[1].flush()
        assert opened.open("out").changes(since)[:4] == ([], [WHOLE], [], False)


def test_marks_outlast_the_rows_of_a_database_table_but_not_the_table(lake, database):
    database.sql("create table log (id int)")
    into(lake, database, target='preWriteSql = "insert into log values (1)"')
    lake.deliver({"id": [1]})
    lake.run()
    with opened_lake(lake) as opened:
        opened.open("out").publish_mark(mark := MARK._replace(action="other"))
        assert database.sql("select * from log") == [(1,)]
        assert opened.store("out").is_drained
        database.sql("delete from sales" if database.kind == "sqlite" else "truncate table sales")
        assert (opened.open("out").is_empty(), opened.open("out").mark("other")) == (True, mark)
        database.sql("drop table sales")
        assert opened.open("out").marks() == {}


def test_a_write_of_no_rows_with_the_same_mark_commits_nothing_to_a_database(lake, sqlite):
    into(lake, sqlite)
    with opened_lake(lake) as opened:
        stage(opened.open("out"), [1]).publish(MARK)
        stored = sqlite.sql("select * from millpond_marks")
        contents = opened.open("out")
        contents.stage(Change(opened.engine.empty(contents.columns()))).publish(MARK._replace(run="later"))
    assert sqlite.sql("select * from millpond_marks") == stored


def increment(lake, cursor):
    with opened_lake(lake) as opened:
        try:
            found = opened.open("src").increment(cursor)
        except PassedRowsError as error:
            found = error.passed.rest._replace(rows=error.passed.changed or error.passed.rest.rows)
        return sorted(opened.engine.rows(found.rows)), json.loads(json.dumps(found.cursor))


def test_a_database_cursor_changes_only_by_the_rows_that_did(lake, sqlite):
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000) select i, 7 from n"
    sqlite.sql("create table sales (id int, day int)", f"insert into sales {numbers}")
    out_of(lake, sqlite, "incrementalOutputExpr = day")
    _, first = increment(lake, None)
    sqlite.sql("insert into sales values (1, 7)")
    rows, second = increment(lake, first)
    assert rows == [(1, 7)]
    assert [len(block) for _, block in second["seen"].items() - first["seen"].items()] == [8]
    for old, new in ((2, -2), (-2, 2)):
        sqlite.sql(f"update sales set id = {new} where id = {old}")
        rows, third = increment(lake, second)
        assert rows == [(new, 7)]
        assert len(third["seen"].items() - second["seen"].items()) <= 2
        second = third
    sqlite.sql("insert into sales values (0, 8)")
    rows, last = increment(lake, second)
    assert (rows, len("".join(last["seen"].values()))) == ([(0, 8)], 8)


def test_a_database_cursor_of_version_1_goes_on(lake, sqlite):
    sqlite.sql("create table sales (id int, day int)", "insert into sales values (1, 7), (2, 7)")
    out_of(lake, sqlite, "incrementalOutputExpr = day")
    released = {
        "version": 1,
        "expression": "day",
        "floor": "7",
        "high": "7",
        "columns": ["id", "day"],
        "seen": "43ANjUQPvcAYG23D",
    }
    sqlite.sql("insert into sales values (3, 7)")
    rows, cursor = increment(lake, released)
    sqlite.sql("insert into sales values (4, 7)")
    assert (rows, increment(lake, cursor)[0]) == ([(3, 7)], [(4, 7)])


def in_database(url):
    return f"""
        connections.c {{ type = JdbcTableConnection, url = "jdbc:{url}" }}
        dataObjects.it {{ type = JdbcTableDataObject, connectionId = c, table.name = sales }}
    """


ADDRESSES = {
    "postgresql://db:5432/shop/eu/sales": in_database("postgresql://DB/shop?password=secret&currentSchema=eu"),
    "mysql://db:3306/shop/sales": in_database("mariadb://db/shop?user=me&password=secret"),
    "sqlserver://db,1433/shop/sales": in_database("sqlserver://db;databaseName=shop;password=secret"),
    "oracle://db:1521/shop/SALES": in_database("oracle:thin:me/secret@//db:1521/shop"),
    "sqlite:../shop.db/sales": in_database("sqlite:./../shop.db?busy_timeout=5"),
    "kafka://a:1,b:2/orders": """
        connections.c { type = KafkaConnection, brokers = "b:2, a:1" }
        dataObjects.it { type = KafkaTopicDataObject, connectionId = c, topicName = orders }
    """,
    "iceberg:default.shop.sales": """
        connections.c { type = IcebergTableConnection, db = shop, catalogOptions.token = secret }
        dataObjects.it { type = IcebergTableDataObject, connectionId = c, table.name = sales }
    """,
    "https://api/orders": 'dataObjects.it { type = WebserviceFileDataObject, url = "https://secret@api/orders?k=1" }',
    "python:shop.orders": "dataObjects.it { type = CustomDfDataObject, creator.className = shop.orders }",
}


@pytest.mark.parametrize("address", ADDRESSES)
def test_an_address_names_the_place_and_no_secret(lake, address):
    lake.configure(ADDRESSES[address])
    with opened_lake(lake) as opened:
        assert opened.store("it").address(opened) == address
