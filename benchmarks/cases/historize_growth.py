"""How a load grows: with 30 loads of history behind it, and with ten times the rows, also in little memory."""

from dataclasses import replace
from functools import partial

from customers import deliver, millpond_project, snapshot
from harness import Contender, restore, run


def history(bench, name, rows, loads, *, shuffled=()):
    """A contender that does the next load. The snapshots of the days in `shuffled` come in no order."""
    folder = bench.folder / name
    source = folder / "source/rows.parquet"
    command = millpond_project(bench, name, source)
    for day in range(loads + 1):
        deliver(snapshot(rows, day, shuffled=day in shuffled), source)
        if day < loads:
            run(command, folder)
    restore(folder / "history", folder / "saved")
    prepare = partial(restore, folder / "saved", folder / "history")
    return Contender(name, command, folder, prepare)


def measure(bench):
    rows = bench.sized(5_000_000)
    contenders = [
        history(bench, "second load", rows, 1),
        history(bench, "after 20 loads", rows, 20),  # Its files are about as dead as they get before compaction.
        history(bench, "after 30 loads", rows, 30),
        history(bench, "10x the rows", 10 * rows, 1),
        history(bench, "in no order", rows, 1, shuffled=(0, 1)),
        history(bench, "10x, the second in no order", 10 * rows, 1, shuffled=(1,)),
        history(bench, "10x the rows, in no order", 10 * rows, 1, shuffled=(0, 1)),
    ]
    contenders.append(
        replace(contenders[-1], name="  with a limit of 3GB", environment={"MILLPOND_MEMORY_LIMIT": "3GB"})
    )
    bench.race(f"Historize {rows:,} rows, 2% churn", contenders)
