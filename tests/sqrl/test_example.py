import json
import re
import shutil
from datetime import date

import pytest
from scratch_project import REPOSITORY

from millpond.sql.flink.rules.registry import names_in

TAKINGS = [(date(2024, 5, 1), 2, 1120), (date(2024, 5, 2), 1, 132)]


@pytest.fixture
def bikes(scripts):
    shutil.copytree(REPOSITORY / "examples/bikes", scripts.lake.root, dirs_exist_ok=True)
    return scripts


def test_its_own_tests_pass(bikes):
    result = bikes.lake.cli("test", "--profile", "test")
    assert result.status == 0, result.out + result.err


def test_the_production_package_gives_the_same_closed_windows(bikes, kafka, sqlite, monkeypatch):
    address, producer = kafka
    for line in (bikes.lake.root / "sources-test/rides.jsonl").read_text().splitlines():
        producer.produce("rides", line, key=json.loads(line)["rider"])
    producer.flush()
    sqlite.sql("create table tariffs (kind text, cents integer, valid_from text)")
    for line in (bikes.lake.root / "sources-test/tariffs.csv").read_text().splitlines()[1:]:
        sqlite.sql(f"insert into tariffs values {tuple(line.split(','))}")
    monkeypatch.setenv("KAFKA_BROKERS", address)
    monkeypatch.setenv("TARIFFS_URL", sqlite.url)
    assert bikes.run(profile="prod").rows("Takings") == TAKINGS[:-1]  # In a topic, the last day is still open.


def test_the_manual_lists_every_function():
    listed = set(re.findall(r"\w+", (REPOSITORY / "docs/scripts.md").read_text().partition("## Functions")[2].lower()))
    operators = {"case", "between", "and", "or", "not", "in", "negative"}
    assert {*names_in(None), *names_in("math")} - operators - listed == set()
