"""JSON APIs and OData services on loopback."""

import base64
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest
from json_apis import INCREMENTAL, at, declare, ids, serve

without_engine = pytest.mark.duckdb_only("it is about requests and answers, which no engine sees")


def page(offset):
    """Two of five records, whatever size is asked for."""
    return [{"id": id_} for id_ in range(5)[offset : offset + 2]]


def after(query):
    return at(query) + 2 if at(query) < 4 else None


PAGINGS = {
    "": lambda q: (
        200,
        {"Link": f'</x>; rel="prev", </items?a=1;2,3&at={after(q)}>; rel="next"'} if after(q) else {},
        {"data": page(at(q))},
    ),
    "by = Link, path = links.next": lambda q: {
        "links": {"next": after(q) and f"?é=&at={after(q)}"},
        "data": page(at(q)),
    },
    "by = Cursor, parameter = at, path = next": lambda q: {"data": page(at(q)), "next": after(q)},
    "by = Cursor, parameter = at, path = feed": lambda q: {"data": page(at(q)), "feed": min(at(q) + 2, 5)},
    "by = Cursor, parameter = at, header = X-N": lambda q: (200, {"X-N": after(q) or ""}, {"data": page(at(q))}),
    'by = Cursor, parameter = last, path = "data.-1.id", hasMorePath = more': lambda q: {
        "data": page(int(q.get("last", -1)) + 1),
        "more": q.get("last") != "3",
    },
    "by = Offset, parameter = at": lambda q: {"data": page(at(q))},
    "by = PageNumber, parameter = at, start = 0": lambda q: {"data": page(2 * at(q)) or None},
    "by = PageNumber, parameter = at, start = 1, totalPath = n": lambda q: (
        {"data": page(2 * at(q) - 2), "n": 5} if at(q) <= 3 else (404, {}, "")
    ),
}


@pytest.mark.parametrize("paging", PAGINGS)
def test_all_pages_are_read(lake, web, paging):
    serve(web, PAGINGS[paging])
    declare(lake, web, "recordsPath = data" + (f", paging {{ {paging} }}" if paging else ""))
    assert lake.errors() == web.requests == []
    lake.run()
    assert ids(lake) == [0, 1, 2, 3, 4]
    paths = [request.path for request in web.requests]
    assert len(paths) == len(set(paths)) or "PageNumber" in paging


OFFSET = "recordsPath = data, paging { by = Offset, parameter = at }"
REFUSALS = [
    (OFFSET, lambda q: (500, {}, "") if at(q) else {"data": page(0)}, "500 Internal Server Error (4 tries)"),
    (OFFSET, lambda q: (404, {}, "") if at(q) else {"data": page(0)}, "set paging.hasMorePath"),
    (OFFSET, lambda q: {"error": "quota"} if at(q) else {"data": page(0)}, "page 2: the answer has no 'data'"),
    (OFFSET, lambda q: {"data": None, "errors": ["quota"]}, "reports an error"),
    (OFFSET, lambda q: '{"data": [{"id": 1}]' if at(q) else {"data": page(0)}, "page 2: the answer is not JSON"),
    (OFFSET, lambda q: {"data": page(0)}, "page 2: it repeats the page before it"),
    (OFFSET, lambda q: {"data": [1]}, "not all JSON objects"),
    (f"{OFFSET}, paging.totalPath = n", lambda q: {"data": page(at(q)), "n": 9}, "end after 5 records of 9"),
    (
        f'{OFFSET}, schema = "id int"',
        lambda q: {"data": [{"id": 0}, {"id": 1}, {"id": 2}, {"id": 1.5}][at(q) :][:2]},
        "api, page:3: column 'id': '1.5' does not fit",
    ),
    ("", lambda q: {"data": page(0)}, 'set recordsPath = "data"'),
    ("recordsPath = data", lambda q: {"data": page(0), "meta": {"next_cursor": "a"}}, "'meta.next_cursor' shows"),
    ("recordsPath = data, paging { by = Link, path = nxt }", lambda q: {"data": page(0), "next": "/b"}, "'next' shows"),
    ("recordsPath = data, paging { by = Link, path = to }", lambda q: {"data": page(0), "to": "?a"}, "lead back"),
    ("paging { by = PageNumber, parameter = p }", list, "needs the number of the first page"),
]


