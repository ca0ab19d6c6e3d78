"""The cases, and Spark's recorded answers to them.

A file in `cases/` starts with the modes in which it runs, and has one expression or query a line. After changing one,
run `python -m sql.recording sc://HOST:PORT` in `tests/`, which asks Spark for the answers that are missing.
"""

import json
import sys
from functools import cache
from pathlib import Path

from sql.both_engines import OnDuckDB, OnSpark

CASES = Path(__file__).parent / "cases"
TOPICS = sorted(path.stem for path in CASES.glob("*.sql"))


def read_cases(topic):
    modes, *lines = (CASES / f"{topic}.sql").read_text("utf-8").splitlines()
    return modes.partition(":")[2].split(), lines


def read_answers(topic):
    """For each case, its answer in each mode. Only an answer that differs from the first is written out."""
    path, answers = CASES / f"{topic}.jsonl", {}
    for line in path.read_text("utf-8").splitlines() if path.exists() else ():
        sql, written = json.loads(line)
        answers[sql] = {mode: answer or next(iter(written.values())) for mode, answer in written.items()}
    return answers


def write_answers(topic, answers):
    lines = []
    for sql, by_mode in answers.items():
        (first_mode, first), *others = by_mode.items()
        written = {first_mode: first} | {mode: None if answer == first else answer for mode, answer in others}
        lines.append(json.dumps([sql, written], ensure_ascii=False, separators=(",", ":")) + "\n")
    (CASES / f"{topic}.jsonl").write_text("".join(lines), "utf-8")


def record(remote):
    spark = cache(lambda mode: OnSpark(remote, mode))
    for topic in TOPICS:
        (modes, lines), known = read_cases(topic), read_answers(topic)
        answers = {sql: known.get(sql, {}) for sql in lines}
        for mode in modes:
            missing = {sql: OnDuckDB(mode).answer(sql) for sql in lines if mode not in answers[sql]}
            for sql, answer in spark(mode).answers(missing).items():
                answers[sql][mode] = answer
        write_answers(topic, answers)


if __name__ == "__main__":
    record(sys.argv[1])
