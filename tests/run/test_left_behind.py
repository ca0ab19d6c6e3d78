"""Rows that move to another partition are not stored twice, and what only looks like a move goes on."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from current.projects import BY_DAY, KEY, copy, declare, in_every_store, remove, source, table, worked

from millpond import MillpondError

BY_STATUS = "partitions = [status]"
STOP = "seem to have moved to another partition"
with_and_without_key = pytest.mark.parametrize("key", [KEY, ""], ids=["key", "no key"])


def landing(lake, column, *settings, store="delta", sql=None):
    """One file with `id`, `n` and this column is copied to `out`, which is partitioned by that column."""
    out = table("out", f"partitions = [{column}]", *settings, store=store)
    declare(lake, source(schema=f"id int, n int, {column} string"), out, copy("src", "out", sql=sql))

    def deliver(*rows, name="a"):
        lake.write(f"src/{name}.csv", f"id,n,{column}\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))

    return deliver


def load(lake, deliver, *deliveries):
    for rows in deliveries:
        deliver(*rows)
        result = lake.run()
    return result


def stored(lake, column, id_="out"):
    return lake.sql(f"select id, string({column}) from {id_}")


def database(lake, column, store="delta", sql=None):
    src = table("src", store="sqlite")
    declare(lake, src, table("out", f"partitions = [{column}]", store=store), copy("src", "out", sql=sql))

    def execute(statements):
        with closing(sqlite3.connect(lake.root / "lake/lake.db")) as connection:
            connection.executescript(statements)
        return lake.run()

    execute(f"create table src (id integer primary key, n int, {column} text)")
    return execute


def folders(lake, *settings, store="delta"):
    by_day = "virtualPartitions = [day]" if store == "sqlite" else BY_DAY
    declare(lake, source("src", BY_DAY), table("out", by_day, *settings, store=store), copy("src", "out"))


def move(lake, old, new):
    (lake.root / new).parent.mkdir(exist_ok=True)
    (lake.root / old).rename(lake.root / new)


@pytest.mark.slow
@pytest.mark.parametrize("store", ["delta", "iceberg"])
def test_the_last_row_of_a_status_moves(lake, store):
    deliver = landing(lake, "status", KEY, store=store)
    load(lake, deliver, [(1, 5, "open"), (2, 5, "done")])
    deliver((1, 6, "done"), (2, 5, "done"))
    assert STOP in lake.failure()
    landing(lake, "status", KEY, "keepPartitions = false", store=store)
    lake.run()
    assert stored(lake, "status") == [(1, "done"), (2, "done")]


@pytest.mark.parametrize("store", ["delta", "parquet"])
def test_a_database_tells_its_key_and_a_purged_partition_stays(lake, store):
    execute = database(lake, "status", store, sql="select id ticket, n, status from src")
    execute("insert into src values (1, 0, 'open'), (2, 0, 'done'), (3, 0, 'void')")
    assert "kept 1 partition" in execute("delete from src where id = 3").actions["to_out"].reason
    with pytest.raises(MillpondError, match=f"status=open of 'out' .* {STOP}"):
        execute("update src set status = 'done' where id = 1")


def test_a_database_that_is_filled_anew_gives_its_ids_to_other_rows(lake):
    execute = database(lake, "campaign")
    execute("insert into src values (1, 5, 'spring'), (2, 6, 'summer')")
    execute("delete from src; insert into src values (1, 6, 'summer'), (2, 7, 'autumn')")
    assert lake.sql("select n, campaign from out") == [(5, "spring"), (6, "summer"), (7, "autumn")]


def test_a_row_moves_between_the_newest_snapshots(lake):
    latest = copy("src", "out", "executionMode.type = LatestPartitionMode", sql="select id, status from src")
    declare(lake, source("src", BY_DAY, schema="id int, status string"), table("out", BY_STATUS, KEY), latest)
    lake.write("src/day=0/a.csv", "id,status\n1,open\n2,done\n")
    lake.run()
    lake.write("src/day=1/a.csv", "id,status\n1,done\n2,done\n")
    assert STOP in lake.failure()


def test_stores_send_their_snapshots_at_different_times(lake):
    out = table("out", "partitions = [day, store]", "table.primaryKey = [store, id]")
    declare(lake, source(schema="id int, store string, day int"), out, copy("src", "out"))
    for a, b in [(1, 1), (2, 1), (2, 2)]:
        lake.write("src/a.csv", f"id,store,day\n1,a,{a}\n1,b,{b}\n")
        lake.run()
    assert lake.sql("select store, day from out") == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]


def test_an_unchanged_snapshot_that_is_copied_with_its_time_is_no_moved_file(lake):
    folders(lake)
    export = lake.write("export.csv", "id,n\n1,5\n2,5\n")
    os.utime(export, (1000, 1000))
    for day in (1, 2, 3):
        (lake.root / f"src/day={day}").mkdir(parents=True)
        shutil.copy2(export, lake.root / f"src/day={day}/a.csv")
        assert lake.cli("run", "--partition-values", f"day={day}").status == 0
        remove(lake, f"src/day={day}")
    assert stored(lake, "day") == snapshots(1, 2, 3)


DOUBTS = {  # The column, the key, and two deliveries.
    "no key": ("status", "", [(1, 5, "open"), (2, 5, "done")], [(1, 5, "done"), (2, 5, "done")]),
    "an earlier date": ("day", KEY, [(1, 5, "3"), (2, 5, "2")], [(1, 5, "1"), (2, 5, "2")]),
    "all rows": ("status", KEY, [(1, 5, "open")], [(1, 6, "done")]),
    "some are gone": (
        "status",
        KEY,
        [(1, 5, "open"), (2, 5, "done"), (3, 5, "open")],
        [(1, 5, "done"), (2, 5, "done")],
    ),
    "a date and a value": ("day", KEY, [(1, 5, "1"), (2, 5, "2")], [(1, 6, "3"), (2, 5, "2")]),
    "most dates": ("day", KEY, [(1, 5, "1"), (2, 5, "1"), (3, 5, "0")], [(1, 5, "2"), (2, 5, "2"), (3, 5, "0")]),
}


@pytest.mark.parametrize("choice", ["keepPartitions = false", "primaryKey", "--accept-changes"])
@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_possible_move_stops_and_each_choice_works(lake, doubt, choice):
    column, key, first, second = DOUBTS[doubt]
    deliver = landing(lake, column, key)
    load(lake, deliver, first)
    deliver(*second)
    message = lake.failure()
    assert f"{column}={first[0][2]} of 'out'" in message and STOP in message and choice in message
    assert lake.sql(f"select id, n, {column} from out") == first
    if choice == "primaryKey":
        landing(lake, column, f"table.primaryKey = [id, {column}]")
    elif choice == "keepPartitions = false":
        landing(lake, column, key, choice)
    lake.run(accept_changes=choice == "--accept-changes")
    expected = second if choice == "keepPartitions = false" else sorted({*first, *second})
    assert lake.sql(f"select id, n, {column} from out") == expected
    assert worked(lake.run()) == []


def test_rows_with_a_map_and_a_stamp_are_compared(lake):
    deliver = landing(lake, "status", sql="select id, map('n', n) m, now() seen, status from src")
    load(lake, deliver, [(1, 5, "open"), (2, 5, "done")])
    deliver((1, 5, "done"), (2, 5, "done"))
    assert STOP in lake.failure()


@in_every_store
def test_a_file_that_moves_to_another_folder_stops(lake, store):
    folders(lake, store=store)
    lake.write("src/day=1/a.csv", "id,n\n1,1\n")
    lake.run()
    move(lake, "src/day=1/a.csv", "src/day=2/a.csv")
    message = lake.failure()
    assert STOP in message and "leave a file with no rows" in message
    assert ("primaryKey" in message) == (store != "parquet")
    assert stored(lake, "day") == [(1, "1")]
    lake.write("src/day=1/a.csv", "id,n\n")
    lake.run()
    assert stored(lake, "day") == [(1, "2")]


@pytest.mark.parametrize("choice", ["keepPartitions = false", "table.primaryKey = [id, day]", ""])
@pytest.mark.parametrize("day", ["2", "3"], ids=["stored day", "new day"])
def test_the_choices_after_a_moved_file(lake, day, choice):
    folders(lake)
    lake.write("src/day=1/a.csv", "id,n\n1,1\n")
    lake.write("src/day=2/b.csv", "id,n\n2,1\n")
    lake.run()
    move(lake, "src/day=1/a.csv", f"src/day={day}/a.csv")
    assert STOP in lake.failure()
    folders(lake, choice)
    lake.run(accept_changes=not choice)
    assert stored(lake, "day") == [*([] if "false" in choice else [(1, "1")]), (1, day), (2, "2")]
    assert worked(lake.run()) == []


def transfer(lake, setting=""):
    ends = [f"dataObjects.{id_} {{ type = RawFileDataObject, path = {id_}, {BY_DAY} }}" for id_ in ("src", "out")]
    declare(lake, *ends, setting, copy("src", "out", type_="FileTransferAction"))


def transferred(lake):
    return sorted(path.parent.name for path in (lake.root / "out").glob("day=*/a.txt"))


@pytest.mark.parametrize("accepts", [False, True])
def test_a_transfer_stops_at_a_moved_file(lake, accepts):
    transfer(lake)
    lake.write("src/day=1/a.txt", "x")
    lake.run()
    move(lake, "src/day=1/a.txt", "src/day=2/a.txt")
    assert f"files of it {STOP}" in lake.failure()
    transfer(lake, "" if accepts else "dataObjects.out.keepPartitions = false")
    lake.run(accept_changes=accepts)
    assert transferred(lake) == (["day=1", "day=2"] if accepts else ["day=2"])


def test_a_transfer_of_the_same_file_each_day(lake):
    transfer(lake)
    for day in (1, 2):
        lake.write(f"src/day={day}/a.txt", "x")
        lake.run()
        remove(lake, f"src/day={day}")
    assert transferred(lake) == ["day=1", "day=2"]


def snapshots(*days):
    return [(id_, str(day)) for id_ in (1, 2) for day in days]


@with_and_without_key
@pytest.mark.parametrize("deliveries", ["1 2 3", "1 2 1 3", "12 23 34", "12 2 23 3"])
def test_snapshots_dated_in_the_file(lake, key, deliveries):
    files = [[(id_, 5, day) for id_, day in snapshots(*days)] for days in deliveries.split()]
    load(lake, landing(lake, "day", key), *files)
    assert stored(lake, "day") == snapshots(*sorted(set(deliveries) - {" "}))


@with_and_without_key
def test_snapshots_named_by_their_month(lake, key):
    load(lake, landing(lake, "month", key), *([(1, 5, month), (2, 5, month)] for month in ("jan", "feb")))
    assert stored(lake, "month") == snapshots("feb", "jan")


@with_and_without_key
def test_snapshots_dated_by_the_run(lake, key):
    out = table("out", BY_DAY, key)
    declare(lake, source(), out, copy("src", "out", sql="select *, day(current_date()) day from src"))
    lake.write("src/a.csv", "id,n\n1,5\n2,5\n")
    for day in (1, 2, 3):
        lake.run(day)
    assert lake.sql("select id, count(distinct day) from out group by id") == [(1, 3), (2, 3)]


@with_and_without_key
@pytest.mark.parametrize("days_left", [1, 2])
@pytest.mark.parametrize("is_narrowed", [False, True])
def test_snapshots_in_folders_that_are_cleared(lake, key, days_left, is_narrowed):
    folders(lake, key)
    for day in (1, 2, 3, 4):
        shutil.rmtree(lake.root / f"src/day={day - days_left}", ignore_errors=True)
        lake.write(f"src/day={day}/a.csv", "id,n\n1,5\n2,5\n")
        assert lake.cli("run", *(["--partition-values", f"day={day}"] if is_narrowed else [])).status == 0
    assert stored(lake, "day") == snapshots(1, 2, 3, 4)


def test_a_snapshot_that_has_waited_for_its_run_is_no_moved_file(lake):
    folders(lake)
    for day in (1, 2):
        os.utime(lake.write(f"src/day={day}/a.csv", "id,n\n1,5\n2,5\n"), (day, day))
    for day in (1, 2):
        assert lake.cli("run", "--partition-values", f"day={day}").status == 0
        remove(lake, f"src/day={day}")
    assert stored(lake, "day") == snapshots(1, 2)


def test_an_old_file_with_other_rows_is_no_move(lake):
    folders(lake, KEY)
    lake.write("src/day=2/a.csv", "id,n\n1,5\n")
    lake.run()
    remove(lake, "src/day=2")
    os.utime(lake.write("src/day=1/a.csv", "id,n\n1,4\n"), (1000, 1000))
    lake.run()
    assert stored(lake, "day") == [(1, "1"), (1, "2")]


def test_a_key_comes_again_in_a_later_folder(lake):
    folders(lake, KEY)
    for day, id_ in enumerate([1, 2, 1]):
        shutil.rmtree(lake.root / f"src/day={day - 2}", ignore_errors=True)
        lake.write(f"src/day={day}/a.csv", f"id,n\n{id_},5\n")
        lake.run()
    assert stored(lake, "day") == [(1, "0"), (1, "2"), (2, "1")]


@with_and_without_key
@pytest.mark.parametrize("width", [1, 3], ids=["landing file", "rolling window"])
def test_days_of_new_rows(lake, key, width):
    files = [[(day, 5, day) for day in range(first, first + width)] for first in (1, 2, 3)]
    load(lake, landing(lake, "day", key), *files)
    assert stored(lake, "day") == [(day, str(day)) for day in range(1, 3 + width)]


def test_a_rolling_window_whose_new_day_equals_the_one_that_has_left(lake):
    load(lake, landing(lake, "day"), [(1, 5, 1), (1, 7, 2)], [(1, 7, 2), (1, 5, 3)])
    assert stored(lake, "day") == [(1, "1"), (1, "2"), (1, "3")]


@pytest.mark.parametrize(
    ("key", "ids"), [(KEY, (1, 2, 3)), ("", (1, 1, 1)), ("table.primaryKey = [id, region]", (1, 1, 1))]
)
def test_one_region_at_a_time(lake, key, ids):
    rows = list(zip(ids, (5, 6, 7), ("east", "north", "south"), strict=True))
    load(lake, landing(lake, "region", key), *([row] for row in [*rows, rows[0]]))
    assert lake.sql("select id, n, region from out") == rows


def test_regions_that_are_alike(lake):
    deliver = landing(lake, "region", store="parquet")
    load(lake, deliver, *([(1, 5, region)] for region in ("east", "north", "south", "east")))
    assert stored(lake, "region") == [(1, "east"), (1, "north"), (1, "south")]


def test_a_database_that_holds_one_region_at_a_time(lake):
    execute = database(lake, "region")
    execute("insert into src values (1, 5, 'north')")
    execute("delete from src; insert into src values (1, 6, 'south')")
    assert stored(lake, "region") == [(1, "north"), (1, "south")]


def test_a_database_whose_old_days_are_purged(lake):
    execute = database(lake, "day")
    for day in (1, 2, 3, 4):
        execute(f"insert into src values ({day}, 5, '{day}'); delete from src where id < {day - 1}")
    assert stored(lake, "day") == [(day, str(day)) for day in (1, 2, 3, 4)]


@pytest.mark.parametrize("region", ["region", "upper(region)"])
def test_aggregates_that_coincide(lake, region):
    deliver = landing(lake, "region", sql=f"select count(*) id, sum(n) n, {region} region from src group by {region}")
    load(lake, deliver, [(1, 5, "A"), (2, 7, "B")], [(2, 7, "B"), (3, 5, "C")])
    assert lake.sql("select region, n from out") == [("A", 5), ("B", 7), ("C", 5)]


def test_totals_that_are_delivered_and_coincide(lake):
    load(lake, landing(lake, "region", sql="select n, region from src"), [(1, 5, "north")], [(1, 5, "south")])
    assert lake.sql("select region, n from out") == [("north", 5), ("south", 5)]


def test_each_of_several_writers_looks_only_for_its_own_rows(lake):
    sources = [source(name, schema="id int, status string") for name in "ab"]
    writers = [copy(name, "out", id_=name, sql=f"select *, '{name}' shop from {name}") for name in "ab"]
    declare(lake, *sources, table("out", "partitions = [shop, status]", KEY), *writers)
    for name in "ab":
        lake.write(f"{name}/a.csv", "id,status\n1,open\n2,done\n")
    lake.run()
    lake.write("a/a.csv", "id,status\n1,done\n2,done\n")
    lake.write("b/a.csv", "id,status\n2,done\n")
    result = lake.cli("run")
    assert "shop=a,status=open of 'out'" in result.err and "shop=b" not in result.err
