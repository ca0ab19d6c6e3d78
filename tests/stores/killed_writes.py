"""A write to a server that is killed at any step leaves the old rows or the new, and the next run loads each once.

This takes minutes, so only .ci/servers runs it.
"""

import signal
from itertools import count

import pytest
from file_servers import place
from server_crashing import server_crasher

pytestmark = [pytest.mark.server, pytest.mark.duckdb_only("a write is published without the engine")]

TABLE = "table { name = t#, primaryKey = [id] }"
OUTPUTS = {
    "postgres": f"type = JdbcTableDataObject, connectionId = db, saveMode = Merge, {TABLE}",
    "parquet": "type = ParquetFileDataObject, connectionId = server, path = t#, saveMode = Append",
    "delta": f"type = DeltaLakeTableDataObject, connectionId = server, saveMode = Merge, {TABLE}",
    "iceberg": f"type = IcebergTableDataObject, connectionId = server, saveMode = Append, {TABLE}",
}
CONNECTIONS = {"delta": "DeltaLakeTableConnection, db = default", "iceberg": "IcebergTableConnection"}
CASES = ["postgres", "parquet-s3", "delta-s3", "iceberg-s3", "parquet-azure", "delta-azure"]


@pytest.mark.parametrize("case", CASES)
def test_a_write_is_killed_at_every_step(lake, request, case):
    kind, _, where = case.partition("-")
    connection = place(where, request)[0] if where else request.getfixturevalue(kind).connection()
    connection = connection.replace("HadoopFileConnection", CONNECTIONS.get(kind, "HadoopFileConnection"))
    old = [(1, "a")]
    new = [(1, "b"), (2, "b")] if "Merge" in OUTPUTS[kind] else [(1, "a"), (1, "b"), (2, "b")]
    outcomes = []
    with server_crasher() as processes:
        for step in count():
            lake.configure(f"""
                {connection}
                dataObjects.src {{ type = JsonFileDataObject, path = src{step}, schema = "id int, v string" }}
                dataObjects.out {{ {OUTPUTS[kind].replace("#", str(step))} }}
                actions.load {{
                  type = CopyAction, inputId = src, outputId = out, executionMode.type = DataObjectStateIncrementalMode
                }}
            """)
            lake.write(f"src{step}/a.json", '{"id": 1, "v": "a"}\n')
            lake.run()
            lake.write(f"src{step}/b.json", '{"id": 1, "v": "b"}\n{"id": 2, "v": "b"}\n')
            [(status, shown)] = processes.run(["-C", lake.root, "run"], kill_at=step)
            if status != -signal.SIGKILL:
                assert status == 0, shown
                break
            outcomes.append(lake.sql("select * from out"))
            assert outcomes[-1] in (old, new)
            lake.run()
            assert lake.sql("select * from out") == new
    assert old in outcomes and new in outcomes
