"""Checksums of the rows below a cursor's floor, for a bounded number of ranges of their values.

Each row has two hashes: its identity is that of its key and value, and its content that of all its columns. A range
holds their sums, which depend on no order and can be added up. So a row that comes cannot hide behind one that goes.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlglot import exp

from millpond.engines import Engine, Frame, trees

VALUE = "_mp_value"
IDENTITY = "_mp_identity"
CONTENT = "_mp_content"
MOST_RANGES = 128
"""SQL Server nests CASE ten deep, and so many take seven."""
_NUMBER = "_mp_number"
_MODULUS = 2**32


class Checksum(NamedTuple):
    """Stands for the rows of one range."""

    rows: int = 0
    content: int = 0
    identity: int = 0
    witness: int = 0
    """The content of one of the rows, by which to tell whether the table was filled anew."""

    def plus(self, other: Checksum) -> Checksum:
        identity = (self.identity + other.identity) % _MODULUS
        content = (self.content + other.content) % _MODULUS
        return Checksum(self.rows + other.rows, content, identity, (self if self.rows else other).witness)

    def has_same_keys(self, other: Checksum) -> bool:
        return self.rows == other.rows and self.identity == other.identity

    def has_same_rows(self, other: Checksum) -> bool:
        return self.rows == other.rows and self.content == other.content


class Ranges(NamedTuple):
    """Ranges that cover all values, numbered from 0."""

    edges: Sequence[Any] = ()
    """The least value of each range but the first, in order."""
    checksums: Sequence[Checksum] = (Checksum(),)

    @classmethod
    def from_json(cls, stored: Mapping[str, str], parse: Callable[[str], Any]) -> Ranges:
        by_edge = {parse(edge) if edge else None: text for edge, text in stored.items()}
        edges = sorted(edge for edge in by_edge if edge is not None)
        return cls(edges, [Checksum(*(int(part, 16) for part in by_edge[edge].split())) for edge in (None, *edges)])

    def to_json(self, spell: Callable[[Any], Any]) -> dict[str, str]:
        texts = (" ".join(f"{part:x}" for part in checksum) for checksum in self.checksums)
        return dict(zip(["", *map(spell, self.edges)], texts, strict=True))

    def number(self, branch: Callable[[Any, Any, Any], Any], leaf: Callable[[int], Any]) -> Any:
        """An expression for the range of a row, as a binary search. `branch` takes an edge, then below and above."""

        def among(first: int, last: int) -> Any:
            if first == last:
                return leaf(first)
            middle = (first + last) // 2
            return branch(self.edges[middle], among(first, middle), among(middle + 1, last))

        return among(0, len(self.edges))

    def _engine_number(self, column: str = VALUE) -> trees.Node:
        def branch(edge: Any, below: trees.Node, above: trees.Node) -> trees.Node:
            return trees.when(exp.LT(this=trees.column(column), expression=trees.literal(edge)), below, above)

        number: trees.Node = self.number(branch, trees.literal)
        return number

    def inside(self, engine: Engine, rows: Frame, numbers: Collection[int]) -> Frame:
        """The rows of some ranges."""
        if not numbers or len(numbers) == len(self.checksums):
            return rows if numbers else engine.empty(rows.schema)
        return engine.select(rows, where=self.holds(VALUE, numbers))

    def holds(self, column: str, numbers: Collection[int]) -> trees.Node:
        """Whether the value of a column is in one of some ranges."""
        return exp.In(this=self._engine_number(column), expressions=[*map(trees.literal, numbers)])

    def measure(self, engine: Engine, rows: Frame, more: Iterable[Sequence[Any]] = ()) -> list[Checksum]:
        """The checksum of these rows in each range. `more` are a range's number, a count and a content to add."""
        found = list(more)
        if engine.count(rows):
            number = trees.named(self._engine_number(), _NUMBER)
            hashes = engine.select(rows, number, trees.column(IDENTITY), trees.column(CONTENT))
            sums = [trees.call("sum", trees.column(name)) for name in (CONTENT, IDENTITY)]
            witness = trees.call("min", trees.column(CONTENT))
            query = trees.select(hashes, trees.column(_NUMBER), trees.count_all(), *sums, witness)
            found += engine.rows(engine.derive(query.group_by(trees.column(_NUMBER), copy=False), hashes))
        checksums = [Checksum()] * len(self.checksums)
        for place, *parts in found:
            checksums[int(place)] = checksums[int(place)].plus(Checksum(*map(int, parts)))
        return checksums

    def with_rows(self, engine: Engine, rows: Frame, replaced: Collection[int], floor: Any) -> Ranges:
        """These rows are all that the `replaced` ranges hold now, and those that have been passed since `floor`."""
        kept = [Checksum() if number in replaced else one for number, one in enumerate(self.checksums)]
        if not (count := engine.count(rows)):
            return Ranges(self.edges, kept)
        step = max(1, (count + sum(one.rows for one in kept)) // MOST_RANGES)
        by_edge = dict(zip([None, *self.edges], kept, strict=True))
        for edge in _every_nth_value(engine, rows, step):
            # A checksum cannot be split, so no edge may fall among rows that were not read.
            if floor is None or edge >= floor or bisect_right(self.edges, edge) in replaced:
                by_edge.setdefault(edge, Checksum())
        edges = sorted(edge for edge in by_edge if edge is not None)
        finer = Ranges(edges, [by_edge[edge] for edge in (None, *edges)])
        return _joined(edges, list(map(Checksum.plus, finer.checksums, finer.measure(engine, rows))))


def _every_nth_value(engine: Engine, rows: Frame, step: int) -> list[Any]:
    order = exp.Order(expressions=[exp.Ordered(this=trees.column(VALUE), nulls_first=True)])
    position = exp.Window(this=trees.call("row_number"), order=order)
    numbered = engine.select(rows, trees.column(VALUE), trees.named(position, _NUMBER))
    remainder = exp.Mod(this=trees.column(_NUMBER), expression=trees.literal(step))
    is_nth = exp.EQ(this=remainder, expression=trees.literal(1 % step))
    values = [value for (value,) in engine.rows(engine.select(numbered, trees.column(VALUE), where=is_nth))]
    # Every database agrees with the engine on whole seconds. The empty text names the first range.
    return [value.replace(microsecond=0) if isinstance(value, datetime) else value for value in values if value != ""]


def _joined(edges: list[Any], checksums: list[Checksum]) -> Ranges:
    """Joins the smallest neighbours until few enough ranges are left."""
    while len(checksums) > MOST_RANGES:
        place = min(range(len(edges)), key=lambda place: checksums[place].rows + checksums[place + 1].rows)
        checksums[place] = checksums[place].plus(checksums.pop(place + 1))
        del edges[place]
    return Ranges(edges, checksums)
