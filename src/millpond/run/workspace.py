"""Where a pipeline runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from millpond import sql
from millpond.engines.choice import EngineChoice, start_engine
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.scratch import Scratch
from millpond.model import Pipeline
from millpond.stores.store import Lake

if TYPE_CHECKING:
    from millpond.run.sandbox.folders import Sandbox


@dataclass(frozen=True)
class Workspace:
    """A pipeline with the places that it runs in."""

    pipeline: Pipeline
    base: Path
    """What relative data paths start from."""
    state: Path
    profile: str = "default"
    """Whose runs these are. Profiles share a state folder, but never resume or undo each other's runs."""
    sandbox: Sandbox | None = None
    """Its tables take the place of the stored ones, and `state` is its folder."""
    is_test: bool = False
    """Its outputs are throwaway, though `base` may be the project's."""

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
                lake = Lake(self.pipeline, engine, self.base, None if for_checking else self.state)
                lake.project_state = self.sandbox.project_state if self.sandbox else self.state
                if self.sandbox:
                    from millpond.run.sandbox.tables import SandboxTables

                    lake.overlay = SandboxTables(self.sandbox)
                yield lake
            finally:
                engine.close()
        finally:
            scratch.close()
