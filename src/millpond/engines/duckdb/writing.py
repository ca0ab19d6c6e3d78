"""The options of DuckDB's COPY, and what it reports back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import uuid4

from millpond.engines.duckdb.connection import identifier, string
from millpond.engines.engine import ColumnStatistics, WriteOptions, WrittenFile
from millpond.sql import types as t

_PARSERS: dict[t.DataType, Callable[[str], Any]] = {
    **dict.fromkeys(t.INTEGERS, int),
    t.DOUBLE: float,
    t.STRING: str,
    t.DATE: date.fromisoformat,
    t.TIMESTAMP: datetime.fromisoformat,
    t.TIMESTAMP_NTZ: datetime.fromisoformat,
}


def copy_options(folder: Path, output: WriteOptions, columns: int) -> str:
    options = [f"FORMAT {output.format}", "RETURN_STATS" if output.format == "parquet" else "RETURN_FILES"]
    if output.format == "parquet":  # Giving up early on a dictionary for mostly distinct values saves a fifth.
        # Each column's dictionary is allocated whole, however few rows there are, so a wide table gets smaller ones.
        entries = min(8192, max(2**20 // max(columns, 1), 256))
        options += [f"DICTIONARY_SIZE_LIMIT {entries}", "WRITE_BLOOM_FILTER false"]
    if output.field_ids:
        options.append(f"FIELD_IDS {_field_ids(output.field_ids)}")
    if output.compression:
        options.append(f"COMPRESSION {string(output.compression)}")
    if output.format == "csv":
        delimiter, quote, escape, header, null, _ = output.dialect
        options += [f"DELIMITER {string(delimiter)}", f"QUOTE {string(quote)}", f"ESCAPE {string(escape)}"]
        options += [f"HEADER {header}", f"NULLSTR {string(null)}"]
        if null and quote:  # Or an empty string would be written bare, and read back as null.
            options.append("FORCE_QUOTE *")
    name = f"part-{uuid4().hex}"
    extension = output.format + (".gz" if output.format != "parquet" and output.compression == "gzip" else "")
    if not output.partitions and (output.one_file or not output.file_bytes):
        return f"{string(str(folder / f'{name}.{extension}'))} ({', '.join(options)})"
    if output.partitions:
        options.append(f"PARTITION_BY ({', '.join(map(identifier, output.partitions))})")
    if output.file_bytes:
        options.append(f"FILE_SIZE_BYTES {output.file_bytes}")
    options += ["OVERWRITE_OR_IGNORE", f"FILENAME_PATTERN '{name}-{{i}}'", f"FILE_EXTENSION '{extension}'"]
    return f"{string(str(folder))} ({', '.join(options)})"


def _field_ids(ids: Mapping[tuple[str, ...], int]) -> str:
    inner: dict[str, dict[tuple[str, ...], int]] = {}
    for path, id_ in ids.items():
        if path:
            inner.setdefault(path[0], {})[path[1:]] = id_
    members = [f"__duckdb_field_id: {ids[()]}"] if () in ids else []
    members += [f"{identifier(name)}: {_field_ids(below)}" for name, below in inner.items()]
    return "{" + ", ".join(members) + "}"


def written_files(reply: list[tuple[Any, ...]], schema: t.Schema, output: WriteOptions) -> list[WrittenFile]:
    if output.format != "parquet":
        [(rows, paths)] = reply
        return [WrittenFile(Path(path), rows if len(paths) == 1 else None) for path in paths]
    return [
        WrittenFile(
            Path(path),
            rows,
            {
                name: _statistics(columns[identifier(name)], type_)
                for name, type_ in schema
                if identifier(name) in columns
            },
        )
        for path, rows, _, _, columns, *_ in reply
    ]


def _statistics(reported: Mapping[str, str], type_: t.DataType) -> ColumnStatistics:
    is_flat = isinstance(type_, t.Primitive | t.DecimalType)
    nulls = int(reported["null_count"]) if is_flat and "null_count" in reported else None
    parse = Decimal if isinstance(type_, t.DecimalType) else _PARSERS.get(type_)
    if parse and "min" in reported and "max" in reported and reported.get("has_nan") != "true":
        try:
            return ColumnStatistics(parse(reported["min"]), parse(reported["max"]), nulls)
        except ValueError:  # A date outside the years 1 to 9999.
            pass
    return ColumnStatistics(None, None, nulls)
