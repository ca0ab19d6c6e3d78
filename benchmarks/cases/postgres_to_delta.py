"""A PostgreSQL table into a new Delta table, beside dlt's two Arrow backends, and again with ten times the rows."""

import shutil
import sys
from functools import partial
from pathlib import Path
from urllib.parse import quote

import duckdb
from adbc_driver_postgresql import dbapi
from deltalake import DeltaTable
from harness import MILLPOND, Contender, peer

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from database_servers import PASSWORD, running_postgres

ORDERS = """
    CREATE TABLE {name} AS
    SELECT n::bigint AS id, (n % 100000)::int AS customer, md5(n::text) AS reference,
        (ARRAY['new', 'paid', 'sent'])[n % 3 + 1] AS status, (n % 99991 / 100.0)::numeric(10, 2) AS amount,
        timestamptz '2024-01-01 00:00Z' + n * interval '1 second' AS ordered_at
    FROM generate_series(1, {rows}) n
"""


def checksum(table):
    files = DeltaTable(table).file_uris()
    values = "id, customer::bigint, reference, status, amount::decimal(10, 2), epoch_us(ordered_at)"
    return duckdb.execute(f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)", [files]).fetchall()


def millpond(bench, port, table, title, *, compared=True):
    folder = bench.write(
        f"{table}/lake.conf",
        f"""
        connections.shop {{
          type = JdbcTableConnection, url = "jdbc:postgresql://127.0.0.1:{port}/postgres?sslmode=disable"
          authMode {{ type = BasicAuthMode, user = mill, password = "{PASSWORD}" }}
        }}
        dataObjects.source {{ type = JdbcTableDataObject, connectionId = shop, table.name = {table} }}
        dataObjects.orders {{ type = DeltaLakeTableDataObject, path = out, table.name = orders }}
        actions.load {{ type = CopyAction, inputId = source, outputId = orders }}
        """,
    ).parent
    clear = partial(shutil.rmtree, folder / "out", ignore_errors=True)
    return Contender(title, [MILLPOND, "run"], folder, clear, partial(checksum, folder / "out") if compared else None)


def dlt(bench, port, backend):
    script = bench.write(
        f"dlt-{backend}/load.py",
        f"""
        import dlt
        from dlt.sources.sql_database import sql_table

        url = "postgresql+psycopg2://mill:{quote(PASSWORD, safe="")}@127.0.0.1:{port}/postgres?sslmode=disable"
        orders = sql_table(url, "orders", backend="{backend}", chunk_size=100_000)
        destination = dlt.destinations.filesystem("out/lake")
        pipeline = dlt.pipeline("orders", "out/state", destination=destination, dataset_name="shop")
        pipeline.run(orders, table_format="delta", write_disposition="replace")
        """,
    )
    out = script.parent / "out"
    clear, result = partial(shutil.rmtree, out, ignore_errors=True), partial(checksum, out / "lake/shop/orders")
    return Contender(f"dlt, {backend} backend", [peer("dlt") / "python", script], script.parent, clear, result)


def measure(bench):
    rows = bench.sized(2_000_000)
    with running_postgres() as server:
        address = f"host=127.0.0.1 port={server.port} dbname=postgres user=mill password={PASSWORD}"
        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            for name, count in (("orders", rows), ("more_orders", 10 * rows)):
                cursor.executescript(ORDERS.format(name=name, rows=count))
                cursor.executescript(f"VACUUM (FREEZE, ANALYZE) {name}")
        contenders = [
            millpond(bench, server.port, "orders", "Millpond"),
            dlt(bench, server.port, "connectorx"),
            dlt(bench, server.port, "pyarrow"),
            millpond(bench, server.port, "more_orders", "Millpond, 10x the rows", compared=False),
        ]
        bench.race(f"PostgreSQL to Delta, {rows:,} rows", contenders)
