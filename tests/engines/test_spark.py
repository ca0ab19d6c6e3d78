"""`--engine spark` as a user meets it."""

import select
import shutil
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from hashlib import shake_128
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from file_servers import place
from scratch_project import END, REPOSITORY, day
from spark_server import FOR_TINY_DATA, QUICK_TO_START, in_shared_session, require_spark

import millpond
from millpond import sql
from millpond.engines.choice import EngineChoice, start_engine
from millpond.engines.scratch import Scratch
from millpond.run.results import Observer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture(autouse=True)
def no_remote(monkeypatch):
    monkeypatch.delenv("SPARK_REMOTE", raising=False)


@pytest.fixture
def spark(spark_remote):
    return {"engine": "spark", "remote": spark_remote}


@pytest.fixture
def shared_spark(spark_remote):
    return {"engine": "spark", "remote": in_shared_session(spark_remote)}


def test_one_engine_continues_the_history_of_the_other(lake, spark):
    table = "type = DeltaLakeTableDataObject, partitions = [city], table { name = out, primaryKey = [id] }"
    lake.one_action("type = HistorizeAction", target=table)
    values = {
        "amount": Decimal("12345678901234567890.12"),
        "born": date(1500, 3, 1),
        "seen": datetime(1800, 1, 2, 3, 4, 5, 678901, tzinfo=UTC),
        "local": datetime(2024, 3, 31, 2, 30),
        "ratio": float("nan"),
        "tags": [{"k": "é", "v": [1, None]}],
        "raw": b"\xff",
    }
    rows = [{"id": n, "city": city, "n": 0, **values} for n, city in enumerate(["Zürich", "a/b=c %", None])]
    for number, engine in enumerate([spark, {}, spark, {}]):
        if number == 2:
            rows[0]["n"] = 1
        lake.deliver(rows)
        lake.run(number, **engine)
    versions = lake.delta(columns=["id", "city", "n", "dl_ts_captured"])
    assert versions == [
        (0, "Zürich", 0, day(0)),
        (0, "Zürich", 1, day(2)),
        (1, "a/b=c %", 0, day(0)),
        (2, None, 0, day(0)),
    ]
    assert lake.version() == 1
    names = {path.name for path in (lake.root / "out").rglob("*")}
    assert not [name for name in names if name.endswith((".crc", "_SUCCESS")) or name.startswith("spark-")]


def test_spark_tells_the_types_that_only_it_knows(lake, spark):
    query = "select id, xpath_int('<a>7</a>', 'a') as n, '${env:HOME}' as text from src -- a comment"
    lake.one_action(sql=query)
    lake.deliver({"id": [1]})
    lake.run(**spark)
    assert lake.delta() == [(1, 7, "${env:HOME}")]
    lake.one_action(target="type = JsonFileDataObject", sql="select id, parse_json('1') as v from src")
    assert "column 'v' has the type variant" in lake.failure(**spark)


def test_errors_are_plain(lake, spark_remote, capsys, monkeypatch):
    monkeypatch.setenv("SPARK_REMOTE", spark_remote)
    lake.one_action(sql="select cast(v as int) as id from src")
    lake.deliver({"v": ["abc"]})
    message = lake.failure(engine="spark")
    assert message.startswith("lake.conf:5:") and "error: The value 'abc' of the type" in message
    assert "SQLSTATE" not in message and "_mp_" not in message
    assert not (lake.root / "out").exists()
    assert capsys.readouterr() == ("", "")


def test_options_reach_the_session(lake, spark, monkeypatch):
    monkeypatch.setenv("POLICY", "LAST_WIN")
    lake.configure("""
        global.spark-options {
          "spark.sql.mapKeyDedupPolicy" = "###ENV#POLICY###"
          "spark.sql.session.timeZone" = Asia/Tokyo
          "spark.sql.ansi.enabled" = false
          "spark.executor.memory" = 8G
          "spark.sql.extensions" = io.delta.sql.DeltaSparkSessionExtension
          "spark.sql.catalog.spark_catalog" = org.apache.spark.sql.delta.catalog.DeltaCatalog
        }
    """)
    query = "select map(1, 'a', 1, 'b')[1] as v, hour(timestamp_seconds(0)) as h, 1 / 0 as n"
    assert lake.project().sql(query, **spark).to_pylist() == [{"v": "b", "h": 9, "n": None}]


