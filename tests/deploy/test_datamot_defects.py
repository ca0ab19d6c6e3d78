"""What Datamot gets wrong in checking and deploying. Its faults in rendering are tested with rendering."""

import os
import socket
from datetime import datetime

import pytest
from deploy.test_oozie import PRODUCTION, have_run, statuses
from deploy.working_copy import COORDINATOR, WORKFLOW, git
from oozie.stand_ins import oozie_error

from millpond.deploy.hook import Receiver


def test_resume_resumes(work, cluster):
    work.oozie(cluster, 'orders: "start,suspend,resume"')
    work.deploy(*PRODUCTION)
    assert statuses(cluster) == ["RUNNING"]


def test_an_unknown_command_is_an_error(work, cluster):
    work.oozie(cluster, 'orders: "kill,restart"')
    assert "unknown command 'restart'" in work.refusal("deploy", *PRODUCTION)
    assert cluster.files == {}


def test_only_jobs_of_this_project_and_profile_are_touched(work, cluster):
    commit = work.oozie(cluster)
    work.deploy(*PRODUCTION)
    for path in (
        "/elsewhere",
        f"/apps/default/shop2/{commit}/test/c.xml",
        f"/apps/default/shop/{commit}/test.eu/c.xml",
    ):
        cluster.add_job("orders", path)
    for _ in range(2):
        work.deploy("--profile", "test")
    assert statuses(cluster) == ["RUNNING"] * 4 + ["KILLED", "RUNNING"]


def test_another_users_job_is_not_touched(work, cluster):
    commit = work.oozie(cluster)
    cluster.add_job("orders", f"/apps/default/shop/{commit}/production/c.xml", user="analyst")
    assert "belongs to the user 'analyst'" in work.refusal("deploy", *PRODUCTION, status=1)
    assert cluster.changes == []


def test_starting_twice_makes_one_job(work, cluster):
    work.oozie(cluster, 'orders: "start,start"')
    work.deploy(*PRODUCTION)
    assert "already running" in work.deploy(*PRODUCTION)
    assert statuses(cluster) == ["RUNNING"]


def refuse_kills(method, path, query):
    if query.get("action") == "kill":
        raise oozie_error("E0508", "User [etl] not authorized", 401)


def test_no_start_follows_a_failed_kill(work, cluster):
    work.oozie(cluster)
    work.deploy(*PRODUCTION)
    work.commit()
    cluster.before = refuse_kills
    assert "E0508" in work.refusal("deploy", *PRODUCTION, status=1)
    assert statuses(cluster) == ["RUNNING"]


def test_a_restart_does_not_replay_what_has_run(work, cluster):
    work.oozie(cluster)
    work.deploy(*PRODUCTION)
    have_run(cluster.jobs[0], "SUCCEEDED", "KILLED", "SUCCEEDED", "RUNNING", "WAITING")
    for _ in range(2):  # The second finds a job that has run nothing yet.
        work.commit()
        work.deploy(*PRODUCTION)
    assert [job["start"] for job in cluster.jobs[1:]] == ["2024-01-04T00:00Z"] * 2


@pytest.fixture
def receive(work, tmp_path):
    """Pushes to a bare repository, and does in process what its hooks would."""
    server = tmp_path / "shop.git"
    git(tmp_path, "init", "--bare", server)

    def push(branch):
        git(work.root, "push", server, f"HEAD:refs/heads/{branch}")
        lines, receiver = (
            [f"0 {git(server, 'rev-parse', branch).stdout} refs/heads/{branch}"],
            Receiver.at(server, print),
        )
        receiver.pre_receive(lines)
        receiver.post_receive(lines)

    return push


def test_only_the_deploy_branch_deploys(work, cluster, receive):
    work.oozie(cluster, head="autodeploy: production, done: false")
    for branch in ("fix/main", "feature"):
        receive(branch)
    assert cluster.files == {}
    receive("main")
    assert cluster.changes == [("start", "orders")]


