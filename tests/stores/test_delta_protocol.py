"""Tables as other engines write them, whose logs the tests spell out, and what our commits must keep of them."""

import json
import os
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from millpond.stores.files.disks.local import LocalDisk
from millpond.stores.tables.delta.maintenance import upkeep

TABLE = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
APPENDING = f"{TABLE}, saveMode = Append"
MERGING = f"{TABLE}, saveMode = Merge"
only_logs = pytest.mark.duckdb_only("it is about the log, which no engine reads")


def field(name, type_, **metadata):
    return {"name": name, "type": type_, "nullable": True, "metadata": metadata}


def mapped(name, type_, id_):
    return field(name, type_, **{"delta.columnMapping.id": id_, "delta.columnMapping.physicalName": f"col-{id_}"})


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def features(readers, writers=()):
    lists = {"readerFeatures": list(readers), "writerFeatures": [*readers, *writers]}
    return {"minReaderVersion": 3, "minWriterVersion": 7, **lists}


def foreign_table(lake, fields, files=(), *, protocol=None, partitions=(), properties=None, extra=()):
    """Each file is its path in the log, its rows and more fields of its action."""
    metadata = {
        "id": "7d1c4b1e-0000-4000-8000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct(*fields)),
        "partitionColumns": list(partitions),
        "configuration": properties or {},
    }
    actions = [*extra, {"protocol": protocol or {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}]
    for name, rows, more in files:
        path = lake.write(f"out/{name.replace('%20', ' ')}", b"")
        pq.write_table(rows := pa.table(rows), path)
        add = {"path": name, "partitionValues": {}, "size": path.stat().st_size, "modificationTime": 1}
        actions.append({"add": {**add, "dataChange": True, "stats": json.dumps({"numRecords": len(rows)}), **more}})
    lake.write(f"out/_delta_log/{0:020}.json", "\n".join(map(json.dumps, actions)))


def logged(lake, version, kind):
    lines = (lake.root / f"out/_delta_log/{version:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def from_checkpoint_only(lake):
    log = lake.root / "out/_delta_log"
    last = max(log.glob("*.checkpoint.parquet")).name[:20]
    for path in log.glob("0*"):
        if path.name[:20] < last:
            path.unlink()


@only_logs
@pytest.mark.parametrize(("folder", "value"), [("Zürich", "Zürich"), ("a%20b+c", "a b+c"), ("(1),x", "(1),x")])
def test_a_removal_spells_the_path_as_its_addition_did(lake, monkeypatch, folder, value):
    monkeypatch.setattr(upkeep, "FILES_TO_COMPACT", 3)
    files = [(f"c={folder}/{n}.parquet", {"id": [n]}, {"partitionValues": {"c": value}}) for n in (1, 2)]
    foreign_table(lake, [field("id", "long"), field("c", "string")], files, partitions=["c"])
    lake.one_action(target=f"{APPENDING}, partitions = [c]")
    lake.deliver({"id": [3], "c": [value]})
    lake.run()
    assert {name for name, *_ in files} < {action["path"] for action in logged(lake, 2, "remove")}
    assert lake.delta() == lake.sql("from out select *") == [(1, value), (2, value), (3, value)]


@only_logs
def test_columns_features_and_rows_come_in_one_commit(lake):
    foreign_table(lake, [field("id", "long")], protocol={"minReaderVersion": 1, "minWriterVersion": 3})
    lake.one_action(target=f"{APPENDING}, allowSchemaEvolution = true")
    lake.deliver({"id": [1], "seen": [datetime(2024, 1, 1)]})
    lake.run()
    [protocol] = logged(lake, 1, "protocol")
    assert protocol["writerFeatures"] == ["appendOnly", "checkConstraints", "invariants", "timestampNtz"]
    assert (lake.version(), lake.delta()) == (1, [(1, datetime(2024, 1, 1))])
    assert logged(lake, 1, "txn")[0]["lastUpdated"] == logged(lake, 1, "commitInfo")[0]["timestamp"]


@only_logs
@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (features(["catalogManaged"]), "cannot read the Delta table 'out': it needs the feature catalogManaged"),
        ({"minReaderVersion": 4, "minWriterVersion": 7}, "it needs reader version 4"),
        (features([], ["icebergCompatV2"]), "it has the feature icebergCompatV2, which the write would break"),
    ],
)
def test_an_unknown_feature_is_refused(lake, protocol, message):
    foreign_table(lake, [field("id", "long")], protocol=protocol)
    lake.one_action()
    lake.deliver({"id": [1]})
    assert message in lake.failure()


