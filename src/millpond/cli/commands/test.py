"""`millpond test`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from millpond.cli.commands import package_arguments, project_of, show
from millpond.cli.json_output import diagnostics_json, format_argument, print_json

if TYPE_CHECKING:
    from millpond.testing.cases import CaseResult


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    package_arguments(parser)
    format_argument(parser)
    add("-k", "--select", action="append", default=[], metavar="NAME", help="only this test; * stands for anything")
    add("--update", action="store_true", help="write missing and changed snapshots, and delete orphaned ones")
    add("--tests", metavar="DIR", help="the folder of test files (default: the package's, or tests)")
    add("--snapshots", metavar="DIR", help="the folder of snapshots (default: the package's, or snapshots)")
    add("--junit", metavar="FILE", help="also write the outcomes as JUnit XML")
    add("--reference-time", metavar="ISO", help="the clock of scripts (default: 2030-01-01T00:00:00Z)")


def run(args: Namespace) -> int:
    project = project_of(args)
    options = {name: getattr(args, name) for name in ("tests", "snapshots", "select", "update", "reference_time")}
    report = project.test(**options, ended=_print)
    if args.junit:
        from millpond.testing.junit import write_junit

        write_junit(report, project.root / args.junit, project.root.name)
    if args.format == "json":
        print_json({"tests": [_as_json(outcome) for outcome in report.outcomes]})
    counts = Counter(outcome.state for outcome in report.outcomes)
    print(
        ", ".join(f"{counts[state]} {state}" for state in ("passed", "updated", "failed") if counts[state])
        or "No tests"
    )
    return int(report.has_failed)


def _print(outcome: CaseResult) -> None:
    print(f"{outcome.state:<8}{outcome.name}", flush=True)
    show(outcome.diagnostics)


def _as_json(outcome: CaseResult) -> dict[str, object]:
    found = diagnostics_json(outcome.diagnostics)
    return {"name": outcome.name, "state": outcome.state, "seconds": round(outcome.seconds, 6), "diagnostics": found}
