"""What the site says of runs that went wrong, of schedules and sandboxes, and of whether a table is current."""

import json
import re
from contextlib import contextmanager
from datetime import datetime, timedelta

import httpx
import pytest
from catalog.pages import everything, plain, words, written
from deploy.working_copy import WorkingCopy

from millpond.engines.locks import try_lock
from millpond.run.action_run import ActionRun
from millpond.run.records import record_path

SOURCE = 'type = CsvFileDataObject, schema = "id int, amount int"'
TWO_OUTPUTS = f"""
    dataObjects {{
      src {{ {SOURCE}, path = src }}
      first {{ type = DeltaLakeTableDataObject, path = first, table.name = first }}
      second {{ type = DeltaLakeTableDataObject, path = second, table.name = second }}
    }}
    actions.split {{
      type = CustomDataFrameAction, inputIds = [src], outputIds = [first, second], mainOutputId = second
      transformers = [{{
        type = SQLDfsTransformer, code {{ first = "select * from src", second = "select * from src" }}
      }}]
    }}
"""


@pytest.fixture
def serving(serve):
    @contextmanager
    def pages(root):
        with serve(root) as url, httpx.Client(base_url=url, trust_env=False) as client:
            yield lambda name: plain(client.get(f"/{name}.html").text)

    return pages


def record_of(lake, run_id=1):
    return record_path(lake.root / ".millpond", run_id)


def test_a_bad_value_is_shown_with_its_place_and_cause(lake, serving):
    lake.one_action(source=SOURCE)
    lake.write("src/a.csv", "id,amount\n1,12 EUR\n")
    lake.failure()
    with serving(lake.root) as page:
        assert "src/a.csv:2: column 'amount': '***' does not fit the type int hint: correct" in page("runs/1")
        assert "apples" not in page("runs/1")


def test_a_run_that_stops_at_its_check_is_a_failed_run_with_nothing_to_undo(lake, serving):
    lake.one_action(source="type = CsvFileDataObject", sql="select id, amount from src")
    lake.write("src/a.csv", "id,amount\n1,2\n")
    lake.run()
    lake.write("src/a.csv", "id,amounts\n1,2\n")
    lake.failure(preview=True)
    lake.failure()
    with serving(lake.root) as page:
        assert "Last run failed" in page("index")
        for name in ("runs/2", "actions/load"):
            assert re.search(r"lake.conf:\d+:\d+: unknown column 'amount' hint: did you mean 'amounts'", page(name))
        assert "State stopped 'load' has a mistake" in page("data-objects/out")
    assert lake.project().rollback("last").restored == {"out": None}


def test_a_failed_output_and_its_resumed_run(lake, serving, monkeypatch):
    def store(self, contents, *more, real=ActionRun._store):
        if contents.store.id == "second":
            raise OSError("the disk is full")
        real(self, contents, *more)

    lake.configure(TWO_OUTPUTS)
    lake.write("src/a.csv", "id,amount\n1,2\n")
    with monkeypatch.context() as patch:
        patch.setattr(ActionRun, "_store", store)
        lake.failure()
    events = [json.loads(line) for line in record_of(lake).read_text().split("\n") if line]
    for event in events:
        for key in event.keys() & {"time", "started"}:
            event[key] = str(datetime.fromisoformat(event[key]) - timedelta(hours=5))
    record_of(lake).write_text("\n".join(map(json.dumps, events)))
    lake.configure(TWO_OUTPUTS.replace("* from", "nope from"))
    lake.failure(resume=True)
    lake.configure(TWO_OUTPUTS)
    assert lake.run(resume=True).run_id == 1
    with serving(lake.root) as page:
        run = page("runs/1")
        assert re.search("split attempt 1 .*the disk is full", run)
        assert re.search("first published second not published split attempt 2 succeeded .* second published", run)
        assert re.search(r"Duration [\d.]+ m?s 2 attempts", run)
        assert re.search("attempt 2 published .* attempt 1 not published", page("data-objects/second"))


def test_a_run_that_is_killed_while_its_page_is_served(lake, serving):
    lake.configure(TWO_OUTPUTS)
    lake.write("src/a.csv", "id,amount\n1,2\n")
    lake.run()
    lines = record_of(lake).read_text().split("\n")
    last = next(number for number, line in enumerate(lines) if '"published"' in line)
    record_of(lake).write_text("\n".join(lines[: last + 1]))
    with serving(lake.root) as page:
        with record_of(lake).open("ab") as file:
            assert try_lock(file, shared=False)
            assert "split running" in page("runs/1")
        assert re.search("split killed .* first published second maybe published", page("runs/1"))