@pytest.mark.parametrize(("settings", "answer", "message"), REFUSALS, ids=[one[2] for one in REFUSALS])
def test_a_list_that_may_be_incomplete_is_not_published(lake, web, settings, answer, message):
    serve(web, answer)
    declare(lake, web, settings)
    assert message in lake.failure()
    assert not (lake.root / "out").exists()


MORE = [
    {"total": 5},
    {"total": "5"},
    {"page": 1, "total_pages": 3},
    {"meta": {"total_count": 5}},
    {"meta": {"pagination": {"pageCount": 2}}},
    {"meta": {"current_page": 1, "last_page": 3}},
    {"totalResults": 5},
    {"@odata.count": 5},
    {"total": {"value": 5, "relation": "eq"}},
    {"isLast": False},
    {"last": False},
    {"done": False},
    {"IsTruncated": True},
    {"nextRecordsUrl": "/more"},
    {"next_offset": "9"},
    {"additional_data": {"pagination": {"more_items_in_collection": True}}},
    {"continuationToken": "x"},
    {"paging": {"cursors": {"after": "x"}}},
    {"offset": "itr1/rec2"},
    {"cursor": "x"},
    {"links": [{"rel": "next", "href": "/more"}]},
]
MORE_IN_HEADERS = [
    {"X-Total-Count": 5},
    {"X-WP-TotalPages": 3},
    {"Content-Range": "0-1/5"},
    {"x-ms-continuationtoken": "x"},
    {"X-Next-Page": 9},
]
NO_MORE = [
    {"total": 2, "count": 2, "total_pages": 1, "offset": 0, "limit": 100},
    {"total": 99.5},
    {"total": "120.00"},
    {"total": 700},
    {"total": 756, "currency": "EUR"},
    {"total_amount": 900, "summary": {"total": 900}, "author": {"count": 7}},
    {"total": 900, "has_more": False, "cursor": "x"},
    {"count": 900, "next": None},
    {"pageInfo": {"hasNextPage": False, "endCursor": "x"}},
    {"isLast": True, "continuationToken": None, "offset": "0"},
    {"offset": "+02:00", "nextSyncToken": "x", "next_cursor": 0},
]
PRICED = [{"id": 0, "cents": 300}, {"id": 1, "cents": 400}]


@pytest.mark.slow
@without_engine
def test_an_answer_that_shows_more_is_refused_until_paging_is_declared(lake, web):
    declare(lake, web, "recordsPath = data")
    for headers, around in [*(({}, one) for one in MORE), *((one, {}) for one in MORE_IN_HEADERS)]:
        serve(web, lambda _, answer=(200, headers, {"data": PRICED, **around}): answer)
        assert "set paging.by = None" in lake.failure(), (headers, around)
    declare(lake, web, "recordsPath = data, paging.by = None")
    lake.run()
    assert ids(lake) == [0, 1]


@without_engine
def test_what_only_looks_like_more_is_loaded(lake, web):
    declare(lake, web, "recordsPath = data")
    project = lake.project()
    for around in NO_MORE:
        serve(web, lambda _, around=around: {"data": PRICED, **around})
        assert project.sql("select id from api")["id"].to_pylist() == [0, 1], around
    serve(web, lambda _: {"data": PRICED, "paging": {"cursors": {"after": "x"}}})
    declare(lake, web, "recordsPath = data, paging { by = Link, path = paging.next }")
    assert lake.sql("select count(*) from api") == [(2,)]
    serve(web, lambda _: {"id": 1, "total": 50, "done": False})
    declare(lake, web, 'recordsPath = "$"')
    assert lake.sql("select total from api") == [(50,)]


