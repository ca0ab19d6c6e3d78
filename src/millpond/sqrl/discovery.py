"""Works out a table from all the rows of a data file. They are read as a data object would read them."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from millpond import sql
from millpond.diagnostics import DataError, Diagnostic, MillpondError, Origin, ProjectError
from millpond.engines import Engine, Frame, trees
from millpond.sql.flink import types as f
from millpond.sql.flink.terms import fill
from millpond.sql.trees import Node, column, member, own
from millpond.sqrl.modules import TABLE_FILE, ScriptFiles
from millpond.stores.files.formats.packing import open_text
from millpond.stores.files.source_files import SourceFile
from millpond.stores.selection import StoredFile
from millpond.stores.store import Lake

_NULL, _BOOLEAN, _WHOLE, _LONG, _FRACTION, _TIME, _TEXT, _COMMA, _OTHER_TIME = (1 << bit for bit in range(9))
_KIND = f"""CASE WHEN $0 IS NULL THEN {_NULL}
    WHEN $0 RLIKE $1 THEN if(length($0) <= 15, {_WHOLE}, if(try_cast($0 AS bigint) IS NULL, {_TEXT}, {_LONG}))
    WHEN $0 RLIKE $2 THEN {_FRACTION}
    WHEN lower(trim($0)) IN ('true', 'false') THEN {_BOOLEAN}
    WHEN $0 RLIKE $3 THEN if(try_cast($0 AS timestamp) IS NULL, {_TEXT}, {_TIME})
    WHEN $0 RLIKE $4 THEN {_COMMA}
    WHEN $0 RLIKE $5 THEN {_OTHER_TIME}
    ELSE {_TEXT} END"""
_NUMBER = r"^ *-?(0|[1-9]\d*)"  # A leading zero marks a code, not a number.
_SHAPES = (
    _NUMBER + r" *\z",
    _NUMBER + r"(\.\d+)?([eE][+-]?\d\d?)? *\z",
    r"^ *\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-]\d\d(:?\d\d)?)? *\z",
    _NUMBER + r",\d+ *\z",
    r"^ *\w{1,9}[-./ ]\w{1,9}[-./, ]+\d{2,4},?[ T]\d\d?:\d\d",
)
_SPELLED = ((_WHOLE | _COMMA, f.DOUBLE), (_OTHER_TIME, f.TIMESTAMP_LTZ))
"""What a column of CSV may be in another spelling, which only the reader can tell."""
_MOST_SAFE_CHARACTERS = 15
"""A double holds every number of so many digits."""
_ORDER_SAMPLE = 2**18
_TYPES = (
    (_BOOLEAN, f.BOOLEAN),
    (_WHOLE | _LONG, f.BIGINT),
    (_WHOLE | _FRACTION, f.DOUBLE),  # A double cannot hold every long number.
    (_TIME, f.TIMESTAMP_LTZ),
)


class _Found(NamedTuple):
    """What all values at one place are."""

    kinds: int = 0
    exact: f.Type | None = None
    """If a double would change one of their numbers, the type that holds them all."""


def is_csv(name: str) -> bool:
    return ".csv" in posixpath.basename(name).lower()


def discover(files: ScriptFiles, name: str, origin: Origin | None) -> tuple[f.FlinkColumn, ...]:
    try:
        rows, row = _as_text(files.lake, files.path(name), name)
        places = [values for field in row.fields for values in _places(column(field.name), field.type, 0)]
        found = _kinds(files.lake.engine, rows, places)
    except (MillpondError, OSError) as error:
        causes = error.diagnostics if isinstance(error, MillpondError) else [Diagnostic(str(error))]
        placed = (replace(x, message=f"cannot discover a table in {name}: {x.message}", origin=origin) for x in causes)
        raise ProjectError(placed) from None
    if not found:
        raise ProjectError(f"cannot discover a table in {name}: it holds no record", origin)
    kinds = (found.get(place, _Found()) for place in range(len(places)))
    columns = [field._replace(type=_decided(field.type, kinds)) for field in row.fields]
    for index, field in enumerate(columns if is_csv(name) else ()):
        for allowed, type_ in _SPELLED if field.type.kind == "STRING" else ():
            if (values := found[index].kinds & ~_NULL) and not values & ~allowed:
                fitting = (found[index].exact or type_) if type_ == f.DOUBLE else type_
                tried = field._replace(type=fitting.or_null(field.type.nullable))
                columns[index] = tried if _is_readable(files, name, row, tried) else field
    return tuple(columns)


def _is_readable(files: ScriptFiles, name: str, row: f.Type, tried: f.FlinkColumn) -> bool:
    """The reader refuses what is ambiguous, such as 01/02/2024, and that stays text."""
    from millpond.stores.files.formats.csv import CsvFileDataObject

    schema = sql.spark_ddl(f.schema(tried if field.name == tried.name else field for field in row.fields))
    store = CsvFileDataObject(id=name, path=str(files.path(name)), schema=schema)
    engine = files.lake.engine
    try:
        rows = store.open(files.lake).read()
        return bool(rows and engine.rows(engine.select(rows, fill("max($0)", column(tried.name)))))
    except MillpondError:
        return False


def _kinds(engine: Engine, rows: Frame, places: Sequence[Node]) -> dict[int, _Found]:
    """All values go into one column, as a test for each place would take longer to compile than to run."""
    place = column("pos")
    values = column("col")
    lists = engine.select(rows, fill("posexplode(array($*))", *places))
    cells = engine.select(lists, place, fill("explode($0)", values))

    def by_place(cells: Frame, *measures: Node) -> list[tuple[Any, ...]]:
        query = trees.select(cells, own(place), *measures).group_by(own(place), copy=False)
        return engine.rows(engine.derive(query, cells))

    kinds = by_place(cells, fill("bit_or($0)", fill(_KIND, values, *_SHAPES)), fill("max(length($0))", values))
    found = {number: _Found(kind) for number, kind, _ in kinds}
    long = [
        number
        for number, kind, length in kinds
        if kind & (_FRACTION | _COMMA) and not kind & _TEXT and length > _MOST_SAFE_CHARACTERS
    ]
    if long:
        text = trees.named(fill("lower(replace(trim($0), ',', '.'))", values), "col")
        numbers = engine.select(
            cells, place, text, where=fill("array_contains($0, $1)", fill("array($*)", *long), place)
        )
        for number, is_changed, whole, scale in by_place(numbers, *_digit_measures(values)):
            if is_changed:
                exact = f.decimal(whole + scale, scale) if whole + scale <= f.MAX_DIGITS else f.STRING
                found[number] = found[number]._replace(exact=exact)
    return found


def _digit_measures(text: Node) -> list[Node]:
    """Whether a double would change a number, and the most digits before and after the point.

    A number with an exponent was a double when it was written, however many digits that gave.
    """

    def significant(number: Node) -> Node:
        return fill("regexp_replace(regexp_replace($0, $1, ''), $2, '')", number, r"[eE].*|[-.]", r"^0+|0+\z")

    back = fill("CAST(try_cast($0 AS double) AS string)", text)
    exponent = fill("coalesce(try_cast(regexp_extract($0, $1, 1) AS int), 0)", text, r"e\+?(-?\d+)")
    return [
        fill("bool_or(NOT contains($0, 'e') AND $1 <> $2)", text, significant(text), significant(back)),
        fill("max(length(regexp_extract($0, $1, 1)) + $2)", text, r"(\d+)", exponent),
        fill("max(length(regexp_extract($0, $1, 1)) - $2)", text, r"\.(\d+)", exponent),
    ]


def _as_text(lake: Lake, path: Path, name: str) -> tuple[Frame, f.Type]:
    """The rows, with every value as text."""
    settings: dict[str, Any] = {} if is_csv(name) else {"jsonOptions": {"primitivesAsString": True}}
    if is_csv(name):
        from millpond.stores.files.formats.csv import CsvFileDataObject as Format
    else:
        from millpond.sqrl.json_lines import JsonLinesAsText as Format  # type: ignore[assignment]
    rows = Format.model_validate({"id": name, "path": str(path), **settings}).open(lake).read()
    if not rows or not (row := f.from_spark(rows.schema)):
        raise DataError("it holds no record")
    return rows, row if is_csv(name) else _as_written(row, _first_records(path, name))


def _first_records(path: Path, name: str) -> list[Any]:
    with open_text(SourceFile(str(path), name, StoredFile(name, 0, 0)), "utf-8") as file:
        text = file.read(_ORDER_SAMPLE)
    records = []
    end = 0
    with suppress(ValueError, RecursionError):  # The sample ends inside a record.
        while (start := text.find("{", end)) >= 0:
            record, end = json.JSONDecoder().raw_decode(text, start)
            records.append(record)
    return records


def _as_written(type_: f.Type, samples: list[Any]) -> f.Type:
    """The reader sorts keys by name. They are put back in the order in which they first appear."""
    if type_.items:
        items = [item for sample in samples if isinstance(sample, list) for item in sample]
        return f.array(_as_written(type_.items[0], items))
    values: dict[str, list[Any]] = {}
    for key, value in (entry for sample in samples if isinstance(sample, dict) for entry in sample.items()):
        values.setdefault(key.lower(), []).append(value)
    ranks = {key: rank for rank, key in enumerate(values)}
    fields = sorted(type_.fields, key=lambda field: ranks.get(field.name.lower(), len(ranks)))
    inner = (x._replace(type=_as_written(x.type, values.get(x.name.lower(), []))) for x in fields)
    return replace(type_, fields=tuple(inner))


def _places(value: Node, type_: f.Type, depth: int) -> Iterator[Node]:
    """For a value and each place inside it, the list of the texts that one row has there."""
    yield fill("array($0)" if type_.kind == "STRING" else "array(if($0 IS NULL, NULL, ''))", value)
    for name, inner, _ in type_.fields:
        for texts in _places(member(value, name), inner, depth):
            yield fill("if($0 IS NULL, CAST(array() AS array<string>), $1)", value, texts)
    for item in type_.items:
        for texts in _places(column(f"item{depth}"), item, depth + 1):
            yield fill(f"coalesce(flatten(transform($0, item{depth} -> $1)), array())", value, texts)


def _decided(type_: f.Type, found: Iterator[_Found]) -> f.Type:
    kinds, exact = next(found)
    if type_.kind == "STRING":
        values = kinds & ~_NULL
        type_ = next((fitting for allowed, fitting in _TYPES if values and not values & ~allowed), f.STRING)
        type_ = type_ if values & ~(_WHOLE | _LONG | _FRACTION) else exact or type_
        return type_.or_null(bool(kinds & _NULL) or not values)
    fields = tuple(field._replace(type=_decided(field.type, found)) for field in type_.fields)
    items = tuple(_decided(item, found) for item in type_.items)
    return replace(type_, nullable=bool(kinds & _NULL), fields=fields, items=items)


def table_file(name: str) -> str:
    """The name of a data file's definition."""
    folder, file = posixpath.split(name)
    return posixpath.join(folder, file.partition(".")[0] + TABLE_FILE)


def table_text(name: str, columns: Sequence[f.FlinkColumn]) -> str:
    file = posixpath.basename(name)
    lines = [f"{f.quoted(field.name)} {field.type.ddl()}" for field in columns]
    time = next((field for field in columns if field.name.lower() == "event_time"), None)
    if not time:
        lines.append("`event_time` AS NOW()")
    if not time or (time.type.kind in f.TIMESTAMPS and not time.type.nullable):
        quoted = f.quoted(time.name if time else "event_time")
        lines.append(f"WATERMARK FOR {quoted} AS {quoted} - INTERVAL '0.001' SECOND")
    options = {
        "connector": "filesystem",
        "format": "csv" if is_csv(name) else "flexible-json",
        "path": "${DATA_PATH}/" + file.replace("'", "''"),
    }
    body = ",\n  ".join(lines)
    settings = ",\n  ".join(f"'{key}' = '{value}'" for key, value in options.items())
    return f"CREATE TABLE {f.quoted(file.partition('.')[0])} (\n  {body}\n) WITH (\n  {settings}\n);\n"
