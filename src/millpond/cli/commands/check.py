"""`millpond check`"""

from argparse import ArgumentParser, Namespace
from collections import Counter

from millpond.cli.commands import engine_arguments, package_arguments, project_of, show
from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    engine_arguments(parser, remote=False)
    package_arguments(parser)


def run(args: Namespace) -> int:
    diagnostics = project_of(args).check(engine=args.engine)
    show(diagnostics, end="\n\n")
    counts = Counter(diagnostic.severity for diagnostic in diagnostics)
    summary = [counted(number, severity) for severity, number in counts.items()]
    print(", ".join(summary if counts["error"] else ["No mistakes found", *summary]))
    return 2 if counts["error"] else 0
