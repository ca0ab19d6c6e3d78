"""Lists that change while they are read, and records that come late."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from json_apis import INCREMENTAL, at, declare, ids, serve
from opened_lakes import opened_lake
from xxhash import xxh3_64_hexdigest

SIZE = 3

pytestmark = pytest.mark.duckdb_only("records are chosen before any engine sees them")


def linked(records, query):
    number = int(query.get("page", 0))
    link = {"Link": f'</items?page={number + 1}>; rel="next"'} if records[SIZE * (number + 1) :] else {}
    return 200, link, records[SIZE * number :][:SIZE]


def aligned(records, query):
    return (400, {}, "") if at(query) % SIZE and at(query) < len(records) else records[at(query) :][:SIZE]


OFFSET = "paging { by = Offset, parameter = at }"
PAGINGS = {
    "offset": (OFFSET, lambda records, query: records[at(query) :][:SIZE]),
    "whole pages": (OFFSET, aligned),
    "number": ("paging { by = PageNumber, parameter = at, start = 0 }", lambda r, q: r[SIZE * at(q) :][:SIZE]),
    "link": ("", linked),
}
CHANGES = {
    "deleted": lambda records: records.pop(0),
    "added": lambda records: records.insert(0, {"id": -1}),
    "deleted and appended": lambda records: (records.pop(0), records.append({"id": 99})),
    "moved to the front": lambda records: records.insert(0, records.pop()),
}


@pytest.mark.parametrize("paging", PAGINGS)
@pytest.mark.slow
def test_a_list_that_shifts_at_any_request_gives_one_of_its_states(lake, web, paging):
    settings, page = PAGINGS[paging]
    declare(lake, web, f'{settings}, schema = "id int"')
    project = lake.project()
    for name, change in CHANGES.items():
        for moment in range(2, 6):
            records = [{"id": id_} for id_ in range(7)]

            def answer(query, records=records, change=change, moment=moment):
                if len(web.requests) == moment:
                    change(records)
                return page(records, query)

            serve(web, answer)
            web.requests.clear()
            found = sorted(project.sql("select id from api")["id"].to_pylist())
            assert found in (list(range(7)), sorted(one["id"] for one in records)), (name, moment)


def test_a_list_that_never_rests_fails_unless_that_is_allowed(lake, web):
    serve(web, lambda query: [{"id": id_} for id_ in range(len(web.requests), 40)][at(query) :][:20])
    declare(lake, web, OFFSET)
    refused = lake.cli("run")
    assert (refused.status, len(web.requests)) == (1, 16)
    assert "moved between its pages in each of 4 reads" in refused.err
    assert not (lake.root / "out").exists()
    declare(lake, web, f"{OFFSET}, allowShiftingPages = true")
    assert lake.cli("run").status == 0


def test_a_field_that_differs_in_each_answer_is_no_shift(lake, web):
    serve(web, lambda query: [{"id": id_, "request": len(web.requests)} for id_ in range(7)][at(query) :][:SIZE])
    declare(lake, web, OFFSET)
    lake.run()
    assert (ids(lake), len(web.requests)) == (list(range(7)), 4)


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def since(records, *, with_ties):
    def answer(query):
        if "since" not in query:
            return records
        start = type(records[0]["v"])(query["since"])
        return [one for one in records if one["v"] > start or (with_ties and one["v"] == start)]

    return answer


LATE = {  # The values of the records that each load finds new.
    "a tie of numbers": [[1, 2, 3], [3], [3, 4], [4]],
    "a tie of days": [["2024-01-01", "2024-01-02"], ["2024-01-02"], ["2024-01-03"], ["2024-01-03"]],
    "a gap": [[1, 2, 5], [4, 6], [3]],
    "below the first": [[8], [7]],
    "a lower tie": [[10, 20, 30], [20], [20, 10]],
    "ids": [["a1", "a5"], ["a3"]],
    "times": [[ago(900), ago(30), ago(5)], [ago(40), ago(0)], [ago(20)]],
}


@pytest.mark.parametrize("with_ties", [True, False], ids=["from", "after"])
@pytest.mark.parametrize("loads", LATE.values(), ids=list(LATE))
@pytest.mark.slow
def test_a_late_record_arrives_once(lake, web, loads, with_ties):
    records = []
    serve(web, since(records, with_ties=with_ties))
    declare(lake, web, 'incremental { parameter = since, path = v }, schema = "id int"', INCREMENTAL)
    for values in loads:
        records += [{"id": len(records) + number, "v": value} for number, value in enumerate(values)]
        lake.run()
        assert ids(lake) == list(range(len(records)))
    assert lake.run().actions["load"].state == "skipped"


def test_looking_back_is_bounded_and_repeats_no_edited_record(lake, web):
    records = [{"id": id_, "v": 2 * id_} for id_ in range(1500)]
    serve(web, since(records, with_ties=True))
    declare(lake, web, 'incremental { parameter = since, path = v }, schema = "id int"', INCREMENTAL)
    lake.run()
    records[-9]["note"] = "edited"
    records.append({"id": 1500, "v": 2001})
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    assert ids(lake) == list(range(1501))
    assert web.requests[1].path.endswith("since=996")


CURSOR = 'incremental { parameter = since, path = v }, schema = "id int"'


def unix_ago(minutes):
    return int((datetime.now(UTC) - timedelta(minutes=minutes)).timestamp() * 1000)


@pytest.mark.parametrize("time", [ago, unix_ago])
@pytest.mark.slow
def test_the_look_back_holds_however_busy_the_api_is(lake, web, time):
    records = [{"id": id_, "v": time(50 - id_ / 100)} for id_ in range(3000)]
    serve(web, since(records, with_ties=True))
    declare(lake, web, CURSOR, INCREMENTAL)
    lake.run()
    records.append({"id": 3000, "v": time(55)})
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    assert ids(lake) == list(range(3001))


def test_the_cursor_holds_only_the_records_of_the_look_back(lake, web):
    serve(web, lambda _: [{"id": id_, "v": ago(id_ / 10)} for id_ in range(10_000)])
    declare(lake, web, CURSOR, INCREMENTAL)
    with opened_lake(lake) as stores:
        assert len(json.dumps(stores.open("api").increment(None).cursor)) < 600 * 30


@pytest.mark.parametrize(
    ("spelled", "values", "late", "look_back"), [(ago, [300, 120, 10], 180, 14400), (int, range(0, 3000, 2), 5, 1500)]
)
def test_a_declared_look_back_reaches_further(lake, web, spelled, values, late, look_back):
    records = [{"id": id_, "v": spelled(value)} for id_, value in enumerate(values)]
    serve(web, since(records, with_ties=True))
    declare(lake, web, f"{CURSOR}, incrementalLookBack = {look_back}", INCREMENTAL)
    lake.run()
    records.append({"id": len(records), "v": spelled(late)})
    lake.run()
    assert ids(lake) == list(range(len(records)))


def counting(records, error=lambda: 0):
    """Pages of two, with the number of the records that were asked for."""

    def answer(query):
        found = since(records, with_ties=True)(query)
        return {"data": found[at(query) :][:2], "total": len(found) + ("since" not in query and error())}

    return answer


def days(*numbers):
    return [{"id": number, "v": f"2024-01-{10 + number}"} for number in numbers]


COUNTED = f"{CURSOR}, {OFFSET}, recordsPath = data"


@pytest.mark.parametrize("way", ["refresh", "go on", "merge"])
@pytest.mark.slow
def test_the_total_shows_a_record_from_before_the_look_back(lake, web, way):
    records = days(0, 2, 3, 4, 5)
    serve(web, counting(records))
    merging = "}, dataObjects.out { saveMode = Merge, table.primaryKey = [id]" if way == "merge" else ""
    declare(lake, web, COUNTED, INCREMENTAL + merging)
    lake.run()
    records += days(6)
    web.requests.clear()
    lake.run()
    assert sum("since" not in request.path for request in web.requests) == 1
    records += days(1, 7)
    if way != "merge":
        assert "'api' has 1 more record behind its cursor" in lake.failure()
    if way == "go on":
        declare(lake, web, f"{COUNTED}, verifyPassedRows = false", INCREMENTAL)
    assert lake.cli("run", *["--full-refresh"] * (way == "refresh")).status == 0
    declare(lake, web, COUNTED, INCREMENTAL + merging)
    records += days(8)
    lake.run()
    assert ids(lake) == [id_ for id_ in range(9) if id_ != 1 or way != "go on"]


@pytest.mark.slow
def test_updates_deletes_and_a_wrong_total_are_no_missed_records(lake, web):
    records = days(0, 1, 2)
    errors = [0]
    serve(web, counting(records, lambda: errors[-1]))
    declare(lake, web, COUNTED, INCREMENTAL)
    lake.run()
    records[:2] = []
    records.append({"id": 0, "v": "2024-01-13"})
    lake.run()
    for number, error in [(4, -1), (5, 0), (6, 50), (7, 50)]:
        errors.append(error)
        records += days(number)
        lake.run()
    assert ids(lake) == [0, 0, 1, 2, 4, 5, 6, 7]


def test_paging_that_reaches_more_records_does_not_leave_them_behind_the_cursor(lake, web):
    serve(web, counting(days(3, 2, 1, 0)))
    declare(lake, web, f"{CURSOR}, recordsPath = data, paging.by = None", INCREMENTAL)
    lake.run()
    declare(lake, web, COUNTED, INCREMENTAL)
    assert "2 more records behind its cursor" in lake.failure()
    lake.run(full_refresh=True)
    assert ids(lake) == [0, 1, 2, 3]


def test_a_cursor_of_the_first_release_goes_on(lake, web):
    records = [{"id": 0, "v": 1}, {"id": 1, "v": 5}, {"id": 2, "v": 5}, {"id": 3, "v": 7}]
    serve(web, lambda _: records)
    declare(lake, web, 'incremental { parameter = since, path = v }, schema = "id int"', INCREMENTAL)
    cursor = {"version": 1, "value": "5", "seen": [xxh3_64_hexdigest(b'{"id": 1, "v": 5}')]}
    with opened_lake(lake) as stores:
        found = stores.open("api").increment(cursor)
        assert stores.engine.rows(found.rows) == [(2,), (3,)]
        assert stores.open("api").increment(found.cursor) is None
