"""Leaves out the tests that need Spark or a server, and the slowest others, unless `--all` is given.

A test is left out if it has the mark `server` or `slow`, runs on Spark, or uses one of the fixtures below. One that
asks for a server only as it runs is skipped by `require_server`, which everything that starts a server calls.
"""

import os
import signal

import pytest
from scratch_project import SHARED, require

SERVER_FIXTURES = {"spark_remote", "postgres_server", "mariadb_server", "kafka", "browser"}
SLOW_FIXTURES = {"processes"}  # Its tests kill a run at each of its steps.
_may_start_servers = True


def require_server(name, is_installed=True):
    if not _may_start_servers:
        pytest.skip(f"{name} starts only with --all")
    require(is_installed, f"{name} is not installed")


def is_on_spark(item):
    return hasattr(item, "callspec") and item.callspec.params.get("engine_options") == "spark"


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run slow tests, and those that need Spark or a server")


def pytest_configure(config):
    global _may_start_servers
    _may_start_servers = config.getoption("--all")
    # Tests that were started in the background ignore Ctrl-C, and would pass that on to the runs that they stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get("CI") and not (SHARED / "cases").is_dir():
        raise pytest.UsageError(f"{SHARED / 'cases'} is missing, and CI may not skip the tests that read it")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if _needs_all(item)])
        items[:] = [item for item in items if not _needs_all(item)]


def _needs_all(item):
    is_marked = item.get_closest_marker("server") or item.get_closest_marker("slow")
    return is_marked or is_on_spark(item) or (SERVER_FIXTURES | SLOW_FIXTURES).intersection(item.fixturenames)


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--all"):
        terminalreporter.write_line("Slow tests, and those that need Spark or a server, run only with --all.")
