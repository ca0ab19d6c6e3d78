"""Partitions that are whole snapshots, downloads, and what an edit or an upgrade asks before it goes on."""

import json

from current.projects import KEY, copy, daily, declare, edit, incremental, rows, send, send_day, table, worked
from deploy.working_copy import WorkingCopy
from scratch_project import ScratchProject
from upgrade.archive import unpack

LATEST = "executionMode.type = LatestPartitionMode"


def snapshots(lake, mode):
    current = copy("stg", "current", mode, sql="select id, n from stg")
    daily(
        lake, table("current"), table("past", KEY), current, copy("current", "past", type_="HistorizeAction"), mode=""
    )


def test_check_asks_what_the_partitions_before_a_history_mean(lake):
    snapshots(lake, "")
    [question] = lake.errors()
    assert "is each partition a whole snapshot?" in question.message and "LatestPartitionMode" in question.hint
    snapshots(lake, LATEST)
    for day, delivery in ((9, [(1, 1), (2, 1)]), (10, [(1, 2)])):
        send_day(lake, day, *delivery)
        lake.run(day)
    assert rows(lake, "current") == [(1, 2)]
    assert lake.sql("select id, n, year(dl_ts_delimited) from past") == [(1, 1, 2024), (1, 2, 9999), (2, 1, 2024)]
    assert worked(lake.run(11)) == []
    lake.run(12, feed="ids:to_current", partition_values=[{"day": 9}])
    assert rows(lake, "current") == [(1, 1), (2, 1)]


def test_an_unchanged_download_makes_no_new_version(lake, web):
    service = f'dataObjects.api {{ type = WebserviceFileDataObject, url = "{web.url}/rows" }}'
    raw = 'dataObjects.raw { type = CsvFileDataObject, path = raw, schema = "id int, n int" }'
    declare(lake, service, raw, table("out"), copy("api", "raw", type_="FileTransferAction"), copy("raw", "out"))
    web.answers["/rows"] = ["id,n\n1,1\n", "id,n\n1,1\n", "id,n\n1,2\n"]
    assert [worked(lake.run()) for _ in range(3)] == [["to_out", "to_raw"], ["to_raw"], ["to_out", "to_raw"]]
    assert rows(lake, "out") == [(1, 2)]


def test_an_equal_result_makes_no_commit_and_is_not_computed_twice(lake):
    daily(lake, table("total"), copy("stg", "total", sql="select sum(n) n from stg"))
    send_day(lake, 1, (1, 5))
    lake.run()
    send_day(lake, 2, (2, 0))
    assert lake.run().actions["to_total"].reason == "new rows folded in: stg changed; the result is unchanged"
    assert (worked(lake.run()), lake.version("lake/total")) == ([], 0)


def test_a_typo_in_an_edit_is_named_before_the_choices(lake):
    source = "dataObjects.src { type = CustomDfDataObject, creator.className = rows.read }"
    lake.write("rows.py", "def read(context):\n    return [{'id': 1, 'n': 2}]\n")
    log = copy("stage", "log", "executionMode.type = DataObjectStateIncrementalMode", sql="select id, n from stage")
    declare(lake, source, table("stage"), table("log", "saveMode = Append"), copy("src", "stage"), log)
    lake.run()
    edit(lake, "id, n from", "id, nn from")
    assert "unknown column 'nn'" in lake.failure()


def test_deploy_shows_the_plan_and_refuses_a_release_that_would_stop(tmp_path, capsys):
    work = WorkingCopy(tmp_path.resolve() / "shop", capsys)
    incremental(work)
    send(work, "src/a.csv", (1, 1))
    work.commit()
    assert "to_log: new rows: it has no cursor yet" in work.deploy()
    work.run()
    edit(work, "id, n from", "id, n * 2 n from")
    work.commit()
    assert "the first run of this release would stop: 'to_log' has stopped: its SQL changed" in work.refusal("deploy")
    assert len(work.deploy_home().deployments().releases["local"]) == 1
    assert "to_log: stops" in work.deploy("--force", "--dry-run")
    edit(work, "type = CopyAction", "type = CopyAction, onChange = forward")
    work.commit()
    assert "0 in full, 0 in part, 1 with nothing to do" in work.deploy()


def test_an_action_that_release_0_1_0_narrowed_asks_once(tmp_path, capsys):
    lake = ScratchProject(unpack("partitions", tmp_path.resolve()), {}, capsys)
    name = next(lake.root.glob("*.conf")).name
    text = (lake.root / name).read_text()
    lake.write(name, text + '\nactions.to-daily.transformers = [{ type = SQLDfTransformer, code = "QUERY" }]')
    edit(lake, "QUERY", "select day, max(count(*)) over () as n from mid group by day", name)
    plan = json.loads(lake.cli("plan", "--format", "json").out)["actions"]["to-daily"]
    assert plan["stops"] and "used to read only the partitions of 'mid'" in plan["reason"]
    assert "LatestPartitionMode" in lake.failure()
    lake.run(accept_changes=True)
    assert worked(lake.run()) == []
