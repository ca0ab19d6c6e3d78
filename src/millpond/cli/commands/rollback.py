"""`millpond rollback`"""

import os
from argparse import ArgumentParser, Namespace

from millpond.cli.commands import project_of


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the id that the run printed at its end, or 'last'")
    parser.add_argument("--state-path", metavar="DIR", help="(default: .millpond)")


def run(args: Namespace) -> None:
    from millpond.run.rollback import rollback

    args.state_path = args.state_path or os.environ.get("SDL_STATE_PATH")
    restored = rollback(project_of(args).site, args.run)
    for id_, version in restored.items():
        print(f"{id_} emptied: the run had made it" if version is None else f"{id_} restored to version {version}")
    if not restored:
        print("Nothing to roll back")
