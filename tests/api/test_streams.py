"""Served streams: windows, ids, the clock, and tables that take in only what has changed."""

import os
import random
import uuid
from datetime import UTC, datetime, timedelta

import pytest

import millpond
from millpond.api.live import refreshing, tables, windows
from millpond.cli import main

READINGS = """
/*+insert(batch) */
CREATE TABLE Reading (k STRING NOT NULL, v INT NOT NULL, t TIMESTAMP_LTZ(3) NOT NULL,
  WATERMARK FOR t AS t - INTERVAL '2' SECOND);
"""
SEND = "mutation($events: [ReadingInput!]!) { Reading(event: $events) { k } }"


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(refreshing, "LOOK_SECONDS", 0.05)


def send(api, *readings):
    events = [{"k": k, "v": v, "t": f"2024-01-01T00:{s // 60:02}:{s % 60:02}Z"} for k, v, s in readings]
    api.data(SEND, events=events)


def rows(api, table, columns):
    return [tuple(row.values()) for row in api.data(f"{{ {table}(limit: 1000) {{ {columns} }} }}")[table]]


def subscribe(socket, query):
    socket.say("subscribe", id="1", payload={"query": f"subscription {{ {query} }}"})
    assert pushed(socket) == []


def pushed(socket):
    socket.say("ping")
    heard = list(iter(socket.hear, {"type": "pong"}))
    return [tuple(row.values()) for message in heard for row in message["payload"]["data"].values()]


def next_push(socket):
    [row] = socket.hear()["payload"]["data"].values()
    return tuple(row.values())


def test_a_window_appears_once_when_the_watermark_has_passed(api):
    api.script(f"""{READINGS}
        Sums := SELECT SECOND(window_end) AS s, SUM(v) AS v
          FROM TABLE(TUMBLE(TABLE Reading, DESCRIPTOR(t), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
        Closed := SUBSCRIBE SELECT * FROM Sums;
        Hops := SELECT SECOND(HOP_END(t, INTERVAL '10' SECOND, INTERVAL '20' SECOND)) AS s, SUM(v) AS v
          FROM Reading GROUP BY HOP(t, INTERVAL '10' SECOND, INTERVAL '20' SECOND);
        Visits := SELECT k, COUNT(*) AS n FROM Reading r GROUP BY r.k, SESSION(r.t, INTERVAL '5' SECOND);
    """).start()
    with api.socket() as socket:
        subscribe(socket, "Closed { s v }")
        send(api, ("a", 1, 11), ("a", 2, 3))
        send(api, ("a", 4, 9))
        assert rows(api, "Sums", "s v") == []
        send(api, ("a", 8, 12))
        assert next_push(socket) == (10, 6)
        send(api, ("a", 16, 5))  # Too late for the window that ends at 10, but not for the hop that ends at 20.
        send(api, ("b", 32, 40))
        assert next_push(socket) == (20, 9)
        assert pushed(socket) == []
    expected = {"Sums": [(10, 6), (20, 9)], "Hops": [(10, 6), (20, 31), (30, 9)]}
    for _ in range(2):
        assert {name: sorted(rows(api, name, "s v")) for name in expected} == expected
        assert sorted(rows(api, "Visits", "k n")) == [("a", 1), ("a", 3)]
        api.start()
    project = millpond.load(api.root)
    project.run()
    assert project.sql("SELECT s, v FROM Sums ORDER BY s").to_pylist() == [{"s": 10, "v": 6}, {"s": 20, "v": 9}]


def test_windows_close_and_rows_age_by_the_clock(api, eventually):
    api.script("""
        CREATE TABLE Beat (n INT NOT NULL, ts TIMESTAMP_LTZ(3) NOT NULL METADATA FROM 'timestamp');
        Open := SELECT SUM(n) AS n FROM Beat GROUP BY TUMBLE(ts, INTERVAL '99' DAY);
        Quick := SUBSCRIBE SELECT SUM(n) AS n
          FROM TABLE(HOP(TABLE Beat, DESCRIPTOR(ts), INTERVAL '0.2' SECOND, INTERVAL '0.4' SECOND)) GROUP BY window_end;
        Old := SELECT n FROM Beat WHERE ts < NOW() - INTERVAL '0.3' SECOND;
        Recent := SELECT n FROM Beat WHERE ts > NOW() - INTERVAL '0.3' SECOND;
    """).start()
    with api.socket() as socket:
        subscribe(socket, "Quick { n }")
        api.data("mutation { Beat(event: {n: 7}) { n } }")
        assert [next_push(socket), next_push(socket)] == [(7,), (7,)]
        eventually(lambda: (rows(api, "Old", "n"), rows(api, "Recent", "n")), ([(7,)], []))
        assert pushed(socket) == []
    assert rows(api, "Open", "n") == []


