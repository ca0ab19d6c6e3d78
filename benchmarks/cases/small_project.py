"""Three SQL steps built from nothing, and the time to print help."""

import sys

from harness import MILLPOND, Contender
from steps import Steps


def measure(bench):
    bench.race("Build 3 SQL steps", Steps(bench, 3).building())
    bare = Contender("python -c pass", [sys.executable, "-c", "pass"], bench.folder)
    bench.race("Start", [bare, Contender("millpond --help", [MILLPOND, "--help"], bench.folder)])
