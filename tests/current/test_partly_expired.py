"""Outputs that are partitioned by something else than their input."""

import shutil

import pytest
from current.projects import BY_DAY, STATE, copy, declare, join, source, table

ROWS = "id int, day int"


def send(lake, name, *rows):
    lake.write(f"src/{name}.csv", "id,day\n" + "".join(f"{id_},{day}\n" for id_, day in rows))


def ids(lake):
    return [id_ for (id_,) in lake.sql("select id from out")]


@pytest.fixture(params=["files", "partitions"])
def names(request, lake):
    """Three deliveries, as files of one folder or in a partition each."""
    is_partitioned = request.param == "partitions"
    settings = "partitions = [load]" if is_partitioned else ""
    declare(
        lake,
        source("src", settings, schema=ROWS),
        table("out", BY_DAY),
        copy("src", "out", sql="select id, day from src"),
    )
    return [f"load={number}/a" if is_partitioned else f"{number}" for number in (1, 2, 3)]


def test_a_day_that_spans_two_deliveries_outlasts_the_first(lake, names):
    send(lake, names[0], (1, 1), (2, 2))
    send(lake, names[1], (3, 2), (4, 3))
    lake.run()
    (lake.root / f"src/{names[0]}.csv").unlink()
    send(lake, names[2], (5, 3), (6, 4))
    assert "kept 2 partitions" in lake.run().actions["to_out"].reason
    assert ids(lake) == [1, 2, 3, 4, 5, 6]
    lake.run(full_refresh=True)
    assert ids(lake) == [1, 2, 3, 4, 5, 6]
    lake.run(full_refresh=True, force=True)
    assert ids(lake) == [3, 4, 5, 6]


def test_a_late_row_does_not_replace_its_expired_day(lake, names):
    send(lake, names[0], (1, 1), (2, 1), (3, 1))
    send(lake, names[1], (4, 2))
    lake.run()
    (lake.root / f"src/{names[0]}.csv").unlink()
    send(lake, names[2], (5, 1), (6, 3))
    assert "day=1 of 'out' has new input, but some of the input that it was made from is gone" in lake.failure()
    lake.run(accept_changes=True)
    assert ids(lake) == [1, 2, 3, 4, 6]


def test_a_cleared_day_can_be_delivered_again(lake, names):
    send(lake, names[0], (1, 1), (2, 1))
    send(lake, names[1], (3, 2))
    lake.run()
    (lake.root / f"src/{names[0]}.csv").unlink()
    send(lake, names[2], (7, 1), (8, 1))
    lake.run()
    assert ids(lake) == [3, 7, 8]


def test_days_of_a_landing_file_stay_behind_a_table_without_partitions(lake):
    declare(lake, source(schema=ROWS), table("stage"), table("out", BY_DAY), copy("src", "stage"), copy("stage", "out"))
    for day in (1, 2, 3):
        send(lake, "today", (day, day))
        lake.run()
        shutil.rmtree(lake.root / ".millpond")
    assert ids(lake) == [1, 2, 3]


def test_a_changed_lookup_moves_rows_and_leaves_none_behind(lake):
    query = "select id, region from src join shops using (id)"
    shops = source("shops", schema="id int, region string")
    declare(lake, source(schema=ROWS), shops, table("out", "partitions = [region]"), join("src, shops", "out", query))
    send(lake, "a", (1, 1))
    for region in ("north", "south"):
        lake.write("shops/a.csv", f"id,region\n1,{region}\n")
        lake.run()
    assert lake.sql("select id, region from out") == [(1, "south")]


def test_a_sum_that_is_folded_into_partitions_takes_each_row_once(lake):
    query = "select int(sum(n)) n, day from (select n, day from src union all select n, day from out) group by day"
    out = table("out", BY_DAY, 'schemaMin = "n int, day string"')
    declare(lake, source("src", BY_DAY), out, join("src", "out", query, "recursiveInputIds = [out]", STATE))
    for name in "ab":
        lake.write(f"src/day=1/{name}.csv", "id,n\n1,5\n")
        lake.run()
    assert lake.sql("select n, day from out") == [(10, "1")]
