"""`millpond plan`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import engine_arguments, package_arguments, project_of, show, state_argument
from millpond.cli.commands.run import work_arguments, work_options
from millpond.cli.json_output import format_argument, print_json


def arguments(parser: ArgumentParser) -> None:
    work_arguments(parser)
    format_argument(parser)
    state_argument(parser)
    package_arguments(parser)
    engine_arguments(parser, remote=False)


def run(args: Namespace) -> int:
    from millpond.cli.progress import NotePrinter
    from millpond.cli.tables import format_table

    plan = project_of(args).plan(args.feed_sel, engine=args.engine, observer=NotePrinter(), **work_options(args))
    if args.format == "json":
        print_json(plan.to_json())
    elif plan.actions:
        rows = [[id_, action.work, action.reason] for id_, action in plan.actions.items()]
        print(format_table(["action", "work", "reason"], rows), flush=True)
    show(found for action in plan.actions.values() for found in action.diagnostics)
    return 0
