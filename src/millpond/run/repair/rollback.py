"""Undoes a run: its Delta outputs and their cursors return to where they were, as new commits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines.choice import EngineChoice
from millpond.run.locks import locking
from millpond.run.options import reference_time
from millpond.run.plan.planner import Planner
from millpond.run.plan.readers import stranded
from millpond.run.recording import holding, next_id
from millpond.run.records import RunRecord, read_run
from millpond.run.signals import StopSignal
from millpond.run.workspace import Workspace
from millpond.stores.lake import Lake
from millpond.stores.store import Restoration, VersionSpan

Write = Mapping[str, Any]


def rollback(workspace: Workspace, run: int | str) -> dict[str, int | None]:
    """Undoes a run, given by its id or as `last`, and gives the version to which each table has returned.

    That is None for a table that the run made. Nothing is changed unless every output can be restored. After an
    interruption, a second call does the rest.
    """
    run_id = _run_id(workspace, str(run))
    stop = StopSignal()
    planner = Planner(workspace.state)
    with (
        holding(workspace.state, run_id, stop) as recorder,
        workspace.lake(reference_time(None), EngineChoice()) as lake,
    ):
        assert recorder.earlier
        record = recorder.earlier
        by_output = defaultdict[str, list[Write]](list)
        for write in (write for write in record.writes if "output" in write and not write.get("is_idle")):
            by_output[write["output"]].append(write)
        with locking(workspace.state, list(by_output), [], stop):
            plans = {id_: plan for id_, plan in _plans(lake, planner, record, by_output).items() if not plan.is_done}
            if plans:
                recorder.add("rollback")
            for id_ in reversed(plans):
                plans[id_].commit()
    return {id_: plan.version if plan.version >= 0 else None for id_, plan in plans.items()}


def _run_id(workspace: Workspace, run: str) -> int:
    last = next_id(workspace.state) - 1
    if run == "last":
        run_id = last
    elif run.isdecimal() and len(run) < 20:
        run_id = int(run)
    else:
        run_id = 0
    if not (record := read_run(workspace.state, run_id)):
        hint = f"the last run is {last}" if last else f"no run is recorded in {workspace.state}"
        raise ProjectError(f"there is no run '{run}'", hint=hint)
    if record.state == "running":
        raise RunError(f"run {run_id} is still running")
    return run_id


def _plans(
    lake: Lake, planner: Planner, record: RunRecord, by_output: Mapping[str, Sequence[Write]]
) -> dict[str, Restoration]:
    plans = {}
    obstacles = [
        Diagnostic(f"the files that it read from '{write['taken']}' have been taken away")
        for write in record.writes
        if "taken" in write
    ]
    for id_, writes in by_output.items():
        try:
            if plan := _plan(lake, record, id_, writes):
                plans[id_] = plan
        except RunError as error:
            obstacles += error.diagnostics
    ran = {write.get("by", write["action"]) for write in record.writes if not write.get("is_idle")}
    for id_ in (id_ for id_, plan in plans.items() if not plan.is_done):
        commits = [write for write in by_output[id_] if "before" in write]
        keys = [key for write in commits for key in write.get("partitions", ())]
        is_told = all("partitions" in write for write in commits)  # A record of format 1 does not name them.
        for reader, input_ in stranded(lake, planner, id_, keys if is_told else None, ran):
            verb = "appended" if reader.appends_any(lake) else "taken in"
            hint = "roll back that run first, or those rows would stay there"
            obstacles.append(Diagnostic(f"'{reader.id}' has since {verb} its rows of '{input_}'", None, hint))
    if obstacles:
        start = f"cannot roll back run {record.id}: "
        raise RunError(dict.fromkeys(replace(one, message=start + one.message) for one in obstacles))
    return plans


def _plan(lake: Lake, record: RunRecord, id_: str, writes: Sequence[Write]) -> Restoration | None:
    if id_ not in lake.pipeline.data_objects:
        raise RunError(f"'{id_}' is no longer in the project")
    table = lake.open(id_) if "before" in writes[0] else None
    if not table or not (version := table.table_version()):
        raise RunError(f"'{id_}' is a {lake.store(id_).type}, which keeps no earlier version")
    spans = []
    for previous, write in zip((None, *writes), writes, strict=False):
        if "before" in write:
            if write["table"] not in (None, version.table):
                raise RunError(f"'{id_}' is not the table that the run wrote")
            spans.append(table.versions_written(write["action"], record.token, write["before"]))
        elif previous and write["after"] > previous["before"]:  # Housekeeping leaves no mark.
            spans.append(VersionSpan(write["action"], previous["before"], write["after"]))
    found = [span for span in spans if span]
    return table.restoration(found) if found else None
