"""Traces a column of a plan back to a formula over the columns of one input."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection

from millpond.sql.logical.formulas import Attribute, Computation, Formula, is_coalesce
from millpond.sql.logical.operators import Joining, LogicalPlan, Projection, RowFilter

_LARGEST_FORMULA = 200
_DEEPEST_NESTING = 60


class KeyFinder:
    """Proposes the keys by which to slice an input. It may be wrong: only the proof tells."""

    def __init__(self, plan: LogicalPlan, input_id: str, columns: Collection[str]) -> None:
        self._input_id = input_id
        self._columns = {name.lower() for name in columns}
        self._found: dict[Formula, Formula | None] = {}
        self._links: dict[Formula, list[Formula]] = {}
        for operator in plan.operators:
            if isinstance(operator, Projection):
                self._link_definitions(operator)
            elif isinstance(operator, Joining | RowFilter):
                for first, second in operator.equalities:
                    if first.sources and second.sources:
                        self._links.setdefault(first, []).append(second)
                        self._links.setdefault(second, []).append(first)

    def key_for(self, formula: Formula, depth: int = 0) -> Formula | None:
        """A deterministic function of the input's given columns that the formula seems to hold."""
        if formula not in self._found:
            self._found[formula] = None  # Equalities may lead back to it.
            self._found[formula] = self._search(formula, depth) if depth < _DEEPEST_NESTING else None
        return self._found[formula]

    def _link_definitions(self, operator: Projection) -> None:
        own = [index for index, child in enumerate(operator.children) if self._input_id in child.inputs]
        for column in operator.columns:
            self._links[column] = [column.operands[index] for index in own] or list(column.operands)

    def _search(self, start: Formula, depth: int) -> Formula | None:
        pending = deque([start])
        seen = {start}
        while pending:
            formula = pending.popleft()
            if key := self._expressed(formula, depth):
                return key
            linked = [one for one in self._links.get(formula, ()) if one not in seen]
            seen.update(linked)
            pending += linked
        return None

    def _expressed(self, formula: Formula, depth: int) -> Formula | None:
        if isinstance(formula, Attribute) and formula.source:
            is_given = formula.source.input_id == self._input_id and formula.source.name in self._columns
            return formula if is_given else None
        if not isinstance(formula, Computation):
            return None
        operands = []
        for operand in formula.operands:
            if not (key := self.key_for(operand, depth + 1)):
                return None
            operands.append(key)
        if is_coalesce(formula) and operands[0] == operands[1]:  # The key of a full join.
            return operands[0]
        found = formula.over(operands)
        return found if found.size <= _LARGEST_FORMULA else None
