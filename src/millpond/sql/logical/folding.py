"""Finds the queries whose stored result can take in added rows without a look at the earlier ones."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from millpond.sql import trees
from millpond.sql import types as t
from millpond.sql.logical.formulas import (
    Computation,
    Formula,
    OpaqueValue,
    has_exact_equality,
    is_determined,
    shape_of,
    tree_of,
)
from millpond.sql.logical.operators import LogicalPlan, Operator, Projection, Regrouping, RowFilter
from millpond.sql.logical.proof import row_wise_inputs

# For each aggregate, the one that combines its results for several parts of a group.
_COMBINERS = {
    **dict.fromkeys(("sum", "count", "count_if"), "sum"),
    **dict.fromkeys(("min", "bool_and", "every"), "min"),
    **dict.fromkeys(("max", "bool_or", "any", "some"), "max"),
}
_ONE = Computation(None, shape_of(exp.Literal.number(1)), ())


class Fold(NamedTuple):
    """How the stored row of a key and the row that the query gives for the added rows make one."""

    inputs: frozenset[str]
    """The inputs of which only the added rows are read. All others are read whole."""
    keys: Sequence[str]
    """The output's columns that tell its rows apart. With none, it has one row."""
    combiners: Mapping[str, str] = {}
    """For an aggregation: the aggregate that combines each other column."""
    order: Sequence[exp.Ordered] = ()
    """For the first row of a key: the order, over the output's columns."""


def fold_of(plan: LogicalPlan, grown: Collection[str]) -> Fold | None:
    """The fold for a plan that ends in an aggregation or in the first row of each key, when these inputs grow."""
    operator, columns, conditions = _last_regrouping(plan)
    if not isinstance(operator, Regrouping) or operator.optional_keys:
        return None
    inputs = row_wise_inputs(LogicalPlan(operator.children[0], ()), grown)
    names = {formula: name for name, formula in columns.items()}
    keys = [key for key in operator.keys if not key.is_uniform]
    if not inputs or not all(key in names and has_exact_equality(key.type) for key in keys):
        return None
    fold = Fold(inputs, sorted(names[key] for key in keys))
    if operator.kind == "window":
        return _first_row(operator, fold, names, conditions)
    if operator.kind not in ("aggregate", "distinct") or conditions:
        return None
    combiners = {name: _combiner(operator, formula) for name, formula in columns.items() if name not in fold.keys}
    found = {name: combiner for name, combiner in combiners.items() if combiner}
    return fold._replace(combiners=found) if len(found) == len(combiners) else None


def _last_regrouping(plan: LogicalPlan) -> tuple[Operator, dict[str, Formula], list[Formula]]:
    """The operator below the last projections and filters, with the columns and conditions in its terms."""
    operator = plan.root
    columns = {column.name: column.formula for column in plan.columns}
    conditions: list[Formula] = []
    while isinstance(operator, Projection | RowFilter) and len(operator.children) == 1:
        if isinstance(operator, RowFilter):
            conditions += operator.conditions or [OpaqueValue(None)]
        else:
            definitions: dict[Formula, Formula] = {column: column.operands[0] for column in operator.columns}
            columns = {name: _expanded(formula, definitions) for name, formula in columns.items()}
            conditions = [_expanded(formula, definitions) for formula in conditions]
        operator = operator.children[0]
    return operator, columns, conditions


def _expanded(formula: Formula, definitions: Mapping[Formula, Formula]) -> Formula:
    if isinstance(formula, Computation):
        return formula.over([_expanded(operand, definitions) for operand in formula.operands])
    return definitions.get(formula, formula)


def _combiner(operator: Regrouping, formula: Formula) -> str | None:
    if formula.is_uniform or is_determined(formula, operator.keys):
        return "max" if has_exact_equality(formula.type) else None
    while isinstance(formula, Computation) and formula.shape[0] is exp.Cast and _keeps_value(formula):
        formula = formula.operands[0]
    if not isinstance(formula, OpaqueValue) or formula not in operator.results:
        return None
    if any(isinstance(operand, Computation) and operand.shape[0] is exp.Distinct for operand in formula.operands):
        return None
    is_of_other_type = formula.function in ("min", "max") and formula.type != formula.operands[0].type
    return None if is_of_other_type else _COMBINERS.get(formula.function)


def _keeps_value(cast: Computation) -> bool:
    """Whether a cast gives the same value or fails, as those that scripts put around an aggregate do."""
    given = cast.operands[0].type
    wanted = cast.type
    if isinstance(given, t.DecimalType) and isinstance(wanted, t.DecimalType):
        return given.scale == wanted.scale
    return given == wanted or (given in t.INTEGERS and wanted in t.INTEGERS)


def _first_row(
    window: Regrouping, fold: Fold, names: Mapping[Formula, str], conditions: Sequence[Formula]
) -> Fold | None:
    [number] = window.results
    if not isinstance(number, OpaqueValue) or number.function != "row_number":
        return None
    if not window.sorting or len(conditions) != 1 or not _is_first(conditions[0], number):
        return None
    if not all(is_determined(key.formula, frozenset(names)) for key in window.sorting):
        return None
    columns = {formula: trees.column(name) for formula, name in names.items()}
    order = [
        exp.Ordered(this=tree_of(key.formula, columns), desc=key.is_descending, nulls_first=key.nulls_first)
        for key in window.sorting
    ]
    return fold._replace(order=order)


def _is_first(condition: Formula, number: Formula) -> bool:
    if not isinstance(condition, Computation) or condition.shape[0] not in (exp.EQ, exp.LTE):
        return False
    right, left = condition.operands  # By the names of the node's arguments: `expression`, then `this`.
    return (left, right) == (number, _ONE) or (condition.shape[0] is exp.EQ and (left, right) == (_ONE, number))