@pytest.mark.slow
def test_a_run_closes_windows_by_the_clock_with_no_new_input(api):
    api.script("""
        CREATE TABLE Beat (n INT NOT NULL, ts TIMESTAMP_LTZ(3) NOT NULL METADATA FROM 'timestamp');
        Sums := SELECT SUM(n) AS n FROM Beat GROUP BY TUMBLE(ts, INTERVAL '99' DAY);
    """).start().data("mutation { Beat(event: {n: 7}) { n } }")
    api.stop()
    project = millpond.load(api.root)
    for days, expected in [(0, []), (100, [7])]:
        project.run(reference_time=datetime.now(UTC) + timedelta(days=days))
        assert project.sql("SELECT n FROM Sums")["n"].to_pylist() == expected


@pytest.mark.slow
def test_a_folder_and_mutations_share_a_window(api, eventually):
    api.write("in/a.json", [{"v": 1, "t": "2024-01-01T00:00:01Z"}]).script(f"""{READINGS}
        CREATE TABLE Ev (v INT, t TIMESTAMP_LTZ(3), WATERMARK FOR t AS t) WITH ('connector' = 'filesystem',
          'format' = 'json', 'path' = 'in', 'source.monitor-interval' = '1 sec');
        Sums := SELECT SUM(v) AS v FROM (SELECT v, t FROM Ev UNION ALL SELECT v, t FROM Reading)
          GROUP BY TUMBLE(t, INTERVAL '10' SECOND);
    """).start()
    send(api, ("a", 2, 2), ("a", 0, 50))
    api.write("b.json", [{"v": 4, "t": "2024-01-01T00:00:03Z"}, {"v": 0, "t": "2024-01-01T00:00:15Z"}])
    (api.root / "b.json").rename(api.root / "in/b.json")
    eventually(lambda: rows(api, "Sums", "v"), [(7,)])


def test_rows_keep_their_ids_and_arrival_times(api):
    api.script("""
        CREATE TABLE Ask (n INT NOT NULL, own AS UUID(), seen AS NOW());
        Ticket := SELECT n, own, seen, UUID() AS id, RAND() AS r, RAND_INTEGER(1000000) AS i, NOW() AS made FROM Ask;
        Parts := SELECT UUID() AS id FROM Ask CROSS JOIN UNNEST(ARRAY[1, 1]) AS p(x);
        Groups := SELECT n, UUID() AS id, COUNT(*) AS asks FROM Ask GROUP BY n;
        OnTicket := SUBSCRIBE SELECT * FROM Ticket;
    """).start()
    columns = "id own r i seen made"
    with api.socket() as socket:
        subscribe(socket, f"OnTicket {{ {columns} }}")
        heard, groups = [], set()
        for _ in range(3):
            api.data("mutation { Ask(event: {n: 1}) { n } }")
            heard.append(next_push(socket))
            groups.update(rows(api, "Groups", "id"))
        assert pushed(socket) == []
    assert all(len(set(values)) == 3 for values in zip(*heard, strict=True))
    assert all(uuid.UUID(id_).version == 4 and id_ != own and 0 <= r < 1 for id_, own, r, *_ in heard)
    assert rows(api.start(), "Ticket", columns) == heard
    assert (len(groups), len(set(rows(api, "Parts", "id")))) == (1, 6)
    project = millpond.load(api.root)
    project.run()
    assert project.sql("SELECT id FROM Ticket ORDER BY made")["id"].to_pylist() == [row[0] for row in heard]


QUERIES = {
    "Big": ("SELECT k, v FROM Reading WHERE v > 4", "k v"),
    "Totals": ("SELECT k, COUNT(*) AS n, SUM(v) AS v, MAX(t) AS t FROM Reading GROUP BY k", "k n v t"),
    "Overall": ("SELECT COUNT(*) AS n, MIN(v) AS v FROM Reading", "n v"),
    "Latest": ("DISTINCT Reading ON k ORDER BY t DESC", "k v t"),
    "Means": ("SELECT k, AVG(v) AS v FROM Reading GROUP BY k", "k v"),
    "ByValue": ("SELECT v, COUNT(*) AS n FROM Latest GROUP BY v", "v n"),
    "Joined": ("SELECT r.k, r.v, s.n FROM Reading r JOIN Totals s ON r.k = s.k", "k v n"),
    "Best": ("SELECT k, v FROM Totals ORDER BY v DESC LIMIT 2", "k v"),
}


