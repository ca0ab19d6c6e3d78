"""One action's part of a run: decide what to read, stage everything, judge it, and only then publish."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.conditions import SubFeed, check_metrics, may_run
from millpond.actions.context import RunContext
from millpond.actions.modes.base import Choice, Position
from millpond.actions.step import restricted, run_id_column
from millpond.diagnostics import Diagnostic
from millpond.run.check.increments import refuse_partial_results
from millpond.run.check.safety import is_stage, refuse_rereading
from millpond.run.flow import Flow, require_partitions
from millpond.run.ledger import WHOLE, Ledger
from millpond.run.recording import Recorder
from millpond.run.repair.refresh import Emptied
from millpond.run.results import ActionResult, Written
from millpond.run.signals import StopSignal
from millpond.run.standing import Books, Standing
from millpond.stores.lake import Lake
from millpond.stores.store import Contents, Mark, Staged


@dataclass(frozen=True)
class Run:
    """What all turns of a run share."""

    lake: Lake
    context: RunContext
    flow: Flow
    ledger: Ledger
    stop: StopSignal
    recorder: Recorder | None
    """None in a preview."""
    rebuilt: Collection[str] = ()


class _Pass(NamedTuple):
    """The work for some outputs that stand alike."""

    choice: Choice
    outcome: StagedOutputs | None = None
    reason: str | None = None
    """Why it was not even tried."""


class _Write(NamedTuple):
    output: str
    staged: Staged
    step: Step
    cursor: Any
    written: Written


class ActionRun:
    def __init__(self, run: Run, action: Runnable) -> None:
        self._run, self._action, self._mode = run, action, action.mode
        self._finds_work = bool(self._mode and self._mode.finds_work)
        self._rebuilds = action.id in run.rebuilt
        self._lake = copy(run.lake)
        self._lake.stand_ins = dict(run.lake.stand_ins)
        self._sources: dict[str, Contents] | None = None
        self.warnings: list[Diagnostic] = []
        self.published: list[str] = []

    def take(self) -> ActionResult:
        run, action, lake = self._run, self._action, self._lake
        written_by_some = [id_ for id_ in action.inputs if id_ in lake.pipeline.writers]
        with run.ledger.locking(action.outputs, written_by_some, run.stop):
            with run.stop.at_once():
                # Each output is opened once, so that its write conflicts with any other since its cursor was read.
                self._targets = {id_: lake.open(id_) for id_ in action.outputs}
                lake.stand_ins |= {k: Emptied(one) if self._empties(k) else one for k, one in self._targets.items()}
                self._books = Books(run.flow, run.ledger, action, self._targets, rebuilds=self._rebuilds)
                standings = self._books.standings(run.recorder.token if run.recorder else "")
                passes = [self._pass(outputs, standing) for standing, outputs in standings]
                writes = self._writes(passes)
                if run.recorder is None:
                    return self._preview(writes, self._result(passes, writes))
            self._publish(passes, writes, run.recorder)
            return self._result(passes, writes)

    def _empties(self, id_: str) -> bool:
        if not self._rebuilds or len(self._lake.pipeline.writers[id_]) > 1:
            return False
        store = self._lake.store(id_)
        keeps_old_rows = run_id_column(store) or self._targets[id_].archived()
        return not self._action.replaces(store) or bool(keeps_old_rows)

    def _pass(self, outputs: list[str], standing: Standing) -> _Pass:
        run, action = self._run, self._action
        arrivals = {id_: run.flow.arrival(action, id_, standing.owed.get(id_, ())) for id_ in action.inputs}
        values = run.flow.partition_values(action, arrivals)
        step = Step(self._lake, action, run.context, values, preview=run.recorder is None, only=outputs)
        if reason := self._reason_to_skip(step, arrivals, standing):
            return _Pass(Choice(None), reason=reason)
        choice, outcome = self._choose(replace(step, sources=self._opened_inputs(step)), standing), None
        self.warnings += choice.warnings
        if choice.step:
            self._require(choice.step)
            refuse_partial_results(choice.step, action)
            outcome = action.stage(choice.step)
        self.warnings += outcome.warnings if outcome else []
        if action.metrics_fail_condition:
            measures = outcome.measures if outcome else {}
            check_metrics(step, action.text_of("metrics_fail_condition"), measures, skipped=not outcome)
        for confirm in choice.confirm:
            confirm()
        return _Pass(choice, outcome)

    def _reason_to_skip(self, step: Step, arrivals: Mapping[str, SubFeed], standing: Standing) -> str | None:
        action, lake, books = self._action, self._lake, self._books
        if condition := action.execution_condition:
            reason = f"executionCondition: {condition.description or 'it does not hold'}"
            return None if may_run(step, condition, arrivals) else reason
        skipped = [id_ for id_, arrival in arrivals.items() if arrival.is_skipped]
        if absent := next((id_ for id_ in skipped if not lake.open(id_).exists), None):
            return None if self._finds_work and len(arrivals) == 1 else f"'{absent}' has no data yet"
        if self._finds_work or self._rebuilds or not skipped:
            return None
        deciding = self._in_pieces() or [
            id_ for id_, one in arrivals.items() if not one.is_start or standing.owed.get(id_)
        ]
        if not set(deciding) <= set(skipped):
            return None
        cannot_redo = action.appends_any(lake) or bool(self._mode and not self._mode.reads_all)
        return "its input has not changed" if (books.is_as_defined or cannot_redo) and books.outputs_exist else None

    def _in_pieces(self) -> list[str]:
        """Inputs that come a partition or an increment at a time. The others are then only looked things up in."""
        pipeline, main = self._lake.pipeline, self._action.__dict__.get("main_input_id")
        found = []
        for id_ in () if self._mode and self._mode.reads_all else [main] if main else self._action.filtered_inputs:
            writers = (pipeline.actions[one] for one in pipeline.writers.get(id_, ()))
            is_staged = any(isinstance(one, Runnable) and is_stage(one, id_) for one in writers)
            if is_staged or self._books.stamps.get(id_, {}).keys() - {WHOLE}:
                found.append(id_)
        return found

    def _opened_inputs(self, step: Step) -> dict[str, Contents]:
        """The same for all passes."""
        if self._sources is None:
            if not step.preview:
                self._action.prepare(step)
            self._sources = {id_: self._lake.open(id_) for id_ in self._action.inputs}
        return self._sources

    def _choose(self, step: Step, standing: Standing) -> Choice:
        action, flow = self._action, self._run.flow
        main = action.main_input(self._lake) if action.inputs else None
        if self._rebuilds and not self._finds_work and main:
            columns = self._lake.store(main).partition_columns
            step = replace(step, partition_values=restricted(step.source(main).partitions(), columns))
        if not self._mode:
            return Choice(step)
        is_start = not main or flow.is_start(main)
        position = Position(standing.cursor or {}, standing.is_tidy, is_start, bool(flow.asked), self._rebuilds)
        return self._mode.choose(step, action, position)

    def _require(self, step: Step) -> None:
        if not self._rebuilds:
            refuse_rereading(step, self._action)
        if step.partition_values and not (self._mode and self._mode.increments(step, self._action)):
            for id_ in self._action.filtered_inputs:
                if self._run.flow.is_start(id_) and id_ not in step.subsets:
                    require_partitions(step, step.source(id_))

    def _writes(self, passes: Sequence[_Pass]) -> list[_Write]:
        """In the order of publishing. The main output is last: a mode compares with it, so it must not get ahead."""
        writes = [
            _Write(
                id_, staged, step, choice.cursor, Written(step.selection(id_).partitions, outcome.measures.get(id_, {}))
            )
            for choice, outcome, _ in passes
            if outcome and (step := choice.step)
            for id_, staged in outcome.staged.items()
            if id_ in step.outputs
        ]
        return sorted(writes, key=lambda one: len(writes) > 1 and one.output == self._action.main_output(self._lake))

    def _result(self, passes: Sequence[_Pass], writes: Sequence[_Write]) -> ActionResult:
        id_, warnings = self._action.id, tuple(dict.fromkeys(self.warnings))
        if outcomes := [one.outcome for one in passes if one.outcome]:
            metrics = Counter[str]()
            for outcome in outcomes:
                metrics.update(outcome.metrics)
            outputs = {one.output: one.written for one in writes}
            return ActionResult(id_, "succeeded", metrics=dict(metrics), warnings=warnings, outputs=outputs)
        usual = "nothing new" if self._finds_work else "no input files"
        reason = next((one.reason or usual for one in passes), "published by an earlier attempt")
        return ActionResult(id_, "skipped", warnings=warnings, reason=reason)

    def _preview(self, writes: Sequence[_Write], result: ActionResult) -> ActionResult:
        from millpond.run.preview import differences

        found = {}
        for id_, staged, _, _, written in writes:
            target = self._targets[id_]
            only_adds = self._action.appends(target.store) and not self._empties(id_)
            found[id_] = differences(self._action, target, staged, only_adds=only_adds)
            if target.store.can("read rows") or target.listing() is not None:
                self._run.lake.stand_ins[id_] = staged.after()
            self._books.note_write(id_, written.partition_values)
        return replace(result, preview=found)

    def _publish(self, passes: Sequence[_Pass], writes: Sequence[_Write], recorder: Recorder) -> None:
        """All that a retry or a rollback needs to know is written down first."""
        action, books, token = self._action, self._books, recorder.token
        clearing = [work for one in passes for work in one.choice.afterwards]
        if not writes and not clearing:
            return
        seen = {one.output: books.seen_after(one.output, one.step) for one in writes}
        for one in writes:
            books.note_write(one.output, one.written.partition_values)
            recorder.add("write", action=action.id, output=one.output, **self._before(one))
        can_repeat = all(action.replaces(target.store) for target in self._targets.values())
        if clearing or action.recursive_inputs or not can_repeat:
            books.note_pending(token, seen)
        for one in writes:
            one.staged.publish(Mark(action.id, token, one.cursor))
            self.published.append(one.output)
            books.note_published(token, one.output, seen[one.output])
        self._lake.stand_ins.clear()
        if clearing:
            recorder.add("write", action=action.id, taken=action.main_input(self._lake))
        for work in (*clearing, *(work for one in passes if one.outcome for work in one.outcome.afterwards)):
            work()
        for one in writes:
            table = self._targets[one.output]
            if (
                table.store.housekeeping_mode
                and table.table_version()
                and (version := table.reopened().table_version())
            ):
                recorder.add("write", action=action.id, output=one.output, after=version.number)
        books.note_finished(token)

    def _before(self, write: _Write) -> dict[str, Any]:
        target, facts = self._targets[write.output], {"partition_values": write.step.partition_values}
        if version := target.table_version():
            return {**facts, "table": version.table, "before": version.number}
        is_idle = write.staged.added == 0 and self._action.appends(target.store) and write.cursor is None
        return {**facts, "is_idle": is_idle and not self._rebuilds}
