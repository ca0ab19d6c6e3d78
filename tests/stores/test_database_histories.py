"""Whatever happens to a database table between runs, a cursor gives the right rows or stops with a hint that works."""

import os
import random
import shutil
from datetime import datetime, timedelta

import pytest
from database_projects import add, out_of

from millpond import MillpondError
from millpond.stores.tables.jdbc import ranges

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"
MERGE = "dataObjects.out { saveMode = Merge, table.primaryKey = [id] }"
START = datetime(2024, 1, 1)

pytestmark = pytest.mark.duckdb_only("all databases use the engine alike")


class Sales:
    """A table that changes at random. Each row that is written gets a `v` of its own."""

    def __init__(self, database, seed, key):
        self.database = database
        self.random = random.Random(seed)
        self.rows = {}
        self.written = 0
        self.minute = 0
        self.last_id = 0
        self.used_ids = set()
        time = "datetime" if database.kind == "mariadb" else "timestamp"
        database.sql(f"create table sales (id int {key}, at {time}, v int)")

    def write(self, id_, at):
        self.written += 1
        self.used_ids.add(id_)
        self.rows[id_] = (id_, at, self.written)
        self.database.sql(f"delete from sales where id = {id_}")
        self.database.sql(f"insert into sales values ({id_}, '{at}', {self.written})")

    def now(self):
        self.minute += self.random.choice([0, 1, 60])
        return START + timedelta(minutes=self.minute)

    def earlier(self):
        return START + timedelta(minutes=self.random.randint(0, self.minute))

    def insert(self):
        self.last_id += 10
        self.write(self.last_id, self.now())

    def insert_late(self):
        self.write(self.random.choice(sorted(set(range(self.last_id)) - self.used_ids)), self.earlier())

    def update(self):
        id_, at, _ = self.rows[self.random.choice(sorted(self.rows))]
        self.write(id_, self.random.choice([at, self.now(), self.earlier()]))

    def delete(self):
        id_ = self.random.choice(sorted(self.rows))
        del self.rows[id_]
        self.database.sql(f"delete from sales where id = {id_}")

    def refill(self, count):
        self.database.sql("delete from sales" if self.database.kind == "sqlite" else "truncate sales")
        self.rows = {}
        self.last_id = 0
        self.minute += 60
        for _ in range(count):
            self.insert()

    def change(self):
        """Gives whether the ids have begun again."""
        if len(self.rows) < 4 or self.random.random() < 0.15:
            self.refill(max(6, len(self.rows) + self.random.choice([-2, 0, 2])))
            return True
        for _ in range(3):
            self.random.choice([self.insert, self.insert_late, self.update, self.delete])()
        return False


def play(lake, database, seed, cursor, mode, key, runs):
    sales = Sales(database, seed, key)
    look_back = ", incrementalLookBack = 25" if cursor != "at" else ""
    out_of(lake, database, f"incrementalOutputExpr = {cursor}{look_back}", INCREMENTAL)
    add(lake, MERGE if mode == "merge" else "")
    expected = {}
    before = {}
    epoch = 0
    for _ in range(runs):
        has_restarted = sales.change()
        place = slice(2 if cursor == "at" else 1)
        is_corrected = any(
            row != (old := before.get(row[0], row)) and row[place] == old[place] for row in sales.rows.values()
        )
        epoch += has_restarted
        try:
            lake.run()
        except MillpondError as error:
            assert mode == "append" and (has_restarted or is_corrected or not key), str(error)
            assert "run with --full-refresh --force" in str(error)
            assert lake.cli("run", "--full-refresh", "--force").status == 0
            expected = {}
            before = {}
        else:
            assert mode == "merge" or not is_corrected
        for id_, at, v in sales.rows.values():
            if mode == "merge":
                expected[id_] = (id_, at, v)
            elif before.get(id_) != (id_, at, v):
                expected.setdefault((epoch, id_, at if cursor == "at" else None), (id_, at, v))
        before = dict(sales.rows)
        assert lake.delta() == sorted(expected.values())
    version = lake.version()
    assert lake.run().actions["load"].state == "skipped"
    assert lake.version() == version


@pytest.fixture(autouse=True)
def few_ranges(monkeypatch):
    """So that a small table has ranges of several rows, which are split and joined."""
    monkeypatch.setattr(ranges, "MOST_RANGES", 3)


def test_a_few_days_of_random_changes(lake, sqlite):
    play(lake, sqlite, 1, "at", "append", "primary key", 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "cursor", "mode", "key"),
    [
        ("sqlite", '"id + 0"', "merge", ""),
        ("sqlite", "at", "append", ""),
        ("postgres", "at", "merge", ""),
        ("postgres", "id", "append", "primary key"),
        ("mariadb", "at", "append", "primary key"),
        ("mariadb", "id", "merge", "primary key"),
    ],
)
def test_random_changes(lake, request, kind, cursor, mode, key):
    play(lake, request.getfixturevalue(kind), kind + cursor, cursor, mode, key, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mode", ["DataObjectStateIncrementalMode", "DataFrameIncrementalMode, compareCol = id"], ids=["state", "column"]
)
@pytest.mark.parametrize("seed", range(int(os.environ.get("MILLPOND_SEEDS", "1"))))
def test_an_append_with_a_changing_lookup_stops_just_at_updates(lake, sqlite, seed, mode):
    sales = Sales(sqlite, seed, "primary key")
    sales.refill(12)
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 25, table.primaryKey = [id]")
    sources = (lake.root / "lake.conf").read_text().partition("actions.load")[0]
    lake.configure(f"""{sources}
        dataObjects.rates {{ type = CsvFileDataObject, path = rates, schema = "rate int" }}
        actions.load {{
          type = CustomDataFrameAction, inputIds = [src, rates], outputIds = [out], inputIdsToIgnoreFilter = [rates]
          executionMode {{ type = {mode} }}
          transformers = [{{ type = SQLDfsTransformer, code.out = "select id, 100 * v + rate x from src, rates" }}]
        }}
    """)
    expected = {}
    before = {}
    has_cache = True
    for day in range(8):
        lake.write("rates/today.csv", f"rate\n{day}\n")
        is_corrected = any(row != before.get(id_, row) for id_, row in sales.rows.items())
        result = lake.cli("run")
        assert result.status == is_corrected or (result.status == 1 and not has_cache), result.err
        if result.status:
            assert lake.delta() == sorted(expected.items())
            assert lake.cli("run", "--accept-changes").status == 0
            has_cache = True
        expected = {id_: 100 * v + day for id_, _, v in sales.rows.values()} | expected
        assert lake.delta() == sorted(expected.items())
        before = dict(sales.rows)
        for _ in range(2):
            sales.random.choice([sales.insert, sales.insert_late, sales.update, sales.delete, sales.delete])()
        sales.insert()
        if sales.random.random() < 0.15:
            shutil.rmtree(lake.root / ".millpond")
            has_cache = False
