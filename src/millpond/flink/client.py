"""Starts Flink's Java client, and passes on what it says."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from millpond.diagnostics import ProjectError, RunError, import_extra
from millpond.flink.jobs import FlinkJob

_MARK = "millpond "


def flink_home() -> Path:
    """The installation that FLINK_HOME names, or else that of the extra."""
    if not (home := os.environ.get("FLINK_HOME")):
        return Path(next(iter(import_extra("pyflink.lib", extra="flink").__path__))).parent
    if not any(Path(home, "lib").glob("flink-dist*.jar")):
        raise ProjectError(f"FLINK_HOME is {home}, which has no lib/flink-dist*.jar")
    return Path(home)


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    compiler = shutil.which("javac", path=Path(home, "bin") if home else None)
    if not compiler:
        raise ProjectError("Flink needs a JDK, and none was found", hint="install JDK 17, or set JAVA_HOME")
    return str(Path(compiler).with_name("java"))


def submit(job: FlinkJob, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the events of Submit.java, and raises for a failure. A local job stops when this process does."""
    home = flink_home()
    class_path = os.pathsep.join([str(home / "lib" / "*"), *map(str, job.jars)])
    command = [_java(), "-Dfile.encoding=UTF-8", "-cp", class_path, str(Path(__file__).with_name("Submit.java"))]
    statements = [*job.definitions, *job.inserts]
    environment = dict(os.environ)
    if "FLINK_HOME" in environment:
        environment.setdefault("FLINK_PLUGINS_DIR", str(home / "plugins"))
    last_words: deque[str] = deque(maxlen=5)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stderr=pipe, env=environment, encoding="utf-8", errors="replace"
    ) as java:
        assert java.stdin and java.stderr
        try:
            print(json.dumps({**request, "statements": [sql for sql, _ in statements]}), file=java.stdin, flush=True)
            for line in java.stderr:
                if not line.startswith(_MARK):
                    last_words.append(line.rstrip())
                elif (event := json.loads(line.removeprefix(_MARK)))["event"] != "failed":
                    yield event
                elif event["statement"] < 0:
                    raise RunError(f"the Flink job {job.name} failed: {_reason(event['causes'])}")
                else:
                    origin = statements[event["statement"]].origin
                    raise ProjectError(
                        f"Flink refuses this: {_reason(event['causes'])}", origin, _hint(event["causes"])
                    )
            java.wait()
        finally:
            java.kill()
    if java.returncode:
        raise RunError(f"Flink stopped with status {java.returncode}", hint="\n".join(last_words) or None)


def _reason(causes: list[str]) -> str:
    """The innermost two causes, each up to the first empty line or list of expected words."""
    reasons = [cause.split("\n\n")[0].split("\nWas expecting")[0].strip()[:400] for cause in causes[-2:]]
    if reasons[-1] in reasons[0]:
        return reasons[-1]
    return " ".join(reasons)


def _hint(causes: list[str]) -> str | None:
    if any("Could not find any" in cause and "factory" in cause for cause in causes):
        return "list its jar in the package, under engines.flink.jars"
    if "SQL parse failed" in causes[0]:
        return "Flink reserves more words than Millpond does: put such a name in backticks"
    return None
