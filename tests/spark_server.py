"""One Spark Connect server for all tests, and which of them run on both engines.

Those in the folders of `ON_BOTH_ENGINES` do if they use `lake`, unless they are marked `duckdb_only` with a reason.
The mark's `but` is a pattern for the ids of cases that run on Spark all the same. Any other
test asks for it with the mark `both_engines`.
"""

import os
import re
import shutil
from importlib.util import find_spec
from unittest.mock import patch
from uuid import uuid4

import pytest
from suites import is_on_spark, require_server

from millpond.engines.spark.server import SparkServer

ON_BOTH_ENGINES = ("actions", "quality", "stores")
# With a few rows, compiling code and describing plans cost more than running them.
FOR_TINY_DATA = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "0",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
}
QUICK_TO_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=400m"
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
SESSION = uuid4()
"""Tests share it, as each new session starts Python workers of its own. One that sets Spark options needs its own."""


def require_spark():
    require_server("Spark", find_spec("pyspark") and shutil.which("java"))


def start_server(folder):
    # Each stage compresses a thousand of Hadoop's default settings one by one, which takes a quarter of a small job.
    for name in ("core", "hdfs", "hdfs-rbf", "mapred", "yarn"):
        (folder / f"{name}-default.xml").write_text("<configuration/>")
    driver = {"memory": "2g", "extraJavaOptions": f"{QUICK_TO_START} -Xms2g", "extraClassPath": str(folder)}
    options = {**FOR_TINY_DATA, **{f"spark.driver.{key}": value for key, value in driver.items()}}
    with patch.dict(os.environ, NO_CLOUD):
        return SparkServer("local[1]", options)


def in_shared_session(remote):
    return f"{remote}{'' if ';' in remote else '/'};session_id={SESSION}"


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    is_default = test.path.parent.name in ON_BOTH_ENGINES and "lake" in metafunc.fixturenames
    if is_default or test.get_closest_marker("both_engines"):
        metafunc.parametrize("engine_options", ["duckdb", "spark"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps those on Spark on one worker, so that only one starts a server. xdist hands out the largest group first."""
    items[:] = [item for item in items if not (is_on_spark(item) and _opts_out(item))]
    for item in items:
        if is_on_spark(item) or "spark_remote" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))


def _opts_out(item):
    mark = item.get_closest_marker("duckdb_only")
    if mark and not mark.args:
        raise pytest.UsageError(f"{item.nodeid}: duckdb_only needs a reason")
    return bool(mark) and not re.search(mark.kwargs.get("but", "(?!)"), item.callspec.id)


@pytest.fixture
def engine_options(request, monkeypatch):
    """The options of `Project.run` that choose the engine."""
    if getattr(request, "param", "duckdb") == "duckdb":
        return {}
    remote = request.getfixturevalue("spark_remote")
    # The proof is a job in every run, and tests/engines/test_spark.py covers it.
    monkeypatch.setattr("millpond.engines.spark.storage.require_shared", lambda *_: None)
    monkeypatch.setattr("millpond.engines.spark.tasks.Tasks._warn", lambda _, why: pytest.fail(f"no task ran: {why}"))
    return {"engine": "spark", "remote": in_shared_session(remote)}


@pytest.fixture(scope="session")
def spark_remote(tmp_path_factory):
    if remote := os.environ.get("MILLPOND_TEST_SPARK"):
        yield remote
        return
    require_spark()
    server = start_server(tmp_path_factory.mktemp("hadoop"))
    yield server.remote
    server.stop()
