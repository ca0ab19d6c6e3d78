"""The second load of 5M rows, with 1% changed, 0.5% new and 0.5% deleted, beside `dbt snapshot`."""

from customers import race_history, snapshot


def measure(bench):
    rows = bench.sized(5_000_000)
    race_history(bench, f"Historize {rows:,} rows, 2% churn", snapshot(rows, 0), snapshot(rows, 1))
