"""The files of a source with `ignore-parse-errors`. Each is read through a copy that lacks its bad records."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from millpond import sql
from millpond.diagnostics.wording import counted
from millpond.engines.duckdb.connection import connect, string
from millpond.engines.scratch import fresh_path
from millpond.sql.types import Schema
from millpond.stores.files.formats.csv import CsvFileDataObject
from millpond.stores.files.formats.json import JsonFileDataObject
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_Copy = tuple[str, int]
"""The path of the sound records of a file, and the number of the others."""


class LenientJsonLines(JsonFileDataObject):
    """JSON lines of which those that hold no object are skipped. A value of the wrong shape is null."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        assert schema
        structure = json.dumps({name: sql.duckdb_type(type_) for name, type_ in self.without_partitions(schema)})
        return super().decode(lake, _sound(lake, files, partial(_json_copy, structure)), schema, around)


class LenientCsv(CsvFileDataObject):
    """CSV files whose rows with too few or too many fields are skipped."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        assert schema
        syntax = self.csv_options.syntax()
        dialect = f"delim {string(syntax.delimiter)}, quote {string(syntax.quote)}, escape {string(syntax.escape)}"
        copy = partial(_csv_copy, dialect, len(self.without_partitions(schema).fields))
        return super().decode(lake, _sound(lake, files, copy), schema, around)


def _sound(lake: Lake, files: Sequence[SourceFile], copy: Callable[[Path, SourceFile], _Copy]) -> list[SourceFile]:
    result = []
    for file, (path, skipped) in zip(files, lake.engine.each(partial(copy, lake.scratch.folder()), files), strict=True):
        if skipped:
            logging.getLogger(__name__).warning("%s: skipped %s", file.shown, counted(skipped, "bad record"))
        result.append(file._replace(path=path))
    return result


def _json_copy(structure: str, folder: Path, file: SourceFile) -> _Copy:
    copy = str(fresh_path(folder, ".json"))
    lines = f"read_ndjson_objects({string(file.path)}, ignore_errors = true)"
    sound = f"SELECT unnest(json_transform(json, {string(structure)})) FROM {lines} WHERE json_type(json) = 'OBJECT'"
    with connect() as connection:
        connection.execute("SET preserve_insertion_order = true")
        [(kept,)] = connection.execute(f"COPY ({sound}) TO {string(copy)} (FORMAT json)").fetchall()
        [(total,)] = connection.execute(f"SELECT count(*) FROM {lines}").fetchall()
    return copy, total - kept


def _csv_copy(dialect: str, width: int, folder: Path, file: SourceFile) -> _Copy:
    copy = str(fresh_path(folder, ".csv"))
    columns = ", ".join(f"c{index} VARCHAR" for index in range(width))
    reading = f"FORMAT csv, {dialect}, header false, auto_detect false, allow_quoted_nulls false, store_rejects true"
    with connect() as connection:
        connection.execute(f"SET preserve_insertion_order = true; CREATE TABLE records ({columns})")
        [(kept,)] = connection.execute(f"COPY records FROM {string(file.path)} ({reading})").fetchall()
        [(skipped,)] = connection.execute("SELECT count(DISTINCT line) FROM reject_errors").fetchall()
        connection.execute(f"COPY records TO {string(copy)} (FORMAT csv, {dialect}, header false)")
    # Where no row fits, the cause is the file's layout, which the strict reader finds or reports.
    return (copy, skipped) if kept else (file.path, 0)
