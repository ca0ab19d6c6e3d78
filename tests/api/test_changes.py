import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from gql import Client, GraphQLRequest
from gql.transport.websockets import WebsocketsTransport
from watchdog import watched_process
from websockets.exceptions import ConnectionClosed

from millpond.api.live import refreshing

RATE = "mutation($events: [RatingInput!]!) { Rating(event: $events) { id rated } }"


def rate(api, *pairs):
    return api.data(RATE, events=[{"item": item, "stars": stars} for item, stars in pairs])["Rating"]


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(refreshing, "LOOK_SECONDS", 0.05)


def test_an_acknowledged_mutation_outlasts_a_kill(api):
    api.shop()
    command = [sys.executable, "-m", "millpond", "-C", api.root, "serve", "--port", "0"]
    with watched_process(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().removeprefix("Serving ").strip()
            assert "another server" in api.refusal()
            body = {"query": RATE, "variables": {"events": [{"item": 1, "stars": 5}]}}
            first = httpx.post(url, json=body, trust_env=False, timeout=60).json()["data"]["Rating"]
        finally:
            server.kill()
    assert api.start().data("{ Rating { id rated } }")["Rating"] == first
    assert rate(api, (1, 2))[0]["rated"] > first[0]["rated"]


def test_a_batch_with_a_bad_event_stores_nothing(api):
    api.shop("Shares := SELECT 100 / stars AS share FROM Rating;").start()
    assert "zero" in api.error(RATE, events=[{"item": 1, "stars": 1}, {"item": 1, "stars": 0}]).lower()
    for bad, message in [({"stars": 128}, "TINYINT"), ({"tip": 0.005}, "DECIMAL(30, 2)"), ({"item": "x"}, "BIGINT")]:
        assert message in api.error(RATE, events=[{"item": 1, "stars": 1}, {"item": 1, "stars": 1, **bad}])
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda n: api.post(RATE, events=[{"item": 2, "stars": n % 2}]).json(), range(6))
        assert ["errors" in reply for reply in replies] == [True, False] * 3
    expected = {"Rating": [{"item": 2}] * 3, "Stars": [{"ratings": 3}]}
    assert api.data("{ Rating { item } Stars { ratings } }") == expected
    assert api.start().data("{ Rating { item } Stars { ratings } }") == expected


def test_mutations_and_new_input_reach_the_tables(api, eventually):
    rate(api.shop().start(), (1, 5), (1, 3))
    assert api.data("{ Stars { ratings stars } }")["Stars"] == [{"ratings": 2, "stars": 8}]
    api.write("customers.jsonl", [{"id": 9, "name": "Z"}])
    eventually(lambda: api.data("{ Customers { name } }")["Customers"], [{"name": "Z"}])


def test_readers_see_one_version_while_mutations_come(api, eventually):
    api.shop().start()
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(rate, api, (n % 3, 1), (7, 1)) for n in range(12)]

        def count():
            data = api.data("{ Stars { ratings } Rating(limit: 100) { id } }")
            assert sum(row["ratings"] for row in data["Stars"]) == len(data["Rating"])
            assert len(data["Rating"]) % 2 == 0
            return len(data["Rating"])

        eventually(count, 24)
    assert len({row["id"] for write in writes for row in write.result()}) == 24


def test_a_broken_input_leaves_the_last_version_until_it_is_repaired(api, eventually, caplog):
    api.shop().start()
    health = api.url.replace("graphql", "health")
    api.write("customers.jsonl", [{"id": "seven", "name": "Z"}])
    eventually(lambda: api.http.get(health).status_code, 503)
    assert len(api.data("{ Customers { id } }")["Customers"]) == 3
    assert rate(api, (1, 1))
    api.write("customers.jsonl", [{"id": 7, "name": "Z"}])
    eventually(
        lambda: (api.http.get(health).status_code, api.data("{ Customers { id } }")), (200, {"Customers": [{"id": 7}]})
    )
    assert "customers.jsonl" in caplog.text