@on_linux
def test_storage_that_the_cluster_does_not_share(lake, spark_remote, monkeypatch):
    monkeypatch.chdir(lake.root)
    ours_alone = Path("/proc/self/cwd")  # The server has another working directory.
    lake.write("data/a.csv", "a\n")

    def prove(state, *places):
        scratch = Scratch(state)
        engine = start_engine(EngineChoice("spark", spark_remote), lake.project().pipeline, sql.Session(), scratch)
        try:
            engine.require_shared(places)
        finally:
            engine.close()
            scratch.close()

    prove(lake.root / "state", lake.root / "data", lake.root / "new/table")
    with pytest.raises(millpond.MillpondError, match="does not see the same files in /proc/self/cwd/data"):
        prove(lake.root / "state", lake.root / "data", ours_alone / "data")
    assert sorted(path.name for path in lake.root.rglob("*")) == ["a.csv", "data", "state"]
    (lake.root / "blocked").mkdir()
    with pytest.raises(millpond.MillpondError, match="cannot read and write /proc/self/cwd/blocked"):
        prove(ours_alone / "blocked")


ROWS, WIDTH = 4000, 2000
FILES = {
    "csv in another encoding": "type = CsvFileDataObject, csvOptions { encoding = UTF-16, compression = zstd }",
    "relaxed csv": 'type = RelaxedCsvFileDataObject, schema = "value string"',
    "json with no schema": "type = JsonFileDataObject",
    "xml": "type = XmlFileDataObject",
    "avro": "type = AvroFileDataObject",
    "excel": "type = ExcelFileDataObject",
    "text": "type = RawFileDataObject, customFormat = text",
    "parquet": "type = ParquetFileDataObject",
    "delta": "type = DeltaLakeTableDataObject, table.name = t",
}


@contextmanager
def bytes_handled(monkeypatch):
    """What this process, with DuckDB and Arrow in it, reads from files, writes to them, or gets from Spark."""
    from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator as Replies

    def in_files():
        return sum(int(line.split()[1]) for line in Path("/proc/self/io").read_text().splitlines()[:2])

    def counted(replies, send=Replies.send):
        reply = send(replies, None)
        sizes.append(reply.ByteSize())
        return reply

    sizes, before = [], in_files()
    monkeypatch.setattr(Replies, "__next__", counted)
    yield sizes
    assert sizes
    sizes.append(in_files() - before)


