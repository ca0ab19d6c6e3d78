"""The servers that tests start end with the process that started them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from scratch_project import REPOSITORY
from watchdog import watched_process

pytestmark = [pytest.mark.server, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]

HOLDER = """
import sys
import time
from pathlib import Path

from catalog.conftest import browser
from file_servers import s3_bucket
from watchdog import watched_process

def test_hold(request, monkeypatch):
    {start}
    Path("started").touch()
    time.sleep(600)
"""
STARTS = {
    "postgres": "request.getfixturevalue('postgres_server')",
    "mariadbd": "request.getfixturevalue('mariadb_server')",
    "moto.server": "s3_bucket(monkeypatch)",
    "SparkConnectServer": "request.getfixturevalue('spark_remote')",
    "signal.pause": "held = watched_process([sys.executable, '-c', 'import signal; signal.pause()']); held.__enter__()",
    "chromium": "request.getfixturevalue('browser')",
}
"""How a test gets each server, by a word of the server's command line."""


def descendants(pid):
    children = []
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, thread.read_text().split())
    return [found for child in children for found in (child, *descendants(child))]


def command_line(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


@pytest.mark.parametrize("server", STARTS)
def test_a_killed_worker_leaves_no_server(tmp_path, monkeypatch, server):
    monkeypatch.delenv("MILLPOND_TEST_SPARK", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"), prepend=os.pathsep)
    (tmp_path / "test_hold.py").write_text(HOLDER.format(start=STARTS[server]))
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--all", "--basetemp=temporary"]
    with watched_process(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as worker:
        try:
            while not (tmp_path / "started").exists():
                if worker.poll() is not None:
                    output = worker.stdout.read()
                    assert "1 skipped" in output, output
                    pytest.skip(f"{server} is not installed")
                time.sleep(0.05)
            started = descendants(worker.pid)
            assert any(server in command_line(pid) for pid in started)
        finally:
            worker.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while any(map(command_line, started)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(filter(None, map(command_line, started))) == []
