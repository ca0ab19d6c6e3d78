import json

import pytest


def places(lake):
    return [(found.line, found.column, found.message, found.hint) for found in lake.errors()]


def test_spellings_substitutions_and_connections(lake):
    lake.configure("""
        templates.table { type = io.smartdatalake.workflow.dataobject.DeltaLakeTableDataObject, connection-id = lake }
        connections.lake { type = DeltaLakeTableConnection, db = main, path-prefix = tables }
        dataObjects {
          src { type = ParquetFileDataObject, path = "~{id}", schema-min = "ddl#id bigint", connectionId = null }
          a-b = ${templates.table} { path = "~{table.name}", table { name = "t_~{id}", primary-key = [id] } }
          managed = ${templates.table} { table.name = m }
        }
        actions {
          one { type = UpsertAction, input-id = src, output-id = a-b
                transformer.sql-code = "select id + 1 id from src" }
          two { type = CustomSparkAction, inputIds = [a-b], outputIds = [managed]
                transformer.sqlCode.managed = "select id * 10 id from a_b" }
        }
    """)
    lake.deliver({"id": [1]})
    lake.run()
    assert lake.delta("tables/t_a-b", ["id"]) == [(2,)]
    assert lake.delta("tables/m") == [(20,)]


def test_every_mistake_is_placed_in_one_pass(lake):
    lake.configure('''
        dataObjects {
          src { type = CsvFileDataObject, path = src, schema = "id int, name string" }
          out { type = DeltaLakeTableDataObject, path = "~{nope}", saveMode = Apend
                table { name = t, primaryKye = [id] } }
          odd { type = CvsFileDataObject, path = odd }
          bare { type = JsonFileDataObject }
        }
        actions {
          a { type = HistorizeAction, inputId = src, outputId = out, transformers = [{
            type = SQLDfTransformer
            code = """
              select id, '%{x}' as x,
                nmae from src"""
            options.x = "a much longer text"
          }] }
          b { type = CopyAction, inputId = scr, outputId = bare, transformers = { type = SQLDfTransformer } }
        }
    ''')
    found = places(lake)
    assert [(line, column, hint) for line, column, _, hint in found if hint and "did you" in hint] == [
        (3, 71, "did you mean 'Append'?"),
        (4, 27, "did you mean 'primaryKey'?"),
        (5, 16, "did you mean 'CsvFileDataObject'?"),
        (13, 9, "did you mean 'name'?"),
        (16, 36, "did you mean 'src'?"),
    ]
    assert [(line, message) for line, _, message, hint in found if "did you" not in (hint or "")] == [
        (3, "cannot replace ~{nope}"),
        (6, "JsonFileDataObject needs 'path'"),
        (16, "expected a list in [ ], found a block"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data-objects { }", "unknown section 'data-objects'"),
        ("global.sparkOption { }", "unknown key 'sparkOption'"),
        ("dataObjects.a { path = a }", "this data object has no type"),
        ("dataObjects.a { type = CopyAction }", "CopyAction is a type of action"),
        ("dataObjects.a { type = csvfiledataobject, path = a }", "unknown data object type"),
        ("dataObjects.a { type = DeltaTableDataObject }", "unknown data object type"),
        ("dataObjects.a = 1", "expected a block"),
        ('dataObjects."a b" { type = RawFileDataObject, path = a }', "'a b' is not a valid id"),
        (
            "dataObjects.a { type = RawFileDataObject, path = a, saveMode = Append, save-mode = Append }",
            "the same thing",
        ),
        ("dataObjects.a { type = RawFileDataObject, path = a, connectionId = c }", "unknown connection 'c'"),
        (
            "dataObjects.a { type = CsvFileDataObject, path = a, csvOptions.header = maybe }",
            "'header' should be a valid",
        ),
        ('dataObjects.a { type = CsvFileDataObject, path = a, schema = "a strng" }', "strng"),
        ("dataObjects.a { type = WebserviceFileDataObject, url = x }", "not a web address"),
        ('global.sparkOptions."spark.sql.session.timeZone" = Mars', "unknown time zone"),
        ('global.sparkOptions.key = "###EVN#X###"', "unknown secret provider 'EVN'"),
        ("t { type = RawFileDataObject, path = a }, dataObjects { a-b = ${t}, a_b = ${t} }", "the same name in SQL"),
    ],
)
def test_mistakes(lake, text, message):
    lake.configure(text)
    [error] = lake.errors()
    assert message in error.message
    assert (error.file, error.line) == ("lake.conf", 1)


