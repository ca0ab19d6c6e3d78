"""Conditions that every row has to meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlglot import exp

from millpond.diagnostics import Diagnostic
from millpond.diagnostics.wording import counted
from millpond.engines import Engine, Frame, trees
from millpond.model import Settings
from millpond.quality import terms
from millpond.quality.showing import listing, sample

REASON = "dl_quarantine_reason"
TIME = "dl_ts_quarantined"


class Constraint(Settings):
    """A condition on each row. A row for which it is false fails the write, or goes to a quarantine. Null passes."""

    ignored_settings = "description error_msg_cols quarantine_id"
    sql_settings = "expression"

    name: str
    """Its name in messages, and the reason in a quarantine."""
    expression: str
    """A Spark SQL condition over the row."""
    description: str | None = None
    """Why it has to hold."""
    error_msg_cols: tuple[str, ...] = ()
    """Columns to show of a bad row, beside the primary key and those in the expression."""
    quarantine_id: str | None = None
    """A data object that takes the bad rows, with the reason, so that the others are written."""

    def is_broken(self) -> trees.Node:
        """The condition for a row that breaks the constraint."""
        return trees.is_false(terms.expression(self.text_of("expression")))

    def bad_rows(self, engine: Engine, rows: Frame) -> Frame:
        """Plans the rows that break the constraint. Raises if its SQL or a column's name is wrong."""
        bad = engine.select(rows, where=self.is_broken())
        bad.origin = self.origin_of("expression")
        terms.require_columns(self, "error_msg_cols", rows, "column")
        return bad

    def failures(self, engine: Engine, rows: Frame, id_: str, key: Sequence[str]) -> Iterator[Diagnostic]:
        """Runs the check, and gives a diagnostic with a sample of the bad rows if there are any."""
        used = [column.parts[0].name for column in self.is_broken().find_all(exp.Column)]
        others = () if key or self.error_msg_cols else rows.schema.names
        count, lines = sample(engine, self.bad_rows(engine, rows), [*key, *self.error_msg_cols, *used, *others])
        if count:
            why = f" ({self.description})" if self.description else ""
            verb = "breaks" if count == 1 else "break"
            message = f"{counted(count)} of '{id_}' {verb} the constraint '{self.name}'{why}:{listing(count, lines)}"
            yield self.problem("expression", message, "correct the data, or set such rows aside with quarantineId")


def any_broken(constraints: Sequence[Constraint], exempt: trees.Node | None = None) -> trees.Node:
    """A condition, never null, for the rows that break a constraint and are not `exempt`."""
    broken = trees.any_of(constraint.is_broken() for constraint in constraints)
    return broken if exempt is None else trees.all_of([broken, trees.not_(trees.is_true(exempt.copy()))])


def with_reasons(engine: Engine, bad: Frame, constraints: Sequence[Constraint]) -> Frame:
    """Rows as a quarantine stores them."""
    names = (trees.when(constraint.is_broken(), trees.literal(constraint.name)) for constraint in constraints)
    own = {REASON: trees.call("concat_ws", trees.literal("; "), *names), TIME: trees.literal(engine.session.now)}
    kept = (trees.column(name) for name in bad.schema.names if name.lower() not in own)  # They may be here again.
    return engine.select(bad, *kept, *(trees.named(value, name) for name, value in own.items()))
