"""A query that passes the analysis runs on DuckDB, and gives Spark's rows. `MILLPOND_TEST_SEED` draws other queries."""

import os
from random import Random

from sql.both_engines import OnDuckDB, OnSpark
from sql.generated_queries import query


def answers(count):
    random = Random(os.environ.get("MILLPOND_TEST_SEED", ""))
    return {sql: OnDuckDB("ansi").answer(sql) for sql in (query(random) for _ in range(count))}


def test_they_run():
    assert {sql: answer for sql, answer in answers(30).items() if isinstance(answer, str)} == {}


def test_they_give_the_rows_of_spark(spark_remote):
    ours = answers(12)
    assert ours == OnSpark(spark_remote, "ansi").answers(ours)
