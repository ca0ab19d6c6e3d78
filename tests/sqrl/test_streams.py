"""Unbounded sources in a run."""

import json
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import pytest

import millpond
from millpond.run.action_run import ActionRun

FOLDER = "'connector' = 'filesystem', 'format' = 'json', 'path' = 'in'"
MONITORED = f"{FOLDER}, 'source.monitor-interval' = '1 sec'"
ARCHIVE = """
    CREATE TABLE Archive (id BIGINT) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out');
    INSERT INTO Archive SELECT id FROM Ev;
"""


def archived(scripts):
    files = (scripts.lake.root / "out").glob("part*.json")
    return sorted(json.loads(line)["id"] for file in files for line in file.read_text().splitlines())


@pytest.mark.parametrize(("options", "held"), [(FOLDER, [(2,)]), (MONITORED, [(1,), (2,)])])
def test_a_sink_keeps_the_rows_of_files_that_are_cleared_away(scripts, options, held):
    scripts.records("in/a.json", {"id": 1})
    scripts.run(f"CREATE TABLE Ev (id BIGINT) WITH ({options});{ARCHIVE}")
    (scripts.lake.root / "in/a.json").unlink()
    scripts.records("in/b.json", {"id": 2})
    assert scripts.run().run().rows("Ev") == held
    assert archived(scripts) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["Ev", "Ev CROSS JOIN (SELECT 1 AS one)"])
def test_a_sink_takes_a_corrected_file_in_place_of_the_old_one(scripts, source):
    scripts.records("in/a.json", {"id": 1}, {"id": 2})
    scripts.records("in/b.json", {"id": 3})
    scripts.run(f"CREATE TABLE Ev (id BIGINT) WITH ({FOLDER});{ARCHIVE.replace('FROM Ev', f'FROM {source}')}")
    (scripts.lake.root / "in/a.json").unlink()
    assert archived(scripts.run()) == [1, 2, 3]
    scripts.records("in/b.json", {"id": 30})
    scripts.records("in/c.json", {"id": 1})
    assert archived(scripts.run()) == [1, 1, 2, 30]


@pytest.mark.slow
def test_a_new_file_in_a_folder_costs_its_own_rows(scripts):
    scripts.records("in/m.json", *({"k": k, "v": v} for v, k in enumerate("abcabcabcabc")))
    scripts.run(f"""
        CREATE TABLE Ev (k STRING, v INT) WITH ({FOLDER});
        Big := SELECT v FROM Ev WHERE v > 9;
        Sums := SELECT k, SUM(v) AS v FROM Ev GROUP BY k;
        Last := DISTINCT Ev ON k ORDER BY k DESC;
    """)
    scripts.records("in/z.json", {"k": "a", "v": 50})
    scripts.records("in/b.json", {"k": "b", "v": 70}, {"k": "b", "v": 60})
    plan = json.loads(scripts.lake.cli("plan", "--format", "json").out)["actions"]
    assert {name: one["work"] for name, one in plan.items()} == dict.fromkeys(["Ev", "Big", "Sums", "Last"], "changes")
    assert "Ev succeeded read=3 inserted=3 " in scripts.lake.cli("run").out
    assert scripts.rows("Big") == [(70,), (60,), (10,), (11,), (50,)]
    assert scripts.rows("Sums") == [("a", 68), ("b", 152), ("c", 26)]
    assert sorted(scripts.rows("Last")) == [("a", 50), ("b", 10), ("c", 11)]
    stored = scripts.project.sql("SELECT * FROM Ev ORDER BY _arrival")
    assert scripts.lake.cli("run", "--full-refresh").status == 0
    assert scripts.project.sql("SELECT * FROM Ev ORDER BY _arrival") == stored


