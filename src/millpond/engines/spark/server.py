"""A Spark Connect server that lives as long as this process needs it."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from millpond.diagnostics import MissingExtraError, ProjectError, RunError
from millpond.diagnostics.masking import remember_secret
from millpond.engines.scratch import Scratch

START_SECONDS = 300
_STOP_SECONDS = 10
_JAVA_HINT = "install Java 17 or 21, or use a cluster with --remote sc://HOST"
# The pipe on standard input closes when we die, however that happens, and then the whole process group ends.
_WITH_WATCHDOG = 'exec 3<&0; (read _ <&3; kill 0) & exec "$@" </dev/null 3<&-'
_COMPLAINT = re.compile(r"^(?:Exception in thread \S+ |Caused by: |Error: |(?=[\w.]+(?:Exception|Error): ))(.+)", re.M)


class SparkServer:
    """Listens on loopback, asks for a token, and keeps its files in the system's folder for temporary files."""

    def __init__(self, master: str | None, options: Mapping[str, str]) -> None:
        self.master = master or options.get("spark.master") or "local[*]"
        self.is_on_this_machine = self.master.startswith("local")
        self._scratch = Scratch(None)
        self._process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._token = secrets.token_hex(16)
        remember_secret(self._token)
        # The client sends a token without TLS only to the name `localhost`.
        self.remote = f"sc://localhost:{self._port}/;token={self._token}"
        try:
            self._start(options)
        except BaseException:
            self.stop()
            raise

    def _start(self, options: Mapping[str, str]) -> None:
        home = _spark_home()
        _require_java()
        folder = self._scratch.root()
        folder.chmod(0o700)
        if self.master.startswith("local-cluster"):  # Its workers write into Spark's home.
            (folder / "home").mkdir()
            for part in (part for part in home.iterdir() if part.name != "work"):
                (folder / "home" / part.name).symlink_to(part)
            home = folder / "home"
        settings = folder / "spark.properties"  # Not the command line, which every user can read.
        pairs = self._settings(options, folder).items()
        settings.write_text("".join(f"{_escaped(key)}={_escaped(value)}\n" for key, value in pairs), "utf-8")
        command = [str(home / "bin" / "spark-submit"), "--master", self.master, "--deploy-mode", "client"]
        command += ["--properties-file", str(settings), "--load-spark-defaults"]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
        environment = {**os.environ, "SPARK_HOME": str(home), "SPARK_CONNECT_AUTHENTICATE_TOKEN": self._token}
        environment.pop("SPARK_REMOTE", None)
        environment["LC_ALL"] = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"  # For file names.
        if self.is_on_this_machine:
            environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WITH_WATCHDOG, "spark", *command],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._wait(self._process, folder / "log")
        settings.unlink()

    def _settings(self, options: Mapping[str, str], folder: Path) -> dict[str, str]:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        settings = {"spark.app.name": "millpond", "spark.ui.enabled": "false", "spark.log.level": "WARN"}
        if self.is_on_this_machine:
            settings["spark.driver.memory"] = f"{max(1024, memory // 4 // 2**20)}m"
            settings["spark.local.dir"] = str(folder)
        settings |= options
        if self.is_on_this_machine:
            settings["spark.driver.host"] = settings["spark.driver.bindAddress"] = "127.0.0.1"
            settings["spark.shuffle.service.enabled"] = settings["spark.dynamicAllocation.enabled"] = "false"
        java = settings.get("spark.driver.extraJavaOptions", "")
        return settings | {
            "spark.driver.extraJavaOptions": f'"-Djava.io.tmpdir={folder}" {java}',
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(self._port),
        }

    def _wait(self, process: subprocess.Popen[bytes], log: Path) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.1)
        text = log.read_text("utf-8", "replace").strip()
        if "UnsupportedClassVersionError" in text:
            raise ProjectError("the Java on this machine is too old for Spark", hint=_JAVA_HINT)
        if process.poll() is None:
            raise RunError(f"Spark did not start on {self.master} within {START_SECONDS} seconds")
        cause = (_COMPLAINT.findall(text) or text.splitlines() or ["it gave no reason"])[-1]
        cause = re.sub(r"^[\w.]+(Exception|Error): ", "", cause)
        raise RunError(f"Spark did not start: {cause}", hint="look at --master and global.spark-options")

    def stop(self) -> None:
        if process := self._process:
            assert process.stdin
            process.stdin.close()
            if not self.is_on_this_machine:  # So that it gives its executors back.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._process = None
        self._scratch.close()


def _spark_home() -> Path:
    if given := os.environ.get("SPARK_HOME"):
        if not (Path(given) / "bin" / "spark-submit").is_file():
            raise ProjectError(f"SPARK_HOME is {given}, where there is no Spark", hint="correct it, or unset it")
        return Path(given).resolve()
    spec = find_spec("pyspark")
    if not (spec and spec.origin and (Path(spec.origin).parent / "jars").is_dir()):
        raise MissingExtraError("Spark itself is not installed", hint="pip install 'millpond[spark]'")
    return Path(spec.origin).parent


def _require_java() -> None:
    if home := os.environ.get("JAVA_HOME"):
        if not (Path(home) / "bin" / "java").is_file():
            raise ProjectError(f"Spark needs Java, and JAVA_HOME is {home}, where there is none", hint=_JAVA_HINT)
    elif not shutil.which("java"):
        raise ProjectError("Spark needs Java, which is not on the PATH", hint=_JAVA_HINT)


def _escaped(text: str) -> str:
    """For a Java properties file."""
    return re.sub(r"[\\\x00-\x20=:#!]", lambda match: f"\\u{ord(match[0]):04x}", text)
