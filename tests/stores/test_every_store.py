"""What every store must do. A store joins by adding a `StoreCase`."""

from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib import import_module
from importlib.util import find_spec

import pyarrow as pa
import pytest
from opened_lakes import opened_lake
from peak_memory import peak_memory
from scratch_project import ordered

from millpond import sql
from millpond.diagnostics import WriteConflictError
from millpond.engines.arrow import arrow_type, spark_type
from millpond.engines.spark import options as spark_options
from millpond.stores.change import Change
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import WHOLE

CASES = [case for name in ("store_cases", "file_store_cases") if find_spec(name) for case in import_module(name).CASES]
WIDE = "12345678901234567890123456.123456789012"
COLUMNS = {
    "boolean": ("boolean", [True, False, True]),
    "tinyint": ("tinyint", [-128, 127, 0]),
    "smallint": ("smallint", [-32768, 32767, 0]),
    "int": ("int", [-(2**31), 2**31 - 1, 0]),
    "bigint": ("bigint", [-(2**63), 2**63 - 1, 2**53 + 1]),
    "float": ("float", [16777216.0, -0.10000000149011612, 1.2345677614212036]),
    "double": ("double", [0.30000000000000004, -1e300, 1.0]),
    "decimal": ("decimal(10,2)", [Decimal("99999999.99"), Decimal("-0.01"), Decimal("10000.00")]),
    "wide_decimal": ("decimal(38,12)", [Decimal(WIDE), Decimal("-0.000000000001"), Decimal(0)]),
    "string": ("string", ["Zürich 東京 🦆", 'it\'s "a",\n\\ 100%; <b>&', "007"]),
    "binary": ("binary", [b"\x00\xff\x80", b"'\\", b"text"]),
    "date": ("date", [date(2024, 2, 29), date(1901, 1, 1), date(9999, 12, 31)]),
    "timestamp": (
        "timestamp",
        [datetime(*parts, tzinfo=UTC) for parts in ((2024, 3, 31, 1, 30, 0, 123456), (1969, 12, 31), (9999, 12, 31))],
    ),
    "timestamp_ntz": (
        "timestamp_ntz",
        [datetime(2024, 3, 31, 2, 30, 0, 123456), datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 1, 1)],
    ),
    "array": ("array<int>", [[1, None, 3], [0], [2, 1]]),
    "struct": ("struct<a:int,b:string>", [{"a": 1, "b": "é"}, {"a": None, "b": "x"}, {"a": 2, "b": None}]),
    "map": ("map<string,int>", [[("k", 1), ("l", 2)], [("é", 0)], [("z", 3)]]),
}
PLAIN = pa.schema({"id": pa.int64(), "name": pa.string()})


class Subject:
    """The store `out`, in a project whose action `load` copies Parquet files to it."""

    def __init__(self, lake, case, text):
        self.lake, self.case, self._text = lake, case, text

    def configure(self, schema=PLAIN, select="*", more=""):
        ddl = ", ".join(f"{field.name} {spark_type(field.type, field.name)}" for field in schema)
        query = f"select {select} from src"
        query = f"select struct(*) as value from ({query})" if self.case.wraps else query
        self.lake.configure(f"""
            {self._text.replace("SCHEMA", ddl)}
            dataObjects.src {{ type = ParquetFileDataObject, path = src }}
            actions.load {{
              type = CopyAction, inputId = src, outputId = out
              transformers = [{{ type = SQLDfTransformer, code = "{query}" }}]
            }}
            {more}
        """)

    def table(self, values="*"):
        source = "(select value.* from out)" if self.case.wraps else "out"
        return self.lake.query(f"select {values} from {source}")

    def ids(self):
        return sorted(self.table("id")["id"].to_pylist())

    @contextmanager
    def opened(self):
        """As an action sees it."""
        with opened_lake(self.lake) as lake:
            yield lake.open("out")

    def stage(self, contents, ids):
        engine = contents.lake.engine
        rows = engine.from_arrow(pa.table({"id": ids, "name": ["x"] * len(ids)}, PLAIN))
        rows = engine.sql("select struct(*) as value from t", {"t": rows}) if self.case.wraps else rows
        contents.accept(rows.schema, replacing=not self.case.wraps)
        return contents.stage(Change(rows, "nothing" if self.case.wraps else "everything"))

    def after(self, old, new):
        return [*old, *new] if self.case.wraps else new


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def store(request, lake):
    case = request.param
    if reason := case.gaps.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    return Subject(lake, case, case.configure(request))


def test_types_round_trip(store, lake):
    kept = {name: column for name, column in COLUMNS.items() if name not in store.case.lacks}
    columns = {
        f"a_{name}": pa.array([*values, None], arrow_type(sql.parse_type(ddl))) for name, (ddl, values) in kept.items()
    }
    given = pa.table({"id": pa.array(range(4), pa.int64()), **columns})
    store.configure(given.schema)
    lake.deliver(given)
    lake.run()
    found = store.table().sort_by("id")
    assert found.to_pydict() == given.to_pydict()
    types = {name: str(spark_type(found[f"a_{name}"].type, name)) for name in kept}
    assert types == {name: store.case.widens.get(name, ddl) for name, (ddl, _) in kept.items()}


