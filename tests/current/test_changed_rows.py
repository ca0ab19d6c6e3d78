"""Plain SQL takes in just the rows that changed, and says so where it cannot."""

import shutil

import pyarrow as pa
import pytest
from current.projects import (
    BY_DAY,
    copy,
    daily,
    declare,
    join,
    planned,
    rows,
    send,
    send_day,
    source,
    stop,
    table,
    worked,
)
from deltalake import DeltaTable, write_deltalake

LATEST = "select id, n from (select *, row_number() over (partition by id order by n desc) r from big) where r = 1"


def deliver(lake, name, *pairs):
    send(lake, f"src/{name}.csv", *pairs)


def append(lake, name, **columns):
    write_deltalake(lake.root / "lake" / name, pa.table(columns), mode="append")


def outcome(result, action):
    one = result.actions[action]
    return one.reason, one.metrics["read"]


@pytest.mark.both_engines
@pytest.mark.duckdb_only("each store asks the same of the engine", but="delta")
@pytest.mark.parametrize("store", ["delta", "iceberg"])
def test_added_rows_are_appended_or_folded_in(lake, store):
    declare(
        lake,
        source(),
        *(table(name, store=store) for name in ("big", "sums", "latest", "total")),
        copy("src", "big", sql="select id, n from src where n > 0"),
        copy("big", "sums", sql="select id, sum(n) as n from big group by id"),
        copy("big", "latest", sql=LATEST),
        copy("big", "total", sql="select count(*) as id, max(n) as n from big"),
    )
    deliver(lake, "a", (1, 10), (2, 20), (2, 21), (3, -1), (4, 40))
    lake.run()
    deliver(lake, "b", (2, 5), (5, 50), (6, -1))
    assert set(planned(lake).values()) == {"changes"}
    result = lake.run(1)
    assert outcome(result, "to_big") == ("new rows appended: src changed", 3)
    for name in ("sums", "latest", "total"):
        assert outcome(result, f"to_{name}") == ("new rows folded in: big changed", 2)
    assert rows(lake, "sums") == [(1, 10), (2, 46), (4, 40), (5, 50)]
    assert rows(lake, "latest") == [(1, 10), (2, 21), (4, 40), (5, 50)]
    assert rows(lake, "total") == [(6, 50)]
    assert worked(lake.run(2)) == []


def test_rows_that_change_nothing_start_nothing_further_even_if_the_state_is_lost(lake):
    declare(
        lake,
        *(source(), table("big"), table("latest")),
        copy("src", "big", sql="select id, n from src where n > 0"),
        copy("big", "latest", sql=LATEST),
    )
    deliver(lake, "a", (1, 10))
    lake.run()
    deliver(lake, "b", (1, -1))
    assert worked(lake.run(1)) == ["to_big"]
    shutil.rmtree(lake.root / ".millpond")
    deliver(lake, "c", (1, 5))
    assert lake.run(2).actions["to_latest"].reason.endswith("the result is unchanged")
    assert rows(lake, "big") == [(1, 5), (1, 10)]


@pytest.mark.both_engines
@pytest.mark.parametrize("columns", ["o.id, o.customer, c.country", "o.id, c.country"])
def test_a_changed_lookup_row_touches_only_the_rows_that_join_to_it(lake, columns):
    query = f"select {columns} from orders o left join customers c on o.customer = c.customer"
    declare(lake, table("orders"), table("customers"), table("out"), join("orders, customers", "out", query))
    append(lake, "orders", id=range(2000), customer=[one % 100 for one in range(2000)])
    append(lake, "customers", customer=range(100), country=["CH"] * 100)
    lake.run()
    DeltaTable(lake.root / "lake/customers").update({"country": "'DE'"}, predicate="customer = 7")
    append(lake, "orders", id=[2000, 2001], customer=[7, 8])
    changed = lake.run(1).actions["to_out"]
    assert (changed.work, changed.metrics["inserted"], changed.metrics["deleted"]) == ("changes", 22, 20)
    assert lake.sql("select country, count(*) from out group by 1") == [("CH", 1981), ("DE", 21)]


def test_groups_that_lose_rows_are_replaced_and_an_empty_partition_goes(lake):
    query = "select day, avg(n) as n from facts group by day"
    declare(lake, table("facts"), table("out", BY_DAY, "keepPartitions = false"), copy("facts", "out", sql=query))
    for day in range(6):
        append(lake, "facts", day=[day, day], n=[1, 3])
    lake.run()
    DeltaTable(lake.root / "lake/facts").delete("day = 0 or (day = 1 and n = 1)")
    assert outcome(lake.run(1), "to_out") == ("changed groups of day: facts changed", 1)
    assert lake.sql("select day, n from out where day < 3") == [(1, 3), (2, 2)]
    assert worked(lake.run(2)) == []


