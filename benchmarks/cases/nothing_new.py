"""An incremental run that finds nothing new among 10,000 known files, against one that knows a single file."""

from harness import MILLPOND, Contender, run

PROJECT = """
    dataObjects {
      deliveries { type = CsvFileDataObject, path = deliveries }
      events { type = DeltaLakeTableDataObject, path = events, table.name = events, saveMode = Append }
    }
    actions.load {
      type = CopyAction, inputId = deliveries, outputId = events
      executionMode.type = DataObjectStateIncrementalMode
    }
"""


def loaded(bench, name, files):
    bench.write(f"{name}/lake.conf", PROJECT)
    for number in range(files):
        bench.write(f"{name}/deliveries/{number:06}.csv", f"id,amount\n{number},{number % 97}\n")
    run([MILLPOND, "run"], bench.folder / name)
    return bench.folder / name


def measure(bench):
    files = bench.sized(10_000)
    one, many = loaded(bench, "one", 1), loaded(bench, "many", files)
    contenders = [
        Contender("start-up: one known file", [MILLPOND, "run"], one),
        Contender(f"{files:,} known files", [MILLPOND, "run"], many),
        Contender("loading alone: --test config", [MILLPOND, "run", "--test", "config"], many),
    ]
    bench.race("A run with nothing new", contenders)
