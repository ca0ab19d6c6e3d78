"""Converts small files of metadata between Parquet and JSON lines. DuckDB does this for every engine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import RunError
from millpond.engines.duckdb.connection import connect, file_list, first_sentence, string
from millpond.sql.types import Schema, duckdb_type

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LARGEST_LINE_BYTES = 2**24


def parquet_as_json(path: str, columns: Sequence[str]) -> list[str]:
    """Each row as an object with those of these columns that the file has, which must be at least one."""
    source = f"read_parquet({file_list([path])}, hive_partitioning = false)"
    chosen = f"SELECT COLUMNS(lambda name: name IN ({', '.join(map(string, columns))})) FROM {source}"
    return [line for (line,) in _run(f"SELECT to_json(chosen) FROM ({chosen}) AS chosen")]


def json_to_parquet(source: Path, target: Path, schema: Schema) -> None:
    """Writes JSON lines as a Parquet file with these columns. Other keys are left out."""
    columns = ", ".join(f"{string(name)}: {string(duckdb_type(type_))}" for name, type_ in schema)
    options = f"format = 'newline_delimited', maximum_object_size = {_LARGEST_LINE_BYTES}, hive_partitioning = false"
    rows = f"read_json({file_list([str(source)])}, columns = {{{columns}}}, {options})"
    _run(f"COPY (FROM {rows}) TO {string(str(target))} (FORMAT parquet)")


@cache
def _database() -> DuckDBPyConnection:
    return connect()


def _run(statement: str) -> list[Any]:
    import duckdb

    try:
        with _database().cursor() as connection:
            return connection.execute(statement).fetchall()
    except duckdb.Error as error:
        raise RunError(first_sentence(error)) from error
