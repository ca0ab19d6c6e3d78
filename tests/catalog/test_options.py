import json
import subprocess
import sys
from functools import cache

import pytest
from jsonschema import Draft7Validator
from scratch_project import REPOSITORY, shared

import millpond
from millpond import hocon
from millpond.catalog.json_schema import json_schema
from millpond.catalog.options import describe
from millpond.catalog.reference import reference_pages
from millpond.model import registry

PARTS = ["part-1", "part-2a", "part-2b", "part-2", "part-3", "training-solution"]
SDLB = [*(f"getting-started/{part}" for part in PARTS), "sdl-examples/v1", "sdl-examples/v2.5"]
SDLB += [f"getting-started/older-single-file/part-{number}.conf" for number in (1, 2, 3)]

CSV = "dataObjects.a { type = CsvFileDataObject, path = a, %s }"
COPY = CSV % "" + "\ndataObjects.b = ${dataObjects.a} { path = b }\nactions.c { %s }"
JDBC = 'connections.a { type = JdbcConnection, url = "jdbc:sqlite:a", authMode { type = BasicAuthMode, %s } }'
ACCEPTED = [
    "mine { anything = [1] }, api = 3",
    CSV % "save-mode = append, CSV_OPTIONS.header = no, schema = null",
    CSV % "metadata { name = 5, tags = [1, true] }",
    "dataObjects.a { type = io.smartdatalake.workflow.dataobject.CsvFileDataObject, path = a }",
    "dataObjects.a { type = com.example.Mine, whatever = 1 }",
    "dataObjects.a { type = PriceList, whatever = 1 }",
    "dataObjects.a { type = SnowflakeTableDataObject, warehouse = w }",
    "dataObjects.a { type = DeltaLakeTableDataObject, table { name = a, primary-keys = [id] } }",
    'dataObjects.a { type = WebserviceFileDataObject, url = "http://127.0.0.1:1", read-timeout-ms = "500" }',
    JDBC % 'userVariable = "ENV#U", password-variable = "ENV#P"',
    COPY % 'type = CopyAction, input-id = a, output-id = b, transformer.sqlCode = "select 1", columnBlacklist = [x]',
    COPY % "type = CustomSparkAction, inputIds = [a], outputIds = [b], cacheInput = on",
    'global.sparkOptions { spark.sql.shuffle.partitions = 2, "spark.a" = true }',
    COPY % "type = CopyAction, inputId = a, outputId = b" + '\nschedules.nightly { cron = "@daily", retries = "2" }',
]
REFUSED = [
    CSV % "pathh = b",
    CSV % "saveMode = Sometimes",
    CSV % "partitions = day",
    CSV % "csvOptions.header = perhaps",
    "dataObjects.a { type = CsvFileDataObjet, path = a }",
    "dataObjects.a { type = CsvFileDataObject }",
    "dataObjects.a { path = a }",
    'dataObjects { "a b" { type = CsvFileDataObject, path = a } }',
    JDBC % "user = me",
    COPY % "type = CopyAction, inputId = a, outputId = b, transformers = [{ type = SQLDfTransformer }]",
    "global.sparkOption.a = 1",
    'schedules.nightly { cron = "@daily", retries = -1 }',
]


@cache
def validator(subject="config"):
    return Draft7Validator(json_schema(subject))


def complaints(value, subject="config"):
    return [error.message for error in validator(subject).iter_errors(hocon.to_python(value))]


@pytest.mark.parametrize("text", ACCEPTED + REFUSED)
def test_the_schema_agrees_with_millpond(lake, text):
    lake.configure(text)
    project = lake.project()
    mistakes = (
        lake.errors() if "schedules" in text else [d for d in project.loaded.diagnostics if d.severity == "error"]
    )
    assert bool(complaints(project.configuration.merged)) == bool(mistakes) == (text in REFUSED)


@pytest.mark.parametrize("name", SDLB)
def test_the_schema_takes_sdlbs_projects(name, monkeypatch):
    monkeypatch.setenv("DATALAKEPREFIX", "data")
    path = shared(f"cases/sdlb/{name}")
    project = millpond.load(path) if path.is_dir() else millpond.load(path.parent, config=path.name)
    assert complaints(project.configuration.merged) == []


@pytest.mark.parametrize("folder", sorted((REPOSITORY / "examples").iterdir()), ids=lambda path: path.name)
def test_the_schemas_take_our_examples(folder):
    project = millpond.load(folder)
    project = project.with_profile(project.profiles[0]) if project.profiles else project
    assert complaints(project.configuration.merged) == []
    for pattern, subject in (("tests/*.conf", "test"), (".deploy.conf", "deploy")):
        for path in folder.glob(pattern):
            assert complaints(hocon.resolve([project.tree.document(path)], env={}), subject) == []


def test_the_command_needs_no_extra():
    extras = "pyspark starlette uvicorn jwt fsspec paramiko pyiceberg confluent_kafka fastavro cryptography pymysql"
    hidden = f"import sys; sys.modules.update(dict.fromkeys({extras.split()}))"
    program = f"{hidden}; import millpond.catalog.server, millpond.cli; sys.exit(millpond.cli.main(['schema']))"
    schema = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    Draft7Validator.check_schema(schema)
    assert "closed" in schema["definitions"]["HistorizeAction"]["properties"]["closeMissing"]["description"]


def test_every_type_and_option_is_described():
    options = describe()
    types = [name for names in registry.TYPES.values() for name in names]
    assert [name for name in types if not options.blocks[name].doc or name not in options.topic_of] == []
    assert [(b.name, one.key) for b in options.blocks.values() for one in b.options if not one.doc] == []


def test_the_reference_is_current():
    written = {path.name: path.read_text("utf-8") for path in (REPOSITORY / "docs/reference").iterdir()}
    stale = {name for name, _ in written.items() ^ reference_pages().items()}
    assert not stale, "run: millpond schema --markdown docs/reference"


def test_the_reference_replaces_only_its_own_pages(lake):
    assert [lake.cli("schema", "--markdown", "pages").status for _ in range(2)] == [0, 0]
    lake.write("mine/README.md", "mine")
    assert "was not written by" in lake.cli("schema", "--markdown", "mine").err
    assert lake.files("mine") == {"README.md": b"mine"}
