"""Unbounded sources in a run."""

import json
from datetime import timedelta

import pytest

import millpond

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
