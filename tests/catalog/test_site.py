import html
import re
import shutil
from urllib.parse import unquote, urlsplit

import httpx
import pytest
from catalog import shop as shop_project
from catalog.pages import everything, words, written
from deploy.working_copy import WorkingCopy
from scratch_project import REPOSITORY

SOURCE = 'type = CsvFileDataObject, schema = "id int, name string"'
SVG = '<svg xmlns="http://www.w3.org/2000/svg"/>'


PAGES = {
    "data-objects/revenue.html": [
        "Revenue by country and day",
        "for the finance team's daily report.",
        "total The sum of paid orders, in CHF decimal(19,2) orders.amount",
        "buyer check best-buyer The last buyer by name",
        "Rows 4",
        "where o.status = 'paid'",
    ],
    "data-objects/orders.html": [
        "id primary key int",
        "Defined in lake.conf:23",
        "Rows 75",
        "most: 45 rows",
        "amount > 0",
    ],
    "data-objects/scores.html": ["follow from what is stored now", "not traced through score"],
    "actions/load-orders.html": ["Reads raw-orders Writes orders", "Run 3 failed", "45 read, 45 inserted"],
    "connections/warehouse.html": ["published", "sales?password=***", "###ENV#SALES_USER###"],
    "runs/3.html": ["1 row of 'orders' breaks the constraint 'positive'", "sum-revenue cancelled"],
    "runs/2.html": ["'best-buyer' of 'revenue' should be"],
    "schedules.html": ["nightly 30 2 * * * Europe/Zurich", "Waits for exports s3a://shop:***@exports"],
    "options/actions.html": ["closeMissing boolean The input is a complete snapshot", "Default: true"],
}


@pytest.mark.parametrize(("page", "expected"), PAGES.items(), ids=list(PAGES))
def test_what_a_page_says(site, page, expected):
    assert [text for text in expected if text not in words(site / page)] == []


def test_every_link_leads_somewhere(site):
    for page in site.rglob("*.html"):
        for address in set(re.findall(r'(?:href|src)="([^"]*)"', page.read_text())):
            link = urlsplit(html.unescape(address))
            target = page.parent / unquote(link.path) if link.path else page
            assert target.is_file(), (page, address)
            if link.fragment and target.name != "lineage.html":
                assert f'id="{link.fragment}"' in target.read_text(), (page, address)


def test_the_shop_shows_no_secret_and_no_value(site):
    assert [text for text in shop_project.PRIVATE if text in everything(site)] == []


