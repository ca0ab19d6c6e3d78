"""Tables that are stored in the order of their key are loaded range by range."""

import pytest

from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.stores.tables.delta.writes import writing

ROWS = 900_000


@pytest.mark.duckdb_only("Spark joins a table whole")
@pytest.mark.parametrize("key", ["id", "format_string('k%07d', id)"])
@pytest.mark.parametrize(
    ("action", "current", "counts"),
    [
        ("HistorizeAction", "year(dl_ts_delimited) = 9999", {"inserted": 9_101, "closed": 9_000}),
        ("DeduplicateAction", "true", {"inserted": 101, "updated": ROWS}),
    ],
)
@pytest.mark.slow
def test_rows_in_no_order_reach_their_ranges(lake, monkeypatch, key, action, current, counts):
    monkeypatch.setattr(writing, "FILE_BYTES", 100_000)
    monkeypatch.setattr(DuckDBEngine, "slice_rows", 100_000)
    lake.deliver({"n": [1]})
    lake.one_action(f"type = {action}", sql=f"select {key} as id, 'a' as v from range({ROWS})")
    lake.run(0)
    later = f"""
        select {key} as id, if(id % 100 = 0, 'b', 'a') as v from range({ROWS + 100}) union all select null, 'none'
    """
    lake.one_action(f"type = {action}", sql=f"select * from ({later}) order by hash(id)")

    assert lake.run(1).actions["load"].metrics == {"read": 1, **counts}
    stored = f"select id, v from out where {current}"
    assert lake.sql(f"({stored} except all ({later})) union all (({later}) except all {stored})") == []
