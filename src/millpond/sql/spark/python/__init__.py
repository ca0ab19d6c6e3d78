"""The few functions that DuckDB cannot compute itself. It calls them with Arrow batches, as `_mp_<name>`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from inspect import Parameter, Signature
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from millpond.sql import types as t
from millpond.sql.ddl import parse_query_type
from millpond.sql.spark.translation.values import Mistake

# For each module, its functions of one row: the types of their parameters, and last that of the result.
_BY_ROW = {
    "numbers": {
        "decimal": "string string string int string",
        "twos_complement": "string binary",
        "conv": "string int int boolean string",
        "format_number": "string string boolean string",
        "to_char": "string string string",
    },
    "regexes": {
        "regex_position": "string string int",
        "regex_groups": "string string int array<string>",
        "regex_replace": "string string string int string",
        "regex_split": "string string int array<string>",
    },
    "texts": {
        "instr": "string string int int int",
        "substring_index": "string string int string",
        "soundex": "string string",
        "levenshtein": "string string int",
        "jaro_winkler": "string string double",
        "url_decode": "string string",
        "parse_url": "string string boolean string",
    },
    "binaries": {
        "crc32": "binary bigint",
        "sha2": "binary int string",
        "hmac": "binary binary string binary",
        "to_base32": "binary string",
        "from_base32": "string binary",
        "encode": "string string binary",
        "mend_utf8": "binary string",
        "decode": "binary string string",
    },
    "documents": {
        "json_path": "string string string",
        "json_field": "string string string",
        "json_length": "string int",
        "json_keys": "string array<string>",
        "json_fits": "string string boolean",
        "json_fitted": "string string string",
    },
    "records": {
        "csv_fields": "string string string string array<string>",
        "xpath_nodes": "string string array<string>",
        "xpath_scalar": "string string string",
        "xpath_number": "string string double",
        "xml_as_json": "string string string",
    },
    "variants": {
        "parse_json": "string boolean variant",
        "variant_get": "variant string variant",
        "variant_scalar": "variant string struct<kind:string,text:string>",
        "variant_entries": "variant array<struct<pos:int,key:string,value:variant>>",
        "variant_of": "string string variant",
        "variant_array": "array<variant> variant",
        "variant_object": "array<string> array<variant> variant",
        "variant_json": "variant string string",
        "variant_schema": "array<variant> string",
    },
    "variant_edits": {
        "variant_edit": "variant string variant string boolean variant",
        "variant_delete": "variant array<string> variant",
        "variant_strip_nulls": "variant boolean variant",
    },
    "hyperloglog": {"distinct_estimate": "array<int> int bigint"},
    "interval_texts": {
        "interval_amount": "string string bigint",
        "calendar_interval": "string struct<months:int,days:int,micros:bigint>",
    },
}
_HASHED = {"int": "int", "long": "bigint", "float": "float", "double": "double", "bytes": "binary"}
_RESULTS = {
    "string": pa.string(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
    "variant": pa.struct([("value", pa.binary()), ("metadata", pa.binary())]),
}


def register(connection: duckdb.DuckDBPyConnection, names: Iterable[str]) -> None:
    for name in names:
        if not (found := _find(name)):
            continue
        body, types = found
        *parameters, result = (connection.sqltype(t.duckdb_type(parse_query_type(type_))) for type_ in types)
        try:
            connection.create_function(
                f"_mp_{name}",
                body,
                [*parameters],
                result,
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
            )
        except duckdb.Error as error:
            if "already" not in str(error):
                raise


@cache  # It must outlive the cursor that registers it: DuckDB goes on calling it for other cursors, and would crash.
def _find(name: str) -> tuple[Callable[..., Any], list[str]] | None:
    algorithm, _, kind = name.partition("_")
    module = next((module for module, functions in _BY_ROW.items() if name in functions), None)
    if module:
        types = _BY_ROW[module][name].split()
        result = _arrow_type(parse_query_type(types[-1]))
        body = partial(_each_row, getattr(import_module(f"{__name__}.{module}"), name), result)
    elif algorithm in ("murmur", "xx") and kind in _HASHED:
        types = [_HASHED[kind], "bigint", "bigint"]
        body = getattr(import_module(f"{__name__}.hashes"), algorithm)
    else:
        return None

    def batched(*columns: pa.ChunkedArray) -> Any:
        return body(*columns)

    # DuckDB counts the parameters.
    signature = Signature([Parameter(f"p{index}", Parameter.POSITIONAL_ONLY) for index in range(len(types) - 1)])
    batched.__signature__ = signature  # type: ignore[attr-defined]
    return batched, types


def _arrow_type(type_: t.DataType) -> pa.DataType:
    if isinstance(type_, t.ArrayType):
        return pa.list_(_arrow_type(type_.element))
    if isinstance(type_, t.StructType):
        return pa.struct([(name, _arrow_type(member)) for name, member in type_])
    return _RESULTS[str(type_)]


def _hashable_values(column: pa.ChunkedArray) -> list[Any]:
    """Lists and structs become tuples."""

    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple(value.values())
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    values: list[Any] = column.to_pylist()
    return list(map(frozen, values)) if pa.types.is_nested(column.type) else values


def _each_row(body: Callable[..., Any], result: pa.DataType, *columns: pa.ChunkedArray) -> pa.Array:
    """Computes each distinct row of the batch once."""
    rows = list(zip(*map(_hashable_values, columns), strict=True))
    try:
        answers = {row: None if None in row else body(*row) for row in dict.fromkeys(rows)}
    except Mistake as mistake:
        raise ValueError(mistake.message) from None
    return pa.array([answers[row] for row in rows], result)
