import pytest
from deploy.working_copy import COORDINATOR, VARIABLES
from oozie.stand_ins import http_time, oozie_error

from millpond.deploy.targets.continuing import resume_time, start_for
from millpond.oozie.rest import CoordinatorAction, CoordinatorHistory, Job
from millpond.oozie.times import read_date

PRODUCTION = "--profile", "production"


def statuses(cluster):
    return [job["status"] for job in cluster.jobs]


def have_run(job, *outcomes):
    """Daily, from the first of January."""
    job["actions"] = [
        {"nominalTime": http_time(f"2024-01-{day:02}T00:00Z"), "status": outcome}
        for day, outcome in enumerate(outcomes, 1)
    ]
    job["nextMaterializedTime"] = http_time(f"2024-01-{len(outcomes) + 1:02}T00:00Z")


def test_upload_then_commands_in_the_order_written(work, cluster):
    commit = work.oozie(cluster, 'users: "start, suspend", orders: "kill,start,suspend,resume"')
    work.deploy(*PRODUCTION)
    folder = f"/apps/default/shop/{commit}/production"
    names = [f"{folder}/jobs/{job}/{kind}.xml" for job in ("orders", "users") for kind in ("coordinator", "workflow")]
    assert sorted(cluster.files) == names
    assert f"<app-path>{folder}/jobs/orders</app-path>" in cluster.files[names[0]].decode()
    assert cluster.changes == [
        *(("start", "users"), ("suspend", "users")),
        *(("start", "orders"), ("suspend", "orders"), ("resume", "orders")),
    ]
    job = cluster.jobs[1]
    assert (job["coordJobPath"], job["user"]) == (f"hdfs://name:8020{names[0]}", "etl")
    assert job["properties"]["queueName"] == "fast"


def test_a_dry_run_sends_nothing(work, cluster):
    requests = []
    cluster.before = lambda *request: requests.append(request)
    work.oozie(cluster)
    assert f"orders: kill, start on {cluster.url}/oozie as etl" in work.deploy(*PRODUCTION, "--dry-run")
    assert requests == []


def test_a_job_that_the_server_would_refuse_kills_nothing(work, cluster):
    work.oozie(cluster, 'users: "kill,start", orders: "kill,start"')
    work.deploy(*PRODUCTION)
    work.commit()
    refusals = [oozie_error("E1004", "variable [x] cannot be resolved"), None]

    def refuse_the_second(method, path, query):
        if method == "POST" and (refusal := refusals.pop()):
            raise refusal

    cluster.before = refuse_the_second
    assert "orders: Oozie refused: E1004: variable [x]" in work.refusal("deploy", *PRODUCTION, status=1)
    assert statuses(cluster) == ["RUNNING", "RUNNING"]


def test_start_beside_a_job_of_an_older_release(work, cluster):
    work.oozie(cluster, 'orders: "start"')
    work.deploy(*PRODUCTION)
    work.oozie(cluster, 'orders: "start", users: "start"')
    assert 'write "kill,start"' in work.refusal("deploy", *PRODUCTION, status=1)
    assert cluster.changes == [("start", "orders"), ("start", "users")]


def test_suspending_nothing_is_an_error(work, cluster):
    work.oozie(cluster, 'orders: "suspend"')
    assert "orders: there is no live job to suspend" in work.refusal("deploy", *PRODUCTION, status=1)


@pytest.mark.parametrize(
    ("commands", "change", "start"),
    [
        ("kill,replay", ("", ""), "2024-01-01T00:00Z"),
        ("kill,start", ("2024-01-01", "2023-06-01"), "2023-06-01T00:00Z"),
        ("kill,start", ("days(1)", "hours(1)"), "2024-01-01T00:00Z"),
        ("kill,start", ("2030", "2040"), "2024-01-03T00:00Z"),
    ],
)
def test_where_a_restart_begins(work, cluster, commands, change, start):
    work.oozie(cluster)
    work.deploy(*PRODUCTION)
    have_run(cluster.jobs[0], "SUCCEEDED", "SUCCEEDED")
    work.oozie(cluster, f'orders: "{commands}"', files={"jobs/orders/coordinator.xml": COORDINATOR.replace(*change)})
    work.deploy(*PRODUCTION)
    assert cluster.jobs[1]["start"] == start


def test_a_start_long_after_a_kill_takes_up_what_was_killed(work, cluster):
    work.oozie(cluster)
    work.deploy(*PRODUCTION)
    have_run(cluster.jobs[0], "KILLED", "SUCCEEDED", "RUNNING", "WAITING")
    for commands in ("kill", "start"):
        work.oozie(cluster, f"orders: {commands}")
        work.deploy(*PRODUCTION)
    assert cluster.jobs[1]["start"] == "2024-01-03T00:00Z"


def test_a_restart_keeps_to_the_series_of_times():
    end_of_january, end_of_february = read_date("2024-01-31T00:00Z"), read_date("2024-02-29T00:00Z")
    history = CoordinatorHistory({}, [CoordinatorAction(end_of_january, "SUCCEEDED")], end_of_february)
    job = Job("1", "a", "/", "etl", "RUNNING")
    assert resume_time(job, history, "2023-12-31T00:00Z", "${coord:months(1)}") == end_of_january
    assert start_for(end_of_february, "${coord:endOfDays(1)}") == "2024-02-28T23:59Z"


def test_going_back_undoes_the_starts(work, cluster):
    first = work.oozie(cluster, "orders: start")
    work.deploy(*PRODUCTION)
    have_run(cluster.jobs[0], "SUCCEEDED")
    workflow = (work.root / "jobs/orders/workflow.xml").read_text()
    new = {"jobs/new/coordinator.xml": COORDINATOR, "jobs/new/workflow.xml": workflow}
    work.oozie(cluster, 'orders: "kill,start", new: start', files=new)
    work.deploy(*PRODUCTION)
    work.deploy("--back")
    [live] = [job for job in cluster.jobs if job["status"] == "RUNNING"]
    assert (live["coordJobName"], first in live["coordJobPath"], live["start"]) == ("orders", True, "2024-01-02T00:00Z")


def test_a_secret_reaches_the_job_and_nothing_else(work, cluster, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "s3cret<&>")
    variables = f'{VARIABLES}url: "{cluster.url}"\nsysoptions.oozie.dbPassword: "###ENV#SHOP_PASSWORD###"'
    work.oozie(cluster, files={".conf": variables})
    shown = work.deploy(*PRODUCTION)
    assert cluster.jobs[0]["properties"]["dbPassword"] == "s3cret<&>"
    assert b"s3cret" not in b"".join([*cluster.files.values(), shown.encode()])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('sysoptions.oozie.uri: "localhost"', "sysoptions.oozie.uri must be"),
        ("sysoptions.hdfs.hadoop.security.authentication: kerberos", "Kerberos is not supported"),
        ('PROJECT_DIR: "/apps/shop"', "one folder for the commit"),
    ],
)
def test_unusable_cluster_settings(work, cluster, setting, words):
    work.oozie(cluster, files={".conf": f'{VARIABLES}url: "{cluster.url}"\n{setting}'})
    message = work.refusal("deploy", *PRODUCTION)
    assert words in message
    assert message.startswith(".conf:")
