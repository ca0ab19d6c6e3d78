"""Records that an API's filter never sends, as they were dated back or changed under their old value."""

import random

import pytest
from json_apis import INCREMENTAL, at, declare, ids, serve, since

CURSOR = "incremental { parameter = since, path = v }"
TYPED = f'{CURSOR}, schema = "id int, v date, n int"'
PAGED = "paging { by = Offset, parameter = at }, recordsPath = data"
MERGE = "}, dataObjects.out { saveMode = Merge, table.primaryKey = [id]"

pytestmark = pytest.mark.duckdb_only("records are chosen before any engine sees them")


def record(id_, day=None, n=0):
    return {"id": id_, "v": f"2024-01-{10 + (id_ if day is None else day)}", "n": n}


def served(web, *numbers):
    records = [*map(record, numbers)]
    serve(web, since(records, with_ties=True))
    return records


def counting(records, error=lambda: 0):
    """Pages of two, with the number of the records that were asked for."""

    def answer(query):
        found = since(records, with_ties=True)(query)
        return {"data": found[at(query) :][:2], "total": len(found) + ("since" not in query and error())}

    return answer


def whole_reads(web):
    """The requests without the cursor since the last call."""
    count = sum("since" not in request.path for request in web.requests)
    web.requests.clear()
    return count


@pytest.mark.parametrize("settings", [TYPED, CURSOR, f'{CURSOR}, schema = "id int"'])
@pytest.mark.parametrize("mode", ["", MERGE], ids=["append", "merge"])
@pytest.mark.slow
def test_a_backdated_record_arrives_once_beside_updates_and_deletes(lake, web, settings, mode):
    records = served(web, 0, 2, 3, 4, 5)
    declare(lake, web, settings, INCREMENTAL + mode)
    lake.run(0)
    records[:2] = [record(2, day=7), record(1), record(6)]
    lake.run(1)
    assert ids(lake) == [0, 1, 2, *[2] * (not mode), 3, 4, 5, 6]
    rows = lake.delta()
    assert lake.run(2).actions["load"].state == "skipped"
    assert lake.delta() == rows


@pytest.mark.parametrize(("setting", "reads"), [("", [1, 0, 1, 0]), ('verifyEvery = "3 days"', [0, 0, 1, 0])])
@pytest.mark.slow
def test_the_whole_list_is_read_once_in_each_interval_also_when_nothing_is_new(lake, web, setting, reads):
    served(web, 0, 1)
    declare(lake, web, f"{TYPED}\n{setting}", INCREMENTAL)
    lake.run(0)
    whole_reads(web)
    assert [lake.run(day) and whole_reads(web) for day in (1, 1, 3, 3)] == reads


def test_a_wrong_interval_is_named(lake, web):
    declare(lake, web, f"{TYPED}, verifyEvery = daily", INCREMENTAL)
    assert "'daily' is no length of time" in lake.cli("check").err


def test_a_record_with_no_value_arrives(lake, web):
    records = [record(0), record(1)]
    serve(web, lambda query: records[1:2] if "since" in query else records)
    declare(lake, web, f'{TYPED}, verifyEvery = "0 seconds"', INCREMENTAL)
    lake.run()
    records.append({"id": 2, "v": None})
    lake.run()
    assert ids(lake) == [0, 1, 2]


@pytest.mark.parametrize(
    ("way_out", "flags", "value"),
    [
        (MERGE, ["--accept-changes"], 9),
        ("", ["--full-refresh", "--force"], 9),
        (", executionMode.ignoreCorrections = true", [], 0),
    ],
)
@pytest.mark.slow
def test_a_change_under_the_old_value_stops_an_append_and_the_hint_leads_on(lake, web, way_out, flags, value):
    records = served(web, 0, 1, 2, 3)
    declare(lake, web, TYPED, INCREMENTAL)
    lake.run(0)
    records[0]["n"] = 9
    records.append(record(4))
    assert "an append cannot take 1 changed row of 'api'" in lake.failure(1)
    declare(lake, web, TYPED, INCREMENTAL + way_out)
    assert lake.cli("run", *flags).status == 0
    assert lake.delta(columns=["id", "n"]) == [(0, value), (1, 0), (2, 0), (3, 0), (4, 0)]


@pytest.mark.parametrize("mode", ["", MERGE], ids=["append", "merge"])
@pytest.mark.slow
def test_erased_rows_do_not_come_back(lake, web, mode):
    records = served(web, 0, 2, 3)
    declare(lake, web, TYPED, INCREMENTAL + mode)
    lake.run(0)
    lake.cli("erase", "out", "--where", "id = 0", "--yes")
    records.append(record(1, day=0))
    lake.run(1)
    assert ids(lake) == [1, 2, 3]


@pytest.mark.parametrize("schemas", [("", ""), ('schema = "id int"', 'schema = "id int, extra string"')])
@pytest.mark.slow
def test_a_field_that_all_records_gain_changes_none(lake, web, schemas):
    records = served(web, 0, 1)
    evolving = f"{INCREMENTAL} }}, dataObjects.out {{ allowSchemaEvolution = true"
    declare(lake, web, f"{CURSOR}\n{schemas[0]}", evolving)
    lake.run(0)
    declare(lake, web, f"{CURSOR}\n{schemas[1]}", evolving)
    records[:] = [{**one, "extra": "x"} for one in (*records, record(2))]
    for day in (0, 1, 2):
        lake.run(day)
    assert lake.delta(columns=["id", "extra"]) == [(0, None), (1, None), (2, "x")]


