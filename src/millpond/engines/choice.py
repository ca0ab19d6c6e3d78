"""Starts the engine that was asked for."""

from __future__ import annotations

import os
import warnings
from typing import Literal, NamedTuple

from millpond import sql
from millpond.diagnostics import ProjectError, import_extra
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.engine import Engine
from millpond.engines.scratch import Scratch
from millpond.model import Pipeline


class EngineChoice(NamedTuple):
    """Which engine to start, and for Spark the server to connect to or the master to start one with."""

    name: Literal["duckdb", "spark"] = "duckdb"
    remote: str | None = None
    master: str | None = None


def start_engine(choice: EngineChoice, pipeline: Pipeline, session: sql.Session, scratch: Scratch) -> Engine:
    if choice.name == "spark":
        return _start_spark(choice, pipeline, session, scratch)
    if choice.name != "duckdb":
        raise ProjectError(f"unknown engine '{choice.name}'", hint="the engines are duckdb and spark")
    if choice.remote:
        raise ProjectError("--remote names a Spark server, but the engine is DuckDB", hint="add --engine spark")
    return DuckDBEngine(session, scratch)


def _start_spark(choice: EngineChoice, pipeline: Pipeline, session: sql.Session, scratch: Scratch) -> Engine:
    if choice.remote and choice.master:
        raise ProjectError("--remote and --master exclude each other", hint="a running server has its master already")
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No row passes through pandas.
    for module in ("pyspark", "grpc", "grpc_status", "pandas"):
        import_extra(module, extra="spark")
    from millpond.engines.spark.engine import SparkEngine
    from millpond.engines.spark.options import project_options

    remote = choice.remote or (None if choice.master else os.environ.get("SPARK_REMOTE"))
    return SparkEngine(session, scratch, project_options(pipeline), remote, choice.master)
