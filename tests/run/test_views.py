"""A DuckDB file of views opens with no extension, and runs keep it current."""

import shutil
from datetime import UTC, datetime

import duckdb
import pytest
from run_projects import BY_DAY, arrive, copy, csv, declare, delta, parquet

import millpond

NO_EXTENSIONS = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
TIMED = "select id, timestamp'2024-01-01 12:00:00' as at from src"


def analyst(lake, query, name="lake.duckdb"):
    with duckdb.connect(lake.root / name, read_only=True, config=NO_EXTENSIONS) as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        return sorted(database.execute(query).fetchall())


def shop(lake, more=""):
    declare(
        lake,
        *(
            csv("src", BY_DAY),
            delta("by-day", f'{BY_DAY}, metadata.description = "It\'s daily"'),
            copy("src", "by-day"),
        ),
        *(parquet("files"), copy("src", "files"), csv("text", schema=""), copy("src", "text", sql=TIMED)),
        *(delta("timed", "partitions = [at]"), copy("src", "timed", sql=TIMED), delta("unbuilt"), more),
    )


def test_runs_keep_the_views_current(lake):
    shop(lake)
    lake.write("description/dataObjects/by-day.md", "@column V The value.\n")
    arrive(lake, "src/d=1/a.csv", 1)
    lake.run(0)
    result = lake.project().views()
    assert (result.views, list(result.copies)) == ({"by-day": "by_day", "files": "files"}, ["text", "timed"])
    assert result.left_out == {"unbuilt": "it does not exist yet"}
    assert analyst(lake, "select comment from duckdb_views() where view_name = 'by_day'") == [("It's daily",)]
    assert analyst(lake, "select column_name, comment from duckdb_columns() where comment <> ''") == [
        ("v", "The value.")
    ]
    for name in ("text", "timed"):
        assert analyst(lake, f'select "at" from {name}') == [(datetime(2024, 1, 1, 12, tzinfo=UTC),)]

    arrive(lake, "src/d=1/a.csv", 1, value="b")
    arrive(lake, "src/d=2/a.csv", 2)
    with duckdb.connect(lake.root / "lake.duckdb"):
        lake.run(1)
    for name in ("by_day", "files"):
        assert analyst(lake, f"select * from {name}") == [(1, "b", "1"), (2, "a", "2")]
    assert analyst(lake, "select id from text") == [(1,), (2,)]

    written = (lake.root / "lake.duckdb").stat().st_ino
    lake.run(2)
    shop(lake, delta("new") + copy("src", "new"))
    lake.run(3, sandbox="try")
    lake.run(3, preview=True)
    assert (lake.root / "lake.duckdb").stat().st_ino == written
    lake.run(4)
    assert analyst(lake, "select id from new union all select id from text") == [(1,), (1,), (2,), (2,)]

    (lake.root / "lake.duckdb").unlink()
    arrive(lake, "src/d=3/a.csv", 3)
    lake.run(5)
    assert list(lake.root.glob("*duckdb*")) == []


def test_a_rollback_and_a_copy(lake):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    assert lake.cli("views").status == lake.cli("views", "bi/all.duckdb", "--copy").status == 0
    arrive(lake, "src/a.csv", 2)
    lake.run(1)
    assert analyst(lake, "select id from out", "bi/all.duckdb") == [(2,)]
    lake.project().rollback("last")
    assert analyst(lake, "select id from out") == [(1,)]
    shutil.rmtree(lake.root / "out")
    assert analyst(lake, "select id from out", "bi/all.duckdb") == [(1,)]


@pytest.mark.parametrize("state_path", [None, "elsewhere/state"])
def test_the_views_outlast_the_state_folder(lake, state_path):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    lake.project().views()
    lake.project().views("bi/all.duckdb", copy=True)
    shutil.rmtree(lake.root / ".millpond")
    arrive(lake, "src/a.csv", 2)
    lake.project(state_path=state_path).run()
    assert analyst(lake, "select id from out") == analyst(lake, "select id from out", "bi/all.duckdb") == [(2,)]


def test_the_test_of_a_script_leaves_the_views_alone(lake):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    lake.write("report.sqrl", "IMPORT dataObjects.out AS O;\n/*+test */\nTotal := SELECT SUM(id) AS n FROM O;")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    lake.project().views()
    arrive(lake, "src/a.csv", 2)
    assert lake.cli("test", "--update").status == 0
    assert analyst(lake, "select id from out") == [(1,)]


def test_other_files_are_never_replaced(lake):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    arrive(lake, "src/a.csv", 1)
    with duckdb.connect(lake.root / "mine.duckdb") as database:
        database.execute("create table t as select 1")
    for name in ("mine.duckdb", "src/a.csv"):
        with pytest.raises(millpond.ProjectError, match="is not a file of views that Millpond has written"):
            lake.project().views(name)

    lake.project().views()
    shutil.copy(lake.root / "mine.duckdb", lake.root / "lake.duckdb")
    result = lake.cli("run")
    assert (result.status, "warning: lake.duckdb is out of date" in result.err) == (0, True)
    assert analyst(lake, "select * from t") == [(1,)]


def test_deletion_vectors_and_column_mapping(lake):
    options = 'options { "delta.enableDeletionVectors" = true, "delta.columnMapping.mode" = name }'
    declare(lake, csv("src"), delta("out", f"saveMode = Merge, {options}"), copy("src", "out"))
    arrive(lake, "src/a.csv", *range(100))
    lake.run(0)
    assert lake.project().views().views == {"out": "out"}
    arrive(lake, "src/a.csv", 1, value="b")
    lake.run(1)
    assert "pathOrInlineDv" in (lake.root / "out/_delta_log" / f"{1:020}.json").read_text()
    counts = "select v, count(*) from out {} group by v"
    assert analyst(lake, counts.format("")) == [("a", 99), ("b", 1)]

    arrive(lake, "src/a.csv", 2, value="c")
    lake.run(2, sandbox="try")
    assert [(one.kind, one.total) for one in lake.project().diff("try")["out"].rows] == [("changed", 1)]
    lake.run(2)
    assert lake.sql(counts.format("version as of 1")) == [("a", 99), ("b", 1)]
