"""A source whose columns change, and what `run` and `check` make of it."""

import json
import shutil

import pytest

import millpond

SOURCE = """
import json, pathlib

class Rows:
    def read(self, context):
        return json.loads((pathlib.Path(__file__).parent / "rows.txt").read_text())
"""
TABLES = {
    "delta": "type = DeltaLakeTableDataObject, path = t",
    "hive": "type = HiveTableDataObject, path = t",
    "sqlite": "type = JdbcTableDataObject, connectionId = db",
}
WRITES = {
    "append": ("CopyAction", "saveMode = Append"),
    "merge": ("CopyAction", "saveMode = Merge"),
    "upsert": ("DeduplicateAction", ""),
    "history": ("HistorizeAction, closeMissing = false", ""),
}


def deliver(lake, row):
    lake.write("src.py", SOURCE)
    lake.write("rows.txt", json.dumps([row]))


def configure(lake, settings="", write="append", table="delta", more=""):
    action, mode = WRITES[write]
    lake.write(
        "lake.conf",
        f"""
        connections.db {{ type = JdbcTableConnection, url = "jdbc:sqlite:t.db" }}
        dataObjects.src.type = src.Rows
        dataObjects.t {{
          {TABLES[table]}, table {{ name = t, primaryKey = [id] }}, allowSchemaEvolution = true
          {mode}
          {settings}
        }}
        actions.load {{ type = {action}, inputId = src, outputId = t }}
        {more}
        """,
    )


def values(lake, expression):
    return millpond.load(lake.root).sql(f"select {expression} v from t order by id")["v"].to_pylist()


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.slow
def test_a_renamed_column_fails_until_it_is_mapped_or_let_go(lake, write, table):
    configure(lake, "", write, table)
    deliver(lake, {"id": 1, "qty": 5})
    assert lake.cli("run").status == 0
    deliver(lake, {"id": 2, "quantity": 7})
    failed = lake.cli("run")
    assert failed.status != 0
    assert "lack its column 'qty', and bring the new column 'quantity'" in failed.err
    assert values(lake, "qty") == [5]

    configure(lake, 'renamedColumns { "qty" = "quantity" }', write, table)
    assert "columns of 't'" not in lake.cli("run").err
    assert values(lake, "qty") == [5, 7]

    configure(lake, "allowMissingColumns = [qty]", write, table)
    deliver(lake, {"id": 3, "city": "Bern"})
    assert "columns of 't': added 'city'\n" in lake.cli("run").err
    assert values(lake, "qty") == [5, 7, None]


def test_a_renamed_field_of_a_struct(lake):
    configure(lake)
    deliver(lake, {"id": 1, "stops": [{"city": "Bern", "zip": 3000}]})
    lake.cli("run")
    deliver(lake, {"id": 2, "stops": [{"postcode": 7000, "city": "Chur"}]})
    assert 'renamedColumns { "stops.zip" = "postcode" }' in lake.cli("run").err
    configure(lake, 'renamedColumns { "stops.zip" = "postcode" }')
    lake.cli("run")
    assert values(lake, "stops[0].zip") == [3000, 7000]
    deliver(lake, {"id": 3, "stops": [{"postcode": 1, "zip": 2, "city": "Chur"}]})
    assert "both 'stops.zip' and its new name 'postcode'" in lake.cli("run").err


def report(lake, column, more=""):
    text = f"""
    dataObjects.r {{ type = DeltaLakeTableDataObject, path = r, table.name = r }}
    actions.report {{
      type = CopyAction, inputId = t, outputId = r
      transformers = [{{ type = SQLDfTransformer, code = "select {column} as n from t" }}]
    }}
    {more}
    """
    configure(lake, more=text)


@pytest.fixture
def loaded(lake):
    deliver(lake, {"id": 1, "qty": 5})
    report(lake, "qty")
    assert lake.cli("run").status == 0
    return lake


@pytest.mark.parametrize("keeps_state", [True, False])
def test_check_finds_a_typo_after_a_python_source(loaded, keeps_state):
    if not keeps_state:
        shutil.rmtree(loaded.root / ".millpond")
    report(loaded, "qtty")
    result = loaded.cli("check")
    assert result.status == 2
    assert "'qtty'" in result.err


def test_a_column_that_the_source_has_gained_blocks_nothing(loaded):
    report(loaded, "discount")
    result = loaded.cli("check")
    assert result.status == 0
    assert "going by the columns last seen in 'src'" in result.err

    report(loaded, "qty2", 'dataObjects.src.schemaMin = "qty2 bigint"')
    assert loaded.cli("check").status == 0

    report(loaded, "qty2")
    deliver(loaded, {"id": 2, "qty": 1, "qty2": 2})
    assert loaded.cli("run").status == 0
    assert loaded.cli("check").err == ""


def test_an_edit_of_the_source_may_add_any_column(loaded):
    report(loaded, "qty2")
    loaded.write("src.py", SOURCE + "# edited\n")
    assert loaded.cli("check").status == 0


def test_a_missing_column_is_not_blamed_on_the_readers_of_its_table(loaded):
    report(loaded, "qty", 'actions.load.transformers = [{ type = SQLDfTransformer, code = "select id from src" }]')
    result = loaded.cli("check")
    assert "lack its column 'qty'" in result.err
    assert "unknown column" not in result.err
