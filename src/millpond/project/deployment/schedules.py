"""The `schedules` section: when to run what."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import NonNegativeInt

from millpond import hocon
from millpond.diagnostics import Diagnostic, suggest
from millpond.model import Secret, Settings
from millpond.model.building import Builder
from millpond.model.durations import parse_duration
from millpond.project.deployment.timing import Timing

NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")

_LONGEST_DURATION = timedelta(days=36500)
_DATE_CODES = "YymdHMSjGVuwUWFT%"  # Names of months and days would depend on the machine's locale.
_JAVA_PATTERN = re.compile(r"(?:yyyy|YYYY|MM|dd|DD|HH|mm|ss|[-_/: T'])+")


class OnFailure(Settings):
    """Who is told when a run has failed for the last time, or data has turned late."""

    command: tuple[str, ...] = ()
    """A program and its arguments, run without a shell in the release's folder. It reads the report as JSON."""
    webhook: Secret | None = None
    """A URL to which the report is posted as JSON."""

    def problems(self) -> Iterator[Diagnostic]:
        if not self.command and not self.webhook:
            yield Diagnostic("'onFailure' needs a 'command' or a 'webhook'", self.origin)
        if self.webhook and not self.webhook.is_reference and not re.match("https?://.", self.webhook.name):
            yield self.problem("webhook", "a webhook is a URL that starts with http:// or https://")


class Schedule(Settings):
    """Runs actions at the times of a cron expression."""

    cron: str
    """Minute, hour, day of month, month and day of week (0 or 7 is Sunday), or `@hourly`, `@daily` and so on."""
    feed: str | None = None
    """The actions to run, as for `millpond run --feed-sel`. By default, all."""
    timezone: str = "UTC"
    """The zone of `cron`, `start`, `end` and `partitionValues`."""
    start: str | None = None
    """The first time that counts, like `2024-05-06` or `2024-05-06T12:00`. By default, the first deploy."""
    end: str | None = None
    """The first time that no longer counts."""
    catch_up: bool = True
    """Whether every missed time is run, oldest first. If false, only the latest is."""
    retries: NonNegativeInt = 0
    """How often a failed run is tried again."""
    retry_delay: str = "1 minute"
    """The pause before each retry."""
    partition_values: Mapping[str, str] = {}
    """Values for the run, in which `%Y`, `%m`, `%d`, `%H` and the like stand for the nominal time."""
    partition_offset: str = "0 days"
    """Added to the nominal time for `partitionValues`: `-1 day` loads yesterday."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    """The engine of its runs."""
    remote: Secret | None = None
    """For Spark, the address of a Spark Connect server. By default, the scheduler's `SPARK_REMOTE`."""
    master: str | None = None
    """For Spark, the master of a Spark that Millpond starts for each run."""
    on_failure: OnFailure | None = None

    def timing(self) -> Timing:
        return Timing(self.cron, self.timezone, self.start, self.end, self.catch_up)

    def pause(self) -> timedelta:
        delay = parse_duration(self.retry_delay)
        return delay.length if delay else timedelta()

    def partition(self, nominal: datetime) -> dict[str, str]:
        """Days are those of the calendar, and hours those that pass, also where the clocks change."""
        zone = ZoneInfo(self.timezone)
        offset, unit = parse_duration(self.partition_offset) or (timedelta(), "day")
        in_days = unit in ("day", "week")
        time = nominal.astimezone(zone) + offset if in_days else (nominal + offset).astimezone(zone)
        return {column: time.strftime(pattern) for column, pattern in self.partition_values.items()}

    def problems(self) -> Iterator[Diagnostic]:
        yield from self._timing_problems()
        if self.engine != "spark" and (self.remote or self.master):
            field = "remote" if self.remote else "master"
            yield self.problem(field, f"'{field}' is for Spark, but the engine is DuckDB", "add engine = spark")
        elif self.remote and self.master:
            yield self.problem("master", "'remote' and 'master' exclude each other")
        for field, least in (("retry_delay", timedelta()), ("partition_offset", -_LONGEST_DURATION)):
            text = getattr(self, field)
            duration = parse_duration(text)
            if not duration or not least <= duration.length <= _LONGEST_DURATION:
                hint = 'write one like "30 seconds", "5 minutes", "2 hours" or "1 day"'
                yield self.problem(field, f"'{text}' is not a length of time that fits here", hint)
        for column, pattern in self.partition_values.items():
            origin = self.origin_of("partition_values", column)
            hint = 'write a date as "%Y-%m-%d" and an hour as "%H"'
            if unknown := [code for code in re.findall("%(.?)", pattern) if not code or code not in _DATE_CODES]:
                yield Diagnostic(f"'%{unknown[0]}' stands for no part of a time", origin, hint)
            elif (len(pattern) > 2 or pattern in ("MM", "dd", "HH")) and _JAVA_PATTERN.fullmatch(pattern):
                yield Diagnostic(f"'{pattern}' would be taken as it stands, not as a date", origin, hint)

    def _timing_problems(self) -> Iterator[Diagnostic]:
        if self.timezone != "UTC" and self.timezone not in (zones := available_timezones() - {"localtime"}):
            hint = suggest(self.timezone, sorted(zones)) or "name a place, like Europe/Berlin"
            yield self.problem("timezone", f"unknown time zone '{self.timezone}'", hint)
            return
        timing = self.timing()
        bounds = []
        for field, text in (("start", self.start), ("end", self.end)):
            try:
                bounds += [timing.instant(text)] if text is not None else []
            except (ValueError, OverflowError):
                yield self.problem(field, f"'{text}' is not a time", 'write "2024-05-06" or "2024-05-06T12:00"')
        if len(bounds) == 2 and bounds[0] >= bounds[1]:
            yield self.problem("end", "the end must be after the start")
        if cause := timing.cron_problem():
            hint = 'the fields are minute, hour, day of month, month and day of week: "30 2 * * *" is daily at 02:30'
            yield self.problem("cron", f"'{self.cron}' is not a cron expression: {cause}", hint)


def read_schedules(config: hocon.Object) -> tuple[dict[str, Schedule], list[Diagnostic]]:
    section = config.fields.get("schedules")
    builder = Builder(Path())
    if not isinstance(section, hocon.Object):
        return {}, [Diagnostic("'schedules' must be a block in { }", section.origin)] if section else []
    schedules = {}
    for name, value in section.fields.items():
        origin = section.key_origins[name]
        if not NAME.fullmatch(name):
            builder.diagnostics.append(
                Diagnostic(f"'{name}' is not a valid id", origin, "use letters, digits, - and _")
            )
        if schedule := builder.element(Schedule, name, value, origin):
            schedules[name] = schedule
    return schedules, builder.diagnostics
