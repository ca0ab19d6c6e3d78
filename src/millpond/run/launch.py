"""From a pipeline and the options of `millpond run` to a finished run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from millpond import sql
from millpond.actions.context import RunContext
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice, start_engine
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.scratch import Scratch
from millpond.model import Pipeline
from millpond.run.checking import check_pipeline
from millpond.run.results import Observer, RunFailedError, RunResult
from millpond.run.runner import Runner
from millpond.run.selector import select
from millpond.stores.lake import Lake


@dataclass(frozen=True)
class RunOptions:
    feed: str | None = None
    """A feed selector; without it, every action runs."""
    name: str | None = None
    """The application's name, for expressions; without it, the selector."""
    reference_time: datetime | str | None = None
    """The run's one clock, in UTC unless it has a zone; without it, now."""
    test: Literal["config", "dry-run"] | None = None
    """Stop after loading and selecting, or after checking too."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    remote: str | None = None
    """A Spark Connect address."""
    master: str | None = None
    """The master of a Spark that Millpond starts."""


@dataclass(frozen=True)
class Site:
    """A pipeline with the places that it runs in."""

    pipeline: Pipeline
    base: Path
    """What relative data paths start from."""
    state: Path

    @contextmanager
    def lake(self, now: datetime, choice: EngineChoice, *, for_checking: bool = False) -> Iterator[Lake]:
        """Checking starts no Spark, and leaves nothing in the project."""
        options = self.pipeline.options
        session = sql.Session(options.ansi, options.time_zone, now, choice.name)
        scratch = Scratch(None if for_checking else self.state)
        try:
            engine = (
                DuckDBEngine(session, scratch)
                if for_checking
                else start_engine(choice, self.pipeline, session, scratch)
            )
            try:
                yield Lake(self.pipeline, engine, self.base)
            finally:
                engine.close()
        finally:
            scratch.close()


def reference_time(given: datetime | str | None) -> datetime:
    """In UTC, and in whole milliseconds, which is how finely a history tells versions apart."""
    try:
        time = datetime.fromisoformat(given) if isinstance(given, str) else given or datetime.now(UTC)
    except ValueError:
        raise ProjectError(f"'{given}' is not an ISO time", hint="write it like 2024-01-31T06:00:00Z") from None
    if not 1 < time.year < 9999:
        raise ProjectError(f"the reference time {time} is not between the years 2 and 9998")
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


def launch(site: Site, options: RunOptions, observer: Observer) -> RunResult:
    """Checks the selected actions, then runs them. Raises `RunFailedError` if one fails."""
    now, choice = reference_time(options.reference_time), EngineChoice(options.engine, options.remote, options.master)
    selected = select(site.pipeline, options.feed)
    if options.test == "config":
        return RunResult(now)
    context = RunContext(now, options.feed or "", options.name or options.feed or "")
    with site.lake(now, choice, for_checking=True) as lake:
        found = check_pipeline(lake, to_run=selected, context=context).diagnostics
    if errors := [diagnostic for diagnostic in found if diagnostic.severity == "error"]:
        raise ProjectError(dict.fromkeys(errors))
    if options.test:
        observer.noted(found)
        return RunResult(now)
    with site.lake(now, choice) as lake:
        result = Runner(lake, context, site.state, observer).run(selected)
    if any(action.state == "failed" for action in result.actions.values()):
        raise RunFailedError(result)
    return result
