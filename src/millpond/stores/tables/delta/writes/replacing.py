"""Takes the rows with some keys out of a Delta table: by deletion vectors, or by writing their files again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from millpond.engines import FILE_NUMBER, ROW_POSITION, Frame, RowMask, trees
from millpond.sql.types import Schema
from millpond.stores.change import Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.slices import sliced
from millpond.stores.selection import EVERYTHING, Range, spanning
from millpond.stores.tables.delta.format import vectors
from millpond.stores.tables.delta.format.statistics import DataFile, count_rows, key_slices
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.scanning import scan

LEAST_SLICE_ROWS = 8192
"""Fewer new rows are not worth a file for their key range."""


class KeyReplacement(NamedTuple):
    """How a table comes to have new rows in place of those with some keys."""

    gone: list[DataFile]
    marked: list[DataFile]
    """Those of the files that stay with a new deletion vector."""
    slices: list[Frame]
    """The rows to write."""
    removed: int
    carried: int | None
    """How many of the rows to write are stored ones, if that is known."""


def replace_keys(table: DeltaReader, rows: Frame, keys: Keys, staging: Path, *, marking: bool) -> KeyReplacement:
    """Takes out the stored rows with these keys. With `marking`, it writes deletion vectors and not new files."""
    span = spanning(table.lake.engine, keys.frame)
    files = [] if span is None else table.select(keys.within.narrowed(*span))
    if marking and count_rows(files) is not None:  # A file with a deletion vector must have a count.
        return _by_marking(table, rows, keys, files, staging)
    return _by_rewriting(table, rows, keys, files)


def _match(keys: Keys) -> trees.Node:
    inside = keys.within.condition("old")
    same = trees.same_key(keys.frame.schema.names, "old", "keys")
    return same if inside is None else trees.all_of([same, inside])


def _touched(
    table: DeltaReader, schema: Schema, keys: Keys, files: Sequence[DataFile], measure: trees.Node
) -> dict[DataFile, Any]:
    """The files that hold one of the keys, each with an aggregate over those rows."""
    if not files:
        return {}
    engine = table.lake.engine
    old = scan(table.log, table.delta_columns, files, "row")
    old = conform(engine, old, Schema((*schema, *old.schema.fields[-2:])))
    number = trees.column(FILE_NUMBER, "old")
    query = trees.join(trees.select(old, number, measure, alias="old"), "LEFT SEMI", keys.frame, "keys", _match(keys))
    found = dict(engine.rows(engine.derive(query.group_by(number.copy(), copy=False), old, keys.frame)))
    return {files[index]: found[index] for index in sorted(found)}


def _by_rewriting(table: DeltaReader, rows: Frame, keys: Keys, files: Sequence[DataFile]) -> KeyReplacement:
    """Rewrites only the files that hold one of the keys, and keeps them in the order of the key."""
    engine = table.lake.engine
    touched = _touched(table, rows.schema, keys, files, trees.count_all())
    gone = list(touched)
    ranges = key_slices(gone, keys.frame.schema.names[0], engine.slice_rows)
    going, coming = (sliced(table.lake, frame, ranges) for frame in (keys.frame, rows))
    slices = []
    for range_, replaced, new in zip(ranges, going, coming, strict=True):
        selection = EVERYTHING.narrowed(range_)
        stored = conform(engine, table.scan(table.select(selection, gone)), rows.schema)
        old = engine.select(stored, where=selection.condition())
        kept = trees.join(trees.select(old, alias="old"), "LEFT ANTI", replaced, "keys", _match(keys))
        slices.append(engine.union([engine.derive(kept, old, replaced), new]) if gone else new)
    removed = sum(touched.values())
    rewritten = count_rows(gone)
    return KeyReplacement(gone, [], slices, removed, None if rewritten is None else rewritten - removed)


def _by_marking(
    table: DeltaReader, rows: Frame, keys: Keys, files: Sequence[DataFile], staging: Path
) -> KeyReplacement:
    listed = trees.call("collect_list", trees.column(ROW_POSITION, "old"))
    touched = _touched(table, rows.schema, keys, files, listed)
    marked = mark_rows(table, touched, staging)
    ranges = key_slices(table.select(keys.within), keys.frame.schema.names[0], table.lake.engine.slice_rows)
    slices = sliced(table.lake, rows, _joined(table, ranges, rows))
    return KeyReplacement(list(touched), marked, slices, sum(map(len, touched.values())), 0)


def mark_rows(table: DeltaReader, positions: Mapping[DataFile, Sequence[int]], staging: Path) -> list[DataFile]:
    """The files with these rows added to their deletion vectors, less the files that have no row left."""
    from pyroaring import BitMap64

    deleted = {file: table.log.deleted(file) | BitMap64(more) for file, more in positions.items()}
    left = {file: bitmap for file, bitmap in deleted.items() if len(bitmap) != file.stored_rows}
    descriptors = vectors.write(list(left.values()), staging)
    return [file.with_vector(one, RowMask(left[file])) for file, one in zip(left, descriptors, strict=True)]


def _joined(table: DeltaReader, ranges: Sequence[Range | None], rows: Frame) -> Sequence[Range | None]:
    """The table's key ranges, with neighbours joined until each is likely to get enough of the new rows.

    New rows are kept apart by these, or every later load would read all of them for each range.
    """
    given = list(filter(None, ranges))
    if not given or not rows.is_materialized:
        return [None]
    files = max(table.lake.engine.count(rows) // LEAST_SLICE_ROWS, 1)
    step = -(-len(given) // files)
    starts = given[::step]
    joined = [replace(range_, below=following.low) for range_, following in pairwise(starts)]
    return [*joined, replace(starts[-1], below=None)] if joined else [None]
