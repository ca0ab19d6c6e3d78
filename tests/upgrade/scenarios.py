"""The projects in the lake that release 0.1.0 wrote: what arrives each day, and the rows that must result.

`make_lake.py` takes each through days 1 and 2 with that release, and the tests go on from there. The archive holds
the projects' files, so a change to a `config` here has no effect until the archive is made again.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from run_projects import APPEND, DIFF, NEW, copy, csv, delta, parquet

RELEASED_DAYS = 2
BY_DAY = "partitions = [day]"


@dataclass
class Scenario:
    config: list[str]
    deliver: Callable
    """Given the project's folder and a day, brings that day's input."""
    expected: Callable
    """Given the last day that was loaded, the rows of each query."""
    takes_partition_values: bool = False
    can_run_twice: bool = True
    """False for a plain append of a source, which appends on every run."""

    def command(self, day):
        values = ["--partition-values", f"day={date(day)}"] if self.takes_partition_values else []
        return ["run", *values]


def date(day):
    return f"2024-01-{day:02}"


def days(last):
    return range(1, last + 1)


def write(path, rows, header="id,v"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def events(day):
    """The two rows that are new on a day."""
    return [(day * 10, "a"), (day * 10 + 1, "b")]


def all_events(last):
    return [row for day in days(last) for row in events(day)]


def dated(rows_of, last):
    return [(*row, date(day)) for day in days(last) for row in rows_of(day)]


def snapshot(day):
    """Key 1 never changes, key 2 changes daily, and one more key exists for this day alone."""
    return [(1, "same"), (2, f"v{day}"), (100 + day, "brief")]


def history(table, last):
    """The query for each version and whether it is current, and its rows after daily snapshots."""
    versions = [(*row, day == last) for day in days(last) for row in snapshot(day)[1:]]
    return {f"select id, v, year(dl_ts_delimited) = 9999 from {table}": [(1, "same", True), *versions]}


def historize(source, target):
    query = f"select id, v from {source}"
    return copy(source, target, "closeOutsidePartitions = true", sql=query, kind="HistorizeAction")


def new_file(root, day):
    write(root / f"src/{day}.csv", events(day))


def new_partition(root, day):
    write(root / f"src/day={date(day)}/rows.csv", events(day))


def new_snapshot_partition(root, day):
    write(root / f"src/day={date(day)}/rows.csv", snapshot(day))


def replaced_snapshot(root, day):
    write(root / "src/rows.csv", snapshot(day))


def replaced_events(root, day):
    write(root / "src/rows.csv", [(*row, date(day)) for row in events(day)], "id,v,day")


def longer_export(root, day):
    write(root / "src/rows.csv", all_events(day))


def new_database_rows(root, day):
    with closing(sqlite3.connect(root / "shop.db")) as database, database:
        database.execute("create table if not exists src (id integer primary key, v text)")
        database.executemany("insert into src values (?, ?)", events(day))


def new_file_for_each_writer(root, day):
    write(root / f"north/{day}.csv", events(day)[:1])
    write(root / f"south/{day}.csv", events(day)[1:])


def every_event_in(*tables):
    return lambda last: {f"select id, v from {table}": all_events(last) for table in tables}


def sqlite_table(id_, more=""):
    return f"dataObjects.{id_} {{ type = JdbcTableDataObject, connectionId = db, table.name = {id_}, {more} }}\n"


# Iceberg stores the paths of its files. These are relative to the working directory, so that the lake can move.
ICEBERG = """
connections.ice {
  type = IcebergTableConnection, db = shop
  catalogOptions { type = sql, uri = "sqlite:///catalog.db", warehouse = warehouse }
}
dataObjects.mid { type = IcebergTableDataObject, connectionId = ice, table.name = mid, saveMode = Append }
"""

SCENARIOS = {
    "history": Scenario(
        [csv("src"), delta("out"), copy("src", "out", kind="HistorizeAction")],
        replaced_snapshot,
        lambda last: {
            **history("out", last),
            "select v, day(dl_ts_captured) from out where id = 2": [(f"v{day}", day) for day in days(last)],
        },
    ),
    "new-files": Scenario(
        [
            *(csv("src"), delta("out", APPEND), parquet("files", APPEND)),
            *(copy("src", "out", NEW), copy("src", "files", NEW)),
        ],
        new_file,
        every_event_in("out", "files"),
    ),
    "delta-increment": Scenario(
        [
            *(csv("src"), delta("mid", APPEND), delta("out", APPEND), delta("total", key="n")),
            *(copy("src", "mid", NEW), copy("mid", "out", NEW)),
            copy("out", "total", sql="select count(*) as n from out"),
        ],
        new_file,
        lambda last: {**every_event_in("mid", "out")(last), "select n from total": [(2 * last,)]},
    ),
    "compare-column": Scenario(
        [
            *(csv("src"), delta("out", APPEND)),
            copy("src", "out", "executionMode { type = DataFrameIncrementalMode, compareCol = id }"),
        ],
        longer_export,
        every_event_in("out"),
    ),
    "moved-files": Scenario(
        [
            *(csv("src"), delta("out", APPEND)),
            copy("src", "out", "executionMode { type = FileIncrementalMoveMode, archivePath = done }"),
        ],
        new_file,
        every_event_in("out"),
    ),
    "deleted-files": Scenario(
        [csv("src"), delta("out", APPEND), copy("src", "out", "deleteDataAfterRead = true")],
        new_file,
        every_event_in("out"),
    ),
    "sqlite": Scenario(
        [
            'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:shop.db" }\n',
            *(sqlite_table("src", "incrementalOutputExpr = id"), sqlite_table("copied", APPEND), delta("out", APPEND)),
            *(copy("src", "out", NEW), copy("src", "copied", NEW)),
        ],
        new_database_rows,
        every_event_in("out", "copied"),
    ),
    "iceberg": Scenario(
        [ICEBERG, csv("src"), delta("out", APPEND), copy("src", "mid", NEW), copy("mid", "out", NEW)],
        new_file,
        every_event_in("mid", "out"),
    ),
    "partitions": Scenario(
        [
            *(csv("src", BY_DAY), delta("mid", BY_DAY), parquet("files", BY_DAY), delta("daily", BY_DAY, key="day")),
            *(copy("src", "mid", DIFF), copy("mid", "files")),
            copy("mid", "daily", sql="select day, count(*) as n from mid group by day"),
        ],
        new_partition,
        lambda last: {
            "select id, v, day from mid": dated(events, last),
            "select id, v, day from files": dated(events, last),
            "select day, n from daily": [(date(day), 2) for day in days(last)],
        },
    ),
    "append-after-partitions": Scenario(
        [csv("src", BY_DAY), delta("mid", BY_DAY), delta("out", APPEND), copy("src", "mid", DIFF), copy("mid", "out")],
        new_partition,
        every_event_in("mid", "out"),
    ),
    "history-after-partitions": Scenario(
        [csv("src", BY_DAY), delta("mid", BY_DAY), delta("out"), copy("src", "mid", DIFF), historize("mid", "out")],
        new_snapshot_partition,
        lambda last: history("out", last),
    ),
    "daily-snapshots": Scenario(
        [
            *(csv("src", BY_DAY), delta("mid", BY_DAY), delta("out"), delta("direct"), delta("latest")),
            *(copy("src", "mid"), historize("mid", "out"), historize("src", "direct"), copy("src", "latest")),
        ],
        new_snapshot_partition,
        lambda last: {
            "select id, v, day from mid": dated(snapshot, last),
            "select id, v from latest": snapshot(last),
            **history("out", last),
            **history("direct", last),
        },
        takes_partition_values=True,
    ),
    "date-of-the-run": Scenario(
        [
            *(csv("src"), delta("out", BY_DAY)),
            copy("src", "out", sql="select *, string(current_date()) as day from src"),
        ],
        replaced_snapshot,
        lambda last: {"select id, v, day from out": dated(snapshot, last)},
    ),
    "replaced-landing": Scenario(
        [
            csv("src", schema="id int, v string, day string"),
            *(delta("out", BY_DAY), parquet("files", BY_DAY), delta("merged", "saveMode = Merge")),
            *(copy("src", "out"), copy("out", "files"), copy("src", "merged")),
        ],
        replaced_events,
        every_event_in("out", "files", "merged"),
    ),
    "appended-landing": Scenario(
        [csv("src", schema="id int, v string, day string"), delta("out", APPEND), copy("src", "out")],
        replaced_events,
        every_event_in("out"),
        can_run_twice=False,
    ),
    "two-writers": Scenario(
        [
            *(csv("north"), csv("south"), delta("out", APPEND), delta("regions", "partitions = [region]")),
            *(copy(source, "out", NEW).replace("to-out", f"append-{source}") for source in ("north", "south")),
            *(
                copy(source, "regions", sql=f"select *, '{source}' as region from {source}").replace(
                    "to-regions", source
                )
                for source in ("north", "south")
            ),
        ],
        new_file_for_each_writer,
        every_event_in("out", "regions"),
    ),
}

SCHEDULED = [
    *(csv("src", BY_DAY), delta("out", APPEND)),
    copy("src", "out", "metadata.feed = load", sql="select id, v, 'LABEL' as label from src"),
    """schedules.nightly {
      feed = load, cron = "0 2 * * *", start = "2024-01-01", end = "2024-01-05", partitionValues.day = "%Y-%m-%d"
    }\n""",
]
"""It has four times. Release `one` ran the first of them, and release `two` the second."""
