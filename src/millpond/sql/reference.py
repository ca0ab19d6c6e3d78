"""Writes the manual's table of functions from the rules: `python -m millpond.sql.reference > docs/sql-functions.md`."""

from __future__ import annotations

import textwrap

from millpond.sql.spark.analysis.calls import CLOCKS, FILE_NAME_FUNCTION
from millpond.sql.spark.rules.registry import all_names, find_rules
from millpond.sql.spark.rules.spark_only import SPARK_ONLY

_HEAD = """\
# SQL functions

These functions of Spark 4.3 also run on DuckDB. [SQL](sql.md) has the operators, the syntax and the limits. This page
is written by `python -m millpond.sql.reference`.

In a signature, `a|b` is either type, `a?` is optional, `a=1` has a default and `a...` repeats. `T` is one type that all
such arguments share, `months` a year-month interval and `duration` a day-time interval. Arguments are cast as in Spark.
The last column says when a function runs in Python, which is many times slower than DuckDB.

| Function | Kind | Arguments | Slow |
|---|---|---|---|"""


def function_table() -> str:
    rows = dict.fromkeys(CLOCKS, "clock | `()` | ")
    rows[FILE_NAME_FUNCTION] = "scalar | `()` | "
    for name in filter(str.isidentifier, all_names()):
        rules = find_rules(name)
        signatures = ", ".join(dict.fromkeys(f"`{rule.signature}`" for rule in rules)).replace("|", "\\|")
        rows[name] = f"{rules[0].kind} | {signatures} | {'; '.join(dict.fromkeys(r.slow for r in rules if r.slow))}"
    lines = [f"| `{name}` | {rows[name]} |".replace("  |", " |") for name in sorted(rows)]
    others = textwrap.fill(", ".join(f"`{name}`" for name in sorted(SPARK_ONLY)), 120)
    return "\n".join([_HEAD, *lines, "", "## Only with `--engine spark`", "", others, ""])


if __name__ == "__main__":
    print(function_table(), end="")