@pytest.mark.parametrize(
    ("type_", "text", "expected"),
    [
        ("timestamp", "2024-01-01 01:00:00", datetime(2024, 1, 1, tzinfo=UTC)),
        ("timestamp", "2024-01-01 00:00:00.000000", datetime(2024, 1, 1, tzinfo=UTC)),
        ("timestamp", "2024-01-01T00:00:00.000000Z", datetime(2024, 1, 1, tzinfo=UTC)),
        ("binary", "ab", b"ab"),
        ("integer", "", None),
    ],
)
@pytest.mark.duckdb_only("the values are parsed before any engine sees them", but="binary")
def test_partition_values_of_other_writers(lake, type_, text, expected):
    files = [("a.parquet", {"id": [1]}, {"partitionValues": {"p": text}})]
    foreign_table(lake, [field("id", "long"), field("p", type_)], files, partitions=["p"])
    lake.one_action()
    lake.configure('global.sparkOptions { "spark.sql.session.timeZone" = "Europe/Zurich" }', "zone.conf")
    assert lake.query("select p from out")["p"].to_pylist() == [expected]


@pytest.mark.duckdb_only("the values are parsed before any engine sees them")
def test_a_timestamp_partition_of_spark_needs_its_zone(lake):
    files = [("a.parquet", {"id": [1]}, {"partitionValues": {"p": "2024-01-01 01:00:00"}})]
    info = {"commitInfo": {"engineInfo": "Apache-Spark/3.5.1 Delta-Lake/3.2.0"}}
    foreign_table(lake, [field("id", "long"), field("p", "timestamp")], files, partitions=["p"], extra=[info])
    lake.one_action()
    refused = lake.cli("sql", "select p from out").err
    assert "Spark has logged the partition '2024-01-01 01:00:00' of 'out' without saying in which time zone" in refused
    lake.configure(refused.partition("as in ")[2], "zone.conf")
    assert lake.query("select p from out")["p"].to_pylist() == [datetime(2024, 1, 1, 1, tzinfo=UTC)]


def invariant(text):
    return {"delta.invariants": json.dumps({"expression": {"expression": text}})}


def declared(text):
    return {"__CHAR_VARCHAR_TYPE_STRING": text}


TEXTS = {"type": "array", "elementType": "string", "containsNull": True}


@pytest.mark.duckdb_only("the rules are trees that both engines run", but="nested")
@pytest.mark.parametrize(
    ("column", "good", "bad", "rule"),
    [
        (field("v", struct(field("a", "long", **invariant("v.a > 0")))), {"a": 1}, {"a": 0}, "the invariant (v.a > 0)"),
        (field("v", "string", **declared("varchar(2)")), "üö", "abc", "the length of 2 for 'v'"),
        (
            field("v", struct(field("a", TEXTS)), **declared("struct<a:array<char(1)>>")),
            {"a": ["x"]},
            {"a": ["x", "yz"]},
            "the length of 1 for 'v.a.element'",
        ),
        (field("v", "long", **{"delta.generationExpression": "id * 2"}), 2, 3, "the generated column 'v' (id * 2)"),
    ],
    ids=["invariant", "varchar", "nested char", "generated"],
)
def test_rules_on_columns_are_enforced(lake, column, good, bad, rule):
    foreign_table(lake, [field("id", "long"), column], protocol={"minReaderVersion": 1, "minWriterVersion": 4})
    lake.one_action(target=APPENDING)
    lake.deliver({"id": [1, 1], "v": [good, bad]})
    assert f"{rule} of the table 'out' fails for 1 row" in lake.failure()
    lake.deliver({"id": [1], "v": [good]})
    lake.run()
    assert lake.delta(columns=["v"]) == [(good,)]


def test_files_from_before_a_type_was_widened(lake):
    old = {"id": pa.array([1], pa.int32()), "at": [date(2024, 1, 2)], "x": pa.array([0.5], pa.float32())}
    fields = [field("id", "long"), field("at", "timestamp_ntz"), field("x", "double")]
    foreign_table(lake, fields, [("a.parquet", old, {})], protocol=features(["typeWidening", "timestampNtz"]))
    lake.one_action(target=MERGING)
    lake.deliver({"id": [2**40], "at": [datetime(2024, 1, 3, 4)], "x": [0.1]})
    lake.run()
    rows = [tuple(row.values()) for row in lake.query("select * from out order by id").to_pylist()]
    assert rows == [(1, datetime(2024, 1, 2), 0.5), (2**40, datetime(2024, 1, 3, 4), 0.1)]