@pytest.mark.duckdb_only("the other stores use the engine as one of these does", but="(delta|avro|sqlite)-spark")
def test_a_failed_write_leaves_the_old_data(store, lake):
    store.configure(select="id, if(id < 0, raise_error('bad row'), name) as name")
    lake.deliver({"id": [1, 2], "name": ["a", "b"]})
    lake.run()
    lake.deliver({"id": [*range(3, 3000), -1], "name": ["c"] * 2998})
    assert "bad row" in lake.failure()
    assert store.ids() == [1, 2]


@pytest.mark.duckdb_only("the other stores use the engine as one of these does", but="(delta|parquet|sqlite)-spark")
def test_a_mark_moves_with_its_data_and_neither_shows_before(store):
    store.configure()
    first, second = Mark("load", "one", {"offset": 1}), Mark("load", "two", {"offset": 2, "name": "é'\\"})
    with store.opened() as contents:
        assert contents.mark("load") is None
        store.stage(contents, [1]).publish(first)
    with store.opened() as contents:
        staged = store.stage(contents, [2, 3])
        assert contents.lake.engine.count(staged.after().read()) == len(store.after([1], [2, 3]))
        with store.opened() as meanwhile:
            assert (meanwhile.mark("load"), store.ids()) == (first, [1])
        staged.publish(second)
    with store.opened() as contents:
        assert (contents.mark("load"), contents.mark("other")) == (second, None)
    assert store.ids() == store.after([1], [2, 3])


@pytest.mark.duckdb_only("conflicts are found after the engine's work", but="delta-spark")
def test_of_two_writers_the_second_fails_cleanly(store):
    store.configure()
    for old, new in (([], [1]), ([1], [2])):
        with store.opened() as winner, store.opened() as loser:
            loser.mark("load")
            winning, losing = store.stage(winner, new), store.stage(loser, [9])
            winning.publish(Mark("load", f"winner {new}", new))
            with pytest.raises(WriteConflictError):
                losing.publish(Mark("load", "loser", [9]))
        assert store.ids() == store.after(old, new)
    with store.opened() as contents:
        assert contents.mark("load").cursor == [2]


@pytest.mark.duckdb_only("marks and versions come from metadata")
def test_provenance_is_published_with_rows_or_alone(store):
    store.configure()
    first = Mark("load", "one", provenance={"inputs": {"src": "a"}})
    second = Mark("load", "two", provenance={"inputs": {"src": "b" * 1_500_000}})
    with store.opened() as contents:
        assert contents.store.keeps_marks
        assert contents.is_empty()
        store.stage(contents, [1]).publish(first)
    with store.opened() as contents:
        assert contents.marks() == {"load": first}
        since = contents.tokens(contents.version() or (), exact=False)
        contents.publish_mark(second)
    with store.opened() as contents:
        contents.publish_mark(second._replace(run="with nothing new"))
    with store.opened() as contents, store.opened() as late:
        assert contents.marks() == late.marks() == {"load": second}
        assert not any(contents.changes(since)[:3])
        assert not contents.is_empty()
        assert contents.contradiction(second) is None
        store.stage(contents, [2]).publish(first)
        with pytest.raises(WriteConflictError):
            late.publish_mark(second._replace(cursor=1))
    with store.opened() as contents:
        assert contents.marks() == {"load": first}


@pytest.mark.duckdb_only("marks and versions come from metadata")
def test_a_write_is_a_change_in_its_preview_and_once_published(store):
    store.configure()
    with store.opened() as contents:
        store.stage(contents, [1]).publish(mark := Mark("load", "one", 1))
    with store.opened() as contents:
        is_versioned = contents.version() is not None
        assert is_versioned == (contents.store.type != "JdbcTableDataObject")
        since = contents.tokens(contents.version() or (), exact=False)
        expected = ([], [WHOLE], [], store.case.wraps) if is_versioned else ([], [], [], False)
        staged = store.stage(contents, [2])
        assert (staged.partitions(), staged.after().marks()) == ([], {"load": mark})
        assert staged.after().changes(since)[:4] == expected
        staged.publish(Mark("load", "two", 2))
    with store.opened() as contents:
        assert contents.changes(since)[:4] == expected


@pytest.mark.duckdb_only("test_spark.py shows that files stay on the cluster", but="(iceberg|sqlite)-spark")
@pytest.mark.slow
def test_rows_stream_in_bounded_memory(store, lake, monkeypatch):
    rows, width = 8000, 4000
    for name, size in {"millpond.engines.duckdb.engine._BATCH_ROWS": 200, **store.case.batch_sizes}.items():
        monkeypatch.setattr(name, size)
    monkeypatch.setitem(spark_options._DEFAULTS, "spark.sql.execution.arrow.maxRecordsPerBatch", "200")
    store.configure(select=f"id, repeat(name, {width}) as name")
    lake.deliver({"id": [0], "name": ["x"]})
    lake.run()
    store.ids()  # So that what it imports is not counted.
    lake.deliver({"id": range(1, rows + 1), "name": ["x"] * rows})
    with peak_memory() as peak:
        lake.run()
        found = store.table("count_if(id > 0), sum(if(id > 0, length(name), 0))")
    assert ordered(zip(*found.to_pydict().values(), strict=True)) == [(rows, rows * width)]
    assert peak[0] < rows * width / 2