def test_paths_match_exactly_and_may_name_a_folder(work, cluster):
    wrong = COORDINATOR.replace("{{CURRENT_PATH}}", "{{PROJECT_DIR}}/jobs/typo/workflow.xml")
    work.oozie(cluster, files={"jobs/users/coordinator.xml": wrong})
    assert [found.message for found in work.errors()] == ["the project has no file 'jobs/typo/workflow.xml'"]


def test_inline_datasets_and_every_source_of_properties_count(work, cluster):
    events = """<datasets><dataset name="d" frequency="60" initial-instance="2024-01-01T00:00Z" timezone="UTC">
        <uri-template>/d</uri-template></dataset></datasets>
        <input-events><data-in name="i" dataset="d"><instance>${coord:current(0)}</instance></data-in></input-events>"""
    entry = "<property><name>{}</name><value>1</value></property>".format
    workflow = WORKFLOW.replace("{{queue}}", "${a}${b}${queueName}${unset}")
    files = {
        "jobs/orders/coordinator.xml": COORDINATOR.replace("<action>", f"{events}<action>"),
        "jobs/orders/workflow.xml": workflow.replace("<start", f"<parameters>{entry('a')}</parameters><start"),
        "jobs/orders/config-default.xml": f"<configuration>{entry('b')}</configuration>",
    }
    work.oozie(cluster, files=files)
    assert [found.message for found in work.project().check()] == ["nothing sets ${unset}"]


def test_binaries_and_modes_arrive_intact(work, cluster):
    jar = b"PK\x03\x04\0\xff{{queue}}"
    work.write("run.sh", "echo {{queue}} größer").chmod(0o755)
    folder = f"/apps/default/shop/{work.oozie(cluster, files={'lib/a.jar': jar})}/production"
    work.deploy(*PRODUCTION)
    assert (cluster.files[f"{folder}/lib/a.jar"], cluster.modes[f"{folder}/run.sh"]) == (jar, "755")
    assert cluster.files[f"{folder}/run.sh"].decode() == "echo fast größer"


def test_no_variables_file_and_no_other_profiles_value_is_uploaded(work, cluster):
    work.oozie(cluster, files={"envConfig/production.conf": "env.host = fast", "jobs/.conf": "production.host: fast"})
    shown = work.deploy("--profile", "test")
    assert [name for name in cluster.files if not name.endswith(".xml")] == []
    for value in (b"fast", b"production"):
        assert value not in b"".join([*cluster.files.values(), shown.encode()])


def test_a_failed_deploy_is_not_marked_done(work, cluster, receive, tmp_path):
    work.oozie(cluster, 'orders: "resume"', head="autodeploy: production, done: false, errors: []")
    with pytest.raises(Exception, match="no live job"):
        receive("main")
    written = git(tmp_path / "shop.git", "show", "main:.deploy.conf").stdout
    assert "done: false" in written
    assert '"orders: there is no live job to resume"' in written


def test_deploying_and_scheduling_open_no_port(work, monkeypatch):
    bound = []
    monkeypatch.setattr(socket.socket, "bind", lambda _, address: bound.append(address))
    work.pipeline('cron = "@yearly"')
    work.deploy()
    assert (work.cli("scheduler", "--once").status, bound) == (0, [])


def test_one_commit_always_renders_alike(work, cluster, monkeypatch):
    monkeypatch.setitem(os.environ, "GIT_COMMITTER_DATE", datetime(2024, 5, 6, 12, 30).isoformat() + "+02:00")
    commit = work.oozie(cluster, files={"stamp.txt": "{{DEPLOY_GMT_DATETIME}} {{_rnd_alnum_10_}}"})
    stamps = set()
    for _ in range(2):
        cluster.files, cluster.folders = {}, {"/"}
        work.deploy(*PRODUCTION)
        stamps.add(cluster.files[f"/apps/default/shop/{commit}/production/stamp.txt"].decode())
    assert [stamp.split()[0] for stamp in stamps] == ["2024-05-06T10:30Z"]
