"""Starts the engine that was asked for."""

from __future__ import annotations

from typing import Literal, NamedTuple

from millpond import sql
from millpond.diagnostics import ProjectError
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.engine import Engine
from millpond.engines.scratch import Scratch
from millpond.model import Pipeline


class EngineChoice(NamedTuple):
    name: Literal["duckdb", "spark"] = "duckdb"
    remote: str | None = None
    master: str | None = None


def start_engine(choice: EngineChoice, pipeline: Pipeline, session: sql.Session, scratch: Scratch) -> Engine:
    if choice.name != "duckdb":
        raise ProjectError(f"unknown engine '{choice.name}'")
    return DuckDBEngine(session, scratch)
