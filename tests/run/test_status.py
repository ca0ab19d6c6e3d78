import json
import os
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
from run_projects import APPEND, NEW, arrive, breakable, copy, csv, declare, delta, messages, parquet
from scratch_project import day

DATABASE = 'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:shop.db" }\n'


def standings(lake, on_day=None, **options):
    status = lake.project().status(reference_time=None if on_day is None else day(on_day), **options)
    return {id_: one.state for id_, one in status.data_objects.items()}, status.late


def test_a_source_that_has_died_turns_late_although_runs_go_on(lake):
    limit = 'maxAge = "26 hours"'
    stores = csv("src", limit), delta("log", f"{APPEND}, {limit}"), parquet("out", limit)
    declare(lake, *stores, copy("src", "log", NEW), copy("log", "out"))
    assert standings(lake, 0) == (dict.fromkeys(["src", "log", "out"], "missing"), ["src", "log", "out"])
    arrive(lake, "src/a.csv", 1)
    for number in range(3):
        lake.run(number)
        assert standings(lake, number)[1] == (["src", "log", "out"] if number == 2 else [])
    result = lake.cli("status", "--reference-time", day(31).isoformat())
    assert (result.status, "'log' is 31 days old, and its maxAge is 26 hours" in result.err) == (1, True)
    arrive(lake, "src/b.csv", 2)
    assert standings(lake, 31) == ({"src": "source", "log": "behind", "out": "behind"}, ["log", "out"])
    lake.run(31, feed="ids:to-log")
    assert standings(lake, 31) == ({"src": "source", "log": "current", "out": "behind"}, ["out"])
    assert standings(lake, 31, feed="ids:to-log") == ({"src": "source", "log": "current"}, [])
    lake.project().rollback("last")
    assert "log" in standings(lake, 31)[1]


def test_ages_need_no_state_folder_and_a_guard_is_no_edit(lake):
    declare(lake, csv("src"), delta("log", APPEND), copy("src", "log", NEW))
    week_ago = (datetime.now(UTC) - timedelta(days=7)).timestamp()
    os.utime(arrive(lake, "src/a.csv", 1), (week_ago, week_ago))
    lake.run()
    declare(lake, csv("src", "maxAge = 2d"), delta("log", f"{APPEND}, maxAge = 2d"), copy("src", "log", NEW))
    status = lake.project(state_path="elsewhere").status()
    assert (status.late, status.data_objects["log"].state) == (["src"], "current")
    assert status.data_objects["src"].age.length.days == 7


def test_an_emptied_inbox_is_as_old_as_its_last_load(lake):
    declare(lake, csv("src", "maxAge = 1d"), delta("log", APPEND), copy("src", "log", "deleteDataAfterRead = true"))
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    lake.run(1)
    assert [standings(lake, number)[1] for number in (1, 2)] == [[], ["src"]]


def test_an_edit_shows_as_behind_or_stopped(lake):
    stores = csv("src"), delta("log", APPEND), delta("out"), delta("other")
    declare(lake, *stores, copy("src", "log", NEW), copy("log", "out"), copy("src", "other"))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    edit = "select id, upper(v) v from src"
    declare(lake, *stores, copy("src", "log", NEW, edit), copy("log", "out"), copy("src", "other", sql=edit))
    assert standings(lake)[0] == {"src": "source", "log": "stopped", "out": "stopped", "other": "behind"}
    assert lake.cli("status").status == 0


def test_a_database_needs_a_column_to_tell_its_age(lake):
    database = sqlite3.connect(lake.root / "shop.db")
    database.executescript("create table t (id int, at text); insert into t values (1, '2024-01-03 00:00:00')")
    database.close()
    source = "dataObjects.src { type = JdbcTableDataObject, connectionId = db, table.name = t, maxAge = 1d }\n"
    pieces = DATABASE, source, delta("mid"), delta("out"), copy("src", "mid"), copy("mid", "out")
    declare(lake, *pieces)
    lake.run(2)
    assert standings(lake, 2) == ({"src": "source", "mid": "unknown", "out": "unknown"}, ["src"])
    assert lake.project().status().data_objects["out"].reason == "it follows 'to-mid'"
    assert "name a column of times in ageColumn" in lake.cli("status").err
    declare(lake, *pieces, "dataObjects.src.ageColumn = at")
    assert [standings(lake, number)[1] for number in (3, 4)] == [[], ["src"]]
    declare(lake, *pieces, "dataObjects.src.ageColumn = when")
    assert "it has no column 'when'" in lake.cli("status").err


@pytest.mark.parametrize("text", ["soon", "24", "0 days", "-1 day"])
def test_a_max_age_is_a_length_of_time(lake, text):
    declare(lake, csv("src", f'maxAge = "{text}"'))
    assert "should be a length of time" in messages(lake)


def as_json(lake, *arguments):
    result = lake.cli(*arguments, "--format", "json")
    return result.status, json.loads(result.out)


def test_results_as_json(lake):
    declare(lake, csv("src"), delta("out", "maxAge = 1h"), copy("src", "out", sql=breakable("src", "id > 1")))
    arrive(lake, "src/a.csv", 1)
    assert as_json(lake, "check") == (0, {"diagnostics": []})
    assert as_json(lake, "run", "--test", "config")[1]["actions"] == {}
    assert as_json(lake, "run", "--preview")[1]["actions"]["to-out"]["preview"] == {"out": {"inserted": 1}}
    status, run = as_json(lake, "run", "--reference-time", "2024-01-01")
    assert (status, run["run_id"], run["state"]) == (0, 1, "succeeded")
    assert run["actions"]["to-out"]["metrics"] == {"read": 1, "inserted": 1}
    status, found = as_json(lake, "status", "--reference-time", "2024-01-02")
    assert (status, found["late"]) == (1, ["out"])
    assert found["data_objects"]["out"] == {
        "state": "current",
        "reason": "",
        "updated": "2024-01-01T00:00:00+00:00",
        "age_seconds": 86_400,
        "max_age_seconds": 3600,
        "late": True,
    }
    arrive(lake, "src/a.csv", 2)
    status, run = as_json(lake, "run")
    assert (status, run["state"]) == (1, "failed")
    assert "broken on purpose" in run["actions"]["to-out"]["diagnostics"][0]["message"]


@pytest.mark.parametrize("command", ["check", "run", "plan", "status", "test"])
def test_a_mistake_as_json(lake, command):
    declare(lake, csv("src", "maxAg = 1h"))
    status, found = as_json(lake, command)
    [one] = found["diagnostics"]
    assert (status, one["severity"], one["file"], one["line"], one["column"]) == (2, "error", "lake.conf", 4, 2)
    assert one["hint"] == "did you mean 'maxAge'?"


def test_tests_as_json(lake):
    lake.cli("init")
    status, found = as_json(lake, "test")
    assert (status, [one["state"] for one in found["tests"]]) == (0, ["passed"])
