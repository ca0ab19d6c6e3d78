"""`millpond diff`"""

import json
from argparse import ArgumentParser, Namespace

from millpond.cli.commands import engine_arguments, project_of, state_argument


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a sandbox that millpond run --sandbox has built")
    add("ids", nargs="*", metavar="ID", help="only these data objects")
    add("--key", type=_columns, default=[], metavar="COLUMNS", help="match the rows of one table by these, by commas")
    add("--ignore", type=_columns, default=[], metavar="COLUMNS", help="do not compare the values of these")
    add("--format", choices=("table", "markdown", "json"), default="table", help="(default: table)")
    state_argument(parser)
    engine_arguments(parser)


def run(args: Namespace) -> int:
    from millpond.cli.diffs import diff_as_markdown, diff_as_text

    options = {name: getattr(args, name) for name in ("key", "ignore", "engine", "remote")}
    project = project_of(args)
    diffs = project.diff(args.name, args.ids, **options)
    [shortfall] = (sandbox.shortfall for sandbox in project.sandboxes() if sandbox.name == args.name)
    if args.format == "json":
        tables = {id_: diff.to_json() for id_, diff in diffs.items()}
        result = {"sandbox": args.name, "shortfall": shortfall, "tables": tables}
        print(json.dumps(result, indent=2, ensure_ascii=False))
    elif args.format == "markdown":
        print(diff_as_markdown(args.name, diffs, shortfall))
    else:
        print(diff_as_text(args.name, diffs, shortfall))
    return 1 if shortfall else 0


def _columns(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
