"""Splits rows into the key ranges in which a large table is stored."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.stores.files.writes import by_folder
from millpond.stores.partitions import folder_of
from millpond.stores.selection import Range, spanning
from millpond.stores.store import Lake

_SLICE = "_mp_slice"
_FEW_RANGES = 5
"""Reading rows this often costs about as much as writing them once."""
_SAMPLE_ROWS = 2048


def sliced(lake: Lake, rows: Frame, ranges: Sequence[Range | None]) -> list[Frame]:
    """The materialized rows of each range. The ranges follow one another, and the first also takes null."""
    engine = lake.engine
    if not (given := list(filter(None, ranges))):
        return [rows]
    if len(given) > _FEW_RANGES and engine.count(rows) > (engine.slice_rows or 0) and _is_shuffled(engine, rows, given):
        return _dealt(lake, rows, given)
    return [engine.select(rows, where=range_.condition()) for range_ in given]


def _is_shuffled(engine: Engine, rows: Frame, ranges: Sequence[Range]) -> bool:
    """If so, statistics skip nothing, and each range would read all rows."""
    first = trees.select(rows, trees.column(ranges[0].column)).limit(_SAMPLE_ROWS, copy=False)
    spans = spanning(engine, engine.derive(first, rows)) or ()
    return sum(range_.overlaps(span.low, span.high) for span in spans for range_ in ranges) > 2


def _dealt(lake: Lake, rows: Frame, ranges: Sequence[Range]) -> list[Frame]:
    def number(first: int, end: int) -> trees.Node:
        if end - first == 1:
            return trees.literal(str(first))
        middle = (first + end) // 2
        is_later = trees.column(ranges[middle].column) >= trees.literal(ranges[middle].low)
        return trees.when(is_later, number(middle, end), number(first, middle))

    numbered = lake.engine.select(rows, exp.Star(), trees.named(number(0, len(ranges)), _SLICE))
    frames = by_folder(lake, numbered, [_SLICE])
    nothing = lake.engine.empty(rows.schema)
    return [frames.get(folder_of({_SLICE: str(index)}, [_SLICE]), nothing) for index in range(len(ranges))]
