"""Reads the rows of a Delta table's data files in place, with their deletion vectors, mapping and partitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from millpond.diagnostics import RunError
from millpond.engines import FILE_NUMBER, ROW_POSITION, Engine, Frame, RowMask, trees
from millpond.sql.types import BIGINT, INT, Field, Schema
from millpond.stores import partitions as parts
from millpond.stores.tables.delta.format.columns import FIELD_ID, DeltaColumns, metadata_of
from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tables.delta.format.schema import schema_from_delta
from millpond.stores.tables.delta.format.statistics import DataFile, count_rows

Locating = Literal["nothing", "file", "row"]
"""What a scan adds to say where each row is: nothing, `FILE_NUMBER`, or that and `ROW_POSITION`."""
_ADDED = {
    "nothing": (),
    "file": (Field(FILE_NUMBER, INT),),
    "row": (Field(FILE_NUMBER, INT), Field(ROW_POSITION, BIGINT)),
}


def scan(log: Log, columns: DeltaColumns, files: Sequence[DataFile], locating: Locating = "nothing") -> Frame:
    """The rows of these files, in these columns."""
    engine = log.folder.lake.engine
    result = Schema((*columns.schema, *_ADDED[locating]))
    if not files:
        return engine.empty(result)
    paths = _paths(log, files)
    masks = [log.mask(file) for file in files]
    if columns.mapping == "id":
        rows = _read_by_id(engine, columns, paths, masks)
    elif any(masks) or locating == "row":
        rows = _renamed(engine, engine.read_masked(paths, _in_files(columns, columns.physical), masks), columns)
    else:
        numbered = locating == "file" or bool(columns.partition_columns)
        rows = engine.read_parquet(paths, _in_files(columns, columns.physical), numbered=numbered)
        rows = _renamed(engine, rows, columns)
    rows.row_count = count_rows(files)
    if rows.schema == result:
        return rows
    return parts.with_partition_columns(engine, rows, [file.partition for file in files], result)


def _paths(log: Log, files: Sequence[DataFile]) -> list[str]:
    names = [file.name for file in files if not file.staged_at]
    stored = dict(zip(names, log.local(names), strict=True))
    if missing := next((name for name, path in stored.items() if not Path(path).exists()), None):
        message = f"the table of '{log.id}' lacks its data file {missing}"
        raise RunError(message, hint="restore the file, or build the table again with --full-refresh")
    return [file.staged_at or stored[file.name] for file in files]


def _in_files(columns: DeltaColumns, schema: Schema) -> Schema:
    """The table's columns under some names, less those that only the log holds."""
    partitions = {name.lower() for name in columns.partition_columns}
    pairs = zip(columns.schema.names, schema, strict=True)
    return Schema(tuple(field for name, field in pairs if name.lower() not in partitions))


def _renamed(engine: Engine, rows: Frame, columns: DeltaColumns) -> Frame:
    if not columns.is_mapped:
        return rows
    logical = _in_files(columns, columns.schema)
    return with_names(engine, rows, Schema((*logical, *rows.schema.fields[len(logical.fields) :])))


def with_names(engine: Engine, rows: Frame, schema: Schema) -> Frame:
    """The same rows with the names of this schema at every depth, taken by position."""
    values = []
    for given, wanted in zip(rows.schema, schema, strict=True):
        value = trees.column(given.name)
        values.append(trees.named(value if given.type == wanted.type else trees.cast(value, wanted.type), wanted.name))
    return engine.select(rows, *values)


def _read_by_id(engine: Engine, columns: DeltaColumns, paths: Sequence[str], masks: Sequence[RowMask | None]) -> Frame:
    """Each file names the fields as it likes, so those that agree are read together."""
    groups = defaultdict(list)
    for number, path in enumerate(paths):
        groups[_in_files(columns, _schema_by_id(columns, path))].append(number)
    frames = []
    for schema, numbers in groups.items():
        rows = engine.read_masked([paths[number] for number in numbers], schema, [masks[number] for number in numbers])
        rows = _renamed(engine, rows, columns)
        among_all = trees.named(trees.cast(parts.per_file(list(map(str, numbers))), INT), FILE_NUMBER)
        values = (among_all if name == FILE_NUMBER else trees.column(name) for name in rows.schema.names)
        frames.append(engine.select(rows, *values))
    return engine.union(frames)


def _schema_by_id(columns: DeltaColumns, path: str) -> Schema:
    import pyarrow as pa
    from pyarrow.parquet import read_metadata

    names = {}
    try:
        fields = list(read_metadata(path).schema.to_arrow_schema())
    except pa.ArrowInvalid as error:
        raise RunError(f"{path} is not a Parquet file: {error}") from error
    while fields:
        field = fields.pop()
        if id_ := (field.metadata or {}).get(b"PARQUET:field_id"):
            names[int(id_)] = field.name
        fields += (field.type.field(index) for index in range(field.type.num_fields))
    if not names:
        raise RunError(f"{path} has no field ids, by which its table finds its columns")

    def name_in_file(field: Mapping[str, Any]) -> str:
        id_ = metadata_of(field)[FIELD_ID]
        return str(names.get(id_, f"_mp_absent_{id_}"))

    return schema_from_delta(columns.struct, name_in_file)
