"""No row changes a window that has closed, or a row of a temporal join, whatever lies between it and its streams."""

import json
from datetime import UTC, datetime, timedelta

import pytest

NOW = datetime(2024, 6, 1, 12, tzinfo=UTC)
SOURCES = "".join(
    f"""CREATE TABLE {name} (k STRING, v INT, t TIMESTAMP_LTZ(3), WATERMARK FOR t AS t) WITH (
      'connector' = 'filesystem', 'format' = 'json', 'path' = '{name[1]}', 'source.monitor-interval' = '1 s');\n"""
    for name in ("_A", "_B")
)
TENS = "SELECT SECOND(window_end) AS s, SUM(v) AS v FROM TABLE(TUMBLE(TABLE {}, DESCRIPTOR({}), INTERVAL '10' SECOND))"
# Each delivery has the rows of A and of B, as (key, value, second).
DELIVERIES = [
    ([("x", 1, 1), ("y", 2, 4), ("z", 4, 25)], []),
    ([("x", 8, 7)], [("x", 100, 2), ("q", 200, 12)]),  # The row of A is behind its own watermark only.
    ([("x", 16, 8), ("y", 32, 15)], [("y", 400, 3), ("y", 800, 16), ("q", 1600, 45)]),
    ([("q", 64, 50)], [("z", 3200, 24)]),
]
# By table: what it is made of, and the rows that it gains with each delivery.
WINDOWS = {
    "Both": ("SELECT v, t FROM _A UNION ALL SELECT v, t FROM _B", [[], [(10, 111)], [(20, 1032)], [(30, 3204)]]),
    "Joined": ("SELECT a.v + b.v AS v, a.t FROM _A a JOIN _B b ON a.k = b.k", [[], [], [], [(30, 3204)]]),
    "Padded": (
        "SELECT a.v + COALESCE(b.v, 1000) AS v, a.t FROM _A a LEFT JOIN _B b ON a.k = b.k",
        [[(10, 2003)], [], [], [(30, 3204)]],
    ),
    "Near": (
        "SELECT a.v + b.v AS v, a.t FROM _A a, _B b WHERE a.k = b.k AND b.t BETWEEN a.t AND a.t + INTERVAL '12' SECOND",
        [[], [], [(10, 903), (20, 832)], []],
    ),
    "Newest": ("DISTINCT _A ON k ORDER BY t DESC", [[(10, 3)], [], [], [(30, 4)]]),
    "Running": ("SELECT SUM(v) OVER (ORDER BY t) AS v, t FROM _A", [[(10, 4)], [], [], [(30, 7)]]),
    "Stacked": (
        """WITH u AS (SELECT v, t FROM _A UNION ALL SELECT v, t FROM _B)
           SELECT MAX(v) AS v, window_time AS t FROM TABLE(TUMBLE(TABLE u, DESCRIPTOR(t), INTERVAL '5' SECOND))
           GROUP BY window_start, window_end, window_time""",
        [[], [(10, 108)], [(20, 1000)], [(30, 4)]],
    ),
}
VERSIONS = """
_Rates := DISTINCT _B ON k ORDER BY t DESC;
Priced := SELECT a.v, r.v AS rate FROM _A a LEFT JOIN _Rates FOR SYSTEM_TIME AS OF a.t r ON a.k = r.k;
"""
PRICED = [[], [(1, None), (2, None), (8, 100)], [(4, None), (16, 100), (32, 400)], []]


def deliver(scripts, number, **rows):
    for folder, given in rows.items():
        records = ({"k": k, "v": v, "t": f"2024-01-01T00:00:{s:02}Z"} for k, v, s in given)
        (scripts.lake.root / folder).mkdir(exist_ok=True)
        if given:
            scripts.records(f"{folder}/{number}.json", *records)


def run_at(scripts, number):
    scripts.compiled()
    scripts.project.run(reference_time=NOW + timedelta(minutes=number), **scripts.lake.engine_options)


@pytest.mark.slow
def test_tables_over_several_streams_only_gain_rows(scripts):
    tables = (
        f"_{name} := {query};\n{name}Sums := {TENS.format(f'_{name}', 't')} GROUP BY window_start, window_end;\n"
        for name, (query, _) in WINDOWS.items()
    )
    scripts.write(SOURCES + "".join(tables) + VERSIONS)
    gains = {"Priced": PRICED, **{f"{name}Sums": rows for name, (_, rows) in WINDOWS.items()}}
    found, expected = {}, {}
    for number, (a, b) in enumerate(DELIVERIES):
        deliver(scripts, number, A=a, B=b)
        run_at(scripts, number)
        for name, rows in gains.items():
            found[name, number] = sorted(scripts.rows(name))
            expected[name, number] = sorted(row for gained in rows[: number + 1] for row in gained)
    assert found == expected


