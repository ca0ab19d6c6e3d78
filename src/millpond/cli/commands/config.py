"""`millpond config`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import project_of


def arguments(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    from millpond.hocon import to_masked_json

    print(to_masked_json(project_of(args).configuration.merged))
