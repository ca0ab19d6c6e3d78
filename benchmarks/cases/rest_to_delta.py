"""The pages of a JSON API into a new Delta table, beside dlt's REST source, and again with ten times the pages."""

import json
import shutil
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import duckdb
from deltalake import DeltaTable
from harness import MILLPOND, Contender, peer

PAGE_SIZE = 100
START = datetime(2024, 1, 1, tzinfo=UTC)


def order(number):
    return {
        "id": number,
        "customer": number % 1000,
        "status": ("new", "paid", "sent")[number % 3],
        "amount": number % 99991 / 100,
        "updated_at": (START + timedelta(seconds=number)).isoformat(),
    }


@contextmanager
def serving(most_pages):
    """An API whose path says how many pages it has. They are made beforehand, to cost the contenders little."""
    pages = [
        json.dumps([order(number) for number in range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)])
        for page in range(most_pages)
    ]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            address = urlsplit(self.path)
            page = int(dict(parse_qsl(address.query)).get("after", 0))
            following = str(page + 1) if page + 1 < int(address.path.strip("/")) else None
            body = f'{{"data": {pages[page]}, "next": {json.dumps(following)}}}'.encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def checksum(table):
    files = DeltaTable(table).file_uris()
    values = "id, customer, status, amount, epoch_us(updated_at)"
    return duckdb.execute(f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)", [files]).fetchall()


def millpond(bench, url, pages, title, *, compared=True):
    folder = bench.write(
        f"millpond-{pages}/lake.conf",
        f"""
        dataObjects.source {{
          type = RestApiDataObject, url = "{url}/{pages}", recordsPath = data
          paging {{ by = Cursor, parameter = after, path = next }}
          incremental {{ parameter = since, path = updated_at }}
          schema = "id bigint, customer bigint, status string, amount double, updated_at timestamp"
        }}
        dataObjects.orders {{ type = DeltaLakeTableDataObject, path = out, table.name = orders, saveMode = Append }}
        actions.load {{
          type = CopyAction, inputId = source, outputId = orders, executionMode.type = DataObjectStateIncrementalMode
        }}
        """,
    ).parent
    clear = partial(shutil.rmtree, folder / "out", ignore_errors=True)
    return Contender(title, [MILLPOND, "run"], folder, clear, partial(checksum, folder / "out") if compared else None)


def dlt(bench, url, pages):
    script = bench.write(
        "dlt/load.py",
        f"""
        import dlt
        from dlt.sources.rest_api import rest_api_source

        endpoint = {{
            "path": "{pages}",
            "data_selector": "data",
            "paginator": {{"type": "cursor", "cursor_path": "next", "cursor_param": "after"}},
            "incremental": {{"start_param": "since", "cursor_path": "updated_at", "initial_value": "2020"}},
        }}
        resource = {{"name": "orders", "endpoint": endpoint, "write_disposition": "append"}}
        source = rest_api_source({{"client": {{"base_url": "{url}"}}, "resources": [resource]}})
        destination = dlt.destinations.filesystem("out/lake")
        pipeline = dlt.pipeline("orders", "out/state", destination=destination, dataset_name="shop")
        pipeline.run(source, table_format="delta")
        """,
    )
    out = script.parent / "out"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    result = partial(checksum, out / "lake/shop/orders")
    return Contender("dlt", [peer("dlt") / "python", script], script.parent, clear, result)


def measure(bench):
    pages = bench.sized(1000)
    with serving(10 * pages) as url:
        contenders = [
            millpond(bench, url, pages, "Millpond"),
            dlt(bench, url, pages),
            millpond(bench, url, 10 * pages, "Millpond, 10x the pages", compared=False),
        ]
        bench.race(f"A JSON API to Delta, {pages:,} pages of {PAGE_SIZE} records", contenders)
