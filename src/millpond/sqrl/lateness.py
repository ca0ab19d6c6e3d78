"""Tells how many of the rows that a stream has just brought came after their windows had closed."""

from __future__ import annotations

from collections.abc import Iterator

from millpond.diagnostics import Diagnostic
from millpond.diagnostics.wording import counted
from millpond.engines import Engine, Frame, trees
from millpond.model import Pipeline
from millpond.sql.flink.catalog import WATERMARK
from millpond.sql.flink.terms import fill
from millpond.sqrl.actions import Plan

TIME = "time"
"""A row's event time, in the milliseconds of its watermark."""
LOCAL_TIME = "local_time"
"""The same on the local clock, to which windows are aligned."""


def late_rows(engine: Engine, pipeline: Pipeline, log: str, times: Frame) -> Iterator[Diagnostic]:
    """A warning for each table that leaves some out. `times` has those two columns and `WATERMARK` for each new row."""
    steps = {}
    for action in pipeline.actions.values():
        plan = action.optional_setting("query", Plan)
        # A temporal join takes its late rows.
        windows = [one for one in plan.closings if one.step > 1 or one.oldest_open] if plan else []
        if own := [one for one in windows if any(stream.log == log for stream in one.streams)]:
            steps[action.id] = min(one.step for one in own)
    if not steps:
        return
    columns = [trees.column(name) for name in (TIME, LOCAL_TIME, WATERMARK)]
    # The last millisecond of a row's first window. A session also takes a row that is just at the watermark.
    template = "count_if($0 - pmod($1, $3) + greatest($3 - 1, 1) <= $2)"
    [counts] = engine.rows(engine.select(times, *(fill(template, *columns, step) for step in steps.values())))
    for id_, count in zip(steps, counts, strict=True):
        if count:
            message = f"{counted(count)} of '{log}' came too late for the closed windows of '{id_}'"
            hint = "give the WATERMARK a longer delay, so that windows wait for such rows in future"
            yield Diagnostic(message, pipeline.actions[id_].origin, hint, "warning")
