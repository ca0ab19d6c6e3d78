import json
from decimal import Decimal

import jsonschema
import pytest
from api.test_auth import NOTES, bearer, guarded
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

import millpond

OPERATIONS = """
# One customer,
# by name.
query ByName(
  # As it is spelled.
  $name: String!
) @api(uri: "customers/{name}", mcp: RESOURCE) { Named(name: $name) { ...Who } }

query Both @api(rest: POST) { first: Customers(limit: 1) { ...Who } Items(limit: 1) { id } }
query GetItems @api(rest: NONE) { Items(limit: 2) { id } }
mutation Rate($item: Long!, $tip: Float) { Rating(event: [{item: $item, stars: 5, tip: $tip}]) { item tip } }
fragment Who on Customers { id }
"""


def with_operations(api, text=OPERATIONS, **settings):
    api.write("operations.graphql", text)
    return api.shop(script={"operations": ["operations.graphql"]}, compiler={"api": settings})


def at(api, path):
    return api.url.rpartition("/")[0] + path


def get(api, path, **options):
    return api.http.get(at(api, path), **options)


def post(api, path, body, **options):
    return api.http.post(at(api, path), json=body, **options)


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_a_query_follows_relationships_and_stops_at_a_cycle(shop, prefix):
    response = get(shop, f"{prefix}/rest/queries/Customers?id=1&items_limit=1&items_least=2.5")
    item = {"id": 24, "customer": 1, "price": 24.5}
    related = {"items": [item], "dearest": item, "spent": {"items": 12, "total": 162}}
    assert response.json() == {"data": [{"id": 1, "name": "A", "region": "north", **related}]}


REFUSED = {
    "Customers?regoin=north": (400, "did you mean 'region'?"),
    "Customers?id=1&id=2": (400, "'id' is given more than once"),
    "Customers?id=one": (400, "cannot hold 'one'"),
    "Customers?id=1.5": (400, "cannot hold '1.5'"),
    "Customers?limit=many": (400, "$limit"),
    "Customers?limit=-1": (400, "limit"),
    "Customers?region=%ff": (400, "not UTF-8"),
    "Named": (400, "$name"),
    "Custmers": (404, "did you mean 'queries/Customers'?"),
    "_Customers": (404, "no such endpoint"),
    "../mutations/Rating": (405, "needs POST"),
}


@pytest.mark.parametrize("path", REFUSED)
def test_a_wrong_request_is_told_why(shop, path):
    response = get(shop, f"/rest/queries/{path}")
    status, message = REFUSED[path]
    assert response.status_code == status
    assert message in response.json()["errors"][0]["message"]


def test_bodies_and_origins_are_checked_as_for_graphql(shop):
    url = at(shop, "/rest/mutations/Rating")
    as_json = {"content-type": "application/json"}
    assert shop.http.post(url, content="{}").status_code == 415
    assert [shop.http.post(url, content=body, headers=as_json).status_code for body in ("[]", "{", "")] == [400] * 3
    for path in ("/rest/mutations/Rating", "/mcp"):
        assert shop.http.post(at(shop, path), content=" " * (2**22 + 1), headers=as_json).status_code == 413
        assert post(shop, path, {}, headers={"origin": "http://localhost:1"}).status_code == 403


def test_written_operations_and_the_openapi_document(api):
    with_operations(api).start()
    document = get(api, "/v1/swagger").json()
    validate(document)
    by_name = document["paths"]["/v1/rest/customers/{name}"]["get"]
    assert by_name["description"] == "One customer, by name."
    assert by_name["parameters"][0]["schema"] == {"type": "string", "description": "As it is spelled."}
    assert "/v1/rest/queries/Items" not in document["paths"]

    assert get(api, "/rest/customers/B").json() == {"data": [{"id": 2}]}
    assert get(api, "/rest/customers/a%2Fb").json() == {"data": []}
    assert post(api, "/rest/queries/Both", {}).json() == {"data": {"first": [{"id": 1}], "Items": [{"id": 1}]}}
    tip = "12345678901234567890.12"
    body = f'{{"item": 3, "tip": {tip}}}'
    rated = api.http.post(at(api, "/rest/mutations/Rate"), content=body, headers={"content-type": "application/json"})
    assert json.loads(rated.text, parse_float=Decimal) == {"data": [{"item": 3, "tip": Decimal(tip)}]}
    assert post(api, "/rest/mutations/Rating", {"event": [{"item": 3, "stars": 1}] * 200}).status_code == 200
    assert get(api, "/rest/queries/Stars").json() == {"data": [{"item": 3, "ratings": 201, "stars": 205}]}

    for path in ("/v1/rest/queries/Customers", "/v1/rest/queries/Rating"):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(get(api, path).json(), schema)
        assert not jsonschema.Draft202012Validator(schema).is_valid({"data": [{"id": True}]})


