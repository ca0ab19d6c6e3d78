"""Requests a second and latencies of `millpond serve`, on loopback, over a million orders."""

import http.client
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import duckdb
from harness import MILLPOND

SCRIPT = """
CREATE TABLE _Customers (id BIGINT NOT NULL, name STRING)
  WITH ('connector' = 'filesystem', 'format' = 'parquet', 'path' = 'customers.parquet');
CREATE TABLE _Products (id BIGINT NOT NULL, title STRING)
  WITH ('connector' = 'filesystem', 'format' = 'parquet', 'path' = 'products.parquet');
CREATE TABLE _Orders (id BIGINT NOT NULL, customer BIGINT, product BIGINT, amount DOUBLE)
  WITH ('connector' = 'filesystem', 'format' = 'parquet', 'path' = 'orders.parquet');

/*+query_by_all(id) */
Orders := SELECT * FROM _Orders;
/*+query_by_all(id) */
Customers := SELECT * FROM _Customers;
Customers.orders := SELECT * FROM Orders o WHERE o.customer = this.id ORDER BY o.id;
Orders.item := SELECT * FROM _Products p WHERE p.id = this.product LIMIT 1;

CREATE TABLE Visit (customer BIGINT NOT NULL);
Visits := SELECT customer, COUNT(*) AS visits FROM Visit GROUP BY customer;
"""
KEY = "query($id: Long!) { Orders(id: $id) { id customer amount } }"
NESTED = "query($id: Long!) { Customers(id: $id) { name orders { id amount item { title } } } }"
VISIT = "mutation($id: Long!) { Visit(event: {customer: $id}) { customer } }"
CLIENTS = (1, 4)
MOST_SECONDS = 10


def measure(bench):
    orders = max(bench.sized(1_000_000), 100)
    customers, products = orders // 10, orders // 100
    bench.write("shop.sqrl", SCRIPT)
    for name, query in {
        "customers": f"SELECT range AS id, 'customer ' || range AS name FROM range({customers})",
        "products": f"SELECT range AS id, 'product ' || range AS title FROM range({products})",
        "orders": f"""SELECT range AS id, range % {customers} AS customer, range // 7 % {products} AS product,
            range / 4 AS amount FROM range({orders}) ORDER BY hash(range)""",
    }.items():
        duckdb.sql(query).write_parquet(str(bench.folder / f"{name}.parquet"))

    def is_order(data, id_):
        return data["Orders"] == [{"id": id_, "customer": id_ % customers, "amount": id_ / 4}]

    def is_customer(data, id_):
        own = range(id_, orders, customers)[:10]
        expected = [{"id": n, "amount": n / 4, "item": {"title": f"product {n // 7 % products}"}} for n in own]
        return data["Customers"] == [{"name": f"customer {id_}", "orders": expected}]

    loads = {
        "key look-up": (KEY, orders, is_order),
        "two-level relationship": (NESTED, customers, is_customer),
        "mutation": (VISIT, customers, lambda data, id_: data["Visit"] == {"customer": id_}),
    }
    start = time.perf_counter()
    command = [MILLPOND, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=bench.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (line := server.stdout.readline()):
                raise SystemExit("the server did not start")
            print(f"\nServe {orders:,} shuffled orders, ready in {time.perf_counter() - start:.1f} s (replies checked)")
            for name, load in loads.items():
                for clients in CLIENTS:
                    report(name, clients, partial(ask, urlsplit(line.split()[-1]).port, bench.sized(1000), *load))
        finally:
            server.terminate()


def ask(port, count, query, keys, is_right, seed):
    connection, choose, seconds = http.client.HTTPConnection("127.0.0.1", port, timeout=60), random.Random(seed), []
    while len(seconds) < max(count, 2) and sum(seconds) < MOST_SECONDS:
        id_ = choose.randrange(keys)
        body = json.dumps({"query": query, "variables": {"id": id_}}).encode()
        start = time.perf_counter()
        connection.request("POST", "/graphql", body, {"content-type": "application/json"})
        reply = json.load(connection.getresponse())
        seconds.append(time.perf_counter() - start)
        if "errors" in reply or not is_right(reply["data"], id_):
            raise SystemExit(f"wrong reply for {id_}: {reply}")
    connection.close()
    return seconds


def report(name, clients, client):
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        seconds = [one for taken in pool.map(client, range(clients)) for one in taken]
    rate = len(seconds) / (time.perf_counter() - start)
    median, p99 = statistics.median(seconds), statistics.quantiles(seconds, n=100, method="inclusive")[98]
    print(
        f"  {name:<24}{clients} at once {rate:6.0f} a second  median {median * 1000:6.1f} ms   p99 {p99 * 1000:6.1f} ms"
    )
