"""Values that change when anything that the site shows may have, and that cost far less than the site."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from millpond.deploy.release.home import home_of
from millpond.engines.locks import is_locked
from millpond.project import Project
from millpond.run.records import record_path, run_ids

_SOURCES = (".conf", ".json", ".properties", ".sqrl", ".sql", ".py", ".xml", ".plug")


def stamps_of_project(project: Project) -> object:
    """For the files that declare and describe it."""
    root = project.root
    paths = [root / name for name in (".conf", *project.tree.find(*_SOURCES), *project.locations)]
    return _stamp([*paths, *root.glob("description/**/*"), *root.glob(".plugins/**/*")])


def stamps_of_state(project: Project, data_paths: Iterable[Path], runs: int) -> object:
    """For its data, runs, sandboxes and schedules, and for the minute, as ages and due times move with the clock."""
    home = project.home or home_of(project.root)
    records = [record_path(project.state, id_) for id_ in islice(run_ids(project.state), max(runs, 1))]
    operations = [*records, *home.glob("*/*.*"), *home.glob("*/schedules/*")]
    # A process that is killed changes no file. It only lets go of its locks.
    held = [path for path in operations if path.suffix in (".jsonl", ".lock", ".running") and is_locked(path)]
    sandboxes = project.state.glob("sandboxes/*/runs/*/*")
    return int(time.time() // 60), held, _stamp([*operations, *sandboxes]), _stamp(_files_under(data_paths))


def _files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield path
        for folder, _, names in os.walk(path):
            yield from (Path(folder, name) for name in names)


def _stamp(paths: Iterable[Path]) -> int:
    stamp = 0
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamp += hash((path, status.st_mtime_ns, status.st_size))
    return stamp
