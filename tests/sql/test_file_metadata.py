"""`input_file_name()` and `_metadata`."""

import os
from datetime import UTC, datetime

import pytest
from scratch_project import ordered, tuples

import millpond

CSV = 'type = CsvFileDataObject, schema = "id int, v int"'
TABLE = "type = DeltaLakeTableDataObject, table.name = out"
APPEND = "saveModeOptions { type = SaveModeGenericOptions, saveMode = Append }"
NAMED = [(1, "a.csv"), (2, "a.csv"), (3, "b.csv")]
QUERIES = {
    "select id, _metadata.file_name from src": NAMED,
    "select * from src where _METADATA.file_name = 'b.csv'": [(3, 30)],
    "select s.* except (v), right(input_file_name(), 5) from src s": NAMED,
    "select _metadata.file_name, count(*) from src group by 1": [("a.csv", 2), ("b.csv", 1)],
    "select to_json(struct(*)) from src where input_file_name() like '%b.csv'": [('{"id":3,"v":30}',)],
    "select *, a._metadata.file_size, b._metadata.file_size from src a natural join src b where id = 3": [
        (3, 30, 10, 10)
    ],
    "select id, right(input_file_name(), 5) from src join range(9) using (id)": NAMED,
    "select *, right(input_file_name(), 5) from (select id from src union all select 0 from src where id = 3)": [
        (0, "b.csv"),
        *NAMED,
    ],
    "with src(n) as (select id from src) select *, right(input_file_name(), 5) from src where n in (table src)": NAMED,
    "from src |> where id > 0 |> select id, _metadata.file_name": NAMED,
    "select _metadata + 1 from (select 1 as _metadata)": [(2,)],
}


@pytest.fixture
def files(lake):
    lake.write("src/a.csv", "id,v\n1,10\n2,20\n")
    lake.write("src/b.csv", "id,v\n3,30\n")
    return lake


@pytest.mark.both_engines
def test_queries(files):
    files.one_action(source=CSV)
    path = files.root / "src/b.csv"
    os.utime(path, (1_700_000_000.25, 1_700_000_000.25))
    assert {query: ordered(tuples(files.query(query))) for query in QUERIES} == QUERIES
    [row] = files.query(
        "select input_file_name(), _metadata, length(_metadata.file_name) from src where id = 3"
    ).to_pylist()
    assert row == {
        "input_file_name()": path.as_uri(),
        "_metadata": {
            "file_path": path.as_uri(),
            "file_name": "b.csv",
            "file_size": 10,
            "file_modification_time": datetime.fromtimestamp(1_700_000_000.25, UTC),
        },
        "length(_metadata.file_name)": 5,
    }


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select input_file_name() from range(3)", "query:1:8.*no file to name"),
        ("select input_file_name() from (select max(id) from src)", "no file to name"),
        ("select _metadata.file_name from (select distinct id from src)", "query:1:8.*no file to name"),
        ("select input_file_name() from src a, src b", r"ambiguous.*a._metadata.file_path or b\."),
        ("select _metadata.file_nme from src", "query:1:18.*did you mean 'file_name'"),
        ("select input_file_name(), count(*) from src", "query:1:8.*GROUP BY"),
    ],
)
def test_mistakes(files, query, message):
    files.one_action(source=CSV)
    with pytest.raises(millpond.ProjectError, match=f"(?s){message}") as caught:
        files.sql(query)
    assert "_mp_" not in str(caught.value)


def test_check_refuses_it_for_a_table(lake):
    source = 'type = DeltaLakeTableDataObject, table.name = src, schemaMin = "id int"'
    lake.one_action(source=source, sql="select id, input_file_name() f from src")
    assert [error.message for error in lake.errors()] == ["input_file_name() has no file to name here"]


@pytest.mark.parametrize(
    "mode",
    [
        "",
        f"executionMode.type = DataObjectStateIncrementalMode, {APPEND}",
        f"executionMode {{ type = DataFrameIncrementalMode, compareCol = id }}, {APPEND}",
    ],
    ids=["derived", "new files", "cursor"],
)
def test_later_runs(files, mode):
    source = f'{CSV}, constraints = [{{ name = positive, expression = "v > 0" }}]'
    query = "select id, _metadata.file_name from src"
    files.one_action(f"type = CopyAction, {mode}", source=source, target=TABLE, sql=query)
    assert files.errors() == []
    files.run()
    files.write("src/c.csv", "id,v\n4,40\n")
    files.run()
    assert files.delta() == [*NAMED, (4, "c.csv")]
    files.write("src/c.csv", "id,v\n4,40\n5,50\n")
    files.write("src/d.csv", "id,v\n0,1\n")
    files.run()
    assert files.delta() == [(0, "d.csv"), *NAMED, (4, "c.csv"), (5, "c.csv")]


def test_touched_groups_keep_their_files(files):
    files.write("src/many.csv", "id,v\n" + "".join(f"{number},1\n" for number in range(10, 60)))
    query = "select id, array_join(array_sort(collect_list(_metadata.file_name)), ' ') names from src group by id"
    files.one_action(source=CSV, target=TABLE, sql=query)
    files.run()
    files.write("src/z.csv", "id,v\n3,31\n")
    files.run()
    assert files.delta(predicate="id < 10") == [(1, "a.csv"), (2, "a.csv"), (3, "b.csv z.csv")]


def test_a_row_that_comes_again_belongs_to_its_own_file(files):
    action = f"type = CopyAction, executionMode.type = DataObjectStateIncrementalMode, {APPEND}"
    files.one_action(action, source=CSV, target=TABLE, sql="select id, _metadata.file_name from src")
    files.run()
    files.write("src/b.csv", "id,v\n3,30\n4,40\n")
    files.write("src/c.csv", "id,v\n3,30\n")
    files.run()
    assert files.delta() == [*NAMED, (3, "c.csv"), (4, "b.csv")]


def test_after_a_quarantine_and_another_transformer(lake):
    lake.write("src/day=1/a.csv", "id,v\n1,10\n2,-20\n")
    lake.write("src/day=2/b.csv", "id,v\n3,30\n")
    lake.configure("""
        dataObjects.src {
          type = CsvFileDataObject, path = src, schema = "id int, v int, day int", partitions = [day]
          constraints = [{ name = positive, expression = "v > 0", quarantineId = bad }]
        }
        dataObjects.bad { type = DeltaLakeTableDataObject, path = bad, table.name = bad }
        dataObjects.out { type = DeltaLakeTableDataObject, path = out, table.name = out }
        actions.load {
          type = CopyAction, inputId = src, outputId = out
          transformers = [
            { type = SQLDfTransformer, code = "select id, day, _metadata.file_size from src" }
            { type = SQLDfTransformer, code = "select *, _metadata.file_name from %{inputViewName}" }
          ]
        }
    """)
    lake.run()
    assert lake.delta() == [(1, 1, 16, "a.csv"), (3, 2, 10, "b.csv")]