def test_the_server_follows_the_data(lake, serving):
    lake.one_action(source="type = CsvFileDataObject, maxAge = 1d")
    lake.write("src/a.csv", "id\n1\n")
    with serving(lake.root) as page:
        assert "State missing" in page("data-objects/out")
        lake.run()
        assert re.search(r"State current Age \d+ second", page("data-objects/out"))
        assert "Oldest allowed 1 day" in page("data-objects/src")
        assert re.search("All rows : .* 1 read", page("runs/1"))
        lake.write("src/a.csv", "id,colour\n1,red\n")
        assert "colour string" in page("data-objects/src")
        lake.write("src/a.csv", "id\n1\n2\n")
        reason = lake.project().status().data_objects["out"].reason
        assert reason and f"State behind {reason}" in page("data-objects/out")
        assert f"out behind {reason}" in page("index")


def test_an_age_and_a_reason_show_no_value(lake):
    source = 'type = CsvFileDataObject, schema = "id int, seen date", partitions = [town], maxAge = 1d'
    lake.one_action(source=f"{source}, ageColumn = seen", target="type = ParquetFileDataObject, partitions = [town]")
    lake.write("src/town=Xanthi/a.csv", "id,seen\n1,2024-01-01\n")
    lake.run(partition_values=[{"town": "Xanthi"}])
    lake.write("src/town=Xanthi/a.csv", "id,seen\n1,Quirinus\n")
    assert "Quirinus" in lake.project().status().data_objects["src"].age.problem
    site = written(lake)
    assert "late Age its age cannot be told" in words(site / "data-objects/src.html")
    assert not re.search("Quirinus|Xanthi", everything(site))


def test_a_table_on_a_server_is_not_asked_for(lake, web, serving):
    lake.configure(f"""
        dataObjects.api {{ type = WebserviceFileDataObject, url = "{web.url}" }}
        dataObjects.out {{ type = CsvFileDataObject, path = out }}
        actions.fetch {{ type = FileTransferAction, inputId = api, outputId = out }}
    """)
    lake.write("out/a.csv", "id\n1\n")
    with serving(lake.root) as page:
        assert "State unknown 'api' is not on this machine" in page("data-objects/out")
    assert not web.requests


def test_a_failed_schedule(tmp_path, capsys, serving):
    work = WorkingCopy(tmp_path.resolve() / "shop", capsys)
    work.pipeline()
    work.deploy()
    work.write("in/rows.csv", "id\n1,Quirinus\n")
    assert work.work_at("2024-01-01T03:00Z").failed
    with serving(work.root) as page:
        assert re.search(r"failed 2024-01-01 02:00 UTC Run 1 .*in/rows\.csv:2", page("schedules"))
        assert "Quirinus" not in page("schedules")
        with (work.deploy_home().folder / "scheduler.lock").open("ab") as file:
            assert try_lock(file, shared=False)
            assert "The scheduler is running" in page("schedules")
        assert "The scheduler is not running" in page("schedules")


def test_a_sandbox(lake):
    target = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }, allowSchemaEvolution = true"
    lake.one_action(source=SOURCE, target=target, sql="select * from src")
    lake.write("src/a.csv", "id,amount\n1,7654321\n2,5\n")
    lake.run()
    lake.one_action(source=SOURCE, target=target, sql="select id, amount + 1 as amount, 1 as one from src where id = 1")
    lake.run(sandbox="try")
    site = written(lake, "--sandbox", "try")
    expected = "2 rows stored, 1 in the sandbox 1 changed, 1 deleted amount differs in 1 row one is added, as int"
    assert expected in words(site / "sandboxes.html") and expected in words(site / "data-objects/out.html")
    assert "765432" not in everything(site)


def test_the_texts_of_columns(lake):
    schema = "id int comment 'The key', net int comment 'Before tax', "
    schema += "address struct<zip: string, town: string comment 'In full'>"
    sql = "select number, net, address from (select id as number, net * 2 as net, address from src)"
    lake.one_action(
        source=f'type = JsonFileDataObject, schema = "{schema}"', target="type = ParquetFileDataObject", sql=sql
    )
    lake.write("description/dataObjects/src.md", "@column address.zip Four digits\n@column address.zap Gone")
    lake.write("s.sqrl", "T := SELECT /** One, always */ COALESCE(1, 2) AS `one`, 2 AS two;\nU := SELECT `one` FROM T;")
    assert "has no column 'address.zap'" in lake.cli("catalog", "--out", "site").err
    site = lake.root / "site"
    page = words(site / "data-objects/out.html")
    assert "number The key As in src.id" in page and "Before tax" not in page
    assert "address.zip Four digits As in src.address" in page and "address.town In full" in page
    assert "one One, always As in T.one" in words(site / "data-objects/U.html")
    found = (site / "data/search.js").read_text()
    assert all(text in found for text in ("Before tax", "Four digits", "One, always"))
