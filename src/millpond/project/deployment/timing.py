"""The nominal times of a schedule. All that go in and come out are in UTC."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_SECOND = timedelta(seconds=1)
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timing:
    """When a schedule fires: a cron expression in a time zone, between a start and an end."""

    cron: str
    timezone: str
    start: str | None
    end: str | None
    catch_up: bool

    def instant(self, text: str) -> datetime:
        time = datetime.fromisoformat(text)
        if not 1900 < time.year < 9000:
            raise ValueError(text)
        return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(self.timezone))).astimezone(UTC)

    def until(self, time: str | None) -> Timing:
        """The same, but ending no later than that."""
        return replace(self, end=min(filter(None, (self.end, time)), key=self.instant, default=None))

    def cron_problem(self) -> str | None:
        fields = self._expression.split()
        if len(fields) == 6 and not fields[2].startswith("*"):
            # The library would skip or double such a time when the clocks change.
            return "a field for seconds, in front, is only for schedules that run in every hour"
        try:
            return None if next(CronSim(self._expression, datetime(2000, 1, 1)), None) else "it never fires"
        except CronSimError as error:
            return str(error).lower()

    @property
    def _expression(self) -> str:
        return _NAMED.get(self.cron.strip().lower(), self.cron)

    def after(self, cursor: datetime) -> Iterator[datetime]:
        if self.start:
            cursor = max(cursor, self.instant(self.start) - _SECOND)
        end = self.instant(self.end) if self.end else None
        zone = UTC if self.timezone == "UTC" else ZoneInfo(self.timezone)
        for local in CronSim(self._expression, cursor.astimezone(zone)):
            time = local.astimezone(UTC)
            if end and time >= end:
                return
            if time > cursor:  # A search from the second pass of a repeated hour finds times in the first.
                yield time

    def next(self, cursor: datetime, now: datetime) -> datetime | None:
        """The time to run next, which is due if it is not after `now`."""
        first = next(self.after(cursor), None)
        if self.catch_up or not first or first > now:
            return first
        reach = _SECOND  # Looks further and further back, so that years of missed minutes cost nothing.
        while (latest := self._last_between(max(cursor, now - reach), now)) is None:
            reach *= 2
        return latest

    def _last_between(self, cursor: datetime, now: datetime) -> datetime | None:
        return max(takewhile(lambda time: time <= now, self.after(cursor)), default=None)
