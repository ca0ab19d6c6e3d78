import json
from datetime import UTC, datetime

import pyarrow as pa
from deltalake import write_deltalake

SOURCE = "CREATE TABLE _Rows (k STRING, n INT, seen AS NOW()) LIKE `rows.jsonl`;\n"
TOTALS = "_Totals := SELECT k, SUM(n) AS n FROM _Rows GROUP BY k;\n"


def deliver(scripts, *rows):
    scripts.records("rows.jsonl", *({"k": k, "n": n} for k, n in rows))


def lines(scripts, folder):
    files = scripts.lake.files(folder).values()
    return sorted(tuple(json.loads(line).values())[:2] for content in files for line in content.splitlines())


def test_datagen(scripts):
    scripts.run("""
        CREATE TABLE G (id INT, die TINYINT, word STRING, wide BIGINT, place ROW<x DOUBLE>) WITH (
          'connector' = 'datagen', 'number-of-rows' = '600', 'fields.word.length' = '4',
          'fields.id.kind' = 'sequence', 'fields.id.start' = '5', 'fields.id.end' = '9999',
          'fields.die.min' = '1', 'fields.die.max' = '6');
    """)
    rows = scripts.rows("G")
    assert [row[0] for row in rows] == list(range(5, 605))
    assert all(70 < [row[1] for row in rows].count(face) < 130 for face in range(1, 7))
    assert {len(row[2]) for row in rows} == {4}
    assert scripts.run().rows("G") == rows


def test_csv_columns_go_by_position_unless_the_header_has_their_names(scripts):
    scripts.lake.write("a.csv", "Customer No,n\n007,1\n")
    scripts.lake.write("b.csv", "n,k\n1,007\n")
    table = "CREATE TABLE {0} (k STRING, n INT) WITH ('connector'='filesystem', 'format'='csv', 'path'='{1}/{0}.csv');"
    scripts.run(table.format("a", "${DATA_PATH}") + table.format("b", "${DATA_PATH}"))
    assert scripts.rows("a") == scripts.rows("b") == [("007", 1)]


def test_print_shows_each_row_once(scripts):
    def printed():
        return [line for line in scripts.lake.cli("run").out.splitlines() if line.startswith("row>")]

    scripts.write(SOURCE + "_Plain := SELECT k, n FROM _Rows; EXPORT _Plain TO print.row;")
    deliver(scripts, ("b", 1), ("a", 2))
    assert printed() == ['row> {"k":"b","n":1}', 'row> {"k":"a","n":2}']
    assert printed() == []
    deliver(scripts, ("b", 1), ("a", 2), ("a", 2))
    assert printed() == ['row> {"k":"a","n":2}']


def test_files_hold_the_table_and_nothing_of_others_is_deleted(scripts):
    sink = "CREATE TABLE Sink WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '{}') LIKE `*`;"
    scripts.write(sink.format("out/rows"), "sinks/rows.table.sql")
    scripts.write(sink.format("out/totals"), "sinks/totals.table.sql")
    scripts.write(SOURCE + TOTALS + "EXPORT _Rows TO sinks.rows; EXPORT _Totals TO sinks.totals;")
    deliver(scripts, ("a", 1))
    scripts.lake.run(1)
    deliver(scripts, ("a", 1), ("a", 2))
    scripts.lake.run(2)
    assert (lines(scripts, "out/rows"), lines(scripts, "out/totals")) == ([("a", 1), ("a", 2)], [("a", 3)])
    before = scripts.lake.files("out")
    scripts.lake.run(3)
    assert scripts.lake.files("out") == before
    scripts.records("out/totals/theirs.json", {"k": "z", "n": 0})
    deliver(scripts, ("a", 1), ("a", 2), ("a", 4))
    assert "it also holds rows from elsewhere" in scripts.lake.failure(4)
    assert lines(scripts, "out/totals") == [("a", 3), ("z", 0)]


def test_a_sink_that_is_also_read_is_written_first(scripts):
    deliver(scripts, ("a", 1))
    scripts.run(
        SOURCE
        + """CREATE TABLE Kept (n BIGINT, k STRING) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = 'out');
        INSERT INTO Kept SELECT n, k FROM _Rows;
        INSERT INTO Kept (k) VALUES ('only');
        NEXT_BATCH;
        Back := SELECT * FROM Kept ORDER BY k;"""
    )
    assert scripts.rows("Back") == [(1, "a"), (None, "only")]