@pytest.mark.slow
def test_records_with_no_id_are_counted(lake, web):
    records = [
        {"v": "2024-01-01", "n": 1},
        {"v": "2024-01-01", "n": 2},
        {"v": "2024-02-01", "n": 3},
        {"v": "2024-03-01", "n": 4},
    ]
    serve(web, since(records, with_ties=True))
    declare(lake, web, CURSOR, INCREMENTAL)
    lake.run(0)
    records += [records[0], {"v": "2024-01-01", "n": 5}]
    lake.run(1)
    lake.run(2)
    assert lake.delta(columns=["n"]) == [(1,), (1,), (2,), (3,), (4,), (5,)]


@pytest.mark.slow
def test_an_older_version_that_comes_late_does_not_replace_a_newer_one(lake, web):
    records = served(web, 3, 4, 5)
    declare(lake, web, TYPED, INCREMENTAL + MERGE)
    lake.run(0)
    records += [record(3, day=0, n=1), record(1)]
    lake.run(1)
    assert lake.delta(columns=["id", "n"]) == [(1, 0), (3, 0), (4, 0), (5, 0)]


@pytest.mark.slow
def test_records_that_come_between_the_two_reads_arrive_once(lake, web):
    records = [{"id": id_, "v": 2 * id_} for id_ in range(3)]
    coming = []

    def answer(query):
        if "since" not in query:
            records.extend(coming.pop() for _ in range(len(coming)))
        return since(records, with_ties=True)(query)

    serve(web, answer)
    declare(lake, web, f'{CURSOR}, verifyEvery = "0 seconds"', INCREMENTAL)
    lake.run()
    coming += [{"id": 3, "v": 3}, {"id": 4, "v": 4}, {"id": 5, "v": 9}]
    for _ in range(3):
        lake.run()
    assert ids(lake) == list(range(6))


@pytest.mark.slow
def test_a_total_that_is_too_high_has_the_list_compared_at_once(lake, web):
    records = [*map(record, (0, 2, 3, 4, 5))]
    serve(web, counting(records))
    declare(lake, web, f"{TYPED}, {PAGED}", INCREMENTAL)
    lake.run()
    whole_reads(web)
    records.append(record(6))
    lake.run()
    assert whole_reads(web) == 1
    records += [record(1), record(7)]
    lake.run()
    assert ids(lake) == list(range(8))


@pytest.mark.slow
def test_updates_deletes_and_a_wrong_total_are_no_missed_records(lake, web):
    records = [*map(record, range(3))]
    errors = [0]
    serve(web, counting(records, lambda: errors[-1]))
    declare(lake, web, f"{TYPED}, {PAGED}", INCREMENTAL)
    lake.run()
    records[:2] = [record(0, day=3)]
    lake.run()
    for number, error in [(4, -1), (5, 0), (6, 50), (7, 50)]:
        errors.append(error)
        records.append(record(number))
        lake.run()
    assert ids(lake) == [0, 0, 1, 2, 4, 5, 6, 7]


@pytest.mark.parametrize("before", ["paging.by = None, recordsPath = data", f"{PAGED}, verifyPassedRows = false"])
def test_records_that_earlier_settings_passed_over_arrive(lake, web, before):
    records = [*map(record, (3, 2, 1))]
    serve(web, counting(records))
    declare(lake, web, f"{TYPED}, {before}", INCREMENTAL)
    lake.run()
    records.append(record(0))
    lake.run()
    assert 0 not in ids(lake)
    declare(lake, web, f"{TYPED}, {PAGED}", INCREMENTAL)
    lake.run()
    assert ids(lake) == [0, 1, 2, 3]


@pytest.mark.parametrize("mode", ["", MERGE], ids=["append", "merge"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_after_any_changes_a_comparison_leaves_each_record_there_once(lake, web, seed, mode):
    chance = random.Random(seed)
    records = [{"id": id_, "v": 100 + id_, "n": 0} for id_ in range(5)]
    serve(web, since(records, with_ties=chance.random() < 0.5))
    declare(lake, web, f"{CURSOR}, incrementalLookBack = 2", INCREMENTAL + mode)
    versions = set()
    for day in range(6):
        lake.run(day)
        versions |= {(one["id"], one["v"], one["n"]) for one in records}
        newest = {id_: (id_, v, n) for id_, v, n in sorted(versions, key=lambda version: version[2])}
        assert lake.delta(columns=["id", "v", "n"]) == sorted(newest.values() if mode else versions)
        for step in range(4 * day + 1, 4 * day + 5):
            value = chance.choice([chance.randint(90, 105 + step), max(one["v"] for one in records) + step % 3])
            old = chance.choice(records)
            change = chance.choice(["insert", "insert", "update", "delete"])
            if change == "insert" or len(records) < 3:
                records.append({"id": 10 + step, "v": value, "n": step})
            elif change == "delete":
                records.remove(old)
            elif mode or not any(version[:2] == (old["id"], value) for version in versions):
                old |= {"v": value, "n": step}
