"""Everything behind a server: its tables, kept up to date, and what answers requests from them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from millpond import hocon
from millpond.api.execution.executor import Executor
from millpond.api.execution.mutations import Intake, Record, frame_of
from millpond.api.live.database import Database
from millpond.api.live.mutation_log import MutationLog
from millpond.api.live.refreshing import RefreshThread, Watcher
from millpond.api.live.runs import CLOCK, BackgroundRun, export_pipeline, intake_pipeline
from millpond.api.live.subscriptions import Publisher
from millpond.api.live.tables import ServedTables
from millpond.api.operations.endpoints import Endpoints, endpoints_of, require_any
from millpond.api.operations.settings import operation_settings
from millpond.api.schema.section import ApiSection, read_section, served_ids, service_of_section
from millpond.api.schema.service import Service, joined, service_of
from millpond.api.transport.auth import Key, KeyAddress, Tokens, Verifier
from millpond.api.transport.package_auth import tokens_of
from millpond.diagnostics import ProjectError, refuse_errors
from millpond.engines.choice import EngineChoice
from millpond.run.options import reference_time
from millpond.run.workspace import Workspace
from millpond.sqrl.compiled import Script
from millpond.sqrl.logs import LogTable
from millpond.sqrl.script import Mutation
from millpond.stores.store import Lake

_EXPORT_PAUSE_SECONDS = 2
_WRITERS = 64


@dataclass(frozen=True)
class Backend:
    """What the HTTP and WebSocket handlers need to answer requests."""

    executor: Executor
    endpoints: Endpoints
    publisher: Publisher
    verifier: Verifier | None
    writers: ThreadPoolExecutor
    """The threads in which mutations wait."""
    refresh_threads: Sequence[RefreshThread]

    @property
    def is_current(self) -> bool:
        """Whether the last refresh of the tables and the last export have succeeded."""
        return not any(thread.has_failed for thread in self.refresh_threads)


def start_backend(
    workspace: Workspace,
    scripts: Sequence[Script],
    config: hocon.Object,
    closing: ExitStack,
    *,
    timeout: float,
    refresh: float,
) -> Backend:
    """Computes the served tables and starts the threads that keep them current. `closing` stops it all."""
    section = read_section(config, workspace.pipeline)
    lake = closing.enter_context(workspace.lake(reference_time(None), EngineChoice()))
    verifier = _verifier(lake, scripts, section)
    service = _service(lake, scripts, section)
    logs = [store for store in lake.pipeline.data_objects.values() if isinstance(store, LogTable)]
    refuse_errors([found for store in logs for found in store.misfits(lake.open(store.id))])
    log = MutationLog(lake, service.mutations.values())
    log.acquire(workspace.state, closing)

    database = Database(service.stored(), lake.engine)
    publisher = Publisher(database)
    tables = ServedTables(lake, database, [one.watermark for one in service.mutations.values() if one.watermark])
    export_ids = [id_ for script in scripts for id_ in script.exports]
    runs = threading.RLock()
    exports = BackgroundRun(replace(workspace, pipeline=export_pipeline(workspace.pipeline, export_ids)), runs)
    intakes = BackgroundRun(replace(workspace, pipeline=intake_pipeline(workspace.pipeline)), runs)

    def export(changed: set[str] | None) -> None:
        exports.run(changed, updater.intake.settled_time())

    exporting = RefreshThread(export, _EXPORT_PAUSE_SECONDS)
    updater = _TableUpdater(lake, tables, publisher, log, exporting)
    refreshing = RefreshThread(updater.refresh)
    executor = Executor(service, database, updater.intake, seconds=timeout, mask_errors=bool(verifier))
    settings = operation_settings(scripts)
    endpoints = endpoints_of(executor.schema, service, settings)
    require_any(endpoints, settings)
    for function in service.functions():
        database.prepare(function)

    sources = Watcher(lake, intakes.inputs, refresh)
    sources.take_baseline()
    intakes.run()
    watcher = Watcher(lake, (tables.inputs | exports.inputs) - set(log.logs), refresh)
    watcher.take_baseline()
    export(None)
    updater.load()

    def take_in(changed: set[str]) -> None:
        if tables.orders_arrivals(intakes.outputs):
            with runs:
                updater.take_in(partial(intakes.run, changed), intakes.outputs)
        else:
            intakes.run(changed)

    taking_in = RefreshThread(take_in)
    threads = [refreshing, exporting, taking_in]
    for thread in threads:
        thread.start()
        closing.callback(thread.close)
    sources.start(closing, taking_in)
    watcher.start(closing, refreshing, exporting)
    if tables.follows_clock:
        refreshing.repeat(closing, [CLOCK])
    if seconds := intakes.seconds_between_runs(1):
        taking_in.repeat(closing, [CLOCK], seconds)
    if seconds := exports.seconds_between_runs(refresh):
        exporting.repeat(closing, [CLOCK], seconds)
    return Backend(
        executor, endpoints, publisher, verifier, closing.enter_context(ThreadPoolExecutor(_WRITERS)), threads
    )


class _TableUpdater:
    """Applies changed inputs, the passing of time and mutations to the served tables, one at a time."""

    def __init__(
        self, lake: Lake, tables: ServedTables, publisher: Publisher, log: MutationLog, exporting: RefreshThread
    ) -> None:
        self._engine = lake.engine
        self._tables = tables
        self._publisher = publisher
        self._log = log
        self._exporting = exporting
        self.intake = Intake(self._store, log.last_arrival())

    def load(self) -> None:
        with self.intake.paused() as now, self._at(now):
            self._tables.load()

    def refresh(self, changed: set[str]) -> None:
        with self.intake.paused() as now, self._at(now):
            self._publisher.publish(self._tables.refresh(changed))

    def take_in(self, run: Callable[[datetime], None], logs: set[str]) -> None:
        """Fills these logs and reads them as one step, so that no window closes between a row's arrival and its use."""
        with self.intake.paused(for_new_rows=True) as now:
            try:
                run(now)
            finally:
                with self._at(now):
                    self._publisher.publish(self._tables.refresh(logs))

    def _store(self, mutation: Mutation, records: list[Record], now: datetime) -> None:
        """The tables come first: a stored row that made one fail would keep it failing for good."""
        with self._at(now):
            watermark = self._tables.watermark(mutation.watermark) if mutation.watermark else None
            rows = frame_of(self._engine, mutation, records, watermark)
            self._publisher.publish(self._tables.append(mutation.log, rows, partial(self._log.append, mutation, rows)))
        self._exporting.add([mutation.log])

    @contextmanager
    def _at(self, now: datetime) -> Iterator[None]:
        """Sets the engine's clock for one update, and frees what the update has cached."""
        self._engine.set_clock(now)
        try:
            yield
        finally:
            self._engine.release()
            self._engine.scratch.release()