def test_windows_over_a_monitored_folder_wait_and_rows_keep_their_values(scripts):
    scripts.records("in/a.json", {"id": 1, "t": "2024-01-01T10:30:00Z"}, {"id": 2, "t": "2024-01-01T09:30:00Z"})
    scripts.run(f"""
        CREATE TABLE Ev (id BIGINT, t TIMESTAMP_LTZ(3), own AS UUID(), seen AS NOW(), WATERMARK FOR t AS t)
          WITH ({MONITORED});
        Hourly := SELECT HOUR(TUMBLE_START(t, INTERVAL '1' HOUR)) AS h, SUM(id) AS ids
          FROM Ev GROUP BY TUMBLE(t, INTERVAL '1' HOUR) ORDER BY h;
        /*+test */
        AllClosed := SELECT * FROM Hourly WHERE h = 11;
    """)
    first = scripts.rows("Ev")
    assert scripts.rows("Hourly") == [(9, 2)]
    scripts.records("in/b.json", {"id": 4, "t": "2024-01-01T09:45:00Z"}, {"id": 8, "t": "2024-01-01T11:00:00Z"})
    scripts.project.run(reference_time=first[0][3] + timedelta(days=1), **scripts.lake.engine_options)
    assert scripts.rows("Hourly") == [(9, 2), (10, 1)]
    assert scripts.rows("Ev")[:2] == first
    assert scripts.rows("Ev")[2][3] == first[0][3] + timedelta(days=1)
    millpond.load(scripts.lake.root).test(update=True)
    [snapshot] = scripts.lake.root.glob("snapshots/**/AllClosed*")
    assert json.loads(snapshot.read_text())["data"] == {"AllClosed": [{"h": 11, "ids": 8}]}


def test_a_temporal_join_names_the_table_that_has_no_versions(scripts):
    assert scripts.mistakes("""
        CREATE TABLE Ev (k STRING, t TIMESTAMP_LTZ(3), WATERMARK FOR t AS t);
        Last := SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY t DESC) AS n FROM Ev) WHERE n = 1;
        J := SELECT e.k FROM Ev e JOIN Last FOR SYSTEM_TIME AS OF e.t l ON e.k = l.k;
    """) == ["main.sqrl:3:32: 'Last' has no versions to look into"]


def test_an_endless_generator_makes_the_rows_for_the_time_that_has_passed(scripts):
    scripts.run("CREATE TABLE G (n INT, t TIMESTAMP_LTZ(3)) WITH ('connector' = 'datagen', 'rows-per-second' = '3');")
    first = scripts.rows("G")
    for seconds, count in [(2, 9), (3600, 189)]:
        scripts.project.run(reference_time=first[0][1] + timedelta(seconds=seconds), **scripts.lake.engine_options)
        assert (scripts.rows("G")[:3], len(set(scripts.rows("G")))) == (first, count)


BAD_RECORDS = {
    "json": '{"id": 1, "n": 1}\noops\n[2]\n{"id": 3, "n": 1.5}\n{"id": "x"}\n{"id": 4, "n": {}}\n{"id": 5, "n"',
    "csv": "1,1\n2,2,2\n3,1.5\nx,1\n4,z\n",
}


@pytest.mark.parametrize("format_", BAD_RECORDS)
def test_bad_records_are_skipped_only_where_the_script_asks(scripts, format_):
    scripts.write(BAD_RECORDS[format_], f"d.{format_}")
    script = f"""CREATE TABLE T (id INT NOT NULL, n INT) WITH ('connector' = 'filesystem', 'path' = 'd.{format_}',
        'format' = '{format_}', '{format_}.ignore-parse-errors' = '%s');"""
    with pytest.raises(millpond.MillpondError, match=f"d.{format_}:2"):
        scripts.run(script % "false")
    assert scripts.run(script % "true").rows("T") == [(1, 1), (3, None), (4, None)]


def test_options_and_engines_that_do_nothing_are_reported(scripts):
    scripts.records("in/a.json", {"id": 1})
    scripts.compiled(f"""
        CREATE TABLE Ev (id BIGINT) WITH ({FOLDER}, 'json.fail-on-missing-field' = 'true');
        /*+engine(snowflake) */ T := SELECT * FROM Ev;
    """)
    assert [(found.line, found.message) for found in scripts.project.check()] == [
        (1, "the option 'json.fail-on-missing-field' has no effect"),
        (2, "the table is not stored in snowflake"),
    ]


