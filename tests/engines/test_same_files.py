"""Both engines read the same rows from a file, and write files that are interchangeable."""

import gzip
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import millpond
from millpond import sql
from millpond.engines import CsvDialect, WriteOptions
from millpond.engines.choice import EngineChoice


@pytest.fixture(scope="module")
def engines(spark_remote, tmp_path_factory):
    root = tmp_path_factory.mktemp("engines")
    (root / "lake.conf").write_text('global.spark-options { "spark.sql.session.timeZone" = Europe/Zurich }')
    site, now = millpond.load(root).workspace, datetime.now(UTC)
    with site.lake(now, EngineChoice()) as embedded, site.lake(now, EngineChoice("spark", spark_remote)) as cluster:
        yield embedded.engine, cluster.engine


def files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return [str(folder / name) for name in contents]


def agreed(engines, read):
    on_duckdb, on_spark = (sorted(engine.rows(read(engine)), key=repr) for engine in engines)
    assert on_spark == on_duckdb
    return on_spark


@pytest.fixture
def on_the_cluster(engines, monkeypatch):
    """Fails the test if the Spark engine has DuckDB read a file for it."""
    monkeypatch.setattr(engines[1], "spread", lambda *_: pytest.fail("rows passed through DuckDB"))


def test_csv(engines, tmp_path, on_the_cluster):
    paths = files(
        tmp_path,
        {
            "_plain.csv": 'a,b\n x ,""\n\n,#\n5" pipe,\\',
            "crlf [1] {x}*.csv": '\ufeff"a",b\r\n"x\r\ny\nz","say ""no"""\r\n,\r\n',
            "p=50% +;'/#?.csv": 'a,b\n"x\r\ny","\n"\n12",NA\n',
            "zürich: 1.csv.gz": "a,b\nü,2\n",
            "header.csv": "a,b",
        },
    )
    assert agreed(engines, lambda engine: engine.read_csv(paths, ["a", "b.c"], CsvDialect(), numbered=True)) == [
        (" x ", "", 0),
        ('12"', "NA", 2),
        ('5" pipe', "\\", 0),
        ("x\r\ny", "\n", 2),
        ("x\r\ny\nz", 'say "no"', 1),
        ("ü", "2", 3),
        (None, "#", 0),
        (None, None, 1),
    ]


def test_csv_that_spark_would_misread(engines, tmp_path):
    paths = files(tmp_path, {"a.csv": "NA\n", "b.csv": '"NA"\n', "c.csv": " \n", "d.csv": '\n"x\ry"\n'})
    dialect = CsvDialect(header=False, null="NA")
    found = agreed(engines, lambda engine: engine.read_csv(paths, ["a"], dialect, numbered=True))
    assert found == [(" ", 2), ("NA", 1), ("x\ry", 3), (None, 0), (None, 3)]


@pytest.mark.parametrize(
    "content",
    ["1,2\n3\n", '"x\ny",2\n1,2,3\n', '12",x\n1,"open\n2,3\n', '1,"\n"\n2,"\n', b"1,Z\xfcrich\n"],
    ids=["short", "long", "unclosed", "unclosed at a line's end", "not UTF-8"],
)
def test_a_malformed_row_fails_even_if_no_column_is_needed(engines, tmp_path, content):
    spark = engines[1]
    with pytest.raises(millpond.MillpondError, match="CSV"):
        spark.count(spark.read_csv(files(tmp_path, {"a.csv": content}), ["a", "b"], CsvDialect(header=False)))


SHAPE = sql.parse_schema("a string, o struct<n:array<string>>, m map<string,string>")


def test_json(engines, tmp_path, on_the_cluster):
    paths = files(
        tmp_path,
        {
            "lines.json.gz": '{"a":"}{","o":{"n":[0.0005,12345678.5,1e21,1e-7,true]}}\n\n{"a":{"x": 1}}\n{"a":null}\n',
            "array.json": '\n[{"a":"é\\n\\""},\n {"m":{"k":10000000.0}}]\n',
            "objects.json": '{\n "a": "1"\n}\n{\n "a": "2", "other": {}\n}',
        },
    )
    found = agreed(engines, lambda engine: engine.read_json(paths, SHAPE, numbered=True))
    assert len(found) == 7
    assert ("}{", {"n": ["0.0005", "12345678.5", "1e+21", "1e-07", "true"]}, None, 0) in found