def test_an_id_in_two_files(lake):
    lake.configure("dataObjects.a { type = RawFileDataObject, path = a }", "a.conf")
    lake.configure("dataObjects.a.path = b", "b.conf")
    assert "'a' is already defined at a.conf:1" in lake.errors()[0].message
    lake.configure("global.environment.enableCheckConfigDuplicates = false")
    assert lake.errors() == []


def test_which_files_are_read_and_which_wins(lake):
    files = {
        "config/z.properties": "p=properties\nj=properties",
        "config/a.json": '{"j": "json", "c": "json"}',
        "b.conf": 'c = b, deep = b, o = b, ref = ${env.name}"!"',
        "a.conf": "c = a",
        "a/deeper.conf": "deep = deeper",
        "envConfig/dev.conf": "env.name = dev",
        **dict.fromkeys(("tests/t.conf", ".git/x.conf", "data.json", "a.conf.template"), '{"ignored": 1}'),
    }
    for name, text in files.items():
        lake.write(name, text)
    expected = {"p": "properties", "j": "json", "c": "b", "deep": "deeper", "o": "http://x/y", "ref": "dev!"}
    assert json.loads(lake.cli("config", "-o", "o=http://x/y").out) == {**expected, "env": {"name": "dev"}}
    assert json.loads(lake.cli("config", "-c", "a, a.conf").out) == {"deep": "deeper", "c": "a", "env": {"name": "dev"}}
    lake.write("envConfig/prod.conf", "env.name = prod")
    assert "choose a profile: dev, prod" in lake.cli("config").err
    assert json.loads(lake.cli("--profile", "prod", "config").out)["ref"] == "prod!"


@pytest.mark.parametrize("type_", ["com.example.MySource", "MyOwnSource", "SnowflakeTableDataObject"])
def test_a_type_that_we_lack_loads_but_does_not_run(lake, type_):
    lake.one_action(source=f"type = {type_}, anything = 1")
    assert lake.cli("run", "--test", "config").status == 0
    assert type_ in lake.cli("check").err
    result = lake.cli("run")
    assert result.status == 2
    assert "Python" in result.err


def test_a_quoted_line_shows_no_password(lake):
    auth = 'authMode { type = BasicAuthMode, pasword = "hunter2", usr = a }'
    lake.configure(f'dataObjects.a {{ type = WebserviceFileDataObject, url = "http://h/?token=hunter3", {auth} }}')
    shown = lake.cli("check").err
    assert "hunter" not in shown + lake.cli("config").out
    line, caret = shown.split("unknown key 'usr'")[1].splitlines()[1:3]
    assert line[caret.index("^") :].startswith("usr")


def test_spark_settings_in_the_default_engine(lake):
    lake.configure("""
        connections.default-engine { type = SparkClassicConnection, master = local, enableHive = false }
        connections.default-engine.sparkOptions { "spark.sql.session.timeZone" = Asia/Tokyo }
        global.sparkOptions { "spark.sql.ansi.enabled" = false }
    """)
    assert lake.project().check() == []
    assert lake.sql("select hour(timestamp'2024-01-01 00:00:00Z'), 1 / 0") == [(9, None)]


def test_naming_a_profiles_file_chooses_that_profile(lake):
    lake.write(".conf", "profiles = [{ name = dev }, { name = prod }], dev.size = 1, prod.size = 2")
    lake.write("envConfig/prod.conf", "size = {{size}}")
    assert json.loads(lake.cli("config", "-c", "envConfig/prod.conf").out) == {"size": 2}