@without_engine
def test_links_that_end_before_the_total_are_refused(lake, web):
    def serve_with(total, growth=0):
        def answer(query):
            status, headers, body = PAGINGS[""](query)
            return status, headers, {**body, "total_count": total + growth * at(query)}

        serve(web, answer)

    declare(lake, web, "recordsPath = data")
    for growth in (0, 1):
        serve_with(5, growth)
        assert lake.sql("select count(*) from api") == [(5,)]
    serve_with(9)
    assert "set paging.by = Link" in lake.failure()
    declare(lake, web, "recordsPath = data, paging.by = Link")
    lake.run()
    assert ids(lake) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "setting", ["queryParameters.region", "queryParameters.projectKey", "additionalHeaders.Region"]
)
@without_engine
def test_a_filter_among_the_parameters_is_an_edit_and_a_new_key_is_none(lake, web, monkeypatch, setting):
    def answer(query):
        is_filtered = "eu" in (*query.values(), web.requests[-1].headers["Region"])
        return [{"id": id_} for id_ in range(int(query.get("since", 0)), 4) if id_ > 1 or not is_filtered]

    def configure(key, more):
        monkeypatch.setenv(f"KEY_{key}", key)
        keys = f"""queryParameters {{ appid = {key}, api_key = {key}, odd = "###ENV#KEY_{key}###" }}
            additionalHeaders {{ Authorization = {key}, X-Shop-Key = {key}, User-Agent = {key} }}"""
        declare(lake, web, f"incremental {{ parameter = since, path = id }}, {keys}, {more}", INCREMENTAL)

    serve(web, answer)
    for key in ("key-4711", "key-0815"):
        configure(key, f"{setting} = eu")
        lake.run()
    configure("key-0815", "")
    assert "--full-refresh" in lake.failure()
    assert lake.cli("run", "--full-refresh").status == 0
    assert ids(lake) == [0, 1, 2, 3]


@pytest.mark.slow
@without_engine
def test_a_parameter_that_counts_is_still_not_shown(lake, web):
    declare(lake, web, "queryParameters.odd = swordfish, additionalHeaders.Odd = swordfish")
    assert lake.cli("catalog", "--out", "site").status == 0
    pages = [path.read_bytes() for path in (lake.root / "site").rglob("*") if path.is_file()]
    assert any(b"queryParameters" in one for one in pages)
    assert not any(b"swordfish" in one for one in (*pages, lake.cli("config").out.encode()))


@pytest.mark.both_engines
def test_values_arrive_as_they_were_sent(lake, web):
    body = '\ufeff{"a.b": {"x": [], "rows": [\r\n{"n": 123456789012345678.91, "s": "é\\n]", "tags": [1]}]}}'
    serve(web, lambda _: body)
    settings = 'recordsPath = "$.a.b.rows", schema = "n decimal(20,2), s string, tags array<int>"'
    declare(lake, web, settings)
    assert lake.query("select * from api").to_pylist() == [
        {"n": Decimal("123456789012345678.91"), "s": "é\n]", "tags": [1]}
    ]
    lake.run()
    body = "{}"
    declare(lake, web, f"{settings}, recordsMayBeMissing = true")
    lake.run()
    assert lake.delta() == []


def test_the_cursor_moves_with_the_rows(lake, web):
    soon = (datetime.now(UTC) + timedelta(days=400)).isoformat()
    records = [{"id": 1, "t": "2024-01-01T12:00:00+02:00"}, {"id": 2, "t": "2024-01-01T11:00:00Z"}]
    records.append({"id": 3, "t": soon})
    fails = False

    def answer(query):
        since = datetime.fromisoformat(query["since"])
        found = [one for one in records if datetime.fromisoformat(one["t"]) >= since]
        return (503, {}, "") if fails and at(query) else {"data": found[at(query) :][:2]}

    serve(web, answer)
    cursor = 'incremental { parameter = since, path = t, initialValue = "2020-01-01T00:00:00+00:00" }'
    declare(lake, web, f'{OFFSET}, {cursor}, schema = "id int, t timestamp"', INCREMENTAL)
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    assert any("since=2024-01-01T11%3A00%3A00Z" in request.path for request in web.requests)
    records += [{"id": 4, "t": "2024-01-01T11:00:00Z"}, {"id": 5, "t": "2024-02-01T00:00:00.5Z"}]
    fails = True
    assert "503" in lake.failure()
    assert ids(lake) == [1, 2, 3]
    fails = False
    lake.run()
    records.append({"id": 6, "t": datetime.now(UTC).isoformat()})
    lake.run()
    lake.run()
    assert ids(lake) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("values", "message"), [([1, None], "has no value"), (["01/02/2024"], "is no number")])
def test_a_cursor_needs_values_in_an_order(lake, web, values, message):
    serve(web, lambda _: [{"id": value} for value in values])
    declare(lake, web, "incremental { parameter = since, path = id }", INCREMENTAL)
    assert message in lake.failure()


class Issuer:
    """Gives out tokens, each of which is good for two requests."""

    def __init__(self, web, lifetime):
        self.web = web
        self.lifetime = lifetime
        self.issued = self.uses = self.refused = 0

    def token(self, _):
        self.issued += 1
        self.uses = 0
        return {"access_token": f"issued-{self.issued}", "expires_in": self.lifetime}

    def items(self, query):
        self.uses += 1
        if self.uses > 2 or self.web.requests[-1].headers["Authorization"] != f"Bearer issued-{self.issued}":
            self.refused += 1
            return 401, {}, ""
        return {"data": page(at(query))}


