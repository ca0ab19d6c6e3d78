"""`millpond views`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from millpond.cli.commands import output_path, project_of, show, state_argument
from millpond.diagnostics import Diagnostic


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="lake.duckdb", metavar="FILE", help="(default: lake.duckdb)")
    parser.add_argument("--copy", action="store_true", help="copy all rows into the file, so that it opens anywhere")
    state_argument(parser)


def run(args: Namespace) -> int:
    from millpond.cli.tables import format_table

    project = project_of(args)
    result = project.views(output_path(project, Path(args.file)), copy=args.copy)
    rows = [[id_, name, "read in place"] for id_, name in result.views.items()]
    rows += [[id_, name, "copied"] for id_, name in result.copies.items()]
    rows += [[id_, "", f"left out: {reason}"] for id_, reason in result.left_out.items()]
    if rows:
        print(format_table(["data object", "view", "rows"], sorted(rows)))
    print(f"Wrote {args.file}; runs keep it current", flush=True)
    show(Diagnostic(f"{args.file} lacks '{id_}': {cause}") for id_, cause in result.failed.items())
    return 1 if result.failed else 0
