"""What changes the fingerprint of a definition, what does not, and how an edit is described."""

import json
import pkgutil
import shutil
from contextlib import closing, suppress
from importlib import import_module

import pytest

import millpond.actions
import millpond.sqrl
import millpond.stores
from millpond import sql
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.scratch import Scratch
from millpond.model import Settings
from millpond.run.plan.definitions.settings import declared
from millpond.run.plan.fingerprint import Fingerprint, fingerprint_of
from millpond.stores.store import Lake

SQL = "its SQL changed"
PYTHON = "its Python changed"
SETTINGS = "its settings changed"
SOURCE = "the settings of 'src' changed"
ADDED = "it has new columns"
CSV = 'type = CsvFileDataObject, schema = "id int, n int, name string"'


def fingerprint(root, action="load", output="out"):
    pipeline = millpond.load(root).pipeline
    with closing(DuckDBEngine(sql.Session(), Scratch(root / ".scratch"))) as engine:
        found = fingerprint_of(Lake(pipeline, engine), pipeline.actions[action], output)
    assert Fingerprint.from_json(json.loads(json.dumps(found.to_json()))) == found
    return found


def edited(lake, name, *replacements, action="load", output="out"):
    """How the definition differs once each old text of a file has been replaced by the new one after it."""
    earlier = Fingerprint.from_json(fingerprint(lake.root, action, output).to_json())
    text = (lake.root / name).read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    lake.write(name, text)
    edit = fingerprint(lake.root, action, output).difference(earlier)
    assert not edit or edit.only_adds_columns == (edit.reason == ADDED)
    return edit


def reason(edit):
    return edit and edit.reason


QUERIES = [
    ("select id, n from src where n > 1", "SELECT id,n -- why\n FROM /* a /* b's */ c */ SRC WHERE n>1;", None),
    (
        "select cast(n as int) m, case when n then 1 end from src",
        "SELECT CAST(n AS INT) m, CASE WHEN n THEN 1 END FROM src",
        None,
    ),
    ("select id from src", "select id from %{inputViewName}", None),
    ("select 'a b' x from src", "select 'a  b' x from src", SQL),
    ("select 'a' x from src", "select 'A' x from src", SQL),
    (r"select 'a\' -- b' x from src", r"select 'a\' -- c' x from src", SQL),
    ("select n as total from src", "select n as Total from src", SQL),
    ("select id, n from src", "select id from src", SQL),
    ("select id, n from src", "select n, id from src", SQL),
    ("select id, n from src", "select id, n + 1 as n, name from src", SQL),
    ("select id from src", "select id, n from src where n > 0", SQL),
    ("select id, n from src", "select name, id, concat(id, n) as x, n from src", ADDED),
    ("select * from src", "select *, n * 2 as m from src", ADDED),
    ("select n + 1 as m from src", "select n + 1 as m, m * 2 as k from src", ADDED),
    ("with a as (select * from src) select id from a", "with a as (select * from src) select id, n from a", ADDED),
    ("select id, sum(n) s from src group by 1", "select id, sum(n) s, max(n) m from src group by 1", ADDED),
    ("select id from src order by 1 limit 3", "select n, id from src order by 1 limit 3", SQL),
    ("select id from src order by n limit 3", "select id, -n as n from src order by n limit 3", SQL),
    ("select distinct id from src", "select distinct id, n from src", SQL),
    ("select id, sum(n) s from src group by all", "select id, name, sum(n) s from src group by all", SQL),
    ("select id from src", "select id, explode(array(1, 2)) x from src", SQL),
    ("select 1 as one from src", "select 1 as one, count(*) c from src", SQL),
    ("select id from src union select n from src", "select id, n from src union select n, n from src", SQL),
]


