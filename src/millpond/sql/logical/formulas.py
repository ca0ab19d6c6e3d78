"""The values in a logical plan, with every name resolved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

from sqlglot import exp

from millpond.sql import trees
from millpond.sql import types as t

_MOST_SPELLINGS = 32
_OPERAND = object()


class InputColumn(NamedTuple):
    """A column of one of a plan's inputs."""

    input_id: str
    name: str
    """In lower case."""


class Formula:
    """A value of each row. Two formulas are equal only if they are sure to give the same value."""

    def __init__(self, type_: t.DataType | None, operands: Sequence[Formula] = ()) -> None:
        self.type = type_
        """None for a part of an expression, such as the type in a cast."""
        self.operands = tuple(operands)
        """What it is computed from."""
        self.sources: frozenset[InputColumn] = frozenset().union(*[one.sources for one in operands])
        """The input columns that it is computed from, at any depth."""
        self.facts: frozenset[RunFact] = frozenset().union(*[one.facts for one in operands])
        """The readings of the clock and of the run that it is computed from."""
        self.is_uniform = False
        """Whether it is made from constants and facts of the run alone."""
        self.is_volatile: bool = any(one.is_volatile for one in operands)
        """Whether computing it again may give another value."""

    @property
    def is_plain(self) -> bool:
        """Whether no row's value mixes a fact of the run with data."""
        return self.is_uniform or not self.facts

    def parts(self, *, through_attributes: bool = False) -> set[Formula]:
        """This formula and all that it is computed from, within its own query or down to the inputs."""
        found = {self}
        pending = [self]
        while pending:
            formula = pending.pop()
            if through_attributes or not isinstance(formula, Attribute):
                pending += set(formula.operands) - found
                found.update(formula.operands)
        return found


class Attribute(Formula):
    """A column that an operator brings in. Its operands are what it holds in each branch of a union."""

    def __init__(
        self, type_: t.DataType | None, definitions: Sequence[Formula] = (), source: InputColumn | None = None
    ) -> None:
        super().__init__(type_, definitions)
        self.source = source
        """Set for the column of an input."""
        if source:
            self.sources = frozenset({source})
        self.is_uniform = bool(definitions) and all(one.is_uniform for one in definitions)
        self._is_plain = all(one.is_plain for one in definitions)

    @property
    def is_plain(self) -> bool:
        return self._is_plain


class RunFact(Formula):
    """One reading of the clock, or of facts of the run such as `runId`."""

    def __init__(self, type_: t.DataType | None, names: frozenset[str]) -> None:
        super().__init__(type_)
        self.names = names
        self.facts = frozenset({self})
        self.is_uniform = True


class OpaqueValue(Formula):
    """A value of which only the operands are known, such as that of an aggregate or of a user's function."""

    def __init__(
        self, type_: t.DataType | None, operands: Sequence[Formula] = (), function: str = "", *, volatile: bool = False
    ) -> None:
        super().__init__(type_, operands)
        self.function = function
        self.is_volatile |= volatile


class Computation(Formula):
    """A constant, or a deterministic function of its operands."""

    def __init__(self, type_: t.DataType | None, shape: tuple[Any, ...], operands: Sequence[Formula]) -> None:
        super().__init__(type_, operands)
        self.shape = shape
        """The class and the arguments of its node, with a placeholder for each operand."""
        self.is_uniform = all(one.is_uniform for one in operands)
        self.size: int = 1 + sum(one.size if isinstance(one, Computation) else 1 for one in operands)
        self._hash = hash((shape, self.operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Computation) and self._hash == other._hash and self.shape == other.shape
        return is_alike and isinstance(other, Computation) and self.operands == other.operands

    def over(self, operands: Sequence[Formula]) -> Computation:
        """The same function of other operands."""
        return Computation(self.type, self.shape, operands)


def children_of(node: exp.Expr) -> list[exp.Expr]:
    """The nodes directly below this one, in the order in which `shape_of` leaves room for them."""
    values = (node.args[key] for key in sorted(node.args))
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, exp.Expr)]


def shape_of(node: exp.Expr) -> tuple[Any, ...]:
    """All that a node says, apart from its children."""

    def shaped(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(shaped, value))
        return _OPERAND if isinstance(value, exp.Expr) else value

    arguments = {key: shaped(value) for key, value in node.args.items() if value is not None and value != []}
    if isinstance(node, exp.Anonymous) and isinstance(node.this, str):
        arguments["this"] = node.this.lower()
    return (type(node), *sorted(arguments.items()))


def tree_of(formula: Formula, columns: Mapping[Any, exp.Expr] = {}) -> exp.Expr:
    """The Spark SQL of a computation over the columns of one input, or over the formulas that `columns` stand for."""
    if formula in columns:
        return columns[formula].copy()
    if isinstance(formula, Attribute) and formula.source:
        return trees.column(formula.source.name)
    assert isinstance(formula, Computation)
    operands = (tree_of(operand, columns) for operand in formula.operands)

    def filled(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(filled, value))
        return next(operands) if value is _OPERAND else value

    kind, *arguments = formula.shape
    node: exp.Expr = kind(**{key: filled(value) for key, value in arguments})
    return node


def coalesced(first: Formula, second: Formula) -> Computation:
    return Computation(first.type, _COALESCE, (first, second))


def is_coalesce(formula: Formula) -> bool:
    return isinstance(formula, Computation) and formula.shape == _COALESCE


def converted(formula: Formula, type_: t.DataType) -> Formula:
    """The formula as a column of a set operation holds it."""
    if formula.type == type_:
        return formula
    if t.UNKNOWN in (type_, formula.type):
        return OpaqueValue(type_, [formula])
    cast = trees.cast(exp.Null(), type_)
    return Computation(type_, shape_of(cast), (formula, Computation(None, shape_of(cast.args["to"]), ())))


def has_exact_equality(type_: t.DataType | None) -> bool:
    """Whether values of the type can be compared, and equal ones are the same. That is not so for 0.0 and -0.0."""
    if type_ is None or "map<" in str(type_):
        return False
    return not any(t.holds(type_, inexact) for inexact in (t.UNKNOWN, t.FLOAT, t.DOUBLE))


def is_determined(formula: Formula, keys: frozenset[Formula]) -> bool:
    """Whether rows that agree in the keys agree in this formula too."""
    if formula in keys:
        return True
    return isinstance(formula, Computation) and all(is_determined(one, keys) for one in formula.operands)


def spellings(formula: Formula, equals: Mapping[Formula, Sequence[Formula]], *, keep: bool) -> list[Formula]:
    """Ways to write a formula with its parts replaced by their equals. With `keep`, a column may also stay."""
    found = list(equals.get(formula, ()))
    if isinstance(formula, Computation):
        choices = [spellings(one, equals, keep=keep) for one in formula.operands]
        rewritten: Iterator[Formula] = map(formula.over, product(*choices))
        return [*found, *islice(rewritten, _MOST_SPELLINGS)]
    return [formula, *found] if keep else found


_COALESCE = shape_of(trees.call("coalesce", exp.Null(), exp.Null()))
