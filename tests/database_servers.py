"""Real PostgreSQL and MariaDB servers on loopback, a SQLite file, and librdkafka's mock cluster."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import pytest
from scratch_project import tuples
from suites import require_server
from watchdog import watched

PASSWORD = "p@ss/w;rd'1"
_numbers = count(1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """Its files are in a folder of its own, as neither server runs as root."""

    def __init__(self, account):
        self.account = account if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="millpond-database-"))
        self.port = free_port()
        if self.account:
            shutil.chown(self.folder, self.account)
        self.certificate, self.key = self.folder / "server.crt", self.folder / "server.key"
        subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", self.key]
        self.call("openssl", "req", "-x509", *key, *subject, "-out", self.certificate)

    def call(self, *command):
        done = subprocess.run(command, user=self.account, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextmanager
    def running(self, command, probe, stop):
        log = self.folder / "log"
        with (
            log.open("w") as file,
            watched(command, stop=stop, user=self.account, folder=self.folder, log=file) as process,
        ):
            deadline = time.monotonic() + 90
            while subprocess.run(probe, capture_output=True).returncode:
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield self


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1]).parent if found[-1] else None


@contextmanager
def running_postgres():
    programs, server = postgres_programs(), Server("postgres")
    data, secret = server.folder / "data", server.folder / "password"
    secret.write_text(PASSWORD)
    account = ["-U", "mill", "-A", "scram-sha-256", "--pwfile", secret]
    server.call(programs / "initdb", "-D", data, *account, "-E", "UTF8", "--locale=C", "--no-sync")
    place = ["-h", "127.0.0.1", "-p", str(server.port)]
    settings = ["ssl=on", f"ssl_cert_file={server.certificate}", f"ssl_key_file={server.key}", "TimeZone=Asia/Tokyo"]
    command = [programs / "postgres", "-D", data, *place, "-k", data, "-F", *(f"--{item}" for item in settings)]
    with server.running(command, [programs / "pg_isready", *place], signal.SIGINT):
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    require_server("PostgreSQL", postgres_programs() and shutil.which("openssl"))
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    require_server("MariaDB", program and shutil.which("openssl"))
    server = Server("mysql")
    common = ["--no-defaults", f"--datadir={server.folder / 'data'}", "--innodb-log-file-size=16M"]
    server.call("mariadb-install-db", *common, "--skip-test-db", "--auth-root-authentication-method=normal")
    start, local = server.folder / "start.sql", f"--socket={server.folder / 'socket'}"
    start.write_text(f'GRANT ALL ON *.* TO mill@localhost IDENTIFIED BY "{PASSWORD}";\n')
    command = [program, *common, local, "--bind-address=127.0.0.1", f"--port={server.port}", f"--init-file={start}"]
    command += [f"--ssl-cert={server.certificate}", f"--ssl-key={server.key}", "--innodb-flush-log-at-trx-commit=0"]
    # Settings under which a careless client changes values.
    command += ["--sql-mode=", "--default-time-zone=+09:00", "--character-set-server=utf8mb4"]
    with server.running(command, ["mariadb-admin", "--no-defaults", local, "-uroot", "status"], signal.SIGKILL):
        yield server


class Database:
    """An empty database, and a way into it that does not go through Millpond."""

    def __init__(self, kind, url, schema, execute):
        self.kind, self.url, self.schema, self._execute = kind, url, schema, execute

    def sql(self, *statements):
        return [self._execute(statement) for statement in statements][-1]

    def connection(self, url=None, password=PASSWORD):
        auth = (
            ""
            if self.kind == "sqlite"
            else f'authMode {{ type = BasicAuthMode, user = mill, password = "{password}" }}'
        )
        return f"""
            connections.db {{
              type = JdbcTableConnection, url = "{url or self.url}", db = {self.schema}
              {auth}
            }}
        """


@pytest.fixture
def sqlite(lake):
    def execute(statement):
        with closing(sqlite3.connect(lake.root / "shop.db", isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return Database("sqlite", "jdbc:sqlite:shop.db", "main", execute)


def _postgres_address(server, schema):
    place = f"host=127.0.0.1 port={server.port} dbname=postgres"
    return f"{place} user=mill password={PASSWORD} options=-csearch_path={schema}"


@pytest.fixture
def postgres(postgres_server):
    from adbc_driver_postgresql import dbapi

    schema, port = f"shop{next(_numbers)}", postgres_server.port
    address = _postgres_address(postgres_server, schema)
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:

        def execute(statement):
            if not statement.lower().startswith("select"):
                return cursor.executescript(statement)
            cursor.execute(statement)
            return tuples(cursor.fetch_arrow_table())

        execute(f"create schema {schema}")
        yield Database(
            "postgres", f"jdbc:postgresql://127.0.0.1:{port}/postgres?currentSchema={schema}", schema, execute
        )


@pytest.fixture
def other_postgres_session(postgres, postgres_server):
    """A cursor in the schema of `postgres`, whose transaction stays open until it is committed."""
    from adbc_driver_postgresql import dbapi

    with (
        dbapi.connect(_postgres_address(postgres_server, postgres.schema)) as connection,
        connection.cursor() as cursor,
    ):
        yield cursor


@pytest.fixture
def mariadb(mariadb_server):
    import pymysql

    schema, port = f"shop{next(_numbers)}", mariadb_server.port
    account = {"user": "mill", "password": PASSWORD, "ssl_disabled": True}
    with pymysql.connect(host="127.0.0.1", port=port, **account, autocommit=True) as connection:

        def execute(statement):
            with connection.cursor() as cursor:
                cursor.execute(statement)
                return list(cursor.fetchall())

        execute(f"create database {schema}")
        execute(f"use {schema}")
        yield Database("mariadb", f"jdbc:mariadb://127.0.0.1:{port}/{schema}", schema, execute)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def kafka():
    """The address of a broker, and a producer for it."""
    require_server("Kafka")
    from confluent_kafka import Producer

    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}", producer
    producer.close()