def oauth(web, more=""):
    return f'oauthUrl = "{web.url}/token", clientId = lake, clientSecret = "a&b c!", oauthScope = read, {more}'


@pytest.mark.parametrize(("lifetime", "issued", "refused"), [("3600", 3, 2), (None, 3, 2), (0, 5, 0)])
def test_tokens_are_renewed(lake, web, lifetime, issued, refused):
    issuer = Issuer(web, lifetime)
    serve(web, issuer.items, token=issuer.token)
    declare(lake, web, f"{OFFSET}, authMode {{ type = OAuthMode, {oauth(web)} }}")
    lake.run()
    assert (ids(lake), issuer.issued, issuer.refused) == ([0, 1, 2, 3, 4], issued, refused)
    form = {"grant_type": "client_credentials", "scope": "read", "client_id": "lake", "client_secret": "a&b c!"}
    assert dict(parse_qsl(web.requests[0].body.decode())) == form


def test_a_refused_client_is_named_without_its_secret(lake, web):
    serve(web, list, token=lambda _: (401, {}, {"error": "invalid_client", "error_description": "a&b c!"}))
    declare(lake, web, f"authMode {{ type = OAuthMode, {oauth(web, 'clientAuthentication = Basic')} }}")
    shown = lake.failure()
    assert "401 Unauthorized (invalid_client)" in shown
    assert "a&b" not in shown
    [request] = web.requests
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"lake:a%26b+c%21"


def test_tokens_and_keys_stay_with_their_host(lake, web, other_web):
    link = {"Link": f"<{other_web.url}/items>; rel=next"}
    serve(web, lambda _: (200, link, page(0)), token=lambda _: {"access_token": "issued-0"})
    serve(other_web, lambda _: page(2))
    declare(lake, web, f"queryParameters.appid = k, authMode {{ type = OAuthMode, {oauth(web)} }}")
    lake.run()
    assert web.requests[-1].path == "/items?size=9&appid=k"
    assert [(one.path, one.headers["Authorization"]) for one in other_web.requests] == [("/items", None)]


def test_the_rate_limit_and_retry_after_are_waited_for(lake, web, monkeypatch):
    from millpond.stores.web import http

    class Clock:
        now = 100.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock = Clock()
    times = []

    def answer(query):
        times.append(clock.now - 100)
        return (429, {"Retry-After": 7}, "") if len(times) == 2 else {"data": page(at(query))}

    monkeypatch.setattr(http, "time", clock)
    serve(web, answer)
    declare(lake, web, f"{OFFSET}, maxRequestsPerSecond = 0.5")
    lake.run()
    assert (ids(lake), times) == ([0, 1, 2, 3, 4], [0, 2, 9, 11, 13, 15])


def test_odata(lake, web):
    records = [{"@odata.etag": "x", "id": id_, "day": f"2024-01-0{1 + id_ // 2}"} for id_ in range(5)]
    queries = []

    def answer(query):
        if "at" not in query:
            queries.append(query)
        since = queries[-1]["$filter"].partition(" and day ge ")[2]
        found = [one for one in records if one["day"] >= since][: int(queries[-1].get("$top", 9))]
        link = {"@odata.nextLink": f"{web.url}/items?at={at(query) + 2}"} if at(query) + 2 < len(found) else {}
        return {"value": found[at(query) :][:2], **link}

    serve(web, answer, token=lambda _: {"access_token": "issued-0"})
    source = f'type = ODataDataObject, baseUrl = "{web.url}/", tableName = items, authorization {{ {oauth(web)} }}'
    settings = 'schema = "id int, day date", sourceFilters = "a eq 1 or b", incrementalOutputExpr = day'
    declare(lake, web, f"{settings}, maxRecordCount = 3", INCREMENTAL, source)
    lake.run()
    assert ids(lake) == [0, 1, 2]
    lake.run()
    assert ids(lake) == [0, 1, 2, 3, 4]
    wanted = {"$select": "id,day", "$filter": "(a eq 1 or b) and day ge 2024-01-02", "$top": "4", "$orderby": "day"}
    assert queries[1:] == [wanted, {"$select": "id,day", "$filter": "(a eq 1 or b)"}]
    assert web.requests[-1].headers["Authorization"] == "Bearer issued-0"
