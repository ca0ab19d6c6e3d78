"""Turns the rebuild of a derived table into work on the changed rows, where its query proves that to be the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from millpond.actions.rows.base import FrameAction
from millpond.diagnostics import Diagnostic, Origin
from millpond.run.plan.increment import IncrementPlan
from millpond.run.plan.inputs import InputState
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import Work
from millpond.sql.logical.folding import fold_of
from millpond.sql.logical.formulas import InputColumn
from millpond.sql.logical.grouping import grouping_of
from millpond.sql.logical.operators import LogicalPlan, Regrouping
from millpond.sql.logical.proof import prove, row_wise_inputs
from millpond.stores.tracking.row_changes import RowChanges

LARGEST_SHARE = 0.5
"""Where more than this share of the input or of the groups has changed, replacing groups costs more than a rebuild."""


class NotIncrementalError(Exception):
    """Says why the whole query has to run. It never reaches the user as an error."""

    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        super().__init__(reason)
        self.note = Diagnostic(reason, origin)


def incremental(state: OutputState, whole: Work) -> Work:
    """The work on the changed rows alone, or else the whole work with a note of what stands in the way."""
    news = [one for one in state.inputs.values() if one.has_changed]
    try:
        _require_suitable_output(state, whole)
        plan = _plan(state, news)
    except NotIncrementalError as error:
        return replace(whole, obstacle=error.note)
    reason = f"{plan.description}: {changed(news)}"
    return replace(whole, amount="changes", reason=reason, increment=plan, fallback=whole)


def _require_suitable_output(state: OutputState, whole: Work) -> None:
    action = state.action
    store = state.store
    assert state.previous
    if state.fingerprint.uses_python or not isinstance(action, FrameAction):
        raise NotIncrementalError("only SQL can be looked into")
    if not store.can("change rows") or state.contents.version() is None:
        raise NotIncrementalError(f"'{store.id}' is no Delta or Iceberg table")
    if not state.is_only_writer:
        raise NotIncrementalError(f"'{store.id}' has several writers")
    if action.mode or action.metrics_fail_condition or state.asked:
        raise NotIncrementalError("an execution mode, a condition on metrics or partition values apply to it")
    has_frozen_groups = any(counts.frozen for counts in state.previous.row_counts.values())
    if whole.kept or has_frozen_groups or store.housekeeping_mode or state.previous.is_partial:
        raise NotIncrementalError(f"'{store.id}' does not hold just what its inputs give now")
    if not state.previous.input_columns:
        raise NotIncrementalError("it has not been computed whole yet")
    checked = [state.lake.store(id_) for id_ in (*action.inputs, *action.declared_outputs)]
    has_expectations = bool(action.expectations) or any(one.expectations for one in checked)
    for one in checked[: len(action.inputs)]:
        is_mixed = has_expectations or not all(constraint.quarantine_id for constraint in one.constraints)
        if is_mixed and any(id_ in action.quarantine_ids for id_, _ in one.quarantines()):
            raise NotIncrementalError(f"its checks need all rows of '{one.id}' that are not in quarantine")


def _plan(state: OutputState, news: Sequence[InputState]) -> IncrementPlan:
    changes = {one.id: found for one in news if (found := _row_changes(one))}
    grown = {one.id for one in news if _only_grew(one, changes.get(one.id))}
    if len(grown) < len(news):
        _require_small(state, changes)
    if state.locality.is_opaque:
        raise NotIncrementalError("the columns of its inputs are not known beforehand")
    plan = state.locality.traced.plan
    read = {one.id for one in news} & plan.root.inputs
    if not read:
        raise NotIncrementalError("its query does not read what has changed")
    if state.is_quarantine and (len(state.inputs) > 1 or not read <= grown or not row_wise_inputs(plan, read)):
        raise NotIncrementalError("its quarantine is written whole")
    if read <= grown:
        if appended := row_wise_inputs(plan, read):
            return IncrementPlan(changes, appended)
        # A quarantine takes whole groups out of the result, and without ANSI mode a sum that overflows is null.
        may_fold = not state.store.quarantines() and state.step.engine.session.ansi
        if may_fold and (fold := fold_of(plan, read)):
            return IncrementPlan(changes, fold.inputs, fold)
    keys = {InputColumn(id_, name.lower()) for id_ in state.inputs for name in state.lake.store(id_).primary_key}
    if not (grouping := grouping_of(plan, read, keys)):
        raise _obstacle(plan, read)
    _require_small(state, changes)
    growing = grown & grouping.keys.keys() & plan.driving_inputs()
    is_row_wise = growing and row_wise_inputs(plan, growing) == growing
    return IncrementPlan(changes, frozenset(growing if is_row_wise else ()), grouping=grouping)


def _row_changes(input_: InputState) -> RowChanges | None:
    """Gives None for an input that is yet to be written. Raises if the input cannot tell its changed rows."""
    if input_.is_forecast:
        if input_.foreseen_rows == "all":
            raise NotIncrementalError(f"'{input_.id}' is written whole")
        return None
    if not (found := input_.contents.row_changes(input_.record.version) if input_.is_versioned else None):
        raise NotIncrementalError(f"'{input_.id}' cannot tell which of its rows have changed")
    return found


def _only_grew(input_: InputState, changes: RowChanges | None) -> bool:
    return changes.only_added if changes else input_.foreseen_rows == "added"


def _require_small(state: OutputState, changes: Mapping[str, RowChanges]) -> None:
    total = sum(one.contents.byte_size() for one in state.inputs.values())
    if sum(one.size for one in changes.values()) > LARGEST_SHARE * total:
        raise NotIncrementalError("much of its input has changed")


def _obstacle(plan: LogicalPlan, changed_ids: set[str]) -> NotIncrementalError:
    """Blames the place that looks at all rows, or else the last one whose keys the result does not show."""
    proof = prove(plan, {id_: [] for id_ in changed_ids})
    operators = [obstacle.operator for obstacle in proof.obstacles]
    for operator in operators:
        if isinstance(operator, Regrouping) and not operator.keys:
            return NotIncrementalError(f"{operator.clause.label} looks at all rows at once", operator.clause.origin)
    if proof.is_volatile:
        return NotIncrementalError("its values are random", plan.root.clause.origin)
    if not operators:
        return NotIncrementalError("no column tells which stored rows the removed ones made", plan.root.clause.origin)
    clause = operators[-1].clause
    return NotIncrementalError(f"no column of the result is a key that {clause.label} keeps apart", clause.origin)
