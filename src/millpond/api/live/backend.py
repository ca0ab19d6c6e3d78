"""Everything behind a server: its tables, kept up to date, and what answers requests from them."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from millpond import hocon
from millpond.api.execution.executor import Executor
from millpond.api.execution.mutations import Intake, Record
from millpond.api.live.database import Database
from millpond.api.live.mutation_log import MutationLog
from millpond.api.live.refreshing import Exports, RefreshThread, Watcher
from millpond.api.live.subscriptions import Publisher
from millpond.api.live.tables import ServedTables
from millpond.api.schema.section import ApiSection, read_section, served_ids, service_of_section
from millpond.api.schema.service import Service, joined, service_of
from millpond.api.transport.auth import Key, Tokens, Verifier
from millpond.api.transport.package_auth import tokens_of
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.run.options import reference_time
from millpond.run.workspace import Workspace
from millpond.sqrl.script import Mutation, Script
from millpond.stores.lake import Lake

_EXPORT_PAUSE_SECONDS = 2
_WRITERS = 64


class Backend:
    def __init__(
        self,
        site: Workspace,
        scripts: Sequence[Script],
        config: hocon.Object,
        closing: ExitStack,
        *,
        timeout: float,
        refresh: float,
    ) -> None:
        section = read_section(config, site.pipeline)
        self._lake = lake = closing.enter_context(site.lake(reference_time(None), EngineChoice()))
        self.verifier = _verifier(lake, scripts, section)
        service = _service(lake, scripts, section)
        self._journal = MutationLog(lake, service.mutations.values(), site.state, closing)
        self._lock = threading.Lock()
        intake = Intake(self._store, self._journal.last_arrival())
        database = Database(service.stored(), replace(lake.engine.session, now=None), lake.scratch)
        closing.callback(database.close)
        self.executor = Executor(service, database, intake, seconds=timeout, discreet=bool(self.verifier))
        for function in service.functions():
            database.prepare(function)
        exports = Exports(site, [id_ for script in scripts for id_ in script.exports])
        self.publisher, self._tables = Publisher(database), ServedTables(lake, database.stored)
        watcher = Watcher(lake, (self._tables.inputs | exports.inputs) - set(self._journal.logs), refresh)
        exports.run()
        self._refresh(self._tables.inputs)
        self._refreshing, self._exporting = (
            RefreshThread(self._refresh),
            RefreshThread(exports.run, _EXPORT_PAUSE_SECONDS),
        )
        threading.Thread(target=watcher.watch, args=[self._changed], daemon=True).start()
        for close in (self._refreshing.close, self._exporting.close, watcher.close):
            closing.callback(close)
        self.writers = closing.enter_context(ThreadPoolExecutor(_WRITERS))

    @property
    def is_current(self) -> bool:
        return not (self._refreshing.has_failed or self._exporting.has_failed)

    def _changed(self, ids: set[str]) -> None:
        self._refreshing.add(ids)
        self._exporting.add(ids)

    def _refresh(self, changed: set[str]) -> None:
        with self._turn(), self._tables.refreshed(changed) as frames:
            self.publisher.publish(self._lake.engine, frames)

    def _store(self, mutation: Mutation, rows: list[Record]) -> None:
        """The tables come first: a stored row that made one fail would keep it failing for good."""
        with self._turn():
            staged = self._journal.stage(mutation, rows)
            with self._tables.refreshed([mutation.log], {mutation.log: staged.after()}) as frames:
                self.publisher.publish(self._lake.engine, frames, lambda: self._journal.commit(mutation, staged))
        self._exporting.add([mutation.log])

    @contextmanager
    def _turn(self) -> Iterator[None]:
        engine = self._lake.engine
        with self._lock:
            engine.set_clock(reference_time(None))
            try:
                yield
            finally:
                engine.release()
                engine.scratch.release()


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
        key = Key(jwt.algorithm, lake.secrets.reveal(jwt.key), jwt.origin_of("key"))
        found.append(
            Tokens([key], [jwt.issuer] if jwt.issuer else [], [jwt.audience] if jwt.audience else [], jwt.leeway)
        )
    if len(found) > 1:
        raise ProjectError("JWT is configured more than once", hint="keep one setting: it guards the whole API")
    for package in (script.package for script in scripts):
        endpoints, protocols = (("compiler", "api", name) for name in ("endpoints", "protocols"))
        for path, is_closed in (
            (endpoints, str(package.get(*endpoints)).upper() == "OPS_ONLY"),
            (protocols, "GRAPHQL" not in str(package.get(*protocols, default="GRAPHQL")).upper()),
        ):
            if is_closed:
                message = f"'{path[-1]}' keeps callers from sending their own GraphQL, and Millpond serves nothing else"
                raise ProjectError(message, package.origin(*path), "narrow the API with a hand-written schema")
    return Verifier(found[0]) if found else None
