"""Runs benchmarks: python benchmarks/run.py [CASE...]"""

import argparse
import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

from harness import Bench

CASES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every input")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--keep", action="store_true", help="leave the inputs and outputs in place")
args = parser.parse_args()

print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, median of {args.rounds}")
for case in args.cases or CASES:
    bench = Bench(case, args.scale, args.rounds)
    import_module(f"cases.{case}").measure(bench)
    if not args.keep:
        shutil.rmtree(bench.folder)
