import json
import time

import httpx
import pytest
from current.projects import edit, incremental
from deploy.working_copy import PIPELINE, git
from run_projects import copy, delta

import millpond

SCRIPT = """
CREATE TABLE Visits (id INT NOT NULL, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'data/visits.jsonl');
Total := SELECT count(*) + {more} AS n FROM Visits;
"""


def test_commands_work_on_the_release_of_a_bare_repository(work, tmp_path, monkeypatch):
    bare = tmp_path / "shop.git"
    git(tmp_path, "init", "--bare", "--initial-branch=main", bare)
    assert "nothing is deployed" in work.refusal("run", "-C", bare)
    work.pipeline()
    git(work.root, "push", bare, "main")
    work.deploy("-C", bare)
    work.work_at("2024-01-01T02:00Z", bare / "millpond")
    release = millpond.load_release(bare)
    files = sorted(release.root.rglob("*"))

    def labels():
        return work.cli("sql", "-C", bare, "select label from out", "--format", "csv").out.split()[1:]

    assert labels() == ["one"]
    assert (work.cli("run", "-C", bare).status, labels()) == (0, ["one", "one"])
    assert (work.cli("rollback", "last", "--home", bare / "millpond").status, labels()) == (0, ["one"])
    assert "load" in work.cli("plan", "-C", bare).out
    assert json.loads(work.cli("status", "-C", bare, "--format", "json").out)["data_objects"]["out"]["updated"]
    monkeypatch.chdir(tmp_path)
    assert work.cli("catalog", "-C", bare, "--out", "site").status == 0
    assert "rolled back" in (tmp_path / "site/runs.html").read_text()
    assert "needs a working copy" in work.refusal("test", "-C", bare)
    assert (sorted(release.root.rglob("*")), (work.root / "lake").exists()) == (files, False)
    with pytest.raises(millpond.ProjectError, match="no configuration or script"):
        millpond.load(tmp_path / "site").run()


def test_every_push_deploys_and_nothing_is_written_back(work, tmp_path):
    bare = tmp_path / "shop.git"
    git(tmp_path, "init", "--bare", "--initial-branch=main", bare)
    work.cli("hook", "install", bare)
    work.write(".deploy.conf", "deploy.local { autodeploy: default, everyPush: true, done: true }")
    commit = work.pipeline()
    git(work.root, "push", bare, "main")
    assert millpond.load_release(bare).root.name == git(bare, "rev-parse", "main").stdout.strip() == commit
    work.write(".deploy.conf", "deploy.local { everyPush: true, schedules.nightly: replay }")
    refusal = work.refusal("check")
    assert ("would replay it" in refusal, "needs a profile" in refusal) == (True, True)


@pytest.mark.parametrize("in_working_copy", [True, False])
def test_a_source_inside_a_release_is_the_same_input_in_the_next(work, tmp_path, in_working_copy):
    home = None if in_working_copy else tmp_path / "home"
    work.write("shop.sqrl", SCRIPT.format(more=0))
    works = []
    for change in ({"data/visits.jsonl": '{"id": 1}\n'}, {"README": "Hello"}, {"data/visits.jsonl": '{"id": 2}\n'}):
        work.commit(change)
        shown = work.deploy(*(["--home", home] if home else []))
        result = millpond.load_release(work.root, home=home).run()
        works.append(("0 in full, 0 in part" in shown, {action.state for action in result.actions.values()}))
    assert [is_idle for is_idle, _ in works] == [False, True, False]
    assert works[1][1] == {"skipped"}


