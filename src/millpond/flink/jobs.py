"""A script's exports, with the sources and views that they need, as one Flink job."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from millpond.diagnostics import Diagnostic, Origin, ProjectError, refuse_errors
from millpond.diagnostics.masking import names_secret, remember_secret
from millpond.flink.passages import WITHOUT_FLINK, PassageWriter, surely_updates
from millpond.flink.tables import create_table, literal, table_options
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import FlinkCatalog, Stored, Translated, View
from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl.compiled import Script
from millpond.sqrl.declarations import Declaration

if TYPE_CHECKING:
    from millpond.sqrl.external import Sink
    from millpond.sqrl.statements import Export

CHECKPOINTS = "execution.checkpointing.dir"
_MODE = "execution.runtime-mode"
_STREAMING = {
    "execution.checkpointing.interval": "30 s",
    "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
}
_APPEND_ONLY = ("filesystem", "kafka")
_KEEP_NOTHING = ("print", "blackhole")


class JobStatement(NamedTuple):
    """One statement of Flink SQL, with the place in the script that it comes from."""

    sql: str
    origin: Origin | None
    """The line of the script that it was made from."""


@dataclass
class FlinkJob:
    """What is sent to Flink for one script."""

    name: str
    settings: dict[str, str] = field(default_factory=dict)
    jars: list[Path] = field(default_factory=list)
    definitions: list[JobStatement] = field(default_factory=list)
    inserts: list[JobStatement] = field(default_factory=list)
    is_bounded: bool = True
    """All its sources are known to end."""
    appends: bool = False
    """Some sink would hold its rows twice if the job ran twice."""

    fingerprint: str = ""
    """Of its SQL with no environment variable filled in, so that a new password is no change."""

    @property
    def is_streaming(self) -> bool:
        return self.settings[_MODE].lower() != "batch"

    @property
    def statement_set(self) -> str:
        return "EXECUTE STATEMENT SET\nBEGIN\n" + "".join(f"{insert.sql};\n" for insert in self.inserts) + "END"

    def text(self) -> str:
        """A file for `sql-client.sh -f`. Settings that hold secrets are left to the cluster's configuration."""
        head = [
            f"SET {literal(key)} = {literal(value)};" for key, value in self.settings.items() if not names_secret(key)
        ]
        head += [f"ADD JAR {literal(str(jar))};" for jar in self.jars]
        body = [f"{sql};" for sql in (*(definition.sql for definition in self.definitions), self.statement_set)]
        return "\n\n".join(["\n".join(head), *body]) + "\n"


def job_of(script: Script, base: Path, *, filled: bool = False) -> FlinkJob:
    """Raises `ProjectError` for all that cannot run on Flink. `filled` fills in environment variables."""
    job = _JobWriter(script, base, filled=False).write()
    words = " ".join(sql for sql, _ in (*job.definitions, *job.inserts)).split()
    if filled:
        job = _JobWriter(script, base, filled=True).write()
    job.fingerprint = sha256(" ".join(words).encode()).hexdigest()
    return job


