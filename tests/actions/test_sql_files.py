import pytest

pytestmark = pytest.mark.duckdb_only("files are read, and inputs found, before an engine is chosen")

OBJECTS = """
    table { type = DeltaLakeTableDataObject, path = "lake/~{id}", table.name = "~{id}" }
    dataObjects {
      raw-orders { type = ParquetFileDataObject, path = src, schema = "id bigint" }
      one = ${table} { table.db = shop }
      two = ${table}
      out = ${table}
    }
"""


def configure(lake, *transformers, action=""):
    steps = ", ".join(f"{{ type = SQLDfsTransformer, {one} }}" for one in transformers)
    lake.configure(f"""{OBJECTS}
    actions.join {{ type = CustomDataFrameAction, outputIds = [out], transformers = [{steps}], {action} }}""")


def test_moving_a_query_to_a_file_rebuilds_nothing_and_editing_it_does(lake):
    lake.deliver({"id": [1, 2]})
    configure(lake, 'code.out = "select id + 1 as n from raw_orders"', action="inputIds = [raw-orders]")
    lake.run()
    configure(lake, 'files.out = "sql/~{id}.sql"')
    lake.write("sql/join.sql", "\ufeff-- The next id.\r\nSELECT id + 1 AS n\r\nFROM raw_orders;\r\n")
    assert "up to date" in lake.cli("run").out
    lake.write("sql/join.sql", "select id + 2 as n from raw_orders")
    lake.run()
    assert lake.sql("select * from out") == [(3,), (4,)]


def test_a_file_takes_options_and_template_variables(lake):
    lake.deliver({"id": [1, 2, 3]})
    lake.write(".conf", "least = 2")
    lake.write("q.sql", "select id * %{factor} as id from %{inputViewName} where id >= {{least}}")
    lake.one_action("type = CopyAction, transformers = [{ type = SQLDfTransformer, file = q.sql, options.factor = 5 }]")
    lake.run()
    assert lake.sql("select * from out") == [(10,), (15,)]
    lake.write(".conf", "least = 3")
    lake.run()
    assert lake.sql("select * from out") == [(15,)]


@pytest.mark.parametrize(
    ("transformers", "action", "inputs"),
    [
        (['code.out = "select * from two join `raw-orders` using (id), shop.one"'], "", ["two", "raw-orders", "one"]),
        (["code.out = \"with one as (select * from TWO) select 'from one' from one -- join out\""], "", ["two"]),
        (['code.two = "select * from one"', 'code.out = "select * from two"'], "", ["one"]),
        (['code.out = "select * from %{t}, %{inputViewName_raw-orders}", options.t = two'], "", ["two", "raw-orders"]),
        (['code.out = "select * from out union select * from one"'], "recursiveInputIds = [out]", ["one"]),
        (['code.out = "select (select max(id) from one) from range(3)"'], "mainInputId = one", ["one"]),
        (['code.out = "select * from one"'], "inputIds = [two, one]", ["two", "one"]),
    ],
)
def test_inputs_come_from_the_queries(lake, transformers, action, inputs):
    configure(lake, *transformers, action=action)
    assert lake.project().pipeline.actions["join"].inputs == inputs


def test_an_inferred_input_may_be_the_table_of_a_script(lake):
    lake.write("main.sqrl", "Numbers := SELECT 7 AS n;")
    configure(lake, 'code.out = "select n from Numbers"')
    lake.run()
    assert lake.sql("select * from out") == [(7,)]


@pytest.mark.parametrize(
    ("transformer", "sql", "place", "words"),
    [
        ("files.out = q.sql", "select\n  idd from raw_orders", "q.sql:2:3", "did you mean 'id'?"),
        ("files.out = q.sql", "select * from raw_order", "q.sql:1:15", "did you mean 'raw_orders'?"),
        ("files.out = q.sql", "select 1; select 2", "q.sql:1:9", "only one query"),
        ("files.out = q.sql", "", "q.sql:1:1", "the SQL is empty"),
        ("files.out = q.sql", b"select '\xe4'", "q.sql:1:9", "not UTF-8"),
        ("files.out = qq.sql", "", "lake.conf:9:", "there is no file qq.sql"),
        ('files.out = q.sql, code.out = "select 1"', "", "lake.conf:9:", "in both 'files' and 'code'"),
        ("name = empty", "", "lake.conf:9:", "needs 'code' or 'files'"),
        ('files.out = q.sql, runtimeOptions.t = "null"', "select * from %{t}", "lake.conf:9:", "needs 'inputIds'"),
    ],
)
def test_a_mistake_is_reported_once_at_its_place(lake, transformer, sql, place, words):
    lake.write("q.sql", sql)
    configure(lake, transformer)
    [error] = map(str, lake.errors())
    assert error.startswith(place)
    assert words in error


def test_a_pushed_project_reads_no_file_outside_itself(lake):
    (lake.root.parent / "q.sql").write_text("select 1 as n")
    configure(lake, 'files.out = "../q.sql"')
    [error] = lake.project(confined=True).check()
    assert (error.file, "leads outside the project" in error.message) == ("lake.conf", True)
