"""A lake that release 0.1.0 wrote is continued with nothing lost or doubled."""

import shutil
import subprocess

import pytest
from scratch_project import ScratchProject, ordered
from upgrade.archive import unpack
from upgrade.scenarios import RELEASED_DAYS, SCENARIOS, date, events, new_partition


@pytest.fixture
def released(tmp_path, capsys, monkeypatch):
    """Gives a project of the archive, as that release left it."""

    def open_project(name):
        root = unpack(name, tmp_path.resolve())
        monkeypatch.chdir(root)
        monkeypatch.delenv("MILLPOND_PROFILE", raising=False)
        return ScratchProject(root, {}, capsys)

    return open_project


def succeed(lake, *arguments):
    result = lake.cli(*arguments)
    assert result.status == 0, result.out + result.err
    return result.out


def run(lake, scenario, day, hour=0):
    succeed(lake, *scenario.command(day), "--reference-time", f"{date(day)}T{hour:02}:00")


def assert_rows(lake, scenario, last_day):
    expected = {query: ordered(rows) for query, rows in scenario.expected(last_day).items()}
    assert {query: lake.sql(query) for query in expected} == expected


def load_day(lake, scenario, day):
    scenario.deliver(lake.root, day)
    run(lake, scenario, day)
    assert_rows(lake, scenario, day)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_next_days_are_loaded_once(released, name):
    lake, scenario = released(name), SCENARIOS[name]
    assert_rows(lake, scenario, RELEASED_DAYS)
    load_day(lake, scenario, 3)
    load_day(lake, scenario, 4)


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.can_run_twice])
@pytest.mark.slow
def test_a_first_run_with_nothing_new_changes_no_row(released, name):
    lake, scenario = released(name), SCENARIOS[name]
    run(lake, scenario, RELEASED_DAYS, hour=12)
    assert_rows(lake, scenario, RELEASED_DAYS)
    load_day(lake, scenario, 3)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.slow
def test_the_state_folder_is_not_needed(released, name):
    lake, scenario = released(name), SCENARIOS[name]
    shutil.rmtree(lake.root / ".millpond")
    load_day(lake, scenario, 3)


@pytest.mark.parametrize("kind", ["append", "history"])
def test_a_partition_that_an_action_had_missed_is_taken_once(released, kind):
    lake, scenario = released(f"pending-{kind}"), SCENARIOS[f"{kind}-after-partitions"]
    run(lake, scenario, 3, hour=12)
    assert_rows(lake, scenario, 3)
    load_day(lake, scenario, 4)


@pytest.mark.parametrize("name", ["history", "delta-increment"])
def test_an_old_run_is_rolled_back_and_done_again(released, name):
    lake, scenario = released(name), SCENARIOS[name]
    succeed(lake, "rollback", 2)
    assert_rows(lake, scenario, 1)
    run(lake, scenario, 2, hour=12)
    assert_rows(lake, scenario, 2)


def test_the_catalog_shows_old_runs_beside_new_ones(released):
    lake = released("delta-increment")
    load_day(lake, SCENARIOS["delta-increment"], 3)
    succeed(lake, "catalog", "--out", "site")
    listing = (lake.root / "site/runs.html").read_text()
    for number in (1, 2, 3):
        assert f"runs/{number}.html" in listing
        page = (lake.root / f"site/runs/{number}.html").read_text()
        assert "to-out" in page and "succeeded" in page


def run_the_remaining_times(lake):
    """Gives the label of the release that loaded each day."""
    for day in (3, 4):
        new_partition(lake.root, day)
    succeed(lake, "scheduler", "--once")
    labels = dict(lake.sql("select id, label from out"))
    assert lake.sql("select id, v from out") == [row for day in (1, 2, 3, 4) for row in events(day)]
    return [labels[day * 10] for day in (1, 2, 3, 4)]


def test_a_schedule_goes_on_with_its_old_release(released):
    lake = released("scheduled")
    assert run_the_remaining_times(lake) == ["one", "two", "two", "two"]
    status = succeed(lake, "scheduler", "status", "nightly")
    assert [day for day in (1, 2, 3, 4) if date(day) not in status] == []


def test_old_releases_are_listed_and_can_be_returned_to(released):
    lake = released("scheduled")
    commits = subprocess.check_output(["git", "rev-list", "HEAD"], cwd=lake.root, text=True).split()
    listing = succeed(lake, "deploy", "--list")
    assert [commit[:7] in listing for commit in commits] == [True, True]
    succeed(lake, "deploy", "--back")
    assert run_the_remaining_times(lake) == ["one", "two", "one", "one"]
