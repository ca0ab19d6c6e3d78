"""With real git, whose hooks start real processes."""

import json
import subprocess
import threading

import pytest
from deploy.working_copy import VARIABLES, WORKFLOW, WorkingCopy, git

from millpond.deploy.hook import Receiver
from millpond.deploy.targets.write_back import written_back
from millpond.diagnostics import ProjectError
from millpond.project.deployment.deploy_file import read_targets
from millpond.render import render

DUE = 'autodeploy: production # Ask before changing this.\n  done: false\n  errors: [ "an [old] one" ]'


@pytest.fixture
def hosted(work, tmp_path):
    """A bare repository without hooks."""
    folder = tmp_path.resolve() / "team" / "shop.git"
    git(tmp_path, "init", "--bare", folder)
    git(work.root, "remote", "add", "origin", folder)
    return folder


@pytest.fixture
def server(work, hosted):
    assert work.cli("hook", "install", hosted).status == 0
    return hosted


def push(work, *refs):
    return git(work.root, "push", "origin", *(refs or ["main"]), check=False)


@pytest.mark.slow
def test_errors_reject_the_push_and_a_clean_one_deploys(work, server, cluster):
    work.oozie(cluster, head=DUE, files={"jobs/users/workflow.xml": WORKFLOW.replace('to="end"', 'to="edn"')})
    rejected = push(work)
    assert rejected.returncode
    assert "remote: jobs/users/workflow.xml:2:14: error: there is no node 'edn'" in rejected.stderr
    assert (git(server, "for-each-ref").stdout, cluster.files) == ("", {})

    commit = work.oozie(cluster, head=DUE)
    before = (work.root / ".deploy.conf").read_text()
    assert "orders: started" in push(work).stderr
    assert f"/apps/team/shop/{commit}/production/" in cluster.jobs[0]["coordJobPath"]
    git(work.root, "pull", "origin", "main")
    assert (work.root / ".deploy.conf").read_text() == before.replace("false", "true").replace(
        '[ "an [old] one" ]', "[]"
    )

    work.commit()
    assert "Not deploying" in push(work).stderr
    work.deploy("--profile", "production")  # From a clone, it is the same project.
    assert [job["status"] for job in cluster.jobs] == ["KILLED", "RUNNING"]


def test_a_push_deploys_locally_and_the_scheduler_finds_it(work, server):
    commit = work.pipeline(**{".deploy.conf": "deploy.local { autodeploy: default }"})
    assert "is the current release" in push(work).stderr
    assert git(server, "show", "main:.deploy.conf").stdout.endswith("deploy.local.done: true\n")
    work.work_at("2024-01-01T03:00Z", server / "millpond")
    assert work.delta(server / "millpond/default/data/lake/out") == [(1, "one")]
    assert commit[:12] in work.cli("scheduler", "status", "-C", server).out


@pytest.mark.slow
def test_two_pushes_at_once(work, server, cluster):
    """The second arrives while the first is uploading."""
    uploading, arrived = threading.Event(), threading.Event()
    cluster.before = lambda *_: uploading.set() or arrived.wait(60)
    commits = [work.oozie(cluster, head=DUE), work.commit({"notes.txt": "later"})]

    def start(commit):
        command = ["git", "push", "origin", f"{commit}:refs/heads/main"]
        return subprocess.Popen(command, cwd=work.root, stderr=subprocess.PIPE, text=True)

    first = start(commits[0])
    assert uploading.wait(60)
    second = start(commits[1])
    while second.poll() is None and git(server, "rev-parse", "main").stdout.strip() != commits[1]:
        arrived.wait(0.1)
    arrived.set()
    assert "a later push has arrived" in first.communicate()[1]
    assert "Updated .deploy.conf" in second.communicate()[1]
    assert [(job["status"], job["coordJobPath"].split("/")[6]) for job in cluster.jobs] == [
        ("KILLED", commits[0]),
        ("RUNNING", commits[1]),
    ]
    assert git(server, "rev-parse", "main^").stdout.strip() == commits[1]
    assert "done: true" in git(server, "show", "main:.deploy.conf").stdout


