"""Spark's golden queries, judged by the runner that comes with them.

The usual run takes every 60th. `scripts/golden` takes all. cases/golden.json has each query that is not the same, by
the reason. The key of a query is printed when it fails.
"""

import hashlib
import json
import os
import runpy
from pathlib import Path

from scratch_project import shared

KNOWN = json.loads((Path(__file__).parent / "cases" / "golden.json").read_text("utf-8"))
STEP = 1 if os.environ.get("MILLPOND_TEST_GOLDEN") == "all" else 60


def key(case):
    return hashlib.sha256(json.dumps(case, sort_keys=True).encode()).hexdigest()[:8]


def test_golden_queries(tmp_path, monkeypatch):
    monkeypatch.setenv("MILLPOND_MEMORY_LIMIT", "1GB")
    folder = shared("cases/spark-golden")
    judge = runpy.run_path(str(folder / "run.py"), {"scratch": tmp_path})["judge"]
    expected = {one: group["outcome"] for group in KNOWN for one in group["queries"].split()}
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text("utf-8").split("\n") if line][::STEP]
    unexpected = {
        key(case): (outcome, case["sql"][-300:])
        for case in cases
        if (outcome := judge(case)) != expected.get(key(case), "same")
    }
    assert unexpected == {}
