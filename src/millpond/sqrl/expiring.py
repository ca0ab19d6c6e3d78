"""Stops where a topic's records have expired before they were read, and goes past them when it is told to."""

from __future__ import annotations

from dataclasses import replace

from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Position
from millpond.actions.modes.state import DataObjectStateIncrementalMode
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, RunError

_HINT = "to go on with the records that are there, run once with --accept-changes"


class TopicIntakeMode(DataObjectStateIncrementalMode):
    """Reads what is new in a topic. Under `--accept-changes`, its cursor passes the records that are gone unread."""

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        from millpond.stores.kafka.reader import TopicReader

        try:
            return super().choose(step, action, position)
        except RunError:
            [id_] = action.inputs
            topic = step.source(id_)
            cursor = position.cursor.get(self._key(id_))
            if not (isinstance(topic, TopicReader) and cursor and cursor.get("topic") == topic.store.topic_name):
                raise
            offsets = dict(cursor["offsets"])
            losses = []
            for number, (first, end) in (topic.client.spans(cursor["topic"]) or {}).items():
                if not first <= (reached := offsets.get(str(number), first)) <= end:
                    offsets[str(number)] = first
                    gone = f"offsets {reached} to {first - 1} expired unread"
                    what = gone if reached < first else "it has started again"
                    losses.append(Diagnostic(f"topic {cursor['topic']}, partition {number}: {what}", self.origin))
            if not losses:
                raise
        if not step.accepts_changes:
            raise RunError([*losses[:-1], replace(losses[-1], hint=_HINT)])
        moved = {**position.cursor, self._key(id_): {**cursor, "offsets": offsets}}
        choice = super().choose(step, action, replace(position, cursor=moved))
        choice.warnings += [replace(found, severity="warning") for found in losses]
        return choice