class _JobWriter:
    def __init__(self, script: Script, base: Path, filled: bool) -> None:
        self._script = script
        self._base = base
        self._filled = filled
        self._job = FlinkJob(script.name)
        self._defined: set[str] = set()
        self._mistakes: list[Diagnostic] = []
        self._updates_into_logs: list[Diagnostic] = []

    def write(self) -> FlinkJob:
        job = self._job
        sinks = [sink for sink in self._script.sinks if sink.queries]
        if not sinks:
            hint = "Flink keeps no tables: send one to a sink with EXPORT or INSERT INTO"
            raise ProjectError(f"the script {job.name} exports nothing", self._script.package.settings.origin, hint)
        for sink in sinks:
            try:
                self._add_sink(sink)
            except ProjectError as error:
                self._mistakes += error.diagnostics
        self._configure()
        if job.is_streaming:
            self._mistakes += self._updates_into_logs
        refuse_errors(self._mistakes)
        return job

    def _configure(self) -> None:
        job = self._job
        package = self._script.package
        # Flink has no temporal join in batch mode.
        has_versions = any(re.search(r"(?i)\bFOR\s+SYSTEM_TIME\b", sql) for sql, _ in (*job.definitions, *job.inserts))
        job.settings = {"pipeline.name": job.name, "table.local-time-zone": self._script.time_zone}
        if job.is_bounded and not has_versions:
            job.settings[_MODE] = "batch"
        else:
            job.settings |= {_MODE: "streaming", **_STREAMING}
        job.settings |= _flattened(package.get("engines", "flink", "config", default={}))
        for key, value in job.settings.items():
            if names_secret(key):
                remember_secret(value)
        jars = package.get("engines", "flink", "jars", default=[])
        origin = package.origin("engines", "flink", "jars")
        if not isinstance(jars, list):
            raise ProjectError("'engines.flink.jars' must be a list in [ ]", origin)
        job.jars = [package.folder / str(name) for name in jars]
        self._mistakes += [Diagnostic(f"there is no file {jar}", origin) for jar in job.jars if not jar.is_file()]

    def _add_sink(self, sink: Sink) -> None:
        name = f"{sink.id}-sink"
        options = self._add_table(name, sink.declaration, written=True)
        connector = options["connector"]
        is_log = connector in _APPEND_ONLY and not any(value.endswith("debezium-json") for value in options.values())
        for export, result in sink.queries:
            self._add_insert(name, sink, export, result)
            is_keyed = bool(sink.declaration.key) and not is_log
            self._job.appends |= not (export.overwrite or is_keyed or connector in _KEEP_NOTHING)
            if export.overwrite:
                message = "INSERT OVERWRITE cannot run on Flink as a stream"
                self._updates_into_logs.append(Diagnostic(message, export.at.origin, "use INSERT INTO"))
            elif is_log and result.definition and surely_updates(result.definition):
                message = f"these rows change as more arrive, and on Flink the connector {connector} can only add rows"
                hint = "group by a window, or use a sink with a key, such as upsert-kafka or jdbc"
                self._updates_into_logs.append(Diagnostic(message, export.at.origin, hint))

    def _add_insert(self, name: str, sink: Sink, export: Export, result: Translated) -> None:
        assert result.definition
        query = self._writer(result.definition.catalog).query(export.query)
        sources = sink.sources(export, result)
        filled = [column for column in sink.declaration.physical if column.name in sources]
        values = [_converted(sources[column.name], column.type) for column in filled]
        given = _names(result.shape.columns)
        insert = f"INSERT {'OVERWRITE' if export.overwrite else 'INTO'} {f.quoted(name)} ({_names(filled)})"
        sql = f"{insert}\nSELECT {', '.join(values)}\nFROM ({query}) AS `_mp_rows` ({given})"
        self._job.inserts.append(JobStatement(sql, export.at.origin))

    def _writer(self, catalog: FlinkCatalog) -> PassageWriter:
        return PassageWriter(catalog, self._define)

    def _define(self, table: Stored, at: Place) -> str:
        """Adds a table, after all that it reads. A mistake in it does not hide those in its readers."""
        if any(sink.id == table.data_object for sink in self._script.sinks):
            message = f"'{table.name}' is written by this script, so one Flink job cannot also read it"
            raise at.error(message, "read the table that is exported to it")
        if table.name not in self._defined:
            self._defined.add(table.name)
            try:
                if declaration := self._script.declarations.get(table.name):
                    options = self._add_table(table.name, declaration, written=False)
                    self._job.is_bounded &= _ends(options)
                elif table.definition:
                    self._add_view(table, table.definition)
                else:
                    raise at.error(f"'{table.name}' is a data object, which Flink cannot read", WITHOUT_FLINK)
            except ProjectError as error:
                self._mistakes += error.diagnostics
        return table.name

    def _add_table(self, name: str, declaration: Declaration, *, written: bool) -> dict[str, str]:
        assert self._script.files
        options = table_options(declaration, self._script.files, self._base, written=written, filled=self._filled)
        sql = create_table(name, declaration, options, self._writer(FlinkCatalog()))
        self._job.definitions.append(JobStatement(sql, declaration.table.at.origin))
        return options

    def _add_view(self, table: Stored, view: View) -> None:
        query = self._writer(view.catalog).query(view.query)
        sql = f"CREATE TEMPORARY VIEW {f.quoted(table.name)} ({_names(table.shape.columns)}) AS\n{query}"
        self._job.definitions.append(JobStatement(sql, view.query.at.origin))


def _names(columns: tuple[f.FlinkColumn, ...] | list[f.FlinkColumn]) -> str:
    return ", ".join(f.quoted(column.name) for column in columns)


def _converted(column: f.FlinkColumn, target: f.Type) -> str:
    name = f.quoted(column.name)
    return name if str(column.type) == str(target) else f"CAST({name} AS {target})"


def _ends(options: dict[str, str]) -> bool:
    """Whether a source with these options is known to be bounded."""
    match options["connector"]:
        case "filesystem":
            return "source.monitor-interval" not in options
        case "datagen":
            return "number-of-rows" in options or "sequence" in options.values()
        case "jdbc":
            return True
    return options.get("scan.bounded.mode", "unbounded") != "unbounded"


def _flattened(settings: dict[str, object], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            flat[prefix + key] = ";".join(map(str, value))
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat
