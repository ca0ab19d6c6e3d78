from datetime import timedelta

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform
from scratch_project import END, day, ordered, tuples

TABLE = "type = IcebergTableDataObject, table { name = out, primaryKey = [id] }"


def as_others_see_it(lake):
    return StaticTable.from_metadata(str(lake.root / "out"))


def rows(lake):
    return ordered(tuples(as_others_see_it(lake).scan().to_arrow()))


def test_a_history_leaves_closed_versions_in_their_files(lake):
    lake.one_action("type = HistorizeAction", target=TABLE)
    files = []
    for number, value in enumerate("abc"):
        lake.deliver({"id": [1, None], "v": [value, "x"]})
        lake.run(number)
        files.append({task.file.file_path for task in as_others_see_it(lake).scan().plan_files()})
    ends = [day(number) - timedelta(milliseconds=1) for number in (1, 2)]
    expected = [(None, "x", day(0), END), (1, "a", day(0), ends[0]), (1, "b", day(1), ends[1]), (1, "c", day(2), END)]
    assert (rows(lake), len(files[1] & files[2])) == (expected, 1)


def test_an_overwrite_replaces_the_partitions_that_it_has_rows_for(lake):
    lake.one_action(target=f"{TABLE}, partitions = [city], historyRetentionPeriod = 0")
    lake.deliver({"id": [1, 2, 3], "city": ["New York", "a/b=%", None]})
    lake.run()
    lake.deliver({"id": [4, 5], "city": ["a/b=%", None]})
    lake.run()
    assert rows(lake) == lake.sql("select * from out") == [(1, "New York"), (4, "a/b=%"), (5, None)]
    assert (len(as_others_see_it(lake).snapshots()), len(lake.files("out/data"))) == (1, 3)


def test_schema_evolution(lake):
    lake.one_action(target=f"{TABLE}, saveMode = Merge, allowSchemaEvolution = true, allowMissingColumns = [old]")
    lake.deliver({"id": pa.array([1, 2], pa.int32()), "old": ["x", "y"]})
    lake.run()
    lake.deliver({"id": [2, 2**40], "new": [{"a": 1}, None]})
    lake.run()
    assert lake.sql("select id, old, new.a from out where id != 2") == [(1, "x", None), (2**40, None, None)]
    lake.one_action(target=f"{TABLE}, allowSchemaEvolution = true")
    lake.deliver({"name": ["z"], "id": ["one"]})
    lake.run()
    assert lake.sql("select id, name from out") == [("one", "z")]


def test_another_tools_table_is_read_by_field_id_incrementally_and_merged_into(lake):
    catalog = SqlCatalog("default", uri=f"sqlite:///{lake.root}/c.db", warehouse=f"file://{lake.root}/w")
    catalog.create_namespace("shop")
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("v", pa.string())])
    source, target = (catalog.create_table(f"shop.{name}", schema) for name in ("src", "out"))
    source.append(pa.table({"id": [1, 2], "v": ["a", "b"]}, schema))
    with target.update_spec() as spec:
        spec.add_field("id", BucketTransform(2))
    for table in (source, target):
        with table.update_schema() as update:
            update.rename_column("v", "name")
    lake.configure(f"""
        connections.ice {{ type = IcebergTableConnection, db = shop }}
        connections.ice.catalogOptions.uri = "sqlite:///{lake.root}/c.db"
        table {{ type = IcebergTableDataObject, connectionId = ice }}
        dataObjects.src = ${{table}} {{ table.name = src }}
        dataObjects.out = ${{table}} {{ table {{ name = out, primaryKey = [id] }}, saveMode = Merge }}
        actions.load {{ type = CopyAction, inputId = src, outputId = out }}
        actions.load.executionMode.type = DataObjectStateIncrementalMode
    """)
    lake.run()
    source.overwrite(pa.table({"id": [1, 2], "name": ["a", "c"]}, source.schema().as_arrow()))
    assert lake.run().actions["load"].metrics["read"] == 1
    assert lake.run().actions["load"].state == "skipped"
    assert ordered(tuples(target.refresh().scan().to_arrow())) == [(1, "a"), (2, "c")]


def test_a_folder_with_other_files_is_left_alone(lake):
    lake.one_action(target=TABLE)
    lake.deliver({"id": [1]})
    lake.write("out/notes.txt", "mine")
    assert "holds other files" in lake.failure()
    assert list(lake.files("out")) == ["notes.txt"]