def test_tables_that_take_in_changes_equal_those_computed_whole(api, monkeypatch):
    monkeypatch.setattr(tables, "_LEAST_DELETED_FOR_REWRITE", 3)
    definitions = "".join(f"{name} := {query};\n" for name, (query, _) in QUERIES.items())
    api.script(f"{READINGS}{definitions}Leader(n INT) := SUBSCRIBE SELECT MAX(v) AS v FROM Reading;").start()
    choose, highest = random.Random(1), 0
    with api.socket() as socket:
        subscribe(socket, "Leader { v }")
        for _ in range(6):
            batch = [(choose.choice("abcd"), choose.randrange(1, 30), choose.randrange(9)) for _ in range(2)]
            send(api, *batch)
            if (most := max(v for _, v, _ in batch)) > highest:
                highest = most
                assert next_push(socket) == (highest,)
        assert pushed(socket) == []
    updated = {name: sorted(rows(api, name, columns)) for name, (_, columns) in QUERIES.items()}
    api.start()
    assert updated == {name: sorted(rows(api, name, columns)) for name, (_, columns) in QUERIES.items()}
    assert updated["Overall"][0][0] == 12


@pytest.mark.slow
def test_rows_that_wait_for_a_watermark_come_once_and_equal_those_computed_whole(api, monkeypatch):
    queries = {
        "Visits": "SELECT k, SUM(v) AS v FROM Reading GROUP BY k, SESSION(t, INTERVAL '3' SECOND)",
        "Shared": "SELECT k, SUM(v) AS v FROM _Both GROUP BY k, SESSION(t, INTERVAL '2' SECOND)",
        "Hops": "SELECT k, SUM(v) AS v FROM _Both GROUP BY k, HOP(t, INTERVAL '4' SECOND, INTERVAL '8' SECOND)",
        "Priced": "SELECT r.k, r.v * 100 + COALESCE(o.v, 0) AS v FROM Reading r "
        "LEFT JOIN _Last FOR SYSTEM_TIME AS OF r.t o ON r.k = o.k",
    }
    api.script(f"""{READINGS}{READINGS.replace("Reading", "Other")}
        _Both := SELECT * FROM Reading UNION ALL SELECT * FROM Other;
        _Last := DISTINCT Other ON k ORDER BY t DESC;
        {"".join(f"{name} := {query};" for name, query in queries.items())}
    """).start()
    monkeypatch.setattr(windows, "replacing", None)  # None of them is computed whole again.
    choose = random.Random(2)
    for step in range(12):
        times = [f"2024-01-01T00:00:{4 * step + choose.randrange(14):02}Z" for _ in range(4)]
        events = [{"k": choose.choice("ab"), "v": choose.randrange(1, 99), "t": time} for time in times]
        api.data(SEND.replace("Reading", choose.choice(["Reading", "Other"])), events=events)
    updated = {name: sorted(rows(api, name, "k v")) for name in queries}
    api.start()
    assert updated == {name: sorted(rows(api, name, "k v")) for name in queries}
    assert all(len(found) > 3 for found in updated.values())


def test_a_monitored_folder_is_served_beyond_its_files(api, eventually):
    api.write("in/a.json", [{"id": 1}]).script("""
        CREATE TABLE Ev (id BIGINT) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'in',
          'source.monitor-interval' = '1 sec');
    """).start()
    (api.root / "in/a.json").unlink()
    api.write("b.json", [{"id": 2}])
    (api.root / "b.json").rename(api.root / "in/b.json")
    eventually(lambda: rows(api, "Ev", "id"), [(1,), (2,)])


def test_a_mutation_is_on_the_disk_before_it_is_acknowledged(api, monkeypatch):
    send(api.script(READINGS).start(), ("a", 1, 1))
    log = api.root / "warehouse/Reading-log"
    before = set(log.rglob("*"))
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    send(api, ("a", 2, 2))
    new = [path for path in set(log.rglob("*")) - before if path.suffix in (".parquet", ".json")]
    assert len(new) == 2
    assert {path.stat().st_ino for path in (*new, log, log / "_delta_log")} <= synced


