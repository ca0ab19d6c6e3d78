"""One action's part of a run: decide what to read, stage everything, judge it, and only then publish."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from millpond.actions.action import Outcome, Runnable, Step
from millpond.actions.conditions import Arrival, judge_metrics, may_run
from millpond.actions.context import RunContext
from millpond.actions.modes.mode import Choice, Position
from millpond.actions.step import restricted, run_id_column
from millpond.diagnostics import Diagnostic
from millpond.run import flow as flows
from millpond.run.ledger import Ledger, Stamps
from millpond.run.rebuilding import Emptied
from millpond.run.recording import Recorder
from millpond.run.results import ActionResult, Written
from millpond.run.safety import refuse_rereading
from millpond.run.stopping import Stop
from millpond.stores.delta.changes import identity
from millpond.stores.delta.snapshot import Snapshot
from millpond.stores.lake import Lake
from millpond.stores.store import Contents, Mark, Staged

_RUNS_REMEMBERED = 50
"""For a retry that comes after other runs of the action."""


@dataclass(frozen=True)
class Run:
    """What all turns of a run share."""

    lake: Lake
    context: RunContext
    flow: flows.Flow
    ledger: Ledger
    stop: Stop
    recorder: Recorder | None
    """None in a preview."""
    rebuilt: Collection[str] = ()

    @property
    def token(self) -> str:
        return self.recorder.token if self.recorder else ""


class _Standing(NamedTuple):
    """Outputs that stand alike are staged together. Only a crash between two of them, or a new one, parts them."""

    cursor: Any
    is_tidy: bool
    owed: Mapping[str, Collection[str] | None]


@dataclass
class _Pass:
    outputs: list[str]
    choice: Choice
    reason: str | None = None
    """Why it was not even tried. What it owes then stays owed."""
    outcome: Outcome | None = None
    staged: dict[str, Staged] = field(default_factory=dict)


class Turn:
    def __init__(self, run: Run, action: Runnable) -> None:
        self._run, self._action, self._mode = run, action, action.mode
        self._finds_work = bool(self._mode and self._mode.finds_work)
        self._rebuilds = action.id in run.rebuilt
        self._lake = copy(run.lake)
        self._lake.stand_ins = dict(run.lake.stand_ins)
        self._step = Step(self._lake, action, run.context, preview=run.recorder is None)
        self._definition = hashlib.sha256(repr(action).encode()).hexdigest()[:16]
        self.warnings: list[Diagnostic] = []
        self.published: list[str] = []

    def take(self) -> ActionResult:
        run, action = self._run, self._action
        written_by_some = [id_ for id_ in action.inputs if id_ in run.lake.pipeline.writers]
        with run.ledger.locking(action.outputs, written_by_some, run.stop):
            with run.stop.at_once():
                self._open()
                passes = [self._pass(outputs, standing) for standing, outputs in self._standings()]
                result = self._result(passes)
                if run.recorder is None:
                    return self._preview(passes, result)
            self._publish(passes, run.recorder)
            return replace(result, warnings=tuple(self.warnings))

    def _open(self) -> None:
        """Each output is opened once, so that a write conflicts with any other since its cursor was read."""
        action, ledger, lake = self._action, self._run.ledger, self._lake
        self._targets = {id_: lake.open(id_) for id_ in action.outputs}
        lake.stand_ins |= {id_: Emptied(one) if self._empties(id_) else one for id_, one in self._targets.items()}
        self._stamps = {id_: ledger.writes(id_).stamps for id_ in action.inputs if id_ in lake.pipeline.writers}
        self._progress = progress = ledger.progress(action.id)
        self._is_new = progress.definition is None and not progress.seen and not progress.pending
        self._sources: dict[str, Contents] | None = None
        self._marks = {id_: self._mark(id_) for id_ in action.outputs if self._finds_work or progress.pending}
        if pending := progress.pending:
            for id_, seen in pending["seen"].items():
                if (mark := self._marks.get(id_)) and mark.run == pending["run"]:
                    self._note_published(pending["run"], id_, seen)
            progress.pending = None

    def _empties(self, id_: str) -> bool:
        if not self._rebuilds or len(self._lake.pipeline.writers[id_]) > 1:
            return False
        store = self._lake.store(id_)
        return not self._action.replaces(store) or bool(run_id_column(store))

    def _mark(self, id_: str) -> Mark | None:
        if (mark := self._targets[id_].mark(self._action.id)) or not self._finds_work:
            return mark
        gone = (one for one in self._run.ledger.writes(id_).actions if one not in self._lake.pipeline.actions)
        earlier = filter(None, map(self._targets[id_].mark, reversed(list(gone))))
        inputs = set(self._action.inputs)
        return next((one for one in earlier if {key.partition("/")[2] for key in one.cursor or ()} & inputs), None)

    def _note_published(self, token: str, output: str, seen: dict[str, Stamps]) -> None:
        progress = self._progress
        progress.seen[output] = seen
        progress.published[token] = sorted({*progress.published.get(token, ()), output})
        progress.published = dict(list(progress.published.items())[-_RUNS_REMEMBERED:])

    def _standings(self) -> list[tuple[_Standing, list[str]]]:
        action, progress = self._action, self._progress
        done = () if self._finds_work else progress.published.get(self._run.token, ())
        groups: list[tuple[_Standing, list[str]]] = []
        for id_ in (id_ for id_ in action.outputs if id_ not in done):
            mark = self._marks.get(id_) if self._finds_work and not self._rebuilds else None
            seen = progress.seen.get(id_)
            if id_ not in action.declared_outputs and not (mark or seen):  # A new quarantine has nothing to catch up.
                main = action.main_output(self._lake)
                mark = self._marks.get(main) if self._finds_work and not self._rebuilds else None
                seen = progress.seen.get(main)
            # Rows that were appended before there was a ledger must not be appended again.
            is_unknown = self._is_new and action.appends_any(self._lake) and self._all_exist()
            owed = {
                input_: None if is_unknown else flows.owed(stamps, (seen or {}).get(input_, {}))
                for input_, stamps in self._stamps.items()
            }
            standing = _Standing(mark and mark.cursor, bool(mark and mark.run in progress.tidy), owed)
            if group := next((outputs for other, outputs in groups if other == standing), None):
                group.append(id_)
            else:
                groups.append((standing, [id_]))
        return groups

    def _all_exist(self) -> bool:
        return all(self._targets[id_].exists for id_ in self._action.declared_outputs)

    def _pass(self, outputs: list[str], standing: _Standing) -> _Pass:
        action, flow = self._action, self._run.flow
        arrivals = {id_: flow.arrival(action, id_, standing.owed.get(id_)) for id_ in action.inputs}
        step = replace(self._step, partition_values=flow.partition_values(action, arrivals), only=outputs)
        if reason := self._reason_to_skip(step, arrivals, standing):
            return _Pass(outputs, Choice(None), reason)
        choice = self._choose(replace(step, sources=self._opened_inputs(step)), standing)
        self.warnings += choice.warnings
        one = _Pass(outputs, choice)
        if choice.step:
            self._require(choice.step)
            one.outcome = action.stage(choice.step)
        if one.outcome:
            self.warnings += one.outcome.warnings
            one.staged = {id_: staged for id_, staged in one.outcome.staged.items() if id_ in outputs}
        if action.metrics_fail_condition:
            measures = one.outcome.measures if one.outcome else {}
            judge_metrics(step, action.text_of("metrics_fail_condition"), measures, skipped=not one.outcome)
        for confirm in choice.confirm:
            confirm()
        return one

    def _reason_to_skip(self, step: Step, arrivals: Mapping[str, Arrival], standing: _Standing) -> str | None:
        action, lake = self._action, self._lake
        if action.execution_condition:
            if not may_run(step, action.execution_condition, arrivals):
                return f"executionCondition: {action.execution_condition.description or 'it does not hold'}"
            return None
        skipped = [id_ for id_, arrival in arrivals.items() if arrival.is_skipped]
        if absent := next((id_ for id_ in skipped if not lake.open(id_).exists), None):
            return None if self._finds_work and len(arrivals) == 1 else f"'{absent}' has no data yet"
        if self._finds_work or self._rebuilds or not skipped:
            return None
        if any(not one.is_skipped and (not one.is_start or standing.owed.get(id_)) for id_, one in arrivals.items()):
            return None
        is_current = self._progress.definition == self._definition or action.appends_any(lake)
        return "its input has not changed" if is_current and self._all_exist() else None

    def _opened_inputs(self, step: Step) -> dict[str, Contents]:
        """The same for all passes."""
        if self._sources is None:
            if not step.preview:
                self._action.prepare(step)
            self._sources = {id_: self._lake.open(id_) for id_ in self._action.inputs}
        return self._sources

    def _choose(self, step: Step, standing: _Standing) -> Choice:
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
                if self._run.flow.is_start(id_) and id_ not in step.portions:
                    flows.require_partitions(step, step.source(id_))

    def _result(self, passes: list[_Pass]) -> ActionResult:
        metrics, outputs = Counter[str](), {}
        for one in passes:
            if one.outcome and one.choice.step:
                metrics.update(one.outcome.metrics)
                for id_ in one.staged:
                    values = (
                        () if self._rebuilds and not self._finds_work else one.choice.step.selection(id_).partitions
                    )
                    outputs[id_] = Written(values, one.outcome.measures.get(id_, {}))
        self._outputs = outputs
        if any(one.outcome for one in passes):
            return ActionResult(self._action.id, "succeeded", metrics=dict(metrics), outputs=outputs)
        usual = "nothing new" if self._finds_work else "no input files"
        reason = next((one.reason or usual for one in passes), "published by an earlier attempt")
        return ActionResult(self._action.id, "skipped", reason=reason)

    def _preview(self, passes: list[_Pass], result: ActionResult) -> ActionResult:
        from millpond.run.preview import differences

        found = {}
        for id_, staged in (pair for one in passes for pair in one.staged.items()):
            target = self._targets[id_]
            only_adds = self._action.appends(target.store) and not self._empties(id_)
            found[id_] = differences(self._action, target, staged, only_adds=only_adds)
            if id_ in self._lake.pipeline.readers or len(self._lake.pipeline.writers[id_]) > 1:
                self._run.lake.stand_ins[id_] = staged.after()
            self._note_write(id_)
        return replace(result, warnings=tuple(self.warnings), preview=found)

    def _note_write(self, id_: str) -> None:
        writes = self._run.ledger.writes(id_)
        writes.note(self._outputs[id_].partition_values)
        if self._finds_work and self._action.id not in writes.actions:
            writes.actions.append(self._action.id)
        self._run.ledger.save(id_, writes)

    def _seen(self, output: str, one: _Pass) -> dict[str, Stamps]:
        """The writes to its inputs that an output has taken in, once it is published."""
        if not (self._run.flow.asked and one.choice.step):
            return self._stamps
        before = self._progress.seen.get(output, {})
        return {
            id_: before.get(id_, {}) | flows.within(stamps, one.choice.step.selection(id_).partitions)
            for id_, stamps in self._stamps.items()
        }

    def _publish(self, passes: list[_Pass], recorder: Recorder) -> None:
        """All that a retry or a rollback needs to know is written down first."""
        action, ledger, progress = self._action, self._run.ledger, self._progress
        staged = [(id_, change, one) for one in passes for id_, change in one.staged.items()]
        main = action.main_output(self._lake) if len(staged) > 1 else None
        staged.sort(key=lambda entry: entry[0] == main)  # A mode compares with it, so it must not get ahead.
        clearing = [work for one in passes for work in one.choice.afterwards]
        if not staged and not clearing:
            return
        seen = {id_: self._seen(id_, one) for id_, _, one in staged}
        for id_, change, one in staged:
            self._note_write(id_)
            recorder.add("write", action=action.id, output=id_, **self._before(id_, change, one))
        if action.recursive_inputs or not all(action.replaces(target.store) for target in self._targets.values()):
            progress.pending = {"run": recorder.token, "seen": seen}
        if progress.pending or clearing:
            progress.tidy = [token for token in progress.tidy if token != recorder.token]
            ledger.save(action.id, progress)
        for id_, change, one in staged:
            change.publish(Mark(action.id, recorder.token, one.choice.cursor))
            self.published.append(id_)
            self._note_published(recorder.token, id_, seen[id_])
        self._lake.stand_ins.clear()
        if clearing:
            recorder.add("write", action=action.id, taken=action.main_input(self._lake))
        for work in (*clearing, *(work for one in passes if one.outcome for work in one.outcome.afterwards)):
            work()
        for id_, *_ in staged:
            if isinstance(table := self._targets[id_], Snapshot) and table.store.housekeeping_mode:
                recorder.add("write", action=action.id, output=id_, after=table.reopened().log.version)
        progress.pending, progress.definition = None, self._definition
        progress.tidy = [recorder.token, *(mark.run for mark in self._marks.values() if mark)] if clearing else []
        ledger.save(action.id, progress)

    def _before(self, id_: str, change: Staged, one: _Pass) -> dict[str, Any]:
        target = self._targets[id_]
        facts: dict[str, Any] = {"partition_values": one.choice.step.partition_values if one.choice.step else ()}
        if isinstance(target, Snapshot):
            return {**facts, "table": identity(target.log), "before": target.log.version}
        is_idle = change.added == 0 and self._action.appends(target.store) and one.choice.cursor is None
        return {**facts, "is_idle": is_idle and not self._rebuilds}
