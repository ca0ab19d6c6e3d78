"""What a mutation costs `millpond serve` as its log grows, and how many it takes a second. It needs Linux."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import uvloop
from deltalake import write_deltalake
from harness import MILLPOND
from websockets.sync.client import connect

SCRIPT = """
CREATE TABLE Reading (
  sensor INT NOT NULL, level INT NOT NULL, seen TIMESTAMP_LTZ(3) NOT NULL METADATA FROM 'timestamp'
);
Totals := SELECT sensor, COUNT(*) AS readings, SUM(level) AS total FROM Reading GROUP BY sensor;
Latest := DISTINCT Reading ON sensor ORDER BY seen DESC;
Minutes := SELECT window_end, MAX(level) AS peak
  FROM TABLE(TUMBLE(TABLE Reading, DESCRIPTOR(seen), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
Overall := SELECT COUNT(*) AS readings FROM Reading;
High := SUBSCRIBE SELECT sensor, level FROM Reading WHERE level > 98;
"""
SEND = "mutation($n: Int!, $level: Int!) { Reading(event: {sensor: $n, level: $level}) { sensor } }"
SENSORS = 500
CLIENTS = 400


def measure(bench):
    print("\nSingle-event mutations, with four derived tables and a subscriber (counts checked)")
    costs = []
    for stored in (1000, bench.sized(1_000_000)):
        with server(bench, stored) as (pid, url):
            port = urlsplit(url).port
            sent = uvloop.run(send(port, 1, 5))
            before = cpu_seconds(pid)
            alone = uvloop.run(send(port, 1, max(bench.sized(200), 5)))
            costs.append((cpu_seconds(pid) - before) / alone)
            before, start = cpu_seconds(pid), time.perf_counter()
            together = uvloop.run(send(port, CLIENTS, max(bench.sized(25), 1)))
            rate, cost = together / (time.perf_counter() - start), (cpu_seconds(pid) - before) / together
            [found] = uvloop.run(ask(port, [{"query": "{ Overall { readings } }"}]))
            if found["Overall"] != [{"readings": stored + sent + alone + together}]:
                raise SystemExit(f"wrong count: {found}")
        print(f"  {stored:>9,} stored  one client {costs[-1] * 1000:5.1f} ms of CPU each", end="")
        print(f"   {CLIENTS} clients {rate:5.0f} a second, {cost * 1000:.2f} ms of CPU each")
    print(f"  the larger log costs {costs[1] / costs[0]:.2f} times as much")


@contextmanager
def server(bench, stored):
    folder = bench.write(f"{stored}/sensors.sqrl", SCRIPT).parent
    rows = f"""SELECT (range % {SENSORS})::INT AS sensor, (range % 100)::INT AS level,
        to_timestamp(1700000000 + range) AS seen, (1700000000 + range) * 1000000 AS _arrival FROM range({stored})"""
    with duckdb.connect() as connection:
        write_deltalake(folder / "warehouse/Reading-log", connection.sql(rows).to_arrow_table())
    with subprocess.Popen([MILLPOND, "serve", "--port", "0"], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (line := process.stdout.readline()):
                raise SystemExit("the server did not start")
            url = line.split()[-1]
            options = {"subprotocols": ["graphql-transport-ws"], "proxy": None, "max_queue": None}
            with connect(url.replace("http", "ws"), **options) as socket:
                socket.send(json.dumps({"type": "connection_init"}))
                socket.recv()
                query = {"query": "subscription { High { sensor } }"}
                socket.send(json.dumps({"id": "1", "type": "subscribe", "payload": query}))
                yield process.pid, url
        finally:
            process.terminate()


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def send(port, clients, each):
    def requests(first):
        return [{"query": SEND, "variables": {"n": n % SENSORS, "level": n % 100}} for n in range(first, first + each)]

    await asyncio.gather(*(ask(port, requests(client * each)) for client in range(clients)))
    return clients * each


async def ask(port, requests):
    """Speaks HTTP by hand, as a client library would take more of the machine than the server does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    replies = []
    for request in requests:
        body = json.dumps(request)
        head = "POST /graphql HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json"
        writer.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        length = (await reader.readuntil(b"\r\n\r\n")).partition(b"content-length: ")[2].partition(b"\r")[0]
        reply = json.loads(await reader.readexactly(int(length)))
        if "errors" in reply:
            raise SystemExit(f"wrong reply: {reply}")
        replies.append(reply["data"])
    writer.close()
    return replies
