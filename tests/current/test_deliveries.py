"""Actions with a cursor, and those that accumulate, take each delivery once."""

import sqlite3
from contextlib import closing, suppress

import pytest
from current.projects import (
    APPEND,
    BY_DAY,
    KEY,
    MERGE,
    STATE,
    copy,
    daily,
    declare,
    edit,
    in_every_store,
    in_keyed_stores,
    in_partitioned_stores,
    incremental,
    planned,
    remove,
    rows,
    run_or_refresh,
    send,
    send_day,
    source,
    stop,
    table,
    worked,
)
from current.steps import Killed, dying_at
from deltalake import DeltaTable

import millpond

HISTORIZE = "HistorizeAction, closeMissing = false"


def edited_load(lake, store="delta"):
    incremental(lake, store=store)
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    edit(lake, "id, n from", "id, n * 100 as n from")
    send(lake, "src/b.csv", (2, 10))


@in_every_store
@pytest.mark.parametrize(("choice", "first"), [("--full-refresh", 1000), ("--accept-changes", 10)])
def test_an_edited_action_with_a_cursor_stops_until_a_choice_is_made(lake, store, choice, first):
    edited_load(lake, store)
    assert lake.project().plan().actions["to_log"].stops
    shown = lake.cli("run")
    assert shown.status == 1
    assert "--full-refresh" in shown.err and "--accept-changes" in shown.err
    assert rows(lake, "log") == [(1, 10)]
    assert lake.cli("run", choice).status == 0
    assert worked(lake.run()) == []
    assert rows(lake, "log") == [(1, first), (2, 1000)]


@pytest.mark.both_engines
def test_accepting_changes_holds_for_one_edit(lake):
    edited_load(lake)
    lake.run(accept_changes=True)
    edit(lake, "* 100", "* 7")
    assert "--accept-changes" in stop(lake, "to_log")


@in_every_store
def test_changes_can_be_accepted_with_no_new_delivery(lake, store):
    edited_load(lake, store)
    (lake.root / "src/b.csv").unlink()
    lake.run(accept_changes=True)
    send(lake, "src/b.csv", (2, 10))
    lake.run()
    assert rows(lake, "log") == [(1, 10), (2, 1000)]


def test_on_change_forward_always_goes_on(lake):
    edited_load(lake)
    edit(lake, "actions.to_log {", "actions.to_log { onChange = forward,")
    lake.run()
    assert rows(lake, "log") == [(1, 10), (2, 1000)]


def test_an_edit_that_only_adds_columns_goes_on(lake):
    incremental(lake, "dataObjects.log.allowSchemaEvolution = true")
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    edit(lake, "id, n from", "id, n, n * 2 as twice from")
    send(lake, "src/b.csv", (2, 10))
    lake.run()
    assert lake.sql("select id, twice from log") == [(1, None), (2, 20)]


@in_every_store
@pytest.mark.parametrize(
    "renames",
    [
        [("actions.to_log", "actions.load")],
        [("dataObjects.src", "dataObjects.raw"), ("inputId = src", "inputId = raw"), ("from src", "from raw")],
        [("dataObjects.log", "dataObjects.all_rows"), ("outputId = log", "outputId = all_rows")],
    ],
    ids=["action", "input", "output"],
)
def test_a_rename_and_a_lost_state_folder_append_nothing_again(lake, store, renames):
    incremental(lake, store=store)
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    remove(lake, ".millpond")
    for old, new in renames:
        edit(lake, old, new)
    send(lake, "src/b.csv", (2, 10))
    [action] = lake.run().actions.values()
    [output] = action.outputs
    assert rows(lake, output) == [(1, 10), (2, 10)]


@in_every_store
def test_a_new_mode_appends_nothing_again(lake, store):
    incremental(lake, store=store, mode="")
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    incremental(lake, store=store)
    run_or_refresh(lake)
    assert rows(lake, "log") == [(1, 10)]


@in_every_store
def test_an_append_takes_each_day_once_whatever_the_state_folder_holds(lake, store):
    daily(lake, table("out", APPEND, store=store), copy("stg", "out"))
    send_day(lake, 1, (1, 1))
    lake.run()
    send_day(lake, 2, (2, 2))
    lake.run(feed="ids:to_stg")
    remove(lake, ".millpond")
    lake.run()
    send_day(lake, 3, (3, 3))
    lake.run(feed="ids:to_stg")
    lake.project(state_path=".other").run("ids:to_out", partition_values=[{"day": "3"}])
    lake.run()
    lake.run(partition_values=[{"day": "1"}])
    assert rows(lake, "out") == [(1, 1), (2, 2), (3, 3)]


