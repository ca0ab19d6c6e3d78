"""One action's part of a run: plan the work, stage and check it, and only then publish."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import Any

from millpond.actions.base import Runnable
from millpond.actions.conditions import SubFeed, check_metrics, may_run
from millpond.actions.step import Step, restricted
from millpond.diagnostics import Diagnostic, SharedKeyError
from millpond.diagnostics.wording import counted
from millpond.run.derived_columns import let_columns_follow
from millpond.run.housekeeping import keep_house
from millpond.run.locks import locking
from millpond.run.partition_values import require_partitions
from millpond.run.plan.completion import kept_count
from millpond.run.plan.inputs import InputState
from millpond.run.plan.planner import program_address
from millpond.run.plan.recursion import refuse_parted_outputs
from millpond.run.plan.sends import settle_sends
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.tracing import input_columns
from millpond.run.plan.whole_partitions import one_at_a_time
from millpond.run.plan.work import AMOUNTS, StoppedError, Work, nothing
from millpond.run.recording import Recorder
from millpond.run.repair.cut_rows import rebuilt_without_cut_row
from millpond.run.repair.erasure_note import refuse_during_erasure
from millpond.run.results import ActionResult, Difference, Written
from millpond.run.shared import Run
from millpond.run.staging import Evaluated, Planned, Write, alike, evaluate, mark_alone
from millpond.stores import partitions as parts
from millpond.stores.files.cut_rows import CutRowError
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents
from millpond.stores.tracking.marks import Mark, moves_cursor
from millpond.stores.tracking.sending import Recipient, SendLog
from millpond.stores.tracking.versions import WHOLE, key_of, values_of


class ActionRun:
    """Brings the outputs of one action up to date. Mostly that is one round, but a history may need one a partition."""

    def __init__(self, run: Run, action: Runnable, *, is_repeated: bool = False) -> None:
        """`is_repeated` says that the action has already had its full refresh, if any, in this run."""
        self._is_repeated = is_repeated
        self._run = run
        self._action = action
        self._lake = copy(run.lake)
        self._lake.stand_ins = dict(run.lake.stand_ins)
        self._work: Work | None = None
        """The largest work of the first round, which the result reports."""
        self._queues: dict[str, Sequence[PartitionValues]] = {}
        """By output, the partitions that its mode has put off to the next rounds."""
        self._metrics: Counter[str] | None = None
        self._written: dict[str, Written] = {}
        self._writes: list[Write] = []
        self._differences: dict[str, list[Difference]] = {}
        self.warnings: list[Diagnostic] = []
        self.published: list[str] = []

    def execute(self) -> ActionResult:
        run = self._run
        action = self._action
        if not run.verdicts:
            return self._execute()
        with run.stop.at_once():
            is_up_to_date = run.verdicts.is_up_to_date(run.lake, action)
        if is_up_to_date:
            refuse_during_erasure(run.state, run.profile, action.outputs)
            return ActionResult(action.id, "skipped", reason=nothing().reason)
        try:
            return self._execute()
        finally:
            run.verdicts.forget_stamps()

    def _execute(self) -> ActionResult:
        run = self._run
        action = self._action
        read = [id_ for id_ in action.inputs if id_ in run.lake.pipeline.writers]
        with locking(run.state, action.outputs, read, run.stop) if run.recorder else nullcontext():
            refuse_during_erasure(run.state, run.profile, action.outputs)
            with run.stop.at_once():
                if reason := self._reason_to_skip():
                    return ActionResult(action.id, "skipped", reason=reason)
                stamps = run.verdicts.input_stamps(run.lake, action) if run.verdicts else {}
                step = self._prepared_step()
                if not action.stages_outputs:
                    return self._run_programs(step)
                if absent := self._absent_input(step):
                    return ActionResult(action.id, "skipped", reason=f"'{absent}' has no data yet")
            if run.recorder:
                self._settle_sends(step)
            outputs: Sequence[str] = action.outputs
            while outputs:
                outputs = self._round(step, outputs)
            if run.recorder:
                self._keep_house()
            if run.verdicts:
                run.verdicts.learn(run.lake, step, action, run.planner, stamps)
            return self._result()

    def _step(self) -> Step:
        """The step with the user's partition values and freshly opened inputs."""
        run = self._run
        action = self._action
        lake = self._lake
        columns = lake.store(action.main_input(lake)).partition_columns if action.inputs else ()
        values = restricted(run.planner.request.partition_values, columns)
        return Step(lake, action, run.context, values, preview=run.recorder is None)

    def _opened(self, step: Step) -> Step:
        return replace(step, sources={id_: self._lake.open(id_) for id_ in self._action.inputs})

    def _prepared_step(self) -> Step:
        step = self._step()
        if not step.preview:
            self._action.prepare(step)
        return self._opened(step)

    def _reason_to_skip(self) -> str | None:
        action = self._action
        planner = self._run.planner
        if not (condition := action.execution_condition):
            return None
        step = self._opened(self._step())
        if action.stages_outputs:
            states = planner.states(step, action, {id_: self._lake.open(id_) for id_ in action.declared_outputs})
            views: list[Mapping[str, InputState]] = [state.inputs for state in states.values()]
        else:
            views = [planner.program_inputs(step, action)[1]]
        feeds = {id_: self._sub_feed(step, [view[id_] for view in views]) for id_ in action.inputs}
        if may_run(step, condition, feeds):
            return None
        return f"executionCondition: {condition.description or 'it does not hold'}"

    def _sub_feed(self, step: Step, views: Sequence[InputState]) -> SubFeed:
        """What a condition sees of an input, given how it looks to each output."""
        run = self._run
        id_ = views[0].id
        asked = restricted(run.planner.request.partition_values, views[0].contents.store.partition_columns)
        if run.is_start(id_):
            return SubFeed(False, True, asked)
        keys = [key for view in views for key in view.among([*view.pending, *view.deleted], asked)]
        results = filter(None, map(run.results.get, run.lake.pipeline.writers[id_]))
        measures = {
            key: value for one in results if id_ in one.outputs for key, value in one.outputs[id_].measures.items()
        }
        return SubFeed(not keys, False, parts.distinct(map(values_of, keys)), measures)

    def _absent_input(self, step: Step) -> str | None:
        """An input that this run has not filled yet. Raises for any other that is missing, or lacks a partition."""
        action = self._action
        mode = self._action.mode
        for id_ in action.inputs:
            contents = step.source(id_)
            if id_ in action.optional_inputs:
                continue
            is_awaited = not self._run.is_start(id_) or (
                mode and mode.finds_work and id_ in self._lake.pipeline.writers
            )
            if not contents.exists and is_awaited:
                if mode and id_ in mode.increments(step, action) and len(action.inputs) > 1:
                    continue
                return id_
            self._lake.require(contents)
            is_narrowed = step.partition_values and not (mode and (mode.reads_all or mode.increments(step, action)))
            if is_narrowed and id_ in action.filtered_inputs and self._run.is_start(id_):
                require_partitions(step, contents)
        return None

    def _run_programs(self, step: Step) -> ActionResult:
        action = self._action
        planner = self._run.planner
        work = planner.plan_program(step, action, is_forced=bool(action.execution_condition))
        if work.provenance is None or action.stage(step) is None:
            return ActionResult(action.id, "skipped", reason="not run in a preview" if work.provenance else work.reason)
        mark = Mark(action.id, planner.run, None, work.provenance.to_json())
        planner.state_marks.publish(program_address(action), mark)
        return ActionResult(action.id, "succeeded", reason=work.reason, work=work.amount)

    def _settle_sends(self, step: Step) -> None:
        run = self._run
        action = self._action
        sinks = {id_: run.lake.open(id_) for id_ in action.outputs if isinstance(run.lake.store(id_), Recipient)}
        for state in run.planner.states(step, action, sinks).values():
            settle_sends(run.state, state)

    def _round(self, step: Step, outputs: Sequence[str]) -> list[str]:
        """Plans, stages and publishes. Gives the outputs that have more to do."""
        run = self._run
        action = self._action
        with run.stop.at_once():
            # Each output is opened once, so that its write conflicts with any other since its mark was read.
            targets = {id_: self._run.lake.open(id_) for id_ in outputs}
            for contents in targets.values():
                let_columns_follow(action, contents)
            self._lake.stand_ins |= targets
            planned = self._plan(step, targets)
            is_start = not action.inputs or run.is_start(action.main_input(self._lake))
            try:
                due, evaluations = self._evaluate(step, planned, is_start=is_start)
            except CutRowError as cut:
                planned = [(state, rebuilt_without_cut_row(run.planner, state, cut)) for state, _ in planned]
                due, evaluations = self._evaluate(step, planned, is_start=is_start)
            except SharedKeyError:
                if not any(work.main_input for _, work in planned):
                    raise
                planned = [(state, one_at_a_time(work)) for state, work in planned]
                due, evaluations = self._evaluate(step, planned, is_start=is_start)
            self._queues = {id_: queue for one in evaluations for id_, queue in one.queues.items()}
            if not due and action.metrics_fail_condition and self._metrics is None:
                check_metrics(step, action.text_of("metrics_fail_condition"), {}, skipped=True)
            writes = [write for one in evaluations for write in one.writes]
            writes += [one for state, work in planned if (state, work) not in due for one in mark_alone(state, work)]
            refuse_parted_outputs([state for state, _ in planned], [one.state for one in writes if one.written])
            # Quarantines are first, so that no cursor passes a bad row before that is stored. The main output is last,
            # but for those that the action reads: an output that has to catch up needs them as they were.
            main = action.main_output(self._lake)
            first = action.quarantine_ids
            last = action.recursive_inputs
            writes.sort(key=lambda one: (one.output not in first, one.output in last, one.output == main))
            self._note(planned, evaluations, writes)
            if run.recorder is None:
                self._preview(writes)
        if run.recorder:
            self._publish(evaluations, writes, run.recorder)
        return [write.output for write in writes if write.work.has_more] or list(self._queues)

    def _evaluate(
        self, step: Step, planned: Sequence[Planned], *, is_start: bool
    ) -> tuple[list[Planned], list[Evaluated]]:
        """Stages the work that is due, and gives it with what came of it."""
        due = [(state, work) for state, work in planned if work.amount != "none" or work.skips_rows]
        return due, [evaluate(step, self._action, group, is_start=is_start) for group in alike(due)]

    def _plan(self, step: Step, targets: Mapping[str, Contents]) -> list[Planned]:
        planner = self._run.planner
        is_first = self._work is None and not self._is_repeated
        planned = []
        for state in planner.states(step, self._action, targets).values():
            if not is_first:
                request = replace(state.request, full_refresh=False)
                state = replace(state, request=request, queue=self._queues.get(state.store.id, ()))
            elif self._action.execution_condition:
                state = replace(state, is_forced=True)
            try:
                planned.append((state, planner.plan(state)))
            except StoppedError as stop:
                if stop.is_edit:
                    self._refuse_mistakes(step)
                raise
        return planned

    def _refuse_mistakes(self, step: Step) -> None:
        """Raises what is wrong with an edit, now that the inputs' columns are known. That matters more than a stop."""
        ids = (*self._action.inputs, *self._action.recursive_inputs)
        frames = {id_: step.engine.empty(input_columns(step, self._action, id_)) for id_ in ids}
        self._action.plan(replace(step, context=replace(step.context, phase="Init")), frames)

    def _note(self, planned: Sequence[Planned], evaluations: Sequence[Evaluated], writes: Sequence[Write]) -> None:
        """Gathers what the result reports."""
        if self._work is None:
            works = [write.work for write in reversed(writes) if write.written] or [work for _, work in planned]
            self._work = max(works, key=lambda work: AMOUNTS.index(work.amount))
        for one in evaluations:
            self.warnings += one.warnings
            if one.metrics is not None:
                self._metrics = self._metrics or Counter()
                self._metrics.update(one.metrics)
        for write in writes:
            if write.written:
                earlier = self._written.get(write.output, Written())
                values = [*earlier.partition_values, *write.written.partition_values]
                self._written[write.output] = write.written._replace(partition_values=values)
                self._writes.append(write)

    def _preview(self, writes: Sequence[Write]) -> None:
        from millpond.run.preview import differences

        for write in writes:
            target = write.state.contents
            staged = write.staged
            self._run.planner.unpublished[write.output][write.mark.action] = write.mark
            if write.written:
                self._differences.setdefault(write.output, [])
            if staged is None:
                continue
            only_adds = write.state.appends and write.effect.replaces == "nothing"
            found = differences(self._action, target, staged, only_adds=only_adds)
            self._differences[write.output] = _added_up([*self._differences[write.output], *found])
            if target.store.can("read rows") or target.listing() is not None:
                self._run.lake.stand_ins[write.output] = staged.after()

    def _publish(self, evaluations: Sequence[Evaluated], writes: Sequence[Write], recorder: Recorder) -> None:
        """All that a rollback needs to know is written down first."""
        writes = [write for write in writes if write.staged or moves_cursor(write.mark, write.state.mark)]
        writes = [write for write in writes if not self._noted_aside(write)]
        for write in writes:
            recorder.add("write", action=write.mark.action, by=self._action.id, output=write.output, **_before(write))
        for write in writes:
            self._store(write.state.contents, write.mark, write)
            if write.staged:
                self.published.append(write.output)
                recorder.add("published", action=self._action.id, output=write.output)
        self._lake.stand_ins.clear()
        if taking := [take for one in evaluations for take in one.take_files]:
            recorder.add("write", action=self._action.id, taken=self._action.main_input(self._lake))
            self._forget_files({name for take in taking for name in take()})
        for task in (task for one in evaluations for task in one.afterwards):
            task()
        for write in writes:
            if write.staged:
                write.staged.maintain()

    def _noted_aside(self, write: Write) -> bool:
        """A result that equals the stored one makes no commit. The state folder remembers that it was computed."""
        contents = write.state.contents
        stored = contents.mark(write.mark.action) if write.may_be_lost else None
        if stored and stored.cursor == write.mark.cursor:
            self._run.planner.state_marks.note_unchanged(contents.store.address(self._lake), stored, write.mark)
            return True
        return False

    def _store(self, contents: Contents, mark: Mark, write: Write | None = None) -> None:
        store = contents.store
        if write and write.staged:
            write.staged.publish(mark)
        elif store.keeps_marks:
            contents.publish_mark(mark)
        if not store.keeps_marks:
            self.warnings += self._run.planner.state_marks.publish_for(contents, mark)
            SendLog.of(self._lake, store, mark).discard()

    def _forget_files(self, taken: Collection[str]) -> None:
        """Notes in each cursor that these files are gone. Of those that stay, it still knows how much was loaded."""
        from millpond.stores.files.new_files import without_taken

        step = self._opened(self._step())
        key = f"state/{self._action.main_input(self._lake)}"
        targets = {id_: self._run.lake.open(id_) for id_ in self._action.outputs}
        for id_, state in self._run.planner.states(step, self._action, targets).items():
            if state.mark and state.mark.action in self._run.planner.marks(targets[id_]):
                left = without_taken(state.cursor.get(key, {}), taken)
                cursor = {key: left} if left else {}
                if cursor != (state.mark.cursor or {}):
                    self._store(targets[id_], state.mark._replace(cursor=cursor))

    def _keep_house(self) -> None:
        for id_, write in {write.output: write for write in self._writes}.items():
            if keep_house(self._run, id_, write.mark.action, self._written[id_].partition_values):
                self._run.put_off[id_] = write.mark.action

    def _result(self) -> ActionResult:
        id_ = self._action.id
        work = self._work
        warnings = tuple(dict.fromkeys(self.warnings))
        assert work
        if self._metrics is None:
            unread = "nothing new" if work.position else "no input files"
            return ActionResult(
                id_, "skipped", warnings=warnings, reason=work.reason if work.amount == "none" else unread
            )
        reason = work.reason
        if kept := max(kept_count(write.work, write.effect) for write in self._writes):
            reason += f"; kept {counted(kept, 'partition')}"
        if not any(write.staged for write in self._writes):
            reason += "; the result is unchanged"
        metrics = dict(self._metrics)
        outputs = self._written
        return ActionResult(
            id_, "succeeded", 0, metrics, (), warnings, reason, outputs, self._differences, work=work.amount
        )


def _before(write: Write) -> dict[str, Any]:
    """Where an output stands, and which of its partitions the write changes."""
    state: OutputState = write.state
    if version := state.contents.table_version():
        keys = [key_of(values) for values in write.effect.written]
        if write.effect.changes_rows and not state.store.partition_columns:
            keys = [WHOLE]
        return {"table": version.table, "before": version.number, "partitions": keys}
    moves = write.mark.cursor != (state.mark.cursor if state.mark else None)
    return {"is_idle": not write.effect.changes_rows and not moves}


def _added_up(differences: Sequence[Difference]) -> list[Difference]:
    totals: dict[str, Difference] = {}
    for one in differences:
        earlier = totals.get(one.kind)
        totals[one.kind] = earlier._replace(total=earlier.total + one.total) if earlier else one
    return list(totals.values())
