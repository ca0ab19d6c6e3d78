"""The Python API beside the command line, on a small table and a large one."""

import shutil
import sys

from customers import deliver, millpond_project, snapshot
from harness import MILLPOND, Contender

QUERY = "select city, count(*) as customers, sum(amount) as amount from history group by city"


def measure(bench):
    folder, source = bench.folder / "millpond", bench.folder / "source/rows.parquet"
    millpond_project(bench, "millpond", source)

    def race(title, arguments, call, prepare=lambda: None):
        script = [sys.executable, "-c", f"import millpond; millpond.load('.').{call}"]
        ways = {f"millpond {arguments[0]}": [MILLPOND, *arguments], "Python API": script}
        bench.race(title, [Contender(name, command, folder, prepare) for name, command in ways.items()])

    for rows in (1000, bench.sized(5_000_000)):
        deliver(snapshot(rows, 0), source)
        race(f"First load of {rows:,} rows", ["run"], "run()", lambda: shutil.rmtree(folder / "history", True))
        race("The same snapshot again", ["run"], "run()")
        race("Group them", ["sql", "--format", "csv", QUERY], f"sql({QUERY!r})")
    race("Check", ["check"], "check()")
