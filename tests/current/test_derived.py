"""A derived table equals its definition over all stored inputs, at the least cost."""

import json

import pytest
from current.projects import (
    BY_DAY,
    DIFF,
    STATE,
    copy,
    daily,
    declare,
    edit,
    in_every_store,
    in_partitioned_stores,
    in_versioned_stores,
    incremental,
    join,
    planned,
    remove,
    rows,
    send,
    send_day,
    source,
    table,
    worked,
)
from deltalake import DeltaTable

TOTAL = "select 0 as id, int(sum(n)) as n from stg"


def report(store="delta"):
    return table("total", store=store), copy("stg", "total", sql=TOTAL)


@in_every_store
@pytest.mark.parametrize("mode", [DIFF, STATE, ""], ids=["diff", "state", "none"])
def test_a_report_covers_every_day(lake, store, mode):
    daily(lake, *report(store), mode=mode)
    send_day(lake, 1, (1, 100))
    lake.run()
    send_day(lake, 2, (2, 5))
    lake.run()
    assert rows(lake, "total") == [(0, 105)]
    send_day(lake, 3, (3, 1))
    lake.run(partition_values=[{"day": "3"}])
    assert rows(lake, "total") == [(0, 106)]


@pytest.mark.both_engines
def test_a_report_catches_up_with_runs_that_left_it_out(lake):
    daily(lake, *report())
    send_day(lake, 1, (1, 100))
    lake.run()
    for day in (2, 3):
        send_day(lake, day, (day, day))
        lake.run(feed="ids:to_stg")
    remove(lake, ".millpond")
    assert worked(lake.run()) == ["to_total"]
    assert rows(lake, "total") == [(0, 105)]


@in_partitioned_stores
def test_a_part_of_a_partition_does_not_replace_the_whole(lake, store):
    by_shop = "partitions = [day, shop]"
    tables = table("stg", by_shop, store=store), table("days", BY_DAY, store=store), table("whole", store=store)
    actions = copy("src", "stg", DIFF), copy("stg", "days"), copy("stg", "whole")
    declare(lake, source("src", by_shop), *tables, *actions)
    expected = []
    for number, folder in enumerate(["day=1/shop=a", "day=1/shop=b", "day=2/shop=a"]):
        send(lake, f"src/{folder}/a.csv", (number, 1))
        lake.run()
        expected.append((number, 1))
        assert rows(lake, "days") == rows(lake, "whole") == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select id, int(sum(n) over ()) as n, day from stg", [(1, 105), (2, 105)]),
        ("select min(id) as id, int(sum(n)) as n, 'all' as day from stg", [(1, 105)]),
        ("select id, n, day from stg where n = (select min(n) from stg)", [(2, 5)]),
        ("select id, n, day from stg order by n limit 1", [(2, 5)]),
    ],
)
def test_a_query_that_mixes_partitions_reads_them_all(lake, sql, expected):
    daily(lake, table("out", BY_DAY), copy("stg", "out", sql=sql))
    send_day(lake, 1, (1, 100))
    lake.run()
    send_day(lake, 2, (2, 5))
    lake.run(partition_values=[{"day": "2"}])
    lake.run()
    assert rows(lake, "out") == expected


@in_every_store
def test_a_changed_lookup_rebuilds_the_report(lake, store):
    query = "select id, stg.n * rates.n as n from stg join rates using (id)"
    lookup = source("crm"), table("rates", store=store), copy("crm", "rates")
    daily(lake, *lookup, table("out", store=store), join("rates, stg", "out", query))
    send_day(lake, 1, (1, 10), (2, 10))
    send(lake, "crm/a.csv", (1, 2), (2, 2))
    lake.run()
    send(lake, "crm/a.csv", (1, 3))
    assert worked(lake.run()) == ["to_out", "to_rates"]
    assert rows(lake, "out") == [(1, 30)]


@in_every_store
def test_edited_python_runs_again(lake, store):
    python = "transformers = [{ type = ScalaClassSparkDfTransformer, className = steps.rate }]"
    incremental(lake, table("out", store=store), copy("log", "out", python))
    lake.write("steps.py", 'def rate(table): return {"id": [1], "n": [7]}')
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    assert worked(lake.run()) == []
    edit(lake, "7", "88", "steps.py")
    assert worked(lake.run()) == ["to_out"]
    assert rows(lake, "out") == [(1, 88)]


