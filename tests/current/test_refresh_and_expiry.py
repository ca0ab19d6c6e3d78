"""A full refresh rebuilds what is selected, and neither it nor expiry loses a row unasked."""

from contextlib import suppress

import pytest
from current.projects import (
    BY_DAY,
    DIFF,
    MERGE,
    STATE,
    copy,
    daily,
    declare,
    edit,
    in_every_store,
    in_partitioned_stores,
    incremental,
    remove,
    rows,
    send,
    send_day,
    source,
    stop,
    table,
)

import millpond

RETAIN = (
    'housekeepingMode { type = PartitionRetentionMode, retentionCondition = "int(elements.day) >= day(runStartTime)" }'
)


@in_partitioned_stores
def test_a_refresh_drops_the_rows_that_the_new_logic_drops(lake, store):
    readers = table("parts", "partitions = [id]", store=store), table("latest", MERGE)
    actions = copy("log", "parts"), copy("log", "latest")
    incremental(lake, *readers, *actions, store=store, sql="select id, n from src where true")
    send(lake, "src/a.csv", (1, 1), (2, -1))
    lake.run()
    edit(lake, "where true", "where n > 0")
    lake.run(full_refresh=True)
    assert rows(lake, "log") == rows(lake, "latest") == [(1, 1)]
    assert lake.sql("select int(id), n from parts") == [(1, 1)]


@in_every_store
def test_a_refresh_drops_rows_whose_files_are_gone_only_when_forced(lake, store):
    incremental(lake, store=store)
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    (lake.root / "src/a.csv").unlink()
    send(lake, "src/b.csv", (2, 10))
    lake.run()
    assert "--force" in stop(lake, "to_log", full_refresh=True)
    assert rows(lake, "log") == [(1, 10), (2, 10)]
    assert lake.cli("run", "--full-refresh", "--force").status == 0
    assert rows(lake, "log") == [(2, 10)]


@in_partitioned_stores
@pytest.mark.parametrize("mode", [STATE, DIFF], ids=["state", "diff"])
def test_a_refresh_of_one_day_leaves_the_others_and_readers_catch_up(lake, store, mode):
    daily(lake, table("out"), copy("stg", "out"), mode=mode, store=store, sql="select id, n * 1 as n, day from src")
    for day in (1, 2):
        send_day(lake, day, (day, 1))
    lake.run()
    edit(lake, "n * 1", "n * 100")
    lake.run(feed="ids:to_stg", full_refresh=True, partition_values=[{"day": "2"}])
    assert rows(lake, "stg") == [(1, 1), (2, 100)]
    lake.run()
    assert rows(lake, "stg") == rows(lake, "out") == [(1, 1), (2, 100)]


@pytest.mark.parametrize(("factor", "due"), [(1, "none"), (100, "changes")])
def test_a_refresh_of_one_day_leaves_the_others_due_only_after_an_edit(lake, factor, due):
    daily(lake, mode="", sql="select id, n * 1 as n, day from src")
    for day in (1, 2):
        send_day(lake, day, (day, 1))
    lake.run()
    edit(lake, "n * 1", f"n * {factor}")
    lake.run(full_refresh=True, partition_values=[{"day": "2"}])
    assert lake.project().plan().actions["to_stg"].work == due
    lake.run()
    assert rows(lake, "stg") == [(1, factor), (2, factor)]


@pytest.mark.parametrize("values", [[], [{"day": "1"}]])
@pytest.mark.parametrize("mode", ["", STATE, DIFF], ids=["derived", "state", "diff"])
def test_a_refresh_takes_a_corrected_file_into_a_partition_that_is_overwritten(lake, mode, values):
    daily(lake, mode=mode)
    for day in (1, 2):
        send_day(lake, day, (day, 1))
    lake.run()
    send_day(lake, 1, (1, 50))
    lake.run(full_refresh=True, partition_values=values)
    assert rows(lake, "stg") == [(1, 50), (2, 1)]


