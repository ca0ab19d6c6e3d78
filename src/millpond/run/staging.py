"""Does the planned work for some outputs of an action, up to the point where it can be published."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from millpond.actions.base import Runnable, StagedOutputs
from millpond.actions.conditions import check_metrics
from millpond.actions.modes.base import Choice, Position
from millpond.actions.rows import saving
from millpond.actions.step import InputSubset, Replacement, Step
from millpond.diagnostics import DataError, Diagnostic, ProjectError
from millpond.run.changed_rows import on_changed_rows
from millpond.run.check.increments import refuse_partial_results
from millpond.run.left_behind import refuse_moved_rows, with_newest_file
from millpond.run.partly_expired import sparing, with_changed_counts
from millpond.run.plan.completion import Effect, completed
from millpond.run.plan.incremental import NotIncrementalError
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.whole_partitions import after_choice
from millpond.run.plan.work import Work
from millpond.run.repair.refresh import Emptied, refuse_doubled_keys, refuse_dropping
from millpond.run.results import Written
from millpond.run.unchanged import Reduced, reduced
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions, Replaces
from millpond.stores.files.cut_rows import CutRowError
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Staged
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.restoring import PastIsGoneError


@dataclass(frozen=True)
class Write:
    """One output's change and its mark, ready to be published."""

    state: OutputState
    work: Work
    staged: Staged | None
    """None if only the mark is new."""
    mark: Mark
    effect: Effect
    written: Written | None = None
    """None if no rows were computed."""

    @property
    def may_be_lost(self) -> bool:
        """Whether it only spares work: without it, the next run would compute the same rows and change nothing."""
        state = self.state
        work = self.work
        if self.staged or not self.written or state.previous is None or state.is_adopted or state.damage:
            return False
        if self.mark.provenance.get("notes", {}) != state.previous.notes:
            return False
        is_repeatable = not (work.position or work.reads or state.appends or state.action.recursive_inputs)
        return is_repeatable or (state.action.replaces(state.store) and not work.position)

    @property
    def output(self) -> str:
        return self.state.store.id


@dataclass
class Evaluated:
    """What came of one evaluation of an action."""

    writes: list[Write] = field(default_factory=list)
    metrics: Mapping[str, int] | None = None
    """None if there was nothing to read."""
    warnings: list[Diagnostic] = field(default_factory=list)
    take_files: list[Callable[[], Sequence[str]]] = field(default_factory=list)
    """Called once every output has what was read."""
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    queues: dict[str, Sequence[PartitionValues]] = field(default_factory=dict)
    """By output, the partitions that follow in later rounds."""


Planned = tuple[OutputState, Work]


def alike(planned: Sequence[Planned]) -> list[list[Planned]]:
    """Outputs that read the same rows are computed together. Only a crash, an edit or a new output parts them."""
    groups: list[tuple[object, list[Planned]]] = []
    for state, work in planned:
        reading = (work.partition_values, work.reads, work.position, work.skips_rows, work.time)
        if work.increment:  # What it reads follows from its own query.
            groups.append((None, [(state, work)]))
            continue
        if group := next((members for other, members in groups if other == reading), None):
            group.append((state, work))
        else:
            groups.append((reading, [(state, work)]))
    return [members for _, members in groups]


def mark_alone(state: OutputState, work: Work, cursor: Any = None) -> list[Write]:
    """The write that only notes a new provenance, if there is one and an output to hold it."""
    if work.provenance is None or not state.contents.exists:
        return []
    if cursor is None and state.mark and state.mark.cursor is not None:
        cursor = state.cursor
    mark = Mark(state.mark_name, state.run, cursor, completed(state, work, Effect()).to_json())
    return [Write(state, work, None, mark, Effect())]


