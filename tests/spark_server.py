"""One Spark Connect server for all tests, and the mark `both_engines`."""

import os
import shutil
from importlib.util import find_spec

import pytest
from scratch_project import require

from millpond.engines.spark.server import SparkServer

# With a few rows, compiling code costs more than running it.
FOR_TINY_DATA = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
QUICK_TO_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=400m"


def require_spark():
    require(find_spec("pyspark") and shutil.which("java"), "needs pyspark and Java")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_engines"):
        metafunc.parametrize("engine_options", ["duckdb", "spark"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps them on one worker, so that only one starts a server."""
    for item in items:
        engine = getattr(item, "callspec", None) and item.callspec.params.get("engine_options")
        if engine == "spark" or "spark_remote" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture
def engine_options(request):
    """The options of `Project.run` that choose the engine."""
    if getattr(request, "param", "duckdb") == "duckdb":
        return {}
    return {"engine": "spark", "remote": request.getfixturevalue("spark_remote")}


@pytest.fixture(scope="session")
def spark_remote():
    if remote := os.environ.get("MILLPOND_TEST_SPARK"):
        yield remote
        return
    require_spark()
    options = {**FOR_TINY_DATA, "spark.driver.memory": "2g", "spark.driver.extraJavaOptions": QUICK_TO_START}
    server = SparkServer("local[1]", options)
    yield server.remote
    server.stop()