def test_json_that_spark_would_misread(engines, tmp_path):
    paths = files(
        tmp_path,
        {"a.json": '{"o":{"N":["x"]}}', "b.json": '{"a":NaN}', "c.json": '{"a":"1.0E7"}', "d.json": '{"a":"2",}'},
    )
    found = agreed(engines, lambda engine: engine.read_json(paths, SHAPE))
    assert found == [("1.0E7", None, None), ("2", None, None), ("NaN", None, None), (None, {"n": ["x"]}, None)]


@pytest.mark.parametrize(
    "content", ['{"a":1}\n{"a":', '[{"a":1}]} x', '{"a":1} {"a":2} x}', '{"a":1}\n{"o":5}\n', "{'a':1}"]
)
def test_malformed_json_is_named(engines, tmp_path, content):
    spark = engines[1]
    with pytest.raises(millpond.MillpondError, match=r"bad\.json"):
        spark.count(spark.read_json(files(tmp_path, {"bad.json": content}), SHAPE))


def parquet(folder, *tables):
    paths = [str(folder / f"[{number}] %20+.parquet") for number in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        pq.write_table(pa.table(table), path)
    return paths


def test_parquet_types_widen(engines, tmp_path, on_the_cluster):
    twice = datetime(2024, 10, 27, 1, 30, 0, 1)  # In UTC, the second 02:30 of that night in Zurich.
    narrow = {
        "N": pa.array([2**32 - 1], pa.uint32()),
        "f": pa.array([0.5], pa.float32()),
        "s": pa.array([[{"X": 1}]], pa.list_(pa.struct([("X", pa.int8())]))),
        "t": pa.array([twice], pa.timestamp("ns")),
        "z": pa.array([twice], pa.timestamp("ns", "UTC")),
    }
    wide = {"n": [Decimal("1.25")], "s": [[{"y": "b"}, None]], "t": pa.array([1000], pa.timestamp("ms"))}
    paths = parquet(tmp_path, narrow, wide, {"other": [1]}, {"other": [2]})
    schema = sql.parse_schema(
        "n decimal(22,2), f double, s array<struct<x:bigint,y:string>>, t timestamp_ntz, z timestamp"
    )
    on_duckdb, on_spark = (
        engine.to_arrow(engine.read_parquet(paths, schema, numbered=True)).read_all().sort_by("_mp_file")
        for engine in engines
    )
    assert on_spark == on_duckdb
    assert on_spark["t"].to_pylist() == [twice, datetime(1970, 1, 1, 0, 0, 1), None, None]


def test_parquet_types_that_spark_lacks(engines, tmp_path):
    id_ = uuid.UUID(int=1)
    paths = parquet(tmp_path, {"u": ["text"]}, {"u": pa.array([id_.bytes], pa.uuid()), "t": [time(1, 2)]})
    found = agreed(engines, lambda engine: engine.read_parquet(paths, sql.parse_schema("u string, t string")))
    assert found == [(str(id_), "01:02:00"), ("text", None)]


def written(engine, table, folder, output):
    folder.mkdir()
    return engine.write(engine.from_arrow(pa.table(table)), folder, output)


def test_statistics_and_values(engines, tmp_path):
    table = {
        "nested": [{"a": [1], "b": "x"}, None],
        "i": [-(2**63), None],
        "small": [Decimal("-1.5"), Decimal("2.5")],
        "big": [Decimal("-" + "9" * 36 + ".01"), Decimal("0.02")],
        "text": ["z", "ü"],
        "day": [date(1, 1, 1), date(1582, 10, 10)],
        "time": [datetime(1000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)],
        "local": [datetime(2024, 1, 1, 0, 0, 0, 999), None],
        "d": [1.5, -2.0],
        "none": pa.array([None, None], pa.int32()),
    }
    [ours], [theirs] = (
        written(e, table, tmp_path / str(n), WriteOptions(one_file=True)) for n, e in enumerate(engines)
    )
    assert pq.read_table(theirs.path).to_pydict() == pa.table(table).to_pydict()
    assert theirs.rows == 2
    assert theirs.statistics == {name: found for name, found in ours.statistics.items() if name != "nested"}
    assert list((tmp_path / "1").iterdir()) == [theirs.path]
    [with_nan] = written(engines[1], {"d": [1.0, float("nan"), 2.0]}, tmp_path / "nan", WriteOptions())
    assert with_nan.statistics == {"d": (None, None, 0)}


@pytest.mark.parametrize(
    ("table", "output"),
    [
        ({'a,"b"': ["", None, " x ", "NA", 'a;"\r\n', "#\\"]}, WriteOptions("csv", dialect=CsvDialect(";", null="NA"))),
        ({"a": [None, "1"]}, WriteOptions("csv", compression="gzip", one_file=True)),
        ({"a": pa.array([], pa.string())}, WriteOptions("csv", one_file=True)),
        ({"v": list("123456"), "p q": ["a b+c", "ü/=%41", None, "~*:", "_", "_"]}, WriteOptions("csv", ["p q"])),
        ({"a": [1, None], "s": [{"b": ['ü"\n']}, None], "p": ["x", "x"]}, WriteOptions("json", ["p"])),
    ],
    ids=["quoting", "a lone null", "no rows", "partitions", "json"],
)
def test_text_files_are_the_same(engines, tmp_path, table, output):
    def contents(engine, folder):
        paths = [file.path for file in written(engine, table, folder, output)]
        assert sorted(paths) == sorted(path for path in folder.rglob("*") if path.is_file())
        read = gzip.decompress if output.compression else bytes
        return sorted((path.parent.relative_to(folder), path.suffixes, read(path.read_bytes())) for path in paths)

    assert contents(engines[1], tmp_path / "spark") == contents(engines[0], tmp_path / "duckdb")


def test_one_file_keeps_the_order(engines, tmp_path):
    spark = engines[1]
    rows = spark.sql("select cast(id as string) as n from range(0, 4, 1, 3) order by id desc", {})
    [file] = spark.write(rows, tmp_path, WriteOptions("csv", one_file=True))
    assert (file.path.read_text(), file.rows) == ("n\n3\n2\n1\n0\n", 4)


def test_each_of_several_csv_files_has_the_header(engines, tmp_path):
    spark = engines[1]
    rows = spark.sql("select cast(id as string) as n from range(0, 2, 1, 3)", {})
    assert [file.path.read_text() for file in spark.write(rows, tmp_path, WriteOptions("csv"))] == ["n\n0\n", "n\n1\n"]


def test_python_functions_see_the_same_values(engines):
    def call(engine):
        engine.register_function("Spell", lambda *values: repr([str(v) for v in values]), sql.parse_type("string"))
        engine.register_function("half", lambda n: n / 2, sql.parse_type("int"))
        with pytest.raises(millpond.MillpondError, match=r"error: the function half failed: ValueError: 1.5 is not a"):
            engine.rows(engine.sql("select half(3)", {}))
        arguments = "n, 1.50, map('k', array(1)), named_struct('a', date '2024-01-02'), timestamp '2024-01-02 03:04:05'"
        return engine.sql(f"select spell({arguments}), half(4) from values (1), (null) t(n)", {})

    rest = ["1.50", "{'k': [1]}", "{'a': datetime.date(2024, 1, 2)}", "2024-01-02 03:04:05+01:00"]
    assert agreed(engines, call) == [(repr(["1", *rest]), 2), (repr(["None", *rest]), 2)]


def test_pyspark_code_works_on_frames(engines):
    from pyspark.sql import functions

    spark = engines[1]
    rows = spark.to_dataframe(spark.from_arrow(pa.table({"n": [1, 2]})))
    result = spark.from_dataframe(rows.agg(functions.sum("n").alias("total")))
    assert spark.rows(spark.sql("select total + 1 from result", {"result": result})) == [(4,)]