def test_exports_get_each_row_once(api):
    api.shop("""
        CREATE TABLE Sink (item BIGINT) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out');
        INSERT INTO Sink SELECT item FROM Rating;
    """)
    for item in (1, 2):
        rate(api.start(), (item, 5))
    api.stop()
    lines = [line for file in (api.root / "out").glob("part*.json") for line in file.read_text().splitlines()]
    assert sorted(json.loads(line)["item"] for line in lines) == [1, 2]


@pytest.mark.parametrize("protocol", ["graphql-transport-ws", "graphql-ws"])
@pytest.mark.slow
def test_a_real_client_gets_the_new_rows_that_match(api, protocol):
    api.shop().start()

    async def listen():
        transport = WebsocketsTransport(
            api.url.replace("http", "ws"), subprotocols=[protocol], connect_args={"proxy": None}
        )
        async with Client(transport=transport, execute_timeout=30) as session:
            events = session.subscribe(GraphQLRequest("subscription { Rated(item: 1) { stars } }"))
            first = asyncio.ensure_future(anext(events))
            await asyncio.sleep(0)
            for batch in ([(1, 5), (2, 1), (1, 5)], [(1, 5), (1, 2)]):
                values = {"events": [{"item": item, "stars": stars} for item, stars in batch]}
                await session.execute(GraphQLRequest(RATE, variable_values=values))
            return [await first, *[await anext(events) for _ in range(3)]]

    assert [event["Rated"]["stars"] for event in asyncio.run(asyncio.wait_for(listen(), 60))] == [5, 5, 5, 2]


def test_subscribers_get_neither_old_rows_nor_those_of_others(api):
    rate(api.shop().start(), (1, 1))
    with api.start().socket() as socket:
        for item in "123":
            socket.say("subscribe", id=item, payload={"query": f"subscription {{ Rated(item: {item}) {{ stars }} }}"})
        socket.say("complete", id="3")
        socket.say("ping")
        assert socket.hear() == {"type": "pong"}
        rate(api, (3, 3), (2, 4), (1, 5))
        heard = {
            message["id"]: message["payload"]["data"]["Rated"]["stars"] for message in (socket.hear(), socket.hear())
        }
        assert heard == {"1": 5, "2": 4}
        socket.say("ping")
        assert socket.hear() == {"type": "pong"}


def test_mistakes_on_a_socket(shop):
    with shop.socket() as socket:
        socket.say("subscribe", id="a", payload={"query": "subscription { Rated(item: 0.5) { stars } }"})
        assert socket.hear() == {
            "id": "a",
            "type": "error",
            "payload": [{"message": "'item' is BIGINT, which cannot hold '0.5'"}],
        }
        socket.send("[")
        with pytest.raises(ConnectionClosed, match="4400"):
            socket.hear()


def test_a_failing_subscription_ends_alone(api):
    api.shop("Shared(k INT) := SUBSCRIBE SELECT stars / :k AS part FROM Rating;").start()
    with api.socket() as socket:
        for k in "01":
            socket.say("subscribe", id=k, payload={"query": f"subscription {{ Shared(k: {k}) {{ part }} }}"})
        socket.say("ping")
        socket.hear()
        rate(api, (1, 4))
        heard = {message["id"]: message["payload"] for message in (socket.hear(), socket.hear())}
    assert heard == {
        "0": [{"message": "the query of the subscription has failed"}],
        "1": {"data": {"Shared": {"part": 4}}},
    }
    assert api.data("{ Rating { stars } }") == {"Rating": [{"stars": 4}]}


def test_an_error_names_the_fields_that_were_stored_before_it(api):
    fields = (f"{name}: Rating(event: {{item: 1, stars: {stars}}}) {{ id }}" for name, stars in [("a", 1), ("b", 999)])
    (error,) = api.shop().start().post(f"mutation {{ {' '.join(fields)} }}").json()["errors"]
    assert (error["path"], error["extensions"]) == (["b"], {"stored": ["a"]})
    assert api.data("{ Rating { stars } }") == {"Rating": [{"stars": 1}]}