def test_a_table_with_the_engine_iceberg_is_kept_there(scripts):
    from pyiceberg.table import StaticTable

    scripts.package(connectors={"iceberg": {"warehouse": "lake", "catalog-type": "hadoop", "catalog-name": "c"}})
    for name, total in [("a", 1), ("b", 2)]:
        scripts.records(f"in/{name}.json", {"id": 7})
        scripts.run(f"""
            CREATE TABLE _Ev (id BIGINT NOT NULL) WITH ({FOLDER});
            /*+engine(iceberg) */ T := SELECT id, COUNT(*) AS n FROM _Ev GROUP BY id;
        """)
        files = (scripts.lake.root / "lake/default_database/T").rglob("*.metadata.json")
        table = StaticTable.from_metadata(str(max(files, key=lambda file: file.stat().st_mtime_ns)))
        assert table.scan().to_arrow().to_pylist() == [{"id": 7, "n": total}]


@pytest.mark.slow
def test_a_topic_is_kept_beyond_its_retention(scripts, kafka):
    address, producer = kafka

    def send(ids, padding):
        for id_ in ids:
            producer.produce("expiring", json.dumps({"id": id_, "padding": "x" * padding}), partition=0)
            producer.flush()

    script = f"""CREATE TABLE Ev (id BIGINT) WITH ('connector' = 'kafka', 'topic' = 'expiring', 'format' = 'json',
        'properties.bootstrap.servers' = '{address}', 'properties.auto.offset.reset' = 'earliest');{ARCHIVE}"""
    for first in (0, 3, 6):  # The broker keeps 5 MB, so these expire only once they have been taken in.
        send(range(first, first + 3), 900_000)
        scripts.run(script)
    assert archived(scripts) == list(range(9))
    send(range(9, 18), 900_000)
    refused = scripts.lake.cli("run")
    assert refused.status == 1
    assert "expired unread" in refused.err and "run once with --accept-changes" in refused.err
    accepted = scripts.lake.cli("run", "--accept-changes")
    assert accepted.status == 0 and "expired unread" in accepted.err
    send([18], 0)
    ids = [id_ for (id_,) in scripts.run().rows("Ev")]
    assert (ids[:9], ids[-4:], archived(scripts)) == (list(range(9)), [15, 16, 17, 18], ids)
    send(range(19, 28), 900_000)
    with pytest.raises(millpond.MillpondError, match="expired unread"):
        scripts.run()


@contextmanager
def failing_memory(monkeypatch):
    store = ActionRun._store

    def store_all_but_memory(self, contents, *arguments):
        if contents.store.id.endswith("-sent"):
            raise OSError("the disk is full")
        store(self, contents, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ActionRun, "_store", store_all_but_memory)
        yield


@pytest.mark.parametrize(
    ("options", "query"),
    [(MONITORED, "id FROM Ev"), (FOLDER, "id FROM Ev"), (MONITORED, "MAX(id) FROM Ev GROUP BY id")],
)
@pytest.mark.parametrize("failing", [1, 2])
@pytest.mark.slow
def test_a_sink_gets_no_row_twice_after_its_memory_could_not_be_written(scripts, monkeypatch, options, query, failing):
    scripts.write(f"CREATE TABLE Ev (id BIGINT) WITH ({options});{ARCHIVE.replace('id FROM Ev', query)}")
    for id_ in (1, 2, 3, 4):
        scripts.records(f"in/{id_}.json", {"id": id_})
        with failing_memory(monkeypatch) if id_ == failing else nullcontext():
            assert scripts.lake.cli("run").status == (id_ == failing)
        assert archived(scripts) == list(range(1, id_ + 1))