def test_pages_nested_columns_and_depth(api):
    nested = "Nested := SELECT id, CAST(ROW(name) AS ROW<name STRING>) AS who FROM _Customers ORDER BY id;"
    api.shop(nested, compiler={"api": {"paginated-results": True, "max-result-depth": 1}}).start()
    page = get(api, "/rest/queries/Customers?limit=1").json()["data"]
    assert page["results"] == [{"id": 1, "name": "A", "region": "north"}]
    assert page["pagination"]["totalRecords"] == 3
    assert get(api, "/rest/queries/Nested?limit=1").json()["data"]["results"] == [{"id": 1, "who": {"name": "A"}}]


def test_closed_protocols_are_not_served(api):
    def statuses():
        paths = ("/graphql?query={__typename}", "/graphiql/", "/rest/customers/A", "/rest/queries/Stars", "/mcp")
        return [get(api, path).status_code for path in paths]

    with_operations(api, endpoints="OPS_ONLY").start()
    assert statuses() == [404, 404, 200, 404, 405]
    with_operations(api, endpoints="GRAPHQL", protocols=["graphql", "REST"]).start()
    assert statuses() == [200, 200, 200, 404, 404]
    assert "leave nothing to serve" in api.shop(compiler={"api": {"endpoints": "OPS_ONLY"}}).refusal()


def test_a_written_schema_places_its_fields(api):
    schema = """
        type Query {
          Customers(id: Long): [Row!] @api(uri: "people/{id}")
          Items: [Row!] @api(rest: NONE)
        }
        type Row { id: Long! }
    """
    api.write("api.graphqls", schema).shop(script={"graphql": "api.graphqls"}).start()
    assert list(get(api, "/swagger").json()["paths"]) == ["/rest/people/{id}"]
    assert get(api, "/rest/people/2").json() == {"data": [{"id": 2}]}


MISTAKES = {
    "query A {\n  Items { prize } }": ("2:11", "Did you mean 'price'?"),
    "query A { Items { id }": ("1:23", "Syntax Error"),
    "{ Items { id } }": ("1:1", "needs a name"),
    "subscription A { Rated(item: 1) { item } }": ("1:1", "only queries and mutations"),
    "query A { Items { id } }\nquery A { Items { id } }": ("2:1", "has the name 'A' already"),
    'query A @api(uri: "a/{id}") { Items { id } }': ("1:1", "'id', which is no variable"),
    "mutation A @api(rest: GET) { Rating(event: []) { id } }": ("1:1", "cannot be offered as a GET"),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_check_points_at_a_wrong_operation(api, text):
    [found] = [one for one in millpond.load(with_operations(api, text).root).check() if one.severity == "error"]
    place, message = MISTAKES[text]
    assert str(found.origin) == f"operations.graphql:{place}"
    assert message in found.message


@pytest.mark.slow
def test_a_fault_of_the_server_is_told_from_a_refused_mutation(api):
    api.script("CREATE TABLE Note (body STRING); Numbers := SELECT CAST(body AS INT) AS n FROM Note;").start()
    assert post(api, "/rest/mutations/Note", {"body": "x"}).status_code == 400
    api.write("warehouse/Note-log", "A file stands where the log's folder belongs.")
    assert post(api, "/rest/mutations/Note", {"body": "1"}).status_code == 500


def test_tokens_guard_rest_and_metrics(api):
    api.script(NOTES, engines=guarded()).start()
    assert [get(api, path).status_code for path in ("/rest/queries/Mine", "/swagger", "/metrics")] == [401] * 3
    assert post(api, "/mcp", {}).status_code == 401
    assert get(api, "/swagger", headers=bearer()).json()["security"] == [{"jwt": []}]
    for user in (1, 2):
        assert post(api, "/rest/mutations/Note", {"body": f"of {user}"}, headers=bearer(user)).status_code == 200
    assert post(api, "/rest/mutations/Note", {"body": "", "owner": 2}, headers=bearer(1)).status_code == 400
    assert get(api, "/rest/queries/Mine", headers=bearer(2)).json() == {"data": [{"body": "of 2"}]}
    assert "the server's log says why" in get(api, "/rest/queries/Numbers", headers=bearer(3)).text
    api.error("{ Numbers { n } }", bearer(3))

    families = text_string_to_metric_families(get(api, "/v1/metrics", headers=bearer()).text)
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert [values["millpond_requests_total", "rest", status] for status in ("200", "400", "401", "500")] == [
        3,
        1,
        1,
        1,
    ]
    assert values["millpond_request_duration_seconds_count", "rest"] == 6
    assert [values["millpond_failed_operations_total", name] for name in ("graphql", "rest", "mcp")] == [1, 1, 0]
    assert values["millpond_current",] == 1
