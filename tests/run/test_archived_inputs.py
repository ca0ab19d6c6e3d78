"""Housekeeping moves and merges the rows of a table, and its incremental readers still take each delivery once."""

import pytest
from run_projects import APPEND, BY_DAY, NEW, arrive, copy, csv, declare, delta, ids, parquet

ARCHIVE = "archivePartitionExpression = \"map('d', if(int(elements.d) < runId, '0', elements.d))\""
COMPACT = 'compactPartitionExpression = "true"'
BY_ID = "executionMode { type = DataFrameIncrementalMode, compareCol = id }"

pytestmark = pytest.mark.slow


def project(lake, kind, upkeep, mode):
    """The stamp keeps the reader from being rebuilt."""
    housekeeping = f"housekeepingMode {{ type = PartitionArchiveCompactionMode, {upkeep} }}"
    declare(
        lake,
        csv("src", BY_DAY),
        kind("stg", f"{BY_DAY}, {APPEND}, {housekeeping}"),
        delta("out", APPEND),
        copy("src", "stg", f"{NEW}, metadata.feed = stage"),
        copy("stg", "out", f"{mode}, metadata.feed = keep", "select *, now() loaded from stg"),
    )


@pytest.mark.parametrize(
    ("kind", "upkeep", "mode", "feeds"),
    [
        (delta, ARCHIVE, NEW, [None]),
        (delta, ARCHIVE, BY_ID, ["stage", "keep"]),
        (parquet, ARCHIVE, NEW, ["stage", "keep"]),
        (parquet, COMPACT, BY_ID, [None]),
    ],
    ids=range(4),
)
def test_each_delivery_is_appended_once(lake, kind, upkeep, mode, feeds):
    project(lake, kind, upkeep, mode)
    for id_, day in enumerate((1, 2, 2, 1, 99), 1):
        arrive(lake, f"src/d={day}/{id_}.csv", id_)
        for feed in feeds:
            lake.run(feed=feed)
        assert ids(lake, "out") == ids(lake, "stg") == list(range(1, id_ + 1))
    if upkeep == ARCHIVE:
        assert lake.sql("select distinct d from stg") == [("0",), ("99",)]
    else:
        assert len(lake.files("stg")) == 3


def test_a_rollback_takes_back_the_archiving_with_the_readers_place(lake):
    project(lake, delta, ARCHIVE, NEW)
    for day in (1, 2):
        arrive(lake, f"src/d={day}/a.csv", day)
        lake.run()
    assert lake.cli("rollback", "last").status == 0
    assert lake.sql("select id, d from stg") == lake.sql("select id, d from out") == [(1, "1")]
    lake.run()
    assert ids(lake, "out") == [1, 2]
