"""Times whole processes in turn, and confirms that their results agree.

A case is a module in `cases` with `measure(bench)`. It lays out its inputs under `bench.folder`, and passes
`Contender`s to `bench.race`.
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

WORK = Path(os.environ.get("MILLPOND_BENCHMARK_FOLDER", Path(__file__).parent / ".work")).resolve()
MILLPOND = str(Path(sysconfig.get_path("scripts"), "millpond"))
PEERS = {
    "dbt": ["dbt-duckdb", "dbt-core<1.12"],
    "sqlmesh": ["sqlmesh"],
    "dlt": ["dlt[deltalake,sql-database,parquet]", "sqlalchemy", "psycopg2-binary", "connectorx", "pandas"],
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
}
# A child starts out with its parent's peak memory, so a small process stands between the harness and the contender.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(status != 0)
"""


@dataclass
class Contender:
    name: str
    command: Sequence[str | Path]
    folder: Path
    prepare: Callable[[], object] = lambda: None
    """Puts the starting state in place before each round. It is not timed."""
    result: Callable[[], object] | None = None
    """Something to compare, such as a checksum of the rows written."""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Timing:
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, case: str, scale: float, rounds: int) -> None:
        self.folder = WORK / case
        self.scale = scale
        self.rounds = rounds
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        compileall.compile_dir(Path(find_spec("millpond").origin).parent, quiet=1)

    def sized(self, number: int) -> int:
        return max(int(number * self.scale), 1)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))
        return path

    def race(self, title: str, contenders: Sequence[Contender]) -> dict[str, Timing]:
        """Prints the median time and the highest peak memory of each, and their ratios to the first."""
        rounds: dict[str, list[Timing]] = {contender.name: [] for contender in contenders}
        results = {}
        for _ in range(self.rounds):
            for contender in contenders:
                contender.prepare()
                os.sync()
                rounds[contender.name].append(run(contender.command, contender.folder, contender.environment))
                if contender.result:
                    results[contender.name] = contender.result()
        if any(result != next(iter(results.values())) for result in results.values()):
            raise SystemExit(f"{title}: the results differ: {results}")
        timings = {
            name: Timing(statistics.median(t.seconds for t in taken), max(t.megabytes for t in taken))
            for name, taken in rounds.items()
        }
        first = timings[contenders[0].name]
        print(f"\n{title}{' (results agree)' if len(results) > 1 else ''}")
        for name, timing in timings.items():
            ratios = (
                f"{timing.seconds / first.seconds:6.2f}x the time {timing.megabytes / first.megabytes:6.2f}x the memory"
            )
            print(f"  {name:<34}{timing.seconds:8.3f} s {timing.megabytes:7.0f} MB {ratios}", flush=True)
        return timings


def run(command: Sequence[str | Path], folder: Path, environment: dict[str, str] | None = None) -> Timing:
    WORK.mkdir(parents=True, exist_ok=True)
    report = WORK / f"timing-{os.getpid()}"
    launcher = [sys.executable, "-IS", "-c", _LAUNCHER, report, *command]
    variables = {**os.environ, **NO_TELEMETRY, **(environment or {})}
    done = subprocess.run(
        launcher, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")
    seconds, peak = map(float, report.read_text().split())
    report.unlink()
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def peer(name: str) -> Path:
    """The `bin` folder of a peer's own environment, which is installed and compiled on first use."""
    environment = WORK / "peers" / name
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", "--compile", *PEERS[name]], check=True)
        (environment / "ready").write_text(time.ctime())
    return environment / "bin"


def restore(saved: Path, target: Path) -> None:
    """Makes a file or a folder what it was when it was copied to `saved`."""
    if saved.is_dir():
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(saved, target)
    else:
        shutil.copyfile(saved, target)
