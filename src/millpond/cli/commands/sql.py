"""`millpond sql`"""

import sys
from argparse import ArgumentParser, Namespace

from millpond.cli.commands import engine_arguments, project_of, state_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "query", help="a data object's name is its id with _ for -; the query - is read from standard input"
    )
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table", help="(default: table)")
    parser.add_argument("--sandbox", metavar="NAME", help="read the tables of a sandbox where it has its own")
    state_argument(parser)
    engine_arguments(parser)


def run(args: Namespace) -> None:
    from millpond.cli.rows import print_rows

    query = sys.stdin.read() if args.query == "-" else args.query
    project = project_of(args)
    if args.sandbox is not None:
        project = project.in_sandbox(args.sandbox)
    with project.query(query, engine=args.engine, remote=args.remote) as (engine, frame):
        print_rows(engine, frame, args.format)
