from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from millpond.project.deployment.schedules import Schedule

BERLIN = "Europe/Berlin"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2024-03-30T00:00", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]),
        ("0,30 2,3 * * *", "2024-03-31T00:00", ["03-31T01:00", "03-31T01:30", "04-01T00:00"]),
        ("30 2 * * *", "2024-10-26T00:00", ["10-26T00:30", "10-27T00:30", "10-28T01:30"]),
        ("30 2 * * *", "2024-10-27T01:10", ["10-28T01:30", "10-29T01:30"]),
        ("@hourly", "2024-10-26T23:30", ["10-27T00:00", "10-27T01:00", "10-27T02:00"]),
        ("0 * * * *", "2024-03-30T23:30", ["03-31T00:00", "03-31T01:00", "03-31T02:00"]),
    ],
    ids=["skipped", "skipped onto another", "repeated", "from the second pass", "hourly in autumn", "hourly in spring"],
)
def test_clock_changes(cron, after, expected):
    timing = Schedule(cron=cron, timezone=BERLIN).timing()
    times = list(islice(timing.after(at(after)), len(expected)))
    assert [f"{time:%m-%dT%H:%M}" for time in times] == expected
    assert [next(timing.after(time)) for time in times[:-1]] == times[1:]  # As after a restart.


@pytest.mark.parametrize("zone", [BERLIN, "America/Santiago", "America/Havana", "Australia/Lord_Howe"])
@pytest.mark.parametrize("cron", ["0 0 * * *", "15 2 * * *", "30 23 * * *"])
def test_a_daily_schedule_loads_each_day_of_a_year_once(zone, cron):
    values = {"partition_values": {"dt": "%Y-%m-%d"}, "partition_offset": "-1 day"}
    schedule = Schedule(cron=cron, timezone=zone, start="2024-01-02", end="2025-01-02", **values)
    cursor, days = at("2000-01-01"), []
    while cursor := schedule.timing().next(cursor, at("2030-01-01")):
        days.append(schedule.partition(cursor)["dt"])
    assert days == [f"{at('2024-01-01') + timedelta(days=n):%Y-%m-%d}" for n in range(366)]


def test_without_catch_up_only_the_latest_time_is_due():
    timing = Schedule(cron="* * * * *", start="1990-01-01", catch_up=False).timing()
    assert timing.next(at("1900-01-01"), at("2024-05-06T12:30:40")) == at("2024-05-06T12:30")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('cron = "61 * * * *"', "bad minute"),
        ('cron = "0 0 30 2 *"', "bad day"),
        ('cron = "0 0 2 * * *"', "a field for seconds"),
        ('cron = "daily"', "wrong number of fields"),
        ("timezone = Europe/Berln", "did you mean 'Europe/Berlin'?"),
        ('start = "01/02/2024"', "is not a time"),
        ('start = "2024-02-01", end = "2024-01-01"', "must be after the start"),
        ("retries = -1", "greater than or equal to 0"),
        ("retrys = 1", "did you mean 'retries'?"),
        ("retryDelay = soon", "not a length of time"),
        ('retryDelay = "-5 minutes"', "not a length of time"),
        ("feed = lode", "did you mean 'load'?"),
        ('partitionValues.dt = "%Y"', "partitioned by 'dt'"),
        ("partitionValues.dt = yyyy-MM-dd", "%Y-%m-%d"),
        ('partitionValues.dt = "%b"', "stands for no part"),
        ('onFailure.webhook = "example.com"', "starts with http"),
        ('onFailure.webhook = "###EVN#HOOK###"', "did you mean 'ENV'?"),
        ("onFailure {}", "needs a 'command' or a 'webhook'"),
    ],
)
def test_check_points_at_the_line(lake, setting, words):
    lake.one_action("type = CopyAction, metadata.feed = load")
    lake.deliver({"id": [1]})
    lake.write("schedules.conf", f'schedules.nightly {{\n  cron = "@daily"\n  {setting}\n}}')
    [found] = [found for found in lake.errors() if words in str(found)]
    assert (found.file, found.line) == ("schedules.conf", 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("deploy.ozie {}", "did you mean 'oozie'?"),
        ("deploi {}", "did you mean 'deploy'?"),
        ("deploy.oozie.autodeploy: prodution", "did you mean 'production'?"),
        ("deploy.oozie.done: maybe", "valid boolean"),
        ('deploy.oozie.coordinators.ordres: "start"', "did you mean 'orders'?"),
        ('deploy.oozie.coordinators.orders: "kill, strat"', "did you mean 'start'?"),
        ("deploy.oozie.coordinators.orders: [kill, start]", "found a list"),
        ('deploy.local.schedules.nightly: "suspend"', "there is no schedule 'nightly'"),
    ],
)
def test_mistakes_in_the_deploy_file(work, cluster, text, words):
    work.oozie(cluster, files={".deploy.conf": f"# A comment\n{text}\n"})
    [found] = work.errors()
    assert (found.file, found.line, words in str(found)) == (".deploy.conf", 2, True)
