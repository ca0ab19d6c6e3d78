import json
import time
from contextlib import ExitStack, contextmanager
from textwrap import dedent

import httpx
import pytest
from websockets.sync.client import connect

import millpond

SHOP = """
CREATE TABLE _Customers (id BIGINT NOT NULL, name STRING NOT NULL, region STRING, _score INT)
  WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${DATA_PATH}/customers.jsonl');
CREATE TABLE _Items (id BIGINT NOT NULL, customer BIGINT, price DECIMAL(30, 2))
  WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${DATA_PATH}/items.jsonl');

/** People who buy. */
/*+query_by_any(id, region) */
Customers := SELECT * FROM _Customers ORDER BY id;
Items := SELECT * FROM _Items ORDER BY id;
Customers.items(least DOUBLE) := SELECT * FROM Items i
  WHERE i.customer = this.id AND (:least IS NULL OR i.price >= :least) ORDER BY i.id DESC;
Customers.dearest := SELECT * FROM Items i WHERE i.customer = this.id ORDER BY i.price DESC LIMIT 1;
Customers.spent := SELECT COUNT(*) AS items, SUM(price) AS total FROM Items i WHERE i.customer = this.id LIMIT 1;
Items.buyer := SELECT * FROM Customers c WHERE c.id = this.customer LIMIT 1;
Named(name STRING NOT NULL) := SELECT * FROM Customers WHERE name = :name;

/*+insert(batch) */
CREATE TABLE Rating (
  id STRING NOT NULL METADATA FROM 'uuid',
  item BIGINT NOT NULL,
  stars TINYINT NOT NULL,
  tip DECIMAL(30, 2),
  rated TIMESTAMP_LTZ(3) NOT NULL METADATA FROM 'timestamp'
);
Stars := SELECT item, COUNT(*) AS ratings, SUM(CAST(stars AS INT)) AS stars FROM Rating GROUP BY item ORDER BY item;
Rated(item BIGINT NOT NULL) := SUBSCRIBE SELECT item, stars FROM Rating WHERE item = :item;
"""
CUSTOMERS = [{"id": n, "name": name, "region": "north" if n < 3 else None} for n, name in enumerate("ABC", 1)]
ITEMS = [{"id": n, "customer": 1 + n % 2, "price": n + 0.5} for n in range(1, 26)]


class Api:
    """A project's server on a free port of loopback."""

    def __init__(self, root):
        self.root, self._closing = root, ExitStack()

    def write(self, name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(json.dumps(content) if isinstance(content, dict) else dedent(content))
        return self

    def shop(self, more="", **package):
        self.write("customers.jsonl", CUSTOMERS).write("items.jsonl", ITEMS)
        return self.script(SHOP + dedent(more), **package)

    def script(self, text, **package):
        self.write("main.sqrl", text)
        return self.write("package.json", {**package, "script": {"main": "main.sqrl", **package.get("script", {})}})

    def start(self, **options):
        self.stop()
        self.url = self._closing.enter_context(millpond.load(self.root).serve(port=0, **options)).url
        self.http = self._closing.enter_context(httpx.Client(trust_env=False, timeout=60))
        return self

    def stop(self):
        self._closing.close()

    def refusal(self, **options):
        with pytest.raises(millpond.MillpondError) as caught:
            self.start(**options)
        return str(caught.value)

    def post(self, query, headers=None, **variables):
        return self.http.post(self.url, json={"query": query, "variables": variables}, headers=headers)

    def data(self, query, headers=None, **variables):
        response = self.post(query, headers, **variables).json()
        assert "errors" not in response, response
        return response["data"]

    def error(self, query, headers=None, **variables):
        return self.post(query, headers, **variables).json()["errors"][0]["message"]

    @contextmanager
    def socket(self, payload=None, protocol="graphql-transport-ws", **options):
        with connect(self.url.replace("http", "ws"), subprotocols=[protocol], proxy=None, **options) as socket:
            socket.say = lambda type_, **message: socket.send(json.dumps({"type": type_, **message}))
            socket.hear = lambda: json.loads(socket.recv(30))
            socket.say("connection_init", payload=payload)
            assert socket.hear() == {"type": "connection_ack"}
            yield socket


@pytest.fixture
def api(tmp_path):
    yield (served := Api(tmp_path))
    served.stop()


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Shared, so only for reading."""
    yield (served := Api(tmp_path_factory.mktemp("shop")).shop().start(allow_origin=["http://localhost:3000"]))
    served.stop()


@pytest.fixture
def eventually():
    def wait(look, expected):
        deadline = time.monotonic() + 30
        while (found := look()) != expected and time.monotonic() < deadline:
            time.sleep(0.02)
        assert found == expected

    return wait
