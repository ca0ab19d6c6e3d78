"""What an earlier run's unfinished write to a web service or a Python sink means for this one."""

from __future__ import annotations

from pathlib import Path

from millpond.run.plan.staleness import OutputState
from millpond.run.plan.state_marks import StateMarks
from millpond.run.plan.work import StoppedError
from millpond.stores.tracking.sending import Recipient, SendLog


def send_log(folder: Path, state: OutputState) -> SendLog:
    """`folder` is the state folder."""
    return SendLog(folder, state.lake, state.store, state.mark_name)


def refuse_doubtful_send(folder: Path, state: OutputState) -> None:
    sink = state.store
    if (
        not isinstance(sink, Recipient)
        or sink.takes_repeats
        or state.request.accept_changes
        or state.request.full_refresh
    ):
        return
    if name := send_log(folder, state).in_doubt:
        message = f"'{state.action.id}' has stopped: an earlier run sent {name} to '{sink.id}', and got no answer"
        hint = (
            "if that has arrived, run with --accept-changes;"
            f" if not, run with -o dataObjects.{sink.id}.idempotent=true;"
            " if a repeat never does harm there, set idempotent = true for good"
        )
        raise StoppedError(message, sink.origin, hint)


def settle_sends(folder: Path, state: OutputState) -> None:
    """Stores the mark of a write to a sink that has arrived whole, or that the user says has."""
    log = send_log(folder, state)
    if log.in_doubt and state.request.accept_changes:
        log.settle(has_arrived=True)
    if mark := log.earned_mark:
        StateMarks(folder).publish_for(state.contents, mark)
    if mark or state.request.full_refresh:
        log.discard()
