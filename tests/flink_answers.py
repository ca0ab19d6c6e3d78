"""What real Flink answers to the cases in flink_cases/, each an expression over the columns of sample.json.

To record the cases that have no answer yet, with the extra `flink` installed: python tests/flink_answers.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

from millpond.flink.client import flink_home

FOLDER = Path(__file__).parent / "sqrl/flink_cases"
QUERIES = {
    "expressions": "SELECT id, $cases FROM t",
    "aggregates": "SELECT g, $cases FROM t GROUP BY g",
    "windows": "SELECT id, $cases FROM t",
    "documents": "SELECT g, $cases FROM t WHERE p <> '' GROUP BY g",
    "groupings": "SELECT COALESCE(g, 0), $cases FROM t GROUP BY ROLLUP (g)",
}


def cases(topic):
    return (FOLDER / f"{topic}.sql").read_text().splitlines()


def recorded():
    """By expression, its `type` and `values`, or its `error`."""
    lines = (FOLDER / "answers.jsonl").read_text().splitlines()
    return {answer["sql"]: answer for answer in map(json.loads, lines)}


def ask_flink(known=()):
    """Yields the answer to each case that is not among the known ones."""
    with tempfile.TemporaryDirectory() as scratch:
        table = (FOLDER / "sample.sql").read_text().replace("sample.json", str(FOLDER / "sample.json"))
        command = [
            "java",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Dfile.encoding=UTF-8",
            "-cp",
            flink_home() / "lib/*",
        ]
        command += [FOLDER / "Answers.java", table]
        for topic, query in QUERIES.items():
            Path(scratch, topic).write_text("".join(f"{case}\n" for case in cases(topic) if case not in known))
            command += [query, Path(scratch, topic)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as flink:
            yield from (json.loads(line) for line in flink.stdout if line.startswith("{"))
        assert flink.returncode == 0


if __name__ == "__main__":
    with (FOLDER / "answers.jsonl").open("a") as file:
        for answer in ask_flink(recorded()):
            print(json.dumps(answer, ensure_ascii=False), file=file, flush=True)
