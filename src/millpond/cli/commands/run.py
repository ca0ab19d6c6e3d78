"""`millpond run`"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from millpond.cli.commands import engine_arguments, project_of


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--feed-sel", metavar="SELECTOR", help="such as download, ids:load-.* or startFromActionIds:b,-ids:d")
    add("-n", "--name", help="the application's name")
    add("--reference-time", metavar="ISO", help="the run's clock, in UTC unless it has a zone (default: now)")
    add("--test", choices=("config", "dry-run"), help="stop after loading, or after checking")
    add("--state-path", metavar="DIR", help="(default: .millpond)")
    engine_arguments(parser)
    add("-m", "--master", help="the master of a Spark that Millpond starts")
    for flags in (("-x", "--deploy-mode"), ("--override-jars",)):  # They only concern the JVM.
        add(*flags, help=SUPPRESS)


def run(args: Namespace) -> None:
    from millpond.cli.progress import watching

    options = {name: getattr(args, name) for name in ("name", "reference_time", "test", "engine", "remote", "master")}
    with watching() as observer:
        project_of(args).run(args.feed_sel, observer=observer, **options)
    if args.test:
        print("No mistakes found")
