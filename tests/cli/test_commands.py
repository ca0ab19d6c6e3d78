import json
import os
import pty
import signal
import sys
import time
from contextlib import contextmanager, suppress

import pytest
from watchdog import watched_process

COMMAND = [sys.executable, "-m", "millpond"]


def test_a_new_project_runs(lake):
    assert lake.cli("init").status == 0
    assert lake.cli("check").out == "No mistakes found\n"
    assert lake.cli("run").out.startswith("historize-customers succeeded read=4 inserted=4 closed=0 ")
    assert lake.cli("sql", "select * from cities order by city limit 2").out.splitlines() == [
        "city   customers   credit",
        "-----  ---------  -------",
        "Basel          1   350.50",
        "Bern           2  1280.00",
        "(2 rows)",
    ]
    assert "exists already" in lake.cli("init").err


def test_the_test_of_a_new_project_notices_a_change(lake):
    lake.cli("init")
    text = (lake.root / "sql/cities.sql").read_text()
    lake.write("sql/cities.sql", text.replace("sum(credit)", "max(credit)"))
    assert "credit: 7.5 -> 5.5" in lake.cli("test").err


@pytest.mark.parametrize("command", ["check", "run", "plan", "status", "test"])
def test_a_folder_with_no_project_is_an_error(lake, command):
    lake.write("package.json", "{}")
    result = lake.cli(command)
    assert (result.status, "there is no configuration or script in" in result.err) == (2, True)
    lake.cli("init")
    assert lake.cli(command).status == 0


def test_an_id_in_a_query_gets_its_name_in_sql(lake):
    lake.cli("init")
    assert "hint: in SQL, it is src_customers" in lake.cli("sql", "select * from src-customers").err


def test_a_failure_of_the_system_names_the_file(lake):
    lake.write("file", "")
    assert lake.cli("init", "file/shop").err.endswith("file/shop/config: Not a directory\n")


def test_formats(lake):
    query = """select 1.10 as d, 'a,"b"' as s, null as n, date'2024-01-02' as day, map('k', array(1)) as m"""
    assert lake.cli("sql", query, "--format", "csv").out == 'd,s,n,day,m\n1.10,"a,""b""",,2024-01-02,{k -> [1]}\n'
    assert json.loads(lake.cli("sql", query, "--format", "json").out) == [
        {"d": "1.10", "s": 'a,"b"', "n": None, "day": "2024-01-02", "m": {"k": [1]}}
    ]
    assert lake.cli("sql", "select 1 a, 2 a", "--format", "csv").out == "a,a\n1,2\n"
    assert lake.cli("sql", "select 1 where false", "--format", "json").out == "[]\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek"], "did you mean 'check'?"),
        (["run", "--reference-time", "yesterday"], "not an ISO time"),
        (["run", "-c", "nowhere"], "there is no configuration at nowhere"),
        (["run", "--profile", "x"], "unknown profile 'x'\n  hint: declare it with envConfig/x.conf"),
        (["run", "--perview"], "unknown argument '--perview'; did you mean '--preview'?"),
        (["run", "load"], "to run one action, write -f ids:load"),
        (["test", "history"], "to run one test, write -k history"),
        (["sql", "select * from ou"], "did you mean 'out'?"),
    ],
)
def test_a_wrong_command_line(lake, arguments, message):
    lake.one_action()
    result = lake.cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@contextmanager
def on_terminal(lake):
    ours, theirs = pty.openpty()
    with watched_process([*COMMAND, "run"], cwd=lake.root, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        yield process, ours


def read_until(terminal, wanted):
    shown = ""
    with suppress(OSError):  # The process has ended.
        while wanted not in shown:
            shown += os.read(terminal, 4096).decode()
    return shown


def test_a_terminal_ends_with_a_table(lake):
    lake.cli("init")
    with on_terminal(lake) as (process, terminal):
        lines = [line.split() for line in read_until(terminal, "\0").rpartition("\x1b[K")[2].splitlines()]
        assert process.wait() == 0
    assert lines[0] == ["action", "state", "read", "inserted", "closed", "time"]
    assert lines[2][:5] == ["historize-customers", "succeeded", "4", "4", "0"]


def test_ctrl_c_stops_a_long_step_cleanly(lake):
    lake.one_action(sql="select max(a.id * b.id % 7) as id from range(1000000) a, range(1000000) b")
    lake.deliver({"id": [1]})
    with on_terminal(lake) as (process, terminal):
        assert "load" in read_until(terminal, "load")
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        shown = read_until(terminal, "\0")
        assert process.wait() == 130
    assert "Traceback" not in shown
    assert not (lake.root / "out").exists()
    assert not list(lake.root.rglob(".millpond-scratch*"))
