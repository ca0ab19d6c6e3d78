"""`millpond init`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from shlex import quote


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="where to write it")


def run(args: Namespace) -> None:
    from millpond.project.starter import write_starter

    folder = Path(args.directory, args.folder)
    for name in write_starter(folder):
        print(folder / name)
    print(f"\nNext: {'' if folder == Path() else f'cd {quote(str(folder))} && '}millpond run")
