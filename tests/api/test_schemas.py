import jwt
import pytest

import millpond
from millpond.api.live import refreshing

WRITTEN = """\
type Query {
  named(name: Name! = A): Person
  Items(limit: Int = 2): [Item!]!
}
enum Name { A B }
type Person { ID: ID! name: Name! items(limit: Int = 1): [Item!] }
type Item { price: Float }
type Mutation { Rating(rating: NewRating!): Stored! }
input NewRating { item: Int! stars: Int! }
type Stored { stars: Int }
"""
LAKE = """\
dataObjects {
  people-csv { type = CsvFileDataObject, path = people.csv, schema = "id int, name string, org string, boss int" }
  people { type = DeltaLakeTableDataObject, path = people, table { name = people, primaryKey = [id] } }
}
actions.load { type = CopyAction, inputId = people-csv, outputId = people }
api.tables.People {
  dataObjectId = people
  columns = [id, name]
  filter = "name <> 'hidden'"
  orderBy = ["name desc"]
  relationships.staff { table = People, on.boss = id }
  relationships.manager { table = People, on.id = boss, single = true }
}
"""
PEOPLE = "id,name,org,boss\n1,Ann,x,\n2,Bob,x,1\n3,Cy,y,1\n4,hidden,x,1\n"


def mistakes(api):
    return [
        f"{one.file}:{one.line}: {one.message}" for one in millpond.load(api.root).check() if one.severity == "error"
    ]


def test_a_written_schema_narrows_and_renames(api):
    api.shop(script={"graphql": "api.graphqls"}).write("api.graphqls", WRITTEN).start()
    assert api.data("{ named { ID name items { price } } Items { price } }") == {
        "named": {"ID": "1", "name": "A", "items": [{"price": 24.5}]},
        "Items": [{"price": 1.5}, {"price": 2.5}],
    }
    assert api.data("mutation { Rating(rating: {item: 1, stars: 4}) { stars } }") == {"Rating": {"stars": 4}}
    assert "Cannot query field 'Customers'" in api.error("{ Customers { id } }")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Items(", "Itemz(", "3: there is no table or function with an endpoint named 'Itemz'"),
        ("price:", "cost:", "7: 'Items' has nothing for the field 'cost' of Item"),
        ("(name: Name! = A)", "", "2: 'named' lacks the required argument 'name'"),
        ("price: Float", "price: Boolean", "7: 'price' is DECIMAL(30, 2), which Boolean cannot hold"),
        ("item: Int! ", "", "9: NewRating lacks 'item', which is NOT NULL"),
        ("[Item!]!", "[Itm!]!", "3: Unknown type 'Itm'"),
        ("enum Name {", "enum {", "5: Syntax Error"),
    ],
)
def test_check_points_at_the_mistake_in_a_written_schema(api, old, new, message):
    api.shop(script={"graphql": "api.graphqls"}).write("api.graphqls", WRITTEN.replace(old, new))
    assert any(found.startswith(f"api.graphqls:{message}") for found in mistakes(api)), mistakes(api)


def test_pages_with_totals(api):
    api.shop(compiler={"api": {"paginated-results": True, "default-limit": 2}}).start()
    page = api.data("{ Items(offset: 22) { results { id } pagination { totalRecords currentPage nextOffset } } }")
    assert page["Items"] == {
        "results": [{"id": 23}, {"id": 24}],
        "pagination": {"totalRecords": 25, "currentPage": 12, "nextOffset": 24},
    }


def test_a_data_object_that_opts_in_is_served_and_follows_runs(api, eventually, monkeypatch):
    monkeypatch.setattr(refreshing, "LOOK_SECONDS", 0.05)
    api.write("lake.conf", LAKE).write("people.csv", PEOPLE)
    assert not mistakes(api)
    assert "run the action 'load' first" in api.refusal()
    millpond.load(api.root).run()
    assert api.start().data("{ People(id: 1) { staff { name manager { id } } manager { id } } }")["People"] == [
        {"staff": [{"name": name, "manager": {"id": 1}} for name in ("Cy", "Bob")], "manager": None}
    ]
    assert "Cannot query field 'org'" in api.error("{ People { org } }")
    api.write("people.csv", PEOPLE + "5,Zoe,x,1\n")
    millpond.load(api.root).run()
    eventually(lambda: api.data("{ People(limit: 1) { name } }"), {"People": [{"name": "Zoe"}]})


def test_claims_narrow_a_table_and_the_relationships_that_lead_to_it(api, monkeypatch):
    monkeypatch.setenv("SIGNER", secret := "s" * 32)
    guard = 'api.jwt { algorithm = HS256, key = "###ENV#SIGNER###" }\napi.tables.People.claims.org = org'
    millpond.load(api.write("lake.conf", LAKE + guard).write("people.csv", PEOPLE).root).run()
    headers = {"Authorization": f"Bearer {jwt.encode({'org': 'x'}, secret)}"}
    assert api.start().data("{ People { name staff { name } } }", headers)["People"] == [
        {"name": "Bob", "staff": []},
        {"name": "Ann", "staff": [{"name": "Bob"}]},
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dataObjectId = people", "dataObjectId = peple", "7: unknown data object 'peple'"),
        ("[id, name]", "[id, nam]", "8: 'people' has no column 'nam'"),
        ("name <> ", "nme <> ", "9: unknown column 'nme'"),
        ("orderBy", "sortBy", "10: unknown key 'sortBy'"),
        ("on.boss = id", "on.chief = id", "11: 'people' has no column 'chief'"),
        ("table = People, on.id", "table = Folk, on.id", "12: 'Folk' is not in api.tables"),
        ("relationships.staff", "relationships.name", "11: 'People' has a column 'name' already"),
        ("columns = [id, name]", "claims.org = org", "8: claims come from a token"),
        ("api.tables", "api.table", "6: unknown key 'table'"),
    ],
)
def test_check_points_at_the_mistake_in_the_section(api, old, new, message):
    api.write("lake.conf", LAKE.replace(old, new))
    assert any(found.startswith(f"lake.conf:{message}") for found in mistakes(api)), mistakes(api)


def test_another_block_named_api_is_the_projects_own(api):
    api.write("lake.conf", "api { url = somewhere }")
    assert not mistakes(api)
    assert "there is nothing to serve" in api.refusal()


def test_mistaken_options(api, shop):
    port = int(shop.url.split(":")[2].split("/")[0])
    with pytest.raises(millpond.MillpondError, match="cannot listen on"), millpond.load(shop.root).serve(port=port):
        pass
    assert "'*' is not an origin" in api.refusal(allow_origin=["*"])
    assert "--timeout is 0" in api.refusal(timeout=0)


def test_a_written_schema_may_query_a_subscription(api):
    api.write("package.json", '{"script": {"main": "news.sqrl", "graphql": "api.graphqls"}}')
    api.write("news.sqrl", "News := SUBSCRIBE SELECT 7 AS n;")
    api.write("api.graphqls", "type Query { News: [Row!] } type Subscription { News: Row } type Row { n: Int }").start()
    assert api.data("{ News { n } }") == {"News": [{"n": 7}]}
