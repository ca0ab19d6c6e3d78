"""Lets a restarted coordinator go on where its last job stopped. Oozie itself would replay it from its start."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from itertools import takewhile

from millpond.oozie.rest import CoordinatorHistory, Job
from millpond.oozie.times import read_date

_UNFINISHED = ("WAITING", "READY", "SUBMITTED", "RUNNING", "SUSPENDED")
_START = re.compile(
    r"""(?:<!--.*?-->|<\?.*?\?>|[^<])*+<[\w:-]+(?:\s+(?!start\s*=)[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*'))*+"""
    r"""\s+start\s*=\s*("[^"]*"|'[^']*')""",
    re.DOTALL,
)


def resume_time(job: Job, history: CoordinatorHistory, start: str, frequency: str) -> datetime | None:
    """The first nominal time that the job has not finished. None if it has finished none, or has yet to begin."""
    actions = history.actions
    open_times = [action.nominal_time for action in actions if action.status in _UNFINISHED]
    if job.status == "KILLED":  # Before those at the end, KILLED is how a workflow usually fails.
        open_times += [action.nominal_time for action in takewhile(lambda one: one.status == "KILLED", actions[::-1])]
    time = min(open_times, default=history.next_time if actions else None)
    first = read_date(start)
    if time and first and "coord:months" in frequency and time.day != first.day > 28:
        # Counted from the last day of a short month, all later months would run too early.
        earlier = (action.nominal_time for action in actions if action.nominal_time < time)
        return max((one for one in earlier if one.day == first.day), default=time)
    return time


def start_for(time: datetime, frequency: str) -> str:
    # These frequencies move the start to the next boundary, even if it is on one.
    return f"{time - timedelta(minutes='coord:endOf' in frequency):%Y-%m-%dT%H:%MZ}"


def with_start(coordinator: str, start: str) -> str:
    match = _START.match(coordinator)
    assert match  # It has passed the checks.
    return f'{coordinator[: match.start(1)]}"{start}"{coordinator[match.end(1) :]}'
