import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import APPEND, BY_DAY, DIFF, NEW, copy, csv, custom, declare, delta, ids, parquet, states

import millpond
from millpond.run.repair.erase import readers

PEOPLE = "id int, email string, city string"
ADA = "email = 'ada@secret.example'"
MART = """connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:mart.db" }
dataObjects.mart { type = JdbcTableDataObject, connectionId = db, table.name = mart }
"""


def deliver(lake, name, *rows):
    lake.write(name, "id,email,city\n" + "".join(f"{row}\n" for row in rows))


def traces(lake, text="secret"):
    """The files outside the source that hold a text, in their bytes or, once decompressed, in their rows."""
    found = []
    for path in lake.root.rglob("*"):
        name = path.relative_to(lake.root).as_posix()
        if path.is_file() and not name.startswith("src/"):
            rows = str(pq.ParquetFile(path).read().to_pylist()) if path.suffix == ".parquet" else ""
            if text in rows.lower() or text.encode() in path.read_bytes().lower():
                found.append(name)
    return found


def erase(lake, id_, where=ADA):
    return lake.project().erase(id_, where, yes=True)


def shop(lake, options=""):
    """Snapshots go to a stage and on to a history, from which a log, a sum, files and a database follow."""
    rule = "constraints = [{ name = known, expression = \"city <> 'nowhere'\", quarantineId = rejects }]"
    stores = csv("src", schema=PEOPLE), delta("stage", f"{rule}\n{options}"), delta("rejects", APPEND, key="")
    tables = delta("history", options), delta("log", APPEND, key=""), delta("sums", key="city"), parquet("export"), MART
    actions = (
        copy("src", "stage"),
        copy("stage", "history", kind="HistorizeAction"),
        copy("history", "log", NEW, "select id as person, upper(email) as mail from history"),
        copy("history", "sums", sql="select city, count(*) n, min(email) first from history group by city"),
        copy("history", "export"),
        copy("history", "mart", sql="select id, email from history"),
    )
    declare(lake, *stores, *tables, *actions)
    others = [f"{id_},p{id_}@example.com,Chur" for id_ in range(2, 12)]
    days = ["1,old@secret.example,Bern", "1,ada@secret.example,nowhere", "1,ada@secret.example,Chur"]
    for day, ada in enumerate(days):
        deliver(lake, "src/a.csv", ada, *others)
        lake.run(day)
    return others


@pytest.mark.parametrize("options", ["", 'options { "delta.enableDeletionVectors" = true }'], ids=["plain", "vectors"])
@pytest.mark.slow
def test_a_person_is_erased_from_every_byte_and_the_next_run_goes_on(lake, options):
    others = shop(lake, options)
    lake.write("trial.conf", parquet("trial") + copy("history", "trial"))
    lake.run(3, sandbox="trial")
    (lake.root / "trial.conf").unlink()
    before = traces(lake)
    shown = lake.cli("erase", "stage", "--where", ADA)
    assert (shown.status, "Nothing was changed" in shown.out, traces(lake)) == (0, True, before)

    result = lake.cli("erase", "stage", "--where", ADA, "--yes")
    assert result.err.startswith("error: not erased from 'src': it comes earlier, and has 1 row of them")
    assert (result.status, result.err.count("error"), traces(lake)) == (1, 1, [])
    assert lake.sql("select city, n from sums") == [("Chur", 10)]
    assert [len(lake.delta(id_)) for id_ in ("stage", "rejects", "history", "log")] == [10, 0, 10, 10]
    assert set(states(lake.run(4)).values()) == {"skipped"}

    deliver(lake, "src/a.csv", *others, "12,new@example.com,Bern")
    assert erase(lake, "stage").remaining == {}
    lake.run(5)
    assert [row[0] for row in lake.sql("select person from log")] == ids(lake, "mart") == list(range(2, 13))
    assert traces(lake) == []
    assert lake.cli("rollback", "last").status == 0
    assert (lake.cli("rollback", 3).status, traces(lake)) == (1, [])


