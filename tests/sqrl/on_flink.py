"""Jobs on real Flink. Only .ci/flink runs these, as they need the extra `flink` and a JDK."""

import json
import os
import re
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import flink_answers
import httpx
from watchdog import watched_process

from millpond.flink.client import flink_home

JAVA = Path(__file__).with_name("flink_java")
CLICKS = """
CREATE TABLE Clicks (
  page STRING, `at` TIMESTAMP(3),
  WATERMARK FOR `at` AS `at` - INTERVAL '5' MINUTE
) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'clicks', 'source.monitor-interval' = '1 s');
"""
QUICK_FILES = "'sink.rolling-policy.rollover-interval' = '1 s', 'sink.rolling-policy.check-interval' = '1 s'"
HOURLY = f"""{CLICKS}
Hourly := SELECT page, HOUR(window_start) AS `hour`, COUNT(*) AS clicks
          FROM TABLE(TUMBLE(TABLE Clicks, DESCRIPTOR(`at`), INTERVAL '1' HOUR))
          GROUP BY page, window_start, window_end ORDER BY clicks DESC;
CREATE TABLE Report (page STRING, `hour` BIGINT, clicks BIGINT)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${{OUT}}', {QUICK_FILES});
EXPORT Hourly TO Report;
"""


def lines_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name[0] not in "._"]
    return [line for file in files for line in file.read_text().splitlines()]


