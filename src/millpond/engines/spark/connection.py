"""Opens a Spark Connect session, and puts its errors into plain words."""

from __future__ import annotations

import logging
import os
import re
import warnings
from collections.abc import Mapping

import grpc  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from millpond.diagnostics import ProjectError, RunError
from millpond.diagnostics.masking import remember_secret

_CONNECT_SECONDS = 5
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""Without it, `pyspark.sql.functions` looks for a JVM inside this process."""
_open: set[SparkSession] = set()
_SESSION_GONE = re.compile(
    r"INVALID_HANDLE\.|RESPONSE_ALREADY_RECEIVED|NO_ACTIVE_SESSION|SparkContext.{0,40}(shut|stop)"
)


def connect(remote: str, options: Mapping[str, str], *, is_ours: bool) -> tuple[SparkSession, str]:
    """A new session with these settings, and the server's address as messages give it."""
    warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]")
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # They print each error as JSON.
        logging.getLogger(name).disabled = True
    channel = _channel(remote, is_ours)
    spark = SparkSession.builder.channelBuilder(channel).create()
    _open.add(spark)
    os.environ.setdefault(_CONNECT_MODE, "millpond")
    spark.release_session_on_close = channel.session_id is None
    spark.client.set_retry_policies([])
    try:
        with warnings.catch_warnings():  # One for each setting that only counts when a server starts.
            warnings.simplefilter("ignore")
            spark.conf._set_all(dict(options), silent=True)
    except PySparkException as error:
        disconnect(spark, is_reachable=False)
        if _status(error) in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            hint = "give its token, as in sc://HOST/;token=TOKEN"
            raise RunError(f"Spark at {channel.endpoint} refused the credentials", hint=hint) from error
        hint = "check the address, and that a Spark Connect server listens there"
        raise RunError(f"cannot reach Spark at {channel.endpoint}", hint=hint) from error
    # About six seconds in all, where the client's own policy goes on for more than ten minutes.
    spark.client.set_retry_policies([DefaultPolicy(max_retries=5, initial_backoff=200, backoff_multiplier=2, jitter=0)])
    return spark, channel.endpoint


def _channel(remote: str, is_ours: bool) -> DefaultChannelBuilder:
    options = [("grpc.min_reconnect_backoff_ms", _CONNECT_SECONDS * 1000)]  # gRPC's name for the time to connect.
    try:
        channel = DefaultChannelBuilder(remote, [*options, *([("grpc.enable_http_proxy", 0)] if is_ours else [])])
        _ = channel.session_id
    except (PySparkException, ValueError):
        shown = remote.partition(";")[0]
        raise ProjectError(f"'{shown}' is not a Spark Connect address", hint="write it like sc://HOST:15002") from None
    remember_secret(channel.token or "")
    return channel


def stop_retrying(spark: SparkSession) -> None:
    """Also in the calls that the client is making in the background."""
    for policy in spark.client.get_retry_policies():
        policy.max_retries = 0


def disconnect(spark: SparkSession, *, is_reachable: bool) -> None:
    stop_retrying(spark)
    spark.release_session_on_close &= is_reachable
    spark.stop()
    _open.discard(spark)
    if not _open and os.environ.get(_CONNECT_MODE) == "millpond":
        del os.environ[_CONNECT_MODE]


def is_lost(error: Exception) -> bool:
    gone = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
    return _status(error) in gone or bool(_SESSION_GONE.search(message_of(error)))


def _status(error: Exception) -> grpc.StatusCode | None:
    return getattr(error, "_grpc_status_code", None)


def message_of(error: Exception) -> str:
    return str(error).partition("\n\nJVM stacktrace:")[0]


def first_sentence(error: Exception) -> str:
    """Spark's message without its codes, its plan, its stack and the SQL that we generated."""
    text = message_of(error)
    if "Traceback (most recent call last)" in text:  # From a Python function.
        last = re.findall(r"^\s*(?!SQLSTATE)([\w.]+: .*)$", text, re.MULTILINE) or [text.strip().splitlines()[-1]]
        return str(last[-1]).removeprefix("RuntimeError: ")
    text = re.sub(r"(?s)^.*?most recent failure: .*?\): ", "", text)
    text = re.split(r" SQLSTATE: |;? line \d+ pos \d+|\n== |\n\tat |\n\s*\n", text.strip(), maxsplit=1)[0]
    return re.sub(r"^\(?[\w.]+(Exception|Error)[:)] |\[[A-Z_\d.]+\] ", "", text).strip()
