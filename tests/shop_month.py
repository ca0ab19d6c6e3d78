"""A month of examples/shop, in which all that can change does. It takes a minute, so only .ci/month runs it."""

import csv
import runpy
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from http.server import HTTPServer
from threading import Thread

import pytest
from current.projects import edit
from deploy.working_copy import WorkingCopy, git
from scratch_project import REPOSITORY


class DeployedShop(WorkingCopy):
    """The example in a repository that deploys on push. Its sources lie in the release's data folder."""

    def __init__(self, folder, capsys):
        super().__init__(folder / "shop", capsys)
        leftovers = shutil.ignore_patterns("sources", "lake", ".millpond")
        shutil.copytree(REPOSITORY / "examples/shop", self.root, ignore=leftovers, dirs_exist_ok=True)
        self.bare = folder / "shop.git"
        self.data = self.bare / "millpond/default/data"
        self.amount = "amount"
        """What an order is worth, in the shop's own SQL."""
        git(folder, "init", "--bare", "--initial-branch=main", self.bare)
        self.cli("hook", "install", self.bare)
        self.write(".deploy.conf", "deploy.local { autodeploy: default, everyPush: true }")
        self.push()
        self.data.mkdir(exist_ok=True)
        self.simulate_from((self.root / "simulate.py").read_text())

    def simulate_from(self, code):
        (self.data / "simulate.py").write_text(code)
        self.simulation = runpy.run_path(str(self.data / "simulate.py"))

    def push(self):
        self.commit()
        return git(self.root, "push", self.bare, "main").stderr

    def database(self, statement):
        with closing(sqlite3.connect(self.data / "sources/shop.db")) as database, database:
            return database.execute(statement).fetchall()

    def live(self, *arguments, status=0):
        result = self.cli(*arguments, "-C", self.bare)
        assert result.status == status, result.err
        return result.out + result.err

    def next_day(self):
        self.day = self.simulation["play_day"]()
        self.parcels = self.data / f"sources/carrier/day={self.day}/parcels.csv"

    def night(self, status=0):
        return self.live("run", "--reference-time", f"{self.day + timedelta(days=1)}T02:30", status=status)

    def days(self, count):
        for _ in range(count):
            self.next_day()
            self.night()
        self.assert_reports()

    def assert_reports(self):
        """Compares both reports with what SQLite and Python make of the sources."""
        postage = Counter()
        for file in self.data.glob("sources/carrier/*/*.csv"):
            for row in csv.DictReader(file.read_text().splitlines()):
                postage[int(row["order_id"])] += float(row["cost"])
        cities = {row[0]: row[3] for row in self.database("select * from customers")}
        expected = defaultdict(Counter)
        for id_, customer, day, euros in self.database(f"""
            select id, customer_id, day, round(({self.amount}) * in_euros, 2)
            from orders join rates on rates.currency = orders.currency and day = date(ordered_at) where status = 'paid'
        """):
            expected["day, revenue"][day] += euros
            expected["day, orders"][day] += 1
            expected["city, revenue"][cities.get(customer, "")] += euros
            expected["city, postage"][cities.get(customer, "")] += postage[id_]
        for columns, values in expected.items():
            table = "daily_revenue" if columns.startswith("day") else "city_margins"
            _, *rows = csv.reader(self.live("sql", f"select {columns} from {table}", "--format", "csv").splitlines())
            assert {key: float(value) for key, value in rows} == pytest.approx(dict(values)), (self.day, columns)


@pytest.fixture
def shop(tmp_path, capsys, monkeypatch):
    shop = DeployedShop(tmp_path.resolve(), capsys)
    with HTTPServer(("127.0.0.1", 0), shop.simulation["RatesHandler"]) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RATES_URL", f"http://127.0.0.1:{server.server_port}/rates")
        yield shop
        server.shutdown()


def gain_a_column_and_change_the_logic(shop):
    shop.database("alter table orders add discount decimal(10,2)")
    shop.next_day()
    shop.database(f"update orders set discount = 2 where date(ordered_at) = '{shop.day}'")
    assert "columns of 'orders': added 'discount'" in shop.night()

    edit(shop, "round(o.amount *", "round((o.amount - coalesce(o.discont, 0)) *", "sql/sales.sql")
    shop.commit()
    refusal = git(shop.root, "push", shop.bare, "main", check=False).stderr
    assert "did you mean 'discount'?" in refusal and "rejected" in refusal and "schemaMin" not in refusal
    edit(shop, "discont", "discount", "sql/sales.sql")
    edit(shop, "as revenue", "as revenue, max(euros) as largest", "sql/daily_revenue.sql")
    assert shop.cli("run", "-f", "reports", "--sandbox", "net", "--against", shop.bare).status == 0
    diff = shop.cli("diff", "net", "--against", shop.bare).out
    assert "column euros differs in 6 rows" in diff and "column largest is added" in diff
    shop.assert_reports()
    assert "convert-sales: rebuilt: its SQL changed" in shop.push()
    shop.amount = "amount - coalesce(discount, 0)"


def rename_a_column(shop):
    shop.database("alter table customers rename city to town")
    shop.simulate_from((shop.root / "simulate.py").read_text().replace("set city", "set town"))
    shop.next_day()
    output = shop.night(status=1)
    assert "5 succeeded, 1 failed, 1 cancelled" in output and 'renamedColumns { "city" = "town" }' in output
    edit(shop, "city string", "town string", "sources.conf")
    edit(
        shop,
        "  customers = ${templates.copy} {",
        "  customers = ${templates.copy} { renamedColumns.city = town",
        "tables.conf",
    )
    shop.push()


def deliver_late(shop):
    shop.next_day()
    late = shop.parcels
    content = late.read_bytes()
    late.unlink()
    shop.night()
    status = shop.live("status", "--reference-time", f"{shop.day + timedelta(days=1)}T08:00", status=1)
    assert "'parcels' is 29 hours old" in status
    shop.days(1)
    late.write_bytes(content)


def roll_back_a_bad_load(shop):
    shop.next_day()
    shop.database(f"update orders set amount = amount * 100 where date(ordered_at) = '{shop.day}'")
    shop.night()
    assert "daily-revenue restored" in shop.live("rollback", "last")
    shop.database(f"update orders set amount = amount / 100 where date(ordered_at) = '{shop.day}'")
    shop.night()


def erase_a_customer(shop):
    def files_with_address():
        files = (path for path in shop.data.rglob("*") if path.is_file() and "sources" not in path.parts)
        return [path for path in files if b"ben@example.com" in path.read_bytes()]

    assert files_with_address()
    shop.database("delete from customers where id = 2")
    shop.live("erase", "customers", "--where", "id = 2", "--yes")
    assert files_with_address() == []


def test_a_month_through_the_command_line(shop):
    shop.days(7)
    for event in (gain_a_column_and_change_the_logic, rename_a_column, deliver_late, roll_back_a_bad_load):
        event(shop)
        shop.days(4)
    erase_a_customer(shop)
    shop.days(2)
    assert shop.database("select count(distinct day) from rates") == [(30,)]