@pytest.mark.slow
def test_a_row_is_late_although_the_reference_time_stands_still(scripts):
    scripts.write(f"{SOURCES}_Both := {WINDOWS['Both'][0]}; Sums := {TENS.format('_Both', 't')} GROUP BY window_end;")
    deliveries = [([("x", 1, 1)], [("x", 0, 15)]), ([("x", 0, 12)], []), ([], [("x", 2, 2)])]
    for number, (a, b) in enumerate(deliveries):
        deliver(scripts, number, A=a, B=b)
        run_at(scripts, 0)
    assert scripts.rows("Sums") == [(10, 1)]


@pytest.mark.slow
def test_an_idle_stream_holds_no_other_back(scripts):
    scripts.package(engines={"flink": {"config": {"table.exec.source.idle-timeout": "90 s"}}})
    scripts.write(f"""{SOURCES}{VERSIONS}_Both := {WINDOWS["Both"][0]};
        Sums := {TENS.format("_Both", "t")} GROUP BY window_start, window_end;""")
    deliver(scripts, 0, A=[("x", 1, 5), ("x", 2, 15)], B=[("x", 100, 1)])
    run_at(scripts, 0)
    assert (scripts.rows("Sums"), scripts.rows("Priced")) == ([], [])
    run_at(scripts, 2)
    assert (scripts.rows("Sums"), scripts.rows("Priced")) == ([(10, 101)], [(1, 100), (2, 100)])
    deliver(scripts, 3, A=[("x", 4, 25)], B=[("x", 200, 3)])  # B wakes up, behind the watermark.
    run_at(scripts, 3)
    assert (scripts.rows("Sums"), scripts.rows("Priced")) == ([(10, 101)], [(1, 100), (2, 100)])
    run_at(scripts, 5)
    assert (sorted(scripts.rows("Sums")), scripts.rows("Priced")[2:]) == ([(10, 101), (20, 2)], [(4, 200)])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT v, t + INTERVAL '1' SECOND AS t FROM _A",
        "SELECT SUM(v) AS v, t FROM _A GROUP BY t",
        "SELECT v, t FROM _A LIMIT 3",
        "SELECT v, t FROM _A UNION SELECT v, t FROM _B",
        "SELECT v, t FROM _A WHERE k IN (SELECT k FROM _B)",
        "SELECT LEAD(v) OVER (ORDER BY t) AS v, t FROM _A",
        "SELECT a.v, a.t FROM _A a FULL JOIN _B b ON a.k = b.k",
        "SELECT n AS v, a.t FROM _A a JOIN (SELECT k, COUNT(*) AS n FROM _B GROUP BY k) b ON a.k = b.k",
    ],
)
def test_a_window_that_could_not_close_is_refused(scripts, query):
    [mistake] = scripts.mistakes(f"{SOURCES}_T := {query};\nW := {TENS.format('_T', 't')} GROUP BY window_end;")
    assert mistake == "main.sqrl:6:89: a window over a stream needs an event time, or it could never close"


def test_a_changelog_changes_only_what_is_still_open(scripts, kafka):
    address, producer = kafka
    scripts.write(f"""{SOURCES}
        CREATE TABLE State (k STRING, v INT, t TIMESTAMP_LTZ(3), PRIMARY KEY (k) NOT ENFORCED, WATERMARK FOR t AS t)
          WITH ('connector' = 'upsert-kafka', 'topic' = 'closing', 'key.format' = 'json', 'value.format' = 'json',
            'properties.bootstrap.servers' = '{address}');
        Sums := {TENS.format("State", "t")} GROUP BY window_start, window_end;
        Priced := SELECT a.v, s.v AS rate FROM _A a LEFT JOIN State FOR SYSTEM_TIME AS OF a.t s ON a.k = s.k;
    """)

    def send(*records):
        for k, v, s in records:
            value = v and json.dumps({"k": k, "v": v, "t": f"2024-01-01T00:00:{s:02}Z"})
            producer.produce("closing", value, json.dumps({"k": k}), partition=0)
        producer.flush()

    send(("x", 1, 1), ("x", 2, 2), ("y", 4, 3), ("z", 8, 12), ("w", 16, 13))
    deliver(scripts, 0, A=[("x", 1, 5), ("x", 2, 18), ("y", 3, 19)])
    run_at(scripts, 0)
    assert (scripts.rows("Sums"), scripts.rows("Priced")) == ([(10, 6)], [(1, 2)])
    send(("x", None, None), ("y", 32, 14), ("z", None, None), ("q", 64, 30))
    run_at(scripts, 1)
    assert sorted(scripts.rows("Sums")) == [(10, 6), (20, 48)]
    assert scripts.rows("Priced") == [(1, 2), (2, None), (3, 32)]
    assert sorted(row[0] for row in scripts.rows("State")) == ["q", "w", "y"]
