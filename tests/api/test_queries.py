import json
from decimal import Decimal

import pytest
from gql import Client, GraphQLRequest
from gql.transport.httpx import HTTPXTransport
from websockets.exceptions import InvalidStatus

from millpond.api.execution import resolving
from millpond.api.live.database import Reader


def ids(rows):
    return [row["id"] for row in rows]


def test_a_real_client_reads_the_schema_and_queries_by_it(shop):
    with Client(transport=HTTPXTransport(shop.url, trust_env=False), fetch_schema_from_transport=True) as session:
        query = "query($id: Long, $least: Float) { Customers(id: $id) { name items(least: $least) { price } } }"
        result = session.execute(GraphQLRequest(query, variable_values={"id": 1, "least": 22.5}))
        schema = session.client.schema
    assert result == {"Customers": [{"name": "A", "items": [{"price": 24.5}, {"price": 22.5}]}]}
    assert list(schema.query_type.fields) == ["Customers", "Items", "Named", "Rating", "Stars"]
    assert schema.query_type.fields["Customers"].description == "People who buy."
    assert list(schema.type_map["Customers"].fields) == ["id", "name", "region", "items", "dearest", "spent"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", range(1, 11)), ("(limit: 3, offset: 23)", [24, 25]), ("(limit: 0)", []), ("(limit: null)", range(1, 26))],
)
def test_paging(shop, arguments, expected):
    assert ids(shop.data(f"{{ Items{arguments} {{ id }} }}")["Items"]) == list(expected)


def test_optional_arguments_all_have_to_match(shop):
    data = shop.data('{ a: Customers(region: "north") { id } b: Customers(region: "north", id: 3) { id } }')
    assert (ids(data["a"]), data["b"]) == ([1, 2], [])


def test_arguments_stay_values(shop):
    for name in ("A' OR '1'='1", "$p0", "\\", "millpond_parameter_0(0)"):
        assert shop.data("query($name: String!) { Named(name: $name) { id } }", name=name) == {"Named": []}
    assert shop.data('{ Named(name: "B") { id } }') == {"Named": [{"id": 2}]}


def test_relationships_page_for_each_parent_and_take_one_query_a_level(shop, monkeypatch):
    asked, rows = [], Reader.rows
    monkeypatch.setattr(Reader, "rows", lambda self, f, statement: asked.append(f.name) or rows(self, f, statement))
    data = shop.data("""{ Customers {
        items(limit: 2, offset: 1) { id buyer { name } } first: items(limit: 1) { id } dearest { id } spent { items }
    } }""")
    assert [
        (ids(one["items"]), ids(one["first"]), one["dearest"], one["spent"]["items"]) for one in data["Customers"]
    ] == [([22, 20], [24], {"id": 24}, 12), ([23, 21], [25], {"id": 25}, 13), ([], [], None, 0)]
    assert [item["buyer"]["name"] for one in data["Customers"] for item in one["items"]] == list("AABB")
    assert asked == ["Customers", "items", "buyer", "items", "dearest", "spent"]


def test_values_of_every_type_come_back_as_they_were_sent(api):
    api.script("""
        CREATE TABLE Thing (
          big BIGINT, exact DECIMAL(38, 10), single FLOAT, `day` DATE, clock TIME, instant TIMESTAMP_LTZ(6),
          plain TIMESTAMP(3), tags ARRAY<STRING>, counts MAP<STRING, INT>, place ROW<x DOUBLE, label STRING>
        );
        Thing.alike := SELECT big FROM Thing t WHERE t.place.label = this.place.label AND t.instant = this.instant;
        Tagged(tags ARRAY<STRING> NOT NULL) := SELECT big FROM Thing WHERE ARRAY_CONTAINS(:tags, tags[1]);
        Now(n INT) := SELECT NOW() AS moment FROM Thing LIMIT 1;
    """).start()
    event = """{"big": 9223372036854775807, "exact": 1234567890123456789012345678.0123456789, "single": 6.28,
        "day": "2024-02-29", "clock": "23:59:58", "instant": "2024-01-01T00:00:00.000001Z",
        "plain": "2024-01-01T10:00:00.500Z", "tags": ["ü", null], "counts": {"a": 1},
        "place": {"x": 1e-12, "label": "'"}}"""
    fields = "big exact single day clock instant plain tags counts place { x label }"
    mutation = json.dumps(f"mutation($e: ThingInput!) {{ Thing(event: $e) {{ {fields} }} }}")
    body = f'{{"query": {mutation}, "variables": {{"e": {event}}}}}'
    sent = json.loads(event, parse_float=Decimal)
    response = api.http.post(api.url, content=body, headers={"content-type": "application/json"})
    assert response.json(parse_float=Decimal) == {"data": {"Thing": sent}}
    api.data('mutation { Thing(event: {big: 1, place: {label: "b"}, counts: {}}) { big } }')

    api.start()
    assert api.post(f"{{ Thing(limit: 1) {{ {fields} }} }}").json(parse_float=Decimal) == {"data": {"Thing": [sent]}}
    assert api.data("{ Thing { alike { big } } }")["Thing"] == [{"alike": [{"big": 2**63 - 1}]}, {"alike": []}]
    assert api.data('{ a: Tagged(tags: ["ü"]) { big } b: Tagged(tags: []) { big } }') == {
        "a": [{"big": 2**63 - 1}],
        "b": [],
    }
    assert len({api.data("{ Now { moment } }")["Now"]["moment"] for _ in range(5)}) > 2


