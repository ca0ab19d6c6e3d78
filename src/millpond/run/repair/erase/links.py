"""Which columns of an action's output hold the columns of an input, as far as its queries show it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlglot import exp

from millpond.actions.base import Runnable, Step
from millpond.actions.context import RunContext
from millpond.engines import trees
from millpond.run.plan.locality import locality_of
from millpond.run.plan.tracing import input_columns
from millpond.run.repair.erase.clues import Spellings, columns_in
from millpond.sql import types as t
from millpond.sql.logical.formulas import Attribute, Formula
from millpond.stores.store import Lake

_KEEP_PEOPLE_APART = {"lower", "lcase", "upper", "ucase", "trim", "ltrim", "rtrim", "md5", "sha", "sha1", "sha2"}
"""Functions whose result still belongs to one person. Another, such as the domain of an address, may be shared."""


@dataclass(frozen=True)
class ColumnLink:
    """The columns of an output that each follow from one row of an input."""

    expressions: Mapping[str, trees.Node]
    """By the lower-case name of the output's column, an expression over the input's."""
    input_schema: t.Schema

    @classmethod
    def by_name(cls, input_schema: t.Schema, output_schema: t.Schema) -> ColumnLink:
        """For rows that are passed on as they are, as to a quarantine."""
        names = (name.lower() for name in output_schema.names if input_schema.find(name))
        return cls({name: trees.column(name) for name in names}, input_schema)

    @property
    def copies(self) -> Spellings:
        """For each column of the input, the output's columns that hold it unchanged."""
        found = defaultdict(list)
        for name, expression in self.expressions.items():
            if isinstance(expression, exp.Column):
                found[expression.name.lower()].append(trees.column(name))
        return found

    @property
    def identifying(self) -> Spellings:
        """For each column of the input, the output's columns that tell people apart as well as it does."""
        found = defaultdict(list)
        for name, expression in self.expressions.items():
            if len(read := columns_in(expression)) == 1 and self._keeps_apart(expression):
                found[read[0]].append(trees.column(name))
        return found

    def _keeps_apart(self, node: trees.Node) -> bool:
        if isinstance(node, exp.Column | exp.Literal):
            return True
        if isinstance(node, exp.Cast):
            is_to_text = node.to.is_type(*exp.DataType.TEXT_TYPES) or str(node.to.args.get("kind")) == str(t.STRING)
            source = self.input_schema.find(node.this.name) if isinstance(node.this, exp.Column) else None
            is_from_whole = bool(source and source.type in (t.STRING, *t.INTEGERS))
            return (is_to_text or is_from_whole) and self._keeps_apart(node.this)
        if isinstance(node, exp.Anonymous):
            return node.name.lower() in _KEEP_PEOPLE_APART and all(map(self._keeps_apart, node.expressions))
        is_harmless = isinstance(node, exp.Paren) or node.key in _KEEP_PEOPLE_APART
        return is_harmless and all(map(self._keeps_apart, node.iter_expressions()))


def link_of(
    lake: Lake, action: Runnable, input_: str, output: str, columns: t.Schema, reached: Collection[str] | None = None
) -> ColumnLink | None:
    """The link from an input to those of the output's `columns` that hold it. None if the action cannot be looked into.

    Given the `reached` data objects, it leaves out a column that a union also fills from others, whose ids may
    mean somebody else.
    """
    step = Step(lake, action, RunContext(lake.now), preview=True)
    if not action.stages_outputs or not (schema := input_columns(step, action, input_)):
        return None
    if action.needs_of_inputs != "read rows":
        return None
    if output in action.quarantine_ids:
        return ColumnLink.by_name(schema, columns)
    locality = locality_of(step, action, output)
    if locality.is_opaque:
        return None
    keys = locality.row_keys(input_, columns.names)
    if reached is not None:
        plan = locality.traced.plan
        keys = {name: key for name, key in keys.items() if not _is_mixed(plan.column(name), reached)}
    return ColumnLink({name.lower(): key for name, key in keys.items()}, schema)


def _is_mixed(formula: Formula | None, reached: Collection[str]) -> bool:
    parts = formula.parts(through_attributes=True) if formula else ()
    branches = (
        one for part in parts if isinstance(part, Attribute) and len(part.operands) > 1 for one in part.operands
    )
    return any(one.sources and not any(source.input_id in reached for source in one.sources) for one in branches)
