"""The `global` section, and the connection that SDLB 3 has moved a part of it to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
from millpond.model.elements import Connection
from millpond.model.secrets import Secret, SecretProviderSettings
from millpond.model.settings import Settings
from millpond.model.user_functions import JvmFunction, PythonFunction

DEFAULT_ENGINE = "default-engine"
_MERGED = ("spark_options", "python_udfs", "spark_udfs")
_TIME_ZONE = "spark.sql.session.timeZone"
_ANSI = "spark.sql.ansi.enabled"
_CASE_SENSITIVE = "spark.sql.caseSensitive"


class SparkSettings(Settings):
    spark_options: Mapping[str, Secret] = {}
    """Spark settings. `spark.sql.session.timeZone` and `spark.sql.ansi.enabled` hold on both engines."""
    python_udfs: Mapping[str, PythonFunction] = Setting(default={}, alias="pythonUDFs")
    """Functions for SQL, by name."""
    spark_udfs: Mapping[str, JvmFunction] = Setting(default={}, alias="sparkUDFs")
    """Functions for SQL that name a class, by name."""
    enable_hive: bool = True
    """Accepted; there is no metastore."""
    kryo_classes: tuple[str, ...] = ()
    """Accepted; it only tunes the JVM."""

    @property
    def time_zone(self) -> str:
        return self._option(_TIME_ZONE, "UTC")

    @property
    def sets_time_zone(self) -> bool:
        return _TIME_ZONE in self.spark_options

    @property
    def ansi(self) -> bool:
        return self._option(_ANSI, "true").lower() != "false"

    def _option(self, name: str, default: str) -> str:
        return self.spark_options[name].name if name in self.spark_options else default

    def problems(self) -> Iterator[Diagnostic]:
        if self._option(_ANSI, "true").lower() not in ("true", "false"):
            yield Diagnostic(f"{_ANSI} must be true or false", self.spark_options[_ANSI].origin)
        if self._option(_CASE_SENSITIVE, "false").lower() != "false":
            origin = self.spark_options[_CASE_SENSITIVE].origin
            yield Diagnostic("column names are never case-sensitive", origin, f"remove {_CASE_SENSITIVE}")
        if self.time_zone != "UTC":
            from zoneinfo import ZoneInfo

            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                origin = self.spark_options[_TIME_ZONE].origin
                yield Diagnostic(f"unknown time zone '{self.time_zone}'", origin, "use a name such as Europe/Zurich")


class SparkClassicConnection(SparkSettings, Connection):
    """Where SDLB 3 keeps Spark's settings. Those of the one named `default-engine` are laid over `global`."""

    master: str | None = None
    """The master of a Spark that Millpond starts."""
    deploy_mode: str | None = None
    """Accepted; the driver runs beside Millpond."""

    def over(self, options: Global) -> Global:
        merged = {name: {**getattr(options, name), **getattr(self, name)} for name in _MERGED}
        merged["spark_options"] |= {"spark.master": Secret(self.master)} if self.master else {}
        return options.model_copy(update=merged)


class OpenLineage(Settings):
    """A server that is told of each action's run and lineage, such as Marquez or DataHub."""

    url: str | None = None
    """Its address, such as `http://localhost:5000`. Without it, nothing is sent."""
    endpoint: str = "api/v1/lineage"
    """The path after `url` that takes the events."""
    namespace: str = "millpond"
    """The namespace of the jobs."""
    api_key: Secret | None = None
    """Sent as a bearer token."""
    timeout_seconds: float = Setting(default=5, gt=0)
    """How long to wait for the server."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            yield self.problem("url", "this is not a web address", "it starts with http:// or https://")


class Global(SparkSettings):
    """Options for every run."""

    environment: Mapping[str, str] = {}
    """Switches, such as `enableCheckConfigDuplicates`, and variables of your own."""
    secret_providers: Mapping[str, SecretProviderSettings] = {}
    """Sources of secrets, by the id that `###ID#name###` uses."""
    synchronous_streaming_trigger_interval_sec: float = Setting(default=60, ge=0)
    """Least time between the starts of two batches under `--streaming`."""
    allow_overwrite_all_partitions_without_partition_values: tuple[str, ...] = ()
    """Data objects whose partitions may all be replaced by one write with no partition values."""
    allow_as_recursive_input: tuple[str, ...] = ()
    """Data objects that may be a recursive input of an action that does not write them."""
    hadoop_options: Mapping[str, Secret] = {}
    """Settings for file systems, such as `fs.s3a.endpoint`."""
    open_lineage: OpenLineage | None = None
    """Where runs send OpenLineage events."""
    memory_log_timer: Any = None
    """Accepted; it only tunes the JVM."""
    shutdown_hook_logger: bool = False
    """Accepted; it only tunes the JVM."""
    plugin_options: Mapping[str, str] = {}
    """Accepted; it only concerns JVM plug-ins."""
    state_listeners: Any = None
    """JVM classes. They are not called, and `check` says so."""
    status_info: Any = None
    """SDLB's status server. It is not started, and `check` says so."""
    ui_backend: Any = None
    """SDLB's UI. Nothing is uploaded, and `check` says so."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        for field in ("state_listeners", "status_info", "ui_backend"):
            if getattr(self, field):
                name = Global.model_fields[field].alias
                yield self.problem(field, f"{name} has no effect", "`millpond catalog` shows runs", "warning")
