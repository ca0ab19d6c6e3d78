"""`millpond erase`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import engine_arguments, project_of, show, state_argument
from millpond.diagnostics import Diagnostic
from millpond.diagnostics.diagnostic import Severity
from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", help="the first data object that holds the rows")
    add("--where", required=True, metavar="CONDITION", help='Spark SQL over its columns, such as "id = 7"')
    add("--yes", action="store_true", help="do it; without this, only show what would be done")
    state_argument(parser)
    engine_arguments(parser)


def run(args: Namespace) -> int:
    from millpond.cli.tables import format_table

    result = project_of(args).erase(args.id, args.where, yes=args.yes, engine=args.engine, remote=args.remote)
    rows = [
        [id_, f"{result.deleted[id_]:,}" if id_ in result.deleted else "", "yes" if id_ in result.recomputed else ""]
        for id_ in dict.fromkeys([*result.deleted, *result.recomputed])
    ]
    if rows:
        print(format_table(["data object", "rows deleted", "computed again"], rows, right=[1]))
    if result.sandboxes:
        print(f"Sandboxes {'dropped' if args.yes else 'to drop'}: {', '.join(result.sandboxes)}")
    if args.yes:
        print(f"Erased {counted(sum(result.deleted.values()))}", flush=True)
    else:
        print("Nothing was changed. --yes does this, and deletes all earlier versions of these tables", flush=True)
    severity: Severity = "error" if args.yes else "warning"
    show(Diagnostic(f"not erased from '{id_}': {why}", severity=severity) for id_, why in result.remaining.items())
    return int(args.yes and bool(result.remaining))
