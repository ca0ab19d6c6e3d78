"""Repairs an output that holds a row which was loaded before its file was complete."""

from __future__ import annotations

from dataclasses import replace

from millpond.run.plan.planner import Planner
from millpond.run.plan.rebuilding import is_reproducible, reason_to_spare
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import StoppedError, Work
from millpond.stores.files.cut_rows import CutRowError


def rebuilt_without_cut_row(planner: Planner, state: OutputState, cut: CutRowError) -> Work:
    """The work that makes the output anew from its files. Raises unless that gives all its other rows as they are."""
    [found] = cut.diagnostics
    # Read at once, the files of a merge may hold rows of one key that differ.
    if state.appends and is_reproducible(state):
        work = planner.plan(replace(state, request=replace(state.request, full_refresh=True)))
        return replace(work, reason=f"rebuilt: {found.message}")
    choices = [f"delete that row from '{state.store.id}', and run with --accept-changes"]
    if not reason_to_spare(state.action):
        choices.append("or rebuild it with --full-refresh")
    raise StoppedError(found.message, state.action.origin, "; ".join([*choices, found.hint or ""])) from cut
