"""Values and types on DuckDB against Spark's: recorded, documented, and live."""

import json
import os
from pathlib import Path
from random import Random

import pytest
from sql.answers import connect, in_order, run
from sql.both_engines import REFUSED, SESSIONS, OnDuckDB, OnSpark
from sql.generator import expression
from sql.recording import TOPICS, read_answers, read_cases

from millpond.diagnostics import ProjectError
from millpond.sql import Session, analyze

EXAMPLES = Path(__file__).parents[3] / "shared" / "cases" / "spark-sql" / "examples.jsonl"


def differences(ours, sparks):
    return {sql: {"ours": answer, "spark": sparks[sql]} for sql, answer in ours.items() if answer != sparks[sql]}


@pytest.mark.parametrize(("topic", "mode"), [(topic, mode) for topic in TOPICS for mode in read_cases(topic)[0]])
@pytest.mark.slow
def test_recorded_cases(topic, mode):
    recorded = read_answers(topic)
    expected = {sql: recorded[sql][mode] for sql in read_cases(topic)[1]}
    assert differences({sql: OnDuckDB(mode).answer(sql, answer) for sql, answer in expected.items()}, expected) == {}


@pytest.mark.parametrize("mode", SESSIONS)
def test_generated_expressions(spark_remote, mode):
    random = Random(f"{os.environ.get('MILLPOND_TEST_SEED', '')}{mode}")
    ours = {sql: OnDuckDB(mode).answer(sql) for sql in (expression(random) for _ in range(80))}
    assert REFUSED not in ours.values()
    assert differences(ours, OnSpark(spark_remote, mode).answers(ours, most_failures=1)) == {}


@pytest.mark.skipif(not EXAMPLES.exists(), reason="Spark's documented examples are not beside this checkout")
@pytest.mark.slow
def test_documented_examples():
    connection, ours, expected = connect(), {}, {}
    for number, line in enumerate(EXAMPLES.read_text("utf-8").splitlines()):
        example = json.loads(line)
        try:
            schema, rows = run(connection, example["sql"])
        except ProjectError as refusal:
            assert "--engine spark" in str(refusal), example["sql"]
            continue
        ours[number, example["sql"]] = [str(field.type) for field in schema], in_order(rows)
        expected[number, example["sql"]] = example["types"], in_order(example["rows"])
    assert differences(ours, expected) == {}
    assert len(ours) >= 969


def test_spark_gets_the_text_with_its_own_table_names(spark_remote):
    spark = OnSpark(spark_remote, "ansi")
    spark.spark.sql("CREATE TEMP VIEW renamed AS TABLE t")
    for sql in (
        "table t |> where t.id < 3 |> select t.g",
        "with v as (table t) select count(*) c from (table v union all table t order by id)",
        "select identifier('t.id') k from identifier('t') where id < 2",
    ):
        text = analyze(sql, OnDuckDB("ansi").tables, Session(engine="spark")).spark({"t": "renamed"})
        assert "`renamed`" in text
        assert spark.answers({text: None})[text] == OnDuckDB("ansi").answer(sql)