@pytest.mark.parametrize(("old", "new", "expected"), QUERIES)
def test_edits_of_a_query(lake, old, new, expected):
    lake.one_action(source=CSV, sql=old)
    assert reason(edited(lake, "lake.conf", old, new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("select src.id, `src`.* from src", "select orders.id, orders.* from orders", None),
        ("select src from src", "select src from orders", None),
        ("select src from src", "select orders from orders", SQL),
        ("select src.id from src src, src b", "select src.id from orders src, orders b", None),
        (
            "with src as (from src limit 1) select * from src",
            "with src as (from orders limit 1) select * from src",
            None,
        ),
        (
            "with src as (from src limit 1) select * from src",
            "with src as (from orders limit 1) select * from orders",
            SQL,
        ),
    ],
)
def test_renaming_an_input(lake, old, new, expected):
    lake.one_action(source=CSV, sql=old)
    renames = ("dataObjects.src", "dataObjects.orders", "inputId = src", "inputId = orders")
    assert reason(edited(lake, "lake.conf", old, new, *renames)) == expected


ZONE = 'global.sparkOptions."spark.sql.session.timeZone"'
CONSTRAINT = 'constraints = [{ name = positive, expression = "n > 0" QUARANTINE }]'
MORE_SETTINGS = [
    ("actions.load.metadata.feed = daily", None),
    ("actions.load { persist = true, executionMode.type = DataObjectStateIncrementalMode }", None),
    ("dataObjects.out { allowSchemaEvolution = true, keepPartitions = false, retentionPeriod = 200 }", None),
    ("dataObjects.out { saveMode = Overwrite, partitions = [], schemaMin = id int }", None),
    (
        "dataObjects.src { saveMode = Append, csvOptions { header = true, multiLine = false, compression = gzip } }",
        None,
    ),
    ('dataObjects.src.schema = "id INT,n  INTEGER, name STRING"', None),
    (f"dataObjects.out.{CONSTRAINT.replace('QUARANTINE', '')}", None),
    (f"{ZONE} = UTC", None),
    (f"{ZONE} = Europe/Zurich", "the SQL time zone changed"),
    ('global.sparkOptions."spark.sql.ansi.enabled" = false', SETTINGS),
    ("dataObjects.src.path = elsewhere", "it reads from another place"),
    ('dataObjects.src.csvOptions.delimiter = ";"', SOURCE),
    ('dataObjects.src.schema = "id int, n bigint, name string"', SOURCE),
    (f"dataObjects.src.{CONSTRAINT.replace('QUARANTINE', ', quarantineId = bad')}", SOURCE),
    (f"dataObjects.out.{CONSTRAINT.replace('QUARANTINE', ', quarantineId = bad')}", SETTINGS),
    ("dataObjects.out.saveMode = Append", SETTINGS),
    ("dataObjects.out.table.primaryKey = [n]", None),
    ("actions.load.type = HistorizeAction", SETTINGS),
    ('actions.load.transformers = [{ type = FilterTransformer, filterClause = "n > 1" }]', SETTINGS),
    ("actions.load.transformers = [{ type = DebugTransformer }]", None),
    ('dataObjects.src.schema = "id int, city string, n int, name string"', ADDED),
    ('actions.load.transformers = [{ type = SQLDfTransformer, code = "select *, 1 as one from src" }]', ADDED),
    ('actions.load.transformers = [{ type = ColumnsTransformer, additionalDerivedColumns.m = "n * 2" }]', ADDED),
    ('actions.load.transformers = [{ type = ColumnsTransformer, additionalDerivedColumns.n = "0" }]', SETTINGS),
]


@pytest.mark.parametrize(("line", "expected"), MORE_SETTINGS)
def test_edits_of_settings(lake, line, expected):
    lake.one_action(source=CSV)
    bad = "dataObjects.bad { type = ParquetFileDataObject, path = bad, saveMode = Append }"
    lake.write("lake.conf", f"{(lake.root / 'lake.conf').read_text()}\n{bad}\n# more")
    edit = edited(lake, "lake.conf", "# more", line)
    assert reason(edit) == expected
    assert not (edit and edit.is_of_format)