def check_push(work, hosted, lines=None):
    commit = work.commit()
    push(work)
    Receiver.at(hosted, print).pre_receive(lines or [f"0 {commit} refs/heads/main"])


OUTSIDE = {
    "include": {"lake.conf": 'include required("PRIVATE/file.conf")'},
    "include in variables": {".conf": 'include required("PRIVATE/file.conf")'},
    "include in orders": {".deploy.conf": 'include required("PRIVATE/file.conf")'},
    "partial": {"a.txt": "{{>PRIVATE/file.conf}}"},
    "plugin": {"a/a.plug": 'run: "PRIVATE"'},
    "link": {"a.conf": None},
    "link as variables": {".conf": None},
    "link as orders": {".deploy.conf": None},
    "environment": {".conf": "a: ${SERVER_ONLY}"},
    "environment in a pipeline": {"lake.conf": "actions.a.type: ${SERVER_ONLY}"},
    "environment in orders": {".deploy.conf": "deploy.local.autodeploy: ${SERVER_ONLY}"},
}


@pytest.mark.parametrize("files", OUTSIDE.values(), ids=OUTSIDE)
def test_a_push_reaches_nothing_outside_itself(work, hosted, tmp_path, monkeypatch, files):
    monkeypatch.setenv("SERVER_ONLY", "confidential")
    (private := tmp_path / "private").mkdir()
    (private / "file.conf").write_text("confidential = yes\n")
    for name, text in {".conf": "", **files}.items():
        if text is None:
            (work.root / name).symlink_to(private / "file.conf")
        else:
            work.write(name, text.replace("PRIVATE", str(private)))
    with pytest.raises(ProjectError) as caught:
        check_push(work, hosted)
    assert "confidential" not in str(caught.value)


def test_checking_a_push_runs_none_of_its_code(work, hosted, tmp_path):
    provider = 'global.secretProviders.OWN.className = "own.Provider"\nenv.password = "###OWN#a###"'
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Provider: pass\ndef clean(table): return table"
    steps = f"""[{{ type = ScalaClassSparkDfTransformer, className = own.clean }}
        {{ type = PythonCodeDfTransformer, code = {json.dumps(code)} }}]"""
    provider += f"""
        dataObjects.more {{ type = ParquetFileDataObject, path = more }}
        actions.own {{ type = CopyAction, inputId = src, outputId = more, transformers = {steps} }}"""
    work.pipeline(**{"more.conf": provider, "own.py": code, ".deploy.conf": "deploy.local.autodeploy: default"})
    check_push(work, hosted)
    assert not (tmp_path / "ran").exists()


def test_a_push_passes_on_only_allowed_variables(work, hosted, cluster):
    variables = f'{VARIABLES}url: "{cluster.url}"\nsysoptions.oozie.dbPassword: "###ENV#SHOP_PASSWORD###"'
    work.oozie(cluster, head=DUE, files={".conf": variables})
    with pytest.raises(ProjectError, match="a push may not read ###ENV#SHOP_PASSWORD###"):
        check_push(work, hosted)
    commit = work.commit()
    push(work)
    assert work.cli("hook", "install", hosted, "--allow-env", "SHOP_PASSWORD").status == 0
    Receiver.at(hosted, print).pre_receive([f"0 {commit} refs/heads/main"])


def test_deleted_branches_and_tags_are_not_checked(work, hosted, capsys):
    broken = work.commit({"lake.conf": "{"})
    check_push(work, hosted, [f"{broken} {'0' * 40} refs/heads/old", f"0 {broken} refs/tags/v1"])
    assert capsys.readouterr().out == ""


