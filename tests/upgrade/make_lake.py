"""Makes the archive of the lake that release 0.1.0 wrote. It is needed only to add a scenario.

mkdir ../released && git archive feede66 src | tar -x -C ../released
PYTHONPATH=../released/src:tests .venv/bin/python tests/upgrade/make_lake.py
"""

import os
import subprocess
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

# Later releases lack these two, so they cannot make the archive by mistake.
from millpond.deploy.sites import Site
from millpond.deploy.worker import Worker
from upgrade.archive import pack
from upgrade.scenarios import RELEASED_DAYS, SCENARIOS, SCHEDULED, date, days, new_partition

from millpond.cli import main


def millpond(root, *arguments):
    with chdir(root):
        assert main(list(arguments)) == 0, (root.name, arguments)


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True)


def load_first_days(root, scenario):
    root.mkdir()
    (root / "lake.conf").write_text("".join(scenario.config))
    for day in days(RELEASED_DAYS):
        scenario.deliver(root, day)
        millpond(root, *scenario.command(day), "--reference-time", date(day))


def leave_a_partition_pending(root, scenario):
    """Day 3 reaches `mid`, but not the table after it."""
    load_first_days(root, scenario)
    scenario.deliver(root, 3)
    millpond(root, "run", "--feed-sel", "ids:to-mid", "--reference-time", date(3))


def deploy_and_schedule(root):
    root.mkdir()
    (root / ".gitignore").write_text(".millpond/\nsrc/\nout/\n")
    git(root, "init", "--initial-branch=main", "--template=")
    for day, label in ((1, "one"), (2, "two")):
        new_partition(root, day)
        (root / "lake.conf").write_text("".join(SCHEDULED).replace("LABEL", label))
        git(root, "add", "--all")
        git(root, "commit", "--message", f"Label rows {label}")
        millpond(root, "deploy")
        now = datetime.fromisoformat(f"{date(day)}T03:00Z")
        Worker(Site(root / ".millpond/deploy/default"), "nightly", lambda now=now: now).work()


def hide_the_folder(folder):
    """The first commit of a Delta table notes where it was made. Nothing reads that, and no other file may say it."""
    for commit in folder.rglob(f"_delta_log/{0:020}.json"):
        status = commit.stat()
        commit.write_text(commit.read_text().replace(str(folder), "/lake"))
        os.utime(commit, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [file for file in folder.rglob("*") if file.is_file() and bytes(folder) in file.read_bytes()] == []


def make(folder):
    for name, scenario in SCENARIOS.items():
        load_first_days(folder / name, scenario)
    for kind in ("append", "history"):
        leave_a_partition_pending(folder / f"pending-{kind}", SCENARIOS[f"{kind}-after-partitions"])
    deploy_and_schedule(folder / "scheduled")
    hide_the_folder(folder)


if __name__ == "__main__":
    with TemporaryDirectory(prefix="lake-") as temporary:
        make(Path(temporary))
        pack(Path(temporary))
