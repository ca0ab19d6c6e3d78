"""Decides which of the rows that the cursor of a database or an API has passed an action must still be given."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.actions.modes.base import Choice
from millpond.actions.modes.late_rows import Doubt, LateRows
from millpond.actions.step import Step
from millpond.diagnostics import DataError, Diagnostic, Origin, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame
from millpond.stores.rows.difference import minus, unmatched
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

    def rows(self, choice: Choice) -> Frame:
        """The input's new rows, and those below its cursor that the outputs lack. Raises if they cannot be told."""
        passed = self.error.passed
        pieces = [passed.rest.rows]
        for found in self._for_append() if self.action.appends_any(self.step.lake) else self._for_keyed_write():
            if not isinstance(found, Doubt):
                pieces += [found] if found else []
            elif self.step.accepts_changes or (passed.is_first_check and not passed.has_restarted):
                message = f"the rows that the cursor of '{self.id_}' has passed count as loaded, though {found.reason}"
                choice.warnings.append(Diagnostic(message, self.origin, severity="warning"))
            else:
                raise self._refusal(found) from self.error
        rows = self.step.engine.materialize(self.step.engine.union(pieces))
        if passed.changed and not (self.ignores_corrections or self.action.recursive_inputs):
            with suppress(DataError):  # A row that is not loaded need not get through the transformers.
                self._refuse_corrections(minus(self.step.engine, passed.changed, rows), choice)
        return rows

    def _refuse_corrections(self, rows: Frame, choice: Choice) -> None:
        """Raises if an append has one of these rows in another state. It may as well be a new row with an old id."""
        engine = self.step.engine
        lake = self.step.lake
        late = self._late(rows)
        if not (appended := [id_ for id_ in late.outputs if self.action.appends(lake.store(id_))]):
            return
        late = replace(late, ignored=late.random_columns())
        made = late.transformed(rows)
        for id_ in appended:
            if not (stored := late.stored(id_)):
                continue
            own = late.comparable(late.unexpired(id_, made[id_]), stored)
            if not (count := engine.count(late.not_quarantined(unmatched(engine, own, stored, own.schema.names)))):
                continue
            changed = f"{counted(count, 'changed row')} of '{self.id_}'"
            if not (self.step.accepts_changes or self.error.passed.is_first_check):
                raise self._correction_refusal(changed, id_) from self.error
            message = f"left out {changed}, which '{id_}' has as first appended"
            choice.warnings.append(Diagnostic(message, self.origin, severity="warning"))

    def _correction_refusal(self, changed: str, output: str) -> RunError:
        message = f"'{output}' is appended to, and an append cannot take {changed} behind the cursor"
        hint = (
            f"give '{output}' a primaryKey and saveMode = Merge and run with --accept-changes (if ids were used again,"
            " put a column in the key that tells new rows from old ones); or, to keep only what the source has now,"
            " run with --full-refresh --force; or, to keep rows as they were first loaded, set ignoreCorrections ="
            " true on the executionMode"
        )
        return RunError(message, self.origin, hint)

    @property
    def _has_restarted(self) -> bool:
        return self.error.passed.has_restarted and not self.step.accepts_changes

    def _for_append(self) -> list[Frame | Doubt | None]:
        passed = self.error.passed
        found = []
        if self._has_restarted:
            found.append(self._compared(passed.changed, trusts_keys=False))
            if isinstance(found[0], Doubt):
                return [Doubt("they may be updates of loaded rows")]
        else:
            found.append(self._compared(passed.doubtful, passed.gained, scope=passed.scope))
        if passed.reused and self.action.recursive_inputs:
            return [*found, passed.reused]
        return [*found, self._compared(passed.reused, trusts_keys=False, has_updates=False)]

    def _for_keyed_write(self) -> list[Frame | Doubt | None]:
        """Also for overwritten partitions, and for outputs that are computed anew."""
        passed = self.error.passed
        mode = self.action.mode
        return [passed.changed if mode and mode.recomputes else self._compared(passed.changed), passed.reused]

    def _compared(self, rows: Frame | None, gained: int | None = None, **facts: Any) -> Frame | Doubt | None:
        """Those of these rows that the outputs lack. `facts` are further fields of `LateRows`."""
        if not rows:
            return None
        if self.action.recursive_inputs:
            return Doubt("the action reads its own output, so none can be compared")
        return self._late(rows, gained, **facts).find()

    def _late(self, rows: Frame, gained: int | None = None, **facts: Any) -> LateRows:
        passed = self.error.passed
        column = passed.value.name if isinstance(passed.value, exp.Column) else ""
        facts |= {"input_id": self.id_, "unique": passed.key, "value": None if column else passed.value}
        return LateRows(self.step, self.action, column, rows, None, gained, **facts)

    def _refusal(self, doubt: Doubt) -> RunError:
        message = f"cannot tell which rows are new: {self.error.diagnostics[0].message}, and {doubt.reason}"
        output = self.action.main_output(self.step.lake)
        ways = ["to keep only what the source has now, run with --full-refresh --force"]
        if not self.action.recursive_inputs:
            ways.insert(0, f"give '{output}' a primaryKey and saveMode = Merge and run with --accept-changes")
        if self._has_restarted:
            ways.append("if the rows were only updated, run with --accept-changes")
        else:
            if not self.error.passed.key and self.action.appends_any(self.step.lake):
                ways.insert(0, f"give '{self.id_}' a primaryKey and run with --accept-changes")
            ways.append("if no row came late, run with --accept-changes")
        return RunError(message, self.origin, "; or, ".join(ways))
