import json
import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from oozie.stand_ins import Refusal
from watchdog import watched_process

from millpond import Project
from millpond.deploy.records import pid_lock
from millpond.deploy.schedule.progress import ScheduleProgress
from millpond.deploy.schedule.status import status

NIGHTLY = 'cron = "0 2 * * *", start = "2024-01-01"'


def days(schedule):
    return [run.nominal_time.day for run in schedule.runs]


def test_missed_times_are_run_once_oldest_first(work):
    work.pipeline(f'{NIGHTLY}, end = "2024-01-05"')
    work.deploy()
    assert days(work.work_at("2024-01-01T01:59Z")) == []
    assert days(work.work_at("2024-01-03T02:00Z")) == [1, 2, 3]
    assert days(work.work_at("2024-01-02T02:00Z")) == [1, 2, 3]  # The clock was set back.
    schedule = work.work_at("2024-02-01T00:00Z")
    assert (days(schedule), schedule.state, len(work.labels())) == ([1, 2, 3, 4], "ended", 4)


def test_without_catch_up(work):
    work.pipeline(f"{NIGHTLY}, catchUp = false")
    work.deploy()
    assert days(work.work_at("2024-01-09T12:00Z")) == [9]


def test_without_a_start_times_count_from_the_first_deploy(work):
    work.pipeline('cron = "@hourly"')
    work.deploy()
    deployed = work.deploy_home().deployments().current("local").deployed
    assert len(work.work_at((deployed + timedelta(hours=2)).isoformat()).runs) == 2


def test_partition_values_come_from_the_nominal_time(work):
    work.pipeline(f'{NIGHTLY}, timezone = Asia/Tokyo, partitionValues.dt = "%Y-%m-%d", partitionOffset = "-1 day"')
    text = (work.root / "lake.conf").read_text().replace("saveMode = Append", "partitions = [dt]")
    text = text.replace('"id int"', '"id int", partitions = [dt]').replace("select id,", "select id, dt,")
    (work.root / "in" / "rows.csv").unlink()
    inputs = {f"in/dt={day}/rows.csv": "id\n1\n" for day in ("2023-12-30", "2023-12-31", "2024-01-01", "2024-01-02")}
    work.commit({"lake.conf": text, **inputs})
    work.deploy()
    assert work.work_at("2024-01-01T17:00Z").failed == []
    assert work.delta("lake/out", ["dt"]) == [("2023-12-31",), ("2024-01-01",)]


def test_retries_then_one_alert_and_a_rerun(work, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("ALERTS", f"{cluster.url}/alerts")
    command = json.dumps(["sh", "-c", f'echo "$MILLPOND_NOMINAL_TIME" >> {tmp_path}/told'])
    alerts = f'onFailure {{ webhook = "###ENV#ALERTS###", command = {command} }}'
    work.pipeline(f'{NIGHTLY}, retries = 1, retryDelay = "10 minutes", {alerts}')
    work.deploy()
    work.write("in/rows.csv", "id\nseven\n")
    assert work.work_at("2024-01-01T02:00Z").state == "retrying"
    assert (work.work_at("2024-01-01T02:09Z").current.attempts, cluster.alerts) == (1, [])
    assert work.work_at("2024-01-01T02:10Z").state == "waiting"
    [alert] = cluster.alerts
    assert (alert["schedule"], alert["attempts"], "seven" in alert["error"]) == ("nightly", "2", True)
    assert "seven" not in work.deploy_home().progress_file("nightly").read_text()
    assert (tmp_path / "told").read_text() == "2024-01-01T02:00:00Z\n"
    assert "nightly failed for 2024-01-01T02:00Z" in work.cli("scheduler", "status").out

    work.write("in/rows.csv", "id\n7\n")
    assert len(work.work_at("2024-01-02T02:00Z").failed) == 1
    assert "the next is 2024-01-02T02:00" in work.refusal("scheduler", "rerun", "nightly", "2024-01-01T03:00")
    assert work.cli("scheduler", "rerun", "nightly").out == "Queued 1 run of nightly\n"
    schedule = work.work_at("2024-01-02T03:00Z")
    assert (days(schedule), schedule.failed, len(work.labels())) == ([1, 2, 1], [], 2)


def test_a_broken_alert_holds_nothing_up(work, cluster):
    def refuse(*_):
        raise Refusal(404, b"", {})

    cluster.before = refuse
    work.pipeline(f'{NIGHTLY}, onFailure {{ webhook = "{cluster.url}/alerts", command = [./absent] }}')
    work.deploy()
    work.write("in/rows.csv", "id\nseven\n")
    assert len(work.work_at("2024-01-02T02:00Z").failed) == 2


def test_runs_of_one_schedule_never_overlap(work):
    work.pipeline()
    work.deploy()
    with pid_lock(work.deploy_home().run_lock("nightly")):
        assert days(work.work_at("2024-01-01T02:00Z")) == []
    with pid_lock(work.deploy_home().folder / "scheduler.lock"):
        assert "already running" in work.refusal("scheduler", status=1)


@pytest.mark.parametrize("moment", ["before the run", "after the run"])
def test_a_crash_neither_drops_nor_doubles_a_run(work, monkeypatch, moment):
    work.pipeline()
    work.deploy()
    run = Project.run

    def crash(*arguments, **options):
        if moment == "after the run":
            run(*arguments, **options)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Project, "run", crash)
        work.work_at("2024-01-01T02:00Z")
    assert days(work.work_at("2024-01-02T02:00Z")) == [1, 2]
    assert len(work.labels()) == 2