@only_logs
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", None, "the table of 'out' lacks its data file a.parquet"),
        (f"_delta_log/{1:020}.json", '{"add": {"pa', "00001.json is damaged"),
        (f"_delta_log/{2:020}.json", "", "00001.json is gone"),
        (f"_delta_log/{0:020}.checkpoint.parquet", "PAR1", "checkpoint.parquet is damaged"),
    ],
)
def test_a_damaged_table_is_named(lake, name, content, message):
    foreign_table(lake, [field("id", "long")], [("a.parquet", {"id": [1]}, {})])
    lake.one_action()
    if content is None:
        (lake.root / "out" / name).unlink()
    else:
        lake.write(f"out/{name}", content)
    result = lake.cli("sql", "select * from out")
    assert result.status
    assert message in result.err


@pytest.mark.parametrize("mode", ["name", "id"])
def test_a_table_with_column_mapping_is_written(lake, mode):
    points = {"type": "array", "elementType": struct(mapped("x", "long", 4)), "containsNull": True}
    fields = [mapped("id", "long", 1), mapped("the city", "string", 2), mapped("points", points, 3)]
    properties = {"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "7"}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    foreign_table(lake, fields, protocol=protocol, partitions=["the city"], properties=properties)
    lake.one_action(target=f'{MERGING}, partitions = ["the city"], allowSchemaEvolution = true')
    lake.deliver({"id": [1, 2], "the city": ["a", "a"], "points": [[{"x": 1}], None]})
    lake.run()
    lake.deliver({"id": [2], "the city": ["b"], "points": [[{"x": 2}]], "note": ["n"]})
    lake.run()
    assert lake.delta() == lake.sql("select * from out") == [(1, "a", [{"x": 1}], None), (2, "b", [{"x": 2}], "n")]
    assert logged(lake, 2, "metaData")[0]["configuration"]["delta.columnMapping.maxColumnId"] == "8"
    [add] = [action for action in logged(lake, 2, "add") if action["partitionValues"] == {"col-2": "b"}]
    assert json.loads(add["stats"])["minValues"]["col-1"] == 2
    key, listed, note = pq.read_schema(lake.root / "out" / add["path"])
    ids = [one.metadata[b"PARQUET:field_id"] for one in (key, listed, listed.type.value_type[0], note)]
    assert ids == [b"1", b"3", b"4", b"8"]


def test_mapping_by_id_passes_over_the_names_in_files(lake):
    def file(name, *columns):
        schema = pa.schema(pa.field(text, pa.int64(), metadata={"PARQUET:field_id": id_}) for text, id_, _ in columns)
        return name, pa.table([[value] for *_, value in columns], schema=schema), {}

    files = [
        file("a.parquet", ("one", "1", 1), ("two", "2", 10)),
        file("b.parquet", ("two", "1", 2), ("col-2", "9", 5)),
    ]
    properties = {"delta.columnMapping.mode": "id", "delta.columnMapping.maxColumnId": "9"}
    fields = [mapped("id", "long", 1), mapped("n", "long", 2)]
    foreign_table(lake, fields, files, protocol=features(["columnMapping"]), properties=properties)
    lake.one_action(target=MERGING)
    assert lake.sql("select * from out") == [(1, 10), (2, None)]
    lake.deliver({"id": [2], "n": [20]})
    lake.run()
    assert [action["path"] for action in logged(lake, 1, "remove")] == ["b.parquet"]
    assert lake.sql("select * from out") == [(1, 10), (2, 20)]


@only_logs
def test_a_new_table_gets_the_protocol_that_its_options_need(lake):
    lake.one_action(target=f'{TABLE}, options {{ "delta.columnMapping.mode" = name }}')
    lake.deliver({"id": [1], "a b": [{"c": 2}]})
    lake.run()
    assert logged(lake, 0, "protocol") == [{"minReaderVersion": 2, "minWriterVersion": 5}]
    assert lake.delta() == [(1, {"c": 2})]
    lake.one_action(target=f'{TABLE}, options {{ "delta.apendOnly" = true, "delta.checkpointInterval" = often }}')
    assert [found.hint or found.message for found in lake.errors()] == [
        "did you mean 'delta.appendOnly'?",
        "delta.checkpointInterval should be a whole number",
    ]


@only_logs
def test_a_table_with_the_defaults_of_databricks(lake):
    properties = {
        **dict.fromkeys(["delta.enableDeletionVectors", "delta.enableRowTracking"], "true"),
        **dict.fromkeys(["delta.enableInCommitTimestamps", "delta.checkpoint.writeStatsAsStruct"], "true"),
        "delta.checkpoint.writeStatsAsJson": "false",
        "delta.checkpointInterval": "1",
        "delta.rowTracking.materializedRowIdColumnName": "_row-id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-version",
    }
    writers = ["appendOnly", "invariants", "domainMetadata", "rowTracking", "inCommitTimestamp"]
    later = 4 * 10**12
    domain = {"domain": "delta.rowTracking", "configuration": '{"rowIdHighWaterMark":19}', "removed": False}
    rows = {"id": range(10), "n": [0] * 10, "_row-id": [None] * 10}
    foreign_table(
        lake,
        [field("id", "long"), field("n", "long")],
        [("xy/a.parquet", rows, {"baseRowId": 10, "defaultRowCommitVersion": 0, "tags": {"INSERTION_TIME": "1"}})],
        protocol=features(["deletionVectors", "v2Checkpoint"], writers),
        properties=properties,
        extra=[{"commitInfo": {"inCommitTimestamp": later}}, {"domainMetadata": domain}],
    )
    lake.one_action(target=MERGING)
    for number in (1, 2):
        lake.deliver({"id": [number], "n": [number]})
        lake.run()
        from_checkpoint_only(lake)
    assert lake.delta() == lake.sql("select * from out") == [(n, n if n in (1, 2) else 0) for n in range(10)]
    assert logged(lake, 2, "commitInfo")[0]["inCommitTimestamp"] == later + 2
    marked, new = logged(lake, 2, "add")
    assert (marked["baseRowId"], marked["tags"], new["baseRowId"]) == (10, {"INSERTION_TIME": "1"}, 21)
    assert json.loads(marked["stats"]).items() >= {"numRecords": 10, "tightBounds": False}.items()
    assert json.loads(logged(lake, 2, "domainMetadata")[0]["configuration"]) == {"rowIdHighWaterMark": 21}
    add = pq.read_schema(lake.root / f"out/_delta_log/{2:020}.checkpoint.parquet").field("add").type
    assert {"stats", "stats_parsed"} & {one.name for one in add} == {"stats_parsed"}


@only_logs
def test_a_checkpoint_with_sidecars(lake):
    foreign_table(lake, [field("id", "long")], [("a.parquet", {"id": [1]}, {})], protocol=features(["v2Checkpoint"]))
    log = lake.root / "out/_delta_log"
    DeltaTable(log.parent).create_checkpoint()
    [classic] = log.glob("*.checkpoint*.parquet")
    pq.write_table(pq.read_table(classic, columns=["add"]), lake.write("out/_delta_log/_sidecars/s.parquet", b""))
    actions = [{kind: logged(lake, 0, kind)[0]} for kind in ("protocol", "metaData")]
    actions += [{"checkpointMetadata": {"version": 0}}, {"sidecar": {"path": "s.parquet"}}]
    for path in log.glob("0*"):
        path.unlink()
    name = f"{0:020}.checkpoint.80a00000-0000-4000-8000-000000000000.json"
    (log / name).write_text("\n".join(map(json.dumps, actions)))
    lake.one_action()
    assert lake.sql("select * from out") == [(1,)]


@only_logs
def test_a_commit_whose_reply_was_lost_counts_once(lake, monkeypatch):
    create = LocalDisk.create
    monkeypatch.setattr(LocalDisk, "create", lambda *given: (create(*given), create(*given)))
    lake.one_action(target=APPENDING)
    lake.deliver({"id": [1]})
    lake.run()
    assert lake.delta() == [(1,)]


@only_logs
def test_data_is_synced_before_its_commit_and_that_before_the_source_goes(lake, monkeypatch):
    write_deltalake(lake.root / "out", pa.table({"id": [0], "p": ["a"]}), partition_by=["p"])
    lake.one_action(
        "type = CopyAction, executionMode.type = FileIncrementalMoveMode", target=f"{APPENDING}, partitions = [p]"
    )
    lake.deliver({"id": [1], "p": ["b"]})
    commit = lake.root / f"out/_delta_log/{1:020}.json"
    early = set()
    late = set()

    def note(descriptor):
        if (lake.root / "src/rows.parquet").exists():
            (late if commit.exists() else early).add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    lake.run()
    data = Path(lake.root, "out", logged(lake, 1, "add")[0]["path"])
    marks = lake.root / f"out/_millpond/{logged(lake, 1, 'txn')[0]['version']}.json"
    assert {path.stat().st_ino for path in (data, data.parent, lake.root / "out", marks, marks.parent, commit)} <= early
    assert commit.parent.stat().st_ino in late
    assert not (lake.root / "src/rows.parquet").exists()
