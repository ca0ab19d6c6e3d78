"""Runs a week of examples/shop, as its README says."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from scratch_project import REPOSITORY

REVENUE = """
    select date(ordered_at), count(*), sum(amount * in_euros)
    from orders join rates on rates.currency = orders.currency and day = date(ordered_at)
    where status = 'paid' group by 1 order by 1
"""


@pytest.mark.slow
def test_after_a_week_the_lake_agrees_with_the_shop(lake):
    leftovers = shutil.ignore_patterns("sources", "lake", ".millpond")
    shutil.copytree(REPOSITORY / "examples/shop", lake.root, ignore=leftovers, dirs_exist_ok=True)

    subprocess.run([sys.executable, lake.root / "simulate.py", "week", "--port", "0"], check=True, timeout=300)

    with closing(sqlite3.connect(lake.root / "sources/shop.db")) as shop:
        revenue = [(day, orders, pytest.approx(euros)) for day, orders, euros in shop.execute(REVENUE)]
        cities = shop.execute("select id, city from customers order by id").fetchall()
    assert len(revenue) == 7
    assert lake.sql("select string(day), orders, double(revenue) from daily_revenue") == revenue
    assert lake.sql("select id, city from customers where year(dl_ts_delimited) = 9999") == cities
    assert lake.sql("select count(*) from customers") == [(7,)]
    assert lake.sql("select count(*), count(distinct day) from parcels") == [(42, 7)]
