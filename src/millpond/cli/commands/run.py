"""`millpond run`"""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from millpond.cli.commands import engine_arguments, package_arguments, project_of, state_argument
from millpond.cli.json_output import format_argument, print_json
from millpond.diagnostics import ProjectError

_KERBEROS = (("-d", "--kerberos-domain"), ("-u", "--username"), ("-k", "--keytab-path"))
_NOT_ON_FLINK = """feed_sel partition_values multi_partition_values force reference_time preview sandbox resume name
master"""
_PASSED_ON = ("name", "test", "engine", "remote", "master", "resume", "parallelism", "preview", "sandbox", "streaming")


def work_arguments(parser: ArgumentParser) -> None:
    """The options that decide what a run does, which `plan` takes too."""
    add = parser.add_argument
    add("-f", "--feed-sel", metavar="SELECTOR", help="such as download, ids:load-.* or startFromActionIds:b,-ids:d")
    add("--partition-values", action="append", default=[], metavar="COL=V1,V2..V9", help="only these partitions")
    add("--multi-partition-values", action="append", default=[], metavar="A=1,B=X;A=2,B=Y", help="likewise")
    add("--full-refresh", action="store_true", help="rebuild everything selected; a history is kept")
    add("--force", action="store_true", help="let --full-refresh drop rows whose input is gone")
    add("--accept-changes", action="store_true", help="let stopped actions go on, with their stored rows as they are")
    add("--reference-time", metavar="ISO", help="the run's clock, in UTC unless it has a zone (default: now)")


def work_options(args: Namespace) -> dict[str, Any]:
    """What `work_arguments` has parsed, as keywords of `Project.run` and `Project.plan`."""
    from millpond.run.options import parse_partition_values

    options = {name: getattr(args, name) for name in ("full_refresh", "force", "accept_changes", "reference_time")}
    return {**options, "partition_values": parse_partition_values(args.partition_values, args.multi_partition_values)}


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    work_arguments(parser)
    add("--preview", action="store_true", help="show what would change, and publish nothing")
    add("--sandbox", metavar="NAME", help="build what differs from the stored tables in a place of its own")
    add("--resume", action="store_true", help="go on with a failed run, skipping its finished actions")
    add("-s", "--streaming", action="store_true", help="run again and again, until interrupted")
    # SDLB spells it the first way.
    parallelism = os.environ.get("SDL_PARALELLISM") or os.environ.get("SDL_PARALLELISM") or "1"
    add("--parallelism", type=int, default=parallelism, metavar="N", help="actions to run at once (default: 1)")
    add("-n", "--name", help="the application's name; with --state-path, a failed run of it is resumed")
    add("--test", choices=("config", "dry-run"), help="stop after loading, or after checking")
    format_argument(parser)
    state_argument(parser)
    package_arguments(parser)
    engine_arguments(parser, flink=True)
    add("-m", "--master", help="the master of a Spark that Millpond starts")
    for flags in (("-x", "--deploy-mode"), ("--override-jars",)):  # They only concern the JVM.
        add(*flags, help=SUPPRESS)
    for flags in _KERBEROS:
        add(*flags, dest="kerberos", help=SUPPRESS)


def run(args: Namespace) -> None:
    from millpond.cli.progress import watching

    if args.kerberos is not None:
        hint = "leave out -d, -u and -k; get a ticket with kinit, or run on a Spark Connect server that has one"
        raise ProjectError("Millpond does not log in to Kerberos", hint=hint)
    args.config = args.config or list(filter(None, [os.environ.get("SDL_CONFIGURATION")]))
    if args.engine == "flink":
        _run_on_flink(args)
        return
    if args.engine == "spark" and not (args.master or args.remote):
        args.master = os.environ.get("SDL_SPARK_MASTER_URL")
    options = {name: getattr(args, name) for name in _PASSED_ON} | work_options(args)
    options["resume_alike"] = bool(args.state_path and args.name)
    with watching(streaming=args.streaming, as_json=args.format == "json") as observer:
        result = project_of(args).run(args.feed_sel, observer=observer, **options)
    if args.test and args.format == "json":
        print_json(result.to_json(), indent=None)
    elif args.test:
        print("No mistakes found")


def _run_on_flink(args: Namespace) -> None:
    from millpond.flink.running import FlinkOptions
    from millpond.project.on_flink import flink_jobs, run_on_flink

    given = [f"--{name.replace('_', '-')}" for name in _NOT_ON_FLINK.split() if getattr(args, name)]
    if args.format == "json":
        given.append("--format json")
    if given:
        raise ProjectError(f"{given[0]} does not apply to --engine flink")
    project = project_of(args)
    if args.test == "config":
        flink_jobs(project)
        print("No mistakes found")
        return
    options = FlinkOptions(args.remote, args.full_refresh, args.accept_changes, dry_run=bool(args.test))
    run_on_flink(project, options, lambda message: print(message, file=sys.stderr, flush=True))