FRAGMENTS = " ".join(f"fragment f{n} on Items {{ ...f{n + 1} ...f{n + 1} }}" for n in range(40))
REFUSED = {
    "syntax": ("{ Items { id }", "Syntax Error"),
    "hidden column": ("{ Customers { _score } }", "Cannot query field '_score'"),
    "hidden table": ("{ _Items { id } }", "Cannot query field '_Items'"),
    "negative limit": ("{ Items(limit: -1) { id } }", "cannot be negative"),
    "fraction for a key": ("{ Customers(id: 1.5) { id } }", "'id' is BIGINT, which cannot hold '1.5'"),
    "key too large": ("{ Customers(id: 9223372036854775808) { id } }", "cannot hold"),
    "deep": ("{ Items " + "{ buyer { dearest " * 8 + "{ id }" + "} }" * 8 + "}", "more than 15 levels"),
    "very deep": ("{ a " * 5000 + "}" * 5000, "nested"),
    "wide": ("{ Items {" + " id" * 1000 + "} }", "more than 1,000 fields"),
    "doubling fragments": (f"{{ Items {{ ...f0 }} }} {FRAGMENTS} fragment f40 on Items {{ id }}", "1,000 fields"),
    "cycle": ("{ Items { ...f } } fragment f on Items { ...f }", "within itself"),
    "two operations": ("query a { Items { id } } query b { Items { id } }", "operationName"),
    "subscription": ("subscription { Rated(item: 1) { stars } }", "needs a WebSocket"),
}


@pytest.mark.parametrize(("query", "message"), REFUSED.values(), ids=list(REFUSED))
def test_refused(shop, query, message):
    assert message in shop.error(query)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_ROWS", "30 rows"), ("MAX_VALUES", "30 values"), ("MAX_CHARACTERS", "of text")]
)
def test_a_response_has_limits(shop, monkeypatch, limit, message):
    monkeypatch.setattr(resolving, limit, 30)
    response = shop.post("{ Items(limit: 25) { buyer { region items(limit: 25) { id } } } }").json()
    assert message in response["errors"][0]["message"]
    assert response["data"] is None


def test_a_slow_or_failing_query_ends_alone(api):
    api.write("numbers.jsonl", [{"n": n} for n in range(2000)]).script(
        """
        CREATE TABLE numbers () LIKE `numbers.jsonl`;
        Slow(k BIGINT) := SELECT MAX(a.n * b.n + c.n * d.n + :k) AS most
          FROM numbers a, numbers b, numbers c, numbers d;
        Share(k BIGINT) := SELECT 10 / :k AS part FROM numbers LIMIT 1;
    """
    ).start(timeout=1)
    assert api.error("{ Slow(k: 1) { most } }") == "the request took more than 1 s"
    assert "zero" in api.error("{ Share(k: 0) { part } }").lower()
    assert api.data("{ Share(k: 5) { part } }") == {"Share": {"part": 2}}


@pytest.mark.parametrize(
    ("form", "body", "status"),
    [
        ("application/graphql", b"{ Items { id } }", 200),
        ("application/json", b"{", 400),
        ("application/json", b"[]", 400),
        ("application/json", b"\xff", 400),
        ("application/json", b"[" * 100_000, 400),
        ("application/json", b'{"query": "{ \\ud800 }"}', 400),
        ("application/json", b'{"query": "{ Items { id } }", "variables": 1}', 400),
        ("application/json", b" " * (4 * 2**20 + 1), 413),
        ("text/plain", b'{"query": "{ Items { id } }"}', 415),
    ],
    ids=range(9),
)
def test_bodies(shop, form, body, status):
    assert shop.http.post(shop.url, content=body, headers={"content-type": form}).status_code == status


def test_get_only_reads(shop):
    assert shop.http.get(shop.url, params={"query": "{ Items(limit: 1) { id } }"}).json()["data"] == {
        "Items": [{"id": 1}]
    }
    assert shop.http.get(shop.url, params={"query": "mutation { Rating(event: []) { id } }"}).status_code == 405


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3001"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"origin": "http://localhost:3000"}, 200),
    ],
)
def test_pages_of_other_sites_are_kept_out(shop, headers, status):
    response = shop.post("{ Items { id } }", headers)
    assert response.status_code == status
    is_allowed = headers.get("origin") == "http://localhost:3000"
    assert ("access-control-allow-origin" in response.headers) == is_allowed


def test_pages_of_other_sites_cannot_open_a_socket(shop):
    assert shop.url.startswith("http://127.0.0.1:")
    with pytest.raises(InvalidStatus, match="403"), shop.socket(origin="https://other.example"):
        pass


def test_a_request_keeps_its_version_while_the_next_one_comes(api, monkeypatch):
    api.shop().start()
    rows, pending = Reader.rows, ["mutation { Rating(event: {item: 1, stars: 1}) { id } }"]

    def read_then_mutate(self, function, statement):
        found = rows(self, function, statement)
        while pending:
            api.data(pending.pop())
        return found

    monkeypatch.setattr(Reader, "rows", read_then_mutate)
    assert api.data("{ Rating { item } Stars { item } }") == {"Rating": [], "Stars": []}
    assert api.data("{ Rating { item } Stars { item } }") == {"Rating": [{"item": 1}], "Stars": [{"item": 1}]}
