"""One Spark Connect server for all tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from scratch_project import require


@pytest.fixture
def engine_options():
    return {}


@pytest.fixture(scope="session")
def spark_remote(tmp_path_factory):
    if remote := os.environ.get("MILLPOND_TEST_SPARK"):
        yield remote
        return
    spec = find_spec("pyspark")
    require(spec and shutil.which("java"), "needs pyspark and Java")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 1,
    }
    command = [Path(spec.origin).parent / "bin" / "spark-submit", "--master", "local[1]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [*(word for key, value in settings.items() for word in ("--conf", f"{key}={value}")), "spark-internal"]
    folder = tmp_path_factory.mktemp("spark")
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    environment["SPARK_HOME"] = str(Path(spec.origin).parent)
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        while True:
            assert server.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"sc://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
