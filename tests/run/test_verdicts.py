"""A run passes over actions that an earlier one found up to date. That must never change what it does."""

import os
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import arrive, copy, csv, declare, delta

from millpond.run.plan.planner import Planner


def chain(lake, *, first="", middle="", last="", query="select id, v from a where id > 0", more=""):
    stores = csv("src", first), delta("a"), delta("b", middle), delta("c", last)
    reads_file = 'transformers = [{ type = SQLDfTransformer, file = "c.sql" }]'
    declare(lake, *stores, copy("src", "a"), copy("a", "b", sql=query), copy("b", "c", reads_file), more)


@pytest.fixture
def built(lake):
    lake.write("c.sql", "select id, upper(v) as v, cast(timestamp '2024-01-01 00:00:00Z' as string) as t from b")
    lake.write("least.ddl", "id int")
    chain(lake, last='schemaMin = "ddlFile#least.ddl"')
    arrive(lake, "src/1.csv", 1, 2)
    lake.run()
    arrive(lake, "src/2.csv", 3)
    lake.run()
    return lake


@pytest.fixture
def planned(monkeypatch):
    ids = set()
    plan = Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, state: ids.add(state.action.id) or plan(self, state))
    return ids


def cache_of(lake):
    return lake.root / ".millpond" / "verdicts" / "default.json"


def test_only_what_follows_from_an_edit_is_planned(built, planned):
    assert {action.reason for action in built.run().actions.values()} == {"up to date"}
    assert planned == set()
    chain(built, query="select id, v from a where id > 1")
    built.run()
    assert (planned, built.delta("c", ["id"])) == ({"to-b", "to-c"}, [(2,), (3,)])


def test_a_lost_damaged_or_unwritable_cache_is_none(built, planned):
    cache = cache_of(built)
    whole = cache.read_bytes()
    for content in (b"", b"\xff\0", whole[:-9], whole.replace(b'"id"', b'"di"'), None):
        if content is None:
            cache.unlink()
            cache.mkdir()
        else:
            cache.write_bytes(content)
        planned.clear()
        assert {action.reason for action in built.run().actions.values()} == {"up to date"}
        assert planned == {"to-a", "to-b", "to-c"}


def row(id_):
    return pa.table({"id": pa.array([id_], pa.int32()), "v": ["x"]})


def make_anew(lake):
    shutil.rmtree(lake.root / "b")
    write_deltalake(lake.root / "b", row(7))
    write_deltalake(lake.root / "b", row(8), mode="append")


def run_elsewhere(lake):
    chain(lake, query="select id + 10 as id, v from a")
    lake.project(state_path="elsewhere").run()
    chain(lake)


def rewrite_source(lake):
    path = lake.root / "src/2.csv"
    before = path.stat().st_mtime_ns
    arrive(lake, "src/2.csv", 4)
    os.utime(path, ns=(before + 1000, before + 1000))


CHANGES = {
    "a source is rewritten": rewrite_source,
    "a source is cleared": lambda lake: shutil.rmtree(lake.root / "src"),
    "another tool appends": lambda lake: write_deltalake(lake.root / "a", row(9), mode="append"),
    "another tool empties": lambda lake: DeltaTable(lake.root / "b").delete(),
    "another tool restores": lambda lake: DeltaTable(lake.root / "b").restore(0),
    "a table is made anew": make_anew,
    "a table is deleted": lambda lake: shutil.rmtree(lake.root / "c"),
    "a commit is deleted": lambda lake: (lake.root / f"c/_delta_log/{1:020}.json").unlink(),
    "marks are deleted": lambda lake: shutil.rmtree(lake.root / "c/_millpond"),
    "a second state folder": run_elsewhere,
    "a rollback": lambda lake: lake.project().rollback("last"),
    "a file of SQL": lambda lake: lake.write("c.sql", "select id, v, 'now' as t from b"),
    "a file of columns": lambda lake: lake.write("least.ddl", "absent int"),
    "a column that a reader needs": lambda lake: chain(lake, query="select id from a"),
    "a source's setting": lambda lake: chain(lake, first="csvOptions.nullValue = a"),
    "partitions": lambda lake: chain(lake, middle="partitions = [v]"),
    "a wrong constraint": lambda lake: chain(lake, middle='constraints = [{ name = n, expression = "absent > 0" }]'),
    "the time zone": lambda lake: chain(lake, more='global.sparkOptions."spark.sql.session.timeZone" = Asia/Tokyo'),
    "a second writer": lambda lake: chain(lake, more=copy("src", "b").replace("to-b", "also")),
}


def outcome(lake):
    result = lake.cli("run")
    lines = [" ".join(word for word in line.split() if "seconds=" not in word) for line in result.err.splitlines()]
    return result.status, lines, [lake.delta(id_) for id_ in "abc"]


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
@pytest.mark.slow
def test_a_run_does_the_same_with_and_without_the_cache(built, change, tmp_path_factory):
    change(built)
    kept = shutil.copytree(built.root, tmp_path_factory.mktemp("kept") / "project")
    with_cache = outcome(built)
    assert with_cache[1][:3] != [f"to-{id_} skipped (up to date)" for id_ in "abc"]
    shutil.rmtree(built.root)
    shutil.copytree(kept, built.root)
    cache_of(built).unlink()
    assert outcome(built) == with_cache