@pytest.mark.slow
def test_a_sink_whose_rows_are_in_doubt_stops_the_run(scripts, monkeypatch):
    scripts.write(f"CREATE TABLE Ev (id BIGINT) WITH ({FOLDER});{ARCHIVE}")
    scripts.records("in/1.json", {"id": 1})
    scripts.run()
    scripts.records("in/2.json", {"id": 2})
    with failing_memory(monkeypatch):
        assert scripts.lake.cli("run").status == 1
    scripts.records("in/2.json", {"id": 3})
    assert "was sent rows that were not noted" in scripts.lake.cli("run").err
    assert archived(scripts) == [1, 2]
    assert [scripts.lake.cli("run", "--accept-changes").status, scripts.lake.cli("run").status] == [0, 0]
    assert archived(scripts) == [1, 2, 3]


def test_a_run_says_how_many_rows_came_too_late_for_a_table(scripts):
    def windows(name, size):
        return f"""{name} := SELECT COUNT(*) AS n FROM TABLE(TUMBLE(TABLE Ev, DESCRIPTOR(t), INTERVAL '1' {size}))
            GROUP BY window_start, window_end;"""

    def deliver(name, *times):
        scripts.records(f"in/{name}.json", *({"t": f"2024-05-01 {time}"} for time in times))
        done = scripts.lake.cli("run")
        assert done.status == 0
        return [line.partition("warning: ")[2] for line in done.err.splitlines() if "too late" in line]

    source = f"CREATE TABLE Ev (t TIMESTAMP(3), WATERMARK FOR t AS t - INTERVAL '5' MINUTE) WITH ({MONITORED});"
    scripts.write("\n".join([source, windows("Hourly", "HOUR"), windows("Daily", "DAY")]))
    assert deliver("a", "10:20:00", "09:10:00") == []
    assert deliver("b", "09:30:00", "09:59:59.999", "10:00:00") == [
        "2 rows of 'Ev-log' came too late for the closed windows of 'Hourly'"
    ]
    assert deliver("c", "11:30:00") == []
    assert sorted(scripts.lake.sql("select n from Hourly")) == [(1,), (2,)]


def test_bad_records_go_to_the_topic_that_the_script_names(scripts, kafka):
    address, producer = kafka
    producer.produce("failures", '"first"', partition=0)
    broker = f"'connector' = 'kafka-safe', 'properties.bootstrap.servers' = '{address}'"
    scripts.write(f"""CREATE TABLE Ev (id BIGINT) WITH ({broker}, 'topic' = 'mixed', 'format' = 'json',
        'scan.deser-failure.handler' = 'kafka', 'scan.deser-failure.topic' = 'failures');""")
    for values in [['{"id": 1}'], ["oops", '{"id": 2}'], ['{"id": "x"}', '{"id": 3}']]:
        for value in values:
            producer.produce("mixed", value, partition=0)
        producer.flush()
        scripts.run()
    assert scripts.rows("Ev") == [(1,), (2,), (3,)]
    sent = scripts.project.sql("SELECT CAST(value AS string) AS v FROM `Ev-kafka-safe-failures` ORDER BY v")
    assert sent["v"].to_pylist() == ['"first"', "oops", '{"id": "x"}']


def test_avro_in_a_topic_needs_a_registry(scripts):
    assert scripts.mistakes("""CREATE TABLE Ev (id BIGINT) WITH ('connector' = 'kafka', 'topic' = 't',
        'format' = 'avro', 'properties.bootstrap.servers' = 'localhost:1');""") == [
        "main.sqrl:2:20: the format 'avro' is not supported here"
    ]


def test_new_input_that_adds_nothing_to_a_sink_leaves_it_as_it_is(scripts):
    script = f"CREATE TABLE Ev (id BIGINT) WITH ({MONITORED});{ARCHIVE.replace('FROM Ev', 'FROM Ev WHERE id <> 2')}"
    for id_, expected in [(1, [1]), (2, [1]), (3, [1, 3])]:
        scripts.records(f"in/{id_}.json", {"id": id_})
        assert archived(scripts.run(script)) == expected