def test_python_gets_all_rows_and_always_runs_straight_after_a_source(lake):
    python = "transformers = [{ type = ScalaClassSparkDfTransformer, className = steps.count }]"
    daily(lake, table("out"), copy("stg", "out", python), table("direct"), copy("src", "direct", python))
    lake.write("steps.py", 'def count(table): return {"id": [0], "n": [table.num_rows]}')
    for day in (1, 2):
        send_day(lake, day, (day, 1))
        lake.run()
    assert rows(lake, "out") == [(0, 2)]
    assert worked(lake.run()) == ["to_direct"]


@in_versioned_stores
def test_a_run_with_nothing_changed_reads_and_writes_nothing(lake, store):
    daily(lake, *report(store), table("again", store=store), copy("total", "again"), mode="")
    send_day(lake, 1, (1, 100))
    lake.run()
    before = lake.files("lake")
    assert set(planned(lake).values()) == {"none"}
    for action in lake.run().actions.values():
        assert (action.state, action.reason, action.metrics.get("read", 0)) == ("skipped", "up to date", 0)
    assert lake.files("lake") == before


@in_versioned_stores
def test_nothing_runs_after_a_result_that_equals_the_stored_one(lake, store):
    daily(lake, *report(store), table("again"), copy("total", "again"))
    send_day(lake, 1, (1, 100))
    lake.run()
    send_day(lake, 2, (2, 0))
    assert lake.run().actions["to_again"].reason == "up to date"
    assert worked(lake.run()) == []


def test_an_edit_runs_that_action_and_what_follows_and_says_why(lake):
    daily(lake, *report(), table("again"), copy("total", "again"), table("other"), copy("stg", "other"))
    send_day(lake, 1, (1, 100))
    lake.run()
    edit(lake, "sum(n)", "sum(n) + 1")
    before = lake.files("lake")
    work = planned(lake)
    assert (work["to_stg"], work["to_other"], work["to_total"]) == ("none", "none", "all")
    assert work["to_again"] != "none"
    assert "its SQL changed" in lake.cli("plan").out
    shown = json.loads(lake.cli("plan", "--format", "json").out)["actions"]
    assert {id_: action["work"] for id_, action in shown.items()} == work
    assert lake.files("lake") == before
    result = lake.run()
    assert worked(result) == ["to_again", "to_total"]
    assert result.actions["to_total"].reason == "rebuilt: its SQL changed"
    assert rows(lake, "again") == [(0, 101)]


@in_partitioned_stores
def test_only_the_partitions_that_changed_are_computed(lake, store):
    query = "select min(id) as id, int(sum(n)) as n, day from stg group by day"
    daily(lake, table("out", BY_DAY, store=store), copy("stg", "out", sql=query), store=store)
    send_day(lake, 1, (1, 1))
    lake.run()
    send_day(lake, 2, (2, 2))
    send_day(lake, 3, (3, 3))
    lake.run(feed="ids:to_stg")
    assert planned(lake)["to_out"] == "changes"
    assert planned(lake, full_refresh=True)["to_out"] == "all"
    shown = lake.cli("run")
    assert "2 partitions: stg changed" in shown.out + shown.err
    assert "up to date" in shown.out + shown.err
    assert rows(lake, "out") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("select 0 as id,", "SELECT  /* the total */ 0 AS id,"),
        ("actions.to_total {", "actions.renamed { metadata.description = Totals,"),
        ("actions.to_stg {", "# A comment\nactions.to_stg { metadata.feed = daily,"),
        ("table.name = stg", "table.name = stg, retentionPeriod = 1000"),
    ],
)
def test_layout_ids_metadata_and_upkeep_are_no_edit(lake, old, new):
    daily(lake, *report())
    send_day(lake, 1, (1, 100))
    lake.run()
    edit(lake, old, new)
    assert worked(lake.run()) == []


def test_moving_the_project_is_no_edit(lake):
    daily(lake, *report())
    send_day(lake, 1, (1, 100))
    lake.run()
    lake.root = lake.root.rename(lake.root.with_name("moved"))
    assert worked(lake.run()) == []


