"""How the rows that are to be erased are recognised in one data object, and in those next to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product

from sqlglot import exp

from millpond.diagnostics import MillpondError
from millpond.engines import Engine, Frame, trees
from millpond.stores.rows.difference import matched, unmatched

_MOST_SPELLINGS = 64
_LITERAL_COMPARISONS = (exp.EQ, exp.NullSafeEQ, exp.In)

Spellings = Mapping[str, Sequence[trees.Node]]
"""By the lower-case name of a column, the expressions that give its value in another data object."""


@dataclass
class Clues:
    """A row is to be erased if it meets one of the conditions, or has one of the values."""

    conditions: list[trees.Node] = field(default_factory=list)
    values: dict[tuple[str, ...], Frame] = field(default_factory=dict)
    """By the lower-case names of some columns, rows of those columns. None of the frames is empty."""

    def __bool__(self) -> bool:
        return bool(self.conditions or self.values)

    @property
    def columns(self) -> set[str]:
        return {name for names in (*self.values, *map(columns_in, self.conditions)) for name in names}

    def add_values(self, engine: Engine, rows: Frame, names: Sequence[str]) -> None:
        """Adds the values that these columns have in some rows."""
        columns = tuple(sorted(name.lower() for name in names))
        frames = [engine.select(rows, *map(trees.column, columns))]
        if columns in self.values:
            frames.append(self.values[columns])
        united = engine.union(frames)
        found = engine.materialize(engine.derive(trees.select(united).distinct(copy=False), united))
        if engine.count(found):
            self.values[columns] = found

    def settle(self, engine: Engine, rows: Frame) -> None:
        """Adds the values of the rows that meet the conditions, so that the values alone tell these rows."""
        for condition in self.conditions:
            self.add_values(engine, engine.select(rows, where=condition.copy()), columns_in(condition))

    def having(self, engine: Engine, rows: Frame, columns: tuple[str, ...]) -> Frame:
        """The rows that have one of the values of these columns."""
        return matched(engine, rows, self.values[columns], columns)

    def others(self, engine: Engine, rows: Frame) -> Frame:
        """The rows that have none of the values."""
        for columns, values in self.values.items():
            rows = unmatched(engine, rows, values, columns)
        return rows


def columns_in(expression: trees.Node) -> list[str]:
    """The lower-case names of the columns that an expression reads. Of a struct's field, that is the struct."""
    return sorted({column.parts[0].name.lower() for column in expression.find_all(exp.Column)})


def respelled(condition: trees.Node, spellings: Spellings) -> Iterator[trees.Node]:
    """A condition over the columns of another data object, in each way in which all of its columns are there."""
    names = columns_in(condition)
    for choice in choices(names, spellings):
        by_name = dict(zip(names, choice, strict=True))
        copy = exp.Paren(this=condition.copy())
        for column in list(copy.find_all(exp.Column)):
            first, *fields = column.parts
            value: trees.Node = exp.Paren(this=by_name[first.name.lower()].copy())
            for name in fields:
                value = trees.member(value, name.name)
            column.replace(value)
        yield copy


def choices(names: Sequence[str], spellings: Spellings) -> Iterator[tuple[trees.Node, ...]]:
    """Each way to choose an expression for every one of these columns."""
    return islice(product(*(spellings.get(name, ()) for name in names)), _MOST_SPELLINGS)


def named_values(engine: Engine, condition: trees.Node, rows: Frame) -> Frame | None:
    """The values that a condition over one column spells out, which hold also where no row has them any more."""
    names = columns_in(condition)
    comparisons = condition.find_all(*_LITERAL_COMPARISONS)
    literals = [one for node in comparisons for one in node.iter_expressions() if isinstance(one, exp.Literal)]
    if len(names) != 1 or not literals or not (column := rows.schema.find(names[0])):
        return None
    array = trees.call("array", *(trees.try_cast(one.copy(), column.type) for one in literals))
    with suppress(MillpondError):
        candidates = engine.derive(exp.select(trees.named(trees.call("explode", array), column.name)))
        is_value = trees.not_(trees.is_null(trees.column(column.name)))
        return engine.select(candidates, where=trees.all_of([is_value, condition.copy()]))
    return None