def evaluate(step: Step, action: Runnable, planned: Sequence[Planned], *, is_start: bool) -> Evaluated:
    """`is_start` says that no action of this run writes the main input."""
    state, work = planned[0]
    if work.fallback:
        try:
            return _evaluate_increment(step, state, work)
        except NotIncrementalError as error:
            cause = str(error)
        except PastIsGoneError:
            cause = "the earlier rows of its input are gone"
        except (DataError, ProjectError):  # A key may fail on a row that the query drops. The whole query tells.
            cause = "its changed rows alone could not be computed"
        planned = [(state, replace(work.fallback, reason=f"{work.fallback.reason}; not incremental: {cause}"))]
    planned = [(state, sparing(state, work)) for state, work in planned]
    first = planned[0][1]
    step = _narrowed(step, planned)
    for state, work in planned:
        if work.rebuild:
            step.lake.stand_ins[state.store.id] = Emptied(state.contents, work.rebuild.replaces)
    choice = Choice(step)
    if action.mode:
        position = replace(first.position or Position(), is_start=is_start)
        choice = action.mode.choose(step, action, position)
    outputs = None
    if choice.step and not first.skips_rows:
        refuse_partial_results(choice.step, action)
        outputs = action.stage(choice.step)
    if action.metrics_fail_condition:
        measures = outputs.measures if outputs else {}
        check_metrics(step, action.text_of("metrics_fail_condition"), measures, skipped=not outputs)
    for confirm in choice.confirm:
        with suppress(CutRowError) if state.request.accept_changes else nullcontext():
            confirm()
    evaluated = Evaluated(warnings=list(choice.warnings), take_files=choice.afterwards)
    evaluated.queues = {state.store.id: choice.queue for state, _ in planned if choice.queue}
    if outputs is None or choice.step is None:
        for state, work in planned:
            has_moved = bool(choice.cursor) and choice.cursor != state.cursor and (work.skips_rows or not choice.step)
            if work.position and not work.rebuild and (has_moved or _is_worth_noting(state, work)):
                evaluated.writes += mark_alone(state, work, choice.cursor if has_moved else None)
        return evaluated
    evaluated.metrics = outputs.metrics
    evaluated.afterwards = outputs.afterwards
    evaluated.warnings += outputs.warnings
    for state, work in planned:
        chosen = after_choice(state, work, choice.step, choice.queue) if work.position else work
        evaluated.writes.append(_write(choice.step, state, chosen, outputs, choice.cursor))
    return evaluated


def _evaluate_increment(step: Step, state: OutputState, work: Work) -> Evaluated:
    """Stages what the changed rows of the inputs do to a derived table."""
    plan = work.increment
    assert plan and state.previous
    changed = {id_: changes.read() for id_, changes in plan.changes.items()}
    work = replace(with_changed_counts(state, work, changed), replacement=None)
    step = on_changed_rows(replace(step, only=[state.store.id]), state, plan, changed)
    outputs = state.action.stage(step)
    if outputs is None or _digest(outputs.input_columns) != state.previous.input_columns:
        raise NotIncrementalError("the columns of its input have changed")
    staged = outputs.staged[state.store.id]
    is_idle = _is_idle(state, staged, "nothing")
    written = [] if is_idle else _partitions(staged, state)
    emptied = _emptied(state, staged) if staged.removed else []
    effect = Effect(Partitions(None, also=emptied), written, (), bool(staged.removed), not is_idle)
    mark = Mark(state.mark_name, state.run, None, completed(state, work, effect).to_json())
    measures = Written((), outputs.measures.get(state.store.id, {}))
    write = Write(state, work, None if is_idle else staged, mark, effect, measures)
    return Evaluated([write], outputs.metrics, outputs.warnings, afterwards=outputs.afterwards)


def _emptied(state: OutputState, staged: Staged) -> list[PartitionValues]:
    """The partitions whose last rows a write by key deletes, or moves to another."""
    if not (state.store.partition_columns and state.contents.exists):
        return []
    is_left = parts.matcher(staged.after().partitions(), state.contents.typing())
    return [values for values in state.contents.partitions() if not is_left(values)]


def _digest(columns: Mapping[str, Schema]) -> str:
    """Leaves out the ids, which a rename changes."""
    return sha256("\n".join(sorted(map(str, columns.values()))).encode()).hexdigest()[:12]


