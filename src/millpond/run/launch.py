"""From a pipeline and the options of `millpond run` to a finished run."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.actions.step import run_id_column
from millpond.diagnostics import Diagnostic, MillpondError, refuse_errors
from millpond.engines.choice import EngineChoice
from millpond.model.graph import reachable
from millpond.run.check.changed_sources import broken_by_sources
from millpond.run.check.pipeline import check_pipeline
from millpond.run.options import RunOptions as RunOptions
from millpond.run.options import reference_time as reference_time
from millpond.run.partition_ranges import expand_ranges
from millpond.run.partition_values import unused_partition_columns
from millpond.run.plan.planner import Planner
from millpond.run.plan.verdicts import Verdicts
from millpond.run.plan.work import PlanOptions
from millpond.run.recording import (
    UNFINISHED,
    Recorder,
    is_last_started,
    last_unfinished,
    next_id,
    record_refusal,
    recording,
)
from millpond.run.repair.refresh import spared_actions
from millpond.run.results import ActionResult, Observer, RunFailedError, RunResult
from millpond.run.runner import Runner
from millpond.run.selector import select
from millpond.run.shared import Run
from millpond.run.signals import StopSignal
from millpond.run.views.keeping import refresh_views
from millpond.run.workspace import Workspace as Workspace
from millpond.stores.partitions import value_of
from millpond.stores.store import Lake

if TYPE_CHECKING:
    from millpond.run.plan.forecast import RunPlan

_TICK = timedelta(milliseconds=1)


def launch(workspace: Workspace, options: RunOptions, observer: Observer) -> RunResult:
    """Checks the selected actions, then runs them. Raises `RunFailedError` if one fails."""
    is_bare_resume = options.resume and not any(options.scope.values())
    if is_bare_resume and (last := last_unfinished(workspace.state, workspace.profile)):
        options = replace(options, **last.scope)
    switch = os.environ.get("SDL_REFERENCE_TIMESTAMP") or workspace.pipeline.options.environment.get(
        "referenceTimestamp"
    )
    options = replace(options, reference_time=options.reference_time or switch)
    launcher = _Launcher(workspace, options, observer)
    now = reference_time(options.reference_time)
    choice = EngineChoice(options.engine, options.remote, options.master)
    if options.test == "config":
        return RunResult(now)
    with workspace.lake(now, choice, for_checking=True) as lake:
        launcher.read_verdicts(lake)
        try:
            launcher.check(lake)
            launcher.require_runnable()
        except MillpondError as error:
            if not options.test and not options.preview:
                names = {element.id for element in workspace.pipeline.elements()}
                record_refusal(workspace.state, workspace.profile, options, now, error, names)
            raise
    if options.test:
        return RunResult(now)
    # A preview leaves nothing in the project, unless a cluster has to see its scratch folder.
    is_private = options.preview and choice.name == "duckdb"
    with workspace.lake(now, choice, for_checking=is_private) as lake, launcher.stop.listening(lake.engine.interrupt):
        if choice.name != "duckdb":
            lake.engine.require_shared(_local_places(lake, launcher.selected))
        return launcher.stream(lake) if options.streaming else launcher.once(lake)


def plan(workspace: Workspace, options: RunOptions, observer: Observer) -> RunPlan:
    """Checks the selected actions, and tells what a run of them would do. It changes nothing."""
    launcher = _Launcher(workspace, options, observer)
    now = reference_time(options.reference_time)
    with workspace.lake(now, EngineChoice(options.engine), for_checking=True) as lake:
        launcher.check(lake)
        return launcher.plan(lake)


class _Launcher:
    def __init__(self, workspace: Workspace, options: RunOptions, observer: Observer) -> None:
        self._workspace = workspace
        self._options = options
        self._observer = observer
        self._context = RunContext(datetime.min, options.feed or "", options.name or options.feed or "")
        self.selected = select(workspace.pipeline, options.feed)
        self.stop = StopSignal()
        self._verdicts: Verdicts | None = None
        self._broken: dict[str, list[Diagnostic]] = {}

    def read_verdicts(self, lake: Lake) -> None:
        """Lets a plain run pass over the actions that earlier ones have found sound and up to date."""
        options = self._options
        asks_more = options.partition_values or options.full_refresh or options.force or options.accept_changes
        if not (asks_more or options.test or options.preview or lake.overlay):
            self._verdicts = Verdicts(lake, self._workspace.state, self._workspace.profile)

    def check(self, lake: Lake) -> None:
        options = self._options
        context = replace(self._context, reference_time=lake.now)
        findings = check_pipeline(
            lake, to_run=self.selected, context=context, rebuilding=options.full_refresh, verdicts=self._verdicts
        )
        found = findings.diagnostics
        if not options.test:
            self._broken = broken_by_sources(lake, findings, self.selected, self._workspace.state)
        if not self._broken:
            refuse_errors(found)
        notes = found if options.test else []
        if options.partition_values:
            values = expand_ranges(lake, self.selected, options.partition_values)
            notes += unused_partition_columns(lake, self.selected, values)
        if options.full_refresh:
            notes += spared_actions(lake, self.selected)
        if options.feed == ".*" and (left := sorted(lake.pipeline.actions.keys() - self.selected)):
            message = f"'.*' leaves out the actions that have no feed: {', '.join(left)}"
            notes.append(Diagnostic(message, None, "leave --feed-sel out to run everything", "note"))
        self._observer.noted(notes)

    def require_runnable(self) -> None:
        """Raises if changed sources have left no selected action that could run."""
        if set(reachable(self._broken, self._workspace.pipeline.successors)).issuperset(self.selected):
            refuse_errors([error for errors in self._broken.values() for error in errors])

    def once(self, lake: Lake) -> RunResult:
        options = self._options
        state = self._workspace.state
        if options.preview:
            return self._attempt(lake, None, max(next_id(state), _least_id(lake, self.selected)))
        with recording(state, self._workspace.profile, options, _least_id(lake, self.selected), self.stop) as recorder:
            if not (earlier := recorder.earlier):
                if options.resume:
                    self._note("there is no failed run to resume, so this one starts afresh")
            elif earlier.state not in UNFINISHED:
                done = {id_: ActionResult(id_, "skipped", reason="finished before") for id_ in earlier.actions}
                return RunResult(earlier.reference_time, done, earlier.id, earlier.attempts)
            else:
                self._note(f"resuming run {earlier.id}")
                # A history that a later run has written would refuse the earlier time.
                if options.reference_time is None and is_last_started(state, earlier.id):
                    lake = _at(lake, earlier.reference_time)
            return self._attempt(lake, recorder, recorder.id)

    def stream(self, lake: Lake) -> RunResult:
        """Each batch is a run with a clock of its own. An interruption is how it is meant to end."""
        actions = (lake.pipeline.actions[id_] for id_ in self.selected)
        paces = [one.mode.interval for one in actions if isinstance(one, Runnable) and one.mode]
        usual = lake.pipeline.options.synchronous_streaming_trigger_interval_sec
        interval = min((pace for pace in paces if pace is not None), default=usual)
        shift = lake.now - reference_time(None) if self._options.reference_time else timedelta()
        result = RunResult(lake.now)
        with suppress(KeyboardInterrupt):
            while True:
                due = time.monotonic() + interval
                result = self.once(lake)
                self._options = replace(self._options, resume=False, resume_alike=False, key=None, accept_changes=False)
                with self.stop.at_once():
                    time.sleep(max(due - time.monotonic(), 0))
                lake = _at(lake, max(reference_time(reference_time(None) + shift), result.reference_time + _TICK))
        return result

    def _attempt(self, lake: Lake, recorder: Recorder | None, run_id: int) -> RunResult:
        options = self._options
        earlier = recorder.earlier if recorder else None
        attempt, start = (earlier.attempts + 1, earlier.first_reference_time) if earlier else (1, None)
        result = RunResult(lake.now, {}, run_id if recorder else None, attempt)
        context = replace(self._context, reference_time=lake.now, run_id=run_id, attempt_id=attempt, run_start=start)
        planner = self._planner(lake, recorder.token if recorder else "preview")
        run = Run(
            lake,
            self._workspace.state,
            context,
            self.selected,
            result.actions,
            planner,
            self.stop,
            recorder,
            self._workspace.profile,
            self._verdicts,
            self._broken,
        )
        if recorder:
            recorder.attempt(options, lake.now, self._workspace.profile)
        try:
            Runner(run, result, self._observer).run(options.parallelism)
            states = {action.state for action in result.actions.values()}
            is_cut_short = self.stop.is_asked and "cancelled" in states
            if recorder and options.streaming and not earlier and states <= {"skipped"}:
                recorder.discard()
                result = replace(result, run_id=None)
            elif recorder:
                outcome = "failed" if result.has_failed else "succeeded"
                recorder.end("interrupted" if is_cut_short else outcome)
        except MillpondError:
            if not result.has_failed:  # What keeps the record from being written has most likely failed it too.
                raise
            is_cut_short = False
        if result.run_id:
            self._observer.noted(refresh_views(self._workspace))
        self._observer.finished(result)
        if result.has_failed:
            raise RunFailedError(result)
        if is_cut_short:
            raise KeyboardInterrupt
        return result

    def plan(self, lake: Lake) -> RunPlan:
        from millpond.run.plan.forecast import forecast

        actions = [one for one in lake.pipeline.in_order(self.selected) if isinstance(one, Runnable)]
        context = replace(self._context, reference_time=lake.now, run_id=next_id(self._workspace.state))
        return forecast(lake, self._planner(lake, "plan"), actions, context, self._broken)

    def _planner(self, lake: Lake, run: str) -> Planner:
        options = self._options
        values = expand_ranges(lake, self.selected, options.partition_values)
        request = PlanOptions(values, options.full_refresh, options.force, options.accept_changes)
        return Planner(self._workspace.state, request, run)

    def _note(self, message: str) -> None:
        self._observer.noted([Diagnostic(message, severity="note")])


def _at(lake: Lake, now: datetime) -> Lake:
    lake.engine.set_clock(now)
    lake.embedded.set_clock(now)
    return lake


def _least_id(lake: Lake, selected: Collection[str]) -> int:
    """Even with a new state folder, a run must not take the `run_id` partition of an earlier one."""
    highest = 0
    for id_ in {id_ for action in selected for id_ in lake.pipeline.actions[action].outputs}:
        if (column := run_id_column(lake.store(id_))) and (contents := lake.open(id_)).exists:
            texts = (value_of(partition, column) or "" for partition in contents.partitions())
            highest = max(highest, *(int(text) for text in texts if text.isdecimal()), 0)
    return highest + 1


def _local_places(lake: Lake, selected: Collection[str]) -> list[Path]:
    actions = (lake.pipeline.actions[id_] for id_ in selected)
    on_rows = (one for one in actions if isinstance(one, Runnable) and one.needs_of_inputs == "read rows")
    ids = {id_ for action in on_rows for id_ in (*action.inputs, *action.outputs)}
    return [place for id_ in sorted(ids) if isinstance(place := lake.store(id_).location(lake), Path)]
