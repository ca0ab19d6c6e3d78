"""The settings of a database, and the way into it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module

from millpond.diagnostics import DataError, Diagnostic, Origin, RunError, import_extra, suggest
from millpond.diagnostics.masking import remember_secret
from millpond.model import Connection, Settings, Unavailable
from millpond.stores.auth import AuthMode, BasicAuthMode
from millpond.stores.store import Lake
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.urls import DatabaseUrl, UrlError

SESSIONS = {
    "postgresql": "postgres.PostgresSession",
    "mysql": "mysql.MysqlSession",
    "mariadb": "mysql.MysqlSession",
    "sqlite": "sqlite.SqliteSession",
    "sqlserver": "sqlserver.SqlServerSession",
    "oracle": "oracle.OracleSession",
}
"""By the word after `jdbc:`."""


class ConnectionPool(Settings):
    """Accepted; Millpond keeps no pool."""

    max_idle_time_sec: int = 3
    """Accepted."""
    max_wait_time_sec: int = 600
    """Accepted."""
    test_on_borrow: bool = False
    """Accepted."""
    test_on_create: bool = False
    """Accepted."""
    test_on_return: bool = False
    """Accepted."""
    test_while_idle: bool = False
    """Accepted."""
    test_timeout_sec: int = 3
    """Accepted."""


class JdbcTableConnection(Connection):
    """A PostgreSQL, MySQL, MariaDB, SQLite, SQL Server or Oracle database."""

    url: str
    """Its JDBC URL, such as `jdbc:postgresql://host:5432/shop?sslmode=verify-full`."""
    driver: str | None = None
    """Accepted; the URL picks a native driver."""
    auth_mode: AuthMode | None = None
    """A BasicAuthMode."""
    db: str | None = None
    """The schema of tables that name none."""
    catalog: str | None = None
    """The catalog of tables that name none."""
    connection_init_sql: str | None = None
    """Runs at the start of every session."""
    max_parallel_connections: int = 3
    """Accepted; an action has one session at a time for each of its tables."""
    direct_table_overwrite: bool = False
    """Accepted; an overwrite is always one transaction, and keeps the table."""
    auto_commit: bool = False
    """Accepted; a write is always one transaction."""
    enable_commit: bool = True
    """Accepted; a write is always one transaction."""
    connection_pool: ConnectionPool | None = None
    """Accepted; there is no pool."""
    connection_pool_max_idle_time_sec: int = 3
    """Accepted; there is no pool."""
    connection_pool_max_wait_time_sec: int = 600
    """Accepted; there is no pool."""

    def parsed(self) -> tuple[type[DatabaseSession], DatabaseUrl]:
        """Raises `UrlError`."""
        jdbc, kind, *rest = [*self.url.strip().lower().split(":", 2), ""]
        if jdbc != "jdbc" or len(rest) < 2:
            raise UrlError("this is not a JDBC URL", "it looks like jdbc:postgresql://host:5432/database")
        if kind not in SESSIONS:
            hint = suggest(kind, SESSIONS, listing="for a local file, use sqlite; there are drivers for")
            raise UrlError(f"Millpond has no driver for '{kind}'", hint, is_lacking=True)
        module, _, name = SESSIONS[kind].partition(".")
        session: type[DatabaseSession] = getattr(import_module(f"{__package__}.{module}"), name)
        return session, session.parse(self.url.strip())

    def usable(self) -> tuple[type[DatabaseSession], DatabaseUrl] | None:
        try:
            return self.parsed()
        except UrlError:
            return None

    def _url_problems(self, *, lacking: bool) -> Iterator[Diagnostic]:
        try:
            self.parsed()
        except UrlError as error:
            if error.is_lacking == lacking:
                yield self.problem("url", error.message, error.hint)

    def problems(self) -> Iterator[Diagnostic]:
        yield from self._url_problems(lacking=False)
        if self.auth_mode and not isinstance(self.auth_mode, BasicAuthMode | Unavailable):
            yield self.problem("auth_mode", f"a database cannot use {self.auth_mode.type}", "use BasicAuthMode")

    def lacks(self) -> Iterator[Diagnostic]:
        return self._url_problems(lacking=True)

    @contextmanager
    def session(
        self, lake: Lake, doing: str, origin: Origin | None, *, writing: bool = False
    ) -> Iterator[DatabaseSession]:
        """A new session, which ends with the block. `doing` completes "cannot ..." in the message of a failure."""
        kind, address = self.parsed()
        if isinstance(self.auth_mode, BasicAuthMode):
            user, password = self.auth_mode.credentials(lake.secrets)
            address = replace(address, user=user, password=password)
        remember_secret(address.password or "")
        module = import_extra(kind.driver, extra=kind.extra)
        failures: tuple[type[Exception], ...] = (*kind.failures(module), OSError)
        try:
            session = kind(module, address, lake.base, writing=writing)
        except failures as error:
            raise RunError(f"cannot connect to '{self.id}': {_one_line(kind, error)}", self.origin_of("url")) from None
        with closing(session), reporting(session, doing, origin):
            for statement in kind.opening:
                session.execute(statement)
            if self.connection_init_sql:
                with reporting(session, "run connectionInitSql", self.origin_of("connection_init_sql")):
                    session.script(self.connection_init_sql)
            session.commit()
            if kind.read_only and not writing:
                session.execute(kind.read_only)
            yield session


@contextmanager
def reporting(session: DatabaseSession, doing: str, origin: Origin | None, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except session.failures(session.module) as error:
        kind = DataError if session.is_about_data(session.module, error) else RunError
        raise kind(f"cannot {doing}: {_one_line(type(session), error)}", origin, hint) from None


def _one_line(kind: type[DatabaseSession], error: Exception) -> str:
    return " ".join((str(error) if isinstance(error, OSError) else kind.explain(error)).split())
