import pytest

JOIN = '''
    dataObjects {
      raw-orders { type = ParquetFileDataObject, path = orders }
      customers { type = ParquetFileDataObject, path = customers }
      report { type = DeltaLakeTableDataObject, path = "~{id}", table.name = report }
      big-orders { type = CsvFileDataObject, path = "~{id}" }
    }
    actions.join {
      type = CustomDataFrameAction
      inputIds = [raw-orders, customers]
      outputIds = [report, big-orders]
      transformers = [
        { type = SQLDfsTransformer
          code.sums = "select id, sum(amount) total from %{inputViewName_raw-orders} group by id" }
        { type = SQLDfsTransformer, code {
            report = "select name, total from sums join customers_sdltemp using (id);"
            big-orders = """select 'from raw_orders ' note, AMOUNT from (select * from raw_orders) where amount > 7"""
        } }
      ]
    }
'''


def test_several_inputs_and_outputs(lake):
    lake.configure(JOIN)
    lake.deliver({"id": [1, 1, 2], "amount": [10, 5, 7]}, folder="orders")
    lake.deliver({"id": [1], "name": ["Ann"]}, folder="customers")
    assert lake.run().actions["join"].metrics == {"read": 4, "inserted": 2}
    assert lake.delta("report") == [("Ann", 15)]
    assert lake.sql("select * from big_orders") == [("from raw_orders ", 10)]


def test_no_output_is_published_if_another_fails(lake):
    lake.configure(JOIN.replace("AMOUNT from", "amount div (amount - 10) as x from"))
    lake.deliver({"id": [1], "amount": [10]}, folder="orders")
    lake.deliver({"id": [1], "name": ["Ann"]}, folder="customers")
    assert "by zero" in lake.failure().lower()
    assert not (lake.root / "report").exists()


@pytest.mark.parametrize(("mode", "expected"), [("Overwrite", [(2, "b")]), ("append", [(2, "b"), (7, "q")])])
@pytest.mark.parametrize(
    "target",
    ["DeltaLakeTableDataObject, table.name = t", "ParquetFileDataObject", "CsvFileDataObject", "JsonFileDataObject"],
)
def test_save_modes(lake, target, mode, expected):
    lake.one_action(target=f"type = {target}, saveMode = {mode}", sql="select * from src where id > 1")
    for rows in ({"id": [7], "v": ["q"]}, {"v": ["a", "b"], "id": [1, 2]}):
        lake.deliver(rows)
        lake.run()
    assert lake.sql("select id, v from out") == expected


def test_options_and_a_chain_of_queries(lake):
    lake.one_action(r"""type = CopyAction, transformers = [
        { type = SQLDfTransformer, code = "select id + %{step} as id, '%{text}' as text from %{inputViewName}"
          options.text = "$1 costs", runtimeOptions.step = "runId + 10" }
        { type = SQLDfTransformer, code = "select *, '%{day}' as day, current_date() as today from sqlTransform"
          runtimeOptions.day = "date_format(referenceTimestamp, 'yyyyMMdd')" }
    ]""")
    lake.deliver({"id": [1]})
    lake.run(3)
    assert [tuple(map(str, row)) for row in lake.delta()] == [("12", "$1 costs", "20240104", "2024-01-04")]


def test_no_files_skips_but_no_rows_overwrites(lake):
    lake.one_action(source="type = CsvFileDataObject")
    source = lake.write("src/a.csv", "id\n1\n")
    lake.run()
    source.unlink()
    assert lake.run().actions["load"].state == "skipped"
    assert lake.delta() == [("1",)]
    source.write_text("id\n")
    assert lake.run().actions["load"].state == "succeeded"
    assert lake.delta() == []


def test_a_missing_input_is_named(lake):
    lake.one_action()
    assert "lake.conf:1:26: error: 'src' does not exist at src" in lake.failure()