def test_a_served_release_switches_on_the_next_deploy(work):
    work.commit({"shop.sqrl": SCRIPT.format(more=0), "data/visits.jsonl": '{"id": 1}\n'})
    work.deploy()
    reports = []
    with millpond.serve_release(millpond.load_release(work.root), port=0, report=reports.append) as server:

        def total():
            return httpx.post(server.url, json={"query": "{ Total { n } }"}, timeout=60).json()["data"]["Total"][0]["n"]

        def offered():
            base = server.url.removesuffix("/graphql")
            listing = httpx.post(f"{base}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, timeout=60)
            tools = {tool["name"] for tool in listing.json()["result"]["tools"]}
            return httpx.get(f"{base}/rest/queries/Total", timeout=60).json()["data"], "GetNew" in tools

        assert total() == 1
        assert offered() == ([{"n": 1}], False)
        commit = work.commit({"shop.sqrl": SCRIPT.format(more=10) + "New := SELECT id FROM Visits;"})
        work.deploy()
        deadline = time.monotonic() + 60
        while not reports and time.monotonic() < deadline:
            time.sleep(0.05)
        assert (reports, total()) == ([f"serving release {commit[:12]}"], 11)
        assert offered() == ([{"n": 11}], True)


def only_spark(schedules):
    return PIPELINE.replace("'LABEL'", "java_method('java.lang.String', 'valueOf', id)") + schedules


def test_each_schedule_is_checked_for_its_engine(work):
    nightly = 'schedules.nightly { cron = "@daily", engine = spark }\n'
    work.commit({"lake.conf": only_spark(nightly), "in/rows.csv": "id\n1\n"})
    work.deploy()
    assert work.cli("status").status == 0
    work.write("lake.conf", only_spark(nightly + 'schedules.hourly.cron = "@hourly"'))
    assert "java_method" in work.refusal("check")
    work.write("lake.conf", PIPELINE + 'schedules.hourly { cron = "@hourly", remote = "sc://localhost" }')
    assert "add engine = spark" in work.refusal("check")


def test_a_schedule_runs_on_spark(work, spark_remote, monkeypatch):
    monkeypatch.setenv("CLUSTER", spark_remote)
    nightly = 'cron = "0 2 * * *", start = "2024-01-01", engine = spark, remote = "###ENV#CLUSTER###"'
    work.commit({"lake.conf": only_spark(f"schedules.nightly {{ {nightly} }}"), "in/rows.csv": "id\n7\n"})
    work.deploy()
    assert [run.error for run in work.work_at("2024-01-01T02:00Z").runs] == [None]
    assert work.labels() == ["7"]


@pytest.mark.slow
def test_a_push_is_not_refused_for_a_setting_from_the_servers_environment(work, tmp_path, monkeypatch):
    bare = tmp_path / "shop.git"
    git(tmp_path, "init", "--bare", "--initial-branch=main", bare)
    work.cli("hook", "install", bare)
    work.write(".deploy.conf", "deploy.local { autodeploy: default, everyPush: true }")
    incremental(work)
    edit(work, "path = src,", "path = src, csvOptions.nullValue = ${?SHOP_NULL},")
    work.commit({"src/a.csv": "id,n\n1,1\n"})
    git(work.root, "push", bare, "main")
    monkeypatch.setenv("SHOP_NULL", "none")
    millpond.load_release(bare).run()
    commit = work.commit({"more.conf": delta("later") + copy("log", "later")})
    assert "to-later: built: it does not exist yet" in git(work.root, "push", bare, "main").stderr
    assert millpond.load_release(bare).root.name == commit


def test_a_working_copy_is_tried_against_the_data_of_a_release(work, tmp_path):
    home = tmp_path / "releases"
    derived = PIPELINE.replace(", saveMode = Append", "")
    work.pipeline(**{"lake.conf": derived + 'schedules.nightly.cron = "0 2 * * *"'})
    work.deploy("--home", home)
    assert work.cli("run", "--home", home).status == 0
    work.write("lake.conf", derived.replace("LABEL", "new"))
    assert "rebuilt: its SQL changed" in work.cli("plan", "--against", home).out
    assert "add --sandbox NAME" in work.refusal("run", "--against", home)
    assert work.cli("run", "--sandbox", "try", "--against", home).status == 0
    assert "1 row inserted" in work.cli("diff", "try", "--against", home).out
    query = ("sql", "select label from out", "--format", "csv", "--against", home)
    assert work.cli(*query, "--sandbox", "try").out.split() == ["label", "new"]
    assert work.cli(*query).out.split() == ["label", "LABEL"]
    assert work.cli("sandbox", "drop", "try", "--against", home).status == 0
    assert not (work.root / "lake").exists()