def test_a_run_that_keeps_dying_is_given_up(work, monkeypatch):
    work.pipeline()
    work.deploy()
    monkeypatch.setattr(Project, "run", lambda *_, **__: sys.exit())
    for _ in range(3):
        with pytest.raises(SystemExit):
            work.work_at("2024-01-01T02:00Z")
    assert "died 3 times" in work.work_at("2024-01-01T02:00Z").runs[0].error


def test_commands_for_schedules(work):
    def deploy(commands):
        work.pipeline(**{".deploy.conf": f'deploy.local.coordinators.nightly: "{commands}"'})
        work.deploy()

    deploy("kill,start")
    work.work_at("2024-01-01T02:00Z")
    deploy("suspend")
    assert work.work_at("2024-01-02T02:00Z").state == "suspended"
    deploy("resume")
    deploy("kill,start")
    assert days(work.work_at("2024-01-02T02:00Z")) == [1, 2]
    deploy("replay")
    assert days(work.work_at("2024-01-01T02:00Z")) == [1, 2, 1]
    deploy("kill")
    deploy("start")
    assert status(work.deploy_home())[0].next_time > datetime.now(UTC)


@pytest.mark.slow
def test_one_pass_ends_though_new_times_keep_coming(work):
    start = datetime.now(UTC).replace(microsecond=0)
    work.pipeline(
        f'cron = "* * * * * *", start = "{start.isoformat()}", catchUp = false, onFailure.command = [sleep, "1"]'
    )
    work.deploy()
    work.write("in/rows.csv", "id\nseven\n")
    assert "runs failed in: nightly" in work.refusal("scheduler", "--once", status=1)
    assert status(work.deploy_home())[0].state == "due"


def test_a_damaged_record_is_named_and_not_started_over(work):
    work.pipeline()
    work.deploy()
    work.deploy_home().progress_file("nightly").write_text('{"version": 2}')
    assert "nightly.json is damaged" in work.refusal("scheduler", "--once", status=1)
    assert not (work.root / "lake").exists()


@pytest.mark.slow
def test_the_scheduler_and_its_worker_are_killed_and_started_again(work):
    work.pipeline(f'{NIGHTLY}, end = "2024-01-13"')
    work.deploy()
    file = work.deploy_home().progress_file("nightly")
    command = [sys.executable, "-m", "millpond", "scheduler"]
    with watched_process(command, cwd=work.root, stderr=subprocess.PIPE) as scheduler:
        while scheduler.poll() is None and len(ScheduleProgress.read(file).runs) < 2:
            time.sleep(0.01)
        with pid_lock(work.deploy_home().switch_lock):  # The worker cannot get to its end meanwhile.
            scheduler.kill()
            os.kill(int(work.deploy_home().run_lock("nightly").read_text()), signal.SIGKILL)
        scheduler.communicate()
    assert len(ScheduleProgress.read(file).runs) < 12
    assert work.cli("scheduler", "--once").status == 0
    assert (days(status(work.deploy_home())[0]), len(work.labels())) == (list(range(1, 13)), 12)


def test_late_data_is_alerted_once_until_it_has_been_on_time(work, cluster):
    work.pipeline(f'{NIGHTLY}, onFailure.webhook = "{cluster.url}/alerts"')
    work.commit({"lake.conf": (work.root / "lake.conf").read_text() + 'dataObjects.src.maxAge = "36 hours"'})
    work.deploy()
    alerted = []
    for number in range(1, 8):
        if number in (1, 5):
            delivered = datetime(2024, 1, number, tzinfo=UTC).timestamp()
            os.utime(work.root / "in/rows.csv", (delivered, delivered))
        schedule = work.work_at(f"2024-01-0{number}T02:00Z")
        alerted.append((len(cluster.alerts), list(schedule.late)))
    assert alerted == [(0, []), (0, []), (1, ["src"]), (1, ["src"]), (1, []), (1, []), (2, ["src"])]
    alert = cluster.alerts[0]
    assert (alert["event"], alert["error"]) == ("late", "'src' is 2 days old, and its maxAge is 36 hours")
    assert "nightly has late data" in work.cli("scheduler", "status").out
    nightly = json.loads(work.cli("scheduler", "status", "--format", "json").out)["schedules"]["nightly"]
    assert (nightly["late"], nightly["runs"][0]["nominal_time"]) == (["src"], "2024-01-01T02:00:00+00:00")
