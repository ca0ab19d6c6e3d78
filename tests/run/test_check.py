import pytest

CHAIN = """
    dataObjects {
      src { type = CsvFileDataObject, path = src }
      mid { type = DeltaLakeTableDataObject, path = mid, table { name = mid, primaryKey = [id] } }
      out { type = ParquetFileDataObject, path = out }
    }
    actions {
      one { type = HistorizeAction, inputId = src, outputId = mid }
      two { type = CopyAction, inputId = mid, outputId = out
            transformers = [{ type = SQLDfTransformer, code = "select id, dl_ts_captured, \\"v\\", w from mid" }] }
    }
"""


def test_columns_flow_through_the_graph(lake):
    lake.configure(CHAIN)
    lake.write("src/a.csv", "id,v\n1,a\n")
    [error] = lake.errors()
    assert (error.line, error.column) == (9, 94)
    assert "'w'" in error.message
    assert lake.cli("run").status == 2
    assert sorted(path.name for path in lake.root.iterdir()) == [".millpond", "lake.conf", "src"]


def test_unknown_columns_are_a_note(lake):
    lake.configure(CHAIN)
    [line] = lake.cli("check").err.strip().splitlines()
    assert line.endswith("(and 1 more; see --verbose)")
    result = lake.cli("check", "--verbose")
    assert result.status == 0
    assert "could not check the columns in 'one': those of 'src'" in result.err
    assert "could not check the columns in 'two': those of 'src'" in result.err


@pytest.mark.parametrize(
    ("right", "slip", "message"),
    [("[id]", "id", "expected a list in [ ]"), ("dataObjects", "dataObject", "unknown section 'dataObject'")],
)
def test_one_slip_gives_one_error(lake, right, slip, message):
    lake.configure(CHAIN.replace(right, slip))
    [error] = lake.errors()
    assert message in error.message


def test_a_slip_in_the_path_of_a_declared_source_is_a_note(lake):
    lake.one_action(source='type = CsvFileDataObject, schema = "id int", path = data/custmers')
    assert lake.project().check() == []
    lake.write("data/customers/a.csv", "id\n1\n")
    [note] = lake.project().check()
    assert (note.severity, note.message) == ("note", "'src' does not exist at data/custmers")
    assert note.hint == "did you mean 'customers'?"


def test_syntax_is_checked_even_with_unknown_columns(lake):
    lake.one_action(sql="select a,, b from src")
    assert [error.line for error in lake.errors()] == [5]


def test_checking_calls_no_server_and_an_old_download_blocks_no_run(lake, web):
    lake.configure(CHAIN)
    lake.configure(
        f"""
        dataObjects.web {{ type = WebserviceFileDataObject, url = "{web.url}/a" }}
        actions.get {{ type = FileTransferAction, inputId = web, outputId = src }}
        """,
        "web.conf",
    )
    assert lake.cli("check").status == lake.cli("run", "--test", "dry-run").status == 0
    assert web.requests == []
    lake.write("src/result.csv", "id\n1\n")
    assert len(lake.errors()) == 1
    web.answers["/a"] = "id,w\n1,x\n"
    lake.run()
    assert lake.sql("select id, w from out") == [("1", "x")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": "type = HistorizeAction", "target": "type = CsvFileDataObject"}, "cannot be the output"),
        (
            {"action": "type = HistorizeAction", "target": "type = DeltaLakeTableDataObject, table.name = t"},
            "primary key",
        ),
        ({"action": "type = HistorizeAction, historizeBlacklist = [x]"}, "column 'x' is not among"),
        ({"action": "type = FileTransferAction"}, "cannot be the output"),
        ({"action": "type = CopyAction, outputId = src"}, "cycle"),
        ({"sql": "select id as key from src"}, "primary key column 'id' is not among"),
        ({"sql": "select id, id from src"}, "2 columns are named 'id'"),
        ({"sql": "select id, null as x from src"}, "column 'x' has the type void"),
        ({"sql": "select id, %{x} from src"}, "unknown option 'x'"),
        ({"target": 'type = CsvFileDataObject, path = "."'}, "would replace files of the project"),
        ({"target": "type = CsvFileDataObject, path = src"}, "would replace its own input"),
        ({"target": 'type = CsvFileDataObject, schema = "id int"'}, "column 'id' is bigint, not int"),
        ({"target": 'type = CsvFileDataObject, schemaMin = "x int"'}, "lacks the column 'x'"),
    ],
)
def test_mistakes_that_need_the_graph(lake, changes, message):
    lake.deliver({"id": [1]})
    lake.one_action(**changes)
    [error] = lake.errors()
    assert message in error.message
    assert error.file == "lake.conf"
