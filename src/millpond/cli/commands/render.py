"""`millpond render`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import project_of


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="where to write it")


def run(args: Namespace) -> None:
    project = project_of(args)
    project.render(args.out)
    print(project.root / args.out)