def test_a_column_may_change_only_so_that_it_holds_the_stored_rows(api):
    api.script("CREATE TABLE Pay (amt DECIMAL(9, 2) NOT NULL);").start()
    api.data("mutation { Pay(event: {amt: 1.25}) { amt } }")
    for columns, message in {
        "amt BIGINT": "the stored rows have decimal(9,2) in 'amt', which bigint cannot hold",
        "amt DECIMAL(9, 2), cur STRING NOT NULL": "'cur' cannot be null, and 1 of the stored rows have no value for it",
    }.items():
        assert message in api.script(f"CREATE TABLE Pay ({columns});").refusal()
        assert [(found.line, found.message) for found in millpond.load(api.root).check()] == [(1, message)]
        with pytest.raises(millpond.ProjectError, match="stored rows"):
            millpond.load(api.root).run()
    api.script("CREATE TABLE Pay (amt DECIMAL(12, 3), cur STRING);").start()
    api.data('mutation { Pay(event: {amt: 1.125, cur: "CHF"}) { amt } }')
    assert rows(api.start(), "Pay", "amt cur") == [(1.25, None), (1.125, "CHF")]


@pytest.mark.parametrize("command", [["compile"], ["test"], ["check"], ["serve", "--port", "0"]])
def test_every_command_refuses_a_schema_that_cannot_be_served(api, command, capsys):
    api.write("s.graphqls", "type Query { Car(limit: Int = 10): [Car!] } type Car { id: Int! }")
    api.script("/*+query_by_all(id) */ Car := SELECT 1 AS id;", script={"graphql": "s.graphqls"})
    assert main(["-C", str(api.root), *command]) == 2
    assert "s.graphqls:1:" in "".join(capsys.readouterr())


def test_python_functions_and_an_endless_generator_are_served(api, eventually):
    api.write("own.py", "def twice(n) -> int: return 2 * n\n").script("""
        IMPORT own.twice;
        CREATE TABLE _G (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '2');
        Made := SELECT twice(COUNT(*)) > 4 AS grew FROM _G;
        Doubled(n INT) := SELECT twice(:n) AS n;
    """).start()
    assert api.data("{ Doubled(n: 4) { n } }") == {"Doubled": [{"n": 8}]}
    eventually(lambda: rows(api, "Made", "grew"), [(True,)])


def test_a_lookup_that_comes_late_changes_no_closed_window(api):
    api.script(f"""{READINGS}
        CREATE TABLE Known (k STRING NOT NULL);
        _Named := SELECT r.v, r.t FROM Reading r JOIN Known FOR SYSTEM_TIME AS OF PROCTIME() n ON r.k = n.k;
        Sums := SELECT SUM(v) AS v FROM _Named GROUP BY TUMBLE(t, INTERVAL '10' SECOND);
    """).start()
    send(api, ("a", 1, 1), ("a", 2, 30))
    api.data('mutation { Known(event: {k: "a"}) { k } }')
    send(api, ("a", 4, 50))
    assert rows(api, "Sums", "v") == rows(api.start(), "Sums", "v") == [(2,)]


@pytest.mark.slow
def test_a_window_over_two_streams_waits_for_both(api):
    api.script(f"""{READINGS}{READINGS.replace("Reading", "Other")}
        _Both := SELECT v, t FROM Reading UNION ALL SELECT v, t FROM Other;
        Sums := SELECT SUM(v) AS v FROM _Both GROUP BY TUMBLE(t, INTERVAL '10' SECOND);
        Closed := SUBSCRIBE SELECT * FROM Sums;
    """).start()

    def other(v, second):
        api.data(f'mutation {{ Other(event: [{{k: "b", v: {v}, t: "2024-01-01T00:00:{second}Z"}}]) {{ k }} }}')

    with api.socket() as socket:
        subscribe(socket, "Closed { v }")
        other(1000, 15)
        send(api, ("a", 0, 59), *[("a", 1, 1)] * 2000)  # Rows that come together do not make each other late.
        assert next_push(socket) == (2000,)
        send(api, ("a", 1, 2), ("a", 1, 16))
        other(0, 40)
        assert next_push(socket) == (1001,)
        assert pushed(socket) == []
    assert sorted(rows(api, "Sums", "v")) == sorted(rows(api.start(), "Sums", "v")) == [(1001,), (2000,)]