@pytest.mark.parametrize("setting", ['csvOptions.delimiter = ";"', "csvOptions.compression = gzip", "partitions = [n]"])
def test_the_format_of_an_output(lake, setting):
    lake.one_action(target="type = CsvFileDataObject, saveMode = Append")
    assert edited(lake, "lake.conf", "saveMode = Append", f"saveMode = Append, {setting}").is_of_format


@pytest.mark.parametrize(
    ("options", "query", "schema", "expected"),
    [
        ("", "select id, count(*) c from src group by id", "id int, m int, n int", ADDED),
        ("", "select distinct * from src", "id int, n int, m int", SOURCE),
        ("", "select hash(*) h from src", "id int, n int, m int", SOURCE),
        ("", "select n + 1 as m, m * 2 as k from src", "id int, n int, m int", SOURCE),
        ("", "select k from (select n + 1 as m, m * 2 as k from src)", "id int, n int, m int", SOURCE),
        ("", "select (select max(m) from src) k from (select 1 as m)", "id int, n int, m int", SOURCE),
        ("", "select n + 1 as m from src", "id int, n int, m int", ADDED),
        (", csvOptions.header = false", None, "id int, n int, m int", ADDED),
        (", csvOptions.header = false", None, "id int, m int, n int", SOURCE),
    ],
)
def test_a_new_column_in_a_schema_file(lake, options, query, schema, expected):
    lake.write("src.ddl", "id int, n int")
    lake.one_action(source=f'type = CsvFileDataObject, schema = "ddlFile#src.ddl"{options}', sql=query)
    assert reason(edited(lake, "src.ddl", "id int, n int", schema)) == expected


def test_a_column_that_is_both_declared_and_selected(lake):
    lake.one_action(source=CSV, sql="select id, trim(name) as name from src where n > 0")
    edit = edited(lake, "lake.conf", "name string", "name string, city string", "select id,", "select id, city,")
    assert (edit.reason, edit.may_replace) == (ADDED, set())


def test_a_column_that_may_replace_one_of_an_undeclared_input(lake):
    lake.one_action('type = CopyAction, transformers = [{ type = ColumnsTransformer, additionalColumns { a = "1" } }]')
    assert edited(lake, "lake.conf", 'a = "1"', 'a = "1", Amount = "0"').may_replace == {"amount"}


