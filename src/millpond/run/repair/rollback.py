"""Undoes a run: its outputs that have versions return to where they were, with their cursors, as new commits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from millpond.actions.base import Runnable
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines.choice import EngineChoice
from millpond.run.locks import locking
from millpond.run.options import reference_time
from millpond.run.plan.kinds import kind_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.readers import stranded
from millpond.run.recording import holding
from millpond.run.records import RunRecord, profile_runs, read_run
from millpond.run.repair.erasure_note import refuse_during_erasure
from millpond.run.selector import select
from millpond.run.signals import StopSignal
from millpond.run.workspace import Workspace
from millpond.stores.store import Lake
from millpond.stores.tracking.restoring import PastIsGoneError, Restoration, VersionSpan

Write = Mapping[str, Any]


@dataclass(frozen=True)
class RollbackResult:
    """What has become of the outputs of a run that was undone."""

    run_id: int
    restored: dict[str, int | None] = field(default_factory=dict)
    """The version to which each table has returned. None for one that the run had made, which is now empty."""
    left: list[str] = field(default_factory=list)
    """Derived outputs with no version to return to. The next run makes them from their inputs."""
    not_undone: dict[str, str] = field(default_factory=dict)
    """By output, why it keeps what the run brought."""


def rollback(workspace: Workspace, run: int | str, feed: str | None = None) -> RollbackResult:
    """Undoes a run, given by its id or as `last`, or the selected actions of it.

    It raises and changes nothing where it would discard or strand later work. After an interruption, a second call
    does the rest.
    """
    run_id = _run_id(workspace, str(run))
    stop = StopSignal()
    with (
        holding(workspace.state, run_id, stop) as recorder,
        workspace.lake(reference_time(None), EngineChoice()) as lake,
    ):
        assert recorder.earlier
        undoing = _Undoing(
            lake, Planner(workspace.state), recorder.earlier, select(lake.pipeline, feed) if feed else None
        )
        with locking(workspace.state, list(undoing.by_output), [], stop):
            refuse_during_erasure(workspace.state, workspace.profile, undoing.by_output)
            plans = undoing.plans()
            if plans:
                recorder.add("rollback", actions=sorted(undoing.writers_of(plans)))
            for id_ in reversed(plans):
                plans[id_].commit()
    restored = {id_: plan.version if plan.version >= 0 else None for id_, plan in plans.items()}
    return replace(undoing.result, restored=restored)


def _run_id(workspace: Workspace, run: str) -> int:
    last = next(profile_runs(workspace.state, workspace.profile), None)
    record = last if run == "last" else None
    if run.isdecimal() and len(run) < 20:
        record = read_run(workspace.state, int(run))
    if not record:
        hint = f"the last run is {last.id}" if last else f"no run of this profile is recorded in {workspace.state}"
        raise ProjectError(f"there is no run '{run}'", hint=hint)
    if not record.belongs_to(workspace.profile):
        message = f"run {record.id} belongs to the profile '{record.profile}', not to '{workspace.profile}'"
        raise ProjectError(message, hint=f"give --profile {record.profile}")
    if record.state == "running":
        raise RunError(f"run {record.id} is still running")
    return record.id


def _writer(write: Write) -> str:
    """The id that the action had in the run. Format 1 gives only the name of its mark."""
    return str(write.get("by", write["action"]))


class _Undoing:
    """Decides what becomes of each output of a run."""

    def __init__(self, lake: Lake, planner: Planner, record: RunRecord, selected: Collection[str] | None) -> None:
        self._lake = lake
        self._planner = planner
        self._record = record
        self._selected = selected
        self.result = RollbackResult(record.id)
        self.by_output = defaultdict[str, list[Write]](list)
        for write in record.writes:
            if "output" in write and not write.get("is_idle") and self._is_selected(_writer(write)):
                self.by_output[write["output"]].append(write)

    def _is_selected(self, action: str) -> bool:
        return self._selected is None or action in self._selected

    def writers_of(self, outputs: Collection[str]) -> set[str]:
        return {_writer(write) for id_ in outputs for write in self.by_output[id_]}

    def plans(self) -> dict[str, Restoration]:
        """The restorations that are still to be committed. Raises if one of them would discard or strand later work."""
        plans = {}
        obstacles = []
        for id_ in self.by_output:
            try:
                if plan := self._plan(id_):
                    plans[id_] = plan
            except RunError as error:
                obstacles += error.diagnostics
        due = {id_: plan for id_, plan in plans.items() if not plan.is_done}
        settled = self.writers_of([id_ for id_ in self.by_output if id_ not in self.result.left])
        obstacles += [one for id_ in due for one in self._stranding(id_, settled)]
        if obstacles:
            start = f"cannot roll back run {self._record.id}: "
            raise RunError(dict.fromkeys(replace(one, message=start + one.message) for one in obstacles))
        self._name_programs()
        return due

    def _plan(self, id_: str) -> Restoration | None:
        """None if the output stays as it is. The result then says why, unless the run committed nothing there."""
        lake = self._lake
        writes = self.by_output[id_]
        if id_ not in lake.pipeline.data_objects:
            self.result.not_undone[id_] = "it is no longer in the project"
            return None
        taken = (write for write in self._record.writes if "taken" in write)
        if inbox := next((write["taken"] for write in taken if write["action"] in self.writers_of([id_])), None):
            self.result.not_undone[id_] = f"the files that it read from '{inbox}' have been taken away"
            return None
        table = lake.open(id_) if "before" in writes[0] else None
        if not table or not (version := table.table_version()):
            self._leave(id_, f"it is a {lake.store(id_).type}, in which Millpond keeps no earlier version")
            return None
        if any(write.get("table") not in (None, version.table) for write in writes):
            raise RunError(f"'{id_}' is not the table that the run wrote", hint="leave its action out with -f")
        try:
            spans = []
            for previous, write in zip((None, *writes), writes, strict=False):
                if "before" in write:
                    spans.append(table.versions_written(write["action"], self._record.token, write["before"]))
                elif previous and write["after"] > previous["before"]:  # Housekeeping leaves no mark.
                    spans.append(VersionSpan(write["action"], previous["before"], write["after"]))
            found = [span for span in spans if span]
            return table.restoration(found) if found else None
        except PastIsGoneError as error:
            self._leave(id_, error.diagnostics[0].message)
            return None

    def _leave(self, id_: str, cause: str) -> None:
        lake = self._lake
        store = lake.store(id_)
        actions = (lake.pipeline.actions.get(one) for one in self.writers_of([id_]))
        is_derived = all(isinstance(one, Runnable) and kind_of(lake, one, id_) == "derived" for one in actions)
        if not (store.keeps_marks and store.can_be_replaced):
            self.result.not_undone[id_] = "what was sent there cannot be taken back"
        elif is_derived:
            self.result.left.append(id_)
        else:
            self.result.not_undone[id_] = cause

    def _stranding(self, id_: str, settled: Collection[str]) -> Iterator[Diagnostic]:
        """The readers that have kept this output's rows, and have to be undone first. It notes those that cannot be."""
        lake = self._lake
        commits = [write for write in self.by_output[id_] if "before" in write]
        keys = [key for write in commits for key in write.get("partitions", ())]
        is_told = all("partitions" in write for write in commits)  # A record of format 1 does not name them.
        for reader, input_ in stranded(lake, self._planner, id_, keys if is_told else None, settled):
            verb = "appended" if reader.appends_any(lake) else "taken in"
            message = f"'{reader.id}' has since {verb} its rows of '{input_}'"
            if not any(lake.open(output).table_version() for output in reader.declared_outputs):
                self.result.not_undone.update(dict.fromkeys(reader.declared_outputs, message))
            elif any(_writer(write) == reader.id for write in self._record.writes) and not self._is_selected(reader.id):
                yield Diagnostic(message, None, f"add ids:{reader.id} to -f, or those rows would stay there")
            else:
                yield Diagnostic(message, None, "roll back that run first, or those rows would stay there")

    def _name_programs(self) -> None:
        for id_, done in self._record.actions.items():
            action = self._lake.pipeline.actions.get(id_)
            is_program = isinstance(action, Runnable) and not action.stages_outputs
            if action and is_program and done.state == "succeeded" and self._is_selected(id_):
                cause = f"the programs of '{id_}' write for themselves"
                self.result.not_undone.update(dict.fromkeys(action.outputs or [id_], cause))