def cleared(lake, store, stg=""):
    daily(lake, mode="", store=store, stg=stg, sql="select id, n, day from src")
    send_day(lake, 1, (1, 1))
    lake.run()
    remove(lake, "src/day=1")
    send_day(lake, 2, (2, 2))


@in_partitioned_stores
def test_a_cleared_partition_is_kept_until_a_refresh_is_forced(lake, store):
    cleared(lake, store)
    lake.run()
    edit(lake, "id, n, day", "id, n * 10 as n, day")
    assert "kept 1 partition" in lake.run().actions["to_stg"].reason
    with suppress(millpond.RunFailedError):
        lake.run(full_refresh=True)
    assert rows(lake, "stg") == [(1, 1), (2, 20)]
    lake.run(full_refresh=True, force=True)
    assert rows(lake, "stg") == [(2, 20)]


@in_partitioned_stores
def test_keeping_partitions_can_be_turned_off(lake, store):
    cleared(lake, store, "keepPartitions = false")
    lake.run()
    assert rows(lake, "stg") == [(2, 2)]


@in_partitioned_stores
def test_a_landing_file_that_is_replaced_each_day_fills_the_table(lake, store):
    declare(lake, source(), table("out", BY_DAY, store=store), copy("src", "out", sql="select *, id as day from src"))
    for day in (1, 2):
        send(lake, "src/today.csv", (day, day))
        lake.run()
    assert rows(lake, "out") == [(1, 1), (2, 2)]


def test_a_partition_is_not_recomputed_from_what_is_left(lake):
    query = "select 0 as id, int(sum(n)) as n, int(day) div 10 as period from src group by 3"
    declare(lake, source("src", BY_DAY), table("out", "partitions = [period]"), copy("src", "out", sql=query))
    send_day(lake, 1, (1, 1))
    send_day(lake, 2, (2, 2))
    lake.run()
    remove(lake, "src/day=1")
    send_day(lake, 10, (3, 50))
    lake.run()
    assert rows(lake, "out") == [(0, 3), (0, 50)]


@in_partitioned_stores
def test_a_partition_whose_rows_now_give_nothing_is_emptied(lake, store):
    daily(lake, table("out", BY_DAY, store=store), copy("stg", "out", sql="select * from stg where n > 0"))
    send_day(lake, 1, (1, 1))
    send_day(lake, 2, (2, 2))
    lake.run()
    send_day(lake, 1, (1, -1))
    lake.run()
    assert rows(lake, "out") == [(2, 2)]


@in_partitioned_stores
@pytest.mark.parametrize("feed", [None, "ids:to_stg"], ids=["together", "reader later"])
def test_retention_takes_nothing_from_a_reader(lake, store, feed):
    daily(lake, table("forever", BY_DAY, store=store), copy("stg", "forever"), stg=RETAIN)
    for day in (1, 2, 3):
        send_day(lake, day, (day, day))
        lake.run(day - 1, feed=feed)
    lake.run(2)
    send_day(lake, 4, (4, 4))
    lake.run(3)
    assert rows(lake, "stg") == [(4, 4)]
    assert rows(lake, "forever") == [(1, 1), (2, 2), (3, 3), (4, 4)]


@in_partitioned_stores
def test_a_reader_mirrors_archived_partitions(lake, store):
    expression = "map('day', if(elements.day < '2024', left(elements.day, 4), elements.day))"
    archive = f"""housekeepingMode {{
      type = PartitionArchiveCompactionMode, archivePartitionExpression = "{expression}"
    }}"""
    daily(lake, table("out", BY_DAY, store=store), copy("stg", "out"), stg=archive)
    send_day(lake, "2023-12-31", (1, 1))
    send_day(lake, "2024-01-01", (2, 2))
    lake.run()
    lake.run()
    assert lake.sql("select id, day from out") == [(1, "2023"), (2, "2024-01-01")]
