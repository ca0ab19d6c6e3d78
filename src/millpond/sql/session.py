"""The settings that decide what a query means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from millpond.sql.types import DataType


@dataclass(frozen=True)
class Session:
    """The ANSI mode, time zone, clock and user functions under which a query is analysed."""

    ansi: bool = True
    time_zone: str = "UTC"
    now: datetime | None = None
    """The run's one clock, with a zone. Without it, each query reads the time when it is analysed."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    functions: Mapping[str, DataType] = field(default_factory=dict)
    """The user's own functions with their result types. The engine knows them by name."""
    nulls_for_errors: bool = False
    """On DuckDB, bad input gives null, as it does in the `try_` functions."""