@in_every_store
def test_an_unchanged_source_reaches_an_append_after_an_overwrite_once(lake, store):
    tables = table("stg", store="parquet"), table("out", APPEND, store=store)
    declare(lake, source(), *tables, copy("src", "stg"), copy("stg", "out", STATE))
    send(lake, "src/a.csv", (1, 1))
    lake.run()
    lake.run()
    assert rows(lake, "out") == [(1, 1)]


@in_every_store
def test_a_plain_append_straight_from_a_source_runs_every_time(lake, store):
    incremental(lake, store=store, mode="")
    send(lake, "src/a.csv", (1, 1))
    lake.run()
    lake.run()
    assert rows(lake, "log") == [(1, 1), (1, 1)]


@in_partitioned_stores
def test_a_correction_of_the_same_size_arrives(lake, store):
    daily(lake, store=store)
    send_day(lake, 1, (1, 100))
    lake.run()
    send_day(lake, 1, (1, 900))
    lake.run()
    assert rows(lake, "stg") == [(1, 900)]


@in_every_store
def test_an_append_refuses_a_corrected_partition(lake, store):
    daily(lake, table("out", APPEND, store=store), copy("stg", "out"))
    send_day(lake, 1, (1, 100))
    lake.run()
    send_day(lake, 1, (1, 900))
    assert "--full-refresh" in stop(lake, "to_out")
    assert rows(lake, "out") == [(1, 100)]
    lake.run(feed="ids:to_out", full_refresh=True)
    assert rows(lake, "out") == [(1, 900)]


@in_keyed_stores
def test_a_merge_takes_days_in_order_and_the_newest_value_outlives_a_correction(lake, store):
    daily(lake, table("out", MERGE, store=store), copy("stg", "out"))
    send_day(lake, 9, (1, 1), (2, 1))
    send_day(lake, 10, (1, 2))
    lake.run()
    assert rows(lake, "out") == [(1, 2), (2, 1)]
    send_day(lake, 9, (1, 7), (2, 7))
    lake.run()
    assert rows(lake, "out") == [(1, 2), (2, 7)]


@pytest.mark.parametrize("values", [[], [{"day": "9"}]])
@pytest.mark.parametrize("type_", ["CopyAction", "DeduplicateAction", HISTORIZE])
def test_the_newest_value_outlives_a_backfill_of_an_earlier_day(lake, type_, values):
    saving = MERGE if type_ == "CopyAction" else KEY
    daily(lake, table("out", saving), copy("stg", "out", type_=type_), mode="")
    send_day(lake, 9, (1, 1), (2, 1))
    lake.run(1)
    send_day(lake, 10, (1, 2))
    lake.run(2)
    send_day(lake, 9, (1, 7), (2, 7))
    lake.run(3, partition_values=values)
    current = "out where year(dl_ts_delimited) = 9999" if type_ == HISTORIZE else "out"
    assert rows(lake, current) == [(1, 2), (2, 7)]
    assert set(planned(lake).values()) == {"none"}


@pytest.mark.both_engines
def test_a_history_takes_pending_days_one_at_a_time(lake):
    daily(lake, table("out", KEY), copy("stg", "out", type_=HISTORIZE, sql="select id, n from stg"))
    for day in (1, 2, 3):
        send_day(lake, day, (1, day))
    lake.run(5)
    assert lake.sql("select n, year(dl_ts_delimited) = 9999 from out") == [(1, False), (2, False), (3, True)]


def test_a_history_after_a_whole_table_gets_all_of_it_when_it_has_changed(lake):
    history = copy("stg", "out", type_="HistorizeAction")
    declare(lake, source(), table("stg"), table("out", KEY), copy("src", "stg"), history)
    send(lake, "src/a.csv", (1, 1), (2, 1))
    lake.run(1)
    assert worked(lake.run(2)) == []
    send(lake, "src/b.csv", (3, 1))
    lake.run(3)
    assert lake.sql("select id, year(dl_ts_delimited) from out") == [(1, 9999), (2, 9999), (3, 9999)]