@pytest.mark.slow
def test_one_who_has_left_the_stage_is_still_found_further_on(lake):
    others = shop(lake)
    deliver(lake, "src/a.csv", *others)
    lake.run(3)
    result = erase(lake, "stage")
    assert (result.deleted["stage"], result.deleted["history"], result.remaining, traces(lake)) == (0, 2, {}, [])


@pytest.mark.slow
def test_what_lies_before_the_start_is_named(lake):
    shop(lake)
    result = erase(lake, "history")
    assert sorted(result.remaining) == ["rejects", "src", "stage"]
    assert ids(lake, "stage")[0] == 1


def test_a_source_is_named_and_left_as_it_is(lake):
    declare(lake, csv("src", schema=PEOPLE), delta("log", APPEND), copy("src", "log", NEW))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern")
    lake.run()
    result = erase(lake, "src")
    assert (result.deleted, list(result.remaining), traces(lake)) == ({"log": 1}, ["src"], [])
    deliver(lake, "src/b.csv", "2,bob@example.com,Bern")
    lake.run()
    assert ids(lake, "log") == [2]


READERS = {
    "append after partitions": (delta("out", APPEND), ""),
    "partition diff": (delta("out", BY_DAY), DIFF),
    "increments": (delta("out", APPEND), NEW),
    "increments to files": (parquet("out", f"{APPEND}, {BY_DAY}"), NEW),
    "growing column": (delta("out", APPEND), "executionMode { type = DataFrameIncrementalMode, compareCol = id }"),
    "merge": (delta("out", "saveMode = Merge"), ""),
    "derived": (delta("out", BY_DAY), ""),
}


