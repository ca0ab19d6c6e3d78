"""The commands and settings that the manual and the example show."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from deploy.working_copy import COORDINATOR, WORKFLOW
from scratch_project import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "imports"
MANUAL = REPOSITORY / "docs" / "deploying.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def type_in(work, monkeypatch, script):
    """Gives what each line printed. Millpond's own commands run in process."""
    monkeypatch.chdir(work.root)
    identity = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    env = os.environ | identity | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    printed = []
    for line in script.splitlines():
        if line.startswith("millpond "):
            result = work.cli(*shlex.split(line)[1:])
            assert result.status == 0, result.err
            printed.append(result.out)
        else:
            printed.append(subprocess.run(line, shell=True, env=env, check=True, capture_output=True).stdout)
    return printed


def copy_example(work):
    shutil.copytree(EXAMPLE, work.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".millpond", "lake", "*.db"))


def test_the_example_imports_from_a_database_on_a_schedule(work, monkeypatch):
    copy_example(work)
    *_, status, rows, plan = type_in(work, monkeypatch, blocks(EXAMPLE / "README.md", "sh")[0])
    assert status.count("succeeded") == 2
    assert re.findall(r"(\w+ \w+) +(\d+)", rows) == [("Alder Bakery", "2050"), ("Birch Cycles", "4300")]
    assert "import-user-stats: kill, start" in plan


def test_a_committed_database_follows_the_release(work, tmp_path):
    copy_example(work)
    subprocess.run([sys.executable, work.root / "create_shop.py"], check=True)
    work.commit({".gitignore": ""})
    work.deploy("--profile", "test", "--home", tmp_path / "home")
    assert (tmp_path / "home/test/data/shop.db").read_bytes() == (work.root / "shop.db").read_bytes()


def test_the_example_starts_its_sqoop_job(work, cluster):
    copy_example(work)
    addresses = f'sysoptions {{ oozie.uri: "{cluster.url}/oozie", hdfs.webhdfs: "{cluster.url}" }}'
    work.commit({".conf": (EXAMPLE / ".conf").read_text() + addresses})
    work.deploy("--profile", "test", "--target", "oozie")
    [workflow] = [content for name, content in cluster.files.items() if name.endswith("workflow.xml")]
    assert b"where id &lt; 100" in workflow
    assert cluster.changes == [("start", "import-user-stats")]


def test_the_manual(work, monkeypatch):
    first_schedule, schedule, orders = blocks(MANUAL, "hocon")
    by_hand, on_push = blocks(MANUAL, "sh")
    assert work.cli("init", work.root).status == 0
    work.write("schedules.conf", first_schedule)
    type_in(work, monkeypatch, by_hand.replace("millpond scheduler", "millpond scheduler --once"))
    work.write("schedules.conf", schedule)
    status = type_in(work, monkeypatch, on_push)[-1]
    assert re.search(r"nightly +30 2 \* \* \* +Europe/Zurich +due +2024-05-01T02:30\+02:00", status)
    job = {"import-happiness/coordinator.xml": COORDINATOR, "import-happiness/workflow.xml": WORKFLOW}
    work.commit({".deploy.conf": orders, ".conf": "profiles: [production], queue: fast", **job})
    assert work.errors() == []
