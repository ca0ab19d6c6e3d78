"""The relational operators of a logical plan. Each sees all columns that those below it have brought in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sqlglot import exp

from millpond.diagnostics import Origin
from millpond.sql.logical.formulas import Attribute, Formula
from millpond.sql.places import origin_of

Equality = tuple[Formula, Formula]
"""Two formulas of one type that have the same value in each row that passes a condition."""
JoinKind = Literal["inner", "left", "right", "full", "semi", "anti", "subquery"]
GroupingKind = Literal["aggregate", "distinct", "window", "limit", "set operation", "other"]


class Clause(NamedTuple):
    """The SQL that an operator stands for."""

    label: str
    """What a message calls it, such as `GROUP BY`."""
    node: exp.Expr | None = None
    fallback: Origin | None = None
    """For a node that Millpond has made."""

    @property
    def origin(self) -> Origin | None:
        return (origin_of(self.node) if self.node else None) or self.fallback


@dataclass(eq=False)
class Operator:
    """One step from rows to rows."""

    clause: Clause
    children: Sequence[Operator]

    def __post_init__(self) -> None:
        self.inputs: frozenset[str] = frozenset().union(*[child.inputs for child in self.children])
        """The ids of the inputs that it reads, at any depth."""

    @property
    def deciding(self) -> Sequence[Formula]:
        """The formulas that decide which rows it gives."""
        return ()


@dataclass(eq=False)
class InputScan(Operator):
    """The rows of an input."""

    input_id: str
    columns: Mapping[str, Attribute]
    """By lower-case name."""

    def __post_init__(self) -> None:
        self.inputs = frozenset({self.input_id})


@dataclass(eq=False)
class Projection(Operator):
    """A select list, or the UNION ALL of several. Only its own columns are seen above it."""

    columns: Sequence[Attribute]
    """Each has a definition for each child."""

    @cached_property
    def holders(self) -> list[dict[Formula, list[Formula]]]:
        """For each child, the columns that hold each of its formulas."""
        found: list[dict[Formula, list[Formula]]] = [{} for _ in self.children]
        for column in self.columns:
            for holders, definition in zip(found, column.operands, strict=True):
                holders.setdefault(definition, []).append(column)
        return found


@dataclass(eq=False)
class RowFilter(Operator):
    """Drops or repeats each row by its own values: a condition, or a generator such as `explode`."""

    conditions: Sequence[Formula]
    equalities: Sequence[Equality] = ()

    @property
    def deciding(self) -> Sequence[Formula]:
        return self.conditions


@dataclass(eq=False)
class Joining(Operator):
    """A join of its two children, or a subquery that is evaluated for each row of the first."""

    kind: JoinKind
    conditions: Sequence[Formula] = ()
    equalities: list[Equality] = field(default_factory=list)
    correlated: Operator | None = None
    """For a subquery: the rows that pass its WHERE, if it reads no others."""

    @property
    def deciding(self) -> Sequence[Formula]:
        return self.conditions


class WindowOrder(NamedTuple):
    """One key in the ORDER BY of a window."""

    formula: Formula
    is_descending: bool
    nulls_first: bool


@dataclass(eq=False)
class Regrouping(Operator):
    """Looks at several rows at once, but only at those that agree in its keys. With no keys, it looks at all."""

    kind: GroupingKind
    keys: frozenset[Formula] = frozenset()
    optional_keys: frozenset[Formula] = frozenset()
    """Those that some grouping sets leave out, and set to null."""
    results: Sequence[Formula] = ()
    """The values of its aggregates or its window function."""
    order: Sequence[Formula] = ()
    """What else decides which rows stay, such as the ORDER BY before a LIMIT."""
    sorting: Sequence[WindowOrder] = ()
    """The ORDER BY of a window."""

    @property
    def deciding(self) -> Sequence[Formula]:
        # What is the same in all rows neither splits nor orders them.
        keys = [one for one in (*self.keys, *self.optional_keys) if not one.is_uniform]
        return [*keys, *self.order]


class NamedFormula(NamedTuple):
    """A column that an expression can name."""

    name: str
    """In lower case."""
    formula: Formula
    qualifier: tuple[str, ...] = ()
    hidden: bool = False
    """The key of a USING join, which only its qualified name reaches."""


@dataclass(frozen=True, eq=False)
class LogicalPlan:
    """An operator, with the columns that it gives."""

    root: Operator
    columns: Sequence[NamedFormula]

    @cached_property
    def operators(self) -> list[Operator]:
        """All of them, each after its children."""
        ordered: dict[Operator, None] = {}
        pending = [self.root]
        while pending:
            if waiting := [child for child in pending[-1].children if child not in ordered]:
                pending += reversed(waiting)
            else:
                ordered[pending.pop()] = None
        return list(ordered)

    def column(self, name: str) -> Formula | None:
        """The column of this name, in any letter case."""
        return next((one.formula for one in self.columns if one.name == name.lower()), None)

    def driving_inputs(self) -> frozenset[str]:
        """The inputs behind the first table in the FROM clause of each branch."""
        found: dict[Operator, frozenset[str]] = {}
        for operator in self.operators:
            below = [found[child] for child in operator.children]
            if isinstance(operator, InputScan):
                found[operator] = operator.inputs
            elif isinstance(operator, Joining):
                found[operator] = below[0] or below[1]
            else:
                found[operator] = frozenset().union(*below)
        return found[self.root]

    def meeting(self, input_ids: frozenset[str]) -> Joining | None:
        """The first join in which rows of two of these inputs meet."""
        for operator in self.operators:
            is_on_both_sides = all(child.inputs & input_ids for child in operator.children)
            if isinstance(operator, Joining) and is_on_both_sides and len(operator.inputs & input_ids) > 1:
                return operator
        return None
