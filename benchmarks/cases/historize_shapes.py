"""The second load of other kinds of table, beside `dbt snapshot`."""

from customers import race_history, snapshot

WIDE = ", ".join(f"(id * {n} % 9973)::int AS n{n}, 'v' || id % {n + 7} AS t{n}" for n in range(1, 47))
SHAPES = {  # rows, columns, and the options of `snapshot` and of `race_history`
    "100 columns": (500_000, f"*, {WIDE}", {}, {}),
    "1 kB of text a row": (500_000, "*, repeat(md5(email), 32) AS text", {}, {}),
    "a text key in no order": (3_000_000, "* REPLACE (md5(id::varchar) AS id)", {}, {}),
    "a compound key": (3_000_000, "*", {}, {"key": ["city", "id"]}),
    "50% churn": (3_000_000, "*", {"changed": 0.5}, {}),
    "a CSV source": (2_000_000, "id, name, email, city, score, signup", {}, {"form": "csv"}),
    "a JSON source": (1_000_000, "id, name, email, city, score, signup", {}, {"form": "json"}),
}


def measure(bench):
    for name, (rows, columns, churn, options) in SHAPES.items():
        rows = bench.sized(rows)
        days = (f"SELECT {columns} FROM ({snapshot(rows, day, **churn)})" for day in (0, 1))
        race_history(bench, f"Historize {rows:,} rows, {name}", *days, **options)
