"""Proves that a cluster sees this machine's files under the same paths."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pyspark.errors import PySparkException
from pyspark.sql.connect import functions as f
from pyspark.sql.connect.session import SparkSession

from millpond.diagnostics import RunError
from millpond.engines.scratch import Scratch, nearest_existing
from millpond.engines.spark.connection import is_lost
from millpond.engines.spark.scans import NO_CHECKSUMS, pattern, reader, url

HINT = "mount the project, its state and its data at the same paths on every machine of the cluster"


def require_shared(spark: SparkSession, address: str, scratch: Scratch, places: Iterable[Path]) -> None:
    """In one job: Spark looks at a file in each place, by way of links, and writes down what it saw."""
    links = scratch.folder()
    answer = scratch.folder() / "seen"
    (links / "own").write_text("Spark should see this file.")
    expected = {"own": scratch.root().parent}
    with ExitStack() as stack:
        for number, place in enumerate(places):
            if sample := _any_file(place) or _new_file(nearest_existing(place), stack):
                (links / str(number)).symlink_to(sample)
                expected[str(number)] = place
        stats = {name: (links / name).stat() for name in expected}
        name = f.substring_index("path", "/", -1)
        facts = (
            reader(spark, "binaryFile").load(pattern(links)).select(name, "length", f.unix_seconds("modificationTime"))
        )
        try:
            facts.toDF("name", "size", "time").coalesce(1).write.options(**NO_CHECKSUMS).json(url(answer))
        except PySparkException as error:
            if is_lost(error):
                raise
    lines = (json.loads(line) for file in answer.glob("part-*") for line in file.read_text().splitlines())
    seen = {line["name"]: (line["size"], line["time"]) for line in lines}
    for key, place in expected.items():
        if seen.get(key) != (stats[key].st_size, int(stats[key].st_mtime)):
            problem = "cannot read and write" if key == "own" else "does not see the same files in"
            raise RunError(f"Spark at {address} {problem} {place}", hint=HINT)


def _any_file(place: Path) -> Path | None:
    """Spark lists no empty file."""
    below = (Path(folder, name) for folder, _, names in os.walk(place) for name in names)
    return next(
        (path for path in ([place] if place.is_file() else below) if path.is_file() and path.stat().st_size), None
    )


def _new_file(folder: Path, stack: ExitStack) -> Path | None:
    with suppress(OSError):  # Where we cannot write and there is nothing to read, there is nothing to share.
        file = stack.enter_context(NamedTemporaryFile(dir=folder, prefix=".millpond-probe-", buffering=0))  # noqa: SIM115
        file.write(b"?")
        return Path(file.name)
    return None
