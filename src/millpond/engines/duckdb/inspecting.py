"""Finds out the columns of files. DuckDB does this for every engine, so that all of them see the same ones."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from millpond.diagnostics import DataError
from millpond.engines.duckdb.connection import connect, file_list, first_sentence, identifier
from millpond.engines.duckdb.engine import json_object_bytes
from millpond.sql import types as t

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from duckdb.sqltypes import DuckDBPyType

_TYPES: dict[str, t.DataType] = {
    **{str(type_): type_ for type_ in (t.BOOLEAN, t.TINYINT, t.SMALLINT, t.BIGINT, t.FLOAT, t.DOUBLE, t.DATE)},
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), t.TIMESTAMP_NTZ),
    **dict.fromkeys(("timestamp with time zone", "timestamptz_ns"), t.TIMESTAMP),
    **dict.fromkeys(("varchar", "uuid", "enum", "time", "time_ns", "null"), t.STRING),
    "integer": t.INT,
    "blob": t.BINARY,
    "utinyint": t.SMALLINT,
    "usmallint": t.INT,
    "uinteger": t.BIGINT,
    "ubigint": t.DecimalType(20, 0),
}


class ParquetLayout(NamedTuple):
    """Files that have the same columns."""

    files: list[str]
    schema: t.Schema
    nanosecond_columns: list[str]
    has_int96: bool


def parquet_layouts(files: Sequence[str]) -> list[ParquetLayout]:
    """Reads only footers, and those of files that a check or an earlier action has looked at only once."""
    try:
        states = tuple((found.st_ino, found.st_size, found.st_ctime_ns) for found in map(os.stat, files))
    except OSError as error:
        raise DataError(f"{error.filename}: {error.strerror}") from error
    return _layouts(tuple(files), states)


@lru_cache(maxsize=32)
def _layouts(files: tuple[str, ...], _states: object) -> list[ParquetLayout]:
    groups = _ask(f"""
        SELECT list(file_name ORDER BY file_name), any_value(int96), any_value(wide), any_value(names) FROM (
            SELECT file_name, list(name) FILTER (type = 'INT96') AS int96, list(name) AS names,
                min(name) FILTER (precision > 38) AS wide,
                list((name, type, logical_type, converted_type, precision, scale, num_children) ORDER BY column_id)
                    AS layout
            FROM parquet_schema({file_list(files)}) GROUP BY file_name)
        GROUP BY layout ORDER BY 1""")
    layouts = []
    for group, int96, wide, names in groups:
        if wide:  # DuckDB would read it as a double.
            raise DataError(f"{group[0]}: column '{wide}' is a decimal of more than 38 digits", hint="write it as text")
        with _database().cursor() as connection:
            relation = connection.sql(f"FROM read_parquet({file_list(group[:1])}, hive_partitioning = false)")
            columns = list(zip(relation.columns, relation.types, strict=True))
        if renamed := next((name for name, _ in columns if name not in names), None):
            raise DataError(f"{group[0]}: two columns are named '{renamed.rpartition('_')[0]}', in some letter case")
        # Spark and Hive store instants as INT96, which says nothing of a zone.
        fields = [
            t.Field(name, t.TIMESTAMP if name in (int96 or ()) else _type(type_, name)) for name, type_ in columns
        ]
        nanoseconds = [name for name, type_ in columns if type_.id in ("timestamp_ns", "timestamptz_ns")]
        layouts.append(ParquetLayout(group, t.Schema(tuple(fields)), nanoseconds, bool(int96)))
    return layouts


def spark_metadata(files: Sequence[str]) -> dict[str, dict[str, str]]:
    """By file, what Spark has noted in its footer about itself."""
    pairs = f"SELECT file_name, key::VARCHAR AS name, value FROM parquet_kv_metadata({file_list(files)})"
    wanted = "name LIKE 'org.apache.spark.%' AND name NOT LIKE '%.row.metadata'"
    return dict(
        _ask(f"SELECT file_name, map(list(name), list(value::VARCHAR)) FROM ({pairs}) WHERE {wanted} GROUP BY 1")
    )


def first_sub_microsecond(files: Sequence[str], name: str) -> tuple[str, str] | None:
    """A file and a timestamp in it that Spark's microseconds cannot hold."""
    source = f"read_parquet({file_list(files)}, hive_partitioning = false, filename = '_mp_path')"
    column = identifier(name)
    found = _ask(f"SELECT _mp_path, {column}::VARCHAR FROM {source} WHERE epoch_ns({column}) % 1000 <> 0 LIMIT 1")
    return found[0] if found else None


def json_structure(files: Sequence[str]) -> Any:
    """The shape of all values in the files, with names such as `BIGINT`, `DOUBLE` and `JSON` (mixed) as leaves."""
    options = f"format = 'auto', hive_partitioning = false, maximum_object_size = {json_object_bytes(files)}"
    # The aggregate holds all that it is given, so it gets one record of each shape.
    shapes = f"SELECT any_value(json) AS json FROM read_json_objects({file_list(files)}, {options})"
    [(structure,)] = _ask(f"SELECT json_group_structure(json) FROM ({shapes} GROUP BY json_structure(json))")
    return json.loads(structure) if structure else None


def _type(type_: DuckDBPyType, name: str) -> t.DataType:
    if type_.id in _TYPES:
        return _TYPES[type_.id]
    children: dict[str, Any] = dict(type_.children) if type_.id in ("decimal", "list", "map", "struct") else {}
    if type_.id == "decimal":
        return t.DecimalType(children["precision"], children["scale"])
    if type_.id == "list":
        return t.ArrayType(_type(children["child"], name))
    if type_.id == "map":
        return t.MapType(_type(children["key"], name), _type(children["value"], name))
    if type_.id == "struct":
        return t.StructType(tuple(t.Field(field, _type(inner, name)) for field, inner in children.items()))
    raise DataError(f"column '{name}' has the type {type_}, which Spark SQL lacks")


@cache
def _database() -> DuckDBPyConnection:
    return connect()


def _ask(query: str) -> list[Any]:
    import duckdb

    try:
        with _database().cursor() as connection:
            return connection.execute(query).fetchall()
    except duckdb.Error as error:
        raise DataError(first_sentence(error)) from error
