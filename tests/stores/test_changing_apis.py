"""Lists that change while they are read, and records that come late."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from json_apis import INCREMENTAL, at, declare, ids, serve, since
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


@pytest.mark.parametrize(("verifies", "each"), [("false", 0), ("true", 16)])
def test_the_cursor_holds_little_of_the_records_before_the_look_back(lake, web, verifies, each):
    serve(web, lambda _: [{"id": id_, "v": ago(id_ / 10)} for id_ in range(10_000)])
    declare(lake, web, f"{CURSOR}, verifyPassedRows = {verifies}", INCREMENTAL)
    with opened_lake(lake) as stores:
        assert len(json.dumps(stores.open("api").increment(None).cursor)) < 600 * 40 + 10_000 * each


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


def test_a_cursor_of_version_1_goes_on(lake, web):
    records = [{"id": 0, "v": 1}, {"id": 1, "v": 5}, {"id": 2, "v": 5}, {"id": 3, "v": 7}]
    serve(web, lambda _: records)
    declare(lake, web, f"{CURSOR}, verifyPassedRows = false", INCREMENTAL)
    cursor = {"version": 1, "value": "5", "seen": [xxh3_64_hexdigest(b'{"id": 1, "v": 5}')]}
    with opened_lake(lake) as stores:
        found = stores.open("api").increment(cursor)
        assert stores.engine.rows(found.rows) == [(2,), (3,)]
        assert stores.open("api").increment(found.cursor) is None


@pytest.mark.parametrize("schema", ["", ', schema = "id int, v int"'])
def test_the_newest_record_does_not_come_again_for_a_field_that_is_not_loaded(lake, web, schema):
    records = [{"id": 0, "v": 1}, {"id": 1, "v": 5}]
    serve(web, since(records, with_ties=True))
    declare(lake, web, f"incremental {{ parameter = since, path = v }} {schema}", INCREMENTAL)
    lake.run()
    records[1]["views"] = 7
    assert lake.run().actions["load"].state == "skipped"
