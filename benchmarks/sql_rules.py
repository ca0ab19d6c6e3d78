"""CPU time of the DuckDB translation of each Spark function: `python benchmarks/sql_rules.py [PATTERN] [--rows N]`.

Each rule is called on columns of the types that its signature names, or as `CALLS` says. Where DuckDB has a natural
expression for the same job, which does not give Spark's answer for every row, the ratio to it is printed too.
"""

import argparse
import re
import time

import duckdb

from millpond import MillpondError
from millpond.sql import Session, analyze, prepare_duckdb
from millpond.sql.spark.rules.registry import all_names, find_rules

COLUMNS = {
    "i": "int(id % 12 + 1)",
    "l": "id * 7919",
    "d": "id / 7 + 0.5",
    "m": "cast(id % 99991 * 1.07 as decimal(12,2))",
    "q": "cast(id % 997 * 0.31 + 1 as decimal(10,2))",
    "b": "id % 3 = 0",
    "s": "'name ' || id",
    "n": "string(id)",
    "bin": "binary('name ' || id)",
    "dt": "date_add(date '2020-01-01', int(id % 2000))",
    "ts": "timestamp_seconds(1600000000 + id * 61)",
    "tx": "date_format(timestamp_seconds(1600000000 + id * 61), 'dd.MM.yyyy HH:mm:ss')",
    "url": "'https://shop' || id % 9 || '.example.org/items/' || id || '?page=' || id % 50 || '&sort=price'",
    "js": "to_json(named_struct('id', id, 'name', 'name ' || id, 'price', id / 8, 'tags', array('a', 'b')))",
    "xml": "'<p><a>' || id || '</a></p>'",
    "a": "array(int(id % 5), 2, int(id % 7))",
    "mp": "map('k', id)",
    "st": "named_struct('a', id, 'b', 'x')",
    "span": "make_dt_interval(int(id % 9))",
}
# The argument for each kind of parameter.
ARGUMENTS = {
    **dict.fromkeys(("int", "integral", "any", "T", "S", "N", "tinyint"), "i"),
    **dict.fromkeys(("double", "numeric", "float"), "d"),
    **dict.fromkeys(("array", "array<T>", "array<S>", "array<N>"), "a"),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), "ts"),
    **{
        "bigint": "l",
        "decimal": "m",
        "decimal(16,6)": "i",
        "boolean": "b",
        "string": "s",
        "binary": "bin",
        "date": "dt",
    },
    **{"map": "mp", "struct": "st", "duration": "span", "variant": "parse_json(js)", "function": "e -> e > 1"},
    "array<string>": "split(s, ' ')",
    "array<float>": "array(float(d), float(i))",
}
_JSON_SHAPE = """'{"id": "BIGINT", "name": "VARCHAR", "price": "DOUBLE", "tags": ["VARCHAR"]}'"""
# Calls that a signature does not tell how to make, each with DuckDB's natural expression if it has one.
CALLS = {
    "format_number(d, 2)": "format('{:,.2f}', d)",
    "format_number(m, 1)": "format('{:,.1f}', m::DOUBLE)",
    "parse_url(url, 'HOST')": "regexp_extract(url, '://([^/:?#]*)', 1)",
    "parse_url(url, 'QUERY', 'page')": "regexp_extract(url, '[?&]page=([^&#]*)', 1)",
    "m / q": "CAST(m / q AS DECIMAL(25,13))",
    "m / 3": "CAST(m / 3 AS DECIMAL(16,6))",
    "m * q": "m * q",
    "from_json(js, 'id bigint, name string, price double, tags array<string>')": f"from_json(js, {_JSON_SHAPE})",
    "get_json_object(js, '$.name')": "js ->> '$.name'",
    "to_timestamp(tx, 'dd.MM.yyyy HH:mm:ss')": "strptime(tx, '%d.%m.%Y %H:%M:%S')",
    "to_date(left(tx, 10), 'dd.MM.yyyy')": "strptime(left(tx, 10), '%d.%m.%Y')::DATE",
    "date_format(ts, 'yyyy-MM-dd HH:mm')": "strftime(ts::TIMESTAMP, '%Y-%m-%d %H:%M')",
    "cast(n as int)": "n::INT",
    "cast(d as string)": "d::VARCHAR",
    "cast(d as decimal(12,2))": "d::DECIMAL(12,2)",
    "round(d, 2)": "round(d, 2)",
    "to_json(st)": "to_json(st)",
    "regexp_replace(s, '[0-9]+', '#')": "regexp_replace(s, '[0-9]+', '#', 'g')",
    "regexp_extract(s, '([0-9]+)')": "regexp_extract(s, '([0-9]+)', 1)",
    "split(s, ' ')": "string_split(s, ' ')",
    "s like '%99%'": "s LIKE '%99%'",
    "sha2(s, 256)": "sha256(s)",
    "date_trunc('day', ts)": "date_trunc('day', ts::TIMESTAMP)",
    "from_utc_timestamp(ts, 'Europe/Zurich')": "timezone('Europe/Zurich', ts)",
    "approx_count_distinct(l)": "approx_count_distinct(l)",
    "from_csv(n || ',' || s, 'a int, b string')": None,
    "from_xml(xml, 'a int')": None,
    "xpath_string(xml, 'p/a')": None,
    "parse_json(js)": None,
    "parse_json(js):name::string": None,
    "to_char(m, '999999.99')": None,
    "to_number(n, '9999999')": None,
    "format_string('%s: %d', s, i)": None,
}


def calls():
    """Each call with its natural expression. A function that `CALLS` lacks is called by its first signature."""
    found = dict(CALLS)
    written = {call.partition("(")[0] for call in CALLS}
    for name in sorted(set(filter(str.isidentifier, all_names())) - written):
        rule = find_rules(name)[0]
        required = [parameter for parameter in rule.signature.parameters if parameter.suffix in ("", "...")]
        arguments = [next((ARGUMENTS[kind] for kind in one.kinds if kind in ARGUMENTS), "NULL") for one in required]
        found[f"{name}({', '.join(arguments)}){' over (order by l)' * (rule.kind == 'window')}"] = None
    return found


def cpu_seconds(connection, query):
    start = time.process_time()
    connection.execute(f"SELECT max(hash(result)) FROM ({query}) AS rows(result)").fetchall()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    columns = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    table = analyze(f"SELECT {columns} FROM range({options.rows})", {}, Session())
    connection.execute(f"CREATE TABLE t AS {table.duckdb({})}")
    results = []
    skipped = []
    for call, natural in calls().items():
        if not re.search(options.pattern, call):
            continue
        try:
            query = analyze(f"SELECT {call} FROM t", {"t": table.schema}, Session())
            prepare_duckdb(connection, query)
            seconds = cpu_seconds(connection, query.duckdb({"t": "t"}))
        except (MillpondError, duckdb.InvalidInputException, duckdb.DataError, duckdb.NotSupportedError):
            skipped.append(call.partition("(")[0])
            continue
        ratio = f"{seconds / cpu_seconds(connection, f'SELECT {natural} FROM t'):5.1f}x" if natural else ""
        results.append((seconds / options.rows * 1e9, ratio, call))
    for nanoseconds, ratio, call in sorted(results, reverse=True):
        print(f"{nanoseconds:9,.0f} ns a row {ratio:>7}  {call}")
    if skipped:
        print(f"Not timed, as they do not take these arguments: {', '.join(skipped)}")


if __name__ == "__main__":
    main()