def test_an_edited_append_with_no_cursor_goes_on(lake):
    daily(lake, table("out", APPEND), copy("stg", "out", sql="select id, n from stg"))
    send_day(lake, 1, (1, 1))
    lake.run()
    edit(lake, "id, n from", "id, n * 10 as n from")
    send_day(lake, 2, (2, 2))
    lake.run()
    assert rows(lake, "out") == [(1, 1), (2, 20)]


@in_every_store
def test_an_append_after_a_rebuilt_table_doubles_nothing(lake, store):
    daily(lake, table("out", APPEND, store=store), copy("stg", "out"), mode="", sql="select id, n, day from src")
    send_day(lake, 1, (1, 1))
    lake.run()
    edit(lake, "id, n, day", "id, n * 10 as n, day")
    run_or_refresh(lake)
    assert rows(lake, "out") == [(1, 10)]


def test_rolled_back_rows_do_not_stay_in_a_merge(lake):
    incremental(lake, table("out", MERGE), copy("log", "out", STATE))
    send(lake, "src/a.csv", (1, 10))
    lake.run()
    send(lake, "src/bad.csv", (1, -9), (2, -9))
    bad = lake.run(feed="ids:to_log").run_id
    passed_on = lake.run(feed="ids:to_out").run_id
    try:
        lake.project().rollback(bad)
    except millpond.RunError:
        lake.project().rollback(passed_on)
        lake.project().rollback(bad)
    (lake.root / "src/bad.csv").unlink()
    run_or_refresh(lake)
    assert rows(lake, "log") == rows(lake, "out") == [(1, 10)]


@in_partitioned_stores
def test_a_rollback_passes_to_a_partitioned_reader(lake, store):
    daily(lake, table("out", BY_DAY, store=store), copy("stg", "out"))
    send_day(lake, 1, (1, 1))
    lake.run()
    send_day(lake, 2, (2, -9))
    bad = lake.run(feed="ids:to_stg").run_id
    lake.run()
    lake.project().rollback(bad)
    remove(lake, "src/day=2")
    lake.run()
    assert rows(lake, "out") == [(1, 1)]


@pytest.mark.parametrize("damage", ["restore", "empty", "delete from log", "drop table log"])
def test_a_table_that_no_longer_fits_its_cursor_is_repaired_or_refused(lake, damage):
    incremental(lake, store="sqlite" if damage.endswith("log") else "delta")
    for number in (1, 2):
        send(lake, f"src/{number}.csv", (number, 10))
        lake.run()
    if damage == "restore":
        DeltaTable(lake.root / "lake/log").restore(0)
    elif damage == "empty":
        DeltaTable(lake.root / "lake/log").delete()
    else:
        with closing(sqlite3.connect(lake.root / "lake/lake.db")) as database, database:
            database.execute(damage)
    run_or_refresh(lake)
    assert rows(lake, "log") == [(1, 10), (2, 10)]


@pytest.mark.slow
def test_compaction_and_vacuum_wait_for_a_history(lake):
    history = copy("log", "out", STATE, type_=HISTORIZE)
    incremental(lake, "dataObjects.log.retentionPeriod = 0", table("out", KEY), history)
    for day in range(1, 28):
        send(lake, f"src/{day}.csv", (1, day))
        lake.run(day)
    assert rows(lake, "out") == [(1, day) for day in range(1, 28)]


@pytest.mark.parametrize("moment", range(4))
def test_the_plan_is_empty_after_the_retry_of_a_killed_run_that_takes_files_away(lake, moment):
    declare(lake, source(), table("log", APPEND), copy("src", "log", "deleteDataAfterRead = true"))
    send(lake, "src/a.csv", (1, 10))
    with dying_at(moment), suppress(Killed):
        lake.run()
    lake.run()
    assert (rows(lake, "log"), len(lake.files("src"))) == ([(1, 10)], 0)
    assert planned(lake) == {"to_log": "none"}


def test_the_plan_is_empty_once_a_whole_run_has_followed_a_narrowed_one(lake):
    daily(lake, mode=STATE)
    send_day(lake, 1, (1, 10))
    lake.run(partition_values=[{"day": "1"}])
    assert worked(lake.run()) == []
    assert planned(lake) == {"to_stg": "none"}
    assert rows(lake, "stg") == [(1, 10)]
