"""Runs a query through the SQL layer, and writes results in a form in which the two engines can be compared."""

import json
import math
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal

import duckdb
import pyarrow as pa

from millpond.sql import Session, analyze, prepare_duckdb, types


def connect(zone="UTC"):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = ?", [zone])
    return connection


def run(connection, sql, tables=None, session=None):
    """The schema and the rows. It also holds the layer to its promise about DuckDB's types."""
    query = analyze(sql, tables or {}, session or Session())
    prepare_duckdb(connection, query)
    result = connection.sql(query.duckdb({name: name for name in query.tables}))
    table = result.to_arrow_table()
    assert result.types == [connection.sqltype(types.duckdb_type(field.type)) for field in query.schema]
    return query.schema, plain_rows(table, query.schema)


def plain_rows(table, schema):
    columns = [[plain(value, field.type) for value in table.column(i).to_pylist()] for i, field in enumerate(schema)]
    return [list(row) for row in zip(*columns, strict=True)]


def in_order(rows):
    return sorted(rows, key=json.dumps)


def plain(value, type_):
    match value, type_:
        case None, _:
            return None
        case _, types.ArrayType(element):
            return [plain(item, element) for item in value]
        case _, types.MapType(key, item):
            return in_order([[plain(k, key), plain(v, item)] for k, v in value])
        case _, types.StructType(fields):
            return [plain(item, field.type) for item, field in zip(value.values(), fields, strict=True)]
        case _, types.VARIANT:
            return [value["value"].hex(), value["metadata"].hex()]
        case float(), _:
            return float(f"{value:.{6 if type_ == types.FLOAT else 12}g}") if math.isfinite(value) else str(value)
        case datetime(), _:
            return (value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value).isoformat()
        case pa.MonthDayNano(), _:
            return value.months or str(timedelta(value.days, microseconds=value.nanoseconds // 1000))
        case Decimal(), _:
            return f"{value.normalize(Context(prec=38)):f}"
        case date() | timedelta(), _:
            return str(value)
        case bytes(), _:
            return value.hex()
    return value
