"""Records that an API's filter never sends, as they were dated back or changed under their old value."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from json_apis import INCREMENTAL, at, declare, ids, serve, since

CURSOR = "incremental { parameter = since, path = v }"
TYPED = f'{CURSOR}, schema = "id int, v date, n int"'
PAGED = "paging { by = Offset, parameter = at }, recordsPath = data"
DAILY = 'verifyEvery = "1 day"'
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


@pytest.mark.parametrize(
    ("setting", "reads"), [("", [1, 1, 1, 1]), (DAILY, [1, 0, 1, 0]), ('verifyEvery = "3 days"', [0, 0, 1, 0])]
)
@pytest.mark.slow
def test_the_whole_list_is_read_once_in_each_interval_also_when_nothing_is_new(lake, web, setting, reads):
    served(web, 0, 1)
    declare(lake, web, f"{TYPED}\n{setting}", INCREMENTAL)
    lake.run(0)
    whole_reads(web)
    assert [lake.run(day) and whole_reads(web) for day in (1, 1, 3, 3)] == reads


@pytest.mark.parametrize("settings", [TYPED, CURSOR])
@pytest.mark.slow
def test_each_load_takes_a_backdated_record_and_one_with_no_news_commits_nothing(lake, web, settings):
    records = served(web, 0, 2, 3)
    declare(lake, web, settings, INCREMENTAL)
    for numbers in ([0, 2, 3], [0, 1, 2, 3], [1, 2, 3]):
        records[:] = map(record, numbers)
        lake.run()
        assert set(numbers) <= set(ids(lake))
        version = lake.version()
        records.reverse()
        assert (lake.run().actions["load"].state, lake.version()) == ("skipped", version)
    assert ids(lake) == [0, 1, 2, 3]


def test_a_wrong_interval_is_named(lake, web):
    declare(lake, web, f"{TYPED}, verifyEvery = daily", INCREMENTAL)
    assert "'daily' is no length of time" in lake.cli("check").err


def test_a_record_with_no_value_arrives(lake, web):
    records = [record(0), record(1)]
    serve(web, lambda query: records[1:2] if "since" in query else records)
    declare(lake, web, TYPED, INCREMENTAL)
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


def query(sql):
    return f', transformers = [{{ type = SQLDfTransformer, code = "{sql}" }}]'


@pytest.mark.parametrize("path", ["v", "meta.v"])
@pytest.mark.parametrize("event", ["id", "event"])
@pytest.mark.parametrize("sql", ["select * from api", "select sku product, n from api"])
@pytest.mark.slow
def test_an_older_version_that_comes_late_does_not_replace_a_newer_one(lake, web, path, event, sql):
    def version(number, sku, n=0):
        return {event: number, "sku": sku, "n": n, "v": record(number)["v"], "meta": {"v": record(number)["v"]}}

    records = [version(number, number) for number in (3, 4, 5)]
    serve(web, since(records, with_ties=True))
    key = "product" if "product" in sql else "sku"
    merging = INCREMENTAL + query(sql) + MERGE.replace("[id]", f"[{key}]")
    declare(lake, web, f'incremental {{ parameter = since, path = "{path}" }}', merging)
    lake.run(0)
    records += [version(0, 3, n=1), version(1, 1)]
    lake.run(1)
    assert lake.delta(columns=[key, "n"]) == [(1, 0), (3, 0), (4, 0), (5, 0)]


@pytest.mark.parametrize("newest", [0, 5], ids=["fresh", "settled"])
@pytest.mark.slow
def test_an_older_version_within_the_look_back_costs_no_whole_read(lake, web, newest):
    def version(minutes, sku):
        return {"id": minutes, "sku": sku, "v": (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()}

    records = [version(300, 0), version(30, 1), version(newest, 1)]
    serve(web, since(records, with_ties=True))
    latest = query("select sku, id from api qualify row_number() over (partition by sku order by v desc) = 1")
    declare(lake, web, f"{CURSOR}, {DAILY}", INCREMENTAL + latest + MERGE.replace("[id]", "[sku]"))
    lake.run()
    whole_reads(web)
    records += [version(10, 1), version(11, 2)]
    lake.run()
    assert (lake.delta(), whole_reads(web)) == ([(0, 300), (1, newest), (2, 11)], 0)


@pytest.mark.slow
def test_a_history_on_the_sources_clock_is_given_older_versions(lake, web):
    records = [{**record(number, n=number), "sku": 1} for number in (0, 4, 5)]
    serve(web, since(records, with_ties=True))
    history = f"{INCREMENTAL}, type = HistorizeAction, closeMissing = false, sourceTimestampColumn = v"
    declare(lake, web, CURSOR, f"{history} }}, dataObjects.out {{ table.primaryKey = [sku]")
    lake.run(0)
    records.append({**record(2, n=2), "sku": 1})
    lake.run(1)
    assert lake.delta(columns=["n"]) == [(0,), (2,), (4,), (5,)]
    records[0]["n"] = 9
    assert "has an old change of the same key and time" in lake.failure(2)


def test_a_record_that_the_whole_read_brings_twice_is_one(lake, web):
    records = served(web, 0, 2, 3)
    declare(lake, web, TYPED, INCREMENTAL)
    lake.run(0)
    records += [record(0), record(1), record(1)]
    lake.run(1)
    assert ids(lake) == [0, 1, 2, 3]


@pytest.mark.slow
def test_a_late_version_needs_the_cursors_field_to_be_put_in_order(lake, web):
    records = served(web, 3, 4, 5)
    merging = INCREMENTAL + query("select id, n from api") + MERGE
    declare(lake, web, f'{CURSOR}, schema = "id int, n int"', merging)
    lake.run(0)
    records += [record(3, day=0, n=1), record(1)]
    assert "add the field of its cursor to the schema of 'api'" in lake.failure(1)
    declare(lake, web, TYPED, merging)
    lake.run(1)
    assert lake.delta() == [(1, 0), (3, 0), (4, 0), (5, 0)]


@pytest.mark.parametrize(("name", "setting"), [("Id", ""), ("sku", "primaryKey = [sku]")])
@pytest.mark.slow
def test_a_key_tells_a_late_record_from_a_change_whatever_the_transformers(lake, web, name, setting):
    records = [{name: number, "v": record(number)["v"], "n": 0} for number in range(4)]
    serve(web, since(records, with_ties=True))
    action = f"{INCREMENTAL}, executionMode.ignoreCorrections = true"
    declare(lake, web, f"{CURSOR}\n{setting}", action + query(f"select explode(array({name}, -{name})) id from api"))
    lake.run(0)
    records[1][name] = 9
    records[0]["n"] = records[3]["n"] = 1
    lake.run(1)
    assert ids(lake) == [-9, -3, -2, -1, 0, 0, 1, 2, 3, 9]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.slow
def test_a_change_in_what_is_not_loaded_does_not_double_the_newest_record(lake, web, has_ids):
    records = [{"id" if has_ids else "sku": n, "n": n, "v": record(n)["v"], "owner": {"link": 0}} for n in range(3)]
    serve(web, since(records, with_ties=True))
    declare(lake, web, CURSOR, INCREMENTAL + query("select n id, v from api"))
    for day in (0, 0, 1, 1):
        lake.run(day)
        for one in records:
            one["owner"]["link"] += 1
    assert ids(lake) == [0, 1, 2]


@pytest.mark.parametrize("day", [None, 7], ids=["in place", "restored"])
@pytest.mark.slow
def test_a_record_that_changes_and_changes_back_ends_as_it_is(lake, web, day):
    records = served(web, 0, 1, 2)
    declare(lake, web, TYPED, INCREMENTAL + MERGE)
    for version, on_day in [(record(2), 0), (record(2, day, n=1), 0), (record(2), 1)]:
        records[2] = version
        lake.run(on_day)
        assert lake.delta(columns=["id", "n"]) == [(0, 0), (1, 0), (2, version["n"])]


@pytest.mark.parametrize("spelled", [int, str])
@pytest.mark.slow
def test_records_that_leave_the_list_and_come_back_are_not_new(lake, web, spelled):
    records = served(web, *range(6))
    declare(lake, web, TYPED, INCREMENTAL)
    lake.run(0)
    del records[:5]
    lake.run(1)
    records[:0] = [{**record(number), "id": spelled(number)} for number in range(5)]
    lake.run(2)
    assert ids(lake) == list(range(6))


@pytest.mark.slow
def test_a_merge_takes_a_field_that_one_record_gains(lake, web):
    records = served(web, 0, 1, 2)
    declare(lake, web, CURSOR, f"{INCREMENTAL}{MERGE}, allowSchemaEvolution = true")
    lake.run(0)
    records[0]["cancelled"] = True
    lake.run(1)
    assert lake.delta(columns=["id", "cancelled"]) == [(0, True), (1, None), (2, None)]


@pytest.mark.slow
def test_records_that_come_between_the_two_reads_arrive_once(lake, web):
    records = [{"id": id_, "v": 2 * id_} for id_ in range(3)]
    coming = []

    def answer(query):
        if "since" not in query:
            records.extend(coming.pop() for _ in range(len(coming)))
        return since(records, with_ties=True)(query)

    serve(web, answer)
    declare(lake, web, CURSOR, INCREMENTAL)
    lake.run()
    coming += [{"id": 3, "v": 3}, {"id": 4, "v": 4}, {"id": 5, "v": 9}]
    for _ in range(3):
        lake.run()
    assert ids(lake) == list(range(6))


@pytest.mark.slow
def test_a_total_that_is_too_high_has_the_list_compared_at_once(lake, web):
    records = [*map(record, (0, 2, 3, 4, 5))]
    serve(web, counting(records))
    declare(lake, web, f"{TYPED}, {PAGED}, {DAILY}", INCREMENTAL)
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
    declare(lake, web, f"{TYPED}, {PAGED}, {DAILY}", INCREMENTAL)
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
    declare(lake, web, f"{TYPED}, {PAGED}, {DAILY}", INCREMENTAL)
    lake.run()
    assert ids(lake) == [0, 1, 2, 3]


@pytest.mark.parametrize("mode", ["", MERGE], ids=["append", "merge"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_after_any_changes_a_comparison_leaves_each_record_there_once(lake, web, seed, mode):
    chance = random.Random(seed)
    is_daily = seed % 2
    key = chance.choice(["id", "sku"])
    records = [{key: number, "v": 100 + number, "n": 0} for number in range(5)]
    serve(web, since(records, with_ties=chance.random() < 0.5))
    settings = f"{CURSOR}, incrementalLookBack = 2" + ", primaryKey = [sku]" * (key == "sku" and not mode)
    settings += f", {DAILY}" * is_daily
    declare(lake, web, settings, INCREMENTAL + mode.replace("[id]", f"[{key}]"))
    versions = set()
    for step in range(15):
        listed = {(one[key], one["v"], one["n"]) for one in records}
        versions |= listed
        lake.run(step // 3)
        rows = lake.delta(columns=[key, "v", "n"])
        assert len(set(rows)) == len(rows) and versions.issuperset(rows)
        assert (is_daily and step % 3) or listed.issubset(rows)
        for number in (2 * step + 10, 2 * step + 11):
            value = chance.choice([chance.randint(90, 105 + step), max(one["v"] for one in records) + number % 3])
            old = chance.choice(records)
            change = chance.choice(["insert", "update", "update", "delete"])
            if change == "insert" or len(records) < 3:
                records.append({key: number, "v": value, "n": 0})
            elif change == "delete":
                records.remove(old)
            elif mode:
                old |= {"v": chance.choice([value, old["v"]]), "n": chance.randint(0, 1)}
            elif not any(version[:2] == (old[key], value) for version in versions):
                old |= {"v": value, "n": number}