SEVERAL = """
    dataObjects {
      src { type = ParquetFileDataObject, path = src }
      lookup { type = ParquetFileDataObject, path = lookup }
      out { type = ParquetFileDataObject, path = out }
      other { type = ParquetFileDataObject, path = other }
    }
    actions.load {
      type = CustomDataFrameAction, inputIds = [src, lookup], outputIds = [out, other]
      transformers = [
        {
          type = SQLDfsTransformer, options { least = 1, most = 9 }
          code { kept = "select * from src where n > %{least}", unused = "select * from lookup where n < %{most}" }
        }
        { type = SQLDfsTransformer, code { out = "select kept.id from kept", other = "select 7 as k from unused" } }
      ]
    }
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("select 7", "select 8", None),
        ("most = 9", "most = 8", None),
        ("path = lookup", "path = moved", None),
        ("[src, lookup]", "[lookup, src]", None),
        ("kept", "large", None),
        ("%{least}", "1", None),
        ("least = 1", "least = 2", SQL),
        ("from src", "from lookup", "it reads from another place"),
    ],
)
def test_an_output_depends_only_on_what_it_reads(lake, old, new, expected):
    lake.configure(SEVERAL)
    assert reason(edited(lake, "lake.conf", old, new)) == expected


def python_project(lake):
    lake.one_action(
        "type = CopyAction, transformers = [{ type = ScalaClassSparkDfTransformer, className = job.clean }]"
    )
    lake.write(
        "job.py", 'from rules import rates\n\ndef clean(table):\n    """Cleans."""\n    return rates.apply(table)\n'
    )
    lake.write("rules/__init__.py", "ENABLED = True\n")
    lake.write("rules/rates.py", "from .limits import MOST\nraise SystemExit(f'never run {MOST:>{3}}')\n")
    lake.write("rules/limits.py", "from . import rates\nMOST = 10\n")
    lake.write("unused.py", "MOST = 10\n")


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("job.py", '"""Cleans."""', "# Another comment.\n", None),
        ("job.py", "apply(table)", "apply(\n        table,\n    )", None),
        ("unused.py", "10", "11", None),
        ("job.py", "apply(table)", "apply(table[:1])", PYTHON),
        ("rules/__init__.py", "True", "False", PYTHON),
        ("rules/limits.py", "10", "11", PYTHON),
    ],
)
def test_edits_of_python(lake, name, old, new, expected):
    python_project(lake)
    assert reason(edited(lake, name, old, new)) == expected


@pytest.mark.parametrize(("query", "expected"), [("select TWICE(n) m from src", PYTHON), ("select n from src", None)])
def test_a_function_counts_where_it_is_called(lake, query, expected):
    lake.one_action(sql=query)
    lake.configure("global.pythonUDFs.twice.pythonFile = twice.py", "functions.conf")
    lake.write("twice.py", "def twice(n) -> int:\n    return n * 2\n")
    assert reason(edited(lake, "twice.py", "* 2", "* 3")) == expected
    assert fingerprint(lake.root).uses_python == bool(expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [("lake.conf", "first", "second", None), ("lake.conf", "north", "south", SOURCE), ("shop.py", "1", "2", PYTHON)],
)
def test_a_python_source(lake, name, old, new, expected):
    lake.one_action(source="type = shop.orders, region = north, apiKey = first")
    lake.write("shop.py", "def orders(context):\n    return {'id': [1]}\n")
    assert reason(edited(lake, name, old, new)) == expected
    assert not fingerprint(lake.root).uses_python


@pytest.mark.parametrize(("new", "expected"), [("SELECT id\\nFROM t", None), ("select id from t limit 1", SOURCE)])
def test_a_query_of_a_database(lake, new, expected):
    lake.configure("""
        connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:shop.db" }
        dataObjects.src { type = JdbcTableDataObject, connectionId = db, table.name = t }
        dataObjects.src.table.query = "select id from t"
        dataObjects.out { type = ParquetFileDataObject, path = out }
        actions.load { type = CopyAction, inputId = src, outputId = out }
    """)
    assert reason(edited(lake, "lake.conf", "select id from t", new)) == expected


@pytest.mark.parametrize(("old", "new", "expected"), [("first", "second", None), ("Bern", "Basel", SOURCE)])
def test_the_parameters_of_a_url(lake, old, new, expected):
    lake.configure("""
        dataObjects.src { type = WebserviceFileDataObject, url = "http://127.0.0.1/weather?city=Bern&api_key=first" }
        dataObjects.out { type = RawFileDataObject, path = out }
        actions.load { type = FileTransferAction, inputId = src, outputId = out }
    """)
    assert reason(edited(lake, "lake.conf", old, new)) == expected


def test_a_program(lake):
    lake.configure("""
        actions.load {
          type = CustomScriptAction, inputIds = [], outputIds = []
          scripts = [{ type = CmdScript, linuxCmd = "python fetch.py" }]
        }
    """)
    lake.write("fetch.py", "print(1)")
    assert reason(edited(lake, "fetch.py", "1", "2", output=None)) == PYTHON
    assert reason(edited(lake, "lake.conf", "fetch.py", "fetch.py --all", output=None)) == SETTINGS
    assert fingerprint(lake.root, output=None).uses_python


@pytest.mark.parametrize(
    ("transformer", "expected"),
    [
        ('SQLDfTransformer, code = "select now, unix_timestamp(t) u from src -- current_date"', (False, False, False)),
        ('SQLDfTransformer, code = "select CURRENT_DATE from src"', (False, True, False)),
        ('FilterTransformer, filterClause = "t < NOW()"', (False, True, False)),
        ("ColumnsTransformer, additionalColumns.run = runId", (False, True, False)),
        ("ColumnsTransformer, additionalColumns.land = \"'CH'\"", (False, False, False)),
        ('SQLDfTransformer, code = "select %{d} d", runtimeOptions.d = "size(partitionValues)"', (False, True, True)),
        ('PythonCodeDfTransformer, code = "setOutputDf(inputDf)"', (True, False, False)),
    ],
)
def test_what_a_definition_uses(lake, transformer, expected):
    lake.one_action(f"type = CopyAction, transformers = [{{ type = {transformer} }}]")
    found = fingerprint(lake.root)
    assert (found.uses_python, found.may_use_clock, found.uses_partition_values) == expected


SCRIPT = """
CREATE TABLE Orders (id INT, n INT, at_time TIMESTAMP(3), m AS n + 1) WITH (
  'connector' = 'filesystem', 'format' = 'json', 'path' = 'orders.jsonl', 'source.monitor-interval' = '1'
);
_Above(least INT) := SELECT * FROM Orders WHERE n > :least;
Large := SELECT id, n FROM TABLE(_Above(5));
Other := SELECT Orders.id, 7 AS k FROM Orders;
"""


@pytest.mark.parametrize(
    ("table", "old", "new", "expected"),
    [
        ("Large", "Large := SELECT id, n FROM", "/** Big. */\nLarge := select id,n -- all\n from", None),
        ("Large", "7 AS k", "8 AS k", None),
        ("Large", "n > :least", "n >= :least", SQL),
        ("Large", "_Above(5)", "_Above(6)", SQL),
        ("Large", "SELECT id, n", "SELECT id, m, n", ADDED),
        ("Large", "_Above(5));", "_Above(5));\nLarge.twice := n * 2;", ADDED),
        ("Large", "_Above", "_Over", None),
        ("Other", "7 AS k", "7 AS K", SQL),
        ("Other", "n + 1", "n + 2", None),
        ("Orders", "n + 1", "n + 2", SQL),
        ("Orders", "'1'", "'2'", None),
    ],
)
def test_edits_of_a_script(lake, table, old, new, expected):
    lake.write("orders.jsonl", "")
    lake.write("shop.sqrl", SCRIPT)
    assert reason(edited(lake, "shop.sqrl", old, new, action=table, output=table)) == expected


def test_the_clock_in_a_script(lake):
    lake.write("shop.sqrl", SCRIPT + "Recent := SELECT id FROM Orders WHERE at_time < NOW();")
    assert fingerprint(lake.root, "Recent", "Recent").may_use_clock
    assert not fingerprint(lake.root, "Large", "Large").may_use_clock


def test_classes_declare_only_settings_that_they_have():
    for package in (millpond.actions, millpond.stores, millpond.sqrl):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(ImportError, millpond.MillpondError):  # It needs an extra.
                import_module(module.name)
    declarations = [name for name in vars(Settings) if name.endswith("_settings")]
    classes = [Settings]
    for class_ in classes:
        classes += class_.__subclasses__()
        for declaration in declarations:
            assert declared(class_, declaration) <= set(class_.model_fields), class_
    assert len(classes) > 100 and declarations


def test_stored_digests_stay_valid_wherever_the_project_is(lake, tmp_path):
    """Lakes hold these digests: if one changes, an upgrade rebuilds users' tables or stops their actions."""
    digests = []

    def pin(name="load", output="out"):
        moved = shutil.copytree(lake.root, tmp_path / f"moved{len(digests)}")
        assert fingerprint(moved, name, output) == fingerprint(lake.root, name, output)
        digests.append(fingerprint(moved, name, output).digest)

    lake.one_action("type = HistorizeAction, closeMissing = false", source=CSV, sql="select id, n + 1 as M from src")
    pin()
    python_project(lake)
    pin()
    lake.configure(SEVERAL)
    pin()
    lake.write("orders.jsonl", "")
    lake.write("shop.sqrl", SCRIPT.replace("Other", "Rest"))
    pin("Orders", "Orders")
    pin("Large", "Large")
    assert " ".join(digests) == "f2c3345609201bf5 40fc6eb2b6089e85 281d068da169bf45 46435dd0bb5c02c6 50921de1d94d1f44"