def test_no_secret_appears_wherever_it_is_written(lake, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hush1")
    lake.configure('''
        dbPassword = hush2
        web { type = WebserviceFileDataObject }
        dataObjects {
          a = ${web} { url = "https://127.0.0.1:1/"${SHOP_TOKEN}"/"${dbPassword}"?api_key=hush3" }
          b = ${web} { url = "https://hush4@127.0.0.1:1/", additionalHeaders.X-Own = hush5 }
          c = ${web} { url = "https://127.0.0.1:1/~{authMode.token}", authMode { type = TokenAuthMode, token = hush6 } }
          d { type = com.example.Own, pin = hush7, metadata.description = "See ftp://me:hush8@127.0.0.1/" }
          e { type = CsvFileDataObject, path = e, schema = "id string, token string" }
          f { type = ParquetFileDataObject, path = f }
        }
        actions.lock { type = CopyAction, inputId = e, outputId = f, transformers = [
          { type = EncryptColumnsTransformer, encryptColumns = [id], key = hush9hush9hush9h }
          { type = SQLDfTransformer, code = """select * from %{inputViewName}
            where token = id or token = 'x''hush10'""" }
        ] }
        actions.call { type = CustomScriptAction, inputIds = [], outputIds = [d], scripts = [
          { type = CmdScript, linuxCmd = "fetch -p hush11" }
        ] }
    ''')
    site = written(lake)
    assert re.findall(r"hush\d+", everything(site)) == []
    assert "where token = id or token = '***'" in words(site / "actions/lock.html")


VALUES = re.compile("Quirinus|7654321")
FAILING = {
    "a cast": {"sql": "select cast(name as int) as id from src"},
    "raise_error": {"sql": "select id from src where raise_error(name) is null"},
    "a conflict of keys": {"action": "type = DeduplicateAction", "sql": "select left(name, 8) as id, name from src"},
    "an overflow": {"sql": "select id * 2000 as id from src"},
    "a file": {"source": 'type = CsvFileDataObject, schema = "id int, name int"'},
    "Python": {"action": "type = CopyAction, transformers = [{ type = ScalaClassDfTransformer, className = x.fail }]"},
    "an expectation": {
        "action": "type = CopyAction, expectations = "
        '[{ type = SQLExpectation, name = last, aggExpression = "max(name)", expectation = "is null" }]'
    },
}


@pytest.mark.parametrize("settings", FAILING.values(), ids=list(FAILING))
def test_a_failure_shows_no_value(lake, settings):
    lake.one_action(**{"source": SOURCE, **settings})
    lake.write("x.py", "def fail(table, context):\n    raise ValueError(table.to_pylist())")
    lake.write("src/rows.csv", "id,name\n1,Quirinus\n7654321,Quirinus's: son\n")
    assert VALUES.search(lake.failure())
    site = written(lake)
    assert "Errors and failed checks" in words(site / "runs/1.html")
    assert not VALUES.search(everything(site))


def test_a_scripts_tables(lake):
    shutil.copytree(REPOSITORY / "examples/bikes", lake.root, dirs_exist_ok=True)
    site = written(lake, "--profile", "test")
    page = words(site / "data-objects/Rides.html")
    assert "Each ride, at the price that held when it began." in page
    assert "Rides := SELECT r.id" in page and "Takings :=" not in page
    assert "Riders.latest := SELECT" in words(site / "data-objects/Riders.html")


def test_releases_and_their_schedules(tmp_path, capsys):
    work = WorkingCopy(tmp_path.resolve() / "shop", capsys)
    commit = work.pipeline()
    work.deploy()
    page = words(written(work) / "schedules.html")
    assert f"{commit[:12]} current Change" in page and "nightly 0 2 * * * due 2024-01-01 02:00 UTC" in page


def test_description_files(lake, tmp_path):
    lake.one_action(source=SOURCE)
    (tmp_path / "outside.svg").write_text(SVG)
    lake.write("description/images/a plan.svg", SVG)
    lake.write("description/actions/lod.md", "Misnamed")
    lines = ["![plan](images/a%20plan.svg) ![far](https://127.0.0.1:1/a.png) ![out](../../../outside.svg)", ""]
    lines += ['@column "NAME": Grüezi', "@column nam Gone", "# Notes", "```", "@column id kept", "```"]
    lake.write("description/dataObjects/src.md", "\ufeff" + "\r\n".join(lines))
    warnings = lake.cli("catalog", "--out", "site").err
    page = lake.root / "site/data-objects/src.html"
    assert page.read_text().count('<img src="data:image/svg+xml;base64,') == 1
    assert '<a href="https://127.0.0.1:1/a.png">far</a>' in page.read_text()
    assert "name Grüezi string" in words(page) and "Notes @column id kept" in words(page)
    assert "outside.svg' is not in the project" in warnings and "did you mean 'load'?" in warnings
    assert "src.md:4:1: warning: 'src' has no column 'nam'" in warnings


def test_writing_again_replaces_only_the_catalog(lake):
    lake.one_action(source=SOURCE)
    site = written(lake)
    lake.write("site/CNAME", "mine")
    lake.configure("dataObjects.only { type = CsvFileDataObject, path = a }")
    written(lake)
    assert [path.name for path in (site / "data-objects").iterdir()] == ["only.html"]
    assert (site / "CNAME").exists()
    refused = lake.cli("catalog", "--out", ".")
    assert refused.status == 2 and "holds other files" in refused.err


def test_ids_that_differ_only_in_case_get_their_own_files(lake):
    lake.configure("connections { Db { type = HadoopFileConnection, pathPrefix = a }, db = ${connections.Db} }")
    assert len({path.name.lower() for path in (written(lake) / "connections").iterdir()}) == 2


def test_the_server(lake, serve):
    lake.one_action(source=SOURCE)
    with serve(lake.root) as url, httpx.Client(base_url=url, trust_env=False) as client:
        assert "Overview" in client.get("/").text
        assert client.get("/", headers={"Host": "localhost:9"}).status_code == 200
        assert client.get("/", headers={"Host": "localhost.example.org"}).status_code == 403
        assert [client.get(path).status_code for path in ("/lake.conf", "/static/%2e%2e/site.py")] == [404, 404]
        assert client.get("/runs/1.html").status_code == 404
        lake.write("src/rows.csv", "id,name\n1,a\n")
        lake.run()
        assert "succeeded" in client.get("/runs/1.html").text
        taken = lake.cli("catalog", "--port", urlsplit(url).port)
        assert taken.status == 2 and "choose another with --port" in taken.err
        lake.configure("dataObjects {")
        assert client.get("/").status_code == 503
        lake.configure("dataObjects.fresh { type = CsvFileDataObject, path = a }")
        assert "fresh" in client.get("/data-objects.html").text
