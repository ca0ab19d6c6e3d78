"""Tells a source that has changed its columns from a mistake in the project. Only a mistake stops a whole run."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from millpond.actions.base import Runnable
from millpond.diagnostics import Diagnostic, MillpondError, errors_in
from millpond.model.graph import reachable
from millpond.run.check.pipeline import Findings, check_pipeline
from millpond.run.plan.fingerprint import Fingerprint, fingerprint_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.writers import own_mark
from millpond.stores.store import Lake


def broken_by_sources(
    lake: Lake, findings: Findings, selected: Collection[str], state: Path
) -> dict[str, list[Diagnostic]]:
    """By action, the errors of a run's check, if all of them come from the data. Otherwise nothing.

    They do if the project alone has none, and these actions and those before them are as they were when they last ran.
    """
    broken = {id_: errors for id_, found in findings.of_action.items() if (errors := errors_in(found))}
    if not broken or sum(map(len, broken.values())) < len(errors_in(findings.diagnostics)):
        return {}
    planner = Planner(state)
    for id_ in reachable(broken, lake.pipeline.predecessors):
        action = lake.pipeline.actions[id_]
        if not isinstance(action, Runnable) or not _is_unedited(lake, planner, action):
            return {}
    if errors_in(check_pipeline(lake, to_run=selected, stored=False).diagnostics):
        return {}
    return broken


def _is_unedited(lake: Lake, planner: Planner, action: Runnable) -> bool:
    try:
        for id_ in action.outputs:
            mark = own_mark(lake, action, id_, planner.marks(lake.open(id_)))
            if not mark or not mark.provenance:
                return False
            if fingerprint_of(lake, action, id_).difference(Fingerprint.from_json(mark.provenance["fingerprint"])):
                return False
    except (MillpondError, OSError):
        return False
    return True
