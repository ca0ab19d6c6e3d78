"""`millpond sandbox`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import project_of, state_argument
from millpond.diagnostics import ProjectError
from millpond.diagnostics.wording import first_few

_SHOWN_TABLES = 5


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("verb", nargs="?", choices=("list", "drop"), default="list", help="(default: list)")
    parser.add_argument("names", nargs="*", metavar="NAME", help="the sandboxes to drop")
    state_argument(parser)


def run(args: Namespace) -> None:
    from millpond.cli.tables import format_table

    project = project_of(args)
    if (args.verb == "drop") != bool(args.names):
        raise ProjectError("write: millpond sandbox list, or: millpond sandbox drop NAME")
    if args.verb == "drop":
        for name in args.names:
            project.drop_sandbox(name)
            print(f"Dropped the sandbox '{name}'")
        return
    rows = []
    for sandbox in project.sandboxes():
        last_run = f"{sandbox.last_run:%Y-%m-%d %H:%M} UTC" if sandbox.last_run else ""
        rows.append([sandbox.name, sandbox.profile or "", last_run, first_few(sandbox.tables, _SHOWN_TABLES)])
    print(format_table(["sandbox", "profile", "last run", "tables"], rows) if rows else "There are no sandboxes")