def _is_worth_noting(state: OutputState, work: Work) -> bool:
    """Whether an output whose mode has found no rows has nevertheless moved on."""
    if work.skips_rows or state.is_adopted or state.edit or state.damage:
        return True
    if not (state.previous and work.provenance):
        return False
    is_whole_again = state.previous.is_partial and not work.provenance.is_partial
    return is_whole_again or work.provenance.inputs != state.previous.inputs


def _narrowed(step: Step, planned: Sequence[Planned]) -> Step:
    work = planned[0][1]
    replacements = {state.store.id: one.replacement for state, one in planned if one.replacement}
    replacements |= {state.store.id: Replacement(one.rebuild.replaces) for state, one in planned if one.rebuild}
    return replace(
        step,
        context=replace(step.context, reference_time=work.time) if work.time else step.context,
        partition_values=work.partition_values,
        accepts_changes=planned[0][0].request.accept_changes,
        only=[state.store.id for state, _ in planned],
        subsets={id_: _subset(step, id_, partitions) for id_, partitions in work.reads.items()},
        replacements=replacements,
        notes={state.store.id: state.previous.notes for state, _ in planned if state.previous and not state.damage},
    )


def _subset(step: Step, id_: str, partitions: Sequence[PartitionValues] | None) -> InputSubset:
    if partitions is None or partitions:
        return InputSubset(Selection(partitions or ()))
    schema = step.source(id_).columns()
    return InputSubset(Selection(files=()), step.engine.empty(schema) if schema else None)


def _write(step: Step, state: OutputState, work: Work, outputs: StagedOutputs, cursor: Any) -> Write:
    action = state.action
    store = state.store
    staged = outputs.staged[store.id]
    measures = outputs.measures.get(store.id, {})
    replaces: Replaces = "nothing"
    if store.id in step.replacements or action.replaces(store):
        replaces = saving.replaces(step, store, action.save_mode(store))
    if work.rebuild and work.rebuild.lost_input != "no":
        refuse_dropping(action, state.contents, staged)
    if work.rebuild and work.rebuild.replaces != "everything" and action.save_mode(store) == "Merge":
        refuse_doubled_keys(action, state.contents, staged)
    left = Reduced(staged)
    if isinstance(staged, saving.SkippedWrite):
        left = Reduced(None)
    elif work.replacement:
        left = reduced(state.contents, staged, replaces, work.replacement)
    elif _is_idle(state, staged, replaces):
        left = Reduced(None)
    written = _partitions(left.staged, state)
    may_empty = bool(measures.get("rows_deleted"))
    changes_rows = left.staged is not None and (bool(written) or may_empty or replaces != "nothing")
    if work.main_input and left.staged and staged.removed != 0 and replaces == "nothing" and not state.appends:
        replaces = Partitions(None, also=_emptied(state, staged))  # Otherwise the mode would miss them, and redo them.
    effect = Effect(replaces, written, left.unchanged, may_empty, changes_rows)
    provenance = completed(state, work, effect)
    if work.replacement and store.partition_columns and not work.position:
        refuse_moved_rows(state, staged, provenance)
        provenance = with_newest_file(state, provenance)
    if store.id in outputs.notes:
        provenance = replace(provenance, notes=outputs.notes[store.id])
    if work.amount == "all":
        provenance = replace(provenance, input_columns=_digest(outputs.input_columns))
    elif provenance.input_columns != _digest(outputs.input_columns):
        provenance = replace(provenance, input_columns="")
    mark = Mark(state.mark_name, state.run, cursor, provenance.to_json())
    return Write(state, work, left.staged, mark, effect, Written(step.selection(store.id).partitions, measures))


def _is_idle(state: OutputState, staged: Staged, replaces: Replaces) -> bool:
    """Whether a write by key, or an append, has turned out to change nothing."""
    if staged.files is not None:
        return state.contents.exists and staged.is_unchanged()
    if staged.added != 0 or staged.removed != 0 or replaces != "nothing" or state.store.is_drained:
        return False
    return state.contents.exists and state.contents.columns() == staged.after().columns()


def _partitions(staged: Staged | None, state: OutputState) -> list[PartitionValues]:
    if staged is None or staged.added == 0 or staged.files == 0:
        return []
    return staged.partitions() if state.store.partition_columns else [{}]