def handled_in_a_copy(lake, monkeypatch, options, settings, action="type = CopyAction", prepare=lambda: None):
    """The share of the data that this process handles while Spark copies it from and to such a data object."""
    values = [shake_128(b"%d" % number).hexdigest(WIDTH // 2) for number in range(ROWS)]
    lake.configure(f"""
        dataObjects {{
          seed {{ type = ParquetFileDataObject, path = seed }}
          src {{ path = src, {settings} }}
          out {{ path = out, {settings.replace("table.name = t", "table.name = u")} }}
        }}
        actions.fill {{ type = CopyAction, inputId = seed, outputId = src }}
        actions.load {{ {action}, inputId = src, outputId = out }}
    """)
    for some in (values[:1], values):  # The first time round, modules are read.
        for folder in ("src", "out"):
            shutil.rmtree(lake.root / folder, ignore_errors=True)
        lake.deliver({"value": some}, folder="seed")
        lake.run(feed="ids:fill")
        prepare()
        with bytes_handled(monkeypatch) as sizes:
            lake.run(feed="ids:load", **options)
    assert lake.sql("select * from out") == sorted(zip(values))
    return sum(sizes) / (ROWS * WIDTH)


@on_linux
@pytest.mark.parametrize("settings", FILES.values(), ids=list(FILES))
def test_rows_do_not_pass_through_the_client(lake, shared_spark, monkeypatch, settings):
    def forget_the_columns():
        (lake.root / "src/.millpond.json").unlink(missing_ok=True)

    assert handled_in_a_copy(lake, monkeypatch, shared_spark, settings, prepare=forget_the_columns) < 0.2


@on_linux
def test_nor_do_files_that_spark_would_misread(lake, shared_spark, monkeypatch):
    def capitalise_a_key():
        [file] = (lake.root / "src").glob("part-*")
        file.write_text(file.read_text().replace("value", "Value", 1))

    assert (
        handled_in_a_copy(lake, monkeypatch, shared_spark, "type = JsonFileDataObject", prepare=capitalise_a_key) < 0.2
    )


@on_linux
@pytest.mark.parametrize("action", ["type = CopyAction", "type = FileTransferAction"])
def test_nor_do_those_on_s3(lake, shared_spark, monkeypatch, request, action):
    lake.configure(place("s3", request)[0], "server.conf")
    settings = "type = ParquetFileDataObject, connectionId = server"
    assert handled_in_a_copy(lake, monkeypatch, shared_spark, settings, action) < 0.2


@on_linux
def test_nor_do_those_of_a_table_with_column_mapping(lake, shared_spark, monkeypatch):
    def map_the_columns():
        rows = pq.read_table(lake.root / "seed")
        shutil.rmtree(lake.root / "src")
        write_deltalake(lake.root / "src", rows, configuration={"delta.columnMapping.mode": "name"})

    assert handled_in_a_copy(lake, monkeypatch, shared_spark, FILES["delta"], prepare=map_the_columns) < 0.2


@on_linux
def test_nor_do_new_files_for_their_digests(lake, shared_spark, monkeypatch):
    action = """
        type = CopyAction, executionMode.type = DataObjectStateIncrementalMode
        saveModeOptions = { type = SaveModeGenericOptions, saveMode = Append }"""
    assert handled_in_a_copy(lake, monkeypatch, shared_spark, FILES["parquet"], action) < 0.2


@on_linux
def test_the_client_does_what_executors_cannot(lake, shared_spark, monkeypatch, caplog):
    version = millpond.__version__
    monkeypatch.setattr("millpond.engines.spark.task_payloads.VERSION", "0.0.1")
    assert handled_in_a_copy(lake, monkeypatch, shared_spark, FILES["avro"]) > 2
    assert f"executors cannot work on them: they have Millpond {version}, not 0.0.1" in caplog.messages[0]


def test_tasks_agree_on_columns_and_get_no_project_file(lake, spark, monkeypatch):
    from millpond.engines.spark import task_payloads

    lake.configure("""
        global.spark-options."spark.sql.leafNodeDefaultParallelism" = 3
        connections.db { type = JdbcTableConnection, url = "jdbc:postgresql://127.0.0.1:1/db?password=opensesame" }
        dataObjects.x { type = XmlFileDataObject, path = x }
        dataObjects.c { type = CsvFileDataObject, path = c, schema = "n double" }
    """)
    for number, row in enumerate(["<n>1</n><a>x</a>", "<N>1.5</N>", "<a>y</a><a>z</a><b>true</b>"]):
        lake.write(f"x/{number}.xml", f"<ROW>{row}</ROW>")
        lake.write(f"c/{number}.csv", f"n\n{number}\n")
    sent, pack = [], task_payloads.pack
    monkeypatch.setattr(task_payloads, "pack", lambda *arguments: sent.append(pack(*arguments)) or sent[-1])
    query = "select *, (select sum(n) from c) as total from x order by n"
    assert lake.project().sql(query, **spark).to_pylist() == [
        {"a": ["y", "z"], "b": True, "n": None, "total": 3},
        {"a": ["x"], "b": None, "n": 1, "total": 3},
        {"a": None, "b": None, "n": 1.5, "total": 3},
    ]
    assert sent and not [parcel for parcel in sent if b"opensesame" in parcel]


class Relay:
    """Passes a connection on to the server until it is cut."""

    def __init__(self, remote):
        self._port = urlsplit(remote).port
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.remote = remote.replace(f":{self._port}", f":{self._sockets[0].getsockname()[1]}", 1)
        threading.Thread(target=self._pass_on, daemon=True).start()

    def _pass_on(self):
        with suppress(OSError, ValueError):
            ends = self._sockets[0].accept()[0], socket.create_connection(("127.0.0.1", self._port))
            self._sockets += ends
            while (source := select.select(ends, [], [])[0][0]) and (data := source.recv(2**16)):
                ends[source is ends[0]].sendall(data)

    def cut(self):
        for end in self._sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def test_a_lost_connection_publishes_nothing(lake, spark_remote, recwarn):
    lake.one_action(sql="select id, reflect('java.lang.Thread', 'sleep', 1500L) as slow from src")
    lake.deliver({"id": [1]})
    relay = Relay(spark_remote)

    class Cutter(Observer):
        def started(self, *_):
            threading.Timer(1, relay.cut).start()

    assert "lost the connection to Spark at " in lake.failure(engine="spark", remote=relay.remote, observer=Cutter())
    assert not (lake.root / "out").exists()
    assert not [warning for warning in recwarn if "RETRIES" in str(warning.message)]


def test_an_unreachable_server(lake):
    pytest.importorskip("pyspark")
    lake.one_action()
    lake.deliver({"id": [1]})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = lake.cli("run", "--engine", "spark", "--remote", f"sc://{address}/;token=opensesame")
    assert result.status == 1
    assert f"cannot reach Spark at {address}" in result.err and "opensesame" not in result.err


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ("--engine spark", {"PATH": ""}, "Spark needs Java, which is not on the PATH"),
        ("--engine spark", {"JAVA_HOME": "nowhere"}, "JAVA_HOME is nowhere"),
        ("--engine spark", {"SPARK_HOME": "nowhere"}, "SPARK_HOME is nowhere"),
        ("--engine spark --remote 127.0.0.1:1", {}, "'127.0.0.1:1' is not a Spark Connect address"),
        ("--engine spark --remote sc://127.0.0.1:1 --master local", {}, "exclude each other"),
        ("--remote sc://127.0.0.1:1", {}, "add --engine spark"),
    ],
)
def test_what_is_missing_is_named(lake, monkeypatch, arguments, environment, message):
    pytest.importorskip("pyspark")
    lake.one_action()
    monkeypatch.delenv("JAVA_HOME", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    result = lake.cli("run", *arguments.split())
    assert (result.status, message in result.err) == (2, True), result.err


def test_a_missing_extra(lake, monkeypatch):
    lake.one_action()
    monkeypatch.setitem(sys.modules, "pyspark", None)
    assert "pip install 'millpond[spark]'" in lake.cli("run", "--engine", "spark").err


def test_a_spark_that_does_not_start(lake):
    require_spark()
    lake.one_action()
    assert "Spark did not start: Master must " in lake.failure(engine="spark", master="nonsense")


@pytest.mark.slow
def test_airports_on_two_executors(lake, capsys, monkeypatch, tmp_path):
    require_spark()
    shutil.copytree(
        REPOSITORY / "examples/airports", lake.root, dirs_exist_ok=True, ignore=lambda *_: ["lake", ".millpond"]
    )
    options = {
        **FOR_TINY_DATA,
        "spark.driver.extraJavaOptions": QUICK_TO_START,
        "spark.executor.extraJavaOptions": QUICK_TO_START,
        "spark.jars": "lib/not-there.jar",
        "spark.jars.packages": "io.delta:delta-spark_2.13:4.0.0",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalogImplementation": "hive",
        "spark.shuffle.service.enabled": "true",
    }
    lake.configure(
        "".join(f'global.spark-options."{key}" = "{value}"\n' for key, value in options.items()), "spark.conf"
    )
    before = set(lake.root.iterdir())
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    executors = []

    class Counter(Observer):
        def ended(self, _):
            executors[:] = (tmp_path / "temporary").glob("*/home/work/app-*/*")

    lake.run(0, engine="spark", master="local-cluster[2,1,1024]", observer=Counter())
    assert len(executors) == 2
    assert capsys.readouterr() == ("", "")
    assert {path.name for path in set(lake.root.iterdir()) - before} == {"lake", ".millpond"}
    assert not list((tmp_path / "temporary").iterdir())
    history, countries = lake.delta("lake/int-airports"), lake.delta("lake/countries")
    assert [row[-1] for row in history] == [END] * 7
    lake.run(1)
    assert (lake.delta("lake/int-airports"), lake.delta("lake/countries")) == (history, countries)