def _service(lake: Lake, scripts: Sequence[Script], section: ApiSection | None) -> Service:
    services = [service_of(script) for script in scripts]
    if section:
        frames = {id_: lake.read(lake.open(id_)) for id_ in served_ids(section).values()}
        schemas = {id_: frame.schema if frame else lake.open(id_).columns() for id_, frame in frames.items()}
        if unknown := [id_ for id_, schema in schemas.items() if not schema]:
            raise ProjectError(f"'{unknown[0]}' holds no files", lake.store(unknown[0]).origin, "declare its schema")
        services.append(service_of_section(section, lake.pipeline, schemas))
    service = joined(services)
    if not (service.queries or service.mutations or service.subscriptions):
        hint = "write a script, or name a data object as in api.tables.Customers { dataObjectId = customers }"
        raise ProjectError("there is nothing to serve", hint=hint)
    return service


def _verifier(lake: Lake, scripts: Sequence[Script], section: ApiSection | None) -> Verifier | None:
    found = [tokens for script in scripts if (tokens := tokens_of(script.package))]
    if section and (jwt := section.jwt):
        keys = []
        if jwt.algorithm and jwt.key is not None:
            keys.append(Key(jwt.algorithm, lake.secrets.reveal(jwt.key), jwt.origin_of("key")))
        address = KeyAddress(jwt.jwks_url, jwt.origin_of("jwks_url"), jwt.algorithm) if jwt.jwks_url else None
        issuers = [jwt.issuer] if jwt.issuer else []
        found.append(Tokens(keys, issuers, [jwt.audience] if jwt.audience else [], jwt.leeway, address))
    if len(found) > 1:
        raise ProjectError("JWT is configured more than once", hint="keep one setting: it guards the whole API")
    return Verifier(found[0]) if found else None
