"""`millpond check`"""

from argparse import ArgumentParser, Namespace
from collections import Counter

from millpond.cli.commands import package_arguments, project_of, show
from millpond.cli.json_output import diagnostics_json, format_argument, print_json
from millpond.diagnostics import Diagnostic
from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    summary = "(default: those of the schedules, or duckdb)"
    parser.add_argument("--engine", choices=("duckdb", "spark"), help=summary)
    package_arguments(parser)
    format_argument(parser)
    parser.add_argument("--verbose", action="store_true", help="show every note, with its place")


def run(args: Namespace) -> int:
    diagnostics = project_of(args).check(engine=args.engine)
    counts = Counter(diagnostic.severity for diagnostic in diagnostics)
    if args.format == "json":
        print_json({"diagnostics": diagnostics_json(diagnostics)})
        return 2 if counts["error"] else 0
    show(diagnostics if args.verbose else _folded(diagnostics), end="\n\n")
    summary = [counted(number, severity) for severity, number in counts.items()]
    print(", ".join(summary if counts["error"] else ["No mistakes found", *summary]))
    return 2 if counts["error"] else 0


def _folded(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Puts one line in place of all the notes."""
    notes = [one for one in diagnostics if one.severity == "note"]
    if not notes:
        return diagnostics
    more = f"and {len(notes) - 1} more; " if len(notes) > 1 else ""
    summary = Diagnostic(f"{notes[0].message} ({more}see --verbose)", severity="note")
    return [*(one for one in diagnostics if one.severity != "note"), summary]