def test_another_time_zone_is_an_edit(lake):
    daily(lake, table("out"), copy("stg", "out", sql="select id, hour(timestamp_seconds(n)) as n from stg"), mode="")
    send_day(lake, 1, (1, 0))
    lake.run()
    lake.write("zone.conf", 'global.sparkOptions { "spark.sql.session.timeZone" = "Asia/Tokyo" }')
    lake.run()
    assert rows(lake, "out") == [(1, 9)]


@in_partitioned_stores
def test_a_rebuild_replaces_only_its_writers_partitions(lake, store):
    writers = [copy(one, "out", sql=f"select id, n, '{one}' as origin from {one}", id_=f"from_{one}") for one in "ab"]
    declare(lake, source("a"), source("b"), table("out", "partitions = [origin]", store=store), *writers)
    send(lake, "a/a.csv", (1, 1))
    send(lake, "b/a.csv", (2, 2))
    lake.run()
    edit(lake, "n, 'a'", "n * 10 as n, 'a'")
    assert worked(lake.run()) == ["from_a"]
    lake.run(feed="ids:from_b", full_refresh=True)
    assert rows(lake, "out") == [(1, 10), (2, 2)]


def test_the_clock_as_a_column_is_a_stamp(lake):
    query = "select id, day(current_timestamp()) as n from stg"
    stamped = copy("stg", "stamped", sql="select id, current_timestamp() as seen, day from stg")
    daily(
        lake,
        table("stamped", BY_DAY),
        stamped,
        table("aging"),
        copy("stg", "aging", sql=f"{query} where n < day(now())"),
    )
    send_day(lake, 1, (1, 2))
    lake.run(0)
    send_day(lake, 2, (2, 2))
    lake.run(1)
    assert worked(lake.run(2)) == ["to_aging"]
    assert lake.sql("select id, day(seen) from stamped") == [(1, 1), (2, 2)]
    assert rows(lake, "aging") == [(1, 3), (2, 3)]


@in_partitioned_stores
def test_a_table_partitioned_by_the_date_of_the_run_gains_a_partition_each_day(lake, store):
    query = "select id, n, string(current_date()) as day from src"
    declare(lake, source(), table("out", BY_DAY, store=store), copy("src", "out", sql=query))
    send(lake, "src/a.csv", (1, 1))
    lake.run(0)
    lake.run(1)
    assert lake.sql("select string(day) from out") == [("2024-01-01",), ("2024-01-02",)]


def test_latest_partition_mode_reads_the_newest_snapshot(lake):
    daily(lake, table("out"), copy("stg", "out", "executionMode.type = LatestPartitionMode"))
    send_day(lake, 9, (1, 1), (2, 1))
    send_day(lake, 10, (1, 2))
    lake.run()
    send_day(lake, 8, (3, 0))
    lake.run()
    assert rows(lake, "out") == [(1, 2)]


def test_partition_values_leave_the_other_days_pending(lake):
    daily(lake, *report(), mode="")
    for day in range(1, 5):
        send_day(lake, f"2024-05-0{day}", (day, day))
    assert lake.cli("run", "--partition-values", "day=2024-05-02..2024-05-03").status == 0
    assert rows(lake, "stg") == [(2, 2), (3, 3)]
    lake.run()
    assert rows(lake, "total") == [(0, 10)]


def test_another_tools_delete_stands_and_passes_downstream(lake):
    incremental(lake, table("out", "partitions = [id]"), copy("log", "out"))
    send(lake, "src/a.csv", (1, 1), (2, 2))
    lake.run()
    DeltaTable(lake.root / "lake/log").delete("id = 1")
    lake.run()
    assert rows(lake, "log") == rows(lake, "out") == [(2, 2)]


def test_an_action_may_read_and_overwrite_its_own_output(lake):
    query = "select * from src union all select s.* from snap s anti join src u on s.id = u.id"
    mode = "executionMode { type = FileIncrementalMoveMode, archivePath = archive }"
    update = join("src", "snap", query, "recursiveInputIds = [snap], mainInputId = src", mode)
    declare(lake, source(), table("snap", 'schemaMin = "id int, n int"'), update)
    for number in (1, 2):
        send(lake, f"src/{number}.csv", (number, 5))
        lake.run()
    lake.run()
    assert rows(lake, "snap") == [(1, 5), (2, 5)]
