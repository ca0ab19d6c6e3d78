import json
import threading

import pytest
from run_projects import APPEND, BY_DAY, NEW, arrive, breakable, copy, csv, declare, delta, ids, parquet, states

import millpond
from millpond.run.records import read_run, recent_runs, record_path
from millpond.run.results import Observer


def siblings(lake, *, broken):
    stores = csv("src", BY_DAY), delta("log", APPEND), delta("mid", BY_DAY), delta("out", BY_DAY)
    query = breakable("src") if broken else None
    declare(lake, *stores, copy("src", "log"), copy("src", "mid", sql=query), copy("mid", "out"))
    for day in (1, 2):
        arrive(lake, f"src/d={day}/a.csv", day)


def runs(lake):
    return recent_runs(lake.root / ".millpond")


def test_resume_skips_what_is_finished_and_keeps_the_options(lake):
    siblings(lake, broken=True)
    failed = lake.cli("run", "--partition-values", "d=2")
    assert (failed.status, "run 1: 1 succeeded, 1 failed, 1 cancelled" in failed.err) == (1, True)
    assert "to-out cancelled" in failed.out
    lake.failure(resume=True)
    siblings(lake, broken=False)
    resumed = lake.run(resume=True)
    assert (resumed.run_id, resumed.attempt) == (1, 3)
    assert resumed.reference_time == runs(lake)[0].first_reference_time
    assert states(resumed) == {"to-log": "skipped", "to-mid": "succeeded", "to-out": "succeeded"}
    assert ids(lake, "log") == ids(lake, "out") == [2]
    assert "no failed run to resume" in lake.cli("run", "--resume").err


def test_any_other_run_starts_afresh(lake):
    siblings(lake, broken=True)
    for _ in range(2):
        lake.failure(name="nightly")
    assert ids(lake, "log") == [1, 1, 2, 2]


def test_a_state_path_with_a_name_resumes_only_the_same_command(lake, monkeypatch):
    siblings(lake, broken=True)
    monkeypatch.setenv("SDL_STATE_PATH", "state")
    for day in (1, 2, 1):
        assert lake.cli("run", "-n", "nightly", "--partition-values", f"d={day}").status == 1
    assert ids(lake, "log") == [1, 2]
    assert [(run.id, run.attempts) for run in recent_runs(lake.root / "state")] == [(2, 1), (1, 2)]


def test_attempts_with_one_key_are_one_run_whatever_comes_between(lake):
    siblings(lake, broken=True)
    lake.failure(key="monday")
    siblings(lake, broken=False)
    assert lake.run(key="tuesday").run_id == 2
    assert states(lake.run(key="monday"))["to-log"] == "skipped"
    assert set(states(lake.run(key="monday")).values()) == {"skipped"}
    assert ids(lake, "log") == [1, 1, 2, 2]


def test_a_record_has_times_metrics_and_errors_but_no_rows(lake):
    rule = 'constraints = [{ name = short, expression = "length(v) < 3", errorMsgCols = [v] }]'
    highest = 'expectations = [{ type = SQLExpectation, name = top, aggExpression = "max(v)" }]'
    stores = csv("src"), delta("good", highest), delta("checked", rule), delta("keyed", key="v"), delta("cast")
    cast = copy("src", "cast", sql="select cast(v as int) id from src")
    declare(
        lake, *stores, copy("src", "good"), copy("src", "checked"), copy("src", "keyed", kind="HistorizeAction"), cast
    )
    arrive(lake, "src/a.csv", 1, 2, value="confidential")
    assert lake.failure().count("confidential") >= 3
    [run] = runs(lake)
    good, checked = run.actions["to-good"], run.actions["to-checked"]
    assert (run.state, good.metrics["inserted"], good.outputs["good"].measures["records_written"]) == ("failed", 2, 2)
    assert run.started <= good.started <= run.ended and good.seconds > 0
    assert checked.errors[0].startswith("lake.conf:") and "'short'" in checked.errors[0]
    assert not [name for name, data in lake.files(".millpond").items() if b"confidential" in data]


def test_a_record_of_a_newer_millpond_is_refused_and_a_torn_line_is_not(lake):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    path = record_path(lake.root / ".millpond", 1)
    path.write_bytes(path.read_bytes()[:-9])
    assert read_run(lake.root / ".millpond", 1).state == "killed"
    assert (states(lake.run(resume=True)), runs(lake)[0].state) == ({"to-out": "skipped"}, "succeeded")
    path.write_text(json.dumps({"event": "attempt", "version": 3}))
    assert "written by a newer Millpond" in lake.failure(resume=True)
    assert lake.run().run_id == 2


def test_an_unexpected_exception_fails_only_its_action(lake, monkeypatch):
    from millpond.stores.files.base import FileContents

    declare(lake, csv("src"), parquet("bad"), delta("good"), copy("src", "bad"), copy("src", "good"))
    arrive(lake, "src/a.csv", 1)
    monkeypatch.setattr(FileContents, "stage", lambda *_: {}["secret row"])
    result = lake.cli("run")
    assert (result.status, "unexpected KeyError in 'to-bad'" in result.err, ids(lake, "good")) == (1, True, [1])
    assert "secret row" not in runs(lake)[0].actions["to-bad"].errors[0]


@pytest.mark.both_engines
def test_independent_actions_run_together(lake):
    class Meeting(Observer):
        both = threading.Barrier(2, timeout=60)

        def started(self, action, progress):
            if action in ("to-x", "to-y"):
                self.both.wait()

    stores = csv("src"), delta("x"), delta("y"), delta("z"), delta("never"), delta("bad")
    failing = copy("x", "bad", sql=breakable("x")), copy("bad", "never")
    declare(lake, *stores, copy("src", "x"), copy("src", "y"), copy("y", "z"), *failing)
    arrive(lake, "src/a.csv", 1)
    with pytest.raises(millpond.RunFailedError) as caught:
        lake.run(parallelism=3, observer=Meeting())
    assert (states(caught.value.result)["to-never"], ids(lake, "z")) == ("cancelled", [1])


@pytest.mark.parametrize("flags", [["--test", "dry-run"], ["--test", "config"], ["--preview"]])
def test_a_trial_touches_nothing(lake, flags):
    moving = copy("src", "mid", "executionMode.type = FileIncrementalMoveMode")
    declare(lake, csv("src"), parquet("mid", APPEND), delta("out", APPEND), moving, copy("mid", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    before = sorted(lake.root.rglob("*"))
    assert lake.cli("run", *flags).status == 0
    assert sorted(lake.root.rglob("*")) == before
