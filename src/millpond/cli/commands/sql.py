"""`millpond sql`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from millpond.cli.commands import engine_arguments, output_path, project_of, state_argument
from millpond.diagnostics import ProjectError


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    summary = "a data object's name is its id with _ for -; with no query, a prompt or standard input is read"
    add("query", nargs="?", help=summary)
    add("--format", choices=("table", "csv", "json"), help="(default: table)")
    add("--out", metavar="FILE", help="write the result to a .csv, .tsv, .json, .jsonl or .parquet file")
    add("--sandbox", metavar="NAME", help="read the tables of a sandbox where it has its own")
    state_argument(parser)
    engine_arguments(parser)


def run(args: Namespace) -> None:
    from millpond.cli.rows import print_rows

    project = project_of(args)
    if args.sandbox is not None:
        project = project.in_sandbox(args.sandbox)
    is_prompt = args.query is None and sys.stdin.isatty()
    is_piped = args.query in (None, "-") and not is_prompt

    def answer(query: str) -> None:
        with project.query(query, engine=args.engine, remote=args.remote) as (engine, frame):
            print_rows(engine, frame, args.format or "table")

    if args.out is not None:
        if is_prompt:
            raise ProjectError("--out needs a query", hint='such as: millpond sql "select * from t" --out t.csv')
        if args.format and not args.out.lower().endswith(f".{args.format}"):
            raise ProjectError(f"--format {args.format} does not fit {args.out}", hint="the name decides the format")
        query = sys.stdin.read() if is_piped else args.query
        project.export(query, output_path(project, Path(args.out)), engine=args.engine, remote=args.remote)
        print(f"Wrote {args.out}")
    elif is_prompt:
        from millpond.cli.prompt import converse

        converse(project, answer)
    elif is_piped:
        from millpond.cli.prompt import answer_all

        answer_all(sys.stdin.read(), answer)
    else:
        answer(args.query)
