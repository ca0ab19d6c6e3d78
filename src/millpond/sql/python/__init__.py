"""The few functions that DuckDB cannot compute itself. It calls them with Arrow batches, under the name `_mp_<name>`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from millpond.sql.translation.values import Mistake

_TYPES = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BLOB": pa.binary(),
    "VARCHAR[]": pa.list_(pa.string()),
}

# The module, the types of the parameters, and the type of the result.
_FUNCTIONS = {
    "decimal": ("numbers", "VARCHAR VARCHAR VARCHAR INTEGER", "VARCHAR"),
    "regex_position": ("regexes", "VARCHAR VARCHAR", "INTEGER"),
    "regex_groups": ("regexes", "VARCHAR VARCHAR INTEGER", "VARCHAR[]"),
    "regex_replace": ("regexes", "VARCHAR VARCHAR VARCHAR INTEGER", "VARCHAR"),
    "regex_split": ("regexes", "VARCHAR VARCHAR INTEGER", "VARCHAR[]"),
}


def register(connection: duckdb.DuckDBPyConnection, names: Iterable[str]) -> None:
    for name in _FUNCTIONS.keys() & set(names):
        module, parameters, result = _FUNCTIONS[name]
        body = getattr(import_module(f"{__name__}.{module}"), name)
        batched = body if getattr(body, "takes_batches", False) else partial(_each_row, body, _TYPES[result])
        try:
            connection.create_function(
                f"_mp_{name}",
                lambda *columns, batched=batched: batched(*columns),
                [duckdb.sqltype(parameter) for parameter in parameters.split()],
                duckdb.sqltype(result),
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
            )
        except (duckdb.CatalogException, duckdb.NotImplementedException) as error:
            if "already" not in str(error):
                raise


def _each_row(body: Callable[..., Any], result: pa.DataType, *columns: pa.ChunkedArray) -> pa.Array:
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    try:
        return pa.array([None if None in row else body(*row) for row in rows], result)
    except Mistake as mistake:
        raise ValueError(mistake.message) from None
