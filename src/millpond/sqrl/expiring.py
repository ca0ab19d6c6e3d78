"""Follows a topic past records that have expired before they were read, as Flink does."""

from __future__ import annotations

from dataclasses import replace

from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Position
from millpond.actions.modes.state import DataObjectStateIncrementalMode
from millpond.actions.step import Step
from millpond.diagnostics import RunError
from millpond.model.secrets import Secret

_HINT = "run more often, or keep records for longer; to stop instead, set 'properties.auto.offset.reset' = 'none'"


class PastExpiredRecordsMode(DataObjectStateIncrementalMode):
    """Reads what is new in a topic. Where records are gone unread, it warns and goes on with those that are there."""

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        try:
            return super().choose(step, action, position)
        except RunError as error:  # With any other cause, the second try fails too.
            [id_] = action.inputs
            topic = step.lake.store(id_)
            given = topic.optional_setting("options", dict) or {}
            options = {**given, "failOnDataLoss": Secret("false", self.origin)}
            lenient = topic.model_copy(update={"options": options}).open(step.lake)
            choice = super().choose(replace(step, sources={id_: lenient}), action, position)
            choice.warnings += [replace(found, hint=_HINT, severity="warning") for found in error.diagnostics]
            return choice