def test_install_replaces_only_its_own_hooks(work, server):
    assert "those to live can deploy" in work.cli("hook", "install", server, "--branch", "live").out
    (server / "hooks" / "post-receive").write_text("#!/bin/sh\nmail\n")
    assert "there is already a hook" in work.refusal("hook", "install", server)
    assert "not a bare git repository" in work.refusal("hook", "install", work.root)


def test_one_command_does_the_same_in_ci(work, hosted, cluster, tmp_path, capsys, monkeypatch):
    commit = work.oozie(cluster, head=DUE)
    push(work)
    git(tmp_path, "clone", "--depth=1", "--branch=main", hosted.as_uri(), "runner")
    runner = WorkingCopy(tmp_path / "runner", capsys)
    git(runner.root, "checkout", "--detach")
    monkeypatch.setenv("GITHUB_REF_NAME", "7/merge")
    assert "only main deploys" in runner.cli("hook", "ci").out
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    assert runner.cli("hook", "ci").status == 0
    assert f"/apps/team/shop/{commit}/production/" in cluster.jobs[0]["coordJobPath"]
    assert "done: true" in git(hosted, "show", "main:.deploy.conf").stdout
    assert "is not the tip of main" in runner.cli("hook", "ci").out
    assert len(cluster.jobs) == 1


@pytest.mark.parametrize("errors", [[], ['a: "{{b}}" ${c}\n# ü']])
@pytest.mark.parametrize(
    "text",
    [
        'deploy { oozie { # Kept\n autodeploy: "{{name}}", done = false, errors = ["x]", """y]"""] } }',
        '\ufeff// Kept\r\n{\r\n "deploy": { "oozie": { "autodeploy": "{{name}}" } }\r\n} # done: false\r\n',
        'deploy.oozie { autodeploy: "{{name}}", done: {{flag}} } # Kept',
        'flag: false\ndeploy.oozie { autodeploy: "{{name}}", done: ${flag}, errors: [] } # Kept\n',
    ],
    ids=["in place", "absent, in JSON", "a tag", "a substitution"],
)
def test_writing_back_keeps_the_rest(tmp_path, text, errors):
    (tmp_path / ".conf").write_text("name: live, flag: false")
    (file := tmp_path / ".deploy.conf").write_bytes(text.encode())
    file.write_bytes(written_back(text.encode(), {"oozie": (read_targets(render(tmp_path, None))["oozie"], errors)}))
    settings, after = read_targets(render(tmp_path, None))["oozie"], file.read_bytes().decode()
    assert (settings.autodeploy, settings.done, list(settings.errors)) == ("live", not errors, errors)
    assert all(kept in after for kept in (" Kept", "{{name}}", "\r\n" * ("\r" in text)))


@pytest.mark.slow
def test_a_typo_after_a_python_source_is_found_from_the_deployed_runs(work, server):
    def commit(column):
        return work.commit(
            {
                ".deploy.conf": "deploy.local { autodeploy: default }",
                "feed.py": 'class Rows:\n    def read(self, context):\n        return [{"id": 1, "qty": 2}]\n',
                "lake.conf": f"""
                dataObjects.src.type = feed.Rows
                dataObjects.out {{ type = DeltaLakeTableDataObject, path = lake/out, table.name = out }}
                actions.load {{
                  type = CopyAction, inputId = src, outputId = out
                  transformers = [{{ type = SQLDfTransformer, code = "select id, {column} from src" }}]
                }}
                schedules.nightly {{ cron = "0 2 * * *", start = "2024-01-01" }}
                """,
            }
        )

    commit("qty")
    assert "is the current release" in push(work).stderr
    work.work_at("2024-01-01T03:00Z", server / "millpond")
    git(work.root, "pull", "origin", "main")

    commit("qtty")
    assert "did you mean 'qty'" in work.refusal("deploy", "--home", server / "millpond")
    rejected = push(work, "main:topic")
    assert rejected.returncode
    assert "did you mean 'qty'" in rejected.stderr

    commit("discount")
    accepted = push(work).stderr
    assert "going by the columns last seen in 'src'" in accepted
    assert "is the current release" in accepted