def test_plan_names_the_place_that_needs_all_rows(lake):
    query = "select id, rank() over (order by n) as n from src"
    declare(lake, source(), table("out"), copy("src", "out", sql=query))
    deliver(lake, "a", (1, 10))
    lake.run()
    deliver(lake, "b", (2, 5))
    column = (lake.root / "lake.conf").read_text().splitlines()[2].index("rank()") + 1
    expected = f"rebuilt: src changed; not incremental: rank looks at all rows at once (lake.conf:3:{column})"
    assert lake.project().plan().actions["to_out"].reason == expected
    lake.run(1)
    assert rows(lake, "out") == [(1, 2), (2, 1)]


def test_checks_mean_all_rows(lake):
    checks = """expectations = [{ type = UniqueKeyExpectation, name = once, key = [id] }
        { type = CountExpectation, expectation = ">= 2" }]"""
    declare(lake, source(), table("out", checks), copy("src", "out", sql="select id, n from src"))
    deliver(lake, "a", (1, 1), (2, 1))
    lake.run()
    deliver(lake, "b", (3, 1))
    assert outcome(lake.run(1), "to_out") == ("new rows appended: src changed", 1)
    deliver(lake, "c", (1, 2))
    assert "'once' of 'out' is 0.75" in stop(lake, "to_out", 2)
    assert rows(lake, "out") == [(1, 1), (2, 1), (3, 1)]


def test_a_quarantine_takes_each_bad_row_once(lake):
    rule = 'constraints = [{ name = positive, expression = "n > 0", quarantineId = bad }]'
    declare(lake, source(), table("out", rule), table("bad"), copy("src", "out", sql="select id, n from src"))
    deliver(lake, "a", (1, 1), (2, -1))
    lake.run()
    deliver(lake, "b", (3, 1), (4, -1))
    assert lake.run(1).actions["to_out"].work == "changes"
    assert (rows(lake, "out"), rows(lake, "bad")) == ([(1, 1), (3, 1)], [(2, -1), (4, -1)])


def test_a_new_column_of_the_input_rebuilds_what_it_may_change(lake):
    declare(lake, table("facts"), table("out"), copy("facts", "out", sql="select size(array(*)) as width from facts"))
    append(lake, "facts", a=[1])
    lake.run()
    write_deltalake(lake.root / "lake/facts", pa.table({"a": [2], "b": [2]}), mode="append", schema_mode="merge")
    assert "the columns of its input have changed" in lake.run(1).actions["to_out"].reason
    assert lake.sql("select width from out") == [(2,), (2,)]


def test_an_input_whose_earlier_files_are_gone_is_read_whole(lake):
    declare(lake, table("facts"), table("out"), copy("facts", "out", sql="select id, n from facts"))
    for id_ in range(5):
        append(lake, "facts", id=[id_], n=[0])
    lake.run()
    facts = DeltaTable(lake.root / "lake/facts")
    facts.delete("id = 0")
    facts.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    assert "the earlier rows of its input are gone" in lake.run(1).actions["to_out"].reason
    assert rows(lake, "out") == [(id_, 0) for id_ in range(1, 5)]


def test_a_fold_that_touches_many_keys_keeps_the_others(lake):
    query = "select id, sum(n) as n from facts group by id"
    declare(lake, table("facts"), table("out"), copy("facts", "out", sql=query))
    append(lake, "facts", id=range(30_000), n=[1] * 30_000)
    lake.run()
    append(lake, "facts", id=range(20_000, 40_000), n=[2] * 20_000)
    assert outcome(lake.run(1), "to_out") == ("new rows folded in: facts changed", 20_000)
    assert lake.sql("select n, count(*) from out group by n") == [(1, 20_000), (2, 10_000), (3, 10_000)]


@pytest.mark.parametrize("store", ["delta", "iceberg"])
def test_a_corrected_day_replaces_only_its_groups(lake, store):
    daily(lake, table("out"), copy("stg", "out", sql="select id, avg(n) as n from stg group by id"), store=store)
    for day in range(5):
        send_day(lake, day, (day, 2), (day + 1, 4))
    lake.run()
    send_day(lake, 0, (0, 8), (1, 4))
    assert outcome(lake.run(1), "to_out") == ("changed groups of id: stg changed", 1)
    assert rows(lake, "out") == [(0, 8), (1, 3), (2, 3), (3, 3), (4, 3), (5, 4)]


def test_the_tables_of_a_script_take_in_changes_too(lake):
    lake.write(
        "shop.sqrl",
        """
        CREATE TABLE Sales (id INT NOT NULL, n INT NOT NULL)
        WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'sales', 'source.monitor-interval' = '1 min');
        Totals := SELECT id, SUM(n) AS n FROM Sales GROUP BY id;
        """,
    )
    lake.write("sales/a.json", '{"id": 1, "n": 1}\n{"id": 2, "n": 2}\n')
    lake.run()
    lake.write("sales/b.json", '{"id": 1, "n": 10}\n')
    reasons = [action.reason for action in lake.run(1).actions.values()]
    assert reasons[-1].startswith("new rows folded in"), reasons
    assert rows(lake, "Totals") == [(1, 11), (2, 2)]
