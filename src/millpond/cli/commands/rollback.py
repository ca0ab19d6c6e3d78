"""`millpond rollback`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import package_arguments, project_of, show, state_argument
from millpond.diagnostics import Diagnostic


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the id that the run printed at its end, or 'last'")
    parser.add_argument("-f", "--feed-sel", metavar="SELECTOR", help="undo only these actions of it")
    state_argument(parser)
    package_arguments(parser)


def run(args: Namespace) -> int:
    result = project_of(args).rollback(args.run, args.feed_sel)
    for id_, version in result.restored.items():
        print(f"{id_} emptied: the run had made it" if version is None else f"{id_} restored to version {version}")
    for id_ in result.left:
        print(f"{id_} left as it is: the next run makes it from its inputs")
    if not (result.restored or result.left or result.not_undone):
        print("Nothing to roll back")
    show(Diagnostic(f"'{id_}' cannot be undone: {cause}") for id_, cause in result.not_undone.items())
    return int(bool(result.not_undone))
