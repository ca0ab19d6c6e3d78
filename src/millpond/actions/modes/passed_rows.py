"""Decides which of the rows that the cursor of a database or an API has passed an action must still be given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.actions.modes.base import Choice
from millpond.actions.modes.comparison import Doubt
from millpond.actions.modes.corrections import Corrections, merging_hint
from millpond.actions.modes.known_rows import KnownRows
from millpond.actions.modes.late_rows import LateRows
from millpond.actions.step import Step
from millpond.diagnostics import DataError, Diagnostic, Origin, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame
from millpond.stores.rows.difference import minus
from millpond.stores.tracking.passed import PassedRowsError


@dataclass(frozen=True)
class CatchUp:
    """Compares what the input has reported with the outputs of an action."""

    step: Step
    action: Runnable
    id_: str
    error: PassedRowsError
    origin: Origin | None
    ignores_corrections: bool
    known: KnownRows

    def rows(self, choice: Choice) -> Frame:
        """The input's new rows, and those below its cursor that the outputs lack. Raises if they cannot be told."""
        passed = self.error.passed
        engine = self.step.engine
        appends = self.action.appends_any(self.step.lake)
        pieces = [passed.rest.rows]
        for found in self._for_append() if appends else self._for_keyed_write():
            if not isinstance(found, Doubt):
                pieces += [found] if found else []
            elif self.step.accepts_changes or (passed.is_first_check and not passed.has_restarted):
                message = f"the rows that the cursor of '{self.id_}' has passed count as loaded, though {found.reason}"
                choice.warnings.append(Diagnostic(message, self.origin, severity="warning"))
            else:
                raise self._refusal(found) from self.error
        rows = engine.materialize(engine.union(pieces))
        if not (appends and passed.changed) or self.ignores_corrections:
            return rows
        try:
            rows = self._with_never_appended(rows)
            choice.warnings += self._refuse_corrections(rows)
        except DataError as error:
            if not (self.step.accepts_changes or passed.is_first_check):
                raise self._refusal(Doubt(f"one of them fails: {error.diagnostics[0].message}")) from error
        return rows

    def _with_never_appended(self, rows: Frame) -> Frame:
        """An update can get a row through a filter or a constraint that has kept it out so far."""
        engine = self.step.engine
        if not (updated := self.error.passed.updated) or self.error.passed.has_restarted:
            return rows
        found = self._compared(self._left_out(updated, rows), has_corrections=True)
        return engine.materialize(engine.union([rows, found])) if isinstance(found, Frame) else rows

    def _left_out(self, rows: Frame | None, *others: Frame | None) -> Frame | None:
        engine = self.step.engine
        rest = rows and engine.materialize(minus(engine, rows, engine.union([*filter(None, others)])))
        return rest if rest and engine.count(rest) else None

    def _refuse_corrections(self, taken: Frame) -> list[Diagnostic]:
        """A row that an output has in another state may as well be a new row with an old id."""
        passed = self.error.passed
        if not (suspects := self._left_out(passed.changed, taken, passed.unchanged)):
            return []
        return Corrections(self._late(suspects), self.known, self.origin, is_first_check=passed.is_first_check).refuse()

    @property
    def _has_restarted(self) -> bool:
        return self.error.passed.has_restarted and not self.step.accepts_changes

    def _for_append(self) -> list[Frame | Doubt | None]:
        passed = self.error.passed
        found: list[Frame | Doubt | None] = [passed.late]
        if self._has_restarted:
            found.append(self._compared(passed.changed, trusts_keys=False))
            if isinstance(found[-1], Doubt):
                return [Doubt("they may be updates of loaded rows")]
        else:
            found.append(self._compared(passed.doubtful, passed.gained, self.known, scope=passed.scope))
        if passed.reused and self.action.recursive_inputs:
            return [*found, passed.reused]
        return [*found, passed.reused and self._reused(passed.reused)]

    def _reused(self, rows: Frame) -> Frame | Doubt | None:
        """If the outputs have all of these rows, they were put back. If they have none, the rows are new."""
        lacking = self._compared(rows, trusts_keys=False, has_updates=False)
        if not isinstance(lacking, Frame) or self.step.accepts_changes or not (rest := self._left_out(rows, lacking)):
            return lacking
        output = self.action.main_output(self.step.lake)
        if count := self.step.engine.count(self._late(rest).made[output]):
            message = (
                f"cannot tell which rows are new: '{self.id_}' has ids again that it had lost, and '{output}' has"
                f" {counted(count, 'such row')} with the same values, but not the others"
            )
            hint = (
                "if those rows were put back, run with --accept-changes to append only the others;"
                " or, to keep only what the source has now, run with --full-refresh --force"
            )
            raise RunError(message, self.origin, hint) from self.error
        return lacking

    def _for_keyed_write(self) -> list[Frame | Doubt | None]:
        """Also for overwritten partitions, and for outputs that are computed anew."""
        passed = self.error.passed
        mode = self.action.mode
        if mode and mode.recomputes:
            return [passed.changed, passed.reused, passed.late]
        late: Frame | Doubt | None = passed.late
        if passed.late and self._replaces_by_key:
            late = self._late(passed.late, neighbours=passed.neighbours).not_overtaken()
        return [self._compared(passed.changed), passed.reused, late]

    @property
    def _replaces_by_key(self) -> bool:
        """Whether a row takes the place of the stored one of its key, with no condition of the project's."""
        action = self.action
        has_condition = getattr(getattr(action, "save_mode_options", None), "update_condition", None)
        is_replaced = action.replaces(self.step.lake.store(action.main_output(self.step.lake)))
        return not (action.recursive_inputs or has_condition) and (action.keeps_history or not is_replaced)

    def _compared(
        self, rows: Frame | None, gained: int | None = None, known: KnownRows | None = None, **facts: Any
    ) -> Frame | Doubt | None:
        """Those of these rows that the outputs lack. `facts` are further fields of `LateRows`."""
        if not rows:
            return None
        if self.action.recursive_inputs:
            return Doubt("the action reads its own output, so none can be compared")
        return self._late(rows, gained, **facts).find(known)

    def _late(self, rows: Frame, gained: int | None = None, **facts: Any) -> LateRows:
        passed = self.error.passed
        column = passed.value.name if isinstance(passed.value, exp.Column) else ""
        facts |= {"input_id": self.id_, "unique": passed.key, "value": None if column else passed.value}
        return LateRows(
            self.step, self.action, column, rows, None, gained, ignores_random=True, ignores_constants=True, **facts
        )

    def _refusal(self, doubt: Doubt) -> RunError:
        message = f"cannot tell which rows are new: {self.error.diagnostics[0].message}, and {doubt.reason}"
        output = self.step.lake.store(self.action.main_output(self.step.lake))
        ways = ["to keep only what the source has now, run with --full-refresh --force"]
        if doubt.hint or not self.action.recursive_inputs:
            ways[:0] = [doubt.hint] if doubt.hint else merging_hint(output, self._late(self.error.passed.rest.rows))
        if self._has_restarted:
            ways.append("if the rows were only updated, run with --accept-changes")
        else:
            if not (doubt.hint or self.error.passed.key) and self.action.appends_any(self.step.lake):
                ways.insert(0, f"give '{self.id_}' a primaryKey and run with --accept-changes")
            ways.append("if no row came late, run with --accept-changes")
            if doubt.hint and self.action.appends_any(self.step.lake):
                ways.append(f"if none ever does, set verifyPassedRows = false on '{self.id_}'")
        return RunError(message, self.origin, "; or, ".join(ways))
