"""`millpond rollback`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import project_of, state_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the id that the run printed at its end, or 'last'")
    state_argument(parser)


def run(args: Namespace) -> None:
    restored = project_of(args).rollback(args.run)
    for id_, version in restored.items():
        print(f"{id_} emptied: the run had made it" if version is None else f"{id_} restored to version {version}")
    if not restored:
        print("Nothing to roll back")