def rows_in(folder):
    rows = ({key: value for key, value in json.loads(line).items() if value is not None} for line in lines_in(folder))
    return sorted((tuple(row.values()) for row in rows), key=str)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def until_killed(root, **environment):
    command = [sys.executable, "-m", "millpond", "-C", root, "run", "--engine", "flink"]
    with watched_process(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        yield process


def deliver(scripts, name, *clicks, folder="clicks"):
    """The file appears whole, as Flink reads each only once."""
    scripts.records(name, *({"page": page, "at": f"2024-05-01 {clock}:00"} for page, clock in clicks))
    (scripts.lake.root / folder).mkdir(exist_ok=True)
    (scripts.lake.root / name).rename(scripts.lake.root / folder / name)


def on_flink(scripts, *arguments):
    return scripts.lake.cli("run", "--engine", "flink", *arguments)


def test_a_killed_job_goes_on_from_its_checkpoint(scripts, monkeypatch):
    root = scripts.lake.root
    scripts.package(engines={"flink": {"config": {"execution.checkpointing.interval": "1 s"}}})
    scripts.write(HOURLY)
    deliver(scripts, "1.json", ("home", "09:10"), ("shop", "09:50"), ("home", "10:20"), ("home", "10:25"))
    monkeypatch.setenv("OUT", str(root / "embedded"))
    scripts.run()
    monkeypatch.setenv("OUT", str(root / "flink"))
    with until_killed(root) as process:
        wait_for(lambda: len(rows_in(root / "flink")) == 2, process)
        assert "is running already" in on_flink(scripts).err

    # The open window's two clicks are now in the checkpoint alone. The first of these clicks is late.
    (root / "clicks/1.json").unlink()
    deliver(scripts, "2.json", ("home", "09:55"), ("home", "10:40"), ("shop", "11:30"), ("home", "12:10"))
    with until_killed(root) as process:
        assert re.match(r"Resuming main from .*chk-\d+", process.stderr.readline())
        wait_for(lambda: len(rows_in(root / "flink")) >= 4, process)
    monkeypatch.setenv("OUT", str(root / "embedded"))
    scripts.run()
    expected = [("home", 10, 3), ("home", 9, 1), ("shop", 11, 1), ("shop", 9, 1)]
    assert rows_in(root / "flink") == rows_in(root / "embedded") == expected

    scripts.write(HOURLY.replace("COUNT(*)", "COUNT(page)"))
    assert "has changed since it last ran" in on_flink(scripts).err


def test_a_window_over_a_union_and_a_temporal_join_wait_as_on_flink(scripts, monkeypatch):
    root = scripts.lake.root
    scripts.package(engines={"flink": {"config": {"execution.checkpointing.interval": "1 s"}}})
    scripts.write(f"""{CLICKS}{CLICKS.replace("Clicks", "Views").replace("'clicks'", "'views'")}
_Both := SELECT page, `at` FROM Clicks UNION ALL SELECT page, `at` FROM Views;
_Seen := DISTINCT Views ON page ORDER BY `at` DESC;
CREATE TABLE Report (kind STRING, a BIGINT, b BIGINT)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${{OUT}}', {QUICK_FILES});
INSERT INTO Report SELECT 'window', HOUR(window_start), COUNT(*)
  FROM TABLE(TUMBLE(TABLE _Both, DESCRIPTOR(`at`), INTERVAL '1' HOUR)) GROUP BY window_start, window_end;
INSERT INTO Report SELECT 'join', MINUTE(c.`at`), MINUTE(s.`at`)
  FROM Clicks c JOIN _Seen FOR SYSTEM_TIME AS OF c.`at` s ON c.page = s.page;
""")
    deliver(scripts, "1.json", ("home", "09:10"), ("home", "10:30"), ("shop", "12:00"))
    deliver(scripts, "1.json", ("home", "09:01"), ("shop", "10:10"), folder="views")
    first = [("join", 10, 1), ("window", 9, 2)]
    both = [("join", 10, 1), ("join", 30, 20), ("window", 10, 3), ("window", 9, 2)]
    with until_killed(root, OUT=str(root / "flink")) as process:
        monkeypatch.setenv("OUT", str(root / "embedded"))
        scripts.run()
        wait_for(lambda: len(rows_in(root / "flink")) >= 2, process)
        assert rows_in(root / "flink") == rows_in(root / "embedded") == first
        # The first of these is late, for the window and for the click at 09:10.
        deliver(scripts, "2.json", ("home", "09:05"), ("home", "10:20"), ("shop", "11:30"), folder="views")
        scripts.project.run(reference_time="2030-01-01T00:00:00Z")
        wait_for(lambda: len(rows_in(root / "flink")) >= 4, process)
        assert rows_in(root / "flink") == rows_in(root / "embedded") == both


def test_a_bounded_script_gives_the_embedded_engines_rows(scripts, monkeypatch):
    root = scripts.lake.root
    scripts.records(
        "orders.json",
        {"id": 1, "who": "a", "n": 2, "t": "2024-01-01 10:00:00", "tags": ["x", "y"]},
        {"id": 1, "who": "a", "n": 5, "t": "2024-01-02 10:00:00", "tags": ["x"]},
        {"id": 2, "who": "b", "n": 1, "t": "2024-01-01 11:00:00", "tags": ["x", "z"]},
    )
    scripts.write(
        """
        CREATE TABLE Orders (id INT, who STRING, n INT, t TIMESTAMP(3), tags ARRAY<STRING>, twice AS n * 2)
        WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'orders.json');
        Newest := DISTINCT Orders ON id ORDER BY t DESC;
        """,
        "shop.sqrl",
    )
    scripts.write("""
        IMPORT shop;
        Tagged := WITH known AS (SELECT Newest.who, Newest.twice, tags FROM shop.Newest WHERE noop(id, t, tags))
                  SELECT tag, SUM(twice) AS total -- A comment; with a semicolon.
                  FROM known CROSS JOIN UNNEST(known.tags) AS u(tag) GROUP BY tag ORDER BY total;
        Tagged.label := UPPER(SPLIT(tag || ',y', ',')[1]) || SPLIT(LEFT(tag, 0), ',')[1] || ';';
        Tagged.total := total + 1;
        CREATE VIEW Renamed (name, amount) AS SELECT label, total FROM Tagged;
        CREATE TABLE Totals (amount BIGINT, name STRING)
        WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${OUT}');
        EXPORT Renamed TO Totals;
        INSERT INTO Totals (name, amount) SELECT who, COUNT(*) FROM shop.Orders o GROUP BY o.who;
        EXPORT Tagged TO print.tags;
        """)
    monkeypatch.setenv("OUT", str(root / "embedded"))
    scripts.run()
    monkeypatch.setenv("OUT", str(root / "flink"))
    result = on_flink(scripts)
    assert result.status == 0, result.err
    assert rows_in(root / "flink") == rows_in(root / "embedded") == [(1, "b"), (13, "X;"), (2, "a"), (3, "Z;")]
    assert "would add its rows again" in on_flink(scripts).err


def test_what_flink_refuses_is_reported_at_its_line(scripts):
    scripts.write(f"""{CLICKS}
CREATE TABLE Topic (page STRING) WITH ('connector' = 'pulsar', 'topics' = 'pages');
INSERT INTO Topic SELECT page FROM Clicks;
""")
    result = on_flink(scripts, "--test", "dry-run")
    assert result.status == 2
    assert re.search(r"(?s)main.sqrl:7:1.*'pulsar'.*engines.flink.jars", result.err), result.err


def write_jar(root, scratch):
    """`shout.jar` has the format `shout`, which writes a row's first column in upper case."""
    command = ["javac", "-proc:none", "-cp", flink_home() / "lib/*", "-d", scratch, JAVA / "Shout.java"]
    subprocess.run(command, check=True)
    with zipfile.ZipFile(root / "shout.jar", "w") as jar:
        jar.write(scratch / "Shout.class", "Shout.class")
        jar.writestr("META-INF/services/org.apache.flink.table.factories.Factory", "Shout\n")


def test_flinks_sql_client_takes_the_compiled_file(scripts, tmp_path):
    root = scripts.lake.root
    write_jar(root, tmp_path)
    scripts.package(engines={"flink": {"jars": ["shout.jar"], "config": {"table.local-time-zone": "Asia/Tokyo"}}})
    deliver(scripts, "1.json", ("home", "09:10"), ("shop", "09:50"), ("home", "09:20"), ("home", "10:25"))
    script = HOURLY.replace(", 'source.monitor-interval' = '1 s'", "").replace("${OUT}", "report")
    scripts.write(f"""{script}
Noted := SELECT page || '; it''s ' || CAST(TO_TIMESTAMP_LTZ(0, 3) AS STRING) AS `a;b` -- It's a comment;
         FROM Clicks /* END; */ WHERE page = 'shop';
CREATE TABLE Loud (page STRING) WITH ('connector' = 'filesystem', 'format' = 'shout', 'path' = 'loud');
INSERT INTO Loud SELECT * FROM Noted;
""")
    assert scripts.lake.cli("compile", "--engine", "flink").status == 0
    [client] = flink_home().glob("opt/flink-sql-client*.jar")
    class_path = f"{flink_home() / 'lib/*'}{os.pathsep}{client}"
    command = ["java", "-cp", class_path, JAVA / "ClientRun.java", root / "build/main.flink.sql"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    assert "[ERROR]" not in result.stdout, result.stdout
    assert rows_in(root / "report") == [("home", 10, 1), ("home", 9, 2), ("shop", 9, 1)]
    assert lines_in(root / "loud") == ["SHOP; IT'S 1970-01-01 09:00:00.000"]


def test_a_cluster_gets_the_job_and_the_users_jar(scripts, tmp_path):
    root, libraries = scripts.lake.root, flink_home() / "lib/*"
    write_jar(root, tmp_path)
    settings = {"execution.checkpointing.interval": "1 s", "execution.checkpointing.dir": f"file://{tmp_path}/state"}
    scripts.package(engines={"flink": {"jars": ["shout.jar"], "config": settings}})
    scripts.write(f"""{CLICKS}
CREATE TABLE Loud (page STRING) WITH ('connector' = 'filesystem', 'format' = 'shout', 'path' = 'loud', {QUICK_FILES});
INSERT INTO Loud SELECT page FROM Clicks;
""")
    deliver(scripts, "1.json", ("home", "09:10"))
    command = ["java", "-cp", libraries, JAVA / "Cluster.java"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        address = next(line for line in cluster.stdout if line.startswith("http")).strip()
        result = on_flink(scripts, "--remote", address)
        assert result.status == 0, result.err
        wait_for(lambda: lines_in(root / "loud") == ["HOME"])
        assert "is running already" in on_flink(scripts, "--remote", address).err

        job = f"{address}/jobs/{result.err.split()[-1]}"
        httpx.patch(job, trust_env=False).raise_for_status()
        wait_for(lambda: httpx.get(job, trust_env=False).json()["state"] == "CANCELED")
        deliver(scripts, "2.json", ("shop", "09:20"))
        assert "Resuming" in on_flink(scripts, "--remote", address).err
        wait_for(lambda: "SHOP" in lines_in(root / "loud"))
        assert sorted(lines_in(root / "loud")) == ["HOME", "SHOP"]


def test_the_recorded_answers_are_flinks():
    assert {answer["sql"]: answer for answer in flink_answers.ask_flink()} == flink_answers.recorded()