def test_jdbc(scripts, sqlite, monkeypatch):
    sqlite.sql("create table names (k text, name text)")
    sqlite.sql("insert into names values ('a', 'Ada')")
    sqlite.sql("create table totals (k text primary key, n integer)")
    sqlite.sql("insert into totals values ('theirs', 0)")
    table = "WITH ('connector' = 'jdbc', 'url' = '${{SHOP_URL}}', 'table-name' = '{}');"
    scripts.write(
        SOURCE
        + TOTALS
        + f"CREATE TABLE _Names (k STRING, name STRING) {table.format('names')}"
        + f"CREATE TABLE Totals (k STRING, n INT, PRIMARY KEY (k) NOT ENFORCED) {table.format('totals')}"
        + "Named := SELECT x.name FROM _Rows r JOIN _Names FOR SYSTEM_TIME AS OF r.seen x ON x.k = r.k;"
        + "EXPORT _Totals TO Totals;"
    )
    deliver(scripts, ("a", 1), ("b", 2))
    monkeypatch.delenv("SHOP_URL", raising=False)
    assert {found.message for found in scripts.lake.project().check() if found.severity != "note"} == {
        "the environment variable SHOP_URL is not set"
    }
    assert "the environment variable SHOP_URL is not set" in scripts.lake.failure()
    monkeypatch.setenv("SHOP_URL", sqlite.url)
    assert scripts.run().rows("Named") == [("Ada",)]
    deliver(scripts, ("a", 1), ("a", 5), ("c", 3))
    scripts.run()
    assert sqlite.sql("select * from totals order by k") == [("a", 6), ("c", 3), ("theirs", 0)]


def test_iceberg(scripts):
    deliver(scripts, ("a", 1), ("a", 2))
    scripts.write(
        SOURCE
        + TOTALS
        + """CREATE TABLE _Ice (k STRING, n INT, PRIMARY KEY (k) NOT ENFORCED) WITH (
          'connector' = 'iceberg', 'catalog-type' = 'hadoop', 'catalog-name' = 'c', 'warehouse' = 'ice');
        EXPORT _Totals TO _Ice;
        Back := SELECT * FROM _Ice;"""
    )
    assert scripts.run().rows("Back") == [("a", 3)]
    deliver(scripts, ("a", 7))
    assert scripts.run().rows("Back") == [("a", 7)]
    assert (scripts.lake.root / "ice/default_database/_Ice/metadata").is_dir()


def test_kafka(scripts, kafka):
    address, producer = kafka

    def send(*records):
        for record in records:
            producer.produce("orders", json.dumps(record), partition=0, timestamp=1000)
        producer.flush()

    producer.list_topics("totals", timeout=30)
    options = f"'properties.bootstrap.servers' = '{address}', 'value.format' = 'json'"
    scripts.write(f"""
        CREATE TABLE Orders (k STRING, n INT, sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp')
          WITH ('connector' = 'kafka', 'topic' = 'orders', {options});
        CREATE TABLE _Small (k STRING, n INT, PRIMARY KEY (k) NOT ENFORCED)
          WITH ('connector' = 'upsert-kafka', 'topic' = 'totals', 'key.format' = 'json', {options});
        INSERT INTO _Small SELECT k, SUM(n) FROM Orders GROUP BY k HAVING SUM(n) < 10;
        Small := SELECT * FROM _Small ORDER BY k;
    """)
    send({"k": "a", "n": 1}, {"k": "b", "n": 2})
    assert scripts.run().rows("Orders")[0] == ("a", 1, datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC))
    send({"k": "a", "n": 3}, {"k": "b", "n": 20})
    assert scripts.run().rows("Small") == [("a", 4)]


def test_a_mutation_table_reads_its_log(scripts):
    scripts.run("""
        /*+insert(batch) */
        CREATE TABLE Likes (who STRING, stars INT, `at` TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
          liked AS stars > 3, PRIMARY KEY (who) NOT ENFORCED);
    """)
    assert scripts.rows("Likes") == []
    likes, now = scripts.script.mutations["Likes"], datetime.now(UTC)
    assert (likes.generated, likes.insert) == ({"at": "timestamp"}, "batch")
    rows = {"who": ["a", "a"], "stars": pa.array([1, 5], pa.int32()), "at": [now, now], "_arrival": [1, 2]}
    write_deltalake(scripts.lake.root / "warehouse" / likes.log, pa.table(rows))
    assert scripts.run().rows("Likes") == [("a", 5, now, True)]
