"""One more day through five plain SQL steps, against dbt's tables and against incremental models written by hand."""

import os
import shutil

import duckdb
import pyarrow as pa
from deltalake import DeltaTable
from harness import MILLPOND, Contender, peer, restore, run

DAYS = 200
CUSTOMERS = 200_000
QUERIES = {
    "clean": "select id, customer, day, amount, status from {events} where status <> 'void'",
    "enriched": "select e.*, c.country from {clean} e join {customers} c on e.customer = c.customer",
    "by_day": "select day, country, sum(amount) as amount, count(*) as events from {enriched} group by day, country",
    "by_customer": """select customer, sum(amount) as amount, count(*) as events, max(day) as day
        from {enriched} group by customer""",
    "latest": """select id, customer, day, amount, status, country from
        (select *, row_number() over (partition by customer order by id desc) as position from {enriched})
        where position = 1""",
}
INPUTS = {"clean": ["events"], "enriched": ["clean", "customers"]}
NEW_DAYS = (
    "(select * from {} {{% if is_incremental() %}} where day > (select max(day) from {{{{ this }}}}) {{% endif %}})"
)
WITH_STORED = """
    {{% if is_incremental() %}}
    select customer, sum(amount) as amount, sum(events)::bigint as events, max(day) as day
    from (with new as ({0}) from new union all from {{{{ this }}}} where customer in (select customer from new))
    group by customer
    {{% else %}} {0} {{% endif %}}
"""
SUMMARY = "select count(*), sum(amount)::decimal(38, 2), max(day) from {}"


def measure(bench):
    rows = bench.sized(100_000)
    _race(bench, "usual", DAYS, rows, with_peers=True)
    if os.environ.get("MILLPOND_BENCHMARK_LONG"):
        _race(bench, "long", 10 * DAYS, rows, with_peers=False)


def _race(bench, name, days, rows, *, with_peers):
    folder = bench.folder / name
    (folder / "events").mkdir(parents=True)
    customers = f"select i as customer, 'country ' || i % 40 as country from range({CUSTOMERS}) t(i)"
    duckdb.execute(f"copy ({customers}) to '{folder}/customers.parquet'")
    for day in range(days):
        _deliver(folder, day, rows)
    contenders = [_millpond(bench, name)]
    if with_peers:
        contenders += [_dbt(bench, name, "tables"), _dbt(bench, name, "incremental")]
    for contender in contenders:
        run(contender.command, contender.folder)
        shutil.copytree(contender.folder, contender.folder.with_suffix(".saved"), copy_function=_link_data)
    _deliver(folder, days, rows)
    bench.race(f"One more day of {rows:,} rows after {days * rows:,}", contenders)


def _deliver(folder, day, rows):
    events = f"""
        select i as id, (hash(i) % {CUSTOMERS})::bigint as customer, date '2020-01-01' + {day} as day,
               (hash(i, 1) % 50000 / 100)::decimal(10, 2) as amount,
               ['paid', 'open', 'paid', 'void'][1 + i % 4] as status
        from range({day * rows}, {(day + 1) * rows}) t(i)"""
    duckdb.execute(f"copy ({events}) to '{folder}/events/day-{day:05}.parquet'")


def _link_data(source, target):
    """A data file never changes, so a link is as good as a copy."""
    is_data = source.endswith(".parquet") and "_delta_log" not in source
    (os.link if is_data else shutil.copy2)(source, target)


def _millpond(bench, name):
    folder = bench.folder / name / "millpond"
    blocks = [
        'dataObjects.events { type = ParquetFileDataObject, path = "../events" }',
        'dataObjects.customers { type = ParquetFileDataObject, path = "../customers.parquet" }',
    ]
    for id_, query in QUERIES.items():
        inputs = INPUTS.get(id_, ["enriched"])
        code = query.format(**{one: one for one in inputs})
        blocks.append(
            f'dataObjects.{id_} {{ type = DeltaLakeTableDataObject, path = "lake/{id_}", table.name = {id_} }}'
        )
        blocks.append(f"actions.{id_} {{ type = CustomDataFrameAction, inputIds = [{', '.join(inputs)}]")
        blocks.append(
            f'outputIds = [{id_}], transformers = [{{ type = SQLDfsTransformer, code.{id_} = """{code}""" }}] }}'
        )
    bench.write(f"{name}/millpond/lake.conf", "\n".join(blocks))

    def reset():
        shutil.rmtree(folder)
        shutil.copytree(folder.with_suffix(".saved"), folder, copy_function=_link_data)

    def summaries():
        tables = (pa.table(DeltaTable(folder / "lake" / id_).scan()) for id_ in list(QUERIES)[2:])
        return [duckdb.from_arrow(one).query("result", SUMMARY.format("result")).fetchall() for one in tables]

    return Contender("millpond run", [MILLPOND, "run"], folder, reset, summaries)


def _dbt(bench, name, kind):
    folder = bench.folder / name / kind
    bench.write(f"{name}/{kind}/dbt_project.yml", "{name: bench, profile: bench, models: {+materialized: table}}")
    target = "{type: duckdb, path: lake.duckdb, threads: 2}"
    bench.write(f"{name}/{kind}/profiles.yml", f"bench: {{target: dev, outputs: {{dev: {target}}}}}")
    tables = {id_: f"{{{{ ref('{id_}') }}}}" for id_ in QUERIES}
    tables |= {"events": "read_parquet('../events/*.parquet')", "customers": "read_parquet('../customers.parquet')"}
    for id_, query in QUERIES.items():
        text = query.format(**tables)
        if kind == "incremental":
            main = INPUTS.get(id_, ["enriched"])[0]
            text = query.format(**{**tables, main: NEW_DAYS.format(tables[main])})
            key = ", unique_key='customer'" if id_ in ("by_customer", "latest") else ""
            text = WITH_STORED.format(text) if id_ == "by_customer" else text
            text = f"{{{{ config(materialized='incremental'{key}) }}}}\n{text}"
        bench.write(f"{name}/{kind}/models/{id_}.sql", text)

    def reset():
        restore(folder.with_suffix(".saved") / "lake.duckdb", folder / "lake.duckdb")

    def summaries():
        with duckdb.connect(folder / "lake.duckdb", read_only=True) as connection:
            return [connection.execute(SUMMARY.format(id_)).fetchall() for id_ in list(QUERIES)[2:]]

    return Contender(f"dbt run, {kind}", [peer("dbt") / "dbt", "run"], folder, reset, summaries)