@pytest.mark.parametrize("middle", [delta, pytest.param(parquet, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", READERS)
@pytest.mark.slow
def test_each_kind_of_reader_goes_on_with_no_row_lost_or_doubled(lake, case, middle):
    out, mode = READERS[case]
    declare(
        lake, csv("src", BY_DAY, PEOPLE), middle("mid", BY_DAY), out, copy("src", "mid", DIFF), copy("mid", "out", mode)
    )
    deliver(lake, "src/d=1/a.csv", "1,ada@secret.example,Bern", "2,bob@example.com,Bern")
    deliver(lake, "src/d=2/a.csv", "3,ada@secret.example,Chur")
    lake.run()
    assert erase(lake, "mid").deleted == {"mid": 2, "out": 2}
    deliver(lake, "src/d=3/a.csv", "4,eve@example.com,Bern")
    lake.run()
    assert (ids(lake, "mid"), ids(lake, "out"), traces(lake)) == ([2, 4], [2, 4], [])


def test_a_reader_that_is_behind_has_to_run_first(lake):
    stores = csv("src", schema=PEOPLE), delta("mid", APPEND), delta("out", APPEND)
    declare(lake, *stores, copy("src", "mid", NEW), copy("mid", "out", NEW))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern")
    lake.run()
    deliver(lake, "src/b.csv", "2,bob@example.com,Bern")
    lake.run(feed="ids:to-mid")
    with pytest.raises(millpond.RunError, match="'to-out' has yet to take in the last changes of 'mid'"):
        erase(lake, "mid")
    lake.run()
    erase(lake, "mid")
    assert ids(lake, "out") == [2]


BLIND = {
    "shared value": ("mid", "select split(email, '@')[1] as id from mid"),
    "union with strangers": ("mid, firms", "select id from mid union all select id from firms"),
}


@pytest.mark.parametrize("case", BLIND)
def test_rows_that_may_be_other_peoples_stay_and_the_step_is_named(lake, case):
    inputs, query = BLIND[case]
    stores = csv("src", schema=PEOPLE), csv("firms"), delta("mid"), delta("out", APPEND)
    declare(lake, *stores, copy("src", "mid"), custom("mix", inputs, {"out": query}))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern", "2,bob@secret.example,Bern")
    lake.write("firms/a.csv", "id,v\n1,Acme\n")
    lake.run()
    before = lake.delta("out")
    assert "cannot be followed through 'mix'" in erase(lake, "mid").remaining["out"]
    lake.run()
    assert lake.delta("out") == before


def test_a_join_and_a_hash_are_followed(lake):
    stores = (
        csv("src", schema=PEOPLE),
        csv("orders", schema="nr int, buyer int"),
        delta("mid"),
        delta("out", APPEND, "nr"),
    )
    queries = {
        "out": "select nr, buyer, city from orders left join mid on buyer = id",
        "hashes": "select sha2(lower(email), 256) as hash, cast(id as string) as text from mid",
    }
    declare(lake, *stores, delta("hashes", APPEND, ""), copy("src", "mid"), custom("enrich", "mid, orders", queries))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern", "2,bob@example.com,Chur")
    lake.write("orders/a.csv", "nr,buyer\n10,1\n11,2\n12,\n")
    lake.run()
    assert erase(lake, "mid").deleted == {"mid": 1, "out": 1, "hashes": 1}
    assert lake.sql("select nr from out") == [(11,), (12,)]


def test_the_past_that_another_tool_wrote_is_cleared(lake):
    declare(lake, delta("people", key=""))
    rows = pa.table({"id": [1, 2], "email": ["ada@secret.example", "bob@example.com"]})
    write_deltalake(lake.root / "people", rows, configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(lake.root / "people").create_checkpoint()
    DeltaTable(lake.root / "people").delete(ADA)
    assert len(traces(lake)) >= 4
    assert erase(lake, "people").remaining == {}
    assert (traces(lake), lake.delta("people")) == ([], [(2, "bob@example.com")])


def test_a_partition_by_the_person_is_named(lake):
    declare(lake, csv("src", schema=PEOPLE), delta("out", "partitions = [email]"), copy("src", "out"))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern")
    lake.run()
    assert "it is partitioned by 'email'" in erase(lake, "out").remaining["out"]


@pytest.mark.parametrize(
    ("id_", "where", "message"),
    [
        ("uot", "id = 1", "did you mean 'out'?"),
        ("out", "mail = 'a'", "did you mean 'email'?"),
        ("out", "true", "must read a column"),
        ("out", "id =", "--where:1:"),
        ("out", "email", "--where:1:"),
    ],
)
def test_mistakes_change_nothing(lake, id_, where, message):
    declare(lake, csv("src", schema=PEOPLE), delta("out"), copy("src", "out"))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern")
    lake.run()
    result = lake.cli("erase", id_, "--where", where, "--yes")
    assert (result.status, message in result.err, lake.version()) == (2, True, 0), result.err


@pytest.mark.slow
def test_runs_wait_for_an_interrupted_erasure_to_be_finished(lake, monkeypatch):
    shop(lake)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(readers, "pass_over", interrupt)
        erase(lake, "stage")
    assert "an erasure from 'stage' was interrupted" in lake.failure(3)
    with pytest.raises(millpond.RunError, match="with the same --where"):
        erase(lake, "stage", "id = 2")
    assert (list(erase(lake, "stage").remaining), traces(lake)) == (["src"], [])
    assert set(states(lake.run(3)).values()) == {"skipped"}


def test_a_sandbox_cannot_reach_the_stored_tables_by_erasing_or_undoing(lake):
    declare(lake, csv("src", schema=PEOPLE), delta("out"), copy("src", "out"))
    deliver(lake, "src/a.csv", "1,ada@secret.example,Bern")
    lake.run()
    lake.project().run(sandbox="trial")
    inside = lake.project().in_sandbox("trial")
    for attempt in (lambda: inside.erase("out", "id = 1", yes=True), lambda: inside.rollback("last")):
        with pytest.raises(millpond.ProjectError, match="not in a sandbox"):
            attempt()
    assert lake.sql("select id from out") == [(1,)]
