"""Both engines over the sample table, giving answers that can be compared and recorded.

The answer for an expression is its type and its value in each row, where a row on which it fails has FAILS. The answer
for a query is its schema and its rows. Both are INVALID if the engine rejects the SQL without running it.
"""

import warnings
from functools import cache

import duckdb
from sql.answers import connect, in_order, plain_rows, run
from sql.sample import ROWS, SAMPLE

from millpond.diagnostics import ProjectError
from millpond.sql import Session, analyze, types
from millpond.sql.ddl import parse_query_type

FAILS, INVALID, REFUSED = "<fails>", "<invalid>", "<refused>"
SESSIONS = {"ansi": Session(), "legacy": Session(ansi=False), "zurich": Session(time_zone="Europe/Zurich")}
_BATCH = 40


def is_query(sql):
    return sql.lstrip("( ").upper().startswith(("SELECT ", "WITH ", "VALUES ", "FROM ", "TABLE "))


def failing_rows(answer):
    return [row for row, value in enumerate(answer[1]) if value == FAILS]


def _other_rows(rows):
    return f"id NOT IN ({', '.join(map(str, [-1, *rows]))})"


def _query_answer(sql, schema, rows):
    return [str(schema), rows if sql.endswith("-- ordered") else in_order(rows)]


@cache
class OnDuckDB:
    def __init__(self, mode):
        self.session = SESSIONS[mode]
        self.connection = connect(self.session.time_zone)
        sample = analyze(SAMPLE, {}, Session())
        self.connection.execute(f"CREATE TABLE t AS {sample.duckdb({})}")
        self.tables = {"t": sample.schema}

    def answer(self, sql, expected=INVALID):
        """What is expected only decides which rows are asked for together."""
        try:
            if is_query(sql):
                return self._query(sql)
            return self._expression(sql, [] if isinstance(expected, str) else failing_rows(expected))
        except ProjectError as error:
            return REFUSED if "--engine spark" in str(error) else INVALID

    def _run(self, sql):
        try:
            return run(self.connection, sql, self.tables, self.session)
        except (duckdb.InvalidInputException, duckdb.DataError):
            return analyze(sql, self.tables, self.session).schema, None

    def _query(self, sql):
        schema, rows = self._run(sql)
        return FAILS if rows is None else _query_answer(sql, schema, rows)

    def _expression(self, sql, failing):
        def cell(row):
            return (self._run(f"SELECT {sql} FROM t WHERE id = {row}")[1] or [[FAILS]])[0][0]

        schema, rows = self._run(f"SELECT id, {sql} FROM t WHERE {_other_rows(failing)}")
        values = dict(rows or ())
        return [str(schema.fields[1].type), [values[row] if row in values else cell(row) for row in range(ROWS)]]


class OnSpark:
    def __init__(self, remote, mode):
        with warnings.catch_warnings(action="ignore"):
            from pyspark.sql import SparkSession

            self.spark = SparkSession.builder.remote(remote).create()
        sample = self.spark.sql(SAMPLE)
        self.spark.createDataFrame(sample.toArrow(), sample.schema).createTempView("t")
        self.spark.conf.set("spark.sql.ansi.enabled", SESSIONS[mode].ansi)
        self.spark.conf.set("spark.sql.session.timeZone", SESSIONS[mode].time_zone)

    def answers(self, expected, most_failures=ROWS):
        """Spark's answer for each SQL. What we expect only decides how few queries it takes to ask."""
        answers, batch = {}, {}
        for sql, ours in expected.items():
            if is_query(sql):
                result = self._run(sql)
                answers[sql] = result if isinstance(result, str) else _query_answer(sql, *result)
            elif isinstance(ours, str):
                answers |= self._expressions({sql: []}, 0)
            else:
                batch[sql] = failing_rows(ours)
        items = list(batch.items())
        for start in range(0, len(items), _BATCH):
            answers |= self._expressions(dict(items[start : start + _BATCH]), most_failures)
        return answers

    def _run(self, sql):
        from pyspark.errors import AnalysisException, PySparkException

        try:
            frame = self.spark.sql(sql)
            schema = types.StructType(
                tuple(types.Field(f.name, parse_query_type(f.dataType.simpleString())) for f in frame.schema)
            )
            return schema, plain_rows(frame.toArrow(), schema)
        except PySparkException as error:
            return INVALID if isinstance(error, AnalysisException) else FAILS

    def _cell(self, sql, row):
        result = self._run(f"SELECT {sql} FROM t WHERE id = {row}")
        return result if isinstance(result, str) else result[1][0][0]

    def _expressions(self, failing, most_failures):
        """Asks for all at once, without the rows that should fail, and for those one by one."""
        items = [f"CASE WHEN {_other_rows(rows)} THEN {sql} END" for sql, rows in failing.items()]
        result = self._run(f"SELECT {', '.join(f'{item} AS c{index}' for index, item in enumerate(items))} FROM t")
        if isinstance(result, str):
            return self._after_failure(list(failing.items()), result, most_failures)
        answers = {}
        for index, (sql, rows) in enumerate(failing.items()):
            values = [FAILS if number in rows else row[index] for number, row in enumerate(result[1])]
            for row in rows[:most_failures]:
                values[row] = self._cell(sql, row)
            answers[sql] = [str(result[0].fields[index].type), values]
        return answers

    def _after_failure(self, items, failure, most_failures):
        if len(items) > 1:
            halves = dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
            return self._expressions(halves[0], most_failures) | self._expressions(halves[1], most_failures)
        sql = items[0][0]
        empty = failure if failure == INVALID else self._run(f"SELECT {sql} FROM t WHERE id < 0")
        if isinstance(empty, str):
            return {sql: INVALID}
        return {sql: [str(empty[0].fields[0].type), [self._cell(sql, row) for row in range(ROWS)]]}
